//! Events that reached the old topic alone: from other clients, or producers that had not yet switched.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::{Copy, Mark, Migration};
use crate::backend::{Position, Source, Span, read_between};
use crate::error::Result;
use crate::wire::Header;

/// A source counts as stopped when nothing has come from it for this long.
const QUIET: Duration = Duration::from_secs(10);
const MOST_READ: u64 = 2_000_000;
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

impl Strays {
    pub(super) fn find(source: &mut dyn Source, spans: &[Span], live: &Migration) -> Result<Self> {
        let recent = source.recent(spans, MOST_READ)?.starts;
        let at_start = live.fences[0].iter().copied().chain(std::iter::repeat(0));
        let (mut starts, mut partial) = (Vec::new(), false);
        for ((recent, cursor), span) in recent.into_iter().zip(at_start).zip(spans) {
            partial |= recent.cursor > cursor.max(span.first.cursor);
            starts.push(if recent.cursor >= cursor { recent } else { Position::uncounted(cursor) });
        }
        let mut tally = Tally::default();
        read_between(source, &mut starts, spans, |_, received| {
            let wire = received.wire.borrow();
            let mut marks = Mark::all_in(wire.header(Header::Migration));
            let is_copy = marks.any(|mark| mark.migration == live.id && mark.copy == Copy::Old);
            if !is_copy {
                let producer = wire.delivery().map(|(producer, _)| format!("{producer:016x}"));
                let is_known = tally.sources.contains_key(&producer);
                let producer = producer.filter(|_| is_known || tally.sources.len() < MOST_SOURCES);
                let is_event = wire.chunk().is_none_or(|(index, _)| index == 0);
                tally.sources.entry(producer.clone()).or_default().0 += u64::from(is_event);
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
