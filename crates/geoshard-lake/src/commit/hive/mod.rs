//! A lake that is a folder of `key=value` directories, which readers list.
//!
//! New files wait under names that no reader takes for Parquet. One atomic step decides a commit, by
//! putting its journal in place. From then on, any writer can complete it.

mod bucket;
mod disk;
pub(crate) mod foreign;
mod staging_dir;
mod swap;

use geoshard_io::{Listed, Location, refuse_other_table};
use serde::{Deserialize, Serialize};

use super::{Commit, TableFormat};
use crate::LakeError;
use crate::error::Result;
use crate::manifest::{Manifest, commit_id, is_commit_id, is_plain_name, stays_inside};

/// The directory in a lake that has the journals, and the files that they name.
pub(crate) const PENDING: &str = "_geoshard_pending";

/// What the boundaries' file is staged as.
const STAGED_AREAS: &str = "areas.staged";

const VERSION: u64 = 1;

/// Where other table formats keep their logs.
const OTHER_LOGS: [&str; 4] = ["_delta_log", ".hoodie", "_spark_metadata", "metadata"];

/// What is left to do for a commit that is decided.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Journal {
    version: u64,
    id: String,
    /// The id of the commit that it follows.
    base: Option<String>,
    /// Each file's path in the lake, and its staged name.
    added: Vec<(String, String)>,
    /// The same, for those that take the place of a file with the same path and rows. Only a store has any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    widened: Vec<(String, String)>,
    removed: Vec<String>,
    has_areas: bool,
    is_whole: bool,
}

pub(super) fn open(lake: &Location, id: &str) -> Result<Box<dyn TableFormat>> {
    Ok(match lake.local_path() {
        Some(path) => Box::new(disk::Disk::open(lake, path)?),
        None => Box::new(bucket::Bucket::open(lake, id)?),
    })
}

/// Refuses a file, and another format's table. It does not list the lake, which may be large.
pub(super) fn check_place(lake: &Location) -> Result<()> {
    if lake.local_path().is_some_and(std::path::Path::is_file) {
        return Err(foreign::is_a_file(lake));
    }
    let mut logs = Vec::new();
    for folder in OTHER_LOGS {
        let files = lake.join(folder).list()?.into_iter();
        logs.extend(files.map(|file| Listed::new(format!("{folder}/{}", file.path), file.size)));
    }
    Ok(refuse_other_table(lake, &logs)?)
}

/// Whether a file of the lake is the journal of a commit that is not complete.
pub(crate) fn is_journal(path: &str) -> bool {
    path.strip_prefix(PENDING)
        .is_some_and(|rest| rest.starts_with("/commit") && rest.ends_with(".json"))
}

/// The name that a new file has until it is committed.
pub(crate) fn staged_name(path: &str) -> String {
    format!("{}.staged", path.rsplit('/').next().unwrap_or(path).trim_end_matches(".parquet"))
}

fn name_of(file: &Location) -> String {
    file.to_string().rsplit(['/', '\\']).next().unwrap_or_default().to_owned()
}

impl Journal {
    fn new(base: Option<&Manifest>, commit: &Commit) -> Self {
        let removed = base.iter().flat_map(|base| base.files.beyond(&commit.next.files));
        let staged = commit.staged.iter().map(|(path, file)| (path.clone(), name_of(file)));
        let (widened, added) = staged.partition(|(path, _)| commit_id(path) != commit.next.id());
        Self {
            version: VERSION,
            id: commit.next.id().unwrap_or_default().to_owned(),
            base: base.and_then(Manifest::id).map(str::to_owned),
            added,
            widened,
            removed: removed.map(|file| file.path.clone()).collect(),
            has_areas: commit.areas.is_some(),
            is_whole: commit.is_whole,
        }
    }

    fn read(file: &Location) -> Result<Option<Self>> {
        let Some(bytes) = file.read()? else { return Ok(None) };
        let is_sound = |journal: &Self| {
            journal.version == VERSION
                && is_commit_id(&journal.id)
                && journal.paths().chain(&journal.removed).all(|path| stays_inside(path))
                && journal
                    .staged()
                    .all(|(_, name)| is_plain_name(name) && name.ends_with(".staged"))
        };
        let journal = serde_json::from_slice(&bytes).ok().filter(is_sound);
        journal.map(Some).ok_or_else(|| {
            LakeError::Refused(format!(
                "{file} is damaged, or a later release of geoshard wrote it"
            ))
        })
    }

    fn paths(&self) -> impl Iterator<Item = &String> {
        self.staged().map(|(path, _)| path)
    }

    fn staged(&self) -> impl Iterator<Item = &(String, String)> {
        self.widened.iter().chain(&self.added)
    }

    fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a journal has only plain fields")
    }
}
