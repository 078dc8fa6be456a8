//! What the relay and the sink share: they run until they are stopped, wait out outages, and stop by themselves
//! where they would reject nearly everything.

use std::sync::Arc;
use std::time::{Duration, Instant};

use geoshard_core::RejectionKind;
use geoshard_lake::MaxRejects;
use geoshard_stream::error::NotATopic;
use geoshard_stream::{Consumer, DeadLetter, Problem, TopicError, UnconfirmedChanges};

use crate::rejects::Rejects;
use crate::{JobError, Notice, Observer, Result};

/// The share of rejected messages is of about so many of the latest, and counts from so few.
pub(crate) const JUDGED_MESSAGES: u64 = 1000;
pub(crate) const FEWEST_JUDGED: u64 = 20;
const USUAL_MAX_REJECTS: MaxRejects = MaxRejects::Share(0.9);

const PAUSE: Duration = Duration::from_secs(1);

/// A registry's outage shows only at a message. So after one, a start proves nothing until it has lasted this long.
const SETTLING: Duration = Duration::from_secs(5);

/// What a relay or a sink has done since it started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServiceStatus {
    /// The messages that it has dealt with and committed.
    pub messages: u64,
    /// Those of them that became dead letters.
    pub rejected: u64,
    /// How often its topic could not deliver something.
    pub lost: u64,
    /// Its commits, of offsets or to the lake.
    pub commits: u64,
    /// The timestamp of the last message that it has committed, in milliseconds since 1970.
    pub last_message_ms: Option<u64>,
    /// How often it has had to start again, since a broker, a registry or a store did not answer.
    pub outages: u64,
    /// Whether it has its input and its target now.
    pub is_up: bool,
}

pub(crate) struct Service {
    pub(crate) observer: Arc<dyn Observer>,
    pub(crate) status: ServiceStatus,
    /// It outlasts each start, so that the file is not begun again.
    pub(crate) rejects: Option<Rejects>,
    /// A relay's. They outlast each start too.
    pub(crate) unconfirmed: UnconfirmedChanges,
    max_rejects: MaxRejects,
    /// The latest messages, and the rejected ones among them.
    recent: (f64, f64),
}

impl Service {
    pub(crate) fn new(observer: &Arc<dyn Observer>, max_rejects: Option<MaxRejects>) -> Self {
        let max_rejects = max_rejects.unwrap_or(USUAL_MAX_REJECTS);
        Self {
            observer: observer.clone(),
            status: ServiceStatus::default(),
            rejects: None,
            unconfirmed: UnconfirmedChanges::default(),
            max_rejects,
            recent: (0.0, 0.0),
        }
    }

    /// Runs `attempt` again after each outage. It gives `None` if it is cancelled during one.
    pub(crate) fn outlast_outages<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T>,
        is_outage: impl Fn(&JobError) -> bool,
    ) -> Result<Option<T>> {
        loop {
            let error = match attempt(self) {
                Err(error) if is_outage(&error) => error,
                outcome => return outcome.map(Some),
            };
            self.status.outages += u64::from(self.status.is_up || self.status.outages == 0);
            self.set_up(false);
            self.observer.notice(Notice::Outage(&error));
            let began = Instant::now();
            while began.elapsed() < PAUSE {
                if self.observer.is_cancelled() {
                    return Ok(None);
                }
                std::thread::sleep(PAUSE / 20);
            }
        }
    }

    /// Comes after each poll of a start that `began` then.
    #[inline]
    pub(crate) fn note_running(&mut self, began: Instant) {
        if !self.status.is_up && (self.status.outages == 0 || began.elapsed() > SETTLING) {
            self.set_up(true);
        }
    }

    fn set_up(&mut self, is_up: bool) {
        self.status.is_up = is_up;
        self.observer.status(&self.status);
    }

    /// Says what was assigned and revoked, and whether it has gained any partition.
    #[inline]
    pub(crate) fn tell_reassignments(&self, consumer: &mut Consumer) -> bool {
        let changes = consumer.reassignments();
        changes.iter().for_each(|change| self.observer.notice(Notice::Reassigned(change)));
        changes.iter().any(|change| !change.assigned.is_empty())
    }

    pub(crate) fn tell_problem(&mut self, problem: &Problem) -> Result<()> {
        self.observer.notice(Notice::Problem(problem));
        self.status.lost += u64::from(problem.is_loss());
        self.observer.status(&self.status);
        match (problem, &mut self.rejects) {
            (Problem::DeadLetter(letter), Some(rejects)) => rejects.keep(letter),
            _ => Ok(()),
        }
    }

    /// Comes before `messages` more are committed, of which these are the letters. `are_all` says that
    /// nothing has ever been taken, and no more will come to tell.
    pub(crate) fn check_rejects(
        &self,
        messages: u64,
        letters: &[DeadLetter],
        are_all: bool,
    ) -> Result<()> {
        let Some(first) = letters.first() else { return Ok(()) };
        let (all, rejected) = self.recent_with(messages, letters.len());
        let is_too_many = match self.max_rejects {
            MaxRejects::Count(most) => self.status.rejected + letters.len() as u64 > most,
            MaxRejects::Share(most) => {
                (are_all || all >= FEWEST_JUDGED as f64) && rejected > most * all
            }
            _ => false,
        };
        match is_too_many {
            true => Err(JobError::MostlyRejected {
                rejected: rejected.round() as u64,
                messages: all.round() as u64,
                first: first.to_string(),
            }),
            false => Ok(()),
        }
    }

    /// Whether the user has asked to go past any number of rejected messages.
    pub(crate) fn takes_any_share(&self) -> bool {
        matches!(self.max_rejects, MaxRejects::Share(most) if most >= 1.0)
    }

    /// Notes messages that have been dealt with, and their letters.
    pub(crate) fn count(&mut self, messages: u64, letters: &[DeadLetter]) -> Result<()> {
        self.recent = self.recent_with(messages, letters.len());
        self.status.messages += messages;
        self.status.rejected += letters.len() as u64;
        letters.iter().try_for_each(|letter| {
            self.observer.notice(Notice::RejectedMessage(letter));
            self.rejects.as_mut().map_or(Ok(()), |rejects| rejects.keep(letter))
        })
    }

    pub(crate) fn count_commit(&mut self, last_message_ms: Option<u64>) {
        self.status.commits += 1;
        self.status.last_message_ms = last_message_ms.or(self.status.last_message_ms);
        self.observer.status(&self.status);
    }

    fn recent_with(&self, messages: u64, rejected: usize) -> (f64, f64) {
        let (room, (all, earlier)) = (JUDGED_MESSAGES.saturating_sub(messages) as f64, self.recent);
        let kept = if all > room { room / all } else { 1.0 };
        (kept * all + messages as f64, kept * earlier + rejected as f64)
    }
}

/// Whether a broker or a registry did not answer, or the input is still to be created, or to be made again.
pub(crate) fn is_outage(error: &JobError) -> bool {
    match error {
        JobError::Stopped { source, .. } => is_outage(source),
        JobError::Topic(TopicError::Rejected(fault)) => fault.kind() == RejectionKind::Unavailable,
        JobError::Topic(TopicError::NotATopic(
            NotATopic::Missing { .. } | NotATopic::Deleted { .. },
        )) => true,
        other => matches!(other, JobError::Topic(TopicError::Unavailable(_))),
    }
}
