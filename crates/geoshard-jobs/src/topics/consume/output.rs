//! Writing events, and committing those that have reached their reader.

use std::fs::File;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use geoshard_stream::Consumer;

use crate::files::emit;
use crate::{JobError, Observer, Result};

/// How long a commit waits for the reader to catch up, before it settles for a checkpoint.
const PATIENCE: Duration = Duration::from_millis(20);
/// The same before a rebalance, after which another member would deliver it all again.
const PATIENCE_BEFORE_REBALANCE: Duration = Duration::from_secs(5);
const PATIENCE_AFTER_CANCELLING: Duration = Duration::from_secs(1);

/// Where [`consume`](super::consume) writes. It says how much of that is safe to commit.
pub trait Destination: Write {
    /// Makes what was written durable. It is called before each commit.
    ///
    /// # Errors
    /// If that fails. Nothing more is then committed.
    fn sync(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// The bytes that were written and would be lost if their reader ended now, as in a pipe.
    ///
    /// # Errors
    /// If they will never be read.
    fn unread_bytes(&mut self) -> io::Result<u64> {
        Ok(0)
    }
}

impl Destination for Vec<u8> {}

impl Destination for File {
    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()
    }
}

pub(super) struct Output<'a> {
    pub(super) buffer: Vec<u8>,
    destination: &'a mut dyn Destination,
    observer: &'a dyn Observer,
    written: u64,
    /// How many bytes had been written at the consumer's checkpoint.
    checkpoint: Option<u64>,
}

impl<'a> Output<'a> {
    pub(super) fn new(destination: &'a mut dyn Destination, observer: &'a dyn Observer) -> Self {
        Self { buffer: Vec::new(), destination, observer, written: 0, checkpoint: None }
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        emit(self.destination, &self.buffer)?;
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    /// A slow reader may never catch up. It then has the group commit one checkpoint behind.
    pub(super) fn commit(&mut self, consumer: &mut Consumer) -> Result<()> {
        let patience = if consumer.is_revoking() { PATIENCE_BEFORE_REBALANCE } else { PATIENCE };
        let observer = self.observer;
        let gives_up = |waited| waited > patience || observer.is_cancelled();
        if !self.commit_what_is_read(consumer, gives_up)? && self.checkpoint.is_none() {
            consumer.checkpoint();
            self.checkpoint = Some(self.written);
        }
        Ok(())
    }

    /// Waits for the reader to take the rest, unless the workflow is cancelled.
    pub(super) fn commit_last(&mut self, consumer: &mut Consumer) -> Result<()> {
        let (observer, mut asked) = (self.observer, None);
        let gives_up = |_| {
            observer.is_cancelled()
                && asked.get_or_insert_with(Instant::now).elapsed() > PATIENCE_AFTER_CANCELLING
        };
        self.commit_what_is_read(consumer, gives_up).map(drop)
    }

    /// Says whether that was everything. `gives_up` is asked with the time that has passed.
    fn commit_what_is_read(
        &mut self,
        consumer: &mut Consumer,
        mut gives_up: impl FnMut(Duration) -> bool,
    ) -> Result<bool> {
        self.flush()?;
        self.destination.sync().map_err(JobError::Output)?;
        let began = Instant::now();
        while let unread @ 1.. = self.destination.unread_bytes().map_err(JobError::Output)? {
            let waited = began.elapsed();
            if gives_up(waited) {
                let read = self.written.saturating_sub(unread);
                if self.checkpoint.take_if(|written| *written <= read).is_some() {
                    consumer.commit_checkpoint()?;
                }
                return Ok(false);
            }
            std::thread::sleep(waited.clamp(Duration::from_micros(200), Duration::from_millis(20)));
        }
        self.checkpoint = None;
        consumer.commit()?;
        Ok(true)
    }
}
