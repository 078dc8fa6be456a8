//! What a reader does when the broker has removed messages, or its offsets have gone backwards.

use super::Problem;
use super::progress::Progress;
use super::reader::{Step, TopicReader};
use crate::backend::{Position, Span};
use crate::error::Result;

impl TopicReader {
    pub(super) fn on_trimmed(&mut self, partition: u32, count: u64, to: Position) -> Result<()> {
        let Some(owned) = self.assignment.active(partition) else { return Ok(()) };
        let (span, is_alone) = (self.bounds.span_of(partition), self.options.group.is_none());
        let from = to.offset - count;
        if self.tracker.is_some() {
            // The checkpoint moves past all of them, so no later run could report any.
            let count = owned.undelivered(from, to.offset);
            let trimmed = Problem::Trimmed { partition, count, before_start: false };
            self.reports.problems.extend((count > 0).then_some(trimmed));
            return self.skip_to(partition, to, false);
        }
        // A reader with no offset of its own is owed only what was there when it came.
        let owed_from = span.filter(|_| owned.is_fresh && !self.bounds.is_owed_all);
        let owed_from = owed_from.map_or(from, |span| span.first.offset.clamp(from, to.offset));
        // A group will commit past the rest, so its next run could not report that.
        let owed_to = span.filter(|_| is_alone && self.bounds.ends.is_some());
        let owed_to = owed_to.map_or(to.offset, |span| span.end.offset.clamp(owed_from, to.offset));
        let earlier = if is_alone { 0 } else { owed_from - from };
        for (count, before_start) in [(earlier, true), (owed_to - owed_from, false)] {
            let trimmed = Problem::Trimmed { partition, count, before_start };
            self.reports.problems.extend((count > 0).then_some(trimmed));
        }
        self.skip_to(partition, to, false)
    }

    pub(super) fn on_rewound(&mut self, partition: u32, unread: u64, span: Span) -> Result<()> {
        let Some(owned) = self.assignment.owned.get_mut(&partition) else { return Ok(()) };
        let was_stopped = std::mem::replace(owned, Progress::new(None)).is_done;
        if self.assignment.paused.remove(&partition).is_some() || was_stopped {
            self.source.seek(partition, span.first)?;
        }
        self.bounds.replace(partition, span);
        self.tracker.iter_mut().for_each(|tracker| tracker.rewind(partition, span));
        let rewound = Problem::Rewound { partition, unread, to: span.first.offset };
        self.reports.problems.push_back(rewound);
        // Their other chunks went with the old messages.
        let unfinished = self.reassembly.give_up(|origin| origin.partition == partition);
        self.reports.give_up(&self.topic, unfinished)?;
        self.skip_to(partition, span.first, false)
    }

    pub(super) fn on_recreated(&mut self, partitions: u32) -> Result<Step> {
        self.reports.problems.push_back(Problem::Recreated { topic: self.topic.to_string() });
        self.reports.give_up(&self.topic, self.reassembly.give_up(|_| true))?;
        match self.tracker {
            Some(_) => Ok(Step::Recreated),
            None => self.start_over(partitions).map(|()| Step::Again),
        }
    }
}
