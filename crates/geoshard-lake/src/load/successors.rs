//! Rows that a lake has taken, in files that have taken the place of others in an input's directory, as after a
//! compaction. The rows of one old file may now lie in many, so they are judged together.

use foldhash::{HashMap, HashSet};
use geoshard_io::Table;

use super::inputs::Taken;
use super::lake_rows::LakeRows;
use super::repeats::has_changed;
use crate::error::Result;
use crate::manifest::{Receipt, RowDigests, commit_id, generation_of};
use crate::{CommitSummary, LakeError, Operation};

/// What a lake's history tells of one of its files.
#[derive(Clone, Copy)]
pub(super) struct Past {
    /// Whether it may hold rows of older files. A delete may have left none of those that their receipts name.
    pub(super) is_rewritten: bool,
    /// The generation of the lake's last commit that replaced rows, or 0.
    restated_at: u64,
}

impl Past {
    pub(super) fn of(path: &str, commits: &[CommitSummary]) -> Self {
        let own = commits.iter().find(|commit| Some(&*commit.id) == commit_id(path));
        let restates = |commit: &&CommitSummary| {
            matches!(commit.operation, Operation::Upsert | Operation::ReplacePartitions)
                && commit.rows_removed > 0
        };
        Self {
            is_rewritten: own.is_none_or(|commit| commit.files_removed > 0),
            restated_at: commits.iter().rfind(restates).map_or(0, |last| last.generation),
        }
    }
}

/// Marks in `found` the rows of the folder's files that the lake has. `gone` are the receipts of the files that left it.
pub(super) fn find(
    lake: &LakeRows<'_>,
    table: &Table,
    taken: &mut [Taken],
    (folder, mut gone): (&str, Vec<&Receipt>),
    found: &mut HashMap<usize, Vec<bool>>,
    notes: &mut Vec<String>,
) -> Result<()> {
    // A file that was only appended has new rows, also where they equal old ones.
    let may_succeed =
        |one: &Taken| one.folder() == Some(folder) && one.past.is_none_or(|past| past.is_rewritten);
    let indices = Vec::from_iter((0..taken.len()).filter(|&at| may_succeed(&taken[at])));
    let files = Vec::from_iter(indices.iter().map(|&at| table.pruned(|own, _| own == at)));
    let hashes = files.iter().map(|rows| lake.of_table(rows)).collect::<Result<Vec<_>>>()?;
    let mut is_held = lake.hold(&hashes.concat())?.is_held.into_iter();

    // For each schema, the rows that have come from the files that left.
    let mut moved = Vec::from_iter(lake.hashers.for_receipts().map(|_| RowDigests::default()));
    let is_appended = |one: &Taken| one.folder() == Some(folder) && !may_succeed(one);
    let (mut is_each_certain, mut has_new_rows) = (true, taken.iter().any(is_appended));
    for ((&index, rows), hashes) in indices.iter().zip(&files).zip(&hashes) {
        let is_taken = found.entry(index).or_insert_with(|| vec![false; hashes.len()]);
        let has_moved = Vec::from_iter(
            is_taken
                .iter_mut()
                .zip(&mut is_held)
                .map(|(is_taken, is_held)| is_held && !std::mem::replace(is_taken, true)),
        );
        let mut is_certain = !has_moved.contains(&true) || !is_taken.contains(&false);
        for (hasher, all) in lake.hashers.for_receipts().zip(&mut moved) {
            let own = lake.hashed_by(hasher, rows)?.into_iter().zip(&has_moved);
            let own = RowDigests::of(&Vec::from_iter(own.filter(|own| *own.1).map(|own| own.0)));
            is_certain |= gone.iter().any(|earlier| earlier.rows.has_same_rows(&own));
            *all = std::mem::take(all).followed_by(own);
        }
        is_each_certain &= is_certain;
        has_new_rows |= is_taken.contains(&false);
    }

    // Each row counts once, in the last file that was taken with it.
    let receipts = &lake.transaction.commit.next.sources.files;
    let mut counted = HashSet::from_iter(receipts.iter().flat_map(|own| &own.succeeds));
    gone.retain(|own| counted.insert(&own.content));
    let before =
        gone.iter().fold(RowDigests::default(), |all, own| all.followed_by(own.rows.clone()));
    if has_new_rows && !moved.iter().any(|all| all.has_same_rows(&before)) {
        let folder = folder.trim_end_matches('/');
        if !is_each_certain {
            return Err(has_changed(folder));
        }
        notes.push(format!(
            "{folder} no longer has some rows that the lake took from it, and they stay. If they were changed, `upsert_by=COLUMN` would replace them."
        ));
    }
    if let Some(receipt) = indices.first().and_then(|&first| taken[first].receipt.as_mut()) {
        receipt.succeeds = gone.iter().map(|own| own.content).collect();
    }
    Ok(())
}

/// New versions of a file's rows share nothing with the old. But a lake's history tells that it has replaced rows.
pub(super) fn refuse_restated(
    receipts: &[Receipt],
    taken: &[Taken],
    found: &HashMap<usize, Vec<bool>>,
) -> Result<()> {
    let has_new_rows = |index| found.get(&index).is_none_or(|is_taken| is_taken.contains(&false));
    let restated = taken.iter().enumerate().filter(|&(index, _)| has_new_rows(index));
    let restated =
        restated.filter_map(|(_, one)| Some((one.folder()?, (one, one.past?.restated_at))));
    for (folder, (one, restated_at)) in HashMap::from_iter(restated) {
        let paths = receipts.iter().filter_map(|own| own.path.as_deref());
        let paths = Vec::from_iter(paths.filter(|path| path.starts_with(folder)));
        if paths.iter().all(|path| generation_of(path) < restated_at)
            && paths.iter().any(|path| one.folder_has_lost(path))
        {
            return Err(LakeError::Refused(format!(
                "{} has replaced rows since the lake took it, so `append=` would keep both versions. \
                 Add `upsert_by=COLUMN` to replace rows by their id, or `again=` to add every row",
                folder.trim_end_matches('/')
            )));
        }
    }
    Ok(())
}
