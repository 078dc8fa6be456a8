use std::fs::File;
use std::io::{self, Read, Seek, Write};

use geoshard_core::Plan;

use super::{Directory, whole_length};
use crate::envelope::plan_id_of;
use crate::topic::Sink;
use crate::{Envelopes, TopicError};

const QUEUE_BYTES: usize = 4 << 20;

/// Opens a partition's file only to append to it, so any number of partitions needs two handles.
pub(super) struct Writer {
    directory: Directory,
    queues: Vec<Vec<u8>>,
    queued_bytes: usize,
    acknowledged: Vec<u64>,
    _lock: File,
}

impl Writer {
    pub(super) fn open(directory: Directory, plan: &Plan, lock: File) -> Result<Self, TopicError> {
        let partitions = plan.partitions();
        let count = partitions as usize;
        let writer = Self {
            directory,
            queues: vec![Vec::new(); count],
            queued_bytes: 0,
            acknowledged: vec![0; count],
            _lock: lock,
        };
        for partition in 0..partitions {
            let mut start = Vec::new();
            writer.with_file(partition, |file| {
                drop_torn_tail(file)?;
                file.rewind()?;
                file.take(4096).read_to_end(&mut start).map(drop)
            })?;
            if let Some(other) = plan_id_of(&start).filter(|id| *id != plan.id().as_str()) {
                return Err(TopicError::Unreadable(format!(
                    "{} holds records of plan {other}, but its plan.json is plan {}: put the first one back",
                    writer.directory,
                    plan.id()
                )));
            }
        }
        Ok(writer)
    }

    fn with_file(
        &self,
        partition: u32,
        act: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<(), TopicError> {
        let path = self.directory.partition_path(partition);
        let file = File::options().read(true).append(true).open(&path);
        file.and_then(|mut file| act(&mut file)).map_err(TopicError::on("write to", &path))
    }

    /// Writes a partition's queue. On failure, what was not written whole stays queued.
    fn write_queue(&mut self, partition: usize) -> Result<(), TopicError> {
        let queue = &self.queues[partition];
        let mut written = 0;
        let outcome = self.with_file(partition as u32, |file| {
            let before = file.metadata()?.len();
            let outcome = file.write_all(queue);
            written = if outcome.is_ok() {
                queue.len()
            } else {
                drop_torn_tail(file)?.saturating_sub(before) as usize
            };
            outcome
        });
        self.acknowledged[partition] +=
            memchr::memchr_iter(b'\n', &queue[..written]).count() as u64;
        self.queued_bytes -= written;
        let fair_share = 2 * QUEUE_BYTES / self.queues.len();
        self.queues[partition].drain(..written);
        self.queues[partition].shrink_to(fair_share);
        outcome
    }
}

/// Removes a record that a kill or a full disk cut short, and gives the length that is left.
fn drop_torn_tail(file: &mut File) -> io::Result<u64> {
    let length = whole_length(file)?;
    if length < file.metadata()?.len() {
        file.set_len(length)?;
    }
    Ok(length)
}

impl Sink for Writer {
    fn send(&mut self, envelopes: &Envelopes) -> Result<(), TopicError> {
        for envelope in envelopes.iter() {
            let queue = &mut self.queues[envelope.route().partition() as usize];
            let before = queue.len();
            envelope.write_json_line(queue);
            self.queued_bytes += queue.len() - before;
        }
        if self.queued_bytes >= QUEUE_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), TopicError> {
        for partition in 0..self.queues.len() {
            if !self.queues[partition].is_empty() {
                self.write_queue(partition)?;
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<(), TopicError> {
        self.flush()?;
        let mut written = (0..).zip(&self.acknowledged).filter(|(_, count)| **count > 0);
        written.try_for_each(|(partition, _)| self.with_file(partition, |file| file.sync_data()))
    }

    fn remove_if_empty(&mut self) -> Result<(), TopicError> {
        let removed = self.directory.remove_if_empty(self.queues.len() as u32);
        removed.map_err(TopicError::on("remove", &self.directory.0))
    }

    fn acknowledged(&self) -> &[u64] {
        &self.acknowledged
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // As with a BufWriter, only an explicit flush can report an error.
        let _ = self.flush();
    }
}
