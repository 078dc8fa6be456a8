//! The locations of nodes and ways, by id. What does not fit in memory goes to a temporary file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use super::pbf::Spot;

const PAGE_WORDS: usize = 512;
const PAGE_BYTES: usize = 8 * PAGE_WORDS;
/// An id and its value take a word each.
const PAIRS_A_PAGE: usize = PAGE_WORDS / 2;

/// Words that are only appended. Each page has one slot in memory, which it may share with others.
struct Words {
    slots: Vec<Slot>,
    most_slots: usize,
    length: usize,
    file: Option<File>,
}

struct Slot {
    page: usize,
    is_saved: bool,
    words: Box<[[u8; 8]; PAGE_WORDS]>,
}

impl Words {
    fn new(memory: u64) -> Self {
        Self {
            slots: Vec::new(),
            most_slots: (memory as usize / PAGE_BYTES).max(1),
            length: 0,
            file: None,
        }
    }

    fn push(&mut self, word: u64) -> io::Result<()> {
        let at = self.length;
        let slot = self.slot(at / PAGE_WORDS)?;
        (slot.words[at % PAGE_WORDS], slot.is_saved) = (word.to_ne_bytes(), false);
        self.length += 1;
        Ok(())
    }

    fn get(&mut self, at: usize) -> io::Result<u64> {
        Ok(u64::from_ne_bytes(self.slot(at / PAGE_WORDS)?.words[at % PAGE_WORDS]))
    }

    #[inline]
    fn slot(&mut self, page: usize) -> io::Result<&mut Slot> {
        let index = if page < self.most_slots { page } else { page % self.most_slots };
        if self.slots.get(index).is_none_or(|slot| slot.page != page) {
            self.swap_in(index, page)
                .map_err(|error| io::Error::other(format!("a temporary file failed: {error}")))?;
        }
        Ok(&mut self.slots[index])
    }

    fn swap_in(&mut self, index: usize, page: usize) -> io::Result<()> {
        let Some(slot) = self.slots.get_mut(index) else {
            self.slots.push(Slot { page, is_saved: false, words: Box::new([[0; 8]; PAGE_WORDS]) });
            return Ok(());
        };
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let file = self.file.insert(file);
        if !slot.is_saved {
            file.seek(SeekFrom::Start((slot.page * PAGE_BYTES) as u64))?;
            file.write_all(slot.words.as_flattened())?;
        }
        if page * PAGE_WORDS < self.length {
            file.seek(SeekFrom::Start((page * PAGE_BYTES) as u64))?;
            file.read_exact(slot.words.as_flattened_mut())?;
        }
        (slot.page, slot.is_saved) = (page, true);
        Ok(())
    }
}

/// A word for each id. Ids are added in order.
struct Index {
    pairs: Words,
    /// The first key of each page.
    firsts: Vec<u64>,
    /// The page of the last search. A way's nodes tend to lie together.
    latest: usize,
}

/// Sorted files have negative ids first, by their size.
pub(super) fn order_of(id: i64) -> u64 {
    if id > 0 { id as u64 | 1 << 63 } else { id.unsigned_abs() }
}

impl Index {
    fn new(memory: u64) -> Self {
        Self { pairs: Words::new(memory), firsts: Vec::new(), latest: 0 }
    }

    fn add(&mut self, id: i64, value: u64) -> io::Result<()> {
        self.firsts.extend(self.pairs.length.is_multiple_of(PAGE_WORDS).then(|| order_of(id)));
        self.pairs.push(order_of(id))?;
        self.pairs.push(value)
    }

    fn get(&mut self, id: i64) -> io::Result<Option<u64>> {
        let key = order_of(id);
        if !matches!(self.firsts.get(self.latest..), Some([first, next, ..]) if (*first..*next).contains(&key))
        {
            let Some(page) = self.firsts.partition_point(|&first| first <= key).checked_sub(1)
            else {
                return Ok(None);
            };
            self.latest = page;
        }
        let count = (self.pairs.length / 2 - self.latest * PAIRS_A_PAGE).min(PAIRS_A_PAGE);
        let pairs = &self.pairs.slot(self.latest)?.words.as_chunks::<2>().0[..count];
        let found = pairs.binary_search_by_key(&key, |[key, _]| u64::from_ne_bytes(*key));
        Ok(found.ok().map(|at| u64::from_ne_bytes(pairs[at][1])))
    }
}

pub(super) struct Store {
    nodes: Index,
    /// Where each way starts in `paths`.
    ways: Index,
    /// For each way, its count of nodes and then their locations.
    paths: Words,
}

fn pack([lon, lat]: Spot) -> u64 {
    u64::from(lon as u32) << 32 | u64::from(lat as u32)
}

fn unpack(word: u64) -> Spot {
    [(word >> 32) as i32, word as i32]
}

impl Store {
    /// Nodes are looked up the most, so they get most of the memory.
    pub(super) fn new(memory: u64) -> Self {
        Self {
            nodes: Index::new(memory / 4 * 3),
            ways: Index::new(memory / 16),
            paths: Words::new(memory / 16 * 3),
        }
    }

    pub(super) fn add_node(&mut self, id: i64, spot: Spot) -> io::Result<()> {
        self.nodes.add(id, pack(spot))
    }

    /// It is `None` if the input lacks one of them.
    pub(super) fn locate(&mut self, nodes: &[i64]) -> io::Result<Option<Vec<Spot>>> {
        nodes.iter().map(|&node| Ok(self.nodes.get(node)?.map(unpack))).collect()
    }

    pub(super) fn add_way(&mut self, id: i64, path: &[Spot]) -> io::Result<()> {
        self.ways.add(id, self.paths.length as u64)?;
        self.paths.push(path.len() as u64)?;
        path.iter().try_for_each(|&spot| self.paths.push(pack(spot)))
    }

    pub(super) fn way(&mut self, id: i64) -> io::Result<Option<Vec<Spot>>> {
        let Some(start) = self.ways.get(id)?.map(|start| start as usize) else { return Ok(None) };
        let count = self.paths.get(start)? as usize;
        (1..=count)
            .map(|step| self.paths.get(start + step).map(unpack))
            .collect::<io::Result<_>>()
            .map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_amount_of_memory_gives_the_same_answers() {
        for memory in [0, 40_000, 1 << 30] {
            let (mut store, mut rng) = (Store::new(memory), fastrand::Rng::with_seed(1));
            let spot = |id: i64| [id as i32 * 7, -(id as i32)];
            let ids = Vec::from_iter((1..300).map(|id| -id).chain((1..5000).map(|id| id * 3)));
            ids.iter().for_each(|&id| store.add_node(id, spot(id)).unwrap());
            let ways =
                Vec::from_iter((0..600).map(|_| {
                    Vec::from_iter((0..rng.usize(..9)).map(|_| ids[rng.usize(..ids.len())]))
                }));
            for (id, nodes) in (1..).zip(&ways) {
                let path = store.locate(nodes).unwrap().unwrap();
                store.add_way(2 * id, &path).unwrap();
                assert_eq!(store.locate(&[3, 4]).unwrap(), None);
                let earlier = rng.i64(1..=id);
                let expected = ways[earlier as usize - 1].iter().map(|&node| spot(node));
                assert_eq!(store.way(2 * earlier).unwrap(), Some(expected.collect()));
                assert_eq!(store.way(2 * earlier + 1).unwrap(), None);
            }
        }
    }
}
