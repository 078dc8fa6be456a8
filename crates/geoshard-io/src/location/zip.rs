//! A file in a zip archive. It is unpacked when it is first read, to a temporary file that does not take its name.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use rawzip::{CompressionMethod, RECOMMENDED_BUFFER_SIZE, ZipArchive, ZipArchiveEntryWayfinder};

use super::local::Local;
use super::{Backend, Listed, Location, OnDisk};
use crate::ReadError;

struct Archive {
    location: Location,
    file: OnDisk,
    entries: Vec<Entry>,
}

struct Entry {
    listed: Listed,
    place: ZipArchiveEntryWayfinder,
    method: CompressionMethod,
    is_encrypted: bool,
    unpacked: Mutex<Option<OnDisk>>,
}

struct Member {
    archive: Arc<Archive>,
    index: usize,
}

fn entries(file: File) -> Result<Vec<Entry>, rawzip::Error> {
    let (mut buffer, mut found) = (vec![0; RECOMMENDED_BUFFER_SIZE], Vec::new());
    let archive = ZipArchive::from_file(file, &mut buffer)?;
    let mut entries = archive.entries(&mut buffer);
    while let Some(entry) = entries.next_entry()? {
        let path = String::from_utf8_lossy(entry.file_path().as_ref()).replace('\\', "/");
        // macOS adds a second, hidden file for each.
        if entry.is_dir()
            || path.starts_with("__MACOSX/")
            || path.rsplit('/').next().is_some_and(|name| name.starts_with('.'))
        {
            continue;
        }
        let size = entry.uncompressed_size_hint();
        found.push(Entry {
            listed: Listed { path, size, stamp: format!("{:08x} {size}", entry.crc32()) },
            place: entry.wayfinder(),
            method: entry.compression_method(),
            is_encrypted: entry.flags().is_encrypted(),
            unpacked: Mutex::default(),
        });
    }
    Ok(found)
}

impl Location {
    /// The files of this zip archive, each with its path there.
    pub(crate) fn zip_members(&self) -> Result<Vec<(Listed, Self)>, ReadError> {
        let file = self.on_disk()?;
        let entries = entries(File::open(&file.path).map_err(|cause| ReadError::io(self, cause))?)
            .map_err(|error| {
                ReadError::damaged(self, format!("it is not a whole zip archive ({error})"))
            })?;
        let archive = Arc::new(Archive { location: self.clone(), file, entries });
        let member = |(index, entry): (usize, &Entry)| {
            (entry.listed.clone(), Self::on(Member { archive: archive.clone(), index }))
        };
        Ok(archive.entries.iter().enumerate().map(member).collect())
    }
}

impl Member {
    fn entry(&self) -> &Entry {
        &self.archive.entries[self.index]
    }

    fn unpacked(&self) -> io::Result<Local> {
        let mut unpacked = self.entry().unpacked.lock().unwrap_or_else(PoisonError::into_inner);
        let file = match &*unpacked {
            Some(file) => file,
            None => unpacked.insert(self.unpack()?),
        };
        Ok(Local::new(file.path.clone()))
    }

    fn unpack(&self) -> io::Result<OnDisk> {
        let (own, file) = (self.entry(), File::open(&self.archive.file.path)?);
        let archive = ZipArchive::from_file(file, &mut vec![0; RECOMMENDED_BUFFER_SIZE])
            .map_err(io::Error::other)?;
        let entry = archive.get_entry(own.place).map_err(io::Error::other)?;
        let bytes: Box<dyn Read> = match own.method {
            _ if own.is_encrypted => {
                return Err(io::Error::other("it has a password: unpack the archive first"));
            }
            CompressionMethod::STORE => Box::new(entry.reader()),
            CompressionMethod::DEFLATE => {
                Box::new(flate2::read::DeflateDecoder::new(entry.reader()))
            }
            other => {
                return Err(io::Error::other(format!(
                    "it is compressed by the method {other}: unpack the archive first"
                )));
            }
        };
        OnDisk::copy_of(&mut entry.verifying_reader(bytes))
    }
}

impl Backend for Member {
    fn local_path(&self) -> Option<&Path> {
        None
    }

    fn join(&self, relative: &str) -> Location {
        self.archive.location.join(relative)
    }

    fn address(&self) -> Option<String> {
        Some(format!("{}/{}", self.archive.location.address(), self.entry().listed.path))
    }

    fn with_ending(&self, ending: &str) -> Option<Location> {
        let wanted = format!("{}.{ending}", self.entry().listed.path.rsplit_once('.')?.0);
        let index = self
            .archive
            .entries
            .iter()
            .position(|entry| entry.listed.path.eq_ignore_ascii_case(&wanted))?;
        Some(Location::on(Self { archive: self.archive.clone(), index }))
    }

    fn list(&self) -> io::Result<Vec<Listed>> {
        Ok(vec![Listed { path: String::new(), ..self.entry().listed.clone() }])
    }

    fn read(&self, range: Option<Range<u64>>) -> io::Result<Vec<u8>> {
        self.unpacked()?.read(range)
    }

    fn open(&self, range: Option<Range<u64>>) -> io::Result<File> {
        self.unpacked()?.open(range)
    }
}

impl std::fmt::Display for Member {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.archive.location, self.entry().listed.path)
    }
}
