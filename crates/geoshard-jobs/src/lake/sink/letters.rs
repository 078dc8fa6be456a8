//! Landing a sink's own dead letters, once a column can take them.
//!
//! The letters of one batch share an id, which the lake lists in the commit that passes over their messages, and
//! strikes in the one that lands them. So a letter of a commit that failed never lands, and no other lands twice.

use std::collections::HashSet;
use std::sync::Arc;

use geoshard_core::RecordFormat;
use geoshard_lake::{FeedEvent, Offsets, Sent};
use geoshard_stream::{DeadLetter, TopicError};
use serde::{Deserialize, Serialize};

use super::Sink;
use super::batch::Batch;
use super::offer::Offer;
use super::tally::Tally;
use crate::formats::TopicRecords;
use crate::service::Service;
use crate::units::counted;
use crate::{Notice, Result};

/// The row that a message stood for. `docs/formats.md` describes it.
#[derive(Serialize, Deserialize)]
pub(super) struct KeptRow {
    pub(super) set: String,
    pub(super) json: String,
    sent: String,
    delete: bool,
    completion: bool,
}

impl KeptRow {
    pub(super) fn new(json: &[u8], event: FeedEvent) -> Self {
        Self {
            set: String::new(),
            json: String::from_utf8_lossy(json).into(),
            sent: event.sent.to_string(),
            delete: event.is_delete,
            completion: event.is_completion,
        }
    }

    pub(super) fn of(letter: &DeadLetter) -> Option<Self> {
        Self::deserialize(letter.row.as_deref()?).ok()
    }

    pub(super) fn put_in(&self, letter: &mut DeadLetter) {
        letter.row = Some(serde_json::json!(self).into());
    }

    pub(super) fn event(&self) -> FeedEvent {
        FeedEvent {
            sent: Sent::parse(&self.sent).unwrap_or_default(),
            is_delete: self.delete,
            is_completion: self.completion,
        }
    }
}

impl Sink<'_> {
    /// Tries each letter that the lake still lacks, unless the options are such that none would fit now.
    pub(super) fn land_letters(&self, service: &Service, tally: &mut Tally) -> Result<()> {
        if self.source.options.read.types.is_empty() && !self.write.no_readers {
            return Ok(());
        }
        let mut untried = HashSet::<String>::from_iter(geoshard_lake::stored_letters(self.lake)?);
        while !untried.is_empty() && !service.observer.is_cancelled() {
            let (mut batch, mut sets, mut ids) = (Batch::default(), HashSet::new(), Vec::new());
            self.topic.dead_letters().for_each(|id, letter| {
                let Some(kept) = KeptRow::of(&letter) else { return Ok(()) };
                sets.extend(
                    (batch.bytes() < self.follow.commit_size)
                        .then(|| untried.take(&kept.set))
                        .flatten(),
                );
                if sets.contains(&kept.set) {
                    ids.push(id.to_owned());
                    batch.add_again(letter, &kept);
                }
                Ok::<(), TopicError>(())
            })?;
            if ids.is_empty() {
                break;
            }
            let records = TopicRecords::open(&self.topic, &self.source.options.read, None)?;
            let offer = Offer {
                sink: self,
                service,
                batch: &Arc::new(batch),
                format: &records.records.format.description(),
                base: None,
                offsets: &Offsets::new(),
                given_up: &[],
                landing: Vec::from_iter(sets),
                stored: Default::default(),
            };
            let Ok((written, left)) = offer.commit()? else { continue };
            self.topic.dead_letters().dismiss(&ids)?;
            let (letters, rows) = (
                counted((ids.len() - left.len()) as u64, "dead letter"),
                counted(written.rows, "row"),
            );
            service
                .observer
                .notice(Notice::Info(&format!("Landed {letters} in {}, as {rows}", self.lake)));
            tally.add(&written, service);
        }
        Ok(())
    }
}
