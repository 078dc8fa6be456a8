//! The hidden directory beside a lake where its next version is written. It is also the lake's lock.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use geoshard_io::{Listed, Location};

use crate::LakeError;
use crate::error::{During, Result};

const LOCK: &str = "lock";
const NEW: &str = "new";
/// The old lake, between two renames, where directories cannot be exchanged.
const OLD: &str = "old";
/// Marks that `NEW` or `OLD` may hold another tool's files, and so must not be removed.
const KEEP: &str = "keep";
/// What tasks on other machines have written.
pub(super) const TASKS: &str = "tasks";
/// The same while it is removed, so that a late task can add nothing to it.
const ENDED: &str = "ended";

pub(super) struct StagingDir {
    folder: PathBuf,
    files: PathBuf,
    /// With links followed, so that a link to the lake stays one. `None` for an object store.
    lake: Option<PathBuf>,
    _lock: File,
}

impl StagingDir {
    pub(super) fn open(lake: &Location) -> Result<Self> {
        let path = lake.local_path().map(resolve).transpose().during("create", lake)?;
        let folder = match path.as_ref().map(|path| (path, path.file_name())) {
            Some((path, Some(name))) => {
                path.with_file_name(format!(".{}.geoshard-stage", name.to_string_lossy()))
            }
            Some(_) => {
                return Err(LakeError::Refused(format!(
                    "{lake} has no parent directory to stage a lake in"
                )));
            }
            None => tempfile::Builder::new()
                .prefix("geoshard-stage")
                .tempdir()
                .during("create", "a temporary directory")?
                .keep(),
        };
        let create = || {
            fs::create_dir_all(&folder)
                .and_then(|()| File::options().create(true).append(true).open(folder.join(LOCK)))
        };
        let lock = create().during("stage the lake in", folder.display())?;
        // A writer that has just ended removes the file that was opened here, and its lock means nothing.
        let is_current = || {
            same_file::Handle::from_file(lock.try_clone()?)
                .and_then(|ours| Ok(ours == same_file::Handle::from_path(folder.join(LOCK))?))
        };
        match lock.try_lock() {
            Ok(()) if is_current().unwrap_or(false) => {}
            Err(TryLockError::Error(cause)) => return Err(cause).during("lock", folder.display()),
            _ => {
                return Err(LakeError::Refused(format!(
                    "{lake} is being written by another process"
                )));
            }
        }
        let staging = Self { files: folder.join(NEW), folder, lake: path, _lock: lock };
        staging
            .recover()
            .and_then(|_| fs::create_dir(&staging.files))
            .during("stage the lake in", staging.folder.display())?;
        Ok(staging)
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn files(&self) -> &Path {
        &self.files
    }

    /// Clears what a write left here, however far it got. Gives where it put files that must be kept.
    fn recover(&self) -> io::Result<Option<PathBuf>> {
        let (old, keep, mut kept) = (self.folder.join(OLD), self.folder.join(KEEP), None);
        if let Some(lake) = &self.lake
            && old.exists()
            && !lake.exists()
        {
            fs::rename(&old, lake)?;
        }
        let replaced = if old.exists() { &old } else { &self.files };
        if let Some(lake) = self.lake.as_ref().filter(|_| keep.exists() && replaced.exists()) {
            let mut names =
                (1..).map(|number| lake.with_added_extension(format!("before-geoshard-{number}")));
            kept = names.find(|name| !name.exists());
            kept.as_ref().map_or(Ok(()), |name| fs::rename(replaced, name))?;
        }
        let (tasks, ended) = (self.folder.join(TASKS), self.folder.join(ENDED));
        for folder in [&self.files, &old, &ended].into_iter().filter(|folder| folder.exists()) {
            fs::remove_dir_all(folder)?;
        }
        if tasks.exists() {
            fs::rename(tasks, &ended).and_then(|()| fs::remove_dir_all(&ended))?;
        }
        Location::from(keep).remove().map(|()| kept)
    }

    /// Makes the staged files the lake. Of the `foreign` files there, data is set aside and the rest is carried over.
    pub(super) fn swap(&mut self, foreign: &[Listed]) -> Result<Option<String>> {
        let Some(lake) = &self.lake else { return Ok(None) };
        let swap = || {
            for file in foreign {
                let (from, to) = (lake.join(&file.path), self.files.join(&file.path));
                if file.looks_like_parquet() {
                    File::create(self.folder.join(KEEP))?;
                } else {
                    to.parent().map_or(Ok(()), fs::create_dir_all)?;
                    fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop))?;
                }
            }
            if let Ok(old) = lake.metadata() {
                fs::set_permissions(&self.files, old.permissions())?;
            }
            sync_folders(&self.files)?;
            if !lake.exists() {
                fs::rename(&self.files, lake)?;
            } else if exchange(&self.files, lake).is_err() {
                fs::rename(lake, self.folder.join(OLD))?;
                fs::rename(&self.files, lake)?;
            }
            lake.parent().map_or(Ok(()), sync_folder)?;
            self.recover()
        };
        let kept = swap().during("put the new lake at", lake.display())?;
        Ok(kept.map(|kept| {
            format!(
                "geoshard did not write the old files, so it has not deleted them. They are in {}.",
                kept.display()
            )
        }))
    }
}

impl Drop for StagingDir {
    fn drop(&mut self) {
        // What cannot be cleared now is cleared by the next write.
        let _ = self
            .recover()
            .and_then(|_| fs::remove_file(self.folder.join(LOCK)))
            .and_then(|()| fs::remove_dir(&self.folder));
    }
}

fn resolve(lake: &Path) -> io::Result<PathBuf> {
    lake.canonicalize().or_else(|_| Ok(std::path::absolute(lake)?.components().collect()))
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

fn sync_folders(root: &Path) -> io::Result<()> {
    let children =
        fs::read_dir(root)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    children.iter().filter(|child| child.is_dir()).try_for_each(|child| sync_folders(child))?;
    sync_folder(root)
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE)?)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn exchange(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
