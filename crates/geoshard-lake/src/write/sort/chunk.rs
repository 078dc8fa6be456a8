//! Chunks of sorted rows: in memory while there is room, and then in one nameless file.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, SchemaRef};

use super::Key;
use crate::error::{During, Result};
use crate::write::workers::lock;

const KEY_BYTES: usize = 24;

pub(super) struct Chunk {
    pub(super) first: Key,
    pub(super) last: Key,
    content: Content,
}

enum Content {
    Resident(Box<(Vec<Key>, RecordBatch)>),
    /// The keys, then the rows as an Arrow stream.
    Spilled {
        offset: u64,
        key_bytes: u32,
        row_bytes: u32,
    },
}

impl Chunk {
    pub(super) fn is_resident(&self) -> bool {
        matches!(self.content, Content::Resident(_))
    }
}

/// Holds chunks in memory up to a budget, and spills the rest.
pub(super) struct ChunkStore {
    schema: SchemaRef,
    room: AtomicU64,
    folder: PathBuf,
    /// It has no name, so a kill leaves nothing behind.
    file: Mutex<Option<File>>,
}

impl ChunkStore {
    pub(super) fn new(schema: SchemaRef, room: u64, folder: &Path) -> Self {
        Self { schema, room: room.into(), folder: folder.to_owned(), file: Mutex::default() }
    }

    pub(super) fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// An empty store for the same columns, which keeps all its chunks on disk.
    pub(super) fn another(&self) -> Self {
        Self::new(self.schema.clone(), 0, &self.folder)
    }

    /// There is at least one key.
    pub(super) fn put(&self, keys: Vec<Key>, rows: RecordBatch) -> Result<Chunk> {
        let (first, last) = (keys[0], keys[keys.len() - 1]);
        let bytes = (rows.get_array_memory_size() + size_of_val(&keys[..])) as u64;
        let content = match self
            .room
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |room| room.checked_sub(bytes))
        {
            Ok(_) => Content::Resident((keys, rows).into()),
            Err(_) => self
                .spill(&keys, &rows, bytes as usize)
                .during("spill rows to", self.folder.display())?,
        };
        Ok(Chunk { first, last, content })
    }

    fn spill(
        &self,
        keys: &[Key],
        rows: &RecordBatch,
        about_bytes: usize,
    ) -> Result<Content, ArrowError> {
        let mut bytes = Vec::with_capacity(about_bytes + 4096);
        for key in keys {
            let words =
                [key.position, key.ordinal, u64::from(key.partition) << 32 | u64::from(key.weight)];
            bytes.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
        }
        let key_bytes = bytes.len();
        StreamWriter::try_new(&mut bytes, &self.schema)?.write(rows)?;
        let file = &mut *lock(&self.file);
        let file = match file {
            Some(file) => file,
            None => file.insert(tempfile::tempfile_in(&self.folder)?),
        };
        let offset = file.seek(SeekFrom::End(0))?;
        file.write_all(&bytes)?;
        Ok(Content::Spilled {
            offset,
            key_bytes: key_bytes as u32,
            row_bytes: (bytes.len() - key_bytes) as u32,
        })
    }

    fn read(&self, offset: u64, length: u32) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length as usize);
        let read =
            lock(&self.file).as_mut().ok_or(io::ErrorKind::NotFound.into()).and_then(|file| {
                file.seek(SeekFrom::Start(offset))?;
                file.take(length.into()).read_to_end(&mut bytes)
            });
        read.map(|_| bytes).during("read spilled rows in", self.folder.display())
    }

    pub(super) fn keys<'a>(&self, chunk: &'a Chunk) -> Result<Cow<'a, [Key]>> {
        let bytes = match &chunk.content {
            Content::Resident(resident) => return Ok(Cow::Borrowed(&resident.0)),
            Content::Spilled { offset, key_bytes, .. } => self.read(*offset, *key_bytes)?,
        };
        let key = |bytes: &[u8; KEY_BYTES]| {
            let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
            Key {
                position: word(0),
                ordinal: word(1),
                partition: (word(2) >> 32) as u32,
                weight: word(2) as u32,
            }
        };
        Ok(bytes.as_chunks().0.iter().map(key).collect())
    }

    pub(super) fn rows(&self, chunk: &Chunk) -> Result<RecordBatch> {
        let bytes = match &chunk.content {
            Content::Resident(resident) => return Ok(resident.1.clone()),
            Content::Spilled { offset, key_bytes, row_bytes } => {
                self.read(offset + u64::from(*key_bytes), *row_bytes)?
            }
        };
        let rows = StreamDecoder::new().decode(&mut Buffer::from_vec(bytes));
        let rows = rows
            .and_then(|rows| rows.ok_or_else(|| ArrowError::IpcError("they are cut short".into())));
        // One schema for all, since each chunk's own copy can be larger than its rows.
        rows.and_then(|rows| RecordBatch::try_new(self.schema.clone(), rows.into_parts().1))
            .during("read spilled rows in", self.folder.display())
    }
}
