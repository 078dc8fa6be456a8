use std::sync::Arc;
use std::time::Duration;

use geoshard_core::{Chunk, Claim, Reassembler, Rejection, Unfinished};

use crate::error::Result;
use crate::{ClaimStore, claims};

/// How long, and how much, to hold while chunks are missing.
#[derive(Clone)]
#[non_exhaustive]
pub struct AssemblyOptions {
    /// How long a group may go without a new chunk. The default is 120 s.
    pub timeout: Duration,
    /// Past this, the stalest group is given up. The default is 512 MiB.
    pub max_held_bytes: usize,
    /// Where pointers are resolved.
    pub claim_store: Option<Arc<dyn ClaimStore>>,
}

impl Default for AssemblyOptions {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(120), max_held_bytes: 512 << 20, claim_store: None }
    }
}

/// Turns what a [`Chunker`](crate::Chunker) wrote back into records.
///
/// It is handed the time. `T` says where a message came from.
pub struct Assembler<T = ()> {
    pub(crate) groups: Reassembler<T>,
    pub(crate) options: AssemblyOptions,
}

/// What became of one message.
#[derive(Debug)]
#[non_exhaustive]
pub enum Assembled<T = ()> {
    /// It is neither a chunk nor a pointer.
    Passed,
    /// It is a chunk that is held, or was seen before.
    Taken,
    /// It completed this record, or pointed to it.
    Whole(Vec<u8>),
    /// It is damaged, or its pointer leads nowhere.
    Rejected(Rejection),
    /// It contradicts its group, or completed one that is not valid.
    Failed(Unfinished<T>),
}

impl<T> Assembler<T> {
    /// One that holds nothing yet.
    pub fn new(options: AssemblyOptions) -> Self {
        Self { groups: Reassembler::default(), options }
    }

    /// Takes one message. Call [`expire`](Self::expire) afterwards, which also keeps to the cap.
    ///
    /// # Errors
    /// If the claim store cannot be read.
    pub fn add(&mut self, message: &[u8], origin: T, now: Duration) -> Result<Assembled<T>> {
        Ok(match (Chunk::parse(message), Claim::parse(message)) {
            (Ok(Some(chunk)), _) => match self.groups.add_bytes(&chunk, origin, now) {
                Ok(whole) => whole.map_or(Assembled::Taken, Assembled::Whole),
                Err(unfinished) => Assembled::Failed(unfinished),
            },
            (_, Ok(Some(claim))) => claims::resolve(self.options.claim_store.as_deref(), &claim)?
                .map_or_else(Assembled::Rejected, Assembled::Whole),
            (Err(rejection), _) | (_, Err(rejection)) => Assembled::Rejected(rejection),
            _ => Assembled::Passed,
        })
    }

    /// Gives up one group that is past the timeout or the cap, if there is one.
    pub fn expire(&mut self, now: Duration) -> Option<Unfinished<T>> {
        let (_, _, since) = self.groups.open_groups().next()?;
        match now.saturating_sub(since) >= self.options.timeout {
            true => self.give_up_stalest("expired"),
            false => self.evict(),
        }
    }

    /// Gives up one group, if any is left when the input has ended.
    pub fn finish(&mut self) -> Option<Unfinished<T>> {
        self.give_up_stalest("expired at the end of the input")
    }

    pub(crate) fn evict(&mut self) -> Option<Unfinished<T>> {
        let is_over = self.groups.held_bytes() > self.options.max_held_bytes;
        is_over.then(|| self.give_up_stalest("was given up to keep within `max_held_bytes=`,"))?
    }

    fn give_up_stalest(&mut self, ended: &str) -> Option<Unfinished<T>> {
        let group = self.groups.open_groups().next()?.0.to_owned();
        self.groups.give_up(&group, ended)
    }
}
