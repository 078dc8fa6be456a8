//! Who has followed a migration, and who has not.

use serde::{Deserialize, Serialize};

use super::strays::{MOST_READ, only_in_new, unread_alone};
use super::{History, Journal, Migration, Phase, Strays};
use crate::backend::{Cursor, Groups, Leases, Span, Unread};
use crate::error::Result;
use crate::{Problem, Topic};

/// A topic's latest migration.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct MigrationStatus {
    /// The old topic.
    pub topic: String,
    /// How far it has come.
    pub phase: Phase,
    /// The new topic.
    pub to: Option<String>,
    /// The id of the new topic's plan.
    pub plan_id: Option<String>,
    /// The topics that migrated before it, from the one that was named on.
    pub earlier: Vec<String>,
    /// The producers that hold a lease on the old topic.
    pub producers: Vec<ProducerStatus>,
    /// The groups that have a committed offset in the old topic, or are reading it.
    pub groups: Vec<GroupStatus>,
    /// What has reached the old topic alone since the start.
    pub strays: Strays,
    /// What is in the way, in sentences: of the finish, and afterwards of deleting the topic that is left.
    pub blockers: Vec<String>,
}

/// A running producer. This is also what its lease says.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProducerStatus {
    /// What its delivery ids start with.
    pub id: String,
    /// The name of its machine.
    pub host: String,
    /// Its process there.
    pub pid: u32,
    /// The id of the migration that it follows.
    pub migration: Option<String>,
    /// Whether that is the one in force.
    pub switched: bool,
}

/// A consumer group of the old topic.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct GroupStatus {
    /// Its name.
    pub name: String,
    /// Whether it reads the new topic.
    pub crossed: bool,
    /// The messages of the old topic that it has not committed. Once it has crossed, copies do not count.
    pub lag: u64,
}

impl ProducerStatus {
    pub(super) fn living(leases: &mut dyn Leases) -> Result<Vec<Self>> {
        Ok(leases.living()?.iter().filter_map(|text| serde_json::from_str(text).ok()).collect())
    }
}

impl MigrationStatus {
    pub(super) fn gather(journal: &mut Journal) -> Result<Self> {
        let old = journal.topic.clone();
        let open = |count| old.0.open_source(count, None);
        let mut source = journal.partitions()?.map(open).transpose()?;
        // The fences that it knows then lie within the spans.
        journal.refresh()?;
        let earlier = journal.history.live().cloned();
        let spans = source.as_mut().map_or(Ok(Vec::new()), |source| source.spans())?;
        let producers = ProducerStatus::living(&mut *old.0.leases())?;
        let (backlogs, unknown) = backlogs(&old, &spans)?;
        // Last, so that it knows of every fence and crossing that the rest shows.
        journal.refresh()?;

        let (latest, live) = (journal.history.migrations.last(), journal.history.live());
        let new = latest.map(|latest| journal.target(latest)).transpose()?;
        let mut status = Self {
            topic: old.to_string(),
            phase: latest.map_or(Phase::None, |latest| latest.phase),
            to: new.as_ref().map(Topic::to_string),
            plan_id: latest.map(|latest| latest.to_plan.clone()),
            earlier: Vec::new(),
            producers,
            groups: Vec::new(),
            strays: Strays::default(),
            blockers: Vec::new(),
        };
        for producer in &mut status.producers {
            producer.switched = producer.migration.as_ref() == live.map(|live| &live.id)
                || live.is_some_and(|live| live.switched.contains(&producer.id));
        }
        let mut uncommitted = Vec::new();
        for (name, unread) in backlogs {
            uncommitted.extend(unread.iter().all(|one| one.commit.is_none()).then(|| name.clone()));
            let crossed = live
                .zip(new.as_ref())
                .map_or(Ok(false), |(live, new)| has_crossed(live, new, &name, &unread))?;
            let lag = match (live.filter(|_| crossed), &mut source) {
                (Some(live), Some(source)) => {
                    unread_alone(&mut **source, &spans, &unread, live, MOST_READ)?
                }
                _ => unread.iter().map(|one| one.count).sum(),
            };
            status.groups.push(GroupStatus { name, crossed, lag });
        }
        if let (Some(live), Some(source)) = (live, &mut source) {
            let fences = earlier
                .filter(|earlier| earlier.id == live.id)
                .map_or_else(|| live.fences[..1].to_vec(), |earlier| earlier.fences);
            status.strays =
                Strays::find(&mut **source, &spans, &Migration { fences, ..live.clone() })?;
            status.blockers = status.in_the_way(&uncommitted);
            let unknown = unknown.iter().filter(|_| !old.0.accepts_risk());
            status
                .blockers
                .extend(unknown.map(|why| {
                    format!("{why} (`accept_risk=` goes by the groups that are shown)")
                }));
        }
        if let Some(new) = new.filter(|_| status.phase == Phase::Aborted) {
            status.blockers.extend(needed_in_new(&new, &journal.history)?);
        }
        if journal.is_cut()? {
            status.blockers.push(Problem::JournalLost { topic: old.to_string() }.to_string());
        }
        Ok(status)
    }

    /// Adds a migration that finished before this one. Whoever is still behind that needs this topic too.
    pub(super) fn follow(&mut self, earlier: Self) {
        if self.phase == Phase::Finished {
            let named = |blocker| format!("in {}, {blocker}", earlier.topic);
            self.blockers.extend(earlier.blockers.iter().map(named));
        }
        self.earlier.push(earlier.topic);
    }

    /// The `uncommitted` groups have members in the old topic, and no offsets.
    fn in_the_way(&self, uncommitted: &[String]) -> Vec<String> {
        let is_finished = self.phase == Phase::Finished;
        let producers =
            self.producers.iter().filter(|one| is_finished || !one.switched).map(|one| {
                let ProducerStatus { id, host, pid, .. } = one;
                format!("producer {id} (process {pid} on {host:?}) has not seen the change yet")
            });
        let groups = self.groups.iter().filter_map(|GroupStatus { name, crossed, lag }| match lag {
            _ if !crossed && uncommitted.contains(name) => Some(format!(
                "group {name:?} is reading the old topic, and has committed no offset on the broker: move it to the new topic if it keeps them elsewhere"
            )),
            0 if !crossed && !is_finished => Some(format!(
                "group {name:?} has not crossed: run one of its consumers, or point it at the new topic if it is not geoshard's"
            )),
            1.. if !crossed => Some(format!(
                "group {name:?} has not crossed, and has {lag} of the old topic's messages to read"
            )),
            1.. if is_finished => {
                Some(format!("group {name:?} has {lag} of the old topic's messages to read"))
            }
            _ => None,
        });
        producers.chain(groups).chain(self.strays.in_the_way()).collect()
    }
}

/// Why the new topic cannot simply be left.
pub(super) fn needed_in_new(new: &Topic, history: &History) -> Result<Option<String>> {
    let count = only_in_new(new, history)?;
    Ok((count > 0).then(|| format!("{count} of the messages in {new} were written to it alone, and are not in the old topic")))
}

/// A group, and what it has not committed of each partition.
type Backlog = (String, Vec<Unread>);

/// The groups of a topic, and why there may be others.
///
/// Kafka lists all of a cluster's groups, and each takes a connection, so several are asked at once.
fn backlogs(topic: &Topic, spans: &[Span]) -> Result<(Vec<Backlog>, Vec<String>)> {
    const AT_ONCE: usize = 16;
    let unread =
        |group: &String| topic.0.open_source(spans.len() as u32, Some(group))?.unread(spans);
    let Groups { mut names, mut unknown } =
        if spans.is_empty() { Groups::default() } else { topic.0.groups()? };
    names.sort();
    names.dedup();
    let answers = names.chunks(AT_ONCE).flat_map(|names| {
        std::thread::scope(|scope| {
            let asked = Vec::from_iter(names.iter().map(|name| scope.spawn(|| unread(name))));
            Vec::from_iter(asked.into_iter().map(crate::backend::joined))
        })
    });
    let (mut found, mut uncommitted) = (Vec::new(), Vec::new());
    for (name, answer) in names.iter().cloned().zip(answers) {
        match answer? {
            unread if unread.iter().flat_map(|one| &one.commit).any(|own| own.is_shown) => {}
            unread if unread.iter().any(|one| one.commit.is_some()) => found.push((name, unread)),
            _ => uncommitted.push(name),
        }
    }
    let reading = topic.0.groups_reading(uncommitted)?;
    let everything = || Vec::from_iter(spans.iter().map(|span| span.after(None)));
    found.extend(reading.names.into_iter().map(|name| (name, everything())));
    unknown.extend(reading.unknown);
    Ok((found, unknown))
}

/// Another client's group says nothing in the journal, but has committed offsets in the new topic once it is moved.
pub(crate) fn has_crossed(
    live: &Migration,
    new: &Topic,
    group: &str,
    unread: &[Unread],
) -> Result<bool> {
    let reached = unread.iter().map(|one| if one.count == 0 { Cursor::MAX } else { one.cursor() });
    if live.crossed.contains(group) || live.fences_behind(&Vec::from_iter(reached)) == 0 {
        return Ok(live.crossed.contains(group));
    }
    let Some(count) = new.partitions()? else { return Ok(false) };
    let commits = new.0.open_source(count, Some(group))?.commits()?;
    let mut commits = commits.iter().flatten();
    Ok(commits.any(|commit| commit.next.cursor > 0 || live.phase == Phase::Finished))
}
