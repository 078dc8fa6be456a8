//! The sink: a topic into a lake, for as long as it runs.
//!
//! Its offsets are in the lake's own commit, and a commit is made only on the offsets that its batch was read from.
//! So whatever is killed, and however many sinks run, each message lands once.

mod batch;
mod fitter;
mod letters;
mod offer;
mod tally;

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use batch::Batch;
use geoshard_core::RecordFormat;
use geoshard_io::{Location, ReadError};
use geoshard_lake::{LakeError, Offsets, UpkeepOptions, WriteOptions, Written};
use geoshard_stream::error::NotATopic;
use geoshard_stream::{
    Checkpoint, Consumer, ConsumerOptions, DeadLetter, Polled, Problem, Topic, TopicError,
};
use offer::{Declined, Offer};
use tally::Tally;

use crate::formats::TopicRecords;
use crate::service::{Service, is_outage};
use crate::source::Source;
use crate::topics::rows::RowMaker;
use crate::units::counted;
use crate::{JobError, Notice, Result, options};

/// Its merges grow with the lake, and its memory must not.
pub(super) const USUAL_MEMORY: u64 = 128_000_000;

/// How a write follows a topic.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FollowOptions {
    /// The longest that a message waits for its commit. The default is 60 s.
    pub commit_every: Duration,
    /// It commits sooner once it holds this many bytes of messages. The default is 16 MB.
    pub commit_size: usize,
    /// The consumer group whose offsets show its progress. The default is `geoshard-lake-` and the lake's name.
    pub group: Option<String>,
    /// How long an Iceberg table keeps a snapshot. The default is its `history.expire.max-snapshot-age-ms`, or else a day.
    pub expire_older_than: Option<Duration>,
}

impl Default for FollowOptions {
    fn default() -> Self {
        Self {
            commit_every: Duration::from_secs(60),
            commit_size: 16_000_000,
            group: None,
            expire_older_than: None,
        }
    }
}

pub(super) struct Sink<'a> {
    pub(super) source: &'a Source,
    pub(super) topic: Topic,
    pub(super) lake: &'a Location,
    pub(super) write: WriteOptions,
    pub(super) follow: &'a FollowOptions,
    pub(super) maker: RowMaker,
}

/// A consumer, and the offsets that the lake must have for it to go on.
struct Reading {
    consumer: Consumer,
    records: TopicRecords,
    /// `None` while there is no lake.
    base: Option<Offsets>,
    batch: Batch,
    /// What the consumer has given up since the last commit.
    given_up: Vec<DeadLetter>,
    /// When it met the first message or problem that is not committed.
    since: Option<Instant>,
}

impl Sink<'_> {
    /// Gives the sums of its commits.
    pub(super) fn run(&self, service: &mut Service) -> Result<Written> {
        ConsumerOptions::check_group_name(&self.group())?;
        let (mut tally, has_reached_lake) = (Tally::default(), Cell::new(false));
        // A store that has never answered is more likely misnamed than down.
        let is_store_down = |error: &JobError| {
            let is_io = matches!(
                error,
                JobError::Lake(LakeError::Io { .. } | LakeError::Read(ReadError::Io { .. }))
            );
            (is_io && has_reached_lake.get() && self.lake.local_path().is_none())
                || matches!(error, JobError::Lake(LakeError::Busy { .. }))
        };
        let mut has_tried_letters = false;
        let attempt = |service: &mut Service| {
            while !service.observer.is_cancelled() {
                let base = geoshard_lake::stored_offsets(self.lake)?;
                has_reached_lake.set(true);
                if !has_tried_letters {
                    self.land_letters(service, &mut tally)?;
                    has_tried_letters = true;
                }
                self.read(self.open(base)?, service, &mut tally)?;
            }
            Ok(())
        };
        service.outlast_outages(attempt, |error| is_outage(error) || is_store_down(error))?;
        Ok(tally.total)
    }

    fn open(&self, base: Option<Offsets>) -> Result<Reading> {
        let resume_from = Some(Checkpoint::from_entries(&base.clone().unwrap_or_default())?);
        let assembly = self.source.options.topics.assembly(&Default::default());
        Ok(Reading {
            consumer: self.topic.consumer(&options!(ConsumerOptions { resume_from, assembly }))?,
            records: TopicRecords::open(&self.topic, &self.source.options.read, None)?,
            base,
            batch: Batch::default(),
            given_up: Vec::new(),
            since: None,
        })
    }

    /// Until it is cancelled, or must start again from the lake's offsets.
    fn read(&self, mut reading: Reading, service: &mut Service, tally: &mut Tally) -> Result<()> {
        let began = Instant::now();
        for polls in 0u64.. {
            let polled = match reading.consumer.poll() {
                // What it has read of that topic cannot be read again.
                Err(error @ TopicError::NotATopic(NotATopic::Deleted { .. }))
                    if reading.since.is_some() =>
                {
                    return self.commit(&mut reading, service, tally).and(Err(error.into()));
                }
                polled => polled?,
            };
            let is_message = matches!(polled, Polled::Message(_));
            match polled {
                Polled::Message(message) => {
                    reading.records.follow(message)?;
                    let added =
                        reading.batch.add(message, &self.maker, &reading.records.records.format);
                    added.map_err(TopicError::from)?;
                    reading.since.get_or_insert_with(Instant::now);
                }
                Polled::Problem(problem) => {
                    service.tell_problem(&problem)?;
                    if problem.is_loss() {
                        reading.since.get_or_insert_with(Instant::now);
                    }
                    if let Problem::DeadLetter(letter) = problem {
                        reading.given_up.push(letter);
                    }
                }
                _ => {}
            }
            service.note_running(began);
            let is_full = reading.batch.bytes() >= self.follow.commit_size;
            // Reading the clock for each message would show in a profile.
            if (is_message && !is_full && !polls.is_multiple_of(64))
                || reading.consumer.has_untold_problems()
            {
                continue;
            }
            // A sink that was killed after a commit has not shown it.
            if service.tell_reassignments(&mut reading.consumer)
                && reading.since.is_none()
                && reading.base.is_some()
            {
                self.publish(&mut reading.consumer, service, tally);
            }
            let is_last = service.observer.is_cancelled();
            let is_due =
                |since: Instant| is_last || is_full || since.elapsed() >= self.follow.commit_every;
            if (reading.since.is_some_and(is_due) && !self.commit(&mut reading, service, tally)?)
                || is_last
            {
                break;
            }
        }
        Ok(())
    }

    /// Says whether it can go on.
    fn commit(
        &self,
        reading: &mut Reading,
        service: &mut Service,
        tally: &mut Tally,
    ) -> Result<bool> {
        let (batch, offsets) = (
            Arc::new(std::mem::take(&mut reading.batch)),
            reading.consumer.delivered().to_entries(),
        );
        let offer = Offer {
            sink: self,
            service,
            batch: &batch,
            format: &reading.records.records.format.description(),
            base: reading.base.as_ref(),
            offsets: &offsets,
            given_up: &reading.given_up,
            landing: Vec::new(),
            stored: Default::default(),
        };
        let (written, letters) = match offer.commit()? {
            Ok(committed) => committed,
            Err(declined) => return self.go_on_after(declined, batch, reading, service, tally),
        };
        service.count(batch.messages, &letters)?;
        service.count_commit(batch.last_message_ms);
        drop(batch);
        (reading.since, reading.given_up) = (None, Vec::new());
        if reading.base.is_some() || written.files > 0 {
            reading.base.get_or_insert_default().extend(offsets);
            self.publish(&mut reading.consumer, service, tally);
        }
        let (rows, removed) = (counted(written.rows, "row"), written.rows_removed);
        let removed = if removed > 0 { format!(", and took out {removed}") } else { String::new() };
        service
            .observer
            .notice(Notice::Info(&format!("Committed {rows} to {}{removed}", self.lake)));
        tally.add(&written, service);
        self.keep_up(service, tally).map(|()| true)
    }

    /// As [`commit`](Self::commit), for a batch that was not committed.
    fn go_on_after(
        &self,
        declined: Declined,
        batch: Arc<Batch>,
        reading: &mut Reading,
        service: &mut Service,
        tally: &mut Tally,
    ) -> Result<bool> {
        let note = match declined {
            Declined::Overtaken => {
                service.observer.notice(Notice::Info(&format!(
                    "Reading on from the lake's offsets: {declined}"
                )));
                return Ok(false);
            }
            Declined::NoKey(_) | Declined::NoPosition(_) => {
                format!("Nothing is committed yet, since {declined}.")
            }
            // Rejected messages wait for a row, or until they are enough to stop at.
            Declined::NoRows { letters }
                if !letters.is_empty() && batch.bytes() < self.follow.commit_size =>
            {
                service.check_rejects(batch.messages, &letters, service.observer.is_cancelled())?;
                format!("No message has given a row yet, so nothing is committed: {}", letters[0])
            }
            Declined::NoRows { letters } => {
                if !letters.is_empty() {
                    self.topic.dead_letters().add(&letters)?;
                }
                reading.since = None;
                return service.count(batch.messages, &letters).map(|()| true);
            }
        };
        tally.tell(&note, service);
        reading.batch = Arc::into_inner(batch).expect("its readers have ended");
        reading.since = Some(Instant::now());
        Ok(true)
    }

    fn keep_up(&self, service: &Service, tally: &mut Tally) -> Result<()> {
        let WriteOptions { memory, threads, no_readers, .. } = self.write;
        let options = options!(UpkeepOptions { memory, threads, no_readers });
        match geoshard_lake::merge_runs(self.lake, &options, &()) {
            Ok(Some(merged)) => {
                tally.total.rows_rewritten += merged.rows_rewritten;
                let (old, new) = (counted(merged.files_removed as u64, "file"), merged.files);
                match merged.notes.first().filter(|_| merged.files_removed == 0) {
                    Some(reason) => tally.tell(reason, service),
                    None => {
                        service.observer.notice(Notice::Info(&format!("Merged {old} into {new}")))
                    }
                }
            }
            // It is still due after the next commit.
            Ok(None) | Err(LakeError::Busy { .. } | LakeError::Conflict { .. }) => {}
            Err(error) => return Err(error.into()),
        }
        match geoshard_lake::expire_when_due(self.lake, self.follow.expire_older_than) {
            Ok(Some(expired)) => {
                let (snapshots, files) = (
                    counted(expired.snapshots as u64, "snapshot"),
                    counted(expired.files as u64, "file"),
                );
                service
                    .observer
                    .notice(Notice::Info(&format!("Expired {snapshots}, with {files}")));
            }
            Ok(None) | Err(LakeError::Conflict { .. }) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Nothing depends on those offsets, so a failure is only told.
    fn publish(&self, consumer: &mut Consumer, service: &Service, tally: &mut Tally) {
        let group = self.group();
        let reason = match consumer.publish(&group) {
            Ok(true) => return,
            Ok(false) => "it has members".to_owned(),
            Err(error) => error.to_string(),
        };
        tally.tell(
            &format!("The group {group:?} does not show this sink's progress: {reason}"),
            service,
        );
    }

    fn group(&self) -> String {
        let address = self.lake.address();
        let name =
            address.trim_end_matches(['/', '\\']).rsplit(['/', '\\']).next().unwrap_or_default();
        let name = name
            .chars()
            .map(|own| if own.is_ascii_alphanumeric() || "._".contains(own) { own } else { '-' });
        self.follow
            .group
            .clone()
            .unwrap_or_else(|| format!("geoshard-lake-{}", String::from_iter(name.take(60))))
    }
}
