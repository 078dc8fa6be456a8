//! The messages of one commit.

use std::ops::Range;

use geoshard_core::Rejection;
use geoshard_io::JsonFormat;
use geoshard_lake::{FeedEvent, Sent};
use geoshard_stream::{DeadLetter, HeldMessages, Message};

use crate::topics::rows::{Made, RowMaker};

#[derive(Default)]
pub(super) struct Batch {
    held: HeldMessages,
    /// The JSON of the rows that are not their message's value.
    text: Vec<u8>,
    /// One for each message that is held.
    rows: Vec<(Option<Range<usize>>, FeedEvent)>,
    /// For each row of a change that is upserted, the JSON of its id alone.
    ids: Vec<(usize, Range<usize>)>,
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
                    (Made::Change { id_bytes }, Some(all)) => {
                        self.ids.push((self.rows.len(), all.start..all.start + id_bytes));
                        Some(all.start + id_bytes..all.end)
                    }
                    (_, span) => span,
                };
                self.rows.push((span, FeedEvent { sent, is_delete: made == Made::Delete }));
            }
        }
        (self.messages, self.last_message_ms) = (self.messages + 1, message.timestamp_ms());
        Ok(())
    }

    /// About the bytes of its messages. A letter counts for more, since it takes more memory.
    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.held.bytes().max(self.text.len()) + 1024 * self.letters.len()
    }

    pub(super) fn rows(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn event(&self, row: usize) -> FeedEvent {
        self.rows[row].1
    }

    pub(super) fn letter(&self, row: usize, rejection: &Rejection) -> DeadLetter {
        self.held.letter(row, rejection)
    }

    /// The id as an object, if the row is that of a change to a table.
    pub(super) fn changed_id(&self, row: usize) -> Option<&[u8]> {
        let at = self.ids.binary_search_by_key(&row, |(own, _)| *own).ok()?;
        Some(&self.text[self.ids[at].1.clone()])
    }

    pub(super) fn json(&self, row: usize) -> &[u8] {
        self.rows[row].0.clone().map_or_else(|| self.held.value(row), |span| &self.text[span])
    }
}
