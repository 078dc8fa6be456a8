//! Deleting rows. A file that loses some is written again, and one that loses all is only removed.

use std::collections::HashMap;

use arrow_array::BooleanArray;
use geoshard_io::{Input, Location, Rows};

use super::UpkeepOptions;
use crate::error::Result;
use crate::filter::Filter;
use crate::load::keep_sample;
use crate::read::Wanted;
use crate::write::{Selection, Transaction, check_cancelled, workers};
use crate::{Observer, Operation, Written};

/// Deletes the rows for which a SQL condition is true, in one commit. No file keeps them afterwards.
///
/// # Errors
/// If geoshard wrote no lake there, the condition is wrong, or a write fails.
pub fn delete(
    lake: &Location,
    condition: &str,
    options: &UpkeepOptions,
    observer: &dyn Observer,
) -> Result<Written> {
    super::run(lake, options, |mut transaction| {
        let schema = transaction.schema()?;
        let (doomed, filter) = count_matches(
            &transaction,
            Filter::parse(condition, schema.declared.fields())?,
            observer,
        )?;
        if !doomed.is_empty() {
            keep_sample(&mut transaction, observer)?;
        }
        transaction.remove(|file| doomed.get(&file.path) == Some(&file.rows));
        let files = transaction.remove(|file| doomed.contains_key(&file.path));
        if let Some(table) = transaction.rows_of(&files, &schema)? {
            let sieve = |_, _, rows: &Rows| {
                let stays = filter.matches(&rows.batch)?.into_iter().map(|matches| !matches);
                Ok(Some(BooleanArray::from(Vec::from_iter(stays))))
            };
            let ingested =
                transaction.ingest(&[Selection { table: &table, sieve: &sieve }], observer)?;
            transaction.add(ingested, &table, observer)?;
        }
        check_cancelled(observer)?;
        transaction.finish(Operation::Delete, 0)
    })
}

/// How many rows match in each file that has any, by its path. It reads only the condition's columns.
fn count_matches(
    transaction: &Transaction,
    filter: Filter,
    observer: &dyn Observer,
) -> Result<(HashMap<String, u64>, Filter)> {
    let (manifest, lake) = (&transaction.commit.next, Input::from(transaction.lake()));
    let wanted = Wanted { bbox: None, filter };
    let (mut counts, mut unsure, judge) =
        (HashMap::new(), Vec::new(), wanted.judge_of_files(manifest));
    for file in manifest.files.iter() {
        match judge(file) {
            outcomes if outcomes.is_certain() => drop(counts.insert(file.path.clone(), file.rows)),
            outcomes if outcomes.may_be_true => unsure.push(lake.file(file.listed())),
            _ => {}
        }
    }
    drop(judge);
    let paths: HashMap<String, String> =
        unsure.iter().map(|file| (file.input().to_string(), file.listed().path.clone())).collect();
    let (table, filter) = wanted
        .select(unsure, &transaction.schema()?, manifest.layout.settings.geoparquet)?
        .into_parts();
    let mut columns = Vec::from_iter(
        filter.roots().into_iter().filter_map(|name| table.schema().index_of(name).ok()),
    );
    // A condition of constants still needs the count of rows.
    columns.extend(columns.is_empty().then_some(0));
    let table = table.projected(&columns);
    let count_in = |part: usize| {
        let count = |rows: Result<Rows, _>| {
            check_cancelled(observer)?;
            let rows = rows?;
            Ok((
                rows.file,
                filter.matches(&rows.batch)?.into_iter().filter(|&matches| matches).count() as u64,
            ))
        };
        table.read(part..part + 1).map(count).collect::<Result<Vec<_>>>()
    };
    let found = workers::run(table.parts(), transaction.budget.workers, count_in)?;
    for (file, count) in found.into_iter().flatten().filter(|(_, count)| *count > 0) {
        *counts.entry(paths[&*file].clone()).or_default() += count;
    }
    Ok((counts, filter))
}
