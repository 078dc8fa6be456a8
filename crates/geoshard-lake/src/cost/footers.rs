//! The model of a real lake, from its paths and footers.

use std::collections::{BTreeSet, HashMap};

use geoshard_io::{Footer, Listed, Location};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;

use super::engine::Engine;
use super::model::{Column, Domain, EMPTY, File, Group, Model, NULL_KEY, OPEN, Schema, Span};
use crate::error::Result;
use crate::inventory::{self, Extent, FileFacts};
use crate::sql::Value;

/// About how many rows a writer puts in a page.
const PAGE_ROWS: f32 = 20_000.0;

struct FooterSummary {
    facts: FileFacts,
    footer: u64,
    has_only_points: bool,
    leaves: Vec<Column>,
    /// For each row group, and each leaf.
    chunks: Vec<Vec<(f32, Extremes)>>,
}

enum Extremes {
    Numbers(Span),
    Texts(Box<[String; 2]>),
}

pub(crate) fn model_of(lake: &Location, engine: Engine) -> Result<Model> {
    let (mut listed, _) = inventory::list(lake)?;
    // Only DuckDB's glob takes in hidden files.
    listed.retain(|file| engine == Engine::DuckDb || !file.is_hidden());
    let summaries =
        inventory::read_footers(lake, &listed, |footer| FooterSummary::new(footer, engine));
    let summaries = summaries.into_iter().collect::<Result<Vec<_>, _>>()?;

    let mut columns = if lake.is_snapshot() { Vec::new() } else { key_columns(&listed) };
    let keys = columns.len();
    let mut texts: Vec<Vec<String>> = Vec::new();
    let mut index_of = |leaf: &Column| {
        columns.iter().position(|column| column.path == leaf.path).unwrap_or_else(|| {
            columns.push(leaf.clone());
            columns.len() - 1
        })
    };
    let indices = Vec::from_iter(
        summaries.iter().map(|summary| Vec::from_iter(summary.leaves.iter().map(&mut index_of))),
    );
    texts.resize(columns.len(), Vec::new());
    for (summary, indices) in summaries.iter().zip(&indices) {
        for ((_, extremes), &index) in
            summary.chunks.iter().flat_map(|chunks| chunks.iter().zip(indices))
        {
            if let Extremes::Texts(ends) = extremes {
                texts[index].extend_from_slice(&**ends);
            }
        }
    }
    columns.iter_mut().zip(texts).skip(keys).for_each(|(column, texts)| column.set_texts(texts));

    let mut schema = describe(columns, &summaries);
    let file = |((listed, summary), indices): ((&Listed, &FooterSummary), &Vec<usize>)| {
        let group = |(facts, chunks): (&inventory::GroupFacts, &Vec<(f32, Extremes)>)| {
            let (mut zone, mut bytes) =
                (vec![OPEN; schema.columns.len()], vec![0.0; schema.columns.len()]);
            for ((size, extremes), &index) in
                chunks.iter().zip(indices).filter(|(_, index)| **index >= keys)
            {
                bytes[index] = *size;
                zone[index] = match extremes {
                    Extremes::Numbers(span) => *span,
                    Extremes::Texts(ends) => {
                        ends.each_ref().map(|text| schema.columns[index].rank(text))
                    }
                };
            }
            zone.extend(match facts.extent {
                Extent::Known { bounds, wraps: false, .. } => Group::spans_of(bounds),
                Extent::Empty => [EMPTY; 2],
                _ => [OPEN; 2],
            });
            Group { rows: facts.rows as f64, count: 1.0, is_tiled: false, zone, bytes }
        };
        let own = listed.hive_keys();
        let values =
            Vec::from_iter(schema.columns[..keys].iter().enumerate().map(|(index, column)| {
                let spelled = own
                    .iter()
                    .find(|(key, _)| key.to_lowercase() == column.path[0])
                    .and_then(|(_, value)| value.clone());
                (
                    index,
                    spelled
                        .and_then(|text| column.number_for(&Value::Text(text)))
                        .unwrap_or(NULL_KEY),
                )
            }));
        let groups = summary.facts.groups.iter().zip(&summary.chunks).map(group).collect();
        let file = File::new(listed.size as f64, summary.footer as f64, groups, &values, &schema);
        if lake.is_snapshot() { file.in_manifest(&schema, engine) } else { file }
    };
    let files = Vec::from_iter(listed.iter().zip(&summaries).zip(&indices).map(file));
    for (index, column) in schema.columns.iter_mut().enumerate() {
        let mut counts: HashMap<u64, usize> = HashMap::new();
        let groups = files.iter().flat_map(|file| &file.groups);
        groups.for_each(|group| *counts.entry(group.zone[index][0].to_bits()).or_default() += 1);
        let all: usize = counts.values().sum();
        column.recurs = column.key.is_some()
            || 20 * counts.len() <= all
            || counts.values().any(|count| 2 * count > all);
    }
    Ok(Model { schema, files })
}

/// Keys take the type that readers guess from all their values.
fn key_columns(listed: &[Listed]) -> Vec<Column> {
    let mut keys: Vec<(String, BTreeSet<String>)> = Vec::new();
    for (key, value) in listed.iter().flat_map(Listed::hive_keys) {
        let key = key.to_lowercase();
        match keys.iter_mut().find(|(known, _)| *known == key) {
            Some((_, values)) => values.extend(value),
            None => keys.push((key, value.into_iter().collect())),
        }
    }
    let column = |(key, values): (String, BTreeSet<String>)| {
        let domain = if values
            .iter()
            .all(|text| text.parse::<i64>().is_ok_and(|number| number.to_string() == *text))
        {
            Domain::Number
        } else if values.iter().all(|text| Value::Text(text.clone()).time().is_some()) {
            Domain::Time
        } else {
            Domain::Text
        };
        let mut column = Column {
            path: vec![key],
            domain,
            texts: values.into_iter().collect(),
            ..Column::default()
        };
        let numbered = column.texts.iter().filter_map(|text| {
            Some((text.clone(), column.number_for(&Value::Text(text.clone()))?))
        });
        column.key = Some(numbered.collect());
        column
    };
    keys.into_iter().map(column).collect()
}

fn describe(mut columns: Vec<Column>, summaries: &[FooterSummary]) -> Schema {
    let lower = |path: &[String]| Vec::from_iter(path.iter().map(|part| part.to_lowercase()));
    let primary = summaries.iter().find_map(|summary| summary.facts.geometry.as_ref());
    let covering = primary.and_then(|column| column.covering.clone());
    let covering =
        covering.filter(|_| summaries.iter().all(|summary| summary.facts.covering_exists));
    for (side, path) in covering.iter().flatten().enumerate() {
        columns
            .iter_mut()
            .filter(|column| column.path == lower(path))
            .for_each(|column| column.axis = Some(side % 2));
    }
    Schema {
        geometry: primary.and_then(|primary| {
            columns.iter().position(|column| column.path[0] == primary.name.to_lowercase())
        }),
        covering,
        has_native_statistics: summaries.iter().all(|summary| summary.facts.native_type),
        has_only_points: summaries.iter().all(|summary| summary.has_only_points),
        columns,
    }
}

impl FooterSummary {
    fn new(footer: &Footer, engine: Engine) -> Self {
        let (facts, leaves) =
            (FileFacts::new(footer), footer.parquet().file_metadata().schema_descr().columns());
        let (leaves, scales): (Vec<_>, Vec<_>) =
            leaves.iter().map(|leaf| Column::of_leaf(leaf)).unzip();
        let groups = footer.parquet().row_groups().iter().filter(|group| group.num_rows() > 0);
        let chunks = groups.map(|group| {
            let chunk = |((chunk, leaf), scale): ((&ColumnChunkMetaData, &Column), &f64)| {
                // Writers that make page indexes also keep their pages small.
                let pages = chunk
                    .offset_index_offset()
                    .map_or(1.0, |_| (group.num_rows() as f32 / PAGE_ROWS).ceil());
                let pages = pages + f32::from(chunk.dictionary_page_offset().is_some());
                (
                    engine.chunk_bytes(chunk.compressed_size() as f32, pages),
                    extremes(chunk, leaf.domain, *scale),
                )
            };
            group.columns().iter().zip(&leaves).zip(&scales).map(chunk).collect()
        });
        let geo = footer.json("geo");
        let types = facts
            .geometry
            .as_ref()
            .and_then(|column| geo["columns"][&column.name]["geometry_types"].as_array());
        let is_point =
            |name: &serde_json::Value| name.as_str().is_some_and(|name| name.starts_with("Point"));
        let has_only_points = types.is_some_and(|types| {
            types.iter().all(is_point)
                && (!types.is_empty()
                    || (facts.has_statistics() && facts.measured_bounds().is_none()))
        });
        Self { chunks: chunks.collect(), facts, footer: footer.length(), has_only_points, leaves }
    }
}

impl Column {
    /// Also gives what its stored numbers are multiplied by.
    pub(crate) fn of_leaf(leaf: &ColumnDescriptor) -> (Self, f64) {
        let (domain, scale) =
            match (leaf.logical_type_ref(), leaf.converted_type(), leaf.physical_type()) {
                _ if leaf.max_rep_level() > 0 => (Domain::Other, 1.0),
                (Some(LogicalType::Timestamp(stamp)), ..) if stamp.unit == TimeUnit::NANOS => {
                    (Domain::Time, 1e-9)
                }
                (Some(LogicalType::Timestamp(stamp)), ..) if stamp.unit == TimeUnit::MICROS => {
                    (Domain::Time, 1e-6)
                }
                (_, ConvertedType::TIMESTAMP_MICROS, _) => (Domain::Time, 1e-6),
                (Some(LogicalType::Timestamp(_)), ..) | (_, ConvertedType::TIMESTAMP_MILLIS, _) => {
                    (Domain::Time, 1e-3)
                }
                (_, ConvertedType::DATE, _) => (Domain::Time, 86_400.0),
                (_, ConvertedType::UTF8 | ConvertedType::ENUM, _) => (Domain::Text, 1.0),
                (Some(LogicalType::Time(_)), ..) => (Domain::Other, 1.0),
                (.., Type::INT32 | Type::INT64 | Type::FLOAT | Type::DOUBLE) => {
                    (Domain::Number, 10f64.powi(-leaf.type_scale().max(0)))
                }
                _ => (Domain::Other, 1.0),
            };
        let path = leaf.path().parts().iter().map(|part| part.to_lowercase()).collect();
        (
            Self {
                path,
                domain,
                is_float32: leaf.physical_type() == Type::FLOAT,
                ..Self::default()
            },
            scale,
        )
    }
}

fn extremes(chunk: &ColumnChunkMetaData, domain: Domain, scale: f64) -> Extremes {
    // Dividing by a power of ten is exact where multiplying by its inverse is not.
    let scaled =
        |number: f64| if scale < 1.0 { number / scale.recip().round() } else { number * scale };
    let numbers = |low: Option<f64>, high: Option<f64>| {
        let span = [low?, high?].map(scaled);
        (span[0] <= span[1]).then_some(Extremes::Numbers(span))
    };
    let known = chunk.statistics().filter(|_| domain != Domain::Other).and_then(|statistics| {
        match statistics {
            _ if statistics.null_count_opt() == Some(chunk.num_values() as u64) => {
                Some(Extremes::Numbers(EMPTY))
            }
            Statistics::Int32(own) => {
                numbers(own.min_opt().map(|n| f64::from(*n)), own.max_opt().map(|n| f64::from(*n)))
            }
            Statistics::Int64(own) => {
                numbers(own.min_opt().map(|n| *n as f64), own.max_opt().map(|n| *n as f64))
            }
            Statistics::Float(own) => {
                numbers(own.min_opt().map(|n| f64::from(*n)), own.max_opt().map(|n| f64::from(*n)))
            }
            Statistics::Double(own) => numbers(own.min_opt().copied(), own.max_opt().copied()),
            other => {
                let ends = [other.min_bytes_opt()?, other.max_bytes_opt()?];
                Some(Extremes::Texts(
                    ends.map(|bytes| String::from_utf8_lossy(bytes).into_owned()).into(),
                ))
            }
        }
    });
    known.unwrap_or(Extremes::Numbers(OPEN))
}
