//! The hidden directory where a commit on disk is prepared. It is also the lake's lock.
//!
//! It lies beside the lake, out of reach of readers' globs. A rename cannot cross a mount point, so there, and
//! where the parent cannot be written, it lies inside.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use geoshard_io::Location;

use crate::LakeError;
use crate::error::{During, Result};

/// Its name inside a lake.
pub(super) const INSIDE: &str = "_geoshard_stage";

const LOCK: &str = "lock";
/// The new files, under names that are not Parquet's.
const FILES: &str = "files";
/// A directory that is to be exchanged for one of the lake's, and afterwards the old one.
const DRAFT: &str = "new";
/// Where 0.1.0 put the old lake between two renames.
const OLD: &str = "old";
/// Marks that `DRAFT` or `OLD` may hold another tool's files, and so must not be removed.
const KEEP: &str = "keep";
/// What tasks on other machines have written.
const TASKS: &str = "tasks";
/// The same while it is removed, so that a late task can add nothing to it.
const ENDED: &str = "ended";

pub(super) struct StagingDir {
    folder: PathBuf,
    files: PathBuf,
    /// With links followed, so that a link to the lake stays one.
    lake: PathBuf,
    _locks: (File, Option<File>),
}

impl StagingDir {
    pub(super) fn open(name: &Location, path: &Path) -> Result<Self> {
        let lake = resolve(path).during("create", name)?;
        let busy = || LakeError::Busy { lake: name.to_string() };
        // A container and its host see different parents, but the same directory. Not every file system locks one.
        let own_lock = File::open(&lake).ok();
        if own_lock
            .as_ref()
            .is_some_and(|lock| matches!(lock.try_lock(), Err(TryLockError::WouldBlock)))
        {
            return Err(busy());
        }
        let create = |folder: PathBuf| {
            fs::create_dir_all(&folder)
                .and_then(|()| File::options().create(true).append(true).open(folder.join(LOCK)))
                .during("stage the lake in", folder.display())
                .map(|lock| (folder, lock))
        };
        let beside = lake.file_name().filter(|_| !is_mount_point(&lake)).map(|name| {
            create(lake.with_file_name(format!(".{}.geoshard-stage", name.to_string_lossy())))
        });
        let (folder, lock) = match beside {
            Some(created) if created.is_ok() || !lake.is_dir() => created?,
            _ => create(lake.join(INSIDE))?,
        };
        // A writer that has just ended removes the file that was opened here, and its lock means nothing.
        let is_current = || {
            same_file::Handle::from_file(lock.try_clone()?)
                .and_then(|ours| Ok(ours == same_file::Handle::from_path(folder.join(LOCK))?))
        };
        match lock.try_lock() {
            Ok(()) if is_current().unwrap_or(false) => {}
            Err(TryLockError::Error(cause)) => return Err(cause).during("lock", folder.display()),
            _ => return Err(busy()),
        }
        let staging = Self { files: folder.join(FILES), folder, lake, _locks: (lock, own_lock) };
        let left_inside =
            Some(staging.lake.join(INSIDE)).filter(|inside| staging.is_beside() && inside.exists());
        (left_inside.map_or(Ok(()), fs::remove_dir_all))
            .and_then(|()| staging.clear())
            .map(|_| share_group(&staging.lake, &staging.folder))
            .and_then(|()| fs::create_dir(&staging.files))
            .during("stage the lake in", staging.folder.display())?;
        Ok(staging)
    }

    pub(super) fn lake(&self) -> &Path {
        &self.lake
    }

    /// A shell that is in the lake would be left in the old directory.
    pub(super) fn may_exchange_lake(&self) -> bool {
        self.is_beside() && !std::env::current_dir().is_ok_and(|here| here.starts_with(&self.lake))
    }

    fn is_beside(&self) -> bool {
        !self.folder.starts_with(&self.lake)
    }

    pub(super) fn files(&self) -> &Path {
        &self.files
    }

    pub(super) fn draft(&self) -> PathBuf {
        self.folder.join(DRAFT)
    }

    pub(super) fn tasks(&self) -> PathBuf {
        self.folder.join(TASKS)
    }

    /// Has the draft set aside, and not removed.
    pub(super) fn keep_draft(&self) -> io::Result<()> {
        File::create(self.folder.join(KEEP)).map(drop)
    }

    pub(super) fn discard_draft(&self) -> io::Result<()> {
        Location::from(self.folder.join(KEEP))
            .remove()
            .and_then(|()| fs::remove_dir_all(self.draft()))
    }

    /// Clears what a write left here, however far it got. Gives where it put files that must be kept.
    pub(super) fn clear(&self) -> io::Result<Option<PathBuf>> {
        let (lake, draft, old) = (&self.lake, self.draft(), self.folder.join(OLD));
        let (keep, mut kept) = (self.folder.join(KEEP), None);
        if old.exists() && !lake.exists() {
            fs::rename(&old, lake)?;
        }
        let replaced = if old.exists() { &old } else { &draft };
        if keep.exists() && replaced.exists() {
            let mut names =
                (1..).map(|number| lake.with_added_extension(format!("before-geoshard-{number}")));
            kept = names.find(|name| !name.exists());
            kept.as_ref().map_or(Ok(()), |name| fs::rename(replaced, name))?;
        }
        let (tasks, ended) = (self.tasks(), self.folder.join(ENDED));
        for folder in
            [&self.files, &draft, &old, &ended].into_iter().filter(|folder| folder.exists())
        {
            fs::remove_dir_all(folder)?;
        }
        if tasks.exists() {
            fs::rename(tasks, &ended).and_then(|()| fs::remove_dir_all(&ended))?;
        }
        Location::from(keep).remove().map(|()| kept)
    }
}

impl Drop for StagingDir {
    fn drop(&mut self) {
        // What cannot be cleared now is cleared by the next write.
        let _ = self
            .clear()
            .and_then(|_| fs::remove_file(self.folder.join(LOCK)))
            .and_then(|()| fs::remove_dir(&self.folder));
    }
}

/// Has new files take the lake's group, as they would in its own directory. A writer outside that group cannot.
#[cfg(unix)]
fn share_group(lake: &Path, folder: &Path) {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
    const SETGID: u32 = 0o2000;
    if let (Ok(lake), Ok(own)) = (lake.metadata(), folder.metadata())
        && lake.mode() & SETGID != 0
        && chown(folder, None, Some(lake.gid())).is_ok()
    {
        let _ = fs::set_permissions(folder, fs::Permissions::from_mode(own.mode() | SETGID));
    }
}

#[cfg(not(unix))]
fn share_group(_: &Path, _: &Path) {}

fn resolve(lake: &Path) -> io::Result<PathBuf> {
    lake.canonicalize().or_else(|_| Ok(std::path::absolute(lake)?.components().collect()))
}

/// A bind mount has its parent's device. But Linux refuses a rename across one before it looks for the file.
fn is_mount_point(lake: &Path) -> bool {
    let missing = format!(".geoshard-{:032x}", fastrand::u128(..));
    let renamed = fs::rename(lake.with_file_name(&missing), lake.join(&missing));
    renamed.is_err_and(|error| error.kind() == io::ErrorKind::CrossesDevices)
        || has_own_device(lake)
}

#[cfg(unix)]
fn has_own_device(lake: &Path) -> bool {
    let device = |path: &Path| Some(std::os::unix::fs::MetadataExt::dev(&path.metadata().ok()?));
    device(lake).is_some_and(|own| lake.parent().and_then(device) != Some(own))
}

#[cfg(not(unix))]
fn has_own_device(_: &Path) -> bool {
    false
}
