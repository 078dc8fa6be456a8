//! Which state of geoshard's goes with a table's current snapshot.
//!
//! A property has the latest, so that it outlasts every snapshot. A rollback leaves properties and the schema as they
//! were, so each list of manifests also has the states before and after its commit.

use geoshard_io::iceberg::{Field, Snapshot, Table};

use crate::error::Result;
use crate::manifest::Manifest;

pub(super) const STATE: &str = "geoshard.state";
pub(super) const STATE_BEFORE: &str = "geoshard.state-before";

/// In a snapshot's summary, the id of its commit.
pub(super) const COMMIT: &str = "geoshard.commit";

pub(super) enum Found {
    Latest,
    /// With the state that holds again, and the schema if that must go back too.
    Undone(String, Option<i32>),
    /// Why it cannot be told.
    Lost(String),
}

pub(super) fn snapshot_id(commit: &str) -> i64 {
    (xxhash_rust::xxh3::xxh3_64(commit.as_bytes()) >> 1).cast_signed()
}

fn is_ours(snapshot: &&Snapshot) -> bool {
    snapshot.summary.contains_key(COMMIT)
}

/// `latest` is the property's state.
pub(super) fn find(table: &Table, latest: &Manifest) -> Result<Found> {
    let (metadata, latest_id) = (&table.metadata, snapshot_id(latest.id().unwrap_or_default()));
    let ancestry = Vec::from_iter(metadata.ancestry(metadata.current_snapshot_id));
    let expired_parent = ancestry.last().and_then(|oldest| oldest.parent_snapshot_id);
    let is_ancestor =
        |id: i64| expired_parent == Some(id) || ancestry.iter().any(|own| own.snapshot_id == id);
    let own = ancestry.iter().copied().find(is_ours);
    // Where the history has expired, only one that leads back past the latest commit shows a rollback.
    let passes_latest = own.is_some()
        || expired_parent.is_none_or(|parent| {
            latest.commits.iter().any(|earlier| snapshot_id(&earlier.id) == parent)
        })
        || metadata
            .snapshot(latest_id)
            .zip(ancestry.last())
            .is_some_and(|(latest, oldest)| oldest.sequence_number < latest.sequence_number);
    if is_ancestor(latest_id) || !passes_latest {
        return Ok(Found::Latest);
    }

    let undone = Vec::from_iter(metadata.ancestry(Some(latest_id)));
    let has_fork = undone.iter().any(|own| own.parent_snapshot_id.is_some_and(is_ancestor));
    let first_undone = undone.into_iter().rfind(is_ours).filter(|_| has_fork);
    let source = own.map(|own| (own, STATE)).or(first_undone.map(|first| (first, STATE_BEFORE)));
    let read = |(snapshot, key): (&Snapshot, &str)| {
        table.read_avro(&snapshot.manifest_list).map(|mut list| list.metadata.remove(key))
    };
    let Some(state) = source.map(read).transpose()?.flatten() else {
        return Ok(Found::Lost(
            "it was replaced or rolled back past geoshard's record of its sources".into(),
        ));
    };

    // A column whose type was changed has a new id, under which the older files have no values.
    let schema_of = |snapshot: &Snapshot| {
        metadata
            .schemas
            .iter()
            .find(|own| snapshot.rest.get("schema-id") == Some(&own.schema_id.into()))
    };
    let Some((base, schema)) =
        own.or(ancestry.last().copied()).and_then(|base| Some((base, schema_of(base)?)))
    else {
        return Ok(Found::Undone(state, None));
    };
    let has_all = |fields: &[Field]| {
        let ids = Field::index(fields);
        Field::index(&schema.fields).keys().all(|id| ids.contains_key(id))
    };
    Ok(match schema_of(ancestry[0]).filter(|current| has_all(&current.fields)) {
        _ if has_all(metadata.fields()) => Found::Undone(state, None),
        Some(current) => Found::Undone(state, Some(current.schema_id)),
        None => Found::Lost(format!(
            "it was rolled back across a change of its columns, and written to since, so it has values that only snapshot {} shows",
            base.snapshot_id
        )),
    })
}
