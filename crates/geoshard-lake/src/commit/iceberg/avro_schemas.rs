//! The Avro schemas of a manifest and of a list of those, in versions 2 and 3. Readers match fields by these ids.

use serde_json::{Value, json};

fn required(id: i32, name: &str, kind: impl Into<Value>) -> Value {
    json!({ "name": name, "type": kind.into(), "field-id": id })
}

pub(super) fn optional(id: i32, name: &str, kind: impl Into<Value>) -> Value {
    json!({ "name": name, "type": ["null", kind.into()], "default": null, "field-id": id })
}

fn record(name: &str, fields: impl IntoIterator<Item = Value>) -> Value {
    json!({ "type": "record", "name": name, "fields": Vec::from_iter(fields) })
}

fn list(element_id: i32, items: impl Into<Value>) -> Value {
    json!({ "type": "array", "items": items.into(), "element-id": element_id })
}

/// From a column's id. The value's field id follows the key's.
fn map(key_id: i32, value: &str) -> Value {
    let pair = [required(key_id, "key", "int"), required(key_id + 1, "value", value)];
    json!({ "type": "array", "logicalType": "map", "items": record(&format!("k{key_id}_v{}", key_id + 1), pair) })
}

pub(super) fn manifest_entry(version: u8, partition: Vec<Value>) -> String {
    let file = [
        required(134, "content", "int"),
        required(100, "file_path", "string"),
        required(101, "file_format", "string"),
        required(102, "partition", record("r102", partition)),
        required(103, "record_count", "long"),
        required(104, "file_size_in_bytes", "long"),
        optional(108, "column_sizes", map(117, "long")),
        optional(109, "value_counts", map(119, "long")),
        optional(110, "null_value_counts", map(121, "long")),
        optional(137, "nan_value_counts", map(138, "long")),
        optional(125, "lower_bounds", map(126, "bytes")),
        optional(128, "upper_bounds", map(129, "bytes")),
        optional(131, "key_metadata", "bytes"),
        optional(132, "split_offsets", list(133, "long")),
        optional(135, "equality_ids", list(136, "int")),
        optional(140, "sort_order_id", "int"),
    ];
    let lineage = (version > 2).then(|| optional(142, "first_row_id", "long"));
    let entry = [
        required(0, "status", "int"),
        optional(1, "snapshot_id", "long"),
        optional(3, "sequence_number", "long"),
        optional(4, "file_sequence_number", "long"),
        required(2, "data_file", record("r2", file.into_iter().chain(lineage))),
    ];
    record("manifest_entry", entry).to_string()
}

pub(super) fn manifest_file(version: u8) -> String {
    let summary = [
        required(509, "contains_null", "boolean"),
        optional(518, "contains_nan", "boolean"),
        optional(510, "lower_bound", "bytes"),
        optional(511, "upper_bound", "bytes"),
    ];
    let fields = [
        required(500, "manifest_path", "string"),
        required(501, "manifest_length", "long"),
        required(502, "partition_spec_id", "int"),
        required(517, "content", "int"),
        required(515, "sequence_number", "long"),
        required(516, "min_sequence_number", "long"),
        required(503, "added_snapshot_id", "long"),
        required(504, "added_files_count", "int"),
        required(505, "existing_files_count", "int"),
        required(506, "deleted_files_count", "int"),
        required(512, "added_rows_count", "long"),
        required(513, "existing_rows_count", "long"),
        required(514, "deleted_rows_count", "long"),
        optional(507, "partitions", list(508, record("r508", summary))),
        optional(519, "key_metadata", "bytes"),
    ];
    let lineage = (version > 2).then(|| optional(520, "first_row_id", "long"));
    record("manifest_file", fields.into_iter().chain(lineage)).to_string()
}
