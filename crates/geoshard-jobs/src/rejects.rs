//! Where rejected records are reported and kept.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use geoshard_core::RejectionKind;
use geoshard_io::{Place, Rejected};
use geoshard_stream::DeadLetter;
use serde::Serialize;

use crate::files::keep_apart;
use crate::units::counted;
use crate::{JobError, Notice, Observer, Result};

/// With a file that has them all, the observer is told only this many.
const SHOWN_BESIDE_A_FILE: u64 = 20;

#[derive(Serialize)]
struct Line<'a> {
    file: &'a str,
    #[serde(flatten)]
    place: Place,
    kind: RejectionKind,
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    record_base64: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
}

pub(crate) struct Rejects {
    file: Option<(PathBuf, BufWriter<File>)>,
    elsewhere: Option<String>,
    count: u64,
    observer: Arc<dyn Observer>,
}

impl Rejects {
    /// Opens the file, unless it is one of the files that the run uses.
    pub(crate) fn create(
        path: Option<&Path>,
        used: &[Option<&Path>],
        observer: &Arc<dyn Observer>,
    ) -> Result<Self> {
        let open = |path: &Path| {
            used.iter().flatten().try_for_each(|used| keep_apart("rejects", path, used))?;
            let file = File::create(path).map_err(JobError::writing(path))?;
            Ok::<_, JobError>((path.to_owned(), BufWriter::new(file)))
        };
        Ok(Self {
            file: path.map(open).transpose()?,
            elsewhere: None,
            count: 0,
            observer: observer.clone(),
        })
    }

    pub(crate) fn report_to(&mut self, observer: &Arc<dyn Observer>) {
        self.observer = observer.clone();
    }

    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    pub(crate) fn add(&mut self, batch: &[Rejected]) -> Result<()> {
        for rejected in batch {
            self.count += 1;
            if self.file.is_none() || self.count <= SHOWN_BESIDE_A_FILE {
                self.observer.notice(Notice::Rejected(rejected));
            }
        }
        self.write(batch.iter().map(|rejected| {
            let record = str::from_utf8(&rejected.bytes).ok();
            Line {
                file: &rejected.file,
                place: rejected.place,
                kind: rejected.rejection.kind(),
                reason: rejected.rejection.to_string(),
                record,
                record_base64: record.is_none().then(|| BASE64_STANDARD.encode(&rejected.bytes)),
                truncated: rejected.truncated,
            }
        }))
    }

    /// Keeps a letter that the caller has reported.
    pub(crate) fn keep(&mut self, letter: &DeadLetter) -> Result<()> {
        self.count += 1;
        self.write([letter])
    }

    fn write(&mut self, lines: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
        let Some((path, file)) = &mut self.file else { return Ok(()) };
        let written = lines.into_iter().try_for_each(|line| {
            serde_json::to_writer(&mut *file, &line)?;
            file.write_all(b"\n")
        });
        written.and_then(|()| file.flush()).map_err(JobError::writing(path))
    }

    /// Says that rejected records are kept elsewhere too.
    pub(crate) fn also_kept(self, whereabouts: String) -> Self {
        Self { elsewhere: Some(whereabouts), ..self }
    }

    pub(crate) fn summarize(&self, records: u64) {
        let whereabouts = match &self.file {
            Some((path, _)) => format!("they are in {}", path.display()),
            None => self.elsewhere.clone().unwrap_or("`rejects=FILE` would keep them".to_owned()),
        };
        if records == 0 {
            self.observer.notice(Notice::Info("The input has no records."));
        } else if self.count > 0 {
            let summary =
                format!("{} of {} rejected; {whereabouts}", self.count, counted(records, "record"));
            self.observer.notice(Notice::Info(&summary));
        }
    }
}
