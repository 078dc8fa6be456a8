//! A sink's merges, which keep the files of a directory few and write no row often.
//!
//! A run is the files that one commit left in a directory. Once a directory has too many, those that have been
//! merged the fewest times become one. With `k` runs and `m` merges, that lasts for `(k + m)! / (k! m!)` commits,
//! and no other order lasts longer. A run that has had all its merges, or is large, stays as it is.

use std::collections::{BTreeMap, HashMap, HashSet};

use geoshard_io::Location;

use super::UpkeepOptions;
use crate::error::Result;
use crate::manifest::{DataFile, Manifest, Settings};
use crate::write::Selection;
use crate::{Observer, Operation, Written, snapshot};

const MOST_RUNS: usize = 8;
const MOST_MERGES: u8 = 4;

/// A run is not written again for the sake of others that are this much smaller.
const MOST_IMBALANCE: u64 = 10;

#[derive(Default)]
struct Run<'a> {
    files: Vec<&'a DataFile>,
    merges: u8,
    bytes: u64,
}

/// Merges what is due, in one commit, if anything is. Where a reader could see rows twice, it only gives a note.
///
/// # Errors
/// If geoshard wrote no lake there, or a write fails.
pub fn merge_runs(
    lake: &Location,
    options: &UpkeepOptions,
    observer: &dyn Observer,
) -> Result<Option<Written>> {
    let Some(manifest) = snapshot::manifest(lake)?.filter(|own| !choose(own).0.is_empty()) else {
        return Ok(None);
    };
    if manifest.layout.iceberg.is_none() && lake.local_path().is_none() && !options.no_readers {
        let note = "Small files are not merged, since an engine that lists them meanwhile would see rows twice. \
            Use `table_format=iceberg`, or run `geoshard lake compact` when no one reads the lake.";
        return Ok(Some(Written { notes: vec![note.into()], ..Written::default() }));
    }
    let merged = super::run(lake, options, |mut transaction| {
        let (chosen, merges) = choose(transaction.next());
        let files = transaction.remove(|file| chosen.contains(&file.path));
        transaction.settings.has_small_files = true;
        if let Some(table) = transaction.rows_of(&files, &transaction.schema()?)? {
            let ingested = transaction.ingest(&[Selection::all(&table)], observer)?;
            transaction.add(ingested, &table, observer)?;
        }
        for file in &mut transaction.added {
            file.merges = merges.get(file.folder()).copied().unwrap_or(MOST_MERGES);
        }
        transaction.finish(Operation::Compact, 0)
    });
    merged.map(Some)
}

/// The paths of the files to merge, and for each of their directories the merges that its new run will have had.
fn choose(manifest: &Manifest) -> (HashSet<String>, HashMap<String, u8>) {
    let mut folders: HashMap<&str, BTreeMap<&str, Run<'_>>> = HashMap::new();
    for file in manifest.files.iter().filter(|file| !file.is_foreign()) {
        let run = folders.entry(file.folder()).or_default().entry(file.commit()).or_default();
        (run.merges, run.bytes) = (run.merges.max(file.merges), run.bytes + file.bytes);
        run.files.push(file);
    }
    let (mut paths, mut merges) = (HashSet::new(), HashMap::new());
    for (folder, runs) in folders {
        let due = due(runs.values().collect(), &manifest.layout.settings);
        merges.extend(
            due.iter().map(|run| run.merges + 1).max().map(|most| (folder.to_owned(), most)),
        );
        paths.extend(due.iter().flat_map(|run| &run.files).map(|file| file.path.clone()));
    }
    (paths, merges)
}

fn due<'a>(mut runs: Vec<&'a Run<'a>>, settings: &Settings) -> Vec<&'a Run<'a>> {
    let is_full = |file: &&DataFile| settings.max_rows.is_some_and(|most| 2 * file.rows >= most);
    runs.retain(|run| {
        run.merges < MOST_MERGES
            && 4 * run.bytes < settings.max_file_size
            && !run.files.iter().any(is_full)
    });
    runs.sort_by_key(|run| run.bytes);
    let up_to = |merges| {
        let mut chosen = Vec::from_iter(runs.iter().copied().filter(|run| run.merges <= merges));
        while let [others @ .., largest] = &chosen[..]
            && largest.bytes > MOST_IMBALANCE * others.iter().map(|run| run.bytes).sum::<u64>()
        {
            chosen.pop();
        }
        Some(chosen).filter(|chosen| chosen.len() > 1)
    };
    (0..MOST_MERGES).filter(|_| runs.len() > MOST_RUNS).find_map(up_to).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::write::DEFAULTS;

    #[test]
    fn runs_stay_few_and_no_row_is_written_more_than_five_times() {
        let mut random = fastrand::Rng::with_seed(2);
        // Each with the most times that any of its rows was written.
        let mut runs: Vec<(Run<'_>, u8)> = Vec::new();
        for commit in 1..=2000 {
            runs.push((Run { bytes: random.u64(500..1500), ..Run::default() }, 1));
            let chosen = due(runs.iter().map(|(run, _)| run).collect(), &DEFAULTS);
            let is_chosen = Vec::from_iter(
                runs.iter().map(|(run, _)| chosen.iter().any(|own| std::ptr::eq(*own, run))),
            );
            let mut is_chosen = is_chosen.into_iter();
            let merged = Vec::from_iter(runs.extract_if(.., |_| is_chosen.next() == Some(true)));
            if let Some(writes) = merged.iter().map(|(_, writes)| writes + 1).max() {
                let bytes = merged.iter().map(|(run, _)| run.bytes).sum();
                runs.push((Run { bytes, merges: writes - 1, files: Vec::new() }, writes));
                assert!(writes <= 5);
            }
            assert!(
                runs.len() <= MOST_RUNS + commit / 400,
                "{} runs after {commit} commits",
                runs.len()
            );
        }
    }
}
