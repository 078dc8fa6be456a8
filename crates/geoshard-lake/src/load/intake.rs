//! What a lake can take of a sink's rows. The sink leaves out the rest, so that no message stops a commit.

use std::collections::BTreeMap;

use geoshard_io::{ColumnType, Table, TableSchema};

use super::fit::under_lake;
use super::old_rows::only;
use super::row_hash;
use crate::column::Column;
use crate::commit::Writer;
use crate::commit::iceberg::fault_in_iceberg;
use crate::error::Result;
use crate::manifest::Manifest;
use crate::write::{layout, naming, numbered, partition_of_each_row};
use crate::{PartitionKey, WriteOptions};

const WAYS_OUT: &str = "in an object store, that needs `no_readers=` or an Iceberg table";

/// The lake that a [`Feed`](super::Feed)'s rows are for, while it is open for their commit.
pub struct Intake<'a> {
    pub(super) writer: &'a Writer,
    pub(super) options: &'a WriteOptions,
    pub(super) schema: Option<&'a TableSchema>,
}

impl Intake<'_> {
    /// That of the lake, if this is an append.
    pub fn schema(&self) -> Option<&TableSchema> {
        self.schema
    }

    /// The rows as they would be stored under `schema`, which is the lake's or a wider one.
    ///
    /// # Errors
    /// If no type holds the values of both.
    pub fn under(&self, rows: &Table, schema: &TableSchema) -> Result<Table> {
        match self.writer.base() {
            Some(lake) => Ok(under_lake(rows, lake, schema, self.options)?.0),
            None => Ok(rows.under(schema)?),
        }
    }

    /// Whether it still waits for these sets of dead letters.
    pub fn lacks_letters(&self, ids: &[String]) -> bool {
        ids.iter().all(|id| self.writer.base().is_some_and(|own| own.sources.letters.contains(id)))
    }

    /// A column that a new lake is to be partitioned by, and that these rows show nothing of.
    pub fn unknown_key(&self, columns: &TableSchema) -> Option<String> {
        let keys = self.options.partitioning.as_ref().filter(|_| self.schema.is_none())?.keys()?;
        let is_unknown =
            |key: &PartitionKey| match Column::find(columns.declared.fields(), &key.column) {
                Ok(column) => key.period().is_some() && columns.has_only_nulls(&column.path),
                Err(_) => key.resolve(columns.declared.fields()).is_err(),
            };
        keys.into_iter().find(is_unknown).map(|key| key.column)
    }

    /// What lets a column of this type take a value that does not fit it.
    pub fn advice_on(&self, column: &str, kind: &str) -> String {
        let keys = self.writer.base().map(|own| own.layout.partitioning.keys().to_vec());
        let keys = keys.or_else(|| self.options.partitioning.as_ref()?.keys()).unwrap_or_default();
        let as_text = format!("`type={column}=VARCHAR` makes that text");
        let as_text = match keys.iter().find(|key| key.column.eq_ignore_ascii_case(column)) {
            Some(key) if key.period().is_some() => format!("the lake is partitioned by {key}"),
            Some(_) if self.with_fixed_directories().is_some() => {
                format!("with `no_readers=`, {as_text}")
            }
            _ => as_text,
        };
        match kind {
            "TIMESTAMP" | "TIMESTAMPTZ" => {
                format!(
                    "{as_text}, and if it has nanoseconds, `type={column}={kind}` cuts those off"
                )
            }
            "BIGINT" | "DOUBLE" => {
                format!(
                    "{as_text}, and if it is a number in quotes, `type={column}={kind}` reads that"
                )
            }
            _ => as_text,
        }
    }

    /// Why it cannot have these columns, which `earlier` were widened to. A type that the user has `chosen` is no
    /// fault of the rows, so the commit refuses that.
    pub fn fault_in(
        &self,
        columns: &Table,
        earlier: Option<&TableSchema>,
        chosen: &[ColumnType],
    ) -> Option<String> {
        let splits_id = |id: &&String| {
            let has = |schema: &TableSchema| {
                Column::find(schema.declared.fields(), &format!("feature_{id}")).is_ok()
            };
            earlier.is_some_and(|own| !has(own)) && has(&columns.table_schema())
        };
        if let Some(id) = self.options.upsert_by.iter().find(splits_id) {
            return Some(format!(
                "a Feature's own {id:?} and a property of that name would be two columns, and only one names the rows"
            ));
        }
        if self.writer.is_iceberg {
            let (schema, writer) = (columns.table_schema(), self.writer);
            let lake = writer.base().filter(|_| writer.branch.is_some() && chosen.is_empty());
            let for_branch = || {
                writer
                    .fault_for_branch(numbered(&lake?.layout, &schema, &writer.lake).ok()?.as_ref())
            };
            return fault_in_iceberg(&schema, earlier).or_else(for_branch);
        }
        let key = layout::retyped_key(self.with_fixed_directories()?, self.schema?, columns)?;
        if chosen.iter().any(|own| own.is_for(key)) {
            return None;
        }
        Some(format!(
            "it would change the type of {key:?}, which the lake is partitioned by: {WAYS_OUT}"
        ))
    }

    /// The rows that have no id or no directory, by their indices, each with the reason.
    ///
    /// # Errors
    /// If they cannot be read.
    pub fn unstorable(&self, rows: &Table) -> Result<Vec<(usize, String)>> {
        let mut found = BTreeMap::from_iter(self.without_directory(rows)?);
        let find = |name: &String| Column::find(rows.schema().fields(), name).ok();
        let id =
            self.options.upsert_by.iter().map(find).collect::<Option<Vec<_>>>().unwrap_or_default();
        if !id.is_empty() {
            let (ids, mut all) = (only(rows, id.iter()), Vec::new());
            for rows in ids.read(0..ids.parts()) {
                all.extend(row_hash::of_ids(&rows?.batch, &id)?);
            }
            let reason = format!(
                "it has no value in the column {}, so it cannot be upserted",
                self.options.upsert_by.join(" or ")
            );
            found.extend(
                (0..all.len()).filter(|&row| all[row].is_none()).map(|row| (row, reason.clone())),
            );
        }
        Ok(found.into_iter().collect())
    }

    fn without_directory(&self, rows: &Table) -> Result<Vec<(usize, String)>> {
        let is_at_risk = |lake: &&Manifest| {
            lake.layout.levels().any(|level| level.key.is_some() && level.is_column())
        };
        let Some(lake) = self.with_fixed_directories().filter(is_at_risk) else {
            return Ok(Vec::new());
        };
        let (values, numbers) = partition_of_each_row(rows, lake, &self.writer.lake)?;
        let fault_among =
            |values: &[_]| naming::faults_among(lake, values).into_iter().flatten().next();
        if fault_among(&values).is_none() {
            return Ok(Vec::new());
        }
        // Two values may be at fault only together, and then the first is taken.
        let mut taken = Vec::new();
        let faults = Vec::from_iter(values.into_iter().map(|value| {
            taken.push(value);
            fault_among(&taken).inspect(|_| drop(taken.pop()))
        }));
        let of_row = |(row, number): (usize, u32)| {
            let fault = faults[number as usize].as_ref()?;
            Some((
                row,
                format!(
                    "a directory's name cannot carry {fault}, so all would be named anew: {WAYS_OUT}"
                ),
            ))
        };
        Ok(numbers.into_iter().enumerate().filter_map(of_row).collect())
    }

    fn with_fixed_directories(&self) -> Option<&Manifest> {
        self.writer.base().filter(|_| self.writer.has_listing_readers(self.options.no_readers))
    }
}
