//! BigQuery logs a script as one job, and each of its statements as a child job. An export may have
//! the children before the script, after it or not at all, so scripts wait until the logs end.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Seek, Write};

use tempfile::SpooledTempFile;
use xxhash_rust::xxh3::xxh3_64;

use super::text::MOST_RECORD_BYTES;

/// A script's job id, log, line and text.
type Saved = (u64, String, u64, String);

pub(super) struct Scripts {
    waiting: SpooledTempFile,
    failure: Option<io::Error>,
    /// The hashes of the ids of jobs that have a child in the logs.
    parents: HashSet<u64>,
}

/// Logs name a job by its id, or by a path that ends with it.
fn hash(job: &str) -> u64 {
    xxh3_64(job.rsplit(['/', '.', ':']).next().unwrap_or(job).as_bytes())
}

impl Scripts {
    pub(super) fn new() -> Self {
        let waiting = SpooledTempFile::new(MOST_RECORD_BYTES);
        Self { waiting, failure: None, parents: HashSet::new() }
    }

    pub(super) fn add_child_of(&mut self, parent: &str) {
        self.parents.insert(hash(parent));
    }

    pub(super) fn add(&mut self, job: &str, file: &str, line: u64, text: &str) {
        let saved = serde_json::json!([hash(job), file, line, text]).to_string() + "\n";
        if let Err(failure) = self.waiting.write_all(saved.as_bytes()) {
            self.failure.get_or_insert(failure);
        }
    }

    /// Gives `each` the log, line and text of the scripts that have no child in the logs.
    pub(super) fn childless(mut self, each: &mut dyn FnMut(&str, u64, &str)) -> io::Result<()> {
        self.failure.map_or(Ok(()), Err)?;
        self.waiting.rewind()?;
        for saved in BufReader::new(self.waiting).lines() {
            let (job, file, line, text): Saved = serde_json::from_str(&saved?)?;
            if !self.parents.contains(&job) {
                each(&file, line, &text);
            }
        }
        Ok(())
    }
}
