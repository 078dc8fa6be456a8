//! A temporary copy of an input that can be read only once, or that a library must open by its path.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempPath};

use super::local::Local;
use super::{Backend, Listed, Location};
use crate::ReadError;

/// A file's path, for as long as this is held.
pub(crate) struct OnDisk {
    pub(crate) path: PathBuf,
    _remover: Option<TempPath>,
}

impl OnDisk {
    pub(super) fn copy_of(source: &mut dyn Read) -> io::Result<Self> {
        let mut file = NamedTempFile::new()?;
        io::copy(&mut io::BufReader::with_capacity(256 << 10, source), &mut file)?;
        Ok(Self { path: file.path().to_owned(), _remover: Some(file.into_temp_path()) })
    }
}

struct Spool {
    name: String,
    copy: Local,
    listed: Listed,
    _remover: TempPath,
}

impl Location {
    /// Itself, or for a pipe a temporary copy that keeps its name. A path of `-` is standard input.
    ///
    /// # Errors
    /// If the pipe cannot be read or copied.
    pub fn rereadable(&self) -> Result<Self, ReadError> {
        let Some(name) = self.pipe_name() else { return Ok(self.clone()) };
        Self::spooled(name.clone(), &mut self.open_pipe()?)
            .map_err(|cause| ReadError::io(format!("{name} into a temporary file"), cause))
    }

    pub(super) fn spooled(name: String, source: &mut dyn Read) -> io::Result<Self> {
        let (mut file, mut digest, mut block) = (NamedTempFile::new()?, Sha256::new(), Vec::new());
        while source.take(1 << 20).read_to_end(&mut block)? > 0 {
            digest.update(&block);
            file.write_all(&block)?;
            block.clear();
        }
        Spool::location(name, file.into_temp_path(), digest)
    }

    /// The file itself if it is on disk, and otherwise a copy.
    pub(crate) fn on_disk(&self) -> Result<OnDisk, ReadError> {
        if let Some(path) = self.local_path() {
            return Ok(OnDisk { path: path.to_owned(), _remover: None });
        }
        OnDisk::copy_of(&mut self.open(None)?)
            .map_err(|cause| ReadError::io(format!("{self} into a temporary file"), cause))
    }

    /// What messages call it, if it can be read only once.
    pub(crate) fn pipe_name(&self) -> Option<String> {
        match self.local_path()? {
            path if path == Path::new("-") => Some("standard input".to_owned()),
            path => path
                .metadata()
                .is_ok_and(|found| !found.is_file() && !found.is_dir())
                .then(|| self.to_string()),
        }
    }

    pub(crate) fn open_pipe(&self) -> Result<Box<dyn Read + Send>, ReadError> {
        Ok(if self.local_path() == Some(Path::new("-")) {
            Box::new(io::stdin())
        } else {
            Box::new(self.open(None)?)
        })
    }
}

impl Listed {
    /// For a copy, whose stamp is the digest of its bytes.
    pub(super) fn of_contents(size: u64, digest: Sha256) -> Self {
        let stamp = digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        Self { path: String::new(), size, stamp }
    }
}

impl Spool {
    fn location(name: String, path: TempPath, digest: Sha256) -> io::Result<Location> {
        let listed = Listed::of_contents(path.metadata()?.len(), digest);
        Ok(Location::on(Self {
            name,
            copy: Local::new(path.to_path_buf()),
            listed,
            _remover: path,
        }))
    }
}

impl Backend for Spool {
    fn local_path(&self) -> Option<&Path> {
        None
    }

    fn join(&self, relative: &str) -> Location {
        self.copy.join(relative)
    }

    fn list(&self) -> io::Result<Vec<Listed>> {
        Ok(vec![self.listed.clone()])
    }

    fn read(&self, range: Option<Range<u64>>) -> io::Result<Vec<u8>> {
        self.copy.read(range)
    }

    fn open(&self, range: Option<Range<u64>>) -> io::Result<File> {
        self.copy.open(range)
    }
}

impl std::fmt::Display for Spool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}
