//! Which of the inputs' files a write takes, and what it says about them.

use std::collections::HashSet;

use geoshard_io::{Location, Table};
use sha2::{Digest, Sha256};

use crate::LakeError;
use crate::error::Result;
use crate::manifest::Manifest;

/// Leaves out the files of an interrupted write, in an input that is one of our lakes.
pub(super) fn without_strays(table: &Table, inputs: &[Location]) -> Table {
    let strays = inputs.iter().flat_map(|input| {
        let manifest = Manifest::load(input).ok().flatten();
        manifest
            .into_iter()
            .flat_map(|manifest| manifest.strays)
            .map(|path| input.join(&path).to_string())
    });
    let strays: HashSet<String> = strays.collect();
    table.without(|file, _| strays.contains(&file.to_string()))
}

/// Leaves out each file that was appended before, and has not changed.
pub(super) fn without_appended(table: &Table, stored: &Manifest, notes: &mut Vec<String>) -> Table {
    let appended: HashSet<&String> = stored.appended.iter().collect();
    let rest = table.without(|_, identity| appended.contains(&fingerprint(identity)));
    let (all, left) = (table.files().count(), rest.files().count());
    if left < all {
        notes.push(format!(
            "Input files that were appended before and have not changed are left out: {} of {all}. `again=` adds them once more.",
            all - left
        ));
    }
    rest
}

pub(super) fn fingerprints(table: &Table) -> Vec<String> {
    table.files().map(|(_, identity)| fingerprint(identity)).collect()
}

fn fingerprint(identity: &str) -> String {
    Sha256::digest(identity)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Whether the table reads any of the lake's own files.
pub(super) fn reads_lake(table: &Table, lake: &Location, stored: &Manifest) -> bool {
    let real = |file: &Location| {
        let path = file.local_path().and_then(|path| path.canonicalize().ok());
        path.map_or_else(|| file.to_string(), |path| path.display().to_string())
    };
    let own: HashSet<String> =
        stored.files.iter().map(|file| real(&lake.join(&file.path))).collect();
    table.files().any(|(file, _)| own.contains(&real(file)))
}

pub(super) fn refuse_own_files(table: &Table, lake: &Location, stored: &Manifest) -> Result<()> {
    match reads_lake(table, lake, stored) {
        true => Err(LakeError::Refused(format!(
            "the input is in {lake}, so `append=` would double its rows"
        ))),
        false => Ok(()),
    }
}

/// Hive keys count only below an input, but DuckDB takes them from a whole path.
pub(super) fn note_keys_in_paths(
    table: &Table,
    inputs: &[Location],
    lake: &Location,
    notes: &mut Vec<String>,
) {
    let keys = |location: &Location| {
        let path = location.to_string();
        Vec::from_iter(
            path.split(['/', '\\']).filter_map(|part| Some(part.split_once('=')?.0.to_owned())),
        )
    };
    if let Some(key) = inputs.iter().flat_map(keys).find(|key| table.column(key).is_err()) {
        notes.push(format!("An input's own path has the key {key:?}, which does not become a column. Give the directory above it to keep it."));
    }
    if let Some(key) = keys(lake).first() {
        notes.push(format!(
            "The lake's own path has the key {key:?}, which DuckDB reads as a column of every row."
        ));
    }
}

pub(super) fn note_missing_columns(given: &Table, conformed: &Table, notes: &mut Vec<String>) {
    let primary = &conformed.geometry_columns()[0].name;
    let names = conformed.schema().fields().iter().map(|field| field.name().as_str());
    let missing =
        Vec::from_iter(names.filter(|name| name != primary && given.column(name).is_err()));
    if !missing.is_empty() {
        notes.push(format!(
            "The input lacks these columns of the lake, which are null in its rows: {}.",
            missing.join(", ")
        ));
    }
}
