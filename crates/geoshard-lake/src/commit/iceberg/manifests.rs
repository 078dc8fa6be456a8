//! The manifests of a new snapshot. Those that lose no file are kept, until small ones are many.

use std::collections::{BTreeMap, HashSet};

use arrow_schema::DataType;
use geoshard_io::iceberg::{AvroFile, DELETED, Datum, Field, Metadata, Snapshot, Table};
use serde_json::json;

use super::avro_schemas;
use super::columns::data_type_of;
use super::value::{Value, avro_type, hull};
use crate::error::{During, Result};

const EXISTING: i64 = 0;
const ADDED: i64 = 1;
const STATUSES: [(i64, &str); 3] = [(EXISTING, "existing"), (ADDED, "added"), (DELETED, "deleted")];

const SMALL_BYTES: i64 = 1 << 20;
const MOST_SMALL: usize = 16;
const MOST_ENTRIES: usize = 20_000;

/// A file in a manifest.
#[derive(Clone)]
pub(super) struct Entry {
    record: Datum,
    /// A value for each field of its spec.
    partition: Vec<Option<Value>>,
}

pub(super) struct Manifests<'a> {
    /// At the version that the snapshot follows.
    pub(super) table: &'a Table,
    pub(super) next: &'a Metadata,
    pub(super) snapshot: &'a Snapshot,
    /// What the paths of the files that it writes start with.
    pub(super) stem: &'a str,
    /// Those paths.
    pub(super) written: &'a mut Vec<String>,
}

impl Entry {
    pub(super) fn added(file: Datum, partition: Vec<Option<Value>>) -> Self {
        Self { record: Datum::record([("status", ADDED.into()), ("data_file", file)]), partition }
    }

    fn status(&self) -> i64 {
        number(&self.record["status"])
    }
}

fn number(datum: &Datum) -> i64 {
    datum.integer().unwrap_or(0)
}

impl Manifests<'_> {
    /// Writes them, and the snapshot's list with `header`. `by_spec` has the new files, and `removed` the URLs of
    /// files and of the manifests that they are in. It gives how many row ids were used.
    pub(super) fn write(
        mut self,
        mut by_spec: BTreeMap<i64, Vec<Entry>>,
        removed: &HashSet<&str>,
        header: &[(&str, String)],
    ) -> Result<i64> {
        let mut older = self.table.manifests()?;
        for listed in &mut older {
            // Iceberg's own library once had other names for these.
            for (_, status) in STATUSES {
                if let Some(count) = listed[&format!("{status}_data_files_count")].integer() {
                    listed.set(&format!("{status}_files_count"), count);
                }
            }
        }
        older.retain(|listed| {
            number(&listed["added_files_count"]) + number(&listed["existing_files_count"]) > 0
        });
        let is_small = |listed: &Datum| number(&listed["manifest_length"]) < SMALL_BYTES;
        let merges = older.iter().filter(|listed| is_small(listed)).count() >= MOST_SMALL;
        let changes = |listed: &mut Datum| {
            removed.contains(listed["manifest_path"].text()) || (merges && is_small(listed))
        };
        for listed in older.extract_if(.., changes) {
            by_spec
                .entry(number(&listed["partition_spec_id"]))
                .or_default()
                .extend(self.carried_over(&listed, removed)?);
        }
        // DuckDB aborts at a manifest whose spec has a column that is gone, even if all its files are too.
        let ids = Field::index(self.next.fields());
        by_spec.retain(|spec_id, entries| {
            let keys = self.next.spec(*spec_id).map_or(&[][..], |spec| &spec.fields);
            keys.iter().all(|key| ids.contains_key(&key.source_id))
                || entries.iter().any(|own| own.status() != DELETED)
        });
        let mut rows = Vec::new();
        for (spec_id, entries) in &by_spec {
            for entries in entries.chunks(MOST_ENTRIES) {
                rows.push(self.write_manifest(*spec_id, entries)?);
            }
        }
        rows.extend(older);

        let (version, first_row) = (self.next.format_version, self.next.next_row_id.unwrap_or(0));
        let mut next_row = first_row;
        for listed in
            rows.iter_mut().filter(|listed| version > 2 && listed["first_row_id"] == Datum::Null)
        {
            listed.set("first_row_id", next_row);
            next_row +=
                number(&listed["added_rows_count"]) + number(&listed["existing_rows_count"]);
        }
        let Snapshot { snapshot_id, parent_snapshot_id, sequence_number, .. } = self.snapshot;
        let metadata = [
            ("snapshot-id", snapshot_id.to_string()),
            ("parent-snapshot-id", json!(parent_snapshot_id).to_string()),
            ("sequence-number", sequence_number.to_string()),
        ];
        let metadata = [&metadata, header].concat();
        self.put(
            format!("{}.avro", self.stem),
            avro_schemas::manifest_file(version),
            &metadata,
            rows,
        )?;
        Ok(next_row - first_row)
    }

    /// A manifest's live entries, with all that they inherited from it spelled out.
    fn carried_over(&self, listed: &Datum, removed: &HashSet<&str>) -> Result<Vec<Entry>> {
        let (_, kinds) = self.types_of(number(&listed["partition_spec_id"]))?;
        let (mut entries, mut next_row) = (Vec::new(), listed["first_row_id"].integer());
        for mut record in self.table.read_avro(listed["manifest_path"].text())?.rows {
            if number(&record["status"]) == DELETED {
                continue;
            }
            let inherited = [
                ("snapshot_id", "added_snapshot_id"),
                ("sequence_number", "sequence_number"),
                ("file_sequence_number", "sequence_number"),
            ];
            for (own, from) in inherited {
                record.set(own, record[own].integer().or(listed[from].integer()));
            }
            let mut file = record["data_file"].clone();
            if file["first_row_id"] == Datum::Null {
                file.set("first_row_id", next_row);
                next_row = next_row.map(|first| first + number(&file["record_count"]));
            }
            record.set("status", EXISTING);
            if removed.contains(file["file_path"].text()) {
                record.set("status", DELETED);
                record.set("snapshot_id", self.snapshot.snapshot_id);
                // They are values of rows that may have been erased.
                ["lower_bounds", "upper_bounds"]
                    .into_iter()
                    .for_each(|name| file.set(name, Datum::Null));
            }
            let values =
                if let Datum::Record(values) = &file["partition"] { &values[..] } else { &[] };
            let partition = values
                .iter()
                .zip(&kinds)
                .map(|((_, datum), kind)| Value::of_datum(datum, kind))
                .collect();
            record.set("data_file", file);
            entries.push(Entry { record, partition });
        }
        Ok(entries)
    }

    /// The latest schema that has a spec's columns, and the types of its values.
    fn types_of(&self, spec_id: i64) -> Result<(&geoshard_io::iceberg::Schema, Vec<DataType>)> {
        let mut schemas = self.next.schema().into_iter().chain(self.next.schemas.iter().rev());
        let found = schemas.find_map(|schema| {
            let fields = Field::index(&schema.fields);
            let kinds = self.next.spec(spec_id)?.fields.iter().map(|key| {
                match key.transform.split('[').next() {
                    Some("identity" | "truncate" | "void") => {
                        data_type_of(fields.get(&key.source_id)?.primitive())
                    }
                    Some("day") => fields.get(&key.source_id).map(|_| DataType::Date32),
                    _ => fields.get(&key.source_id).map(|_| DataType::Int32),
                }
            });
            Some((schema, kinds.collect::<Option<_>>()?))
        });
        found
            .ok_or("no schema has its columns")
            .during("read a partition spec of", &self.table.name)
    }

    /// Gives its entry in the list.
    fn write_manifest(&mut self, spec_id: i64, entries: &[Entry]) -> Result<Datum> {
        let (schema, kinds) = self.types_of(spec_id)?;
        let keys = self.next.spec(spec_id).map_or(&[][..], |spec| &spec.fields);
        // Avro allows fewer names than Iceberg.
        let names =
            Vec::from_iter(keys.iter().map(|key| match crate::names::is_plain_key(&key.name) {
                true => key.name.clone(),
                false => format!("_{}", key.field_id),
            }));
        let fields = keys.iter().zip(&names).zip(&kinds).map(|((key, name), kind)| {
            avro_schemas::optional(
                key.field_id,
                name,
                avro_type(kind, &format!("fixed_{}", key.field_id)),
            )
        });
        let row = |entry: &Entry| {
            let values = entry
                .partition
                .iter()
                .zip(&kinds)
                .map(|(own, kind)| own.as_ref().map(|own| own.to_datum(kind)).into());
            let (mut record, mut file) = (entry.record.clone(), entry.record["data_file"].clone());
            file.set("partition", Datum::record(names.iter().map(|name| &**name).zip(values)));
            record.set(
                "snapshot_id",
                record["snapshot_id"].integer().unwrap_or(self.snapshot.snapshot_id),
            );
            record.set("data_file", file);
            record
        };
        let summary = |(index, kind)| {
            let values = || {
                entries.iter().map(move |entry| {
                    entry.partition.get(index).and_then(|own: &Option<Value>| own.as_ref())
                })
            };
            let ends = hull(
                values()
                    .flatten()
                    .filter(|own| !own.is_nan())
                    .map(|own| [own.clone(), own.clone()]),
            );
            let [lower, upper] =
                [0, 1].map(|end| ends.as_ref().map(|ends| ends[end].to_bound(kind)).into());
            Datum::record([
                ("contains_null", Datum::Boolean(values().any(|own| own.is_none()))),
                ("contains_nan", Datum::Boolean(values().flatten().any(Value::is_nan))),
                ("lower_bound", lower),
                ("upper_bound", upper),
            ])
        };
        let summaries = Datum::Array(kinds.iter().enumerate().map(summary).collect());
        let metadata = [
            ("schema", json!(schema).to_string()),
            ("schema-id", schema.schema_id.to_string()),
            ("partition-spec", json!(keys).to_string()),
            ("partition-spec-id", spec_id.to_string()),
            ("content", "data".to_owned()),
        ];
        let (path, sequence) =
            (format!("{}-m{}.avro", self.stem, self.written.len()), self.snapshot.sequence_number);
        let (url, avro) = (
            self.table.url_of(&path),
            avro_schemas::manifest_entry(self.next.format_version, fields.collect()),
        );
        let rows = entries.iter().map(row).collect();
        let live = entries.iter().filter(|entry| entry.status() != DELETED);
        let oldest = live.filter_map(|entry| entry.record["sequence_number"].integer()).min();
        let mut listed = Datum::record([
            ("manifest_path", url.as_str().into()),
            ("manifest_length", self.put(path, avro, &metadata, rows)?.into()),
            ("partition_spec_id", spec_id.into()),
            ("content", 0.into()),
            ("sequence_number", sequence.into()),
            ("min_sequence_number", oldest.unwrap_or(sequence).into()),
            ("added_snapshot_id", self.snapshot.snapshot_id.into()),
            ("partitions", summaries),
        ]);
        for (status, name) in STATUSES {
            let own = || entries.iter().filter(|entry| entry.status() == status);
            listed.set(&format!("{name}_files_count"), own().count() as i64);
            listed.set(
                &format!("{name}_rows_count"),
                own().map(|entry| number(&entry.record["data_file"]["record_count"])).sum::<i64>(),
            );
        }
        Ok(listed)
    }

    /// Gives its size.
    fn put(
        &mut self,
        path: String,
        schema: String,
        metadata: &[(&str, String)],
        rows: Vec<Datum>,
    ) -> Result<i64> {
        let version = ("format-version", self.next.format_version.to_string());
        let metadata = metadata
            .iter()
            .chain([&version])
            .map(|(key, value)| (key.to_string(), value.clone()))
            .collect();
        let file = self.table.root.join(self.written.push_mut(path));
        let bytes = AvroFile { schema, metadata, rows }.to_bytes().during("encode", &file)?;
        file.write(&bytes).during("write", &file).map(|()| bytes.len() as i64)
    }
}
