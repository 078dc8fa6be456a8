//! Which messages a consumer delivers, and when, from a chain of topics that migrations have linked.

use std::collections::BTreeSet;

use super::{Copy, Entry, History, Mark, Migration, Phase};
use crate::backend::Cursor;

/// Other programs can write any header, so what is remembered of them is bounded.
const MOST_FOREIGN: usize = 10_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Verdict {
    Deliver,
    /// Its other copy is delivered.
    Skip,
    /// Hold its partition here, and ask again after the next refresh.
    Wait,
}

pub(crate) struct DeliveryRule {
    group: Option<String>,
    /// It reads no further than the ends that it noted, so it waits for no later barrier.
    stops_at_end: bool,
    stays: bool,
    /// It lets both copies of an event through, to a consumer that drops the second itself.
    takes_both_copies: bool,
    /// How many migrations are followed before they finish.
    early: usize,
    /// One for each topic, the oldest first.
    links: Vec<Link>,
    /// Migrations that a message has named, and that the journals did not have at the last refresh.
    unknown: BTreeSet<String>,
    /// Migrations that a later refresh did not find either. They are from before the first topic.
    foreign: BTreeSet<String>,
}

/// A topic, and how far its migration has come.
struct Link {
    history: History,
    /// A consumer with no group stores nothing, so it cannot rule out an abort. It takes the old
    /// copies, and moves on only after the finish.
    takes_old_copies: bool,
    /// The group has crossed, or the migration has finished or is followed early.
    is_final: bool,
    barrier: usize,
    /// How many fences everything has been delivered up to.
    passed: usize,
}

impl DeliveryRule {
    pub(crate) fn new(group: Option<String>) -> Self {
        let (links, unknown, foreign) = Default::default();
        Self {
            group,
            stops_at_end: false,
            stays: false,
            takes_both_copies: false,
            early: 0,
            links,
            unknown,
            foreign,
        }
    }

    /// For a consumer that stays on the old topic whatever happens.
    pub(crate) fn staying() -> Self {
        Self { stays: true, ..Self::new(None) }
    }

    /// For a consumer that remembers which copies it has delivered.
    pub(crate) fn taking_both_copies() -> Self {
        Self { takes_both_copies: true, ..Self::new(None) }
    }

    /// The consumer was asked for the topic that this many migrations lead to, so it does not wait for them to
    /// finish. That is safe only if it takes both copies.
    pub(crate) fn follow_early(&mut self, migrations: usize) {
        self.early = migrations;
    }

    pub(crate) fn stop_at_end(&mut self) {
        self.stops_at_end = true;
    }

    /// Takes a topic's journal as it is now. Says whether the topics after it are still the same.
    pub(crate) fn observe(&mut self, topic: usize, history: &History) -> bool {
        let is_finished = history.finished().is_some();
        if topic == self.links.len() {
            let takes_old_copies =
                self.group.is_none() && (self.stays || self.takes_both_copies || !is_finished);
            let history = History::default();
            self.links.push(Link {
                history,
                takes_old_copies,
                is_final: false,
                barrier: 0,
                passed: 0,
            });
        }
        let link = &mut self.links[topic];
        let is_same =
            link.history.live().map(|live| &live.id) == history.live().map(|live| &live.id);
        link.history.clone_from(history);
        let crossed = history.live().zip(self.group.as_ref());
        link.is_final =
            is_finished || crossed.is_some_and(|(live, group)| live.crossed.contains(group));
        link.is_final |= topic < self.early && history.live().is_some();
        if !self.stops_at_end {
            link.barrier = history.live().map_or(0, |live| live.barrier);
        }
        if !is_same {
            link.passed = 0;
            self.links.truncate(topic + 1);
        }
        is_same
    }

    pub(crate) fn has_unknown(&self) -> bool {
        !self.unknown.is_empty()
    }

    /// Every journal has been read since the last verdict.
    pub(crate) fn has_refreshed(&mut self) {
        if self.foreign.len() > MOST_FOREIGN {
            self.foreign.clear();
        }
        self.foreign.append(&mut self.unknown);
    }

    /// The migration whose new topic is to be read as well.
    pub(crate) fn followed(&self, topic: usize) -> Option<&Migration> {
        let link = &self.links[topic];
        let live = link.history.live().filter(|_| !self.stays);
        live.filter(|_| !link.takes_old_copies || link.is_final)
    }

    /// The next fence in a topic that is not known to be passed.
    pub(crate) fn next_fence(&self, topic: usize) -> Option<&[Cursor]> {
        self.followed(topic)?.fences.get(self.links[topic].passed).map(Vec::as_slice)
    }

    /// Everything before these cursors has been delivered, by whichever member, and is durable.
    pub(crate) fn reach(&mut self, topic: usize, cursors: &[Cursor]) {
        let link = &mut self.links[topic];
        let passed = link.history.live().map_or(0, |live| live.fences_behind(cursors));
        link.passed = link.passed.max(passed);
    }

    /// The topic has been deleted, so nothing in it is waited for.
    pub(crate) fn lose(&mut self, topic: usize) {
        self.links[topic].passed = usize::MAX;
    }

    /// The entry to append, if the group may cross now. It has crossed once the journal says so.
    pub(crate) fn crossing(&self, topic: usize) -> Option<Entry> {
        let link = &self.links[topic];
        let is_due = !link.is_final && link.passed > link.barrier && self.is_open(topic);
        let (live, group) = (link.history.live().filter(|_| is_due)?, self.group.clone()?);
        Some(Entry::Cross { id: live.id.clone(), group })
    }

    /// Whether every barrier before a topic has been passed, for good.
    pub(crate) fn is_open(&self, topic: usize) -> bool {
        self.links[..topic].iter().all(|link| link.is_final && link.passed > link.barrier)
    }

    #[inline]
    pub(crate) fn verdict(&mut self, topic: usize, header: Option<&[u8]>) -> Verdict {
        match header {
            _ if !self.is_open(topic) => Verdict::Wait,
            None => Verdict::Deliver,
            Some(_) => Mark::all_in(header).fold(Verdict::Deliver, |so_far, mark| {
                match (so_far, self.judge(topic, mark)) {
                    (Verdict::Wait, _) | (_, Verdict::Deliver) => so_far,
                    (_, verdict) => verdict,
                }
            }),
        }
    }

    fn judge(&mut self, topic: usize, mark: Mark<'_>) -> Verdict {
        let mut links = self.links[..=topic].iter().enumerate();
        let found =
            links.find_map(|(at, link)| Some((at, link, link.history.find(mark.migration)?)));
        let Some((from, link, migration)) = found else {
            if self.foreign.contains(mark.migration) || (topic == 0 && mark.copy != Copy::Old) {
                return Verdict::Deliver;
            }
            self.unknown.insert(mark.migration.to_owned());
            return Verdict::Wait;
        };
        let takes_old_copy = link.takes_old_copies || migration.phase == Phase::Aborted;
        let skips_new_copy =
            takes_old_copy && (!self.takes_both_copies || migration.phase == Phase::Aborted);
        match (from == topic, mark.copy) {
            (true, Copy::Old) if takes_old_copy => Verdict::Deliver,
            (true, Copy::Old) if link.is_final => Verdict::Skip,
            (true, Copy::Old) => Verdict::Wait,
            (true, _) => Verdict::Deliver,
            (false, Copy::New) if skips_new_copy => Verdict::Skip,
            (false, _) if link.passed > mark.fence => Verdict::Deliver,
            (false, _) => Verdict::Wait,
        }
    }
}
