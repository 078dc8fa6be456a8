//! A batch as the input of a lake's commit.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use geoshard_io::Rejected;
use geoshard_lake::{Feed, FeedRows, Intake, LakeError, Offsets, Written};
use geoshard_stream::DeadLetter;

use super::Sink;
use super::batch::Batch;
use super::fitter::Fitter;
use super::letters::KeptRow;
use crate::service::{FEWEST_JUDGED, JUDGED_MESSAGES, Service};
use crate::{JobError, Result};

/// How long to wait for another writer of the lake.
const BUSY_PAUSE: Duration = Duration::from_millis(200);

/// A batch, while the lake is open for its commit.
pub(super) struct Offer<'a> {
    pub(super) sink: &'a Sink<'a>,
    pub(super) service: &'a Service,
    pub(super) batch: &'a Arc<Batch>,
    /// The description of the topic's record format.
    pub(super) format: &'a str,
    pub(super) base: Option<&'a Offsets>,
    pub(super) offsets: &'a Offsets,
    pub(super) given_up: &'a [DeadLetter],
    /// The sets of dead letters that the batch is made of, if it is not of messages.
    pub(super) landing: Vec<String>,
    /// The letters that have been stored, and the id of their set. Another attempt under the same schema has the same.
    pub(super) stored: RefCell<Option<(Vec<DeadLetter>, String)>>,
}

/// Why a batch is not committed.
#[derive(Debug, thiserror::Error)]
pub(super) enum Declined {
    #[error("another writer has moved the lake's offsets")]
    Overtaken,
    #[error("there is no row to write")]
    NoRows { letters: Vec<DeadLetter> },
    #[error("no message has had a value for {0:?}, which the lake is to be partitioned by")]
    NoKey(String),
    #[error("no message has had a position: {0}")]
    NoPosition(String),
}

impl Offer<'_> {
    /// Gives what was written, and the letters in place of the rest.
    pub(super) fn commit(self) -> Result<Result<(Written, Vec<DeadLetter>), Declined>> {
        let Sink { lake, write, .. } = self.sink;
        loop {
            return match geoshard_lake::write_with_feeds(&[], &[&self], lake, write, &()) {
                Err(LakeError::Busy { .. } | LakeError::Conflict { .. }) => {
                    std::thread::sleep(BUSY_PAUSE);
                    continue;
                }
                Err(LakeError::Feed(cause)) => {
                    cause.downcast().map(Err).map_err(|cause| LakeError::Feed(cause).into())
                }
                written => Ok(Ok((written?, self.stored.into_inner().unwrap_or_default().0))),
            };
        }
    }

    fn rows(&self, stored: &Offsets, lake: &Intake<'_>) -> Result<Result<FeedRows, Declined>> {
        // Another topic's sink may write to the same lake.
        let has_moved = |key: &String| stored.get(key) != self.base.and_then(|base| base.get(key));
        if self.offsets.keys().any(has_moved) || !lake.lacks_letters(&self.landing) {
            return Ok(Err(Declined::Overtaken));
        }
        let fitted = Fitter::new(self.batch, self.sink.source, self.format, lake).fit()?;
        let is_empty = match self.landing.is_empty() {
            true => {
                self.check_schema(&fitted.letters)?;
                self.service.check_rejects(self.batch.messages, &fitted.letters, false)?;
                lake.schema().is_none() && fitted.events.iter().all(|event| event.is_delete)
            }
            false => fitted.events.is_empty(),
        };
        if is_empty {
            return Ok(Err(Declined::NoRows { letters: fitted.letters }));
        }
        // Past so many messages the name is more likely wrong, and the write says so.
        let may_wait = self.batch.messages < JUDGED_MESSAGES
            && self.batch.bytes() < self.sink.follow.commit_size
            && !self.service.observer.is_cancelled();
        if let Some(column) = fitted.unknown_key.filter(|_| may_wait) {
            return Ok(Err(Declined::NoKey(column)));
        }
        if let Some(reason) =
            fitted.position_fault.filter(|_| may_wait && self.batch.messages < FEWEST_JUDGED)
        {
            return Ok(Err(Declined::NoPosition(reason)));
        }
        Ok(Ok(FeedRows {
            new_letters: self.store(fitted.letters)?,
            landed_letters: self.landing.clone(),
            input: fitted.input,
            offsets: self.offsets.clone(),
            events: fitted.events,
        }))
    }

    /// A message that only lacks the flag of earlier runs must not be passed over.
    fn check_schema(&self, letters: &[DeadLetter]) -> Result<()> {
        let had_schema = self
            .sink
            .write
            .topic_options
            .as_ref()
            .is_some_and(|(_, own)| own["has_schema"] == true);
        match letters.iter().find(|letter| had_schema && letter.kind() != "field") {
            Some(letter)
                if self.sink.source.with_schemas_of(Some(self.format))?.schemas.is_none() =>
            {
                Err(JobError::Option(format!(
                    "the lake's earlier rows were decoded by `schema_registry=` or `schema=`, so give that again: {letter}"
                )))
            }
            _ => Ok(()),
        }
    }

    /// They are stored first, since a kill after the commit would lose them. Gives their set's id, if any can land.
    fn store(&self, letters: Vec<DeadLetter>) -> Result<Option<String>> {
        let mut stored = self.stored.borrow_mut();
        let has_rows = letters.iter().filter_map(KeptRow::of).any(|kept| kept.json.is_some());
        let is_same = |own: &[DeadLetter]| {
            own.iter().map(DeadLetter::source).eq(letters.iter().map(DeadLetter::source))
        };
        if stored.as_ref().is_none_or(|(own, _)| !is_same(own)) {
            let set = format!("{:016x}", RandomState::new().hash_one(()));
            let lake = self.sink.lake.address();
            let given_up = self.given_up.iter().filter(|_| stored.is_none());
            let mut new = Vec::from_iter(letters.iter().chain(given_up).cloned());
            for letter in &mut new {
                if let Some(kept) = KeptRow::of(letter) {
                    let (set, upsert_by) = (set.clone(), self.sink.write.upsert_by.clone());
                    KeptRow { set, lake: lake.clone(), upsert_by, ..kept }.put_in(letter);
                }
            }
            if !new.is_empty() {
                self.sink.topic.dead_letters().add(&new)?;
            }
            *stored = Some((letters, set));
        }
        Ok(stored.as_ref().filter(|_| has_rows).map(|(_, set)| set.clone()))
    }
}

impl Feed for Offer<'_> {
    fn read(
        &self,
        stored: &Offsets,
        lake: &Intake<'_>,
        _: &mut dyn FnMut(&[Rejected]) -> io::Result<()>,
    ) -> io::Result<FeedRows> {
        self.rows(stored, lake).map_err(io::Error::other)?.map_err(io::Error::other)
    }
}
