//! A log's file or pipe, which a scan may have to read twice.

use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::SpooledTempFile;

use super::text::{MOST_RECORD_BYTES, Text};
use super::{Sink, formats};
use crate::LakeError;
use crate::error::{During, Result};

pub(super) struct Source {
    path: PathBuf,
    pub(super) name: Arc<str>,
    /// What a pipe gave.
    copy: Option<SpooledTempFile>,
    /// Where the first reading ended, since a server may still be adding to its log.
    length: u64,
}

impl Source {
    pub(super) fn new(path: &Path, may_reread: bool) -> Result<Self> {
        let is_standard_input = path == Path::new("-");
        let name: Arc<str> =
            if is_standard_input { "standard input".into() } else { path.to_string_lossy().into() };
        let mut copy = None;
        if may_reread && (is_standard_input || !path.is_file()) {
            let copy = copy.insert(SpooledTempFile::new(MOST_RECORD_BYTES));
            io::copy(&mut geoshard_io::open_log(path)?, copy)
                .during("make a temporary copy of", &name)?;
        }
        Ok(Self { path: path.to_owned(), name, copy, length: u64::MAX })
    }

    /// `field` is the user's name for the one with the SQL.
    pub(super) fn read(&mut self, field: Option<&str>, sink: &mut dyn Sink) -> Result<()> {
        let bytes: Box<dyn Read> = match &mut self.copy {
            Some(copy) => {
                copy.rewind().during("read", &self.name)?;
                Box::new(copy)
            }
            None => geoshard_io::open_log(&self.path)?,
        };
        let mut bytes = bytes.take(self.length);
        let mut text = Text::new(&mut bytes);
        let extension = self.path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let read = match text.ahead().bytes().take(64).any(|byte| byte == 0) {
            true => Err("it is not text: decompress it, or export it as CSV or JSON".to_owned()),
            false => formats::read(&mut text, &extension, field, sink),
        };
        self.length = text.finish().during("read", &self.name)?;
        read.map_err(|reason| LakeError::Refused(format!("{}: {reason}", self.name)))
    }
}
