use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::{Chunk, refusal, slices};
use crate::geojson::Outline;
use crate::limits::MAX_RECORD_BYTES;
use crate::rejection::excerpt;
use crate::{Record, Rejection, RejectionKind};

/// A completed group is remembered for this long, unless as many later chunks have completed.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);
const REMEMBERED_CHUNKS: usize = 2_000_000;

/// About what holding a chunk costs beyond its bytes.
const BOOKKEEPING_BYTES: usize = 256;

/// Joins chunks that come in any order, and any number of times.
///
/// It is handed the time, as a duration since any fixed moment, and expires nothing by itself. `T`
/// says where a group's first chunk came from. A completed group is remembered for 10 minutes, or
/// until 2 million later chunks have been joined, and until then its chunks are dropped.
#[derive(Debug)]
pub struct Reassembler<T = ()> {
    open: HashMap<Arc<str>, Group<T>>,
    /// The open groups, by the count of arrivals when each last gained a chunk.
    by_arrival: BTreeMap<u64, Arc<str>>,
    arrivals: u64,
    held_bytes: usize,
    /// The checksum of each chunk.
    completed: HashMap<Arc<str>, Vec<u32>>,
    completed_at: VecDeque<(Duration, Arc<str>)>,
    remembered_chunks: usize,
}

#[derive(Debug)]
struct Group<T> {
    origin: T,
    total: u32,
    arrival: (u64, Duration),
    held: BTreeMap<u32, Held>,
}

#[derive(Debug)]
struct Held {
    text: String,
    body_start: usize,
    bare: bool,
}

/// Chunks that did not become a record.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Unfinished<T = ()> {
    /// Where the first of them came from.
    pub origin: T,
    /// Why. For a group that was given up, it names the missing indices.
    pub rejection: Rejection,
    /// The chunks, as they came.
    pub fragments: Vec<String>,
}

impl<T> Default for Reassembler<T> {
    fn default() -> Self {
        Self {
            open: HashMap::new(),
            by_arrival: BTreeMap::new(),
            arrivals: 0,
            held_bytes: 0,
            completed: HashMap::new(),
            completed_at: VecDeque::new(),
            remembered_chunks: 0,
        }
    }
}

impl<T> Reassembler<T> {
    /// As [`add_bytes`](Self::add_bytes), for records that are text.
    ///
    /// # Errors
    /// The same.
    pub fn add(
        &mut self,
        chunk: &Chunk<'_>,
        origin: T,
        now: Duration,
    ) -> Result<Option<String>, Unfinished<T>> {
        let text = |whole| {
            String::from_utf8(whole)
                .unwrap_or_else(|other| String::from_utf8_lossy(other.as_bytes()).into())
        };
        Ok(self.add_bytes(chunk, origin, now)?.map(text))
    }

    /// Takes a chunk, and gives the record if that completes it.
    ///
    /// # Errors
    /// The chunk alone, if it contradicts an earlier one. All the group's chunks, if the whole does
    /// not pass validation.
    pub fn add_bytes(
        &mut self,
        chunk: &Chunk<'_>,
        origin: T,
        now: Duration,
    ) -> Result<Option<Vec<u8>>, Unfinished<T>> {
        self.forget(now);
        let text = || chunk.text.to_owned();
        match self.is_new(chunk) {
            Ok(true) => {}
            Ok(false) => return Ok(None),
            Err(rejection) => {
                return Err(Unfinished { origin, rejection, fragments: vec![text()] });
            }
        }
        let id: Arc<str> = chunk.group().into();
        self.arrivals += 1;
        let (total, arrival) = (chunk.total(), (self.arrivals, now));
        let new = || Group { origin, total, arrival, held: BTreeMap::new() };
        let group = self.open.entry(id.clone()).or_insert_with(new);
        self.by_arrival.remove(&std::mem::replace(&mut group.arrival, arrival).0);
        self.by_arrival.insert(arrival.0, id.clone());
        let body_start = chunk.text.len() - chunk.body_length;
        group.held.insert(chunk.index(), Held { text: text(), body_start, bare: chunk.label.bare });
        self.held_bytes += chunk.text.len() + BOOKKEEPING_BYTES;

        let is_complete = group.held.len() == total as usize;
        let Some(group) = is_complete.then(|| self.remove(&id)).flatten() else { return Ok(None) };
        let sums = group.held.values().map(|held| crc32fast::hash(held.text.as_bytes()));
        self.completed.insert(id.clone(), sums.collect());
        self.remembered_chunks += total as usize;
        self.completed_at.push_back((now, id.clone()));
        let whole = match chunk.label.crc32 {
            Some(crc32) => slices::join(group.held.values().map(|held| &*held.text), crc32),
            None => group
                .join()
                .and_then(|whole| Record::parse(whole.as_bytes()).map(drop).map(|()| whole.into())),
        };
        match whole {
            Ok(whole) => Ok(Some(whole)),
            Err(fault) => {
                let reason = format!("the whole of group {}: {fault}", excerpt(&id));
                Err(group.unfinished(Rejection::new(fault.kind(), reason)))
            }
        }
    }

    /// Each open group's id and origin, and when it last gained a chunk. The stalest comes first.
    pub fn open_groups(&self) -> impl ExactSizeIterator<Item = (&str, &T, Duration)> {
        self.by_arrival.values().map(|id| (&**id, &self.open[id].origin, self.open[id].arrival.1))
    }

    /// Whether it holds some of this group's chunks.
    pub fn is_open(&self, group: &str) -> bool {
        self.open.contains_key(group)
    }

    /// About the memory that the open groups take.
    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// Gives up an open group. The message says that it `ended`, as in "expired".
    pub fn give_up(&mut self, group: &str, ended: &str) -> Option<Unfinished<T>> {
        let found = self.remove(group)?;
        let reason = format!(
            "group {} {ended} with {} of {} chunks; missing indices: {}",
            excerpt(group),
            found.held.len(),
            found.total,
            found.missing()
        );
        Some(found.unfinished(Rejection::new(RejectionKind::Expired, reason)))
    }

    fn is_new(&self, chunk: &Chunk<'_>) -> Result<bool, Rejection> {
        let index = chunk.index();
        let (total, same) = match (self.open.get(chunk.group()), self.completed.get(chunk.group()))
        {
            (Some(group), _) => {
                (group.total, group.held.get(&index).map(|held| held.text == chunk.text))
            }
            (_, Some(sums)) => {
                let same = sums
                    .get(index as usize)
                    .map(|sum| *sum == crc32fast::hash(chunk.text.as_bytes()));
                (sums.len() as u32, same)
            }
            _ => return Ok(true),
        };
        let fault = match same {
            _ if total != chunk.total() => {
                format!("changes its total from {total} to {}", chunk.total())
            }
            Some(false) => format!("has two contents for index {index}"),
            _ => return Ok(same.is_none()),
        };
        Err(refusal(format!("group {} {fault}", excerpt(chunk.group()))))
    }

    fn remove(&mut self, id: &str) -> Option<Group<T>> {
        let group = self.open.remove(id)?;
        self.by_arrival.remove(&group.arrival.0);
        self.held_bytes -= group.bytes() + group.held.len() * BOOKKEEPING_BYTES;
        Some(group)
    }

    fn forget(&mut self, now: Duration) {
        while let Some((_, id)) = self.completed_at.pop_front_if(|(at, _)| {
            now.saturating_sub(*at) > REMEMBERED_FOR || self.remembered_chunks > REMEMBERED_CHUNKS
        }) {
            self.remembered_chunks -= self.completed.remove(&id).map_or(0, |sums| sums.len());
        }
    }
}

impl<T> Group<T> {
    fn bytes(&self) -> usize {
        self.held.values().map(|held| held.text.len()).sum()
    }

    fn join(&self) -> Result<String, Rejection> {
        let (mut frame, mut runs) = (None, Vec::new());
        for (index, held) in &self.held {
            let outline = Outline::of(&held.text)?.filter(|outline| outline.count() > 0);
            let outline = outline.ok_or_else(|| refusal(format!("chunk {index} has no parts")))?;
            let span = outline.span(0..outline.count());
            let own = (&held.text[held.body_start..span.start], &held.text[span.end..]);
            if !held.bare && *frame.get_or_insert(own) != own {
                return Err(refusal(format!("chunk {index} has other properties than the rest")));
            }
            runs.push(&held.text[span]);
        }
        let (opening, closing) = frame.ok_or_else(|| refusal("every chunk is bare".to_owned()))?;
        let mut whole = String::with_capacity(self.bytes().min(MAX_RECORD_BYTES));
        whole.extend(["{", opening]);
        whole.extend(runs.into_iter().flat_map(|run| [",", run]).skip(1));
        whole.push_str(closing);
        Ok(whole)
    }

    /// As in "1, 4-9".
    fn missing(&self) -> String {
        const SHOWN: usize = 200;
        let (mut gaps, mut from) = (Vec::new(), 0);
        for present in self.held.keys().copied().chain([self.total]) {
            match present - from {
                0..4 => gaps.extend((from..present).map(|index| index.to_string())),
                _ => gaps.push(format!("{from}-{}", present - 1)),
            }
            from = present + 1;
        }
        let more = if gaps.len() > SHOWN { " and more" } else { "" };
        gaps[..gaps.len().min(SHOWN)].join(", ") + more
    }

    fn unfinished(self, rejection: Rejection) -> Unfinished<T> {
        let fragments = self.held.into_values().map(|held| held.text).collect();
        Unfinished { origin: self.origin, rejection, fragments }
    }
}
