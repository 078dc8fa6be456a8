//! The snapshots that a table's current one comes from, as far back as any version of its metadata shows them.

use std::collections::HashMap;

use geoshard_io::iceberg::{Metadata, Snapshot, Table};

use super::rollback::{STATE, is_ours, snapshot_id};
use crate::error::Result;
use crate::manifest::Manifest;

pub(super) struct Lineage {
    /// The current snapshot and those before it, the newest first.
    pub(super) ancestors: Vec<Snapshot>,
    /// Every snapshot that was met, expired or not.
    known: HashMap<i64, Snapshot>,
    /// The state of each commit of ours that an earlier version had as its latest, by its snapshot.
    pub(super) states: HashMap<i64, String>,
}

impl Lineage {
    /// What the current version shows.
    pub(super) fn of(metadata: &Metadata) -> Self {
        let ancestors = Vec::from_iter(metadata.ancestry(metadata.current_snapshot_id).cloned());
        let known = metadata.snapshots.iter().map(|own| (own.snapshot_id, own.clone())).collect();
        Self { ancestors, known, states: HashMap::new() }
    }

    /// Adds what earlier versions show, until it is `enough`.
    pub(super) fn extend(&mut self, table: &Table, enough: impl Fn(&Self) -> bool) -> Result<()> {
        let mut versions = table.earlier_versions();
        while !enough(self) {
            let Some(mut version) = versions.next().transpose()? else { break };
            if let Some(state) = version.properties.remove(STATE) {
                let parsed = Manifest::parse(state.clone().into_bytes(), &table.name)?;
                self.states.insert(snapshot_id(parsed.id().unwrap_or_default()), state);
            }
            self.known.extend(version.snapshots.into_iter().map(|own| (own.snapshot_id, own)));
            while let Some(parent) = self
                .lost_parent()
                .and_then(|id| self.known.get(&id))
                .filter(|own| !self.has_seen(own))
            {
                self.ancestors.push(parent.clone());
            }
        }
        Ok(())
    }

    /// Damaged metadata may lead in a circle.
    fn has_seen(&self, snapshot: &Snapshot) -> bool {
        self.ancestors.iter().any(|own| own.snapshot_id == snapshot.snapshot_id)
    }

    /// The id at which its history ends, unless that is whole.
    pub(super) fn lost_parent(&self) -> Option<i64> {
        self.ancestors.last()?.parent_snapshot_id
    }

    pub(super) fn includes(&self, id: i64) -> bool {
        self.lost_parent() == Some(id) || self.ancestors.iter().any(|own| own.snapshot_id == id)
    }

    pub(super) fn snapshot(&self, id: i64) -> Option<&Snapshot> {
        self.known.get(&id)
    }

    /// The newest of them that is a commit of geoshard's.
    pub(super) fn last_of_ours(&self, latest: &Manifest) -> Option<i64> {
        let own = self.ancestors.iter().find(|own| is_ours(own)).map(|own| own.snapshot_id);
        own.or(self
            .lost_parent()
            .filter(|id| latest.commits.iter().any(|own| snapshot_id(&own.id) == *id)))
    }

    /// The snapshots that another engine has cherry-picked since that one, the oldest first.
    pub(super) fn picked(&self) -> Vec<i64> {
        let since = self.ancestors.iter().take_while(|own| !is_ours(own));
        let mut ids = Vec::from_iter(
            since.filter_map(|own| own.summary.get("source-snapshot-id")?.parse().ok()),
        );
        ids.reverse();
        ids
    }
}
