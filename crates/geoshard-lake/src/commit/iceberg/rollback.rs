//! Which state of geoshard's goes with a table's current snapshot.
//!
//! A property has the latest, so that it outlasts every snapshot. A rollback leaves properties and the schema as they
//! were, so each list of manifests also has the states before and after its commit. The latest holds only where
//! something shows that its commit does.

use geoshard_io::iceberg::{Datum, Field, Metadata, Snapshot, Table};

use super::lineage::Lineage;
use super::state::to_text;
use crate::error::Result;
use crate::manifest::Manifest;

pub(super) const STATE: &str = "geoshard.state";
pub(super) const STATE_BEFORE: &str = "geoshard.state-before";

/// The sequence number of the latest commit.
pub(super) const SEQUENCE: &str = "geoshard.sequence-number";

/// The latest commit's id, a space, and a snapshot that was seen to come from it.
const DESCENDANT: &str = "geoshard.descendant";

/// A user sets it to have the latest state hold wherever no other can be told.
const TRUST: &str = "geoshard.trust-state";

/// In a snapshot's summary, the id of its commit.
pub(super) const COMMIT: &str = "geoshard.commit";

pub(super) enum Found {
    Latest,
    /// With the state that holds in its place, and the schema if that must go back too.
    Other(String, Option<i32>),
    /// What leaves it open which inputs the table has.
    Doubt(String),
    /// Why no state fits, and what to do.
    Lost(String),
}

pub(super) fn snapshot_id(commit: &str) -> i64 {
    (xxhash_rust::xxh3::xxh3_64(commit.as_bytes()) >> 1).cast_signed()
}

pub(super) fn is_ours(snapshot: &Snapshot) -> bool {
    snapshot.summary.contains_key(COMMIT)
}

/// For an expiry, which removes the snapshots that show that `latest` holds.
pub(crate) fn note_descendant(metadata: &mut Metadata, latest: &Manifest) {
    let current = metadata.current().filter(|own| !is_ours(own)).map(|own| own.snapshot_id);
    let note = latest
        .id()
        .zip(current)
        .map(|(commit, id)| (DESCENDANT.to_owned(), format!("{commit} {id}")));
    metadata.properties.extend(note);
}

pub(super) fn is_trusted(metadata: &Metadata) -> bool {
    metadata.properties.get(TRUST).is_some_and(|own| own.eq_ignore_ascii_case("true"))
}

/// The user has vouched for the table as it was, and not for what may happen to it later.
pub(super) fn end_trust(metadata: &mut Metadata) {
    metadata.properties.entry(TRUST.into()).and_modify(|own| "false".clone_into(own));
}

pub(super) fn advice_on_doubt(what: &str) -> String {
    format!(
        "{what}, so an append could leave rows out or add them twice. `geoshard lake info` has the inputs that it last recorded. \
         To go on from those, set the table's property {TRUST} to true. Then give `again=` for any that the table has lost, \
         and leave out any other that it has"
    )
}

/// `latest` is the property's state.
pub(super) fn find(table: &Table, latest: &Manifest) -> Result<Found> {
    let (metadata, latest_id) = (&table.metadata, snapshot_id(latest.id().unwrap_or_default()));
    if metadata.current_snapshot_id == Some(latest_id) {
        return Ok(Found::Latest);
    }
    let noted = metadata.properties.get(DESCENDANT).and_then(|own| own.split_once(' '));
    let descendant = noted
        .filter(|(commit, _)| Some(*commit) == latest.id())
        .and_then(|(_, id)| id.parse().ok());
    let has_latest =
        |own: &Lineage| own.includes(latest_id) || descendant.is_some_and(|id| own.includes(id));
    let mut lineage = Lineage::of(metadata);
    lineage.extend(table, |own| {
        let has_state = |id: i64| metadata.snapshot(id).is_some() || own.states.contains_key(&id);
        let is_settled = has_latest(own) || own.last_of_ours(latest).is_some_and(has_state);
        // An expired pick's states may be in any version.
        is_settled && own.picked().into_iter().all(|id| metadata.snapshot(id).is_some())
    })?;

    let mut earlier = None;
    if !has_latest(&lineage) {
        earlier = state_before_rollback(table, &lineage, latest)?;
        let oldest = lineage.ancestors.last().zip(lineage.snapshot(latest_id));
        let is_undone = lineage.lost_parent().is_none()
            || lineage.last_of_ours(latest).is_some()
            || oldest
                .is_some_and(|(oldest, latest)| oldest.sequence_number < latest.sequence_number);
        if earlier.is_none() && is_undone {
            return Ok(Found::Doubt(
                "it was replaced or rolled back past geoshard's record of its sources".into(),
            ));
        } else if earlier.is_none() && !has_file_of_latest(table)? {
            return Ok(Found::Doubt(
                "the history has expired that would show whether it was rolled back".into(),
            ));
        }
    }
    let parse = |text: &String| Manifest::parse(text.clone().into_bytes(), &table.name);
    for id in lineage.picked() {
        if !(lineage.snapshot(id).is_some_and(is_ours)
            || latest.commits.iter().any(|own| snapshot_id(&own.id) == id))
        {
            continue;
        }
        let state = earlier.as_ref().map_or_else(|| Ok(latest.without_files()), parse)?;
        let stored = |key, commit: Option<i64>| {
            let text = stored_in(table, id, key)?.or_else(|| lineage.states.get(&commit?).cloned());
            text.as_ref().map(parse).transpose()
        };
        let after = stored(STATE, Some(id))?;
        let previous = after
            .as_ref()
            .and_then(|own| own.commits.iter().nth_back(1))
            .map(|own| snapshot_id(&own.id));
        let both = stored(STATE_BEFORE, previous)?.zip(after);
        match both.and_then(|(before, after)| with_picked(state, &before, &after)) {
            Some(state) => earlier = Some(to_text(&state)),
            None => {
                let what = format!(
                    "snapshot {id} was cherry-picked, and has expired or goes on from rows that the table lacks"
                );
                return Ok(Found::Doubt(what));
            }
        }
    }
    Ok(earlier.map_or(Found::Latest, |state| with_schema(metadata, state)))
}

/// One of the states in a snapshot's list of manifests, unless that has expired.
fn stored_in(table: &Table, id: i64, key: &str) -> Result<Option<String>> {
    let list = table.metadata.snapshot(id).map(|own| table.read_avro(&own.manifest_list));
    Ok(list
        .transpose()?
        .and_then(|mut list| list.metadata.remove(key))
        .filter(|text| !text.is_empty()))
}

fn state_before_rollback(
    table: &Table,
    lineage: &Lineage,
    latest: &Manifest,
) -> Result<Option<String>> {
    if let Some(id) = lineage.last_of_ours(latest)
        && let Some(state) =
            stored_in(table, id, STATE)?.or_else(|| lineage.states.get(&id).cloned())
    {
        return Ok(Some(state));
    }
    let undone = Vec::from_iter(table.metadata.ancestry(latest.id().map(snapshot_id)));
    let has_fork =
        undone.iter().any(|own| own.parent_snapshot_id.is_some_and(|id| lineage.includes(id)));
    let first = undone.into_iter().rfind(|own| has_fork && is_ours(own));
    first.map_or(Ok(None), |first| stored_in(table, first.snapshot_id, STATE_BEFORE))
}

/// Whether some file has the latest commit's sequence number. So have those that it added, and those of a compaction
/// that began at its snapshot.
fn has_file_of_latest(table: &Table) -> Result<bool> {
    let Some(latest) = table.metadata.property::<i64>(SEQUENCE) else { return Ok(false) };
    for listed in table.manifests()? {
        let number = |entry: &Datum| {
            entry["sequence_number"].integer().or(listed["sequence_number"].integer())
        };
        if table
            .read_avro(listed["manifest_path"].text())?
            .rows
            .iter()
            .any(|entry| number(entry) == Some(latest))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// `state` with the append that led from `before` to `after`. Its files count as another engine's where the layout differs.
fn with_picked(mut state: Manifest, before: &Manifest, after: &Manifest) -> Option<Manifest> {
    state.sources = state.sources.with_picked(&before.sources, &after.sources)?;
    state.commits.push(after.commits.last()?.clone());
    Some(state)
}

/// A column whose type was changed has a new id, under which the older files have no values.
fn with_schema(metadata: &Metadata, state: String) -> Found {
    let ancestry = Vec::from_iter(metadata.ancestry(metadata.current_snapshot_id));
    let base = ancestry.iter().find(|own| is_ours(own)).or(ancestry.last());
    let Some((base, schema)) = base.and_then(|base| Some((base, metadata.schema_of(base)?))) else {
        return Found::Other(state, None);
    };
    let has_all = |fields: &[Field]| {
        let ids = Field::index(fields);
        Field::index(&schema.fields).keys().all(|id| ids.contains_key(id))
    };
    match metadata.schema_of(ancestry[0]).filter(|current| has_all(&current.fields)) {
        _ if has_all(metadata.fields()) => Found::Other(state, None),
        Some(current) => Found::Other(state, Some(current.schema_id)),
        None => Found::Lost(format!(
            "it was rolled back across a change of its columns, and written to since, so it has values that only snapshot {} shows. \
             Roll back to that, and run `geoshard lake compact` before the next write",
            base.snapshot_id
        )),
    }
}
