//! File and directory names that readers fail on, or read wrongly.

use std::collections::{BTreeMap, BTreeSet};

use geoshard_io::{Listed, Location};

use super::Severity::{Advice, Problem};
use super::{File, Findings};
use crate::commit::hive::is_journal;
use crate::manifest::Manifest;
use crate::names::looks_typed;
use crate::period::Period;

const REWRITE_BY: &str = "Write the lake afresh with `geoshard lake write` and `by=COLUMN`, which keeps such values in the \
    files and names directories safely.";

pub(super) fn check(
    listed: &[Listed],
    others: &[Listed],
    files: &[File<'_>],
    manifest: Option<&Manifest>,
    findings: &mut Findings,
) {
    let key_names =
        |file: &Listed| file.hive_keys().into_iter().map(|(key, _)| key).collect::<Vec<_>>();
    let mut shapes: BTreeMap<Vec<String>, usize> = BTreeMap::new();
    listed.iter().for_each(|file| *shapes.entry(key_names(file)).or_default() += 1);
    let usual = shapes
        .iter()
        .max_by_key(|(_, count)| **count)
        .map(|(keys, _)| keys.clone())
        .unwrap_or_default();
    findings.add(
        Problem,
        "mixed_depth",
        listed.iter().filter(|file| key_names(file) != usual).map(|file| &file.path),
        &format!("Files are not under the keys that most have ({}). Mixed depth breaks DuckDB and SedonaDB.", usual.join(", ")),
        "Give every file the same keys, such as cell=all where a partition is not split.",
    );
    findings.add(
        Problem,
        "key_is_column",
        files
            .iter()
            .filter(|(file, facts)| {
                key_names(file).iter().any(|key| facts.schema.index_of(key).is_ok())
            })
            .map(|(file, _)| &file.path),
        "A partition key is also a column in the files. That breaks pyarrow and SedonaDB.",
        "Drop the column from the files, or rename the key.",
    );
    findings.add(
        Problem,
        "hidden_file",
        listed.iter().filter(|file| file.path.split('/').any(|part| part.starts_with(['.', '_']))).map(|file| &file.path),
        "Parquet files have a name or directory that starts with . or _. pyarrow skips them in silence, and DuckDB reads them.",
        "Rename them if they are data, or else move them out of the lake.",
    );
    findings.add(
        Problem,
        "other_file",
        others.iter().filter(|file| !file.is_hidden()).map(|file| &file.path),
        "Files that are not Parquet lie in the lake. pyarrow tries to read them, and fails.",
        "Start their names with _, or move them out of the lake.",
    );
    check_values(listed, findings);
    if let Some(manifest) = manifest {
        check_manifest(listed, others, manifest, findings);
    }
}

pub(super) fn check_root(lake: &Location, findings: &mut Findings) {
    findings.add(
        Advice,
        "key_in_root",
        lake.to_string().split(['/', '\\']).filter(|part| part.contains('=')),
        "The lake's own path has a key. DuckDB reads it as a column of every row, and other readers do not.",
        "Move the lake, unless it is one partition of a larger lake.",
    );
}

fn check_values(listed: &[Listed], findings: &mut Findings) {
    let folders = listed
        .iter()
        .flat_map(|file| file.path.match_indices('/').map(|(end, _)| &file.path[..end]));
    let folders: BTreeSet<&str> = folders.collect();
    let pairs: BTreeSet<(&str, &str)> =
        folders.iter().filter_map(|folder| folder.rsplit('/').next()?.split_once('=')).collect();
    let those = |test: fn(&str) -> bool| {
        pairs
            .iter()
            .filter(move |(_, value)| test(value))
            .map(|(key, value)| format!("{key}={value}"))
    };

    let message = "A directory stands for null as __HIVE_DEFAULT_PARTITION__. That breaks pyarrow.";
    findings.add(
        Problem,
        "null_partition",
        those(|value| value == "__HIVE_DEFAULT_PARTITION__"),
        message,
        REWRITE_BY,
    );
    let message =
        "Values are escaped or empty. Readers differ on those: SedonaDB does not decode %2F.";
    findings.add(
        Problem,
        "escaped_value",
        those(|value| value.contains('%') || value.is_empty()),
        message,
        REWRITE_BY,
    );
    let message = "Readers guess a type from these names and change the value: 0123 becomes 123, 1e5 a float and NULL a null.";
    findings.add(
        Problem,
        "guessed_type",
        those(|value| looks_typed(value) && !reads_back(value)),
        message,
        REWRITE_BY,
    );

    let mut lowered = BTreeSet::new();
    findings.add(
        Problem,
        "case_clash",
        folders.iter().filter(|folder| !lowered.insert(folder.to_lowercase())),
        "Directories differ only in letter case, so they merge on macOS and Windows.",
        REWRITE_BY,
    );
}

/// Plain integers, booleans and ISO dates are meant to be typed, and lose nothing by it. Months and hours stay text.
fn reads_back(value: &str) -> bool {
    let is_date = value.len() == 10
        && value
            .char_indices()
            .all(|(at, c)| if at == 4 || at == 7 { c == '-' } else { c.is_ascii_digit() });
    is_date
        || [Period::Hour, Period::Month].iter().any(|period| period.seconds(value).is_some())
        || matches!(value, "true" | "false")
        || value.parse::<i64>().is_ok_and(|number| number.to_string() == value)
}

fn check_manifest(
    listed: &[Listed],
    others: &[Listed],
    manifest: &Manifest,
    findings: &mut Findings,
) {
    let journals = others.iter().map(|file| &file.path).filter(|path| is_journal(path));
    if journals.clone().next().is_some() {
        let message = "A commit is under way or was interrupted, so readers may see a part of it.";
        let fix =
            "If no writer is running, any write completes it. So does `geoshard lake compact`.";
        return findings.add(Problem, "interrupted_write", journals, message, fix);
    }
    let is_stray = |path: &String| manifest.strays.contains(path);
    findings.add(
        Problem,
        "interrupted_write",
        listed.iter().map(|file| &file.path).filter(|path| is_stray(path)),
        "A write was interrupted, and readers see files that are no part of the lake.",
        "Run that `geoshard lake write` again. It removes them first.",
    );
    let present: BTreeSet<_> = listed
        .iter()
        .filter(|file| !is_stray(&file.path))
        .map(|file| (&file.path, file.size))
        .collect();
    let recorded: BTreeSet<_> =
        manifest.files.iter().map(|file| (&file.path, file.bytes)).collect();
    let paths: BTreeSet<_> = present.iter().map(|(path, _)| path).collect();
    findings.add(
        Problem,
        "manifest",
        recorded.iter().map(|(path, _)| path).filter(|path| !paths.contains(path)),
        "Files that the manifest lists are missing.",
        "Restore them. If they were removed on purpose, `geoshard lake compact` takes them off the list.",
    );
    findings.add(
        Problem,
        "manifest",
        present.difference(&recorded).map(|(path, _)| path),
        "Files were added or changed since geoshard wrote the manifest.",
        "Restore them, or write the lake afresh to another path. Add rows with `geoshard lake write` and `append=`.",
    );
}
