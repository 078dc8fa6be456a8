//! Changing all the files of a directory in one step: a draft is made of hard links, and exchanged for it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::Journal;
use crate::manifest::folder_of;

/// An append to a partition with more directories than this changes one of them at a time, since linking
/// all its files would cost more than the append.
const MOST_FOLDERS_LINKED: usize = 64;

/// Paths are from the lake's directory.
pub(super) struct Change<'a> {
    staged: &'a Path,
    /// Each file's path, and its name in `staged`.
    pub(super) added: Vec<(&'a str, &'a str)>,
    pub(super) removed: BTreeSet<&'a str>,
}

impl<'a> Change<'a> {
    pub(super) fn of(journal: &'a Journal, staged: &'a Path) -> Self {
        Self {
            staged,
            added: journal.added.iter().map(|(path, name)| (&**path, &**name)).collect(),
            removed: journal.removed.iter().map(String::as_str).collect(),
        }
    }

    /// Makes the change, one partition at a time. It passes over what is done already.
    pub(super) fn apply(mut self, lake: &Path, draft: &Path) -> io::Result<()> {
        self.added.retain(|(path, _)| !lake.join(path).exists());
        self.removed.retain(|path| lake.join(path).exists());
        let first_level = |path: &'a str| path.split_once('/').map_or("", |(first, _)| first);
        for (partition, change) in self.split(first_level) {
            let is_large = || {
                fs::read_dir(lake.join(partition))
                    .is_ok_and(|mut all| all.nth(MOST_FOLDERS_LINKED).is_some())
            };
            let folders = change.split(folder_of);
            if folders.len() == 1 || (change.removed.is_empty() && is_large()) {
                folders
                    .iter()
                    .try_for_each(|(folder, change)| change.apply_to(lake, folder, draft))?;
            } else {
                change.apply_to(lake, partition, draft)?;
            }
        }
        Ok(())
    }

    fn split(&self, folder_of: impl Fn(&'a str) -> &'a str) -> BTreeMap<&'a str, Self> {
        let mut parts = BTreeMap::new();
        let empty = || Self { staged: self.staged, added: Vec::new(), removed: BTreeSet::new() };
        for &(path, name) in &self.added {
            parts.entry(folder_of(path)).or_insert_with(empty).added.push((path, name));
        }
        for &path in &self.removed {
            parts.entry(folder_of(path)).or_insert_with(empty).removed.insert(path);
        }
        parts
    }

    fn apply_to(&self, lake: &Path, folder: &str, draft: &Path) -> io::Result<()> {
        if self.added.len() + self.removed.len() == 1 || folder.is_empty() {
            return self.apply_by_file(lake);
        }
        let target = lake.join(folder);
        let parent = target.parent().unwrap_or(lake);
        self.build(lake, folder, draft)?;
        create_durably(parent)?;
        let exchanged =
            if target.exists() { exchange(draft, &target) } else { fs::rename(draft, &target) };
        match exchanged {
            Ok(()) => sync_folder(parent)?,
            Err(_) => self.apply_by_file(lake)?,
        }
        remove_if_empty(lake, folder);
        if draft.exists() { fs::remove_dir_all(draft) } else { Ok(()) }
    }

    /// For a single file, and for a file system that cannot exchange directories.
    fn apply_by_file(&self, lake: &Path) -> io::Result<()> {
        for (path, name) in &self.added {
            let (file, folder) = (lake.join(path), lake.join(folder_of(path)));
            create_durably(&folder)?;
            // A partition may be a link to another disk.
            fs::rename(self.staged.join(name), &file).or_else(|_| {
                link_or_copy(&self.staged.join(name), &folder.join(format!("_{name}")))?;
                fs::rename(folder.join(format!("_{name}")), &file)
            })?;
            sync_folder(&folder)?;
        }
        for path in &self.removed {
            fs::remove_file(lake.join(path))?;
            sync_folder(&lake.join(folder_of(path)))?;
            remove_if_empty(lake, folder_of(path));
        }
        Ok(())
    }

    /// Makes `draft` what one of the lake's folders is to become. `""` is the lake's own.
    pub(super) fn build(&self, lake: &Path, folder: &str, draft: &Path) -> io::Result<()> {
        fs::create_dir(draft)?;
        for (path, name) in &self.added {
            let file = draft.join(path[folder.len()..].trim_start_matches('/'));
            file.parent().map_or(Ok(()), fs::create_dir_all)?;
            link_or_copy(&self.staged.join(name), &file)?;
        }
        if lake.join(folder).exists() {
            self.carry(lake, folder, draft)?;
        }
        sync_folders(draft)
    }

    /// Links every file that stays, whoever wrote it.
    fn carry(&self, lake: &Path, folder: &str, draft: &Path) -> io::Result<()> {
        let source = lake.join(folder);
        // Collected first, so that depth costs no file handles.
        let names = fs::read_dir(&source)?.map(|entry| Ok(entry?.file_name()));
        for name in names.collect::<io::Result<Vec<_>>>()? {
            let path = format!("{folder}/{}", name.to_string_lossy());
            let path = path.trim_start_matches('/');
            if source.join(&name).is_dir() {
                self.carry(lake, path, &draft.join(&name))?;
            } else if !self.removed.contains(path) {
                fs::create_dir_all(draft)?;
                link_or_copy(&source.join(&name), &draft.join(&name))?;
            }
        }
        if draft.exists() {
            copy_access(&source, draft)?;
        }
        Ok(())
    }
}

/// Makes a directory and any that are missing above it, so that all of them outlast a power cut.
fn create_durably(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.exists()) else { return Ok(()) };
    create_durably(parent)?;
    fs::create_dir_all(folder)?;
    sync_folder(parent)
}

fn copy_access(from: &Path, to: &Path) -> io::Result<()> {
    let metadata = from.metadata()?;
    // A writer outside that group may not give it.
    #[cfg(unix)]
    let _ =
        std::os::unix::fs::chown(to, None, Some(std::os::unix::fs::MetadataExt::gid(&metadata)));
    fs::set_permissions(to, metadata.permissions())
}

fn link_or_copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::hard_link(from, to)
        .or_else(|_| fs::copy(from, to).and_then(|_| File::open(to)?.sync_data()))
}

/// A directory's name holds a value, which must not outlast its rows.
fn remove_if_empty(lake: &Path, folder: &str) {
    if !folder.is_empty() && fs::remove_dir(lake.join(folder)).is_ok() {
        remove_if_empty(lake, folder_of(folder));
    }
}

pub(super) fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

fn sync_folders(root: &Path) -> io::Result<()> {
    let children =
        fs::read_dir(root)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    children.iter().filter(|child| child.is_dir()).try_for_each(|child| sync_folders(child))?;
    sync_folder(root)
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
pub(super) fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE)?)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub(super) fn exchange(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
