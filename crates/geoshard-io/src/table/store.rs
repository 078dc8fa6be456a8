//! Where parsed batches wait until they are read: in memory up to a limit, and then in a file of Arrow IPC.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{Array, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::ArrowError;

use crate::ReadOptions;

/// The batches may take one part in this many of [`ReadOptions::memory`].
const MEMORY_SHARE: u64 = 4;

/// All the inputs of a table share one, and so share its limit and its file.
#[derive(Default)]
pub(super) struct Store {
    bytes_in_memory: u64,
    file: Option<Arc<Mutex<File>>>,
}

pub(super) struct StoredBatch {
    pub(super) rows: u64,
    /// What it takes in memory.
    pub(super) bytes: u64,
    storage: Storage,
}

enum Storage {
    Memory(RecordBatch),
    /// An IPC stream of its own, since the batches of one input need not have the same columns.
    Spilled {
        file: Arc<Mutex<File>>,
        start: u64,
        length: usize,
    },
}

impl Store {
    pub(super) fn add(
        &mut self,
        batch: RecordBatch,
        options: &ReadOptions,
    ) -> Result<StoredBatch, ArrowError> {
        let (schema, mut columns, rows) = batch.into_parts();
        columns.iter_mut().for_each(Array::shrink_to_fit);
        let batch = RecordBatch::try_new(schema, columns)?;
        let bytes = batch.get_array_memory_size() as u64;
        let storage = if self.bytes_in_memory + bytes <= options.memory() / MEMORY_SHARE {
            self.bytes_in_memory += bytes;
            Storage::Memory(batch)
        } else {
            self.spill(&batch)?
        };
        Ok(StoredBatch { rows: rows as u64, bytes, storage })
    }

    fn spill(&mut self, batch: &RecordBatch) -> Result<Storage, ArrowError> {
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(batch)?;
        let stream = writer.into_inner()?;
        let shared = match &self.file {
            Some(file) => file,
            None => self.file.insert(Mutex::new(tempfile::tempfile()?).into()),
        };
        let mut file = shared.lock().unwrap_or_else(PoisonError::into_inner);
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(&stream)?;
        Ok(Storage::Spilled { file: shared.clone(), start, length: stream.len() })
    }
}

impl StoredBatch {
    pub(super) fn load(&self) -> Result<RecordBatch, ArrowError> {
        match &self.storage {
            Storage::Memory(batch) => Ok(batch.clone()),
            Storage::Spilled { file, start, length } => {
                let mut stream = vec![0; *length];
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                file.seek(SeekFrom::Start(*start))?;
                file.read_exact(&mut stream)?;
                drop(file);
                let batch = StreamReader::try_new(&stream[..], None)?.next();
                batch.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::{ArrayRef, Int64Array};

    use super::*;

    #[test]
    fn batches_past_the_share_of_memory_are_spilled_and_come_back() {
        let options = ReadOptions { memory: Some(100_000), ..ReadOptions::default() };
        let batch = |index: i64| {
            let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(index..index + 1000));
            RecordBatch::try_from_iter([(format!("column {index}"), numbers)]).unwrap()
        };
        let mut store = Store::default();
        let stored = Vec::from_iter((0..10).map(|at| store.add(batch(at), &options).unwrap()));
        let in_memory = stored.iter().filter(|one| matches!(one.storage, Storage::Memory(_)));
        assert_eq!(in_memory.count(), 3);
        for index in (0..10).rev() {
            assert_eq!(stored[index as usize].load().unwrap(), batch(index));
        }
    }
}
