//! A sorted list in chunks, so that an insertion moves few items however long the list is.

const LONGEST_CHUNK: usize = 64;

/// A gap in the list. It is valid until the next insertion or removal.
#[derive(Clone, Copy)]
pub(super) struct Gap {
    chunk: usize,
    index: usize,
}

/// No chunk is empty, unless it is the only one.
pub(super) struct Order<T> {
    chunks: Vec<Vec<T>>,
}

impl<T> Order<T> {
    pub(super) fn new() -> Self {
        Self { chunks: vec![Vec::new()] }
    }

    /// The gap after all the items that are `below`.
    #[inline]
    pub(super) fn find(&self, below: impl Fn(&T) -> bool) -> Gap {
        let all_but_last = &self.chunks[..self.chunks.len() - 1];
        let chunk = all_but_last.partition_point(|items| items.last().is_some_and(&below));
        Gap { chunk, index: self.chunks[chunk].partition_point(below) }
    }

    #[inline]
    pub(super) fn before(&self, gap: Gap) -> Option<&T> {
        match gap.index {
            0 => self.chunks[gap.chunk.checked_sub(1)?].last(),
            index => self.chunks[gap.chunk].get(index - 1),
        }
    }

    /// The item after the gap, or with `skip` 1, the item after that.
    #[inline]
    pub(super) fn after(&self, gap: Gap, skip: usize) -> Option<&T> {
        let items = &self.chunks[gap.chunk];
        items.get(gap.index + skip).or_else(|| {
            self.chunks[gap.chunk + 1..].iter().flatten().nth(gap.index + skip - items.len())
        })
    }

    /// Overwrites the item after a gap that `find` gave.
    #[inline]
    pub(super) fn replace(&mut self, gap: Gap, item: T) {
        self.chunks[gap.chunk][gap.index] = item;
    }

    /// Takes the item after the gap, which must exist, and keeps the gap valid.
    pub(super) fn remove(&mut self, gap: &mut Gap) -> T {
        if gap.index == self.chunks[gap.chunk].len() {
            *gap = Gap { chunk: gap.chunk + 1, index: 0 };
        }
        let item = self.chunks[gap.chunk].remove(gap.index);
        if self.chunks[gap.chunk].is_empty() && self.chunks.len() > 1 {
            self.chunks.remove(gap.chunk);
            if gap.chunk == self.chunks.len() {
                *gap = Gap { chunk: gap.chunk - 1, index: self.chunks[gap.chunk - 1].len() };
            }
        }
        item
    }

    /// Puts an item into the gap, and moves the gap past it.
    pub(super) fn insert(&mut self, gap: &mut Gap, item: T) {
        let items = &mut self.chunks[gap.chunk];
        items.insert(gap.index, item);
        gap.index += 1;
        if items.len() > LONGEST_CHUNK {
            let half = LONGEST_CHUNK / 2;
            let upper = items.split_off(half);
            self.chunks.insert(gap.chunk + 1, upper);
            if gap.index > half {
                *gap = Gap { chunk: gap.chunk + 1, index: gap.index - half };
            }
        }
    }
}
