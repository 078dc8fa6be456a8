//! A file or directory, on disk or in an object store.

#[cfg(feature = "cloud")]
mod aws_profile;
mod in_table;
mod local;
#[cfg(feature = "cloud")]
pub(crate) mod remote;
mod snapshot;
mod spool;
#[cfg(feature = "cloud")]
pub(crate) mod web;
mod zip;

use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

pub(crate) use spool::OnDisk;

use crate::ReadError;
use crate::iceberg::{CatalogEntry, Columns};
use crate::table::Parsed;

/// A path, or an `s3://`, `gs://` or `az://` URL, whose credentials come from the environment. A file at an
/// `https://` or `http://` URL can only be read. `iceberg+URL/NAMESPACE.TABLE` is a table [in a catalog](Self::in_catalog).
///
/// Its methods block, and may be called inside a Tokio task, since requests run on a runtime of its own.
#[derive(Clone)]
pub struct Location(Arc<dyn Backend>);

/// A file that was found at or under a [`Location`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Listed {
    /// Its path from there, with `/` between the parts. It is empty for the location itself.
    pub path: String,
    /// Its size in bytes.
    pub size: u64,
    /// Text that changes whenever the file does.
    pub stamp: String,
}

/// One state of an object in a store, for [`Location::write_if`].
#[derive(Debug, Clone, Default)]
#[cfg_attr(not(feature = "cloud"), expect(dead_code, reason = "only a store has versions"))]
pub struct Version {
    e_tag: Option<String>,
    id: Option<String>,
}

impl Listed {
    /// A file that is known from a manifest, and so has no stamp.
    pub fn new(path: String, size: u64) -> Self {
        Self { path, size, stamp: String::new() }
    }
}

fn replaced() -> io::Error {
    io::Error::other("it was replaced while it was being read")
}

fn read_only() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "it can only be read")
}

trait Backend: fmt::Display + Send + Sync {
    fn local_path(&self) -> Option<&Path>;
    fn join(&self, relative: &str) -> Location;
    /// What tells it from every other, where neither its path nor its name does.
    fn address(&self) -> Option<String> {
        None
    }
    fn with_ending(&self, _ending: &str) -> Option<Location> {
        None
    }
    /// The same file, which fails to read once it has another stamp.
    fn pinned(&self, _stamp: &str) -> Option<Location> {
        None
    }
    fn read_versioned(&self) -> io::Result<(Vec<u8>, Version)> {
        Ok((self.read(None)?, Version::default()))
    }
    fn write_if(&self, _bytes: &[u8], _current: Option<&Version>) -> io::Result<bool> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// The file itself, or all the files under it, or nothing if it does not exist.
    fn list(&self) -> io::Result<Vec<Listed>>;
    fn read(&self, range: Option<Range<u64>>) -> io::Result<Vec<u8>>;
    /// A file that has at least the bytes of `range`, at their own offsets.
    fn open(&self, range: Option<Range<u64>>) -> io::Result<File>;
    fn write(&self, _bytes: &[u8]) -> io::Result<()> {
        Err(read_only())
    }
    fn move_in(&self, _file: &Path) -> io::Result<()> {
        Err(read_only())
    }
    /// From another location in the same store.
    fn copy_from(&self, _other: &Location) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    fn remove(&self) -> io::Result<()> {
        Err(read_only())
    }
    fn may_be_folder(&self) -> bool {
        false
    }
    fn is_snapshot(&self) -> bool {
        false
    }
    fn catalog(&self) -> Option<Arc<CatalogEntry>> {
        None
    }
    fn table_columns(&self) -> Option<&Columns> {
        None
    }
    /// Its records, if it holds them as Arrow batches and not as bytes.
    fn parsed(&self) -> Option<Arc<Parsed>> {
        None
    }
}

impl Location {
    /// # Errors
    /// If it is a URL of another kind, or one whose settings are wrong.
    pub fn parse(address: impl AsRef<OsStr>) -> Result<Self, ReadError> {
        let address = address.as_ref();
        if let Some(rest) = address
            .to_str()
            .and_then(|text| text.strip_prefix(CatalogEntry::SCHEME))
            .filter(|rest| rest.contains(':'))
        {
            return Self::of_entry(rest);
        }
        let url = address.to_str().and_then(|text| text.split_once("://"));
        match url.filter(|(scheme, _)| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric())) {
            None => Ok(PathBuf::from(address).into()),
            #[cfg(feature = "cloud")]
            Some((scheme @ ("https" | "http"), rest)) => Ok(Self::on(web::Web::new(scheme, rest)?)),
            #[cfg(feature = "cloud")]
            Some((scheme, rest)) => Ok(Self::on(remote::Remote::connect(scheme, rest)?)),
            #[cfg(not(feature = "cloud"))]
            Some((scheme, _)) => Err(ReadError::damaged(
                format!("{scheme}://"),
                "this build lacks the `cloud` feature",
            )),
        }
    }

    /// What lies at `key` in a store that you have set up. Messages and manifests call the store `url`,
    /// such as `s3://bucket`.
    #[cfg(feature = "cloud")]
    pub fn in_store(store: Arc<dyn object_store::ObjectStore>, url: &str, key: &str) -> Self {
        Self::on(remote::Remote::new(store, url.trim_end_matches('/').to_owned(), key))
    }

    fn on(backend: impl Backend + 'static) -> Self {
        Self(Arc::new(backend))
    }

    /// The file beside it that has another ending, in either case.
    pub(crate) fn beside(&self, ending: &str) -> Result<Option<Self>, ReadError> {
        for ending in [ending.to_owned(), ending.to_ascii_uppercase()] {
            let Some(other) = self.0.with_ending(&ending) else { break };
            if let [file] = &other.list()?[..]
                && file.path.is_empty()
            {
                return Ok(Some(other.pinned(file)));
            }
        }
        Ok(None)
    }

    /// The path, if it is on disk.
    pub fn local_path(&self) -> Option<&Path> {
        self.0.local_path()
    }

    /// Its URL, or its path with every link followed.
    #[doc(hidden)]
    pub fn address(&self) -> String {
        let real = self.local_path().and_then(|path| path.canonicalize().ok());
        real.map(|path| path.display().to_string())
            .or_else(|| self.0.address())
            .unwrap_or_else(|| self.to_string())
    }

    /// What lies at a [listed](Listed::path) path from here.
    #[must_use]
    pub fn join(&self, relative: &str) -> Self {
        if relative.is_empty() { self.clone() } else { self.0.join(relative) }
    }

    /// This file as it was listed. Reading it fails once it has changed, and never mixes two versions.
    pub(crate) fn pinned(&self, listed: &Listed) -> Self {
        let stamp = Some(&listed.stamp).filter(|stamp| !stamp.is_empty());
        stamp.and_then(|stamp| self.0.pinned(stamp)).unwrap_or_else(|| self.clone())
    }

    /// This file, or every file under this directory in order, or nothing if neither exists.
    ///
    /// # Errors
    /// If it cannot be listed.
    #[doc(hidden)]
    pub fn list(&self) -> Result<Vec<Listed>, ReadError> {
        let mut files = self.0.list().map_err(|cause| ReadError::io(self, cause))?;
        files.sort();
        Ok(files)
    }

    /// The whole file, or `None` if there is none.
    ///
    /// # Errors
    /// If it cannot be read.
    pub fn read(&self) -> Result<Option<Vec<u8>>, ReadError> {
        Ok(self.read_versioned()?.map(|(bytes, _)| bytes))
    }

    /// As [`read`](Self::read), with the version that was read.
    ///
    /// # Errors
    /// If it cannot be read.
    #[doc(hidden)]
    pub fn read_versioned(&self) -> Result<Option<(Vec<u8>, Version)>, ReadError> {
        match self.0.read_versioned() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            other => other.map(Some).map_err(|cause| ReadError::io(self, cause)),
        }
    }

    /// Replaces the file, all at once and durably.
    ///
    /// # Errors
    /// If it cannot be written.
    pub fn write(&self, bytes: &[u8]) -> io::Result<()> {
        self.0.write(bytes)
    }

    /// Writes an object only if it has the `current` version, or with `None` only if there is none.
    /// Says whether it did.
    ///
    /// # Errors
    /// If it cannot be written. The kind is `Unsupported` for a version on disk, and where the store's client has no such request.
    #[doc(hidden)]
    pub fn write_if(&self, bytes: &[u8], current: Option<&Version>) -> io::Result<bool> {
        self.0.write_if(bytes, current)
    }

    /// Moves a local file here, so that it appears all at once. On disk, both must be on one file system.
    ///
    /// # Errors
    /// If it cannot be moved.
    pub fn move_in(&self, file: &Path) -> io::Result<()> {
        self.0.move_in(file)
    }

    /// Copies an object from elsewhere in the same bucket.
    ///
    /// # Errors
    /// If it cannot be copied.
    #[doc(hidden)]
    pub fn copy_from(&self, other: &Self) -> io::Result<()> {
        self.0.copy_from(other)
    }

    /// As [`move_in`](Self::move_in), for a file that may also be elsewhere in the same bucket.
    ///
    /// # Errors
    /// If it cannot be moved.
    pub fn move_from(&self, other: &Self) -> io::Result<()> {
        match other.local_path() {
            Some(file) => self.move_in(file),
            None => self.copy_from(other).and_then(|()| other.remove()),
        }
    }

    /// Removes the file, if there is one.
    ///
    /// # Errors
    /// If it is there and cannot be removed.
    pub fn remove(&self) -> io::Result<()> {
        self.0.remove().or_else(|error| {
            if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
        })
    }

    pub(crate) fn parsed(&self) -> Option<Arc<Parsed>> {
        self.0.parsed()
    }

    pub(crate) fn read_range(&self, range: Range<u64>) -> Result<Vec<u8>, ReadError> {
        self.0.read(Some(range)).map_err(|cause| ReadError::io(self, cause))
    }

    pub(crate) fn open(&self, range: Option<Range<u64>>) -> Result<File, ReadError> {
        self.0.open(range).map_err(|cause| ReadError::io(self, cause))
    }
}

impl From<PathBuf> for Location {
    fn from(path: PathBuf) -> Self {
        Self::on(local::Local::new(path))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
