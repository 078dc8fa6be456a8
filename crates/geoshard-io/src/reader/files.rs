//! The records of several files, one file after another. Each is read as it would be alone, so a record's
//! id does not depend on the files beside it.

use super::Reader;
use crate::{Batch, InputFile, LateNotes, ReadError};

pub(super) struct Files {
    waiting: std::vec::IntoIter<InputFile>,
    /// With its size.
    open: Option<(Reader, u64)>,
    bytes_done: u64,
    bytes: u64,
}

impl Files {
    pub(super) fn new(files: Vec<InputFile>) -> Self {
        let bytes = files.iter().map(|file| file.listed().size).sum();
        Self { waiting: files.into_iter(), open: None, bytes_done: 0, bytes }
    }

    /// Leaves `batch` empty only after the last file.
    pub(super) fn read_batch(
        &mut self,
        batch: &mut Batch,
        most_records: usize,
        notes: &LateNotes,
    ) -> Result<(), ReadError> {
        loop {
            if let Some((reader, size)) = &mut self.open {
                reader.batch_records = most_records;
                if reader.read_unconverted(batch)? {
                    return Ok(());
                }
                self.bytes_done += *size;
            }
            self.open = None;
            batch.entries.clear();
            let Some(file) = self.waiting.next() else { return Ok(()) };
            let reader = Reader::of_one(&file, notes)?;
            reader.notes.iter().for_each(|note| notes.add(note.clone()));
            self.open = Some((reader, file.listed().size));
        }
    }

    pub(super) fn progress(&self) -> f64 {
        let of_open =
            self.open.as_ref().and_then(|(reader, size)| Some(reader.progress()? * *size as f64));
        (self.bytes_done as f64 + of_open.unwrap_or(0.0)) / self.bytes.max(1) as f64
    }
}
