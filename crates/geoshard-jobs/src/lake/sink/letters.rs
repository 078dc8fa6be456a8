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
use super::offer::{Declined, Offer};
use super::tally::Tally;
use crate::formats::TopicRecords;
use crate::service::Service;
use crate::units::counted;
use crate::{Notice, Result};

/// What a sink adds to a letter. `docs/formats.md` describes it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct KeptRow {
    pub(super) set: String,
    pub(super) lake: String,
    pub(super) upsert_by: Vec<String>,
    /// `None` if it can never land.
    pub(super) json: Option<String>,
    /// In an upsert, that of the row which it completes.
    pub(super) sent: Option<String>,
}

impl KeptRow {
    pub(super) fn of(letter: &DeadLetter) -> Option<Self> {
        Self::deserialize(letter.row.as_deref()?).ok()
    }

    pub(super) fn put_in(&self, letter: &mut DeadLetter) {
        letter.row = Some(serde_json::json!(self).into());
    }

    pub(super) fn event(&self) -> FeedEvent {
        let sent = self.sent.as_deref().and_then(Sent::parse);
        FeedEvent {
            sent: sent.unwrap_or_default(),
            is_delete: false,
            is_completion: sent.is_some(),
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
            let (batch, sets, ids) = self.next_letters(&mut untried)?;
            if ids.is_empty() {
                break;
            }
            let count = batch.rows();
            let records = TopicRecords::open(&self.topic, &self.source.options.read, None)?;
            let offer = Offer {
                sink: self,
                service,
                batch: &Arc::new(batch),
                format: &records.records.format.description(),
                base: None,
                offsets: &Offsets::new(),
                given_up: &[],
                landing: sets,
                stored: Default::default(),
            };
            let (written, left) = match offer.commit()? {
                Ok(committed) => committed,
                Err(Declined::NoRows { letters }) => {
                    tally.tell(
                        &format!("Some dead letters still do not fit, such as {}.", letters[0]),
                        service,
                    );
                    continue;
                }
                Err(_) => continue,
            };
            let landed = counted((count - left.len()) as u64, "dead letter");
            self.topic.dead_letters().dismiss_as(&ids, true)?;
            let rows = counted(written.rows, "row");
            service
                .observer
                .notice(Notice::Info(&format!("Landed {landed} in {}, as {rows}", self.lake)));
            tally.add(&written, service);
        }
        Ok(())
    }

    /// The rows of about one commit, the sets that it has taken out of `untried`, and the ids of all their letters.
    fn next_letters(
        &self,
        untried: &mut HashSet<String>,
    ) -> Result<(Batch, Vec<String>, Vec<String>)> {
        let (mut batch, mut sets, mut ids) = (Batch::default(), HashSet::new(), Vec::new());
        let (mut sources, mut copies, lake) = (HashSet::new(), Vec::new(), self.lake.address());
        self.topic.dead_letters().read(true, |id, letter| {
            let can_land =
                |kept: &KeptRow| kept.json.is_some() && kept.upsert_by == self.write.upsert_by;
            let Some(kept) = KeptRow::of(&letter).filter(can_land) else { return Ok(()) };
            let has_room = batch.bytes() < self.follow.commit_size;
            sets.extend(has_room.then(|| untried.take(&kept.set)).flatten());
            if sets.contains(&kept.set) {
                ids.push(id.to_owned());
                sources.insert(letter.source().to_owned());
                batch.add_again(letter, &kept);
            } else if kept.lake == lake && !untried.contains(&kept.set) {
                copies.push((letter.source().to_owned(), id.to_owned()));
            }
            Ok::<(), TopicError>(())
        })?;
        // A commit that failed has left these for the same messages.
        ids.extend(
            copies.into_iter().filter(|(source, _)| sources.contains(source)).map(|(_, id)| id),
        );
        Ok((batch, Vec::from_iter(sets), ids))
    }
}
