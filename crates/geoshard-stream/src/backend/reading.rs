//! Reading outside a group: a log as it grows, a stretch of a topic, and where its newest messages start.

use std::time::Duration;

use super::{Event, Log, Position, Received, Source, Span, now_ms};
use crate::TopicError;
use crate::error::{Result, WrongOption};

const WAIT: Duration = Duration::from_millis(50);

/// A message's order in time across partitions: milliseconds, or in a directory its delivery id.
pub(crate) type Stamp = u128;

/// The newest messages are those from `starts` on, less any whose stamp is before `since`.
pub(crate) struct Recent {
    pub(crate) starts: Vec<Position>,
    pub(crate) since: Stamp,
}

impl Recent {
    /// All of them, if they are no more than `count`.
    pub(crate) fn if_all(spans: &[Span], count: u64) -> Option<Self> {
        let starts = spans.iter().map(|span| span.first).collect();
        (spans.iter().map(Span::count).sum::<u64>() <= count).then_some(Self { starts, since: 0 })
    }

    /// Those that were sent within `span` of now, and about `most` at most.
    pub(crate) fn within(source: &mut dyn Source, span: Duration, most: u64) -> Result<Self> {
        let start_ms = now_ms().saturating_sub(span.as_millis().try_into().unwrap_or(u64::MAX));
        let (spans, since) =
            (source.spans()?, source.stamp_at(start_ms)?.ok_or(WrongOption::SinceWithoutTimes)?);
        let mut count = most.min(10_000);
        loop {
            let recent = source.recent(&spans, count)?;
            if recent.since < since.max(1) || count == most {
                return Ok(Self { since: since.max(recent.since), ..recent });
            }
            count = count.saturating_mul(3).min(most);
        }
    }

    /// Steps back in whichever partition is at the newest message, so that a busy one gives more.
    /// `step` goes back over at most so many messages, and gives the stamp of the first of them.
    pub(crate) fn by_walking(
        spans: &[Span],
        count: u64,
        mut step: impl FnMut(u32, Position, u64) -> Result<Option<(Position, Stamp)>>,
    ) -> Result<Self> {
        if let Some(all) = Self::if_all(spans, count) {
            return Ok(all);
        }
        let stride = (count / spans.len() as u64 / 32).clamp(1, 1000);
        let mut starts = Vec::from_iter(spans.iter().map(|span| span.end));
        let partitions = (0..spans.len()).map(|partition| (Stamp::MAX, partition));
        let (mut fronts, mut taken) = (std::collections::BinaryHeap::from_iter(partitions), 0);
        while let Some((stamp, partition)) = fronts.pop() {
            if taken >= count && stamp < Stamp::MAX {
                return Ok(Self { starts, since: stamp });
            }
            if let Some((start, stamp)) = step(partition as u32, starts[partition], stride)? {
                taken += starts[partition].offset.saturating_sub(start.offset).max(1);
                starts[partition] = start;
                fronts.push((stamp, partition));
            }
        }
        Ok(Self { starts, since: 0 })
    }
}

/// Visits the messages from `positions` to the spans' ends, and moves `positions` along.
pub(crate) fn read_between(
    source: &mut dyn Source,
    positions: &mut [Position],
    spans: &[Span],
    mut visit: impl FnMut(&dyn Source, &Received),
) -> Result<()> {
    let ends = Vec::from_iter(spans.iter().map(|span| span.end.cursor));
    let visit = |source: &dyn Source, received: &mut Received| {
        received.wire.drop_foreign_headers();
        visit(source, received);
        Ok(())
    };
    read_until(source, positions, &ends, visit).map(drop)
}

/// Gives the count of messages that were trimmed before it came to them.
fn read_until<E: From<TopicError>>(
    source: &mut dyn Source,
    positions: &mut [Position],
    ends: &[super::Cursor],
    mut visit: impl FnMut(&dyn Source, &mut Received) -> Result<(), E>,
) -> Result<u64, E> {
    let mut is_open = Vec::from_iter(positions.iter().zip(ends).map(|(at, &end)| at.cursor < end));
    let mut left = 0;
    for (partition, position) in (0..).zip(&*positions).filter(|(n, _)| is_open[*n as usize]) {
        match position.cursor {
            0 => source.start(partition)?,
            _ => source.seek(partition, *position)?,
        }
        left += 1;
    }
    let (mut received, mut trimmed) = (Received::default(), 0);
    while left > 0 {
        let (partition, to, is_last) = match source.poll(WAIT, &mut received)? {
            Event::Message | Event::Damaged(_) => {
                let partition = received.partition as usize;
                let is_inside = is_open[partition] && received.before.cursor < ends[partition];
                if is_inside {
                    visit(source, &mut received)?;
                }
                (partition, if is_inside { received.after } else { received.before }, false)
            }
            Event::AtEnd(partition, position) => (partition as usize, position, true),
            Event::Trimmed { partition, count, to } => {
                trimmed += count;
                (partition as usize, to, false)
            }
            _ => continue,
        };
        if is_open[partition] {
            positions[partition] = to;
            if is_last || to.cursor >= ends[partition] {
                (is_open[partition], left) = (false, left - 1);
                source.stop(partition as u32)?;
            }
        }
    }
    Ok(trimmed)
}

/// Reads a log once, or again and again as it grows.
#[derive(Default)]
pub(crate) struct LogReader {
    source: Option<Box<dyn Source>>,
    position: [Position; 1],
    /// How many of the log's messages were gone when it came to them.
    pub(crate) trimmed: u64,
}

impl LogReader {
    /// Visits the values that have come since the last time, up to where the log ends now.
    pub(crate) fn read_on<E: From<TopicError>>(
        &mut self,
        log: &dyn Log,
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        // After an error it is opened again, since it may be anywhere.
        let source = self.source.take().map_or_else(|| log.open_reader(), |kept| Ok(Some(kept)))?;
        let Some(mut source) = source else { return Ok(()) };
        let ends = source.ends()?;
        // A log that ends before what was read of it is a new one.
        if ends[0] < self.position[0].cursor {
            self.position = Default::default();
        }
        self.trimmed += read_until(&mut *source, &mut self.position, &ends, |_, received| {
            visit(&received.wire.value)
        })?;
        self.source = Some(source);
        Ok(())
    }
}
