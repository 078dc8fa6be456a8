//! The messages of one commit.

use std::ops::Range;

use geoshard_core::{Rejection, RejectionKind};
use geoshard_io::JsonFormat;
use geoshard_lake::{FeedEvent, Sent};
use geoshard_stream::{DeadLetter, HeldMessages, Message};

use super::letters::KeptRow;
use crate::topics::rows::{Made, RowMaker};

#[derive(Default)]
pub(super) struct Batch {
    held: HeldMessages,
    /// The JSON of the rows that are not their message's value.
    text: Vec<u8>,
    /// One for each message that is held.
    rows: Vec<(Option<Range<usize>>, FeedEvent)>,
    /// For each row that is upserted, the JSON of its id alone, and whether it is a table's change.
    ids: Vec<(usize, Range<usize>, bool)>,
    /// One for each row, where it is of dead letters and holds no message.
    earlier: Vec<DeadLetter>,
    /// Of the messages that could not be decoded.
    pub(super) letters: Vec<DeadLetter>,
    pub(super) messages: u64,
    pub(super) last_message_ms: Option<u64>,
}

impl Batch {
    #[inline]
    pub(super) fn add(
        &mut self,
        message: Message<'_>,
        maker: &RowMaker,
        format: &JsonFormat,
    ) -> Result<(), Rejection> {
        let start = self.text.len();
        match maker.make(message, format, &mut self.text) {
            Err(rejection) if !rejection.blames_record() => return Err(rejection),
            Err(rejection) => self.letters.push(DeadLetter::of_message(message, &rejection)),
            Ok(Made::Nothing) => {}
            Ok(made) => {
                let sent = if maker.upsert_by.is_empty() {
                    Sent::default()
                } else {
                    Sent(message.sending())
                };
                self.held.push(message);
                let span = (made != Made::SameRow).then_some(start..self.text.len());
                let span = match (made, span) {
                    (Made::Upsert { id_bytes, is_change }, Some(all)) => {
                        self.ids.push((
                            self.rows.len(),
                            all.start..all.start + id_bytes,
                            is_change,
                        ));
                        Some(all.start + id_bytes..all.end)
                    }
                    (_, span) => span,
                };
                self.rows.push((
                    span,
                    FeedEvent { sent, is_delete: made == Made::Delete, is_completion: false },
                ));
            }
        }
        (self.messages, self.last_message_ms) = (self.messages + 1, message.timestamp_ms());
        Ok(())
    }

    /// About the bytes of its messages. A letter counts for more, since it takes more memory.
    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.held.bytes().max(self.text.len()) + 1024 * (self.letters.len() + self.earlier.len())
    }

    pub(super) fn rows(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn event(&self, row: usize) -> FeedEvent {
        self.rows[row].1
    }

    /// For the row that a letter has kept.
    pub(super) fn add_again(&mut self, letter: DeadLetter, kept: &KeptRow) {
        let start = self.text.len();
        self.text.extend_from_slice(kept.json.as_deref().unwrap_or_default().as_bytes());
        self.rows.push((Some(start..self.text.len()), kept.event()));
        self.earlier.push(letter);
    }

    /// `is_stored_in_part` says that the lake gets the row without some values.
    pub(super) fn letter(
        &self,
        row: usize,
        rejection: &Rejection,
        is_stored_in_part: bool,
    ) -> DeadLetter {
        if let Some(earlier) = self.earlier.get(row) {
            return earlier.clone().rejected_again(rejection);
        }
        let (mut letter, event) = (self.held.letter(row, rejection), self.event(row));
        // Only a stored row could show later that an upsert has not been overtaken.
        let is_plain =
            !event.is_delete && self.id(row).is_none() && rejection.kind() == RejectionKind::Field;
        let json =
            (is_plain || is_stored_in_part).then(|| String::from_utf8_lossy(self.json(row)).into());
        let sent = is_stored_in_part.then(|| event.sent.to_string());
        KeptRow { json, sent, ..KeptRow::default() }.put_in(&mut letter);
        letter
    }

    /// For a row that is upserted, its id as an object, and whether it is a table's change.
    pub(super) fn id(&self, row: usize) -> Option<(&[u8], bool)> {
        let (_, span, is_change) =
            &self.ids[self.ids.binary_search_by_key(&row, |(own, ..)| *own).ok()?];
        Some((&self.text[span.clone()], *is_change))
    }

    pub(super) fn json(&self, row: usize) -> &[u8] {
        self.rows[row].0.clone().map_or_else(|| self.held.value(row), |span| &self.text[span])
    }
}
