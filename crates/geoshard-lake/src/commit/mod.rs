//! The one way in which a lake changes: files added, files removed, the schema, and how far each source
//! has been read, all or nothing, and only if no one else committed first.

mod conditional_puts;
pub(crate) mod hive;
pub(crate) mod iceberg;
mod rebase;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use geoshard_io::Location;
use serde::{Deserialize, Serialize};

use crate::error::{During, Result};
use crate::manifest::{Manifest, is_commit_id};
use crate::{LakeError, LakeFormat, WriteOptions, snapshot};

/// How many commits a manifest remembers.
const HISTORY: usize = 100;

/// How often a writer that has lost a race tries again.
pub(crate) const REBASES: u32 = 30;
const RESTARTS: u32 = 8;

/// A writer that was killed cannot be told from a slow one, so its staged files are kept this long.
pub(crate) const ABANDONED_SECONDS: u64 = 7 * 24 * 3600;

/// In the directory where tasks stage their files, this one has the id of the write that is under way.
pub(crate) const MARKER: &str = "write";

/// How a kind of lake stores a commit, and keeps two writers apart.
pub(crate) trait TableFormat: Send {
    /// The last commit, once any that was interrupted is complete.
    fn current(&mut self) -> Result<Option<Manifest>>;

    /// A directory of this machine, for new files and for rows that spill.
    fn staging(&self) -> &Path;

    /// A directory for new files that tasks on other machines can reach.
    fn shared_staging(&self) -> Location;

    /// Makes `commit` the lake, if that is still as `base` says.
    fn try_commit(&mut self, base: Option<&Manifest>, commit: &Commit) -> Result<Attempt>;
}

pub(crate) enum Attempt {
    /// With anything that a user should know.
    Committed(Option<String>),
    /// Another commit came first, and nothing has changed.
    Lost,
}

pub(crate) struct Commit {
    /// The lake afterwards.
    pub(crate) next: Manifest,
    /// The path of each new file in the lake, and where it is staged.
    pub(crate) staged: Vec<(String, Location)>,
    /// The text of the boundaries' file, if it is new.
    pub(crate) areas: Option<String>,
    /// Whether readers must not see some directories changed and others not.
    pub(crate) is_whole: bool,
    /// Another tool's files, which the commit replaces and must not delete.
    pub(crate) set_aside: Vec<String>,
}

/// What a commit did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Operation {
    /// Wrote a new lake.
    Create,
    /// Replaced all its rows.
    Overwrite,
    /// Added rows.
    Append,
    /// Added rows in place of those with the same ids.
    Upsert,
    /// Added rows in place of those in the same partitions.
    ReplacePartitions,
    /// Removed rows.
    Delete,
    /// Merged files.
    Compact,
}

/// One commit in a lake's history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CommitSummary {
    /// It is part of the name of each file that it wrote.
    pub id: String,
    /// How many came before it.
    pub generation: u64,
    /// When it was made, in RFC 3339.
    pub time: String,
    /// What it did.
    pub operation: Operation,
    /// The rows that came from its inputs.
    pub rows_added: u64,
    /// The rows that it deleted or replaced.
    pub rows_removed: u64,
    /// The files that it wrote.
    pub files_added: usize,
    /// The files that it deleted or wrote again.
    pub files_removed: usize,
}

/// A lake that is open for one commit.
pub(crate) struct Writer {
    /// For an Iceberg table, the files of the snapshot that the commit follows.
    pub(crate) lake: Location,
    pub(crate) is_iceberg: bool,
    /// Whether a rollback has left something to put right, so that even a commit with no change is made.
    pub(crate) is_undone: bool,
    /// The ids of an Iceberg table's snapshots, each with whether it is the current one.
    pub(crate) snapshots: Vec<(i64, bool)>,
    /// One that it has beside the main one.
    pub(crate) branch: Option<String>,
    pub(crate) id: String,
    /// The manifest that the commit follows. It may be that of a first write that was interrupted.
    stored: Option<Manifest>,
    /// `None` in a dry run.
    format: Option<Box<dyn TableFormat>>,
    temporary: PathBuf,
}

/// It starts with the time, which tells when what a killed writer has staged may be removed.
fn new_id() -> Result<String> {
    let random =
        getrandom::u32().map_err(|error| error.to_string()).during("draw", "a commit's id")?;
    Ok(format!("{:08x}{random:08x}", now() as u32))
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

/// The seconds since a commit began, if this is the id of one.
pub(crate) fn age_of(id: &str) -> Option<u64> {
    let began = is_commit_id(id).then(|| u64::from_str_radix(&id[..8], 16).ok())??;
    Some(now().saturating_sub(began))
}

pub(crate) fn back_off(attempt: u32) {
    std::thread::sleep(Duration::from_millis(fastrand::u64(..50 << attempt.min(6))));
}

/// Runs a change again, from its start, while other writers get in first.
pub(crate) fn retrying<T>(
    lake: &Location,
    options: &WriteOptions,
    mut change: impl FnMut(Writer) -> Result<T>,
) -> Result<T> {
    let mut attempt = 0;
    loop {
        let writer = Writer::open(lake, options)?;
        let began_at = writer.stored.as_ref().map(|manifest| manifest.generation);
        // The other commit may have removed a file that this one was reading.
        let was_overtaken = || {
            let now = snapshot::as_it_is(lake).and_then(|(_, manifest)| manifest);
            now.is_ok_and(|now| now.map(|manifest| manifest.generation) != began_at)
        };
        match change(writer) {
            Err(LakeError::Conflict { .. }) if attempt < RESTARTS => {}
            Err(LakeError::Read(_)) if attempt < RESTARTS && was_overtaken() => {}
            outcome => return outcome,
        }
        attempt += 1;
        back_off(attempt);
    }
}

impl Writer {
    /// What is at `lake` decides its format. The options do only for a new one.
    pub(crate) fn open(lake: &Location, options: &WriteOptions) -> Result<Self> {
        let (opened, wanted) = (iceberg::Opened::at(lake)?, options.wanted_format());
        match (opened.is_some() || lake.is_in_catalog(), wanted) {
            (_, Some(LakeFormat::Hive)) if lake.is_in_catalog() => {
                Err(LakeError::Option("`catalog=` cannot be used with `table_format=hive`".into()))
            }
            (true, Some(LakeFormat::Hive)) => Err(LakeError::Refused(format!(
                "{lake} is an Iceberg table: write the Hive lake to a new place"
            ))),
            (true, _) | (_, Some(LakeFormat::Iceberg)) => {
                Self::of_iceberg(lake, opened, options.dry_run)
            }
            _ => Self::of_hive(lake, options.dry_run),
        }
    }

    fn of_iceberg(lake: &Location, opened: Option<iceberg::Opened>, dry_run: bool) -> Result<Self> {
        let (id, temporary) = (new_id()?, std::env::temp_dir());
        opened
            .as_ref()
            .map_or_else(|| iceberg::require_none(lake), iceberg::Opened::require_writable)?;
        let is_undone = opened.as_ref().is_some_and(|own| own.is_undone);
        let snapshots = opened.as_ref().map(iceberg::Opened::snapshots).unwrap_or_default();
        let branch = opened.as_ref().and_then(iceberg::Opened::branch);
        let folder = opened.as_ref().map_or(lake, |own| &own.folder).clone();
        let (stored, format): (_, Option<Box<dyn TableFormat>>) = match dry_run {
            true => (opened.and_then(|own| own.manifest), None),
            false => {
                let mut format = iceberg::Iceberg::open(lake, opened, &id)?;
                (format.current()?, Some(Box::new(format)))
            }
        };
        Ok(Self {
            lake: folder,
            is_iceberg: true,
            is_undone,
            snapshots,
            branch,
            id,
            stored,
            format,
            temporary,
        })
    }

    pub(crate) fn of_hive(lake: &Location, dry_run: bool) -> Result<Self> {
        let id = new_id()?;
        hive::check_place(lake)?;
        let mut format = (!dry_run).then(|| hive::open(lake, &id)).transpose()?;
        let stored =
            format.as_mut().map_or_else(|| snapshot::manifest(lake), |format| format.current())?;
        let strays = stored.iter().filter(|_| !dry_run).flat_map(|manifest| &manifest.strays);
        for path in strays {
            lake.join(path).remove().during("remove old files from", lake)?;
        }
        Ok(Self {
            lake: lake.clone(),
            is_iceberg: false,
            is_undone: false,
            snapshots: Vec::new(),
            branch: None,
            id,
            stored,
            format,
            temporary: std::env::temp_dir(),
        })
    }

    /// The lake, if there is one.
    pub(crate) fn base(&self) -> Option<&Manifest> {
        self.stored.as_ref().filter(|manifest| manifest.is_lake())
    }

    /// A copy of the lake's manifest for the commit to change. A lake may have very many partitions, and a commit
    /// never compares them, so they are moved: [`base`](Self::base) has none afterwards.
    pub(crate) fn take_draft(&mut self) -> Option<Manifest> {
        let base = self.stored.as_mut().filter(|manifest| manifest.is_lake())?;
        let partitions = std::mem::take(&mut base.partitions);
        let mut draft = base.clone();
        draft.partitions = partitions;
        Some(draft)
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.format.is_none()
    }

    pub(crate) fn generation(&self) -> u64 {
        next_generation(self.stored.as_ref())
    }

    pub(crate) fn staging(&self) -> &Path {
        self.format.as_ref().map_or(&self.temporary, |format| format.staging())
    }

    pub(crate) fn shared_staging(&self) -> Option<Location> {
        self.format.as_ref().map(|format| format.shared_staging())
    }

    /// Commits, unless this is a dry run. An append goes on top of any commit that came first and that it
    /// does not depend on. Gives anything that a user should know.
    pub(crate) fn commit(
        &mut self,
        commit: &mut Commit,
        mut summary: CommitSummary,
    ) -> Result<Option<String>> {
        let Some(format) = &mut self.format else { return Ok(None) };
        let conflict = || LakeError::Conflict { lake: self.lake.to_string() };
        for attempt in 0..REBASES {
            summary.generation = next_generation(self.stored.as_ref());
            summary.time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
            let earlier = self.stored.as_ref().map_or(&[][..], |manifest| &manifest.commits);
            commit.next.commits = earlier[earlier.len().saturating_sub(HISTORY - 1)..].to_vec();
            commit.next.commits.push(summary.clone());
            commit.next.generation = summary.generation;
            if let Attempt::Committed(note) = format.try_commit(self.stored.as_ref(), commit)? {
                return Ok(note);
            }
            let only_adds = summary.operation == Operation::Append && summary.files_removed == 0;
            let base = self.stored.take().filter(|_| only_adds).ok_or_else(conflict)?;
            back_off(attempt);
            let theirs = format.current()?.ok_or_else(conflict)?;
            commit.next = rebase::onto(&theirs, &base, &commit.next).ok_or_else(conflict)?;
            self.stored = Some(theirs);
        }
        Err(conflict())
    }
}

fn next_generation(base: Option<&Manifest>) -> u64 {
    base.map_or(0, |manifest| manifest.generation + 1)
}
