//! An external sort that is never merged: sorted runs, from which any range of keys can be loaded.

mod chunk;
mod gather;
mod merge;
mod order;

use std::ops::{Add, Range, Sub};
use std::path::Path;
use std::sync::Mutex;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use chunk::{Chunk, ChunkStore};
pub(super) use gather::gather;
use gather::{Address, gather_each, text_as_bytes};
pub(super) use order::order_by;

use super::options::Budget;
use super::workers::{self, lock};
use crate::error::Result;

/// The position of a row that has no place. It sorts after every cell.
pub(super) const NOWHERE: u64 = u64::MAX;

/// A chunk is the least that can be loaded. Smaller ones waste less of a load, and cost more each.
const CHUNK_ROWS: usize = 1024;
const CHUNK_BYTES: u64 = 128 << 10;

/// How many chunks are gathered together, and so are in memory before any can be spilled.
const CHUNKS_AT_ONCE: u64 = 64;

/// No two rows have the same key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) partition: u32,
    pub(super) position: u64,
    pub(super) ordinal: u64,
    /// The row's bytes. It never decides the order.
    pub(super) weight: u32,
}

impl Key {
    /// At or before every row of the partition.
    pub(super) fn start_of(partition: u32) -> Self {
        Self { partition, position: 0, ordinal: 0, weight: 0 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(super) struct Size {
    pub(super) rows: u64,
    pub(super) weight: u64,
}

impl Size {
    pub(super) fn of(key: &Key) -> Self {
        Self { rows: 1, weight: key.weight.into() }
    }

    /// The bytes that these rows take while they are clustered.
    pub(super) fn in_memory(self) -> u64 {
        self.weight + 64 * self.rows
    }
}

impl Add for Size {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { rows: self.rows + other.rows, weight: self.weight + other.weight }
    }
}

impl Sub for Size {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self { rows: self.rows - other.rows, weight: self.weight - other.weight }
    }
}

#[derive(Default)]
pub(super) struct Unsorted {
    batches: Vec<RecordBatch>,
    /// Each row's key, batch and index there.
    rows: Vec<(Key, u32, u32)>,
    batch_bytes: usize,
}

impl Unsorted {
    pub(super) fn push(&mut self, batch: RecordBatch, keys: Vec<Key>) {
        let index = self.batches.len() as u32;
        self.rows.extend(keys.into_iter().zip(0..).map(|(key, row)| (key, index, row)));
        self.batch_bytes += batch.get_array_memory_size();
        self.batches.push(batch);
    }

    pub(super) fn rows(&self) -> u64 {
        self.rows.len() as u64
    }

    pub(super) fn bytes(&self) -> u64 {
        (self.batch_bytes + size_of_val(&self.rows[..])) as u64
    }
}

pub(super) struct Runs {
    /// The columns of the rows that are added. Their chunks hold text as bytes.
    schema: SchemaRef,
    store: ChunkStore,
    budget: Budget,
    /// Runs and partition sizes, while threads are adding to them.
    growing: Mutex<(Vec<Vec<Chunk>>, Vec<Size>)>,
    runs: Vec<Vec<Chunk>>,
}

impl Runs {
    pub(super) fn new(schema: SchemaRef, budget: Budget, scratch: &Path) -> Self {
        Self {
            store: ChunkStore::new(text_as_bytes(&schema), budget.resident_bytes, scratch),
            schema,
            budget,
            growing: Mutex::default(),
            runs: Vec::new(),
        }
    }

    pub(super) fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub(super) fn add(&self, unsorted: Unsorted) -> Result<()> {
        let Unsorted { batches, rows, .. } = unsorted;
        let order = order_by(&rows, |(key, ..)| {
            (u128::from(key.partition) << 64 | u128::from(key.position), key.ordinal)
        });
        let (keys, addresses): (Vec<Key>, Vec<Address>) = order
            .map(|index| rows[index])
            .map(|(key, batch, row)| (key, (batch as usize, row as usize)))
            .unzip();
        drop(rows);
        let chunk_bytes = keys.iter().map(|key| key.weight.into()).fold(CHUNK_BYTES, u64::max);
        let at_once = (self.budget.block_bytes / 4 / chunk_bytes).clamp(1, CHUNKS_AT_ONCE);
        let mut run = Vec::new();
        for spans in chunk_spans(&keys).chunks(at_once as usize) {
            let lists = Vec::from_iter(spans.iter().map(|span| &addresses[span.clone()]));
            for (span, rows) in
                spans.iter().zip(gather_each(self.store.schema(), &batches, &lists)?)
            {
                run.push(self.store.put(keys[span.clone()].to_vec(), rows)?);
            }
        }
        let (runs, sizes) = &mut *lock(&self.growing);
        for keys in keys.chunk_by(|a, b| a.partition == b.partition) {
            let partition = keys[0].partition as usize;
            sizes.resize(sizes.len().max(partition + 1), Size::default());
            sizes[partition] = keys.iter().map(Size::of).fold(sizes[partition], Add::add);
        }
        runs.extend((!run.is_empty()).then_some(run));
        Ok(())
    }

    /// Ends the adding. A load reads a chunk of every run, so too many runs are first merged into fewer.
    pub(super) fn finish(&mut self) -> Result<()> {
        self.runs = std::mem::take(&mut lock(&self.growing).0);
        let most = (2 * self.budget.block_bytes / CHUNK_BYTES) as usize;
        // A merge holds a chunk of each of its runs, and a row that is larger than a chunk is one by itself.
        let heaviest = self.runs.iter().flatten().map(|chunk| chunk.first.weight.into());
        let at_once = (self.budget.block_bytes / heaviest.fold(CHUNK_BYTES, u64::max)).max(2);
        while self.runs.len() > most {
            let groups: Vec<&[Vec<Chunk>]> = self.runs.chunks(at_once as usize).collect();
            let store = self.store.another();
            let merged = workers::run(groups.len(), self.budget.workers, |group| {
                merge::into_one(groups[group], &self.store, &store)
            })?;
            (self.runs, self.store) = (merged, store);
        }
        Ok(())
    }

    /// The size of each partition, by its number.
    pub(super) fn sizes(&self) -> Vec<Size> {
        lock(&self.growing).1.clone()
    }

    /// Calls `visit` with every key of a range, in order.
    pub(super) fn for_each_key(&self, range: &Range<Key>, visit: impl FnMut(Key)) -> Result<()> {
        merge::for_each_key(
            self.runs.iter().map(|run| overlapping(run, range)).collect(),
            range,
            &self.store,
            visit,
        )
    }

    /// Calls `visit` with all the rows of a range, a batch at a time and in no particular order.
    /// Their text is bytes until they are gathered into the [`schema`](Self::schema).
    pub(super) fn load(
        &self,
        range: &Range<Key>,
        mut visit: impl FnMut(&[Key], RecordBatch),
    ) -> Result<()> {
        for chunk in self.runs.iter().flat_map(|run| overlapping(run, range)) {
            let keys = self.store.keys(chunk)?;
            let wanted = keys.partition_point(|key| *key < range.start)
                ..keys.partition_point(|key| *key < range.end);
            if wanted.len() == keys.len() {
                visit(&keys, self.store.rows(chunk)?);
            } else if !wanted.is_empty() && chunk.is_resident() {
                let rows = self.store.rows(chunk)?.slice(wanted.start, wanted.len());
                visit(&keys[wanted], rows);
            } else if !wanted.is_empty() {
                // A copy, since a slice would keep the whole chunk in memory.
                let addresses = Vec::from_iter(wanted.clone().map(|row| (0, row)));
                let rows = gather(self.store.schema(), &[self.store.rows(chunk)?], &addresses)?;
                visit(&keys[wanted], rows);
            }
        }
        Ok(())
    }
}

/// Cuts sorted rows into chunks.
fn chunk_spans(keys: &[Key]) -> Vec<Range<usize>> {
    let (mut spans, mut start) = (Vec::new(), 0);
    while start < keys.len() {
        let mut bytes = 0;
        let fits = |key: &&Key| {
            bytes += u64::from(key.weight);
            bytes <= CHUNK_BYTES
        };
        let end = start + keys[start..].iter().take(CHUNK_ROWS).take_while(fits).count().max(1);
        spans.push(start..end);
        start = end;
    }
    spans
}

fn overlapping<'a>(run: &'a [Chunk], range: &Range<Key>) -> &'a [Chunk] {
    let from_start = &run[run.partition_point(|chunk| chunk.last < range.start)..];
    &from_start[..from_start.partition_point(|chunk| chunk.first < range.end)]
}
