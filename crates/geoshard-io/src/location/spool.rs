//! A temporary copy of an input that can be read only once.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use geoshard_core::json_line;
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempPath};

use super::local::Local;
use super::{Backend, Listed, Location};
use crate::table::check_feature;
use crate::{Batch, ReadError, Reader, Rejected};

struct Spool {
    name: String,
    copy: Local,
    listed: Listed,
    _remover: TempPath,
}

impl Location {
    /// Copies a reader's records to a temporary file, which keeps the reader's name, so that a
    /// [`Table`](crate::Table) can read them twice. `rejected` is given those that are no row.
    ///
    /// # Errors
    /// If they cannot be read or copied.
    pub fn copy_of(
        mut reader: Reader,
        rejected: &mut dyn FnMut(&[Rejected]) -> io::Result<()>,
    ) -> Result<Self, ReadError> {
        let name = reader.name().to_owned();
        let failed = |cause| ReadError::io(format!("{name} into a temporary file"), cause);
        let (file, path) = NamedTempFile::new().map_err(failed)?.into_parts();
        let (mut file, mut digest, mut batch) =
            (BufWriter::new(file), Sha256::new(), Batch::default());
        while reader.read_batch(&mut batch)? {
            for raw in batch.iter() {
                match check_feature(raw).and_then(|()| json_line(raw.bytes())) {
                    Ok(line) => {
                        digest.update(line.as_bytes());
                        writeln!(file, "{line}")
                    }
                    Err(rejection) => rejected(&[raw.rejected(rejection)]),
                }
                .map_err(failed)?;
            }
        }
        file.flush().map_err(failed)?;
        let stamp = digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        let listed =
            Listed { path: String::new(), size: path.metadata().map_err(failed)?.len(), stamp };
        Ok(Self(Arc::new(Spool { name, copy: Local(path.to_path_buf()), listed, _remover: path })))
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

    fn write(&self, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn move_in(&self, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn remove(&self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl std::fmt::Display for Spool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}
