//! Where rejected records are reported and kept.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use geoshard_core::RejectionKind;
use geoshard_io::{Place, Rejected};
use serde::Serialize;

use crate::exit::{counted, tell};

/// With a file that has them all, standard error shows only this many.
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

pub struct Rejects {
    file: Option<(PathBuf, BufWriter<File>)>,
    count: u64,
}

impl Rejects {
    pub fn create(path: Option<&Path>) -> Result<Self> {
        let open = |path: &Path| {
            let file =
                File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
            anyhow::Ok((path.to_owned(), BufWriter::new(file)))
        };
        Ok(Self { file: path.map(open).transpose()?, count: 0 })
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn add(&mut self, batch: &[Rejected]) -> Result<()> {
        for Rejected { file, place, rejection, .. } in batch {
            self.count += 1;
            if self.file.is_none() || self.count <= SHOWN_BESIDE_A_FILE {
                tell(format!("rejected: {file}: {place}: {rejection}"));
            }
        }
        let Some((path, file)) = &mut self.file else { return Ok(()) };
        let written = batch.iter().try_for_each(|rejected| {
            let record = str::from_utf8(&rejected.bytes).ok();
            let line = Line {
                file: &rejected.file,
                place: rejected.place,
                kind: rejected.rejection.kind(),
                reason: rejected.rejection.to_string(),
                record,
                record_base64: record.is_none().then(|| BASE64_STANDARD.encode(&rejected.bytes)),
                truncated: rejected.truncated,
            };
            serde_json::to_writer(&mut *file, &line)?;
            file.write_all(b"\n")
        });
        written
            .and_then(|()| file.flush())
            .with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn summarize(&self, records: u64) {
        let whereabouts = match &self.file {
            Some((path, _)) => format!("they are in {}", path.display()),
            None => "--rejects FILE would keep them".to_owned(),
        };
        if records == 0 {
            tell("The input has no records.".to_owned());
        } else if self.count > 0 {
            tell(format!(
                "{} of {} rejected; {whereabouts}",
                self.count,
                counted(records, "record")
            ));
        }
    }
}
