//! Version 1 recorded neither a first write's files nor a topic's offsets. So such a lake's own rows
//! must tell whether it has an input, and once some are deleted, a sample of them.

use std::collections::BTreeSet;

use arrow_array::cast::AsArray;
use geoshard_io::{Bounds, InputFormat, Table, Wkb};

use super::hashers::Hashers;
use super::inputs::{Taken, area_column};
use super::lake_rows::{Held, LakeRows};
use super::misread::{LATITUDE_ERROR, Leniency};
use crate::error::Result;
use crate::manifest::Digest;
use crate::write::Transaction;
use crate::{LakeError, Observer};

const SAMPLED_ROWS: usize = 2048;

/// All of a lake is read for an input only if it has a row of that near one of this many of them.
const PROBES: usize = 64;

/// Keeps the least hashes of such a lake's rows. It comes before any row is removed.
pub(crate) fn keep_sample(transaction: &mut Transaction, observer: &dyn Observer) -> Result<()> {
    let sources = &transaction.commit.next.sources;
    if !sources.is_partial || !sources.sample.is_empty() {
        return Ok(());
    }
    let mut least = BTreeSet::new();
    LakeRows::new(transaction, transaction.schema()?, observer)?.for_each_file(&mut |hashes| {
        for &hash in hashes {
            if least.len() < SAMPLED_ROWS || least.last().is_some_and(|last| hash < *last) {
                least.insert(hash);
            }
            if least.len() > SAMPLED_ROWS {
                least.pop_last();
            }
        }
    })?;
    transaction.next().sources.sample = least.into_iter().map(Digest).collect();
    Ok(())
}

/// Which rows of an unknown input the lake has taken, if any. Unless the write `only_adds`, rows that come
/// again replace themselves.
pub(super) fn taken_rows(
    lake: &LakeRows<'_>,
    input: &Table,
    source: &Taken,
    only_adds: bool,
) -> Result<Option<Vec<bool>>> {
    let sample = &lake.transaction.commit.next.sources.sample;
    let is_sampled = |hash: &u64| sample.binary_search_by_key(hash, |own| own.0).is_ok();
    let hashes = lake.of_table(input)?;
    let (has_geometry, mut probes) = places(input, hashes.len())?;
    let is_shapefile = source.format == Some(InputFormat::Shapefile);
    for probe in probes.iter_mut().filter(|_| is_shapefile) {
        (probe.ymin, probe.ymax) = (probe.ymin - LATITUDE_ERROR, probe.ymax + LATITUDE_ERROR);
    }
    let alike = lake.with_leniency(if is_shapefile {
        Leniency::AlikeInShapefile
    } else {
        Leniency::Alike
    })?;
    let likenesses = alike.of_table(input)?;
    if !hashes.iter().any(is_sampled) && !alike.have_any_near(&likenesses, &probes)? {
        return Ok(None);
    }
    let Held { is_held, fill_a_file } = lake.hold(&hashes)?;
    if only_adds && source.events.is_none() {
        refuse_misread(&alike, &likenesses, &is_held, source)?;
    }
    let mut is_taken =
        Vec::from_iter(hashes.iter().zip(&is_held).map(|(hash, held)| *held || is_sampled(hash)));
    let mut rows = Vec::from_iter(0..hashes.len());
    source.events.as_ref().inspect(|events| rows.sort_by_key(|&row| events[row].sent.0));
    let last = rows.iter().rposition(|&row| is_taken[row]);
    let (start, rest) = rows.split_at(last.map_or(0, |last| last + 1));
    // A row that is not in the lake may have been deleted, unless the sample would then have it.
    let was_never_taken = |&row: &usize| {
        let is_in_reach =
            sample.len() < SAMPLED_ROWS || sample.last().is_some_and(|last| hashes[row] <= last.0);
        !is_taken[row] && is_in_reach
    };
    if !start.iter().any(was_never_taken) {
        let has_lost_its_end =
            start.last().is_some_and(|&row| !is_held[row]) && !rest.iter().any(was_never_taken);
        let taken = if has_lost_its_end { &rows[..] } else { start };
        taken.iter().for_each(|&row| is_taken[row] = true);
        return Ok(Some(is_taken));
    }
    if source.events.is_some() || !only_adds {
        return Ok(source.events.as_ref().map(|_| is_held));
    }

    // The new rows among the taken ones may be those that 0.1.0 rejected, as it did most with no position.
    let lacking = Vec::from_iter(start.iter().filter(|&&row| !is_taken[row]));
    let (taken, unexplained) =
        (start.len() - lacking.len(), lacking.iter().filter(|&&&row| has_geometry[row]).count());
    let doubt = if !lacking.iter().all(|row| was_never_taken(row)) {
        "which of the others were deleted from it"
    } else if taken < unexplained && !fill_a_file {
        "whether they came from this file"
    } else {
        return Ok(Some(is_taken));
    };
    Err(LakeError::Refused(format!(
        "the lake has had {taken} of the {} rows of {}, and since 0.1.0 did not record its inputs, nothing tells {doubt}. \
         Add `upsert_by=COLUMN` to keep one row of each id, or `again=` to add every row",
        hashes.len(),
        source.name()
    )))
}

/// Refuses a row that the lake lacks, if one of its own that stands for no other is much like it.
fn refuse_misread(
    alike: &LakeRows<'_>,
    likenesses: &[u64],
    is_held: &[bool],
    source: &Taken,
) -> Result<()> {
    let (held, others): (Vec<_>, Vec<_>) = likenesses.iter().zip(is_held).partition(|row| *row.1);
    if others.is_empty() {
        return Ok(());
    }
    let in_turn = Vec::from_iter(held.iter().chain(&others).map(|row| *row.0));
    match alike.hold(&in_turn)?.is_held[held.len()..].iter().filter(|is_held| **is_held).count() {
        0 => Ok(()),
        count => Err(LakeError::Refused(format!(
            "the lake seems to have {count} of the rows of {} as 0.1.0 misread them, with other quotes, accents or latitudes. \
             Add `upsert_by=COLUMN` to replace them, or `again=` to add every row, or write the lake again with `overwrite=`",
            source.name()
        ))),
    }
}

/// Whether the lake holds all the rows of inputs whose types clash with its own, as where 0.1.0 read a Shapefile's
/// long ids as doubles.
pub(super) fn has_every_row(
    transaction: &Transaction,
    given: &Table,
    taken: &[Taken],
    observer: &dyn Observer,
) -> Result<bool> {
    if !taken.iter().all(|one| one.is_unknown || one.known_rows == u64::MAX) {
        return Ok(false);
    }
    let (next, mut lake) =
        (&transaction.commit.next, LakeRows::new(transaction, transaction.schema()?, observer)?);
    lake.hashers =
        Hashers::new(&next.sources, &given.table_schema(), area_column(next), transaction.lake())?;
    let unknown = given.pruned(|file, _| taken[file].is_unknown);
    Ok(!lake.hold(&lake.of_table(&unknown)?)?.is_held.contains(&false))
}

/// Which of its `count` rows have a geometry, and the places of a few that are spread over it.
fn places(input: &Table, count: usize) -> Result<(Vec<bool>, Vec<Bounds>)> {
    let (column, step) = (&input.geometry_columns()[0], count.div_ceil(PROBES));
    let (mut has_geometry, mut probes, mut next) = (Vec::new(), Vec::new(), 0);
    for rows in input.read(0..input.parts()) {
        for bytes in rows?.batch[&*column.name].as_binary::<i32>() {
            let probe = bytes.filter(|_| has_geometry.len() >= next);
            if let Some(place) =
                probe.and_then(|own| Wkb::parse(own)?.bounds(column.is_spherical()))
            {
                probes.push(place);
                next = has_geometry.len() + step;
            }
            has_geometry.push(bytes.is_some());
        }
    }
    Ok((has_geometry, probes))
}
