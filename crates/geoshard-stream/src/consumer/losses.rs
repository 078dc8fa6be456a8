//! What a reader does when the broker has removed messages, or its offsets have gone backwards.

use super::Problem;
use super::progress::Progress;
use super::stage::{Origin, Stage};
use crate::backend::{Position, Span};
use crate::error::Result;

impl Stage {
    /// Notes what each partition holds, so that a later trim can be told from an earlier one.
    pub(super) fn note_spans(&mut self) -> Result<()> {
        if self.source.has_retention() {
            self.spans = self.source.spans()?;
        }
        if self.options.until_end {
            self.ends = Some(match self.source.has_retention() {
                true => self.spans.iter().map(|span| span.end.cursor).collect(),
                false => self.source.ends()?,
            });
        }
        Ok(())
    }

    /// How many messages were gone when the topic was opened.
    pub(super) fn trimmed_at_start(&self) -> u64 {
        let chosen = &self.options.partitions;
        let spans = (0..).zip(&self.spans).filter(|(n, _)| chosen.is_empty() || chosen.contains(n));
        spans.map(|(_, span)| span.first.offset).sum()
    }

    pub(super) fn on_trimmed(&mut self, partition: u32, count: u64, to: Position) -> Result<()> {
        let Some(owned) = self.owned.get(&partition).filter(|owned| !owned.is_done) else {
            return Ok(());
        };
        let (span, is_alone) = (self.spans.get(partition as usize), self.options.group.is_none());
        let from = to.offset - count;
        // A reader with no offset of its own is owed only what was there when it came.
        let owed_from = span.filter(|_| owned.is_fresh && !self.is_owed_all);
        let owed_from = owed_from.map_or(from, |span| span.first.offset.clamp(from, to.offset));
        // A group will commit past the rest, so its next run could not report that.
        let owed_to = span.filter(|_| is_alone && self.ends.is_some());
        let owed_to = owed_to.map_or(to.offset, |span| span.end.offset.clamp(owed_from, to.offset));
        let earlier = if is_alone { 0 } else { owed_from - from };
        for (count, before_start) in [(earlier, true), (owed_to - owed_from, false)] {
            self.problems.extend((count > 0).then_some(Problem::Trimmed {
                partition,
                count,
                before_start,
            }));
        }
        self.skip_to(partition, to, false)
    }

    pub(super) fn on_rewound(&mut self, partition: u32, unread: u64, span: Span) -> Result<()> {
        let Some(owned) = self.owned.get_mut(&partition) else { return Ok(()) };
        let was_stopped = std::mem::replace(owned, Progress::new(None)).is_done;
        if self.held.remove(&partition).is_some() || was_stopped {
            self.source.seek(partition, span.first)?;
        }
        if let Some(end) = self.ends.as_mut().and_then(|ends| ends.get_mut(partition as usize)) {
            *end = span.end.cursor;
        }
        if let Some(noted) = self.spans.get_mut(partition as usize) {
            *noted = span;
        }
        self.problems.push_back(Problem::Rewound { partition, unread, to: span.first.offset });
        self.give_up_groups(|origin| origin.partition == partition)?;
        self.skip_to(partition, span.first, false)
    }

    pub(super) fn on_recreated(&mut self, partitions: u32) -> Result<()> {
        self.problems.push_back(Problem::Recreated { topic: self.topic.to_string() });
        self.give_up_groups(|_| true)?;
        self.start_over(partitions)?;
        self.is_owed_all = true;
        self.note_spans()
    }

    /// Their other chunks went with the old messages.
    fn give_up_groups(&mut self, wanted: impl Fn(&Origin) -> bool) -> Result<()> {
        let groups = self.open_groups(|origin, _| wanted(origin));
        groups.iter().try_for_each(|(group, _)| self.expire_group(group))
    }
}
