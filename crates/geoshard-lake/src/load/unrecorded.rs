//! Version 1 recorded neither a first write's files nor a topic's offsets. So such a lake's own rows
//! must tell whether it has an input, and once some are deleted, a sample of them.

use std::collections::BTreeSet;

use geoshard_io::Table;

use super::lake_rows::LakeRows;
use crate::Observer;
use crate::error::Result;
use crate::manifest::Digest;
use crate::write::Transaction;

const SAMPLED_ROWS: usize = 2048;

/// Keeps the least hashes of such a lake's rows. It comes before any row is removed.
pub(crate) fn keep_sample(transaction: &mut Transaction, observer: &dyn Observer) -> Result<()> {
    let sources = &transaction.commit.next.sources;
    if !sources.is_partial || !sources.sample.is_empty() {
        return Ok(());
    }
    let (lake, mut least) =
        (LakeRows { transaction, schema: transaction.schema()?, observer }, BTreeSet::new());
    lake.for_each(
        |_| true,
        |hash| {
            if least.len() < SAMPLED_ROWS || least.last().is_some_and(|last| hash < *last) {
                least.insert(hash);
            }
            if least.len() > SAMPLED_ROWS {
                least.pop_last();
            }
        },
    )?;
    transaction.next().sources.sample = least.into_iter().map(Digest).collect();
    Ok(())
}

/// Which rows of an unknown input the lake has taken, if any. A feed has the `order` in which they were sent.
pub(super) fn taken_rows(
    lake: &LakeRows<'_>,
    input: &Table,
    order: Option<&[u128]>,
) -> Result<Option<Vec<bool>>> {
    let sample = &lake.transaction.commit.next.sources.sample;
    let is_sampled = |hash: &u64| sample.binary_search_by_key(hash, |own| own.0).is_ok();
    let hashes = lake.of_table(input)?;
    if !hashes.iter().any(is_sampled) && !lake.have_first_row(input)? {
        return Ok(None);
    }
    let mut is_taken = lake.hold(&hashes)?;
    let mut rows = Vec::from_iter(0..hashes.len());
    order.inspect(|order| rows.sort_by_key(|&row| order[row]));
    let last = rows.iter().rposition(|&row| is_taken[row] || is_sampled(&hashes[row]));
    let (start, rest) = rows.split_at(last.map_or(0, |last| last + 1));
    // A row that is not in the lake may have been deleted, unless the sample would then have it.
    let was_never_taken = |&row: &usize| {
        let is_in_reach =
            sample.len() < SAMPLED_ROWS || sample.last().is_some_and(|last| hashes[row] <= last.0);
        !is_taken[row] && is_in_reach && !is_sampled(&hashes[row])
    };
    // An input can only have grown. A file with new rows among those is another that is much alike.
    if start.iter().any(was_never_taken) {
        return Ok(order.map(|_| is_taken));
    }
    let has_lost_its_end =
        start.last().is_some_and(|&row| !is_taken[row]) && !rest.iter().any(was_never_taken);
    let taken = if has_lost_its_end { &rows[..] } else { start };
    taken.iter().for_each(|&row| is_taken[row] = true);
    Ok(Some(is_taken))
}
