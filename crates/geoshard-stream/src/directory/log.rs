//! A log beside a directory topic: one file, which processes append to in turn.

use std::fmt;
use std::fs::{self, File};
use std::io::Write;

use super::reader::Reader;
use super::{Directory, drop_torn_tail};
use crate::TopicError;
use crate::backend::{Log, Source};
use crate::error::Result;

pub(super) struct SideFile(pub(super) Directory);

impl Log for SideFile {
    fn open_reader(&self) -> Result<Option<Box<dyn Source>>> {
        let exists = self.0.partition_path(0).exists();
        Ok(exists.then(|| Box::new(Reader::new(self.0.clone(), 1, None, false)) as _))
    }

    fn append(&self, values: &dyn Fn(usize) -> Vec<Vec<u8>>) -> Result<()> {
        let (path, mut lines) = (self.0.partition_path(0), values(usize::MAX).join(&b'\n'));
        lines.push(b'\n');
        let append = || {
            fs::create_dir_all(&self.0.0)?;
            let mut file = File::options().create(true).read(true).append(true).open(&path)?;
            file.lock()?;
            drop_torn_tail(&mut file)?;
            file.write_all(&lines)?;
            file.sync_data()
        };
        append().map_err(TopicError::on("write to", &path))
    }
}

impl fmt::Display for SideFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
