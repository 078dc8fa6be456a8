//! The embedded topic: a directory with a plan and one JSON-lines file a partition.
//!
//! A record exists once its newline is written. Readers stop at the last newline, and a writer
//! removes only what follows it, so a reader never sees a torn record and needs no lock.

mod group;
mod lease;
mod line;
mod log;
mod reader;
mod tail;
mod times;
mod writer;

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use geoshard_core::Plan;
use group::{GROUPS, Group};
use lease::{LEASE, LeaseFile};
use log::SideFile;

use crate::TopicError;
use crate::backend::{
    Backend, Groups, Identity, Leases, Log, NewTopic, Sink, Source, check_same_plan,
    on_same_broker, parse_plan, same_topic,
};
use crate::error::{Busy, NotATopic, WrongOption};
use crate::settings::creation_id;

const PLAN: &str = "plan.json";
const NEW_PLAN: &str = ".plan.json.new";
const LOCK: &str = ".lock";
const LETTERS: &str = "dead-letters";
const SETTINGS: &str = "settings";
const MIGRATIONS: &str = "migrations";

#[derive(Clone)]
pub(crate) struct Directory(PathBuf);

impl Directory {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self(path)
    }

    fn partition_path(&self, partition: u32) -> PathBuf {
        self.0.join(format!("partition-{partition:04}.jsonl"))
    }

    pub(crate) fn is_topic(&self) -> bool {
        self.0.join(PLAN).exists() && self.partition_path(0).exists()
    }

    /// When its plan was stored, which tells it from a later topic at the same path.
    fn created(&self) -> Option<SystemTime> {
        let plan = self.0.join(PLAN).metadata().ok()?;
        plan.created().or_else(|_| plan.modified()).ok()
    }

    /// Whether it leads on to another topic, even if its records were deleted.
    pub(crate) fn has_migrations(&self) -> bool {
        self.0.join(MIGRATIONS).join("partition-0000.jsonl").exists()
    }

    /// The path with no symbolic links, as far as it exists.
    fn resolved(&self) -> Result<PathBuf, TopicError> {
        let whole = std::path::absolute(&self.0).map_err(TopicError::on("find", &self.0))?;
        let found = whole.ancestors().find_map(|start| {
            let rest = whole.strip_prefix(start).ok()?;
            Some(PathBuf::from_iter(
                start.canonicalize().ok()?.components().chain(rest.components()),
            ))
        });
        Ok(found.unwrap_or(whole))
    }

    /// The plan comes last and all at once, so a directory that has one is a whole topic.
    fn create(&self, plan: &Plan) -> io::Result<()> {
        for partition in 0..plan.partitions() {
            File::options().create(true).append(true).open(self.partition_path(partition))?;
        }
        replace(&self.0.join(PLAN), &self.0.join(NEW_PLAN), &plan.to_json())?;
        if cfg!(unix) { File::open(&self.0)?.sync_all() } else { Ok(()) }
    }

    /// Undoes `create`. The directory stays, since it may be the user's.
    fn remove_if_empty(&self, partitions: u32) -> io::Result<()> {
        let paths: Vec<PathBuf> =
            (0..partitions).map(|partition| self.partition_path(partition)).collect();
        if paths.iter().all(|path| path.metadata().is_ok_and(|file| file.len() == 0)) {
            fs::remove_file(self.0.join(PLAN))?;
            paths.iter().try_for_each(fs::remove_file)?;
        }
        Ok(())
    }

    /// Whether it holds anything but what an interrupted `create`, or a run that wrote no record, leaves.
    fn has_other_files(&self) -> io::Result<bool> {
        for entry in fs::read_dir(&self.0)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let unused = name.starts_with("partition-") && entry.metadata()?.len() == 0;
            if !(unused
                || name.starts_with(LEASE)
                || [LOCK, NEW_PLAN, GROUPS, LETTERS, SETTINGS, times::TIMES].contains(&&*name))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Backend for Directory {
    fn stored_plan(&self) -> Result<Option<Plan>, TopicError> {
        if !self.0.exists() {
            return Ok(None);
        }
        if !self.0.is_dir() {
            return Err(NotATopic::File { path: self.0.clone() }.into());
        }
        let path = self.0.join(PLAN);
        // Listed first: a producer that is creating the topic writes records only after the plan.
        let has_other_files = self.has_other_files().map_err(TopicError::on("list", &self.0))?;
        if self.is_topic() {
            let text = fs::read_to_string(&path).map_err(TopicError::on("read", &path))?;
            return parse_plan(&text, path.display()).map(Some);
        }
        if has_other_files {
            return Err(NotATopic::OtherFiles { path: self.0.clone() }.into());
        }
        Ok(None)
    }

    fn partitions(&self) -> Result<Option<u32>, TopicError> {
        Ok(self.stored_plan()?.map(|plan| plan.partitions()))
    }

    /// Its folder may be renamed, so it goes by its plan. That outlives the partitions of a migrated topic.
    fn identity(&self) -> Result<Identity, TopicError> {
        let path = self.0.join(PLAN);
        let plan = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            text => {
                let text = text.map_err(TopicError::on("read", &path))?;
                parse_plan(&text, path.display())?.id().to_string()
            }
        };
        Ok(Identity {
            id: creation_id(self)?.map(|id| format!("directory:{id}")),
            name: format!("directory:{plan}"),
            names_cluster: false,
            address: self.resolved()?.display().to_string(),
        })
    }

    fn is_broker(&self) -> bool {
        false
    }

    fn open_sink(&self, plan: &Plan, new: &NewTopic) -> Result<Box<dyn Sink>, TopicError> {
        // Asked before the lock as well, so that no lock file is left in someone else's directory.
        self.stored_plan()?;
        fs::create_dir_all(&self.0).map_err(TopicError::on("create", &self.0))?;
        let lock = try_lock(&self.0.join(LOCK))?
            .ok_or_else(|| Busy::Locked { topic: self.to_string() })?;
        match self.stored_plan()? {
            Some(stored) => check_same_plan(self, &stored, plan)?,
            None => {
                new.envelopes.store_as_first(self)?;
                self.create(plan).map_err(TopicError::on("create", &self.0))?;
            }
        }
        Ok(Box::new(writer::Writer::open(self.clone(), plan, lock)?))
    }

    fn open_source(
        &self,
        partitions: u32,
        group: Option<&str>,
    ) -> Result<Box<dyn Source>, TopicError> {
        let group = group.map(|name| Group::new(self, name));
        Ok(Box::new(reader::Reader::new(self.clone(), partitions, group, true)))
    }

    fn dead_letters(&self) -> Arc<dyn Log> {
        Arc::new(SideFile(Self(self.0.join(LETTERS))))
    }

    fn settings_log(&self) -> Arc<dyn Log> {
        Arc::new(SideFile(Self(self.0.join(SETTINGS))))
    }

    fn journal(&self) -> Arc<dyn Log> {
        Arc::new(SideFile(Self(self.0.join(MIGRATIONS))))
    }

    fn leases(&self) -> Box<dyn Leases> {
        Box::new(LeaseFile(self.0.join(LEASE)))
    }

    fn groups(&self) -> Result<Groups, TopicError> {
        Group::names(self).map(Groups::from).map_err(TopicError::on("list the groups of", &self.0))
    }

    fn accepts_risk(&self) -> bool {
        false
    }

    /// A neighbour goes by its name alone, so that the two can be moved together.
    fn link_to(&self, other: &dyn Backend) -> Result<String, TopicError> {
        let (ours, theirs) = (self.resolved()?, on_same_broker(self, other, |_| true)?.resolved()?);
        if ours == theirs {
            return Err(same_topic(self));
        }
        let link =
            ours.parent().and_then(|folder| theirs.strip_prefix(folder).ok()).unwrap_or(&theirs);
        let wrong = || WrongOption::PathNotUtf8 { path: theirs.clone() }.into();
        link.to_str().map(String::from).ok_or_else(wrong)
    }

    fn linked(&self, link: &str) -> Result<Arc<dyn Backend>, TopicError> {
        Ok(Arc::new(Self(self.resolved()?.with_file_name(link))))
    }
}

impl std::fmt::Display for Directory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.display().fmt(f)
    }
}

/// The length of a file up to and with its last newline.
fn whole_length(file: &mut File) -> io::Result<u64> {
    let mut end = file.metadata()?.len();
    let mut block = Vec::new();
    while end > 0 {
        let start = end.saturating_sub(8 << 10);
        block.clear();
        file.seek(SeekFrom::Start(start))?;
        Read::take(&mut *file, end - start).read_to_end(&mut block)?;
        if let Some(newline) = memchr::memrchr(b'\n', &block) {
            return Ok(start + newline as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

/// Removes a line that a kill or a full disk cut short, and gives the length that is left.
fn drop_torn_tail(file: &mut File) -> io::Result<u64> {
    let length = whole_length(file)?;
    if length < file.metadata()?.len() {
        file.set_len(length)?;
    }
    Ok(length)
}

/// The system drops the lock with the process, so a kill leaves none behind.
fn try_lock(path: &Path) -> Result<Option<File>, TopicError> {
    let file = File::options()
        .create(true)
        .append(true)
        .open(path)
        .map_err(TopicError::on("open", path))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(TopicError::on("lock", path)(cause)),
    }
}

/// Writes a file whole or not at all.
fn replace(path: &Path, draft: &Path, text: &str) -> io::Result<()> {
    let mut file = File::create(draft)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    fs::rename(draft, path)
}
