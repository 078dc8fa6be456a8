//! A table's metadata after a commit, but for the manifests.

use geoshard_io::iceberg::{Field, MAIN, Metadata, SORT_ORDER, Schema, Snapshot, Table};
use serde_json::{Map, Value, json};

use super::columns::NumberedColumns;
use super::rollback::COMMIT;
use super::spec::BEFORE_FIRST_ID;
use crate::commit::Commit;
use crate::manifest::{DataFile, Manifest};
use crate::{GeoParquet, Operation};

/// Each holds the whole list of snapshots, so they must not pile up.
const NEW_TABLE: [(&str, &str); 3] = [
    ("write.metadata.delete-after-commit.enabled", "true"),
    ("write.metadata.previous-versions-max", "20"),
    ("write.parquet.compression-codec", "zstd"),
];

/// Later than the last change, whatever the clocks.
pub(crate) fn touch(metadata: &mut Metadata) {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
    metadata.last_updated_ms = now.max(metadata.last_updated_ms + 1);
}

fn random_uuid() -> String {
    let bits = fastrand::u128(..) & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62;
    let text = format!("{bits:032x}");
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &text[part]).join("-")
}

fn unsorted() -> Value {
    json!({ "order-id": 0, "fields": [] })
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Those of the order in which other engines write.
pub(super) fn sort_fields(metadata: &Metadata) -> &[Value] {
    let mut orders = metadata.rest.get("sort-orders").into_iter().flat_map(items);
    orders
        .find(|own| Some(&own["order-id"]) == metadata.rest.get(SORT_ORDER))
        .map_or(&[], |own| items(&own["fields"]))
}

pub(super) fn with_columns(
    table: &Table,
    manifest: &Manifest,
    columns: &NumberedColumns,
) -> Metadata {
    let mut next = table.metadata.clone();
    if next.schemas.is_empty() {
        let is_native = manifest.layout.settings.geoparquet == GeoParquet::V2_0;
        (next.format_version, next.next_row_id) = if is_native { (3, Some(0)) } else { (2, None) };
        next.last_partition_id = BEFORE_FIRST_ID;
        if next.table_uuid.is_empty() {
            next.table_uuid = random_uuid();
        }
        next.properties.extend(NEW_TABLE.map(|(name, value)| (name.into(), value.into())));
        next.rest.insert("sort-orders".into(), json!([unsorted()]));
        next.rest.insert(SORT_ORDER.into(), json!(0));
    }
    if next.fields() != columns.fields {
        let mut rest = next.schema().map_or_else(
            || Map::from_iter([("type".into(), "struct".into())]),
            |own| own.rest.clone(),
        );
        // Iceberg's library cannot open a table whose key or order names a field that is gone.
        let ids = Field::index(&columns.fields);
        let is_gone = |id: &Value| id.as_i64().is_none_or(|id| !ids.contains_key(&(id as i32)));
        rest.retain(|name, own| name != "identifier-field-ids" || !items(own).iter().any(is_gone));
        if sort_fields(&next).iter().any(|field| is_gone(&field["source-id"])) {
            let orders = next.rest.get_mut("sort-orders").and_then(Value::as_array_mut);
            orders
                .into_iter()
                .filter(|all| !all.contains(&unsorted()))
                .for_each(|all| all.push(unsorted()));
            next.rest.insert(SORT_ORDER.into(), json!(0));
        }
        let same = next.schemas.iter().find(|own| own.fields == columns.fields && own.rest == rest);
        next.current_schema_id = same.map(|own| own.schema_id).unwrap_or_else(|| {
            let schema_id = next.schemas.iter().map(|own| own.schema_id + 1).max().unwrap_or(0);
            next.schemas.push(Schema { schema_id, fields: columns.fields.clone(), rest });
            schema_id
        });
    }
    next.last_column_id = columns.last_id;
    touch(&mut next);
    next
}

pub(super) fn snapshot(
    next: &Metadata,
    id: i64,
    commit: &Commit,
    [added, removed]: [&[&DataFile]; 2],
) -> Snapshot {
    let last = commit.next.commits.last();
    let operation = match (last.map(|own| own.operation), added, removed) {
        (Some(Operation::Compact), ..) => "replace",
        (_, _, []) => "append",
        (_, [], _) => "delete",
        _ => "overwrite",
    };
    let mut summary = vec![
        ("operation", operation.to_owned()),
        (COMMIT, commit.next.id().unwrap_or_default().to_owned()),
    ];
    for (names, files) in [
        (["added-data-files", "added-records", "added-files-size"], added),
        (["deleted-data-files", "deleted-records", "removed-files-size"], removed),
        (
            ["total-data-files", "total-records", "total-files-size"],
            &Vec::from_iter(commit.next.files.iter()),
        ),
    ] {
        let sums = files.iter().fold([0; 3], |[count, rows, bytes], own| {
            [count + 1, rows + own.rows, bytes + own.bytes]
        });
        summary.extend(names.into_iter().zip(sums.map(|sum| sum.to_string())));
    }
    summary.extend(
        ["total-delete-files", "total-position-deletes", "total-equality-deletes"]
            .map(|name| (name, "0".into())),
    );
    Snapshot {
        snapshot_id: id,
        parent_snapshot_id: next.current().map(|parent| parent.snapshot_id),
        sequence_number: next.last_sequence_number + 1,
        timestamp_ms: next.last_updated_ms,
        manifest_list: String::new(),
        summary: summary.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
        rest: Map::from_iter([("schema-id".into(), next.current_schema_id.into())]),
    }
}

/// Makes it the current one. It has used `rows` row ids.
pub(super) fn add_snapshot(next: &mut Metadata, mut snapshot: Snapshot, rows: i64) {
    let id = snapshot.snapshot_id;
    if next.format_version > 2 {
        let first = next.next_row_id.unwrap_or(0);
        snapshot
            .rest
            .extend([("first-row-id".into(), first.into()), ("added-rows".into(), rows.into())]);
        next.next_row_id = Some(first + rows);
    }
    (next.current_snapshot_id, next.last_sequence_number) = (Some(id), snapshot.sequence_number);
    next.refs.entry(MAIN.into()).or_insert(json!({ "type": "branch" }))["snapshot-id"] = id.into();
    next.snapshot_log.push(json!({ "snapshot-id": id, "timestamp-ms": snapshot.timestamp_ms }));
    next.snapshots.push(snapshot);
}
