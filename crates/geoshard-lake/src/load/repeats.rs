//! Rows that a lake has taken, in a file whose bytes do not show it: one that was compressed, converted,
//! joined with others, mended or edited.

use std::collections::BTreeMap;

use foldhash::HashMap;
use geoshard_io::Table;

use super::inputs::Taken;
use super::lake_rows::LakeRows;
use super::{successors, unrecorded};
use crate::error::Result;
use crate::manifest::{Receipt, RowDigests};
use crate::{LakeError, Mode, WriteOptions};

/// A shorter run of rows in the middle of a file may equal an earlier file by chance.
const FEWEST_INNER_ROWS: usize = 8;

/// For the files of a table that have any, which of their rows the lake has taken.
pub(super) fn find(
    lake: &LakeRows<'_>,
    table: &Table,
    taken: &mut [Taken],
    options: &WriteOptions,
    notes: &mut Vec<String>,
) -> Result<HashMap<usize, Vec<bool>>> {
    let (mut found, file) = (HashMap::default(), |index| table.pruned(|own, _| own == index));
    // In an upsert or a reload, rows that come again replace themselves.
    let only_adds =
        options.mode == Mode::Append && options.upsert_by.is_empty() && !options.replace_partitions;
    for (index, one) in taken.iter().enumerate().filter(|(_, one)| one.is_unknown) {
        let rows = unrecorded::taken_rows(lake, &file(index), one, only_adds)?;
        found.extend(rows.map(|rows| (index, rows)));
    }
    let receipts = &lake.transaction.commit.next.sources.files;
    if !only_adds || receipts.len() + taken.len() < 2 {
        return Ok(found);
    }
    let mut earlier = Earlier::default();
    receipts.iter().for_each(|receipt| earlier.add(receipt.rows.clone(), Some(receipt)));
    // Of two states of one growing file, the shorter goes first.
    let mut files = Vec::from_iter(
        taken
            .iter()
            .enumerate()
            .filter_map(|(index, one)| Some((index, one, one.receipt.as_ref()?))),
    );
    files.sort_by_key(|(_, _, receipt)| receipt.bytes);
    // By directory, the receipts of the files that have left it, and some of whose rows are still there.
    let mut gone = BTreeMap::<String, Vec<&Receipt>>::new();
    let may_succeed = |one: &Taken| {
        one.past.is_some_and(|past| past.is_rewritten)
            && receipts
                .iter()
                .filter_map(|own| own.path.as_deref())
                .any(|path| one.folder_has_lost(path))
    };
    for (index, one, _) in files {
        let (rows, name) = (file(index), one.name());
        let by_schema = lake.hashers.for_receipts().map(|hasher| lake.hashed_by(hasher, &rows));
        let by_schema = by_schema.collect::<Result<Vec<_>>>()?;
        let known = (0..by_schema[0].len() as u64).map(|row| row < one.known_rows);
        let mut is_taken = found.remove(&index).unwrap_or_else(|| known.collect());
        by_schema.iter().for_each(|hashes| earlier.mark_whole_files(hashes, &mut is_taken));
        let shared =
            Vec::from_iter(by_schema.iter().flat_map(|own| earlier.sharing_rows(own, &is_taken)));
        let paths =
            shared.iter().filter_map(|(own, _)| own.zip(own.and_then(|own| own.path.as_deref())));
        let replaced =
            Vec::from_iter(paths.filter(|(_, path)| *path == name || one.folder_has_lost(path)));
        if replaced.iter().any(|(_, path)| *path == name) {
            let replaced = Vec::from_iter(replaced.iter().map(|(own, _)| &own.rows));
            is_taken = by_the_lakes_rows(lake, &rows, &by_schema, &replaced)?
                .ok_or_else(|| has_changed(name))?;
        } else if let Some(folder) =
            one.folder().filter(|_| !replaced.is_empty() || may_succeed(one))
        {
            gone.entry(folder.to_owned()).or_default().extend(replaced.iter().map(|(own, _)| *own));
        } else if let Some((other, _)) = shared.iter().find(|(_, hits)| *hits > 1) {
            let other = other.and_then(|own| own.path.as_deref()).unwrap_or("an earlier input");
            notes.push(format!("{name} shares rows with {other}, and both are kept. `upsert_by=COLUMN` would keep one of each id."));
        }
        earlier.add(RowDigests::of(&by_schema[0]), None);
        found.extend(is_taken.contains(&true).then_some((index, is_taken)));
    }
    for (folder, gone) in gone {
        successors::find(lake, table, taken, (&folder, gone), &mut found, notes)?;
    }
    successors::refuse_restated(receipts, taken, &found)?;
    Ok(found)
}

pub(super) fn has_changed(name: &str) -> LakeError {
    LakeError::Refused(format!(
        "{name} has changed since the lake took it, and still has some of those rows, so `append=` would add them twice. \
         Add `upsert_by=COLUMN` to replace rows by their id, or `again=` to add every row"
    ))
}

/// A file that was only rearranged has no row that the lake lacks. One whose rejected lines were mended
/// has all the rows of its earlier state, and more. Of any other, it cannot be told which rows are new.
fn by_the_lakes_rows(
    lake: &LakeRows<'_>,
    rows: &Table,
    by_schema: &[Vec<u64>],
    replaced: &[&RowDigests],
) -> Result<Option<Vec<bool>>> {
    let is_held = lake.hold(&lake.of_table(rows)?)?.is_held;
    let has_earlier_state = |hashes: &Vec<u64>| {
        let held = hashes.iter().zip(&is_held).filter(|(_, is_held)| **is_held);
        let held = RowDigests::of(&Vec::from_iter(held.map(|(hash, _)| *hash)));
        replaced.iter().any(|rows| rows.has_same_rows(&held))
    };
    let is_certain = !is_held.contains(&false) || by_schema.iter().any(has_earlier_state);
    Ok(is_certain.then_some(is_held))
}

/// The files that were taken before, by the few rows that their receipts name.
#[derive(Default)]
struct Earlier<'a> {
    files: Vec<(RowDigests, Option<&'a Receipt>)>,
    by_row: HashMap<u64, Vec<usize>>,
}

impl<'a> Earlier<'a> {
    fn add(&mut self, rows: RowDigests, receipt: Option<&'a Receipt>) {
        for hash in rows.least_rows.iter().chain([&rows.first_row, &rows.last_row]) {
            let files = self.by_row.entry(hash.0).or_default();
            if files.last() != Some(&self.files.len()) {
                files.push(self.files.len());
            }
        }
        self.files.push((rows, receipt));
    }

    /// Marks each run of rows that is all of an earlier file.
    fn mark_whole_files(&self, hashes: &[u64], is_taken: &mut [bool]) {
        let mut sums = vec![0u64; hashes.len() + 1];
        hashes
            .iter()
            .enumerate()
            .for_each(|(row, hash)| sums[row + 1] = sums[row].wrapping_add(*hash));
        for (row, hash) in hashes.iter().enumerate() {
            for (earlier, _) in
                self.by_row.get(hash).into_iter().flatten().map(|&file| &self.files[file])
            {
                let count = earlier.rows as usize;
                let is_same = sums
                    .get(row + count)
                    .is_some_and(|sum| sum.wrapping_sub(sums[row]) == earlier.all_rows.0);
                let may_start_here = row == 0 || (count >= FEWEST_INNER_ROWS && !is_taken[row]);
                if is_same
                    && may_start_here
                    && earlier.first_row.0 == *hash
                    && count > 0
                    && !is_taken[row + count - 1]
                {
                    is_taken[row..row + count].fill(true);
                }
            }
        }
    }

    /// The earlier files that have some of the other rows, and how many of their named rows those are.
    fn sharing_rows(&self, hashes: &[u64], is_taken: &[bool]) -> Vec<(Option<&'a Receipt>, usize)> {
        let rows =
            || hashes.iter().zip(is_taken).filter(|(hash, _)| self.by_row.contains_key(hash));
        // A file that has grown may repeat a row of its own.
        let own: foldhash::HashSet<_> =
            rows().filter(|(_, is_taken)| **is_taken).map(|(hash, _)| hash).collect();
        let named: foldhash::HashSet<_> =
            rows().map(|(hash, _)| hash).filter(|hash| !own.contains(hash)).collect();
        let mut files = Vec::from_iter(named.into_iter().flat_map(|hash| &self.by_row[hash]));
        files.sort_unstable();
        let count = |same: &[&usize]| (self.files[*same[0]].1, same.len());
        files.chunk_by(|a, b| a == b).map(count).collect()
    }
}
