//! Removing an Iceberg table's old snapshots, and the files that only they use.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, UNIX_EPOCH};

use geoshard_io::iceberg::{DELETED, MAIN, Metadata, Outcome, Snapshot, Table};
use geoshard_io::{Listed, Location};
use serde::Serialize;
use serde_json::Value;

use crate::commit::iceberg::{Opened, note_descendant, touch, writer_of};
use crate::commit::{ABANDONED_SECONDS, REBASES, age_of, back_off};
use crate::error::{During, Result};
use crate::manifest::Manifest;
use crate::write::workers;
use crate::{LakeError, Operation, UpkeepOptions, snapshot};

/// A store reads and deletes each object by itself, so many requests can be under way.
const AT_ONCE: usize = 16;

const STATISTICS: [&str; 2] = ["statistics", "partition-statistics"];

/// What an expiry removed, or would remove.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Expired {
    /// How many snapshots went.
    pub snapshots: usize,
    /// How many are left.
    pub snapshots_kept: usize,
    /// How many files went, of rows and of metadata.
    pub files: usize,
    /// Their size.
    pub bytes: u64,
    /// What a user should know, in sentences.
    pub notes: Vec<String>,
}

/// Removes the snapshots that stopped being current longer ago than `older_than`, unless a branch or a tag has them.
///
/// # Errors
/// If geoshard wrote no Iceberg table there, or a write fails.
pub fn expire(lake: &Location, older_than: Duration, dry_run: bool) -> Result<Expired> {
    for attempt in 0..REBASES {
        let Some(opened) = Opened::at(lake)? else {
            snapshot::manifest(lake)?.ok_or_else(|| snapshot::no_lake(lake))?;
            return Err(LakeError::Refused(format!(
                "{lake} is a Hive lake, which keeps no old snapshots"
            )));
        };
        opened.require_writable()?;
        // Only the snapshots that are about to go show the rollback.
        if opened.is_undone && !dry_run {
            super::run(lake, &UpkeepOptions::default(), |transaction| {
                transaction.finish(Operation::Compact, 0)
            })?;
            continue;
        }
        let Opened { table, manifest, .. } = opened;
        if table.metadata.property("gc.enabled") == Some(false) {
            return Err(LakeError::Refused(format!(
                "{lake} has gc.enabled=false, so other tables may use its files"
            )));
        }
        match try_expire(&table, manifest.as_ref(), cutoff(older_than), dry_run) {
            Ok(Some(expired)) => return Ok(expired),
            // Another expiry may have removed what this one was reading.
            Err(LakeError::Read(_))
                if Table::open(lake)?.is_some_and(|now| now.metadata != table.metadata) => {}
            other => drop(other?),
        }
        back_off(attempt);
    }
    Err(LakeError::Conflict { lake: lake.to_string() })
}

/// For a sink, after each commit. It reads every snapshot, so it waits until the oldest is well overdue.
///
/// # Errors
/// As [`expire`].
pub fn expire_when_due(lake: &Location, older_than: Option<Duration>) -> Result<Option<Expired>> {
    const USUAL_AGE: Duration = Duration::from_secs(24 * 3600);
    let Some(Table { metadata, .. }) = Table::open(lake)? else { return Ok(None) };
    let own = metadata.property("history.expire.max-snapshot-age-ms").map(Duration::from_millis);
    let age = older_than.or(own).unwrap_or(USUAL_AGE);
    let is_due = !old_snapshots(&metadata, cutoff(age.saturating_add(age / 4))).is_empty();
    (is_due && metadata.property("gc.enabled") != Some(false))
        .then(|| expire(lake, age, false))
        .transpose()
}

fn cutoff(age: Duration) -> i64 {
    match age.is_zero() {
        // Another writer's clock may be ahead.
        true => i64::MAX,
        false => UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(age).as_millis() as i64,
    }
}

fn old_snapshots(metadata: &Metadata, cutoff: i64) -> HashSet<i64> {
    // A query may have begun on a snapshot until the next one came, however long that took.
    let mut ended = HashMap::<_, _>::from_iter(
        metadata.snapshots.iter().map(|own| (own.snapshot_id, own.timestamp_ms)),
    );
    for pair in metadata.snapshot_log.windows(2) {
        if let Some(end) = pair[0]["snapshot-id"].as_i64().and_then(|id| ended.get_mut(&id)) {
            *end = pair[1]["timestamp-ms"].as_i64().unwrap_or(*end).max(*end);
        }
    }
    let fewest = metadata.property("history.expire.min-snapshots-to-keep").unwrap_or(1).max(1);
    let others = metadata.refs.iter().filter(|(name, _)| *name != MAIN).flat_map(|(_, own)| {
        metadata.ancestry(own["snapshot-id"].as_i64()).take(if own["type"] == "tag" {
            1
        } else {
            usize::MAX
        })
    });
    for kept in metadata.ancestry(metadata.current_snapshot_id).take(fewest).chain(others) {
        ended.remove(&kept.snapshot_id);
    }
    ended.into_iter().filter(|(_, end)| *end < cutoff).map(|(id, _)| id).collect()
}

/// Its path in the table's folder. A URL that seems to lie elsewhere may still lead there, so it gives `/NAME`.
fn place_of(table: &Table, url: &str) -> String {
    table.path_of(url).unwrap_or_else(|| name_of(url))
}

fn name_of(path: &str) -> String {
    format!("/{}", path.rsplit('/').next().unwrap_or_default())
}

/// The places of all that some snapshots use. It reads no manifest that `known` has.
fn used_by(
    table: &Table,
    snapshots: &[Snapshot],
    known: &HashSet<String>,
) -> Result<HashSet<String>> {
    let mut manifests = HashSet::new();
    for snapshots in snapshots.chunks(AT_ONCE * 16) {
        let lists = workers::run(snapshots.len(), AT_ONCE, |at| {
            Ok(table.read_avro(&snapshots[at].manifest_list)?.rows)
        })?;
        manifests
            .extend(lists.iter().flatten().map(|listed| listed["manifest_path"].text().to_owned()));
    }
    manifests.retain(|url| table.path_of(url).is_none_or(|path| !known.contains(&path)));
    let manifests = Vec::from_iter(manifests);
    let urls = manifests.iter().chain(snapshots.iter().map(|own| &own.manifest_list));
    let mut used = HashSet::from_iter(urls.map(|url| place_of(table, url)));
    for manifests in manifests.chunks(AT_ONCE) {
        let files = workers::run(manifests.len(), AT_ONCE, |at| {
            let entries = table.read_avro(&manifests[at])?.rows;
            let live = entries.iter().filter(|entry| entry["status"].integer() != Some(DELETED));
            Ok(Vec::from_iter(live.map(|entry| entry["data_file"]["file_path"].text().to_owned())))
        })?;
        used.extend(files.iter().flatten().map(|url| place_of(table, url)));
    }
    Ok(used)
}

/// `None` if another commit came first.
fn try_expire(
    table: &Table,
    state: Option<&Manifest>,
    cutoff: i64,
    dry_run: bool,
) -> Result<Option<Expired>> {
    let (mut next, old) = (table.metadata.clone(), old_snapshots(&table.metadata, cutoff));
    let is_old = |entry: &Value| entry["snapshot-id"].as_i64().is_some_and(|id| old.contains(&id));
    let gone = Vec::from_iter(next.snapshots.extract_if(.., |own| old.contains(&own.snapshot_id)));
    // A history with a gap would give the wrong snapshot for a time in it.
    next.snapshot_log
        .drain(..next.snapshot_log.iter().rposition(is_old).map_or(0, |last| last + 1));
    let kept = used_by(table, &next.snapshots, &HashSet::new())?;
    let mut unused = used_by(table, &gone, &kept)?;
    for entries in next.rest.iter_mut().filter(|(name, _)| STATISTICS.contains(&name.as_str())) {
        let entries = entries
            .1
            .as_array_mut()
            .into_iter()
            .flat_map(|all| all.extract_if(.., |own| is_old(own)));
        unused.extend(entries.filter_map(|own| table.path_of(own["statistics-path"].as_str()?)));
    }
    // An earlier version has the values of the partitions that were there then.
    if !table.name.is_in_catalog() && !old.is_empty() {
        let is_due = |entry: &Value| entry["timestamp-ms"].as_i64() < Some(cutoff);
        let due = next
            .metadata_log
            .drain(..next.metadata_log.iter().rposition(is_due).map_or(0, |last| last + 1));
        unused.extend(due.filter_map(|own| table.path_of(own["metadata-file"].as_str()?)));
    }

    // A writer that was killed has left files that no snapshot names. So has an expiry.
    let is_left_over = |id: &str| {
        state.iter().any(|own| own.has_commit(id)) || age_of(id) > Some(ABANDONED_SECONDS)
    };
    let mut files = table.root.list()?;
    files.retain(|file| !kept.contains(&file.path) && !kept.contains(&name_of(&file.path)));
    let undecided = files.iter().filter(|file| {
        !unused.contains(&file.path)
            && !file.path.starts_with("metadata/")
            && writer_of(&file.path).is_some_and(|id| !is_left_over(id))
    });
    let undecided = undecided.count();
    files.retain(|file| {
        unused.contains(&file.path) || writer_of(&file.path).is_some_and(is_left_over)
    });

    let notes = (undecided > 0).then(|| {
        format!("Files of a write that is under way or was killed stay for 7 days from its start: {undecided}.")
    });
    let expired = Expired {
        snapshots: old.len(),
        snapshots_kept: next.snapshots.len(),
        files: files.len(),
        bytes: files.iter().map(|file| file.size).sum(),
        notes: notes.into_iter().collect(),
    };
    if dry_run {
        return Ok(Some(expired));
    }
    touch(&mut next);
    state.into_iter().for_each(|state| note_descendant(&mut next, state));
    let is_done = |now: &Metadata| {
        now.table_uuid == table.metadata.table_uuid
            && now.snapshots.iter().all(|own| !old.contains(&own.snapshot_id))
    };
    if !old.is_empty() && table.commit(next, &is_done)? == Outcome::Lost {
        return Ok(None);
    }
    let remove = |file: &Listed| {
        table.root.join(&file.path).remove().during("remove old files from", &table.name)
    };
    workers::run(files.len(), AT_ONCE, |at| remove(&files[at]))?;
    // A directory is named after its partition's value.
    for (root, file) in table
        .root
        .local_path()
        .into_iter()
        .flat_map(|root| files.iter().map(move |file| (root, file)))
    {
        let folders = file
            .path
            .rmatch_indices('/')
            .map(|(end, _)| &file.path[..end])
            .filter(|own| own.contains('='));
        folders.for_each(|folder| drop(std::fs::remove_dir(root.join(folder))));
    }
    Ok(Some(expired))
}
