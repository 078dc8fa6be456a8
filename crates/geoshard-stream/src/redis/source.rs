use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::entry::{self, Entry, after, parse_id, spell_id};
use super::group::{Found, Group};
use super::{Redis, Server, script};
use crate::backend::{Cursor, Event, Place, Position, Received, Recent, Source, Span, Unread};
use crate::error::Result;

const BLOCK_BYTES: usize = 256 << 10;

/// What `read.lua` gives.
type Block = (u64, u64, String, String, Vec<Entry>);

/// Reads a block of each stream in turn, since a cluster takes no read of several.
pub(super) struct RedisSource {
    server: Server,
    streams: Vec<String>,
    group: Option<Group>,
    readers: BTreeMap<u32, Reader>,
    turns: VecDeque<u32>,
    /// Come before `entries`.
    events: VecDeque<Event>,
    /// Of the partition that had the last turn.
    entries: VecDeque<Entry>,
    partition: u32,
    revoking: Vec<u32>,
    /// Partitions that were stopped with a true count.
    counted: BTreeSet<u32>,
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
            server: Server::new(topic),
            group: group.map(|name| Group::new(topic, name, streams.clone())).transpose()?,
            streams,
            readers: BTreeMap::new(),
            turns: VecDeque::new(),
            events: VecDeque::new(),
            entries: VecDeque::new(),
            partition: 0,
            revoking: Vec::new(),
            counted: BTreeSet::new(),
        })
    }

    fn begin(&mut self, partition: u32, position: Position, is_counted: bool) {
        self.readers.insert(partition, Reader { position, is_counted, has_told_end: false });
        self.turns.push_back(partition);
    }

    fn follow_group(&mut self) -> Result<()> {
        let Some(group) = &mut self.group else { return Ok(()) };
        self.revoking.drain(..).try_for_each(|partition| group.release(partition))?;
        let Some(changes) = group.renew()? else { return Ok(()) };
        let mut assigned = Vec::new();
        for (partition, (place, is_counted)) in changes.gained {
            self.begin(
                partition,
                place.as_ref().map(Place::resume).unwrap_or_default(),
                is_counted,
            );
            assigned.push((partition, place));
        }
        self.events.push_back(Event::Assigned(assigned));
        if !changes.lost.is_empty() {
            changes.lost.iter().try_for_each(|&partition| self.stop(partition))?;
            self.revoking.clone_from(&changes.lost);
            self.events.push_back(Event::Revoking(changes.lost));
        }
        Ok(())
    }

    fn read(&mut self, partition: u32, from: Cursor, bytes: usize) -> Result<Block> {
        let mut command = script(include_str!("read.lua"), &[&self.streams[partition as usize]]);
        self.server.run(command.arg(spell_id(from)).arg(bytes))
    }

    /// The count of at most `most` entries from `floor` up to `before`, and the first one's id.
    fn back(
        &mut self,
        partition: u32,
        before: Cursor,
        floor: Cursor,
        most: u64,
    ) -> Result<Option<(u64, Cursor)>> {
        let mut command = script(include_str!("back.lua"), &[&self.streams[partition as usize]]);
        command.arg(spell_id(before.saturating_sub(1))).arg(spell_id(floor)).arg(most);
        let (count, first): (u64, String) = self.server.run(&command)?;
        Ok(parse_id(&first).filter(|_| count > 0).map(|first| (count, first)))
    }

    fn look(&mut self, partition: u32) -> Result<Found> {
        self.group.as_mut().map_or(Ok((None, true)), |group| group.look(partition))
    }

    fn take_turn(&mut self, partition: u32) -> Result<()> {
        let from = self.readers[&partition].position;
        let (added, length, first, last, entries) =
            self.read(partition, from.cursor, BLOCK_BYTES)?;
        let Some(reader) = self.readers.get_mut(&partition) else { return Ok(()) };
        let end = after(parse_id(&last).unwrap_or(0));
        // Counts show a trim, since the ids of entries that are gone are not kept.
        let gone_to = match parse_id(&first) {
            _ if entries.is_empty() => Some(Position { cursor: end, offset: added }),
            Some(cursor) if cursor >= from.cursor => {
                Some(Position { cursor, offset: added - length })
            }
            _ => None,
        };
        if let Some(to) = gone_to.filter(|to| to.cursor >= from.cursor) {
            if to.offset > from.offset && to.cursor > from.cursor && reader.is_counted {
                self.events.push_back(Event::Trimmed {
                    partition,
                    count: to.offset - from.offset,
                    to,
                });
            }
            (reader.position, reader.is_counted) = (to, true);
        }
        if entries.is_empty() && (!reader.has_told_end || reader.position != from) {
            self.events.push_back(Event::AtEnd(partition, reader.position));
        }
        reader.has_told_end = entries.is_empty();
        (self.partition, self.entries) = (partition, entries.into());
        Ok(())
    }

    fn next_event(&mut self, into: &mut Received) -> Option<Event> {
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
}

impl Source for RedisSource {
    fn poll(&mut self, wait: Duration, into: &mut Received) -> Result<Event> {
        if self.events.is_empty() {
            self.follow_group()?;
        }
        for _ in 0..self.turns.len() {
            if let Some(event) = self.next_event(into) {
                return Ok(event);
            }
            self.turns.rotate_left(1);
            self.take_turn(self.turns[self.turns.len() - 1])?;
        }
        Ok(self.next_event(into).unwrap_or_else(|| {
            std::thread::sleep(wait);
            Event::Idle
        }))
    }

    fn start(&mut self, partition: u32) -> Result<()> {
        self.begin(partition, Position::default(), true);
        Ok(())
    }

    fn seek(&mut self, partition: u32, position: Position) -> Result<()> {
        let is_counted = self.counted.remove(&partition);
        self.begin(partition, position, is_counted);
        Ok(())
    }

    fn stop(&mut self, partition: u32) -> Result<()> {
        let reader = self.readers.remove(&partition);
        self.counted.extend(reader.filter(|reader| reader.is_counted).map(|_| partition));
        self.turns.retain(|other| *other != partition);
        if self.partition == partition {
            self.entries.clear();
        }
        Ok(())
    }

    fn ends(&mut self) -> Result<Vec<Cursor>> {
        Ok(self.spans()?.iter().map(|span| span.end.cursor).collect())
    }

    fn spans(&mut self) -> Result<Vec<Span>> {
        let partitions = 0..self.streams.len() as u32;
        let span = |partition| {
            let (added, length, first, last, _) = self.read(partition, 0, 0)?;
            let end = Position { cursor: after(parse_id(&last).unwrap_or(0)), offset: added };
            let cursor = parse_id(&first).filter(|_| length > 0).unwrap_or(end.cursor);
            Ok(Span { first: Position { cursor, offset: added.saturating_sub(length) }, end })
        };
        partitions.map(span).collect()
    }

    fn recent(&mut self, spans: &[Span], count: u64) -> Result<Recent> {
        Recent::by_walking(spans, count, |partition, from, most| {
            Ok(self.back(partition, from.cursor, 0, most)?.map(|(count, cursor)| {
                (Position { cursor, offset: from.offset.saturating_sub(count) }, cursor >> 64)
            }))
        })
    }

    fn places(&mut self) -> Result<Vec<Option<Place>>> {
        (0..self.streams.len() as u32).map(|partition| Ok(self.look(partition)?.0)).collect()
    }

    /// Redis has no count for a place that another client set, so its entries are counted here.
    fn unread(&mut self, spans: &[Span]) -> Result<Vec<Unread>> {
        let unread = |(partition, span): (u32, &Span)| {
            let (place, is_counted) = self.look(partition)?;
            let mut unread = span.after(place);
            if !is_counted && unread.cursor() > span.first.cursor {
                let mut before = span.end.cursor;
                unread.count = 0;
                while let Some((count, first)) =
                    self.back(partition, before, unread.cursor(), 5000)?
                {
                    (unread.count, before) = (unread.count + count, first);
                }
            } else if !is_counted {
                unread.count = span.count();
            }
            Ok(unread)
        };
        (0..).zip(spans).map(unread).collect()
    }

    fn commit(&mut self, places: &[(u32, Place)]) -> Result<bool> {
        let Some(group) = &mut self.group else { return Ok(false) };
        places
            .iter()
            .try_fold(true, |all, (partition, place)| Ok(group.commit(*partition, place)? & all))
    }
}
