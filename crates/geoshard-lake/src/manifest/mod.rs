//! `_geoshard.json`: a lake as its last commit left it.

mod file_list;
mod layout;
mod levels;
mod partition;
mod schema;
mod sources;
mod v1;

use std::borrow::Cow;
use std::collections::HashMap;

use file_list::FileList;
use geoshard_io::{Bounds, Listed, Location};
pub(crate) use geoshard_io::{commit_id, is_commit_id};
pub(crate) use layout::{By, Keys, Layout, Settings};
pub(crate) use levels::{Level, join_values, value_at};
pub(crate) use partition::Partition;
pub(crate) use schema::StoredSchema;
use serde::{Deserialize, Serialize};
pub use sources::Offsets;
pub(crate) use sources::{Digest, Receipt, RowDigests, Sources};

use crate::error::Result;
use crate::names::is_plain_key;
use crate::{CommitSummary, LakeError};

pub(crate) const MANIFEST: &str = "_geoshard.json";

/// The boundaries of a lake that is partitioned by area, as a plan file.
pub(crate) const AREAS: &str = "_geoshard_areas.json";

const FORMAT: &str = "geoshard-lake";
const VERSION: u64 = 2;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Manifest {
    format: String,
    version: u64,
    pub(crate) layout: Layout,
    /// Version 1 has none.
    pub(crate) schema: Option<StoredSchema>,
    /// Counts the commits, from 0.
    pub(crate) generation: u64,
    /// The latest, oldest first.
    pub(crate) commits: Vec<CommitSummary>,
    pub(crate) sources: Sources,
    /// What an interrupted write of version 1 may have left. It is no part of the lake.
    #[serde(skip)]
    pub(crate) strays: Vec<String>,
    pub(crate) partitions: Vec<Partition>,
    /// It is the last that is serialised, since its entries are put in afterwards.
    pub(crate) files: FileList,
    #[serde(default, skip_serializing, rename = "files_digest")]
    _files_digest: serde::de::IgnoredAny,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DataFile {
    pub(crate) path: String,
    pub(crate) rows: u64,
    pub(crate) bytes: u64,
    pub(crate) bbox: Option<Bounds>,
    /// Whether it was put into a directory that had been sized for other rows. A compaction looks at these.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) loose: bool,
    /// The most times that a sink has merged any of its rows.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) merges: u8,
}

impl DataFile {
    pub(crate) fn listed(&self) -> Listed {
        Listed::new(self.path.clone(), self.bytes)
    }

    /// Whether another engine wrote it, in an Iceberg table. It then lies in no partition of the layout.
    pub(crate) fn is_foreign(&self) -> bool {
        self.path.starts_with(geoshard_io::iceberg::OTHERS)
    }

    pub(crate) fn folder(&self) -> &str {
        folder_of(&self.path)
    }

    /// That of the commit that its writer followed, and 1.
    pub(crate) fn generation(&self) -> u64 {
        generation_of(&self.path)
    }

    /// What its name shares with those of the other files that were written with it.
    pub(crate) fn commit(&self) -> &str {
        let name = self.path.rsplit('/').next().unwrap_or_default();
        let parts = if commit_id(&self.path).is_some() { 3 } else { 2 };
        &name[..name.match_indices('-').nth(parts - 1).map_or(name.len(), |(end, _)| end)]
    }
}

fn is_zero(count: &u8) -> bool {
    *count == 0
}

pub(crate) fn generation_of(path: &str) -> u64 {
    let name = path.rsplit('/').next().unwrap_or_default();
    name.split('-').nth(1).and_then(|number| number.parse().ok()).unwrap_or(0)
}

pub(crate) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub(crate) fn is_plain_name(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-=.".contains(&byte))
}

/// A stored path is written and deleted, so it must not lead out of the lake.
pub(crate) fn stays_inside(path: &str) -> bool {
    path.ends_with(".parquet")
        && path.split('/').all(|part| is_plain_name(part) && part.starts_with(char::is_alphabetic))
}

fn not_ours(file: &Location) -> LakeError {
    LakeError::Refused(format!("{file}: it is not a manifest that geoshard wrote"))
}

impl Manifest {
    pub(crate) fn new(layout: Layout) -> Self {
        let (commits, sources, strays, partitions, files) = Default::default();
        Self {
            format: FORMAT.to_owned(),
            version: VERSION,
            layout,
            schema: None,
            generation: 0,
            commits,
            sources,
            strays,
            partitions,
            files,
            _files_digest: serde::de::IgnoredAny,
        }
    }

    pub(crate) fn without_files(&self) -> Self {
        Self {
            schema: self.schema.clone(),
            generation: self.generation,
            commits: self.commits.clone(),
            sources: self.sources.clone(),
            partitions: self.partitions.clone(),
            ..Self::new(self.layout.clone())
        }
    }

    pub(crate) fn load(lake: &Location) -> Result<Option<Self>> {
        let manifest = Self::load_for_commit(lake)?;
        manifest.iter().try_for_each(|manifest| manifest.check_files(lake))?;
        Ok(manifest)
    }

    /// It leaves the list of files to be parsed when it is needed, which in most appends is never.
    pub(crate) fn load_for_commit(lake: &Location) -> Result<Option<Self>> {
        let file = lake.join(MANIFEST);
        file.read()?.map(|bytes| Self::parse(bytes, &file)).transpose()
    }

    pub(crate) fn parse(bytes: Vec<u8>, file: &Location) -> Result<Self> {
        #[derive(Deserialize)]
        struct Heading {
            version: u64,
        }
        let refuse =
            |reason: &dyn std::fmt::Display| LakeError::Refused(format!("{file}: {reason}"));
        let (bytes, unparsed) = FileList::split_off(bytes);
        let text = str::from_utf8(&bytes).map_err(|error| refuse(&error))?;
        let parsed = match serde_json::from_str::<Self>(text) {
            Ok(manifest) if manifest.version == VERSION => Ok(manifest),
            current => match serde_json::from_slice(&bytes).map_err(|error| refuse(&error))? {
                Heading { version: 1 } => v1::parse(&bytes),
                Heading { version: VERSION } => current,
                Heading { version } => {
                    return Err(refuse(&format!(
                        "it has format version {version}, which this release cannot read: upgrade geoshard"
                    )));
                }
            },
        };
        let manifest = parsed.map_err(|error| refuse(&error))?;
        if manifest.format != FORMAT || !manifest.stays_inside() {
            return Err(not_ours(file));
        }
        Ok(Self { files: unparsed.unwrap_or(manifest.files), ..manifest })
    }

    /// Parses the list of files, if that is still to be done.
    pub(crate) fn check_files(&self, lake: &Location) -> Result<()> {
        self.files.is_sound().then_some(()).ok_or_else(|| not_ours(&lake.join(MANIFEST)))
    }

    fn stays_inside(&self) -> bool {
        let Keys { partition, cell, .. } = &self.layout.keys;
        self.files.iter().map(|file| &file.path).chain(&self.strays).all(|path| stays_inside(path))
            && partition.iter().chain(cell).all(|key| is_plain_key(key))
            && partition.len() == self.layout.partitioning.depth()
            && self
                .partitions
                .iter()
                .all(|own| own.name.splitn(partition.len().max(1), '/').all(is_plain_name))
    }

    /// In pieces, one after the other.
    pub(crate) fn to_json(&self) -> [Cow<'_, [u8]>; 3] {
        self.files.join(serde_json::to_vec(self).expect("a manifest has only plain fields"))
    }

    /// Version 1 wrote a manifest with no files before a first write, which may then have been interrupted.
    pub(crate) fn is_lake(&self) -> bool {
        self.schema.is_some() || !self.files.is_empty()
    }

    /// The id of its commit. Version 1 has none.
    pub(crate) fn id(&self) -> Option<&str> {
        self.commits.last().map(|commit| commit.id.as_str())
    }

    pub(crate) fn has_commit(&self, id: &str) -> bool {
        self.commits.iter().any(|commit| commit.id == id)
    }

    pub(crate) fn file(&self, path: &str) -> Option<&DataFile> {
        self.files.find(path)
    }

    /// Finds the index of a file's partition.
    pub(crate) fn partition_finder(&self) -> impl Fn(&DataFile) -> Option<usize> {
        let indices: HashMap<&str, usize> =
            self.partitions.iter().map(|partition| partition.name.as_str()).zip(0..).collect();
        move |file| match self.layout.keys.partition.is_empty() {
            _ if file.is_foreign() => None,
            false => indices.get(&*self.layout.name_in(&file.path)?).copied(),
            true => indices.values().copied().next(),
        }
    }

    /// A value may be personal, so it must not outlast its rows.
    pub(crate) fn drop_empty_partitions(&mut self) {
        let mut has_files = vec![false; self.partitions.len()];
        self.files.iter().filter_map(self.partition_finder()).for_each(|at| has_files[at] = true);
        let mut has_files = has_files.into_iter();
        self.partitions.retain(|_| has_files.next().unwrap_or(true));
    }
}
