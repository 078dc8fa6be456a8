//! Events that reached the old topic alone: from other clients, or producers that had not yet switched.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::{Copy, History, Mark, Migration};
use crate::Topic;
use crate::backend::{Cursor, Position, Received, Source, Span, Unread, read_between};
use crate::error::Result;
use crate::wire::Header;

/// A source counts as stopped when nothing has come from it for this long.
const QUIET: Duration = Duration::from_secs(10);
pub(super) const MOST_READ: u64 = 2_000_000;
const MOST_SOURCES: usize = 1000;

/// The events that have reached the old topic alone. A group that has crossed still delivers them.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Strays {
    /// How many there are.
    pub count: u64,
    /// Whether only the newest 2,000,000 messages since the start were read.
    pub partial: bool,
    /// Who sent them.
    pub sources: Vec<StraySource>,
}

/// One geoshard producer, or all other clients.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StraySource {
    /// The producer's id, or `None` for other clients.
    pub producer: Option<String>,
    /// Its events.
    pub count: u64,
    /// The age of the last of them. In a directory, it is at least this old.
    pub seconds_ago: f64,
    /// Whether the producer has followed the migration since.
    pub switched: bool,
}

#[derive(Default)]
struct Tally {
    sources: BTreeMap<Option<String>, (u64, Option<SystemTime>)>,
    /// A directory keeps no time for them. They are no later than the next message that has one.
    undated: BTreeMap<u32, BTreeSet<Option<String>>>,
}

impl Tally {
    fn date(&mut self, partition: u32, time: SystemTime) {
        for source in self.undated.remove(&partition).into_iter().flatten() {
            self.sources.entry(source).and_modify(|(_, last)| *last = Some(time).max(*last));
        }
    }
}

/// Where to read from to see the newest of what follows `from`, and whether that leaves any out.
fn newest_from(
    source: &mut dyn Source,
    spans: &[Span],
    from: &[Cursor],
    most: u64,
) -> Result<(Vec<Position>, bool)> {
    let (mut starts, mut is_partial) = (source.recent(spans, most)?.starts, false);
    for ((start, &cursor), span) in starts.iter_mut().zip(from).zip(spans) {
        is_partial |= start.cursor > cursor.max(span.first.cursor);
        *start = Position::uncounted(cursor).max(*start);
    }
    Ok((starts, is_partial))
}

fn is_copy(received: &Received, copy: Copy, is_wanted: impl Fn(&str) -> bool) -> bool {
    Mark::all_in(received.wire.header(Header::Migration))
        .any(|mark| mark.copy == copy && is_wanted(mark.migration))
}

/// A group's lag in the old topic, less the copies, which it gets from the new one.
pub(crate) fn unread_alone(
    source: &mut dyn Source,
    spans: &[Span],
    unread: &[Unread],
    live: &Migration,
    most: u64,
) -> Result<u64> {
    let lag: u64 = unread.iter().map(|one| one.count).sum();
    if lag == 0 {
        return Ok(0);
    }
    let commits = Vec::from_iter(unread.iter().map(Unread::cursor));
    let ((mut starts, _), mut counts) = (newest_from(source, spans, &commits, most)?, [0, 0]);
    read_between(source, &mut starts, spans, |_, received| {
        counts[usize::from(is_copy(received, Copy::Old, |id| id == live.id))] += 1;
    })?;
    // What is too far back to read is a backlog before the start, and copies after it.
    let [alone, copies] = counts;
    Ok(if live.fences_behind(&commits) > 0 { alone } else { lag.saturating_sub(copies) })
}

/// The messages of the new topic that are no copies, since someone wrote to it by name.
pub(crate) fn only_in_new(new: &Topic, history: &History) -> Result<u64> {
    let Some(count) = new.partitions()? else { return Ok(0) };
    let (mut source, mut found) = (new.0.open_source(count, None)?, 0);
    let spans = source.spans()?;
    let mut starts = source.recent(&spans, MOST_READ)?.starts;
    read_between(&mut *source, &mut starts, &spans, |_, received| {
        let is_in_both = is_copy(received, Copy::New, |id| history.find(id).is_some());
        found += u64::from(!is_in_both && !received.wire.borrow().is_copy());
    })?;
    Ok(found)
}

impl Strays {
    pub(super) fn find(source: &mut dyn Source, spans: &[Span], live: &Migration) -> Result<Self> {
        // A topic that ends before a fence was deleted and made anew, so all of it is new.
        let ends = Vec::from_iter(spans.iter().map(|span| span.end.cursor));
        let is_same =
            ends.len() == live.fences[0].len() && live.fences_behind(&ends) == live.fences.len();
        let from = if is_same { live.fences[0].clone() } else { vec![0; ends.len()] };
        let (mut starts, partial) = newest_from(source, spans, &from, MOST_READ)?;
        let mut tally = Tally::default();
        read_between(source, &mut starts, spans, |_, received| {
            let wire = received.wire.borrow();
            if !is_copy(received, Copy::Old, |id| id == live.id) {
                let producer = wire.delivery().map(|(producer, _)| format!("{producer:016x}"));
                let is_known = tally.sources.contains_key(&producer);
                let producer = producer.filter(|_| is_known || tally.sources.len() < MOST_SOURCES);
                tally.sources.entry(producer.clone()).or_default().0 +=
                    u64::from(wire.begins_event());
                tally.undated.entry(received.partition).or_default().insert(producer);
            }
            received.sent.inspect(|&time| tally.date(received.partition, time));
        })?;
        for partition in Vec::from_iter(tally.undated.keys().copied()) {
            tally.date(partition, source.last_written(partition).unwrap_or_else(SystemTime::now));
        }
        let sources = Vec::from_iter(tally.sources.into_iter().map(|(producer, (count, last))| {
            let age = last.and_then(|last| last.elapsed().ok()).unwrap_or_default();
            let switched = producer.as_ref().is_some_and(|id| live.switched.contains(id));
            StraySource { producer, count, seconds_ago: age.as_millis() as f64 / 1e3, switched }
        }));
        Ok(Self { count: sources.iter().map(|source| source.count).sum(), partial, sources })
    }

    fn unswitched(&self) -> impl Iterator<Item = &StraySource> {
        self.sources.iter().filter(|source| !source.switched)
    }

    pub(super) fn may_go_on(&self) -> bool {
        self.unswitched().next().is_some()
    }

    pub(super) fn in_the_way(&self) -> impl Iterator<Item = String> {
        self.unswitched().filter(|one| one.seconds_ago < QUIET.as_secs_f64()).map(StraySource::told)
    }

    pub(super) fn growth_since(&self, before: &Self) -> Vec<String> {
        let has_grown = |now: &&StraySource| {
            let mut earlier = before.sources.iter().filter(|then| then.producer == now.producer);
            now.seconds_ago >= QUIET.as_secs_f64() && !earlier.any(|then| then.count >= now.count)
        };
        self.unswitched().filter(has_grown).map(StraySource::told).collect()
    }
}

impl StraySource {
    fn told(&self) -> String {
        let who = self.producer.as_ref().map(|id| format!("producer {id}"));
        format!(
            "events from {} are reaching the old topic alone ({} so far): stop or move the sender, and wait {} s",
            who.as_deref().unwrap_or("other clients"),
            self.count,
            QUIET.as_secs()
        )
    }
}
