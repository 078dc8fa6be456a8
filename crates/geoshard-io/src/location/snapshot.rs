//! The records of a reader, such as a topic's, parsed once and held for a table.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use sha2::{Digest, Sha256};

use super::{Backend, Listed, Location};
use crate::table::Parsed;
use crate::{Input, InputFormat, ReadError, ReadOptions, Reader, Rejected};

#[derive(Clone)]
struct Snapshot {
    name: String,
    /// It describes the records as a file of GeoJSON lines. A lake knows by this what it has appended.
    listed: Listed,
    parsed: Arc<Parsed>,
}

impl Location {
    /// Parses a reader's records into an input for a [`Table`](crate::Table), which keeps the reader's
    /// name. `rejected` is given those that are no row. The threads and the memory are those of the options
    /// that the reader is [converting](Reader::converting) by.
    ///
    /// # Errors
    /// If they cannot be read or stored.
    pub fn copy_of(
        reader: Reader,
        rejected: &mut dyn FnMut(&[Rejected]) -> io::Result<()>,
    ) -> Result<Input, ReadError> {
        let (name, mut digest, mut size) = (reader.name().to_owned(), Sha256::new(), 0);
        let parsed = Parsed::of_records(
            reader,
            rejected,
            Some(&mut |lines| {
                digest.update(lines);
                size += lines.len() as u64;
            }),
        )?;
        Ok(Snapshot { name, listed: Listed::of_contents(size, digest), parsed }.into_input())
    }

    /// As [`copy_of`](Self::copy_of), for records that no lake needs to know by their content.
    ///
    /// # Errors
    /// As there.
    #[doc(hidden)]
    pub fn rows_of(
        reader: Reader,
        rejected: &mut dyn FnMut(&[Rejected]) -> io::Result<()>,
    ) -> Result<Input, ReadError> {
        let name = reader.name().to_owned();
        let parsed = Parsed::of_records(reader, rejected, None)?;
        Ok(Snapshot { name, listed: Listed::of_contents(0, Sha256::new()), parsed }.into_input())
    }
}

impl Snapshot {
    fn into_input(self) -> Input {
        let options = ReadOptions { format: Some(InputFormat::Json), ..ReadOptions::default() };
        Location::on(self).read_as(options)
    }
}

fn no_file<T>() -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "it is a copy of records, and no file"))
}

impl Backend for Snapshot {
    fn local_path(&self) -> Option<&Path> {
        None
    }

    fn join(&self, _: &str) -> Location {
        Location::on(self.clone())
    }

    fn list(&self) -> io::Result<Vec<Listed>> {
        Ok(vec![self.listed.clone()])
    }

    fn read(&self, _: Option<Range<u64>>) -> io::Result<Vec<u8>> {
        no_file()
    }

    fn open(&self, _: Option<Range<u64>>) -> io::Result<File> {
        no_file()
    }

    fn parsed(&self) -> Option<Arc<Parsed>> {
        Some(self.parsed.clone())
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
