use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::time::{Duration, SystemTime};

use super::group::Group;
use super::{Directory, line, tail, whole_length};
use crate::TopicError;
use crate::backend::{
    Backend, CommittedOffset, Cursor, Event, Position, Received, Recent, Source, Span, Stamp,
};
use crate::error::Result;

const BLOCK_BYTES: u64 = 256 << 10;

/// Reads a block of each partition in turn, and keeps no file open.
pub(super) struct Reader {
    directory: Directory,
    partitions: u32,
    group: Option<Group>,
    /// Whether lines are envelopes, and not bare values.
    enveloped: bool,
    positions: BTreeMap<u32, Position>,
    turns: VecDeque<u32>,
    /// Whole lines of the partition whose turn it is.
    block: io::Cursor<Vec<u8>>,
    partition: u32,
    /// How far each partition's lines have been counted.
    counted: Vec<Position>,
    /// When the topic was created. It is set by the first [`check`](Source::check).
    created: Option<SystemTime>,
    events: VecDeque<Event>,
}

impl Reader {
    pub(super) fn new(
        directory: Directory,
        partitions: u32,
        group: Option<Group>,
        enveloped: bool,
    ) -> Self {
        let (positions, turns, block, counted) = Default::default();
        Self {
            directory,
            partitions,
            group,
            enveloped,
            positions,
            turns,
            block,
            partition: 0,
            counted,
            created: None,
            events: VecDeque::new(),
        }
    }

    fn next_line(&mut self, into: &mut Received) -> Option<Event> {
        let position = self.positions.get_mut(&self.partition)?;
        let rest = self.block.fill_buf().ok()?;
        let length = memchr::memchr(b'\n', rest)?;
        (into.partition, into.before) = (self.partition, *position);
        position.cursor += length as Cursor + 1;
        position.offset += 1;
        into.after = *position;
        let read = match self.enveloped {
            true => line::read(&rest[..length], into),
            false => {
                into.wire.reset(None, &rest[..length]);
                Ok(())
            }
        };
        self.block.consume(length + 1);
        Some(read.map_or_else(Event::Damaged, |()| Event::Message))
    }

    fn read_block(&mut self, partition: u32, from: u64) -> io::Result<()> {
        let path = self.directory.partition_path(partition);
        self.partition = partition;
        self.block.set_position(0);
        let block = self.block.get_mut();
        block.clear();
        if path.metadata()?.len() == from {
            return Ok(());
        }
        let mut file = File::open(&path)?;
        // What follows the last newline may be replaced at any moment, so it is never read.
        let Some(left) = whole_length(&mut file)?.checked_sub(from) else {
            return self.rewind(partition);
        };
        file.seek(SeekFrom::Start(from))?;
        let mut rest = file.take(left);
        rest.by_ref().take(BLOCK_BYTES).read_to_end(block)?;
        if block.last().is_some_and(|&last| last != b'\n') {
            BufReader::new(rest).read_until(b'\n', block)?;
        }
        Ok(())
    }

    /// Reads a partition again that was cut short, as by a power cut or an older backup.
    fn rewind(&mut self, partition: u32) -> io::Result<()> {
        let first = Position::default();
        let end = tail::count_on(&self.directory.partition_path(partition), first)?;
        self.positions.insert(partition, first);
        self.events.push_back(Event::Rewound { partition, unread: 0, span: Span { first, end } });
        Ok(())
    }

    fn is_same_topic(&mut self) -> Result<bool> {
        self.created.map_or(Ok(()), |_| self.check())?;
        Ok(!matches!(self.events.front(), Some(Event::Recreated { .. })))
    }

    fn join(&mut self) -> Result<Option<Event>> {
        let Some(group) = self.group.as_mut().filter(|group| !group.is_owner()) else {
            return Ok(None);
        };
        if !group.try_to_own()? {
            return Ok(None);
        }
        let mut commits: Vec<_> = (0..).zip(self.commits()?).collect();
        for ((partition, commit), end) in commits.iter_mut().zip(self.ends()?) {
            self.seek(
                *partition,
                commit.as_ref().map(CommittedOffset::resume).unwrap_or_default(),
            )?;
            if commit.take_if(|commit| commit.next.cursor > end).is_some() {
                let path = self.directory.partition_path(*partition);
                self.rewind(*partition).map_err(TopicError::on("read", &path))?;
            }
        }
        Ok(Some(Event::Assigned(commits)))
    }
}

impl Source for Reader {
    fn poll(&mut self, wait: Duration, into: &mut Received) -> Result<Event> {
        if let Some(event) = self.events.pop_front().or_else(|| self.next_line(into)) {
            return Ok(event);
        }
        if !self.is_same_topic()? {
            return Ok(self.events.pop_front().unwrap_or(Event::Idle));
        }
        if let Some(assigned) = self.join()? {
            return Ok(assigned);
        }
        for _ in 0..self.turns.len() {
            let partition = self.turns[0];
            self.turns.rotate_left(1);
            let found = self.read_block(partition, self.positions[&partition].cursor as u64);
            found.map_err(TopicError::on("read", &self.directory.partition_path(partition)))?;
            if let Some(event) = self.events.pop_front().or_else(|| self.next_line(into)) {
                return Ok(event);
            }
        }
        std::thread::sleep(wait);
        Ok(Event::Idle)
    }

    fn start(&mut self, partition: u32) -> Result<()> {
        self.seek(partition, Position::default())
    }

    fn seek(&mut self, partition: u32, position: Position) -> Result<()> {
        self.positions.insert(partition, position);
        self.turns.push_back(partition);
        Ok(())
    }

    fn stop(&mut self, partition: u32) -> Result<()> {
        self.positions.remove(&partition);
        if self.partition == partition {
            self.block.get_mut().clear();
        }
        self.turns.retain(|other| *other != partition);
        Ok(())
    }

    fn ends(&mut self) -> Result<Vec<Cursor>> {
        let end = |partition| {
            let path = self.directory.partition_path(partition);
            let end = File::open(&path).and_then(|mut file| whole_length(&mut file));
            end.map(Cursor::from).map_err(TopicError::on("read", &path))
        };
        (0..self.partitions).map(end).collect()
    }

    fn commits(&mut self) -> Result<Vec<Option<CommittedOffset>>> {
        let mut commits = self.group.as_ref().map(Group::commits).transpose()?.unwrap_or_default();
        Ok((0..self.partitions).map(|partition| commits.remove(&partition)).collect())
    }

    fn commit(&mut self, commits: &[(u32, CommittedOffset)]) -> Result<bool> {
        let is_same = self.is_same_topic()?;
        let group = self.group.as_ref().filter(|_| is_same);
        group.map_or(Ok(false), |group| group.commit(commits).map(|()| true))
    }

    fn check(&mut self) -> Result<()> {
        let Some(created) = self.directory.created() else { return Ok(()) };
        if self.created.replace(created).is_some_and(|before| before != created)
            && let Some(partitions) = self.directory.partitions()?
        {
            let group = self.group.take().map(Group::released);
            *self = Self::new(self.directory.clone(), partitions, group, self.enveloped);
            self.created = Some(created);
            self.events.push_back(Event::Recreated { partitions });
        }
        Ok(())
    }

    fn has_retention(&self) -> bool {
        false
    }

    fn spans(&mut self) -> Result<Vec<Span>> {
        self.counted.resize(self.partitions as usize, Position::default());
        for (partition, end) in (0..).zip(&mut self.counted) {
            let path = self.directory.partition_path(partition);
            *end = tail::count_on(&path, *end).map_err(TopicError::on("read", &path))?;
        }
        Ok(self.counted.iter().map(|&end| Span { first: Position::default(), end }).collect())
    }

    fn recent(&mut self, spans: &[Span], count: u64) -> Result<Recent> {
        let mut first = Received::default();
        Recent::by_walking(spans, count, |partition, from, most| {
            let path = self.directory.partition_path(partition);
            let found =
                tail::step_back(&path, from, most).map_err(TopicError::on("read", &path))?;
            Ok(found.map(|(position, text)| {
                let stamp = line::read(&text, &mut first).ok().and_then(|()| self.stamp(&first));
                (position, stamp.unwrap_or(0))
            }))
        })
    }

    fn stamp(&self, received: &Received) -> Option<Stamp> {
        let (run, sequence) = received.wire.borrow().delivery()?;
        Some(Stamp::from(run) << 64 | Stamp::from(sequence))
    }

    fn stamp_at(&self, time_ms: u64) -> Result<Option<Stamp>> {
        super::times::stamp_at(&self.directory.0, time_ms)
            .map_err(TopicError::on("read", &self.directory.0))
    }

    fn has_times(&self) -> bool {
        false
    }

    fn last_written(&self, partition: u32) -> Option<SystemTime> {
        self.directory.partition_path(partition).metadata().ok()?.modified().ok()
    }
}
