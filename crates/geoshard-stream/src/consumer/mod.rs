//! Reading a topic, and the topics that it has migrated to.

mod admit;
mod assignment;
mod bounds;
mod filter;
mod following;
mod losses;
mod options;
mod pausing;
mod problem;
mod progress;
mod reader;
mod reassembly;
mod reassignment;
mod reports;
mod resuming;
mod timers;
mod tracking;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

pub use options::ConsumerOptions;
pub use problem::Problem;
use reader::{Step, TopicReader};
pub use reassignment::Reassignment;
use reassignment::ToldPartitions;
use resuming::Resumption;

use crate::backend::joined;
use crate::error::{Refusal, Result};
use crate::migration::{DeliveryRule, Journal};
use crate::{Message, Topic};

/// How many steps one topic gets before the next has its turn, and one poll before it returns.
const BURST: u32 = 1024;
/// Reading the clock for each message would show in a profile.
const STEPS_A_TICK: u32 = 16;
/// A commit that takes longer may be waiting for a rebalance.
const SLOW_COMMIT: Duration = Duration::from_millis(100);

/// Reads a topic's events, each partition in order. It follows a migration to the new topic by itself.
pub struct Consumer {
    topic: Topic,
    options: ConsumerOptions,
    rule: DeliveryRule,
    chain: Vec<ChainedTopic>,
    /// For a consumer that started from a checkpoint.
    resumption: Option<Resumption>,
    /// Why the named topic's journal cannot be read.
    journal_refusal: Option<Refusal>,
    notes: Vec<Problem>,
    refreshed: Instant,
    refresh_took: Duration,
    turn: usize,
    steps: u32,
    /// How many topics in a row had nothing.
    quiet: usize,
    without_geometry: u64,
    told: ToldPartitions,
}

/// One topic of the chain.
struct ChainedTopic {
    journal: Journal,
    /// `None` once it has been deleted.
    reader: Option<TopicReader>,
    checked: Instant,
}

/// What a [`Consumer::poll`] found.
#[non_exhaustive]
pub enum Polled<'a> {
    /// The next event.
    Message(Message<'a>),
    /// Something to report.
    Problem(Problem),
    /// Make what you did with earlier messages durable, and [`commit`](Consumer::commit).
    CommitDue,
    /// There is nothing for now, so flush any output. The next poll may wait for a moment.
    Idle,
    /// The end was reached, and a commit was due before it.
    End,
}

impl Consumer {
    pub(crate) fn open(topic: &Topic, options: &ConsumerOptions) -> Result<Self> {
        options.check_group()?;
        let mut options = options.clone();
        let resumption = options.resume_from.take().map(Resumption::from);
        let mut consumer = Self {
            topic: topic.clone(),
            rule: if options.is_partial() {
                DeliveryRule::staying()
            } else if resumption.is_some() {
                DeliveryRule::taking_both_copies()
            } else {
                DeliveryRule::new(options.group.clone())
            },
            options,
            chain: Vec::new(),
            resumption,
            journal_refusal: None,
            notes: Vec::new(),
            refreshed: Instant::now(),
            refresh_took: Duration::ZERO,
            turn: 0,
            steps: 0,
            quiet: 0,
            without_geometry: 0,
            told: ToldPartitions::default(),
        };
        consumer.open_chain()?;
        Ok(consumer)
    }

    /// Reads on. It returns within a moment, unless a broker is not answering. Keep calling it: that
    /// is what runs timers, and keeps this consumer in its group.
    ///
    /// # Errors
    /// If the topic or the claim store cannot be reached. Nothing is lost: open a new consumer.
    pub fn poll(&mut self) -> Result<Polled<'_>> {
        self.readers().for_each(TopicReader::forget_revoked);
        // Messages that are filtered or held must not keep the caller from its signals and output.
        for _ in 0..BURST {
            match self.step()? {
                Step::Again | Step::Recreated => {}
                Step::Message => {
                    let reader = self.chain[self.turn].reader.as_ref();
                    return Ok(
                        reader.map_or(Polled::Idle, |reader| Polled::Message(reader.message()))
                    );
                }
                Step::Tell(polled) => return Ok(polled),
            }
        }
        Ok(Polled::Idle)
    }

    /// Stores the group's committed offset: after every message that was handed over, but never past the first
    /// chunk of an unfinished group. With no group it does nothing.
    ///
    /// A commit that comes too late, when a partition has a new owner, is dropped. That owner
    /// delivers those messages again.
    ///
    /// # Errors
    /// If the topic cannot be reached.
    pub fn commit(&mut self) -> Result<()> {
        self.checkpoint();
        self.commit_checkpoint()
    }

    /// Notes what [`commit`](Self::commit) would store now, in place of any earlier checkpoint. It is
    /// for output that becomes durable later, while polling goes on.
    pub fn checkpoint(&mut self) {
        self.readers().for_each(TopicReader::checkpoint);
    }

    /// Whether the group has the offset of every message that was handed over, as it has after a commit that was not dropped.
    #[doc(hidden)]
    pub fn is_committed(&self) -> bool {
        self.chain
            .iter()
            .flat_map(|chained| &chained.reader)
            .all(|reader| reader.uncommitted().is_empty())
    }

    /// Whether partitions go to another member at the next poll, which then delivers again whatever
    /// was not committed.
    pub fn is_revoking(&self) -> bool {
        self.chain.iter().flat_map(|chained| &chained.reader).any(TopicReader::is_revoking)
    }

    /// Commits the last [`checkpoint`](Self::checkpoint), for the partitions that it still owns.
    ///
    /// # Errors
    /// If the topic cannot be reached.
    pub fn commit_checkpoint(&mut self) -> Result<()> {
        let mut readers = Vec::from_iter(self.readers());
        // Those can commit at once, and must before they answer their group.
        readers.sort_by_key(|reader| !reader.is_revoking());
        for _ in 0..readers.len() {
            let (reader, others) = readers.split_at_mut(1);
            commit_beside(reader[0], others)?;
            readers.rotate_left(1);
        }
        Ok(())
    }

    /// How many messages the window left out because they hold no valid geometry.
    pub fn without_geometry(&self) -> u64 {
        self.without_geometry
            + self
                .chain
                .iter()
                .flat_map(|chained| &chained.reader)
                .map(|reader| reader.without_geometry())
                .sum::<u64>()
    }

    fn readers(&mut self) -> impl Iterator<Item = &mut TopicReader> {
        self.chain.iter_mut().flat_map(|chained| &mut chained.reader)
    }

    #[inline]
    fn step(&mut self) -> Result<Step> {
        self.steps = self.steps.wrapping_add(1);
        if self.steps.is_multiple_of(STEPS_A_TICK) && self.is_refresh_due(self.quiet == 0) {
            self.refresh()?;
        }
        if let Some(note) = self.notes.pop() {
            return Ok(Step::Tell(Polled::Problem(note)));
        }
        if self.steps.is_multiple_of(BURST) || self.turn >= self.chain.len() {
            self.turn = (self.turn + 1) % self.chain.len();
        }
        let (turn, rule) = (self.turn, &mut self.rule);
        // With no group and an end to stop at, topics take turns as partitions do.
        let is_early = self.options.until_end
            && self.options.group.is_none()
            && self.chain[..turn].iter().any(ChainedTopic::has_more);
        let reader = self.chain[turn].reader.as_mut().filter(|_| !is_early);
        let step =
            reader.map(|reader| reader.step(|marks: Option<&[u8]>| rule.verdict(turn, marks)));
        match step {
            None | Some(Ok(Step::Tell(Polled::Idle))) => self.idle(),
            Some(Err(error)) => self.excuse(turn, error).map(|()| Step::Again),
            Some(Ok(Step::Tell(Polled::Problem(problem)))) => {
                Ok(match self.is_expected(turn, &problem)? {
                    true => Step::Again,
                    false => Step::Tell(Polled::Problem(problem)),
                })
            }
            Some(Ok(Step::Recreated)) => self.resume_recreated(turn).map(|()| Step::Again),
            Some(Ok(step)) => {
                self.quiet = 0;
                Ok(step)
            }
        }
    }

    fn idle(&mut self) -> Result<Step> {
        (self.quiet, self.turn) = (self.quiet + 1, (self.turn + 1) % self.chain.len());
        if self.quiet < self.chain.len() {
            return Ok(Step::Again);
        }
        self.quiet = 0;
        let has_ended = !self.chain.iter().any(ChainedTopic::has_more);
        // A group that has reached the end has crossed, even if the new topic is empty.
        let has_crossed = self.options.group.is_none() || self.rule.is_open(self.chain.len() - 1);
        if has_ended && has_crossed {
            return Ok(Step::Tell(Polled::End));
        }
        if self.readers().any(|reader| reader.timers.is_commit_awaited) {
            return Ok(Step::Again);
        }
        if self.is_refresh_due(false) || (has_ended && self.refreshed.elapsed() >= SLOW_COMMIT) {
            // It may have let something through, so the next poll does not wait.
            return self.refresh().map(|()| Step::Tell(Polled::Idle));
        }
        let is_ordered = self.options.until_end && self.options.group.is_none();
        let last = self
            .chain
            .iter()
            .position(|chained| is_ordered && chained.has_more())
            .unwrap_or(self.chain.len() - 1);
        self.chain[last].reader.iter_mut().for_each(|reader| reader.timers.may_wait = true);
        Ok(Step::Tell(Polled::Idle))
    }
}

impl Drop for Consumer {
    /// On Kafka, a member that leaves second would wait for the rebalance that the first set off.
    fn drop(&mut self) {
        std::thread::scope(|scope| {
            for reader in self.chain.iter_mut().filter_map(|chained| chained.reader.take()) {
                scope.spawn(move || drop(reader));
            }
        });
    }
}

impl ChainedTopic {
    fn has_more(&self) -> bool {
        self.reader.as_ref().is_some_and(|reader| !reader.is_over())
    }
}

/// On Kafka, a commit waits for a rebalance, and that waits for every member of the group. This
/// consumer is a member for each topic, so the others answer meanwhile.
fn commit_beside(reader: &mut TopicReader, others: &mut [&mut TopicReader]) -> Result<()> {
    if others.is_empty() {
        return reader.commit_checkpoint();
    }
    std::thread::scope(|scope| {
        let (done, is_done) = mpsc::channel::<()>();
        let committing = scope.spawn(move || (reader.commit_checkpoint(), drop(done)).0);
        while is_done.recv_timeout(SLOW_COMMIT) == Err(RecvTimeoutError::Timeout) {
            others.iter_mut().try_for_each(|other| other.keep_up())?;
        }
        joined(committing)
    })
}
