//! Starting, finishing and aborting. Each takes effect with one entry, so it can be run again.

use std::time::{Duration, Instant};

use geoshard_core::{Halo, Plan};

use super::status::needed_in_new;
use super::{Entry, Journal, Migration, MigrationStatus, Phase, ProducerStatus};
use crate::backend::{NewTopic, check_same_plan, random_id, when_free};
use crate::error::{Busy, MigrationConflict, Result, WrongOption};
use crate::{ProducerOptions, Topic, TopicError};

/// A message's own time may be anything, so `finish` also listens for this long.
const SECOND_LOOK: Duration = Duration::from_secs(1);

const PRODUCERS_FOLLOW: Duration = Duration::from_secs(2);

/// Changes a live topic's plan, by moving its producers and consumers to a new topic.
///
/// No event is lost, and one producer's events of one key are first delivered in order.
pub struct Migrator(pub(crate) Topic);

impl Migrator {
    /// Creates `to` with `plan` and the old topic's settings, and has every producer write to both. The
    /// old topic is the [current](Topic::current) one. It does nothing if this very migration was started before.
    ///
    /// # Errors
    /// If `to` is on another broker or is in use, or another migration is under way.
    pub fn start(&self, to: &Topic, plan: &Plan) -> Result<()> {
        let mut journal = Journal::read(&self.0)?;
        let mut link = self.0.0.link_to(&*to.0)?;
        while let Some(finished) = journal.history.finished().filter(|finished| finished.to != link)
        {
            journal = journal.next(finished)?;
            link = journal.topic.0.link_to(&*to.0)?;
        }
        let old = &journal.topic.clone();
        journal.secure()?;
        if journal.history.live().is_none() {
            old.existing_partitions()?;
            let from_plan = old.stored_plan()?.ok_or_else(|| {
                TopicError::migration(old, MigrationConflict::NoPlan { to: to.to_string() })
            })?;
            check_arrived(&journal)?;
            claim(old, to, plan)?;
            let ends = journal.ends()?;
            journal.append(Entry::Start {
                id: format!("{:016x}", random_id()?),
                to: link.clone(),
                from_plan: from_plan.id().to_string(),
                to_plan: plan.id().to_string(),
                ends,
            })?;
        }
        let live = journal.history.live();
        let live = live.ok_or_else(|| TopicError::migration(old, MigrationConflict::Aborted))?;
        if live.to == link && live.to_plan == plan.id().as_str() {
            return await_producers(&journal);
        }
        let (to, plan) = (journal.target(live)?.to_string(), live.to_plan.clone());
        Err(TopicError::migration(
            old,
            match live.phase {
                Phase::Finished => MigrationConflict::Finished { to, plan },
                _ => MigrationConflict::UnderWay { to, plan },
            },
        ))
    }

    /// The phase of the latest migration, through any that have finished, and who is holding things up.
    ///
    /// # Errors
    /// If there is no such topic, or it cannot be reached.
    pub fn status(&self) -> Result<MigrationStatus> {
        let (earlier, mut journal) = self.chain()?;
        let mut status = MigrationStatus::gather(&mut journal)?;
        for mut journal in earlier {
            status.follow(MigrationStatus::gather(&mut journal)?);
        }
        Ok(status)
    }

    /// Has producers write to the new topic alone. With `force` it does so whatever is in the way.
    ///
    /// # Errors
    /// [`TopicError::Busy`] with the reasons, while a producer has not switched, a group has not
    /// crossed or cannot be seen, or events keep reaching the old topic alone.
    pub fn finish(&self, force: bool) -> Result<()> {
        let (_, mut journal) = self.chain()?;
        let id = latest(&journal)?.id.clone();
        if latest(&journal)?.phase == Phase::DualWrite {
            let new = journal.target(latest(&journal)?)?;
            new.existing_partitions()?;
            if !force {
                journal.secure()?;
                new.0.repair_side_logs()?;
                new.0.check_fit_to_succeed()?;
                check_clear(&mut journal)?;
            }
            let ends = journal.ends()?;
            journal.append(Entry::Finish { id: id.clone(), ends })?;
        }
        match journal.history.finished().is_some_and(|finished| finished.id == id) {
            true => await_producers(&journal),
            false => Err(TopicError::migration(&journal.topic, MigrationConflict::Aborted)),
        }
    }

    /// Has producers write to the old topic alone again.
    ///
    /// # Errors
    /// If a geoshard group has crossed, or the migration has finished. Without `force`, also
    /// [`TopicError::Busy`] if other clients already read or write the new topic.
    pub fn abort(&self, force: bool) -> Result<()> {
        let (_, mut journal) = self.chain()?;
        let id = latest(&journal)?.id.clone();
        if journal.history.live().is_some_and(|live| live.phase == Phase::DualWrite) {
            if !force && latest(&journal)?.crossed.is_empty() {
                check_unused(&mut journal)?;
            }
            journal.append(Entry::Abort { id: id.clone() })?;
        }
        let Some(live) = journal.history.live().filter(|live| live.id == id) else {
            return await_producers(&journal);
        };
        let (old, new) = (&journal.topic, journal.target(live)?);
        Err(TopicError::migration(
            old,
            MigrationConflict::TooLate {
                to: new.to_string(),
                group: live.crossed.first().filter(|_| live.phase == Phase::DualWrite).cloned(),
            },
        ))
    }

    /// Whether a migration to `to` has finished, from this topic or from one that it has led to.
    ///
    /// # Errors
    /// If a topic cannot be reached.
    pub fn is_finished(&self, to: &Topic) -> Result<bool> {
        let (earlier, latest) = self.chain()?;
        Ok(earlier.iter().chain([&latest]).any(|journal| {
            let link = journal.topic.0.link_to(&*to.0).ok();
            journal.history.finished().is_some_and(|finished| link.as_ref() == Some(&finished.to))
        }))
    }

    /// The journals of the migrations that have finished on the way, and that of the latest one.
    fn chain(&self) -> Result<(Vec<Journal>, Journal)> {
        let (mut earlier, mut journal) = (Vec::new(), Journal::read(&self.0)?);
        while let Some(finished) = journal.history.finished() {
            let next = journal.next(finished)?;
            if next.history.migrations.is_empty() {
                break;
            }
            earlier.push(std::mem::replace(&mut journal, next));
        }
        Ok((earlier, journal))
    }
}

/// So that what a script sends next goes the new way. Nothing rests on it, so it does not wait long.
fn await_producers(journal: &Journal) -> Result<()> {
    let (mut leases, began) = (journal.topic.0.leases(), Instant::now());
    let wanted = journal.history.live().map(|live| &live.id);
    let is_finished = journal.history.finished().is_some();
    let is_late = |one: &ProducerStatus| is_finished || one.migration.as_ref() != wanted;
    while began.elapsed() < PRODUCERS_FOLLOW
        && ProducerStatus::living(&mut *leases)?.iter().any(is_late)
    {
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}

fn latest(journal: &Journal) -> Result<&Migration> {
    journal.partitions()?;
    let none = || TopicError::migration(&journal.topic, MigrationConflict::NotStarted);
    journal.history.migrations.last().ok_or_else(none)
}

fn check_clear(journal: &mut Journal) -> Result<()> {
    let mut status = MigrationStatus::gather(journal)?;
    if status.blockers.is_empty() && status.strays.may_go_on() {
        let before = status.strays;
        std::thread::sleep(SECOND_LOOK);
        status = MigrationStatus::gather(journal)?;
        status.blockers.extend(status.strays.growth_since(&before));
    }
    match status.blockers.is_empty() {
        true => Ok(()),
        false => Err(Busy::Finish { topic: status.topic, blockers: status.blockers }.into()),
    }
}

fn check_unused(journal: &mut Journal) -> Result<()> {
    let (groups, live) = (MigrationStatus::gather(journal)?.groups, latest(journal)?);
    let moved = groups.iter().filter(|group| group.crossed && live.crossed.is_empty());
    let moved = moved
        .map(|group| format!("group {:?} has crossed, and would get no more events", group.name));
    let reasons =
        Vec::from_iter(moved.chain(needed_in_new(&journal.target(live)?, &journal.history)?));
    match reasons.is_empty() || live.phase != Phase::DualWrite {
        true => Ok(()),
        false => Err(Busy::Abort { topic: journal.topic.to_string(), blockers: reasons }.into()),
    }
}

/// A producer writes to two topics at most.
fn check_arrived(journal: &Journal) -> Result<()> {
    let Some(source) = &journal.history.source else { return Ok(()) };
    let source = Journal::read(&Topic(journal.topic.0.linked(source)?))?;
    let link = source.topic.0.link_to(&*journal.topic.0)?;
    match source.history.live() {
        Some(live) if live.to == link && live.phase == Phase::DualWrite => {
            Err(TopicError::migration(
                &journal.topic,
                MigrationConflict::StillArriving { from: source.topic.to_string() },
            ))
        }
        _ => Ok(()),
    }
}

/// Makes the new topic, and makes sure that it is nobody else's.
fn claim(old: &Topic, to: &Topic, plan: &Plan) -> Result<()> {
    let (from, mut journal) = (to.0.link_to(&*old.0)?, Journal::read(to)?);
    let in_use = |why| Err(TopicError::migration(to, why));
    if journal.history.live().is_some() {
        return in_use(MigrationConflict::TargetMigrated);
    }
    if journal.history.source.is_none() {
        // The claim comes before any copy, so it is looked for again after the messages.
        let is_empty = to.is_empty()?;
        journal.refresh()?;
        if !is_empty && journal.history.source.is_none() {
            return in_use(MigrationConflict::TargetNotEmpty);
        }
    }
    let is_taken =
        |journal: &Journal| journal.history.source.as_ref().is_some_and(|by| *by != from);
    if !is_taken(&journal) {
        journal.secure()?;
        let (stored, settings) = (to.stored_plan()?, old.record_settings()?);
        if let Some(Err(source)) = settings.halo_m().map(|metres| Halo::new(plan, metres)) {
            return Err(WrongOption::HaloLost { topic: old.to_string(), source }.into());
        }
        if stored.is_none() || journal.history.source.is_none() {
            to.0.prepare_to_succeed(&*old.0, plan)?;
        }
        match stored {
            Some(stored) => check_same_plan(&*to.0, &stored, plan)?,
            None => {
                let message_bytes = ProducerOptions::default().max_message_bytes;
                let new = NewTopic {
                    message_bytes,
                    envelopes: settings.envelopes.clone().unwrap_or_default(),
                };
                when_free(|| to.0.open_sink(plan, &new))?;
            }
        }
        settings.pass_to(to, plan.grid())?;
        journal.append(Entry::Claim { from: from.clone() })?;
    }
    if is_taken(&journal) { in_use(MigrationConflict::TargetClaimed) } else { Ok(()) }
}
