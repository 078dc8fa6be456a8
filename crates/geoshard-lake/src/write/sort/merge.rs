//! Walking several runs in key order.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use arrow_array::RecordBatch;

use super::chunk::{Chunk, ChunkStore};
use super::{Address, CHUNK_BYTES, CHUNK_ROWS, Key, gather};
use crate::error::Result;

struct Cursor<'a> {
    /// The current chunk, and those after it.
    chunks: &'a [Chunk],
    keys: Cow<'a, [Key]>,
    row: usize,
}

/// Calls `visit` with each key from `start` on, its run, its chunk and its row there, until that returns false.
fn walk<'a>(
    runs: Vec<&'a [Chunk]>,
    start: Key,
    store: &ChunkStore,
    mut visit: impl FnMut(Key, usize, &'a Chunk, usize) -> Result<bool>,
) -> Result<()> {
    let (mut cursors, mut heads) = (Vec::new(), BinaryHeap::new());
    for chunks in runs.into_iter().filter(|chunks| !chunks.is_empty()) {
        let keys = store.keys(&chunks[0])?;
        let row = keys.partition_point(|key| *key < start);
        heads.push(Reverse((keys[row], cursors.len())));
        cursors.push(Cursor { chunks, keys, row });
    }
    while let Some(mut head) = heads.peek_mut() {
        let Reverse((key, run)) = *head;
        let cursor = &mut cursors[run];
        if !visit(key, run, &cursor.chunks[0], cursor.row)? {
            break;
        }
        cursor.row += 1;
        if cursor.row == cursor.keys.len() {
            cursor.chunks = &cursor.chunks[1..];
            let Some(next) = cursor.chunks.first() else {
                PeekMut::pop(head);
                continue;
            };
            (cursor.keys, cursor.row) = (store.keys(next)?, 0);
        }
        head.0.0 = cursor.keys[cursor.row];
    }
    Ok(())
}

/// The first chunk of each run must reach the start of the range.
pub(super) fn for_each_key(
    runs: Vec<&[Chunk]>,
    range: &Range<Key>,
    store: &ChunkStore,
    mut visit: impl FnMut(Key),
) -> Result<()> {
    walk(runs, range.start, store, |key, _, _, _| {
        Ok((key < range.end).then(|| visit(key)).is_some())
    })
}

/// Merges runs into one in another store, holding about one chunk of each.
pub(super) fn into_one(
    runs: &[Vec<Chunk>],
    from: &ChunkStore,
    to: &ChunkStore,
) -> Result<Vec<Chunk>> {
    // The chunks in use, and each run's current one among them.
    let (mut open, mut current): (Vec<RecordBatch>, Vec<Option<usize>>) =
        (Vec::new(), vec![None; runs.len()]);
    let (mut merged, mut rows, mut bytes): (Vec<Chunk>, Vec<(Key, Address)>, u64) =
        (Vec::new(), Vec::new(), 0);
    let close = |open: &[RecordBatch], rows: &[(Key, Address)]| {
        to.put(
            rows.iter().map(|(key, _)| *key).collect(),
            gather(to.schema(), open, &Vec::from_iter(rows.iter().map(|(_, at)| *at)))?,
        )
    };
    walk(
        runs.iter().map(Vec::as_slice).collect(),
        Key::start_of(0),
        from,
        |key, run, chunk, row| {
            if row == 0 {
                current[run] = Some(open.len());
                open.push(from.rows(chunk)?);
            }
            rows.push((key, (current[run].unwrap_or(0), row)));
            bytes += u64::from(key.weight);
            if rows.len() == CHUNK_ROWS || bytes >= CHUNK_BYTES {
                merged.push(close(&open, &rows)?);
                (rows, bytes) = (Vec::new(), 0);
                let before = std::mem::take(&mut open);
                for index in current.iter_mut().flatten() {
                    open.push(before[*index].clone());
                    *index = open.len() - 1;
                }
            }
            Ok(true)
        },
    )?;
    merged.extend((!rows.is_empty()).then(|| close(&open, &rows)).transpose()?);
    Ok(merged)
}
