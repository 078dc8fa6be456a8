use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use super::{Backend, Listed, Location, replaced};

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
        walk(
            &path.join(&name),
            if relative.is_empty() { text.to_owned() } else { format!("{relative}/{text}") },
            found,
        )?;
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

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let draft = self.path.with_added_extension("new");
        let written = File::create(&draft)
            .and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()));
        written.and_then(|()| self.move_in(&draft)).inspect_err(|_| drop(fs::remove_file(&draft)))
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
