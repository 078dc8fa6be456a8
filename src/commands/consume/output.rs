//! Printing events, and committing those that have reached their reader.

use std::time::{Duration, Instant};

use anyhow::Result;
use geoshard_stream::Consumer;

use crate::signals::Stop;
use crate::{files, pipe};

/// How long a commit waits for the pipe to empty, before it settles for a checkpoint.
const PATIENCE: Duration = Duration::from_millis(20);
/// The same before a rebalance, after which another member would deliver it all again.
const PATIENCE_BEFORE_REBALANCE: Duration = Duration::from_secs(5);
const PATIENCE_AFTER_SIGNAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Output {
    pub buffer: Vec<u8>,
    printed: u64,
    /// How many bytes had been printed at the consumer's checkpoint.
    checkpoint: Option<u64>,
}

impl Output {
    pub fn flush(&mut self) -> Result<()> {
        files::print(&self.buffer)?;
        self.printed += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    /// A slow reader may never empty the pipe. It then has the group commit one checkpoint behind.
    pub fn commit(&mut self, consumer: &mut Consumer, stop: &Stop) -> Result<()> {
        let patience = if consumer.is_revoking() { PATIENCE_BEFORE_REBALANCE } else { PATIENCE };
        if !self.commit_what_is_read(consumer, |waited| waited > patience || stop.is_asked())?
            && self.checkpoint.is_none()
        {
            consumer.checkpoint();
            self.checkpoint = Some(self.printed);
        }
        Ok(())
    }

    /// Waits for the reader to take the rest, unless a signal has come.
    pub fn commit_last(&mut self, consumer: &mut Consumer, stop: &Stop) -> Result<()> {
        let mut asked = None;
        let gives_up = |_| {
            stop.is_asked()
                && asked.get_or_insert_with(Instant::now).elapsed() > PATIENCE_AFTER_SIGNAL
        };
        self.commit_what_is_read(consumer, gives_up).map(drop)
    }

    /// Says whether that was everything.
    fn commit_what_is_read(
        &mut self,
        consumer: &mut Consumer,
        gives_up: impl FnMut(Duration) -> bool,
    ) -> Result<bool> {
        self.flush()?;
        files::sync_printed()?;
        if pipe::drains(gives_up)? {
            self.checkpoint = None;
            consumer.commit()?;
            return Ok(true);
        }
        let read = self.printed.saturating_sub(pipe::unread_bytes()?);
        if self.checkpoint.take_if(|printed| *printed <= read).is_some() {
            consumer.commit_checkpoint()?;
        }
        Ok(false)
    }
}
