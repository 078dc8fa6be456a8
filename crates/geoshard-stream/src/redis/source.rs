use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use redis::Value;

use super::Redis;
use super::entry::{self, Entry, after, parse_id};
use super::group::{Committed, Group};
use super::streams::{Block, Streams, has_restarted};
use crate::backend::{
    CommittedOffset, Cursor, Event, Position, Received, Recent, Source, Span, Unread,
};
use crate::error::Result;

/// A script holds the server up while it runs, so one stream's block stays small.
const BLOCK_BYTES: usize = 256 << 10;
/// One round trip reads at most this many streams, and about this many bytes.
const STREAMS_A_TRIP: usize = 128;
const TRIP_BYTES: usize = 4 << 20;
/// A migration may hold a partition at its first entry, and the rest of the block is then dropped.
const FIRST_TRIP_BYTES: usize = 256 << 10;
const LONGEST_REST: Duration = Duration::from_millis(250);

/// Reads blocks of the streams in turn, since a cluster takes no read of several.
pub(super) struct RedisSource {
    topic: Redis,
    /// The length and the start of the plan, when that was last found to fit the streams.
    plan_seen: Option<Vec<Value>>,
    streams: Streams,
    group: Option<Group>,
    readers: BTreeMap<u32, Reader>,
    turns: VecDeque<u32>,
    /// Come before `entries`.
    events: VecDeque<Event>,
    /// Of `partition`. They come before `blocks`.
    entries: VecDeque<Entry>,
    partition: u32,
    blocks: VecDeque<Block>,
    trip_bytes: usize,
    revoking: Vec<u32>,
    /// Where partitions were stopped, if that was with a true count.
    stopped: BTreeMap<u32, Position>,
    /// Every stream was just found empty. Asking again at once would slow a busy topic beside this one.
    rests_until: Option<Instant>,
}

struct Reader {
    position: Position,
    /// Whether `position` has the true count of entries before it.
    is_counted: bool,
    has_told_end: bool,
}

impl RedisSource {
    pub(super) fn new(topic: &Redis, streams: Vec<String>, group: Option<&str>) -> Result<Self> {
        Ok(Self {
            group: group.map(|name| Group::new(topic, name, streams.clone())).transpose()?,
            topic: topic.clone(),
            plan_seen: None,
            streams: Streams::new(topic, streams),
            readers: BTreeMap::new(),
            turns: VecDeque::new(),
            events: VecDeque::new(),
            entries: VecDeque::new(),
            partition: 0,
            blocks: VecDeque::new(),
            trip_bytes: FIRST_TRIP_BYTES,
            revoking: Vec::new(),
            stopped: BTreeMap::new(),
            rests_until: None,
        })
    }

    fn begin(&mut self, partition: u32, position: Position, is_counted: bool) {
        self.readers.insert(partition, Reader { position, is_counted, has_told_end: false });
        self.turns.push_back(partition);
        self.rests_until = None;
    }

    fn follow_group(&mut self) -> Result<()> {
        let Some(group) = &mut self.group else { return Ok(()) };
        group.release(&std::mem::take(&mut self.revoking))?;
        let Some(changes) = group.renew()? else { return Ok(()) };
        self.take_on(changes.gained)?;
        if !changes.lost.is_empty() {
            changes.lost.iter().try_for_each(|&partition| self.stop(partition))?;
            self.revoking.clone_from(&changes.lost);
            self.events.push_back(Event::Revoking(changes.lost));
        }
        Ok(())
    }

    fn take_on(&mut self, gained: Vec<(u32, Committed)>) -> Result<()> {
        let is_lost = |streams: &Streams, (partition, committed): &(u32, Committed)| {
            committed.reached.is_some_and(|known| has_restarted(known, &streams.seen(*partition)))
        };
        // Another member may have read on since this one last saw the streams.
        if gained.iter().any(|gain| is_lost(&self.streams, gain)) {
            self.streams.spans()?;
        }
        let (mut assigned, mut rewinds) = (Vec::new(), Vec::new());
        for gain in gained {
            let has_lost_commit = is_lost(&self.streams, &gain);
            let (partition, Committed { commit, is_counted, reached }) = gain;
            // With a committed offset that still holds, another member has dealt with it.
            let before = self.streams.take_restart(partition);
            let before = before.filter(|_| has_lost_commit || commit.is_none());
            if has_lost_commit || before.is_some() {
                let reached = reached.max(self.stopped.remove(&partition));
                self.begin(partition, reached.unwrap_or_default(), true);
                rewinds.extend(self.rewind(partition, before.unwrap_or_default()));
                assigned.push((partition, None));
            } else {
                let resume = commit.as_ref().map(CommittedOffset::resume).unwrap_or_default();
                self.begin(partition, resume, is_counted);
                assigned.push((partition, commit));
            }
        }
        self.events.extend([Event::Assigned(assigned)].into_iter().chain(rewinds));
        Ok(())
    }

    /// Goes to the start of a stream that has started again. `before` is what it held until then.
    fn rewind(&mut self, partition: u32, before: Span) -> Option<Event> {
        let (span, reader) = (self.streams.seen(partition), self.readers.get_mut(&partition)?);
        let unread = before.after(Some(reader.position.into())).count;
        *reader = Reader { position: span.first, is_counted: true, has_told_end: false };
        Some(Event::Rewound { partition, unread, span })
    }

    /// Fetches a block for each of the next turns, and says how many those were.
    fn fetch(&mut self, most: usize) -> Result<usize> {
        let count = most.min(STREAMS_A_TRIP);
        let turns = self.turns.iter().take(count);
        let starts = Vec::from_iter(turns.map(|turn| (*turn, self.readers[turn].position.cursor)));
        self.turns.rotate_left(count);
        let bytes = std::mem::replace(&mut self.trip_bytes, TRIP_BYTES);
        self.blocks = self.streams.read(&starts, BLOCK_BYTES.min(bytes / count))?.into();
        Ok(count)
    }

    fn open_block(&mut self, Block { partition, span, entries }: Block) {
        if let Some(before) = self.streams.take_restart(partition) {
            let rewound = self.rewind(partition, before);
            return self.events.extend(rewound);
        }
        let Some(reader) = self.readers.get_mut(&partition) else { return };
        let from = reader.position;
        // Counts show a trim, since the ids of entries that are gone are not kept.
        let to = if entries.is_empty() { span.end } else { span.first };
        if to.cursor >= from.cursor {
            if to.offset > from.offset && to.cursor > from.cursor && reader.is_counted {
                let count = to.offset - from.offset;
                self.events.push_back(Event::Trimmed { partition, count, to });
            }
            (reader.position, reader.is_counted) = (to, true);
        }
        if entries.is_empty() && (!reader.has_told_end || reader.position != from) {
            self.events.push_back(Event::AtEnd(partition, reader.position));
        }
        reader.has_told_end = entries.is_empty();
        (self.partition, self.entries) = (partition, entries.into());
    }

    fn next_event(&mut self, into: &mut Received) -> Option<Event> {
        while self.events.is_empty() && self.entries.is_empty() {
            let block = self.blocks.pop_front()?;
            self.open_block(block);
        }
        self.events.pop_front().or_else(|| {
            let (id, fields) = self.entries.pop_front()?;
            let (cursor, reader) = (parse_id(&id)?, self.readers.get_mut(&self.partition)?);
            into.partition = self.partition;
            into.before = Position { cursor, offset: reader.position.offset };
            into.after = Position { cursor: after(cursor), offset: reader.position.offset + 1 };
            reader.position = into.after;
            entry::receive(cursor, &fields, into);
            Some(Event::Message)
        })
    }

    fn committed(&self) -> Result<Vec<Committed>> {
        let none = || Ok(self.streams.names.iter().map(|_| Committed::none()).collect());
        self.group.as_ref().map_or_else(none, Group::committed)
    }
}

impl Source for RedisSource {
    fn poll(&mut self, wait: Duration, into: &mut Received) -> Result<Event> {
        if self.events.is_empty() {
            self.follow_group()?;
        }
        if let Some(event) = self.next_event(into) {
            return Ok(event);
        }
        let began = Instant::now();
        if wait.is_zero() && self.rests_until.is_some_and(|until| began < until) {
            return Ok(Event::Idle);
        }
        let mut unasked = self.turns.len();
        while unasked > 0 {
            unasked -= self.fetch(unasked)?;
            if let Some(event) = self.next_event(into) {
                return Ok(event);
            }
        }
        self.rests_until = Some(Instant::now() + LONGEST_REST.min(8 * began.elapsed()));
        std::thread::sleep(wait);
        Ok(Event::Idle)
    }

    /// A topic that is made again with as many partitions shows in its streams.
    fn check(&mut self) -> Result<()> {
        // The count of streams has only just come from the plan.
        let Some(before) = self.plan_seen.replace(Vec::new()) else { return Ok(()) };
        let (key, mut start) = (self.topic.key("plan"), redis::cmd("GETRANGE"));
        start.arg(&key).arg(0).arg(400);
        let seen = self.topic.run_all(&[redis::cmd("STRLEN").arg(&key).clone(), start])?;
        if seen != before
            && let Some(names) = self.topic.streams()?.filter(|names| *names != self.streams.names)
        {
            let (partitions, group) =
                (names.len() as u32, self.group.take().map(|group| group.name.clone()));
            *self = Self::new(&self.topic, names, group.as_deref())?;
            self.events.push_back(Event::Recreated { partitions });
        }
        self.plan_seen = Some(seen);
        Ok(())
    }

    fn start(&mut self, partition: u32) -> Result<()> {
        self.begin(partition, Position::default(), true);
        Ok(())
    }

    fn seek(&mut self, partition: u32, position: Position) -> Result<()> {
        let is_counted = self.stopped.remove(&partition).is_some();
        self.begin(partition, position, is_counted);
        Ok(())
    }

    fn resume(&mut self, partition: u32, position: Position) -> Result<()> {
        self.begin(partition, position, true);
        Ok(())
    }

    fn has_lost(&self, known: Position, now: &Span) -> bool {
        has_restarted(known, now)
    }

    fn stop(&mut self, partition: u32) -> Result<()> {
        let reader = self.readers.remove(&partition);
        self.stopped.extend(
            reader.filter(|reader| reader.is_counted).map(|reader| (partition, reader.position)),
        );
        self.turns.retain(|other| *other != partition);
        self.blocks.retain(|block| block.partition != partition);
        if self.partition == partition {
            self.entries.clear();
        }
        Ok(())
    }

    fn ends(&mut self) -> Result<Vec<Cursor>> {
        Ok(self.spans()?.iter().map(|span| span.end.cursor).collect())
    }

    fn spans(&mut self) -> Result<Vec<Span>> {
        self.streams.spans()
    }

    fn recent(&mut self, spans: &[Span], count: u64) -> Result<Recent> {
        Recent::by_walking(spans, count, |partition, from, most| {
            Ok(self.streams.back(partition, from.cursor, 0, most)?.map(|(count, cursor)| {
                (Position { cursor, offset: from.offset.saturating_sub(count) }, cursor >> 64)
            }))
        })
    }

    fn commits(&mut self) -> Result<Vec<Option<CommittedOffset>>> {
        Ok(self.committed()?.into_iter().map(|committed| committed.commit).collect())
    }

    /// Redis has no count for a committed offset that another client set, so its entries are counted here.
    fn unread(&mut self, spans: &[Span]) -> Result<Vec<Unread>> {
        let unread = |((partition, span), committed): ((u32, &Span), Committed)| {
            let mut unread = span.after(committed.commit);
            if !committed.is_counted && unread.cursor() > span.first.cursor {
                let mut before = span.end.cursor;
                unread.count = 0;
                while let Some((count, first)) =
                    self.streams.back(partition, before, unread.cursor(), 5000)?
                {
                    (unread.count, before) = (unread.count + count, first);
                }
            } else if !committed.is_counted {
                unread.count = span.count();
            }
            Ok(unread)
        };
        (0..).zip(spans).zip(self.committed()?).map(unread).collect()
    }

    fn commit(&mut self, commits: &[(u32, CommittedOffset)]) -> Result<bool> {
        self.group.as_ref().map_or(Ok(false), |group| group.commit(commits))
    }
}
