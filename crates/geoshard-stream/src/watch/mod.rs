//! Looking at a live topic from outside: its load, its hot cells, and a group's lag.

mod chunks;
mod findings;
mod old_topic;
mod pace;
mod traffic;
mod view;

use std::time::{Duration, Instant, SystemTime};

use chunks::OpenChunks;
use geoshard_core::metrics;
use old_topic::OldTopic;
use pace::Pace;
use traffic::Traffic;
pub use view::{BusyCell, PartitionState, PartitionView, View, Warning, WarningKind};

use crate::backend::{Cursor, Position, Source, Span, Unread, read_between};
use crate::error::{Result, WrongOption};
use crate::migration::{Journal, Migration, has_crossed};
use crate::wire::Header;
use crate::{ConsumerOptions, Phase, Topic, TopicError};

/// One view reads about this many messages at most. Past that it takes the newest.
const MOST_READ: u64 = 200_000;
/// Counting dead letters reads them all.
const COUNT_LETTERS_EVERY: Duration = Duration::from_secs(10);

/// What to watch for.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct WatchOptions {
    /// The group whose lag is wanted. It is not joined.
    pub group: Option<String>,
    /// Loads and hot cells are of the traffic within this time of the newest event. The default is a
    /// minute. It grows until it holds 10,000 events.
    pub window: Duration,
    /// The fullest partition over the mean that is no cause for a warning. The default is 1.1.
    pub max_imbalance: f64,
    /// A partition is stalled when messages have waited this long with no commit. The default is 30 s.
    pub stalled_after: Duration,
}

impl Default for WatchOptions {
    fn default() -> Self {
        let (window, stalled_after) = (Duration::from_secs(60), Duration::from_secs(30));
        Self { group: None, window, max_imbalance: 1.1, stalled_after }
    }
}

/// Reads envelopes in bounded memory. It writes nothing, and joins no group.
pub struct Watcher {
    named: Topic,
    options: WatchOptions,
    journal: Journal,
    /// The topics before it, the oldest first.
    old_topics: Vec<OldTopic>,
    watched: Option<Watched>,
    dead_letters: Option<(Instant, u64)>,
}

struct Watched {
    source: Box<dyn Source>,
    group: Option<Box<dyn Source>>,
    /// How far each partition has been read. It is empty before the first view.
    positions: Vec<Position>,
    /// After each partition's last real message. Kafka's markers, which follow it, are no lag.
    last_messages: Vec<Cursor>,
    traffic: Traffic,
    chunks: OpenChunks,
    pace: Pace,
    /// The group's offsets at the last view.
    unread: Vec<Unread>,
}

impl Watcher {
    pub(crate) fn open(topic: &Topic, options: &WatchOptions) -> Result<Self> {
        ConsumerOptions { group: options.group.clone(), ..Default::default() }.check_group()?;
        if !(options.max_imbalance >= 1.0 && options.max_imbalance.is_finite()) {
            return Err(WrongOption::Imbalance { given: options.max_imbalance }.into());
        }
        let (named, journal) = (topic.clone(), Journal::read(topic)?);
        journal.partitions()?;
        Ok(Self {
            named,
            options: options.clone(),
            journal,
            old_topics: Vec::new(),
            watched: None,
            dead_letters: None,
        })
    }

    /// Reads what has come since the last view. Rates are from one view to the next, so the first has none.
    ///
    /// # Errors
    /// If the topic cannot be reached. A later call may succeed.
    pub fn look(&mut self) -> Result<View> {
        self.follow()?;
        let topic = self.journal.topic.clone();
        let open = || Watched::open(&topic, &self.options);
        // After an error it is opened again, since it may be anywhere.
        // A topic that is missing may be about to be made again.
        let count = topic.partitions()?.map(|count| count as usize);
        let kept = self
            .watched
            .take()
            .filter(|watched| count.is_none_or(|count| watched.last_messages.len() == count));
        let mut watched = kept.map_or_else(open, Ok)?;
        let spans = watched.source.spans()?;
        // Offsets that have gone backwards are those of a new topic.
        if watched.positions.iter().zip(&spans).any(|(at, span)| at.offset > span.end.offset) {
            watched = open()?;
        }
        let mut unread = watched.group.as_mut().map(|group| group.unread(&spans)).transpose()?;
        let now = Instant::now();
        watched.read(&spans)?;
        for (unread, &last) in unread.iter_mut().flatten().zip(&watched.last_messages) {
            unread.count = if (1..=unread.cursor()).contains(&last) { 0 } else { unread.count };
        }
        watched.pace.add(now, &spans, unread.as_deref().unwrap_or_default());

        let mut view =
            watched.view(&topic, &self.options, unread.as_deref(), self.old_topics.is_empty());
        watched.unread = unread.unwrap_or_default();
        view.dead_letters = self.dead_letters()?;
        self.watched = Some(watched);
        for (old, group) in self.old_topics.iter_mut().zip(self.options.group.iter().cycle()) {
            let (lag, unfinished) = old.backlog(group)?;
            (view.lag, view.old_topic_lag) =
                (view.lag.map(|own| own + lag), view.old_topic_lag + lag);
            view.unfinished_chunk_groups += unfinished;
        }
        for journal in self.old_topics.iter().map(|old| &old.journal).chain([&self.journal]) {
            if let Some(live) =
                journal.history.live().filter(|_| view.migration != Phase::DualWrite)
            {
                (view.migration, view.migrating_to) =
                    (live.phase, Some(journal.target(live)?.to_string()));
            }
        }
        Ok(view)
    }

    /// Moves to the new topic once the migration has finished, or the group has crossed.
    fn follow(&mut self) -> Result<()> {
        for old in self.old_topics.iter_mut().filter(|old| old.journal.history.finished().is_none())
        {
            old.journal.refresh()?;
        }
        // Only another client's crossing can be aborted.
        if let Some(aborted) =
            self.old_topics.iter().position(|old| old.journal.history.live().is_none())
        {
            (self.journal, self.watched) =
                (self.old_topics.split_off(aborted).remove(0).journal, None);
        }
        self.journal.refresh()?;
        while let Some(live) = self.journal.history.live() {
            if live.phase != Phase::Finished && !self.has_crossed(live)? {
                break;
            }
            let next = self.journal.next(live)?;
            self.old_topics.push(OldTopic::new(std::mem::replace(&mut self.journal, next)));
            self.watched = None;
        }
        Ok(())
    }

    fn has_crossed(&self, live: &Migration) -> Result<bool> {
        let Some(group) = &self.options.group else { return Ok(false) };
        let unread = match self.watched.as_ref().filter(|watched| !watched.unread.is_empty()) {
            Some(watched) => watched.unread.clone(),
            None => {
                let mut source = self
                    .journal
                    .topic
                    .0
                    .open_source(self.journal.topic.existing_partitions()?, Some(group))?;
                source.spans().and_then(|spans| source.unread(&spans))?
            }
        };
        has_crossed(live, &self.journal.target(live)?, group, &unread)
    }

    /// They are kept by the topic that a client names, which after a migration may be either.
    fn dead_letters(&mut self) -> Result<u64> {
        if let Some((_, count)) =
            self.dead_letters.filter(|(at, _)| at.elapsed() < COUNT_LETTERS_EVERY)
        {
            return Ok(count);
        }
        let mut count = 0;
        for topic in [&self.named, &self.journal.topic].into_iter().take(self.journal.hops + 1) {
            topic.dead_letters().for_each(|_, _| {
                count += 1;
                Ok::<(), TopicError>(())
            })?;
        }
        Ok(self.dead_letters.insert((Instant::now(), count)).1)
    }
}

impl Watched {
    fn open(topic: &Topic, options: &WatchOptions) -> Result<Self> {
        let count = topic.existing_partitions()?;
        let group = options.group.as_deref().map(|group| topic.0.open_source(count, Some(group)));
        Ok(Self {
            source: topic.0.open_source(count, None)?,
            group: group.transpose()?,
            positions: Vec::new(),
            last_messages: vec![0; count as usize],
            traffic: Traffic::new(options.window, count),
            chunks: OpenChunks::default(),
            pace: Pace::default(),
            unread: Vec::new(),
        })
    }

    fn read(&mut self, spans: &[Span]) -> Result<()> {
        let (is_first, now) = (self.positions.is_empty(), SystemTime::now());
        let new = spans
            .iter()
            .zip(&self.positions)
            .map(|(span, at)| span.end.offset.saturating_sub(at.offset));
        let mut since = 0;
        if is_first || new.sum::<u64>() > MOST_READ {
            let recent = self.source.recent(spans, MOST_READ)?;
            self.positions.resize(spans.len(), Position::default());
            self.positions
                .iter_mut()
                .zip(recent.starts)
                .for_each(|(at, start)| *at = start.max(*at));
            since = recent.since;
            self.chunks = OpenChunks::starting_midway(since > 0);
        }
        read_between(&mut *self.source, &mut self.positions, spans, |source, received| {
            let wire = received.wire.borrow();
            self.last_messages[received.partition as usize] = received.after.cursor;
            if !wire.is_copy() {
                self.chunks.add(&wire);
            }
            let is_first_chunk = wire.chunk().is_none_or(|(index, _)| index == 0);
            if is_first_chunk
                && wire.header(Header::Retraction).is_none()
                && (since == 0 || source.stamp(received).is_none_or(|stamp| stamp >= since))
            {
                // In a directory only a few messages have a time, so none of them counts.
                let sent = received.sent.filter(|_| is_first && source.has_times());
                self.traffic.add(sent.unwrap_or(now).min(now), received.partition, &wire);
            }
        })?;
        self.traffic.forget_old();
        Ok(())
    }

    fn view(
        &self,
        topic: &Topic,
        options: &WatchOptions,
        unread: Option<&[Unread]>,
        is_named: bool,
    ) -> View {
        let (loads, rates) = (self.traffic.loads(), self.pace.rates());
        let (events, count) = (loads.iter().sum::<u64>(), loads.len() as u32);
        let (rate, halo_copies) = (rates.iter().sum(), self.traffic.halo_copies());
        // The rate is of messages, of which only the events have a share in a key.
        let event_rate = rate * (events as f64 / (events + halo_copies).max(1) as f64);
        let partitions = (0..loads.len()).map(|index| PartitionView {
            partition: index as u32,
            rate: rates[index],
            events: loads[index],
            hot: metrics::is_hot(loads[index], events, count, options.max_imbalance),
            lag: unread.map(|unread| unread[index].count),
            state: self.pace.state(
                index,
                unread.map(|unread| &unread[index]),
                options.stalled_after,
            ),
        });
        let held = unread
            .into_iter()
            .flatten()
            .flat_map(|unread| &unread.commit)
            .map(|commit| commit.held.len());
        let mut view = View {
            topic: topic.to_string(),
            group: options.group.clone(),
            migration: Phase::None,
            migrating_to: None,
            rate,
            lag: unread.map(|unread| unread.iter().map(|one| one.count).sum()),
            old_topic_lag: 0,
            events,
            halo_copies,
            imbalance: metrics::imbalance(&loads),
            chance_imbalance: (events > 0).then(|| metrics::chance_imbalance(events, count)),
            skewed: false,
            partitions: partitions.collect(),
            hottest: self.traffic.hottest(events, event_rate),
            unfinished_chunk_groups: self.chunks.count().max(held.sum()) as u64,
            dead_letters: 0,
            warnings: Vec::new(),
        };
        view.skewed = view.partitions.iter().any(|partition| partition.hot);
        // After a migration, a group has no committed offset in the new topic until it has run.
        let is_unknown =
            is_named && unread.is_some_and(|unread| unread.iter().all(|one| one.commit.is_none()));
        view.warnings = findings::warnings(&view, is_unknown);
        view
    }
}
