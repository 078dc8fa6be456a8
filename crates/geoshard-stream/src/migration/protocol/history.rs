//! A topic's journal, folded into its state. Every reader folds the same entries in the same order,
//! and an entry that comes too late has no effect. So to append and read back is to compare and swap.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::backend::Cursor;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    /// In the new topic: it takes one other topic's events, and the first to claim it has it.
    Claim {
        from: String,
    },
    /// `ends` were read before this was written, so no copy lies before them.
    Start {
        id: String,
        to: String,
        from_plan: String,
        to_plan: String,
        ends: Vec<Cursor>,
    },
    /// All that a producer had sent to the old topic lies before `ends`. A new one is not named.
    Fence {
        id: String,
        producer: Option<String>,
        ends: Vec<Cursor>,
    },
    Cross {
        id: String,
        group: String,
    },
    Finish {
        id: String,
        ends: Vec<Cursor>,
    },
    Abort {
        id: String,
    },
}

/// How far a topic's migration has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// None was ever started.
    None,
    /// Producers write each event to both topics.
    DualWrite,
    /// Producers write to the new topic alone.
    Finished,
    /// Producers write to the old topic alone again.
    Aborted,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Migration {
    pub(crate) id: String,
    /// The new topic, as the old one [links](crate::backend::Backend::link_to) to it.
    pub(crate) to: String,
    pub(crate) from_plan: String,
    pub(crate) to_plan: String,
    pub(crate) phase: Phase,
    /// Ends of the old topic. The first is the start's, and each covers all before it.
    pub(crate) fences: Vec<Vec<Cursor>>,
    /// The fence that holds back an event that names none: the start's, and later the finish's.
    pub(crate) barrier: usize,
    /// The last fence that a running producer set to start writing copies. Past it, only other clients' events,
    /// and those of producers that never switched, are in the old topic alone.
    pub(crate) last_switch: usize,
    pub(crate) crossed: BTreeSet<String>,
    /// Producers that have set a fence.
    pub(crate) switched: BTreeSet<String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct History {
    /// The topic that has claimed this one.
    pub(crate) source: Option<String>,
    /// All but the last were aborted.
    pub(crate) migrations: Vec<Migration>,
}

impl History {
    pub(crate) fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Claim { from } => _ = self.source.get_or_insert(from),
            Entry::Start { id, to, from_plan, to_plan, ends } => {
                if self.live().is_none() && self.find(&id).is_none() {
                    self.migrations.push(Migration {
                        id,
                        to,
                        from_plan,
                        to_plan,
                        phase: Phase::DualWrite,
                        fences: vec![ends],
                        barrier: 0,
                        last_switch: 0,
                        crossed: BTreeSet::new(),
                        switched: BTreeSet::new(),
                    });
                }
            }
            Entry::Fence { id, producer, ends } => self.change(&id, |live| {
                let fence = live.add_fence(ends);
                if producer.is_some() && live.phase == Phase::DualWrite {
                    live.last_switch = live.last_switch.max(fence);
                }
                live.switched.extend(producer);
            }),
            Entry::Cross { id, group } => self.change(&id, |live| _ = live.crossed.insert(group)),
            Entry::Finish { id, ends } => self.change(&id, |live| {
                if live.phase == Phase::DualWrite {
                    (live.phase, live.barrier) = (Phase::Finished, live.add_fence(ends));
                }
            }),
            Entry::Abort { id } => self.change(&id, |live| {
                if live.phase == Phase::DualWrite && live.crossed.is_empty() {
                    live.phase = Phase::Aborted;
                }
            }),
        }
    }

    /// The migration that is under way or finished.
    pub(crate) fn live(&self) -> Option<&Migration> {
        self.migrations.last().filter(|last| last.phase != Phase::Aborted)
    }

    pub(crate) fn finished(&self) -> Option<&Migration> {
        self.live().filter(|live| live.phase == Phase::Finished)
    }

    pub(crate) fn find(&self, id: &str) -> Option<&Migration> {
        self.migrations.iter().rfind(|migration| migration.id == id)
    }

    /// What a producer must match: it switches topics whenever this changes.
    pub(crate) fn phase(&self) -> Option<(String, Phase)> {
        self.live().map(|live| (live.id.clone(), live.phase))
    }

    fn change(&mut self, id: &str, change: impl FnOnce(&mut Migration)) {
        let live = self.migrations.last_mut().filter(|last| last.phase != Phase::Aborted);
        live.filter(|live| live.id == id).map(change);
    }
}

impl Migration {
    /// The first fence that has all of `ends` behind it.
    pub(crate) fn fence_over(&self, ends: &[Cursor]) -> Option<usize> {
        self.fences.iter().position(|fence| covers(fence, ends))
    }

    /// How many fences lie behind a reader that has come this far.
    pub(crate) fn fences_behind(&self, reached: &[Cursor]) -> usize {
        self.fences.partition_point(|fence| covers(reached, fence))
    }

    fn add_fence(&mut self, mut ends: Vec<Cursor>) -> usize {
        self.fence_over(&ends).unwrap_or_else(|| {
            let last = self.fences.last().into_iter().flatten();
            ends.iter_mut().zip(last).for_each(|(end, &before)| *end = before.max(*end));
            self.fences.push(ends);
            self.fences.len() - 1
        })
    }
}

fn covers(further: &[Cursor], nearer: &[Cursor]) -> bool {
    further.iter().zip(nearer).all(|(further, nearer)| further >= nearer)
}
