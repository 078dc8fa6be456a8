//! A batch as the input of a lake's commit.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use geoshard_io::Rejected;
use geoshard_lake::{Feed, FeedRows, Intake, Offsets};
use geoshard_stream::{DeadLetter, Topic};

use super::batch::Batch;
use super::fitter::Fitter;
use crate::JobError;
use crate::service::Service;
use crate::source::Source;

/// A batch, while the lake is open for its commit.
pub(super) struct Offer<'a> {
    pub(super) batch: &'a Arc<Batch>,
    pub(super) source: &'a Source,
    /// The description of the topic's record format.
    pub(super) format: &'a str,
    pub(super) topic: &'a Topic,
    pub(super) service: &'a Service,
    pub(super) base: Option<&'a Offsets>,
    pub(super) offsets: &'a Offsets,
    pub(super) given_up: &'a [DeadLetter],
    /// Those that have been stored. Another attempt under the same schema has the same.
    pub(super) letters: RefCell<Option<Vec<DeadLetter>>>,
}

/// Why a batch is not committed.
#[derive(Debug, thiserror::Error)]
pub(super) enum Declined {
    #[error("another writer has moved the lake's offsets")]
    Overtaken,
    #[error("there is no row to begin a lake with")]
    NoRows { letters: Vec<DeadLetter> },
}

impl Feed for Offer<'_> {
    fn read(
        &self,
        stored: &Offsets,
        lake: &Intake<'_>,
        _: &mut dyn FnMut(&[Rejected]) -> io::Result<()>,
    ) -> io::Result<FeedRows> {
        // Another topic's sink may write to the same lake.
        if self
            .offsets
            .keys()
            .any(|key| stored.get(key) != self.base.and_then(|base| base.get(key)))
        {
            return Err(io::Error::other(Declined::Overtaken));
        }
        let fitted = Fitter::new(self.batch, self.source, self.format, lake)
            .fit()
            .map_err(io::Error::other)?;
        self.service
            .check_rejects(self.batch.messages, &fitted.letters, false)
            .map_err(io::Error::other)?;
        let has_rows = fitted.events.iter().any(|event| !event.is_delete);
        if lake.schema().is_none() && !has_rows {
            return Err(io::Error::other(Declined::NoRows { letters: fitted.letters }));
        }
        // They are stored first, since a kill after the commit would lose them.
        let mut stored_letters = self.letters.borrow_mut();
        let known =
            HashSet::<&str>::from_iter(stored_letters.iter().flatten().map(DeadLetter::source));
        let new = fitted.letters.iter().filter(|letter| !known.contains(letter.source()));
        let new = Vec::from_iter(
            new.chain(self.given_up.iter().filter(|_| stored_letters.is_none())).cloned(),
        );
        if !new.is_empty() {
            self.topic
                .dead_letters()
                .add(&new)
                .map_err(|error| io::Error::other(JobError::from(error)))?;
        }
        *stored_letters = Some(fitted.letters);
        Ok(FeedRows { input: fitted.input, offsets: self.offsets.clone(), events: fitted.events })
    }
}
