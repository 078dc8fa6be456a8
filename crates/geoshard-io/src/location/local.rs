use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use super::{Backend, Listed, Location, Version, replaced};

pub(super) struct Local {
    path: PathBuf,
    /// The stamp that it must have to be read.
    pinned: Option<String>,
}

fn stamp_of(metadata: &Metadata) -> io::Result<String> {
    Ok(metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().to_string())
}

impl Local {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, pinned: None }
    }

    /// A synced file beside it, under a name that no other writer has.
    fn draft(&self, bytes: &[u8]) -> io::Result<tempfile::NamedTempFile> {
        let (folder, mut name) =
            (self.path.parent(), self.path.file_name().unwrap_or_default().to_owned());
        name.push(".new");
        let create = |path: &Path| File::create_new(path);
        let mut draft =
            tempfile::Builder::new().prefix(&name).make_in(folder.unwrap_or(&self.path), create)?;
        draft.write_all(bytes).and_then(|()| draft.as_file().sync_all()).map(|()| draft)
    }

    /// A rename lasts only once its directory is synced.
    fn sync_folder(&self) -> io::Result<()> {
        match self.path.parent().filter(|folder| cfg!(unix) && folder.is_dir()) {
            Some(folder) => File::open(folder)?.sync_all(),
            None => Ok(()),
        }
    }
}

fn walk(path: &Path, relative: String, found: &mut Vec<Listed>) -> io::Result<()> {
    let metadata = path.metadata()?;
    if !metadata.is_dir() {
        found.push(Listed { path: relative, size: metadata.len(), stamp: stamp_of(&metadata)? });
        return Ok(());
    }
    // Collected first, so that depth costs no file handles.
    for name in
        fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?
    {
        // At the top of a volume, only root may read it.
        if name == "lost+found" {
            continue;
        }
        let text = name
            .to_str()
            .ok_or_else(|| io::Error::other(format!("the name {name:?} is not UTF-8")))?;
        let inner =
            if relative.is_empty() { text.to_owned() } else { format!("{relative}/{text}") };
        // Another writer's draft may have been renamed since. Iceberg's metadata comes and goes with every commit.
        let may_go = text.contains(".new") || path.ends_with("metadata");
        match walk(&path.join(&name), inner, found) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && may_go => {}
            other => other?,
        }
    }
    Ok(())
}

impl Backend for Local {
    fn local_path(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn join(&self, relative: &str) -> Location {
        self.path.join(relative).into()
    }

    fn with_ending(&self, ending: &str) -> Option<Location> {
        Some(self.path.with_extension(ending).into())
    }

    fn list(&self) -> io::Result<Vec<Listed>> {
        let mut found = Vec::new();
        if self.path.try_exists()? {
            walk(&self.path, String::new(), &mut found)?;
        }
        Ok(found)
    }

    fn read(&self, range: Option<Range<u64>>) -> io::Result<Vec<u8>> {
        let Some(range) = range else { return fs::read(&self.path) };
        let (mut file, mut bytes) = (self.open(None)?, vec![0; (range.end - range.start) as usize]);
        file.seek(SeekFrom::Start(range.start))?;
        file.read_exact(&mut bytes).map(|()| bytes)
    }

    fn open(&self, _: Option<Range<u64>>) -> io::Result<File> {
        let file = File::open(&self.path)?;
        match &self.pinned {
            Some(stamp) if *stamp != stamp_of(&file.metadata()?)? => Err(replaced()),
            _ => Ok(file),
        }
    }

    fn pinned(&self, stamp: &str) -> Option<Location> {
        Some(Location::on(Self { path: self.path.clone(), pinned: Some(stamp.to_owned()) }))
    }

    fn may_be_folder(&self) -> bool {
        self.path.join("metadata").is_dir()
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        self.draft(bytes)?.persist(&self.path)?;
        self.sync_folder()
    }

    fn write_if(&self, bytes: &[u8], current: Option<&Version>) -> io::Result<bool> {
        if current.is_some() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        match self.draft(bytes)?.persist_noclobber(&self.path) {
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            other => other.map_err(Into::into).and_then(|_| self.sync_folder()).map(|()| true),
        }
    }

    fn move_in(&self, file: &Path) -> io::Result<()> {
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::rename(file, &self.path)?;
        self.sync_folder()
    }

    fn remove(&self) -> io::Result<()> {
        fs::remove_file(&self.path)
    }
}

impl std::fmt::Display for Local {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.display().fmt(f)
    }
}
