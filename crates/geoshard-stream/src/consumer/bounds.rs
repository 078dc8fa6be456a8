//! Where a reader starts and stops in each partition, and which messages it is owed.

use super::ConsumerOptions;
use crate::backend::{Cursor, Position, Recent, Source, Span};
use crate::error::Result;

#[derive(Default)]
pub(super) struct Bounds {
    /// Where the newest messages start, if only they are wanted.
    pub(super) recent: Option<Recent>,
    pub(super) notes_stamps: bool,
    /// Where to stop in each partition, if it is to stop.
    pub(super) ends: Option<Vec<Cursor>>,
    /// What each partition held at the start, where the broker may remove messages.
    spans: Vec<Span>,
    /// Even what was trimmed before the start was due to this reader.
    pub(super) is_owed_all: bool,
    pub(super) has_ended: bool,
}

impl Bounds {
    /// For a reader of the newest messages, or of all.
    pub(super) fn new(source: &mut dyn Source, options: &ConsumerOptions) -> Result<Self> {
        let recent = match (options.since, options.last) {
            (Some(span), last) => Some(Recent::within(source, span, last.unwrap_or(u64::MAX))?),
            (None, Some(last)) => {
                Some(source.spans().and_then(|spans| source.recent(&spans, last))?)
            }
            (None, None) => None,
        };
        let notes_stamps = options.notes_sending_order || recent.is_some();
        Ok(Self { recent, notes_stamps, ..Self::default() })
    }

    /// Notes what each partition holds, so that a later trim can be told from an earlier one.
    pub(super) fn note(&mut self, source: &mut dyn Source, until_end: bool) -> Result<()> {
        if source.has_retention() {
            self.spans = source.spans()?;
        }
        if until_end {
            self.ends = Some(match source.has_retention() {
                true => self.spans.iter().map(|span| span.end.cursor).collect(),
                false => source.ends()?,
            });
        }
        Ok(())
    }

    /// A partition has started again, and holds this.
    pub(super) fn replace(&mut self, partition: u32, span: Span) {
        if let Some(end) = self.ends.as_mut().and_then(|ends| ends.get_mut(partition as usize)) {
            *end = span.end.cursor;
        }
        if let Some(noted) = self.spans.get_mut(partition as usize) {
            *noted = span;
        }
    }

    /// Where to start, unless that is the beginning.
    pub(super) fn start_of(&self, partition: u32) -> Option<Position> {
        let start = self.recent.as_ref()?.starts.get(partition as usize);
        start.copied().filter(|start| start.cursor > 0)
    }

    pub(super) fn end_of(&self, partition: u32) -> Option<Cursor> {
        // A partition that was added since then had nothing.
        self.ends.as_ref().map(|ends| ends.get(partition as usize).copied().unwrap_or(0))
    }

    pub(super) fn span_of(&self, partition: u32) -> Option<&Span> {
        self.spans.get(partition as usize)
    }

    /// How many messages of the `chosen` partitions, or of all, were gone when the topic was opened.
    pub(super) fn trimmed_at_start(&self, chosen: &[u32]) -> u64 {
        let spans = (0..).zip(&self.spans).filter(|(n, _)| chosen.is_empty() || chosen.contains(n));
        spans.map(|(_, span)| span.first.offset).sum()
    }
}
