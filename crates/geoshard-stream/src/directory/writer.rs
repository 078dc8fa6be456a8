use std::fs::File;
use std::io::{self, Read, Seek, Write};

use geoshard_core::Plan;

use super::times::Marks;
use super::{Directory, drop_torn_tail, line};
use crate::TopicError;
use crate::backend::Sink;
use crate::error::{Result, Unreadable};
use crate::wire::Wire;

const QUEUE_BYTES: usize = 4 << 20;

/// Opens a partition's file only to append to it, so any number of partitions needs two handles.
pub(super) struct Writer {
    directory: Directory,
    id: u64,
    queues: Vec<Queue>,
    queued_bytes: usize,
    marks: Marks,
    _lock: File,
}

#[derive(Clone, Default)]
struct Queue {
    lines: Vec<u8>,
    /// Where each event ends in `lines`.
    event_ends: Vec<usize>,
    written_events: u64,
    needs_sync: bool,
}

impl Writer {
    pub(super) fn open(directory: Directory, plan: &Plan, lock: File) -> Result<Self> {
        let mut length = 0;
        for partition in 0..plan.partitions() {
            let mut start = Vec::new();
            with_file(&directory, partition, |file| {
                length += drop_torn_tail(file)?;
                file.rewind()?;
                file.take(4096).read_to_end(&mut start).map(drop)
            })?;
            if let Some(other) = line::plan_id(&start).filter(|id| *id != plan.id().as_str()) {
                return Err(Unreadable::PlanReplaced {
                    topic: directory.to_string(),
                    routed_by: other.to_string(),
                    stored: *plan.id(),
                }
                .into());
            }
        }
        // Every run that writes makes the topic longer. So this names the run without chance, and
        // delivery ids put the lines of all partitions in the order that they were sent.
        let id = length << 16 | u64::from_str_radix(&plan.id().as_str()[..4], 16).unwrap_or(0);
        let queues = vec![Queue::default(); plan.partitions() as usize];
        Ok(Self { directory, id, queues, queued_bytes: 0, marks: Marks::default(), _lock: lock })
    }
}

impl Queue {
    /// On failure, what was not written whole stays queued.
    fn write_to(&mut self, file: &mut File) -> io::Result<()> {
        let before = file.metadata()?.len();
        let outcome = file.write_all(&self.lines);
        let written = match outcome {
            Ok(()) => self.lines.len(),
            Err(_) => drop_torn_tail(file)?.saturating_sub(before) as usize,
        };
        let events = self.event_ends.partition_point(|&end| end <= written);
        self.written_events += events as u64;
        self.needs_sync = true;
        self.lines.drain(..written);
        self.event_ends.drain(..events);
        self.event_ends.iter_mut().for_each(|end| *end -= written);
        outcome
    }
}

fn with_file(
    directory: &Directory,
    partition: u32,
    act: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<()> {
    let path = directory.partition_path(partition);
    let file = File::options().read(true).append(true).open(&path);
    file.and_then(|mut file| act(&mut file)).map_err(TopicError::on("write to", &path))
}

impl Sink for Writer {
    fn send(&mut self, partition: u32, wire: &Wire<'_>, ends_event: bool) -> Result<()> {
        self.marks.note(|| wire.delivery());
        let queue = &mut self.queues[partition as usize];
        let before = queue.lines.len();
        line::write(partition, wire, &mut queue.lines);
        queue.event_ends.extend(ends_event.then_some(queue.lines.len()));
        self.queued_bytes += queue.lines.len() - before;
        if self.queued_bytes >= QUEUE_BYTES { self.push() } else { Ok(()) }
    }

    fn push(&mut self) -> Result<()> {
        let fair_share = 2 * QUEUE_BYTES / self.queues.len();
        for (partition, queue) in
            (0..).zip(&mut self.queues).filter(|(_, queue)| !queue.lines.is_empty())
        {
            with_file(&self.directory, partition, |file| queue.write_to(file))?;
            queue.lines.shrink_to(fair_share);
        }
        self.queued_bytes = 0;
        self.marks.save(&self.directory.0).map_err(TopicError::on("write to", &self.directory.0))
    }

    fn flush(&mut self) -> Result<()> {
        self.push()?;
        for (partition, queue) in (0..).zip(&mut self.queues).filter(|(_, queue)| queue.needs_sync)
        {
            with_file(&self.directory, partition, |file| file.sync_data())?;
            queue.needs_sync = false;
        }
        Ok(())
    }

    fn hand_over(&mut self) -> Result<()> {
        self.push()
    }

    fn acknowledged(&self) -> Vec<u64> {
        self.queues.iter().map(|queue| queue.written_events).collect()
    }

    fn producer_id(&self) -> Option<u64> {
        Some(self.id)
    }

    fn remove_if_empty(&mut self) -> Result<()> {
        self.push()?;
        let removed = self.directory.remove_if_empty(self.queues.len() as u32);
        removed.map_err(TopicError::on("remove", &self.directory.0))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // As with a BufWriter, only an explicit flush can report an error.
        let _ = self.push();
    }
}
