//! One pass over the data, for a random sample of the columns that matter and the size of each partition.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, TimeUnit};
use foldhash::HashMap;
use geoshard_io::{Bounds, Table, Wkb};

use super::partitions::Key;
use crate::cost::{Domain, Schema};
use crate::error::{During, Result};
use crate::write::{position_of, weight, workers};
use crate::{LakeError, Observer, Stage};

const SAMPLE_ROWS: f64 = 200_000.0;

/// Sizes are kept for the geometry, and for so many other columns.
const MOST_WEIGHED: usize = 31;

/// A column is uneven if its sizes' standard deviation is over this share of their mean.
const UNEVEN: f64 = 0.5;

#[derive(Clone, Copy)]
pub(super) struct Row {
    pub(super) bounds: Option<Bounds>,
    pub(super) position: u64,
}

pub(super) struct Sample {
    /// In the input's order.
    pub(super) rows: Vec<Row>,
    /// For each column that was asked for, each row's value as the model's number. A null is NaN.
    pub(super) values: Vec<(usize, Vec<f64>)>,
    /// For each column that may partition, how many of all the rows have each value. `None` past the limit.
    pub(super) counts: Vec<Option<Counts>>,
    /// The mean bytes of a row in memory.
    pub(super) weight: f64,
    pub(super) uneven: Vec<Uneven>,
}

/// A column whose values differ much in size, as the shapes and the tags of OpenStreetMap do.
pub(super) struct Uneven {
    /// Its index in the table.
    pub(super) column: usize,
    pub(super) leaves: Vec<usize>,
    /// The mean bytes of a value in memory.
    pub(super) mean: f64,
    /// Those of each sampled row.
    pub(super) weights: Vec<u32>,
}

pub(super) type Counts = HashMap<Option<String>, u64>;

#[derive(Default)]
struct Part {
    rows: Vec<Row>,
    weight: u64,
    /// For each column that is weighed.
    weights: Vec<(usize, Vec<u32>)>,
    columns: Vec<Vec<ArrayRef>>,
    counts: Vec<Counts>,
}

/// A column or a member of one, by its name in lower case.
pub(super) fn member<'a>(batch: &'a RecordBatch, path: &[String]) -> Option<&'a ArrayRef> {
    let top = batch
        .schema_ref()
        .fields()
        .iter()
        .position(|field| field.name().to_lowercase() == path[0])?;
    path[1..].iter().try_fold(batch.column(top), |array, name| {
        let parent = array.as_struct_opt()?;
        Some(
            parent.column(
                parent.fields().iter().position(|field| field.name().to_lowercase() == *name)?,
            ),
        )
    })
}

pub(super) fn boxes<'a>(
    table: &Table,
    batch: &'a RecordBatch,
) -> impl Iterator<Item = Option<Bounds>> + 'a {
    let primary = &table.geometry_columns()[0];
    let (geometries, edges) = (batch[primary.name.as_str()].as_binary::<i32>(), primary.edges());
    geometries.iter().map(move |bytes| edges.bounds(&Wkb::parse(bytes?)?))
}

/// Each value as the model's number, where it is not text.
pub(super) fn numbers(array: &dyn Array, domain: Domain) -> Result<Vec<f64>, ArrowError> {
    Ok(match domain {
        Domain::Time => {
            let zone = if let DataType::Timestamp(_, zone) = array.data_type() {
                zone.clone()
            } else {
                None
            };
            let times = cast(array, &DataType::Timestamp(TimeUnit::Microsecond, zone))?;
            times
                .as_primitive::<TimestampMicrosecondType>()
                .iter()
                .map(|time| time.map_or(f64::NAN, |time| time as f64 / 1e6))
                .collect()
        }
        _ => cast(array, &DataType::Float64)?
            .as_primitive::<Float64Type>()
            .iter()
            .map(|number| number.unwrap_or(f64::NAN))
            .collect(),
    })
}

impl Sample {
    /// Samples `columns`, counts `keys`, and gives the schema the texts that it meets.
    pub(super) fn take(
        table: &Table,
        schema: &mut Schema,
        columns: &[usize],
        keys: &[Key],
        threads: usize,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let (chance, done) = (SAMPLE_ROWS / table.rows() as f64, AtomicUsize::new(0));
        // Once any part has too many values of a key, no part counts it or keeps its counts.
        let overflows = Vec::from_iter(keys.iter().map(|_| AtomicBool::new(false)));
        let weighed = weighed_columns(table);
        let parts = workers::run(table.parts(), threads, |index| {
            let mut random = fastrand::Rng::with_seed(index as u64);
            let mut part = Part {
                columns: vec![Vec::new(); columns.len()],
                counts: vec![Counts::default(); keys.len()],
                weights: weighed.iter().map(|&column| (column, Vec::new())).collect(),
                ..Part::default()
            };
            for rows in table.read(index..index + 1) {
                if observer.is_cancelled() {
                    return Err(LakeError::Cancelled);
                }
                let batch = rows?.batch;
                let chosen = UInt32Array::from_iter_values(
                    (0..batch.num_rows() as u32).filter(|_| random.f64() < chance),
                );
                part.add(table, &batch, &chosen, schema, columns).during("sample", "the data")?;
                for ((counts, key), overflows) in part.counts.iter_mut().zip(keys).zip(&overflows) {
                    if !overflows.load(Ordering::Relaxed) {
                        count(&batch, &schema.columns[key.leaf].path, counts)
                            .during("sample", "the data")?;
                    }
                    if counts.len() > key.most_values {
                        overflows.store(true, Ordering::Relaxed);
                        *counts = Counts::default();
                    }
                }
            }
            observer.progress(
                Stage::Reading,
                done.fetch_add(1, Ordering::Relaxed) as f64 / table.parts() as f64,
            );
            Ok(part)
        })?;

        let counts = Vec::from_iter((0..keys.len()).map(|key| {
            let mut all = Counts::default();
            for (value, rows) in parts.iter().flat_map(|part| &part.counts[key]) {
                *all.entry(value.clone()).or_default() += rows;
            }
            (all.len() <= keys[key].most_values && !overflows[key].load(Ordering::Relaxed))
                .then_some(all)
        }));
        let mut values = Vec::new();
        for (slot, &index) in columns.iter().enumerate() {
            let (column, arrays) =
                (&mut schema.columns[index], parts.iter().flat_map(|part| &part.columns[slot]));
            let numbers = if column.domain == Domain::Text {
                let texts = arrays.flat_map(|array| array.as_string::<i64>());
                let counted = keys
                    .iter()
                    .position(|key| key.leaf == index)
                    .and_then(|key| counts[key].as_ref());
                let unsampled =
                    counted.into_iter().flat_map(|counts| counts.keys().flatten().cloned());
                column.set_texts(
                    texts.clone().flatten().map(str::to_owned).chain(unsampled).collect(),
                );
                texts.map(|text| text.map_or(f64::NAN, |text| column.rank(text))).collect()
            } else {
                arrays
                    .map(|array| numbers(array, column.domain))
                    .collect::<Result<Vec<_>, _>>()
                    .during("sample", "the data")?
                    .concat()
            };
            values.push((index, numbers));
        }
        let rows = Vec::from_iter(parts.iter().flat_map(|part| &part.rows).copied());
        let weight = parts.iter().map(|part| part.weight).sum::<u64>() as f64 / rows.len() as f64;
        let uneven = weighed.iter().enumerate().filter_map(|(slot, &column)| {
            let weights = parts.iter().flat_map(|part| &part.weights[slot].1).copied().collect();
            let name = table.schema().field(column).name().to_lowercase();
            Uneven::new(column, schema.leaves(&[name]), weights)
        });
        Ok(Self { rows, values, counts, weight, uneven: uneven.collect() })
    }

    pub(super) fn has_shapes(&self) -> bool {
        let mut boxes = self.rows.iter().filter_map(|row| row.bounds);
        boxes.any(|own| own.xmin < own.xmax || own.ymin < own.ymax)
    }

    pub(super) fn column(&self, index: usize) -> &[f64] {
        self.values.iter().find(|(own, _)| *own == index).map_or(&[], |(_, values)| values)
    }
}

fn weighed_columns(table: &Table) -> Vec<usize> {
    let fields = table.schema().fields().iter().enumerate();
    let (geometry, others): (Vec<_>, Vec<_>) = fields
        .filter(|(_, field)| !field.data_type().is_primitive())
        .partition(|(_, field)| *field.name() == table.geometry_columns()[0].name);
    geometry.iter().chain(others.iter().take(MOST_WEIGHED)).map(|(index, _)| *index).collect()
}

pub(super) fn mean_of(weights: impl ExactSizeIterator<Item = u32>) -> f64 {
    let count = weights.len() as f64;
    weights.map(f64::from).sum::<f64>() / count
}

impl Uneven {
    fn new(column: usize, leaves: Vec<usize>, weights: Vec<u32>) -> Option<Self> {
        let mean = mean_of(weights.iter().copied());
        let squares: f64 = weights.iter().map(|&weight| (f64::from(weight) - mean).powi(2)).sum();
        let deviation = (squares / weights.len() as f64).sqrt();
        (deviation > UNEVEN * mean).then_some(Self { column, leaves, mean, weights })
    }
}

impl Part {
    fn add(
        &mut self,
        table: &Table,
        batch: &RecordBatch,
        chosen: &UInt32Array,
        schema: &Schema,
        columns: &[usize],
    ) -> Result<(), ArrowError> {
        let taken = arrow_select::take::take_record_batch(batch, chosen)?;
        self.rows.extend(
            boxes(table, &taken).map(|bounds| Row { bounds, position: position_of(bounds) }),
        );
        self.weight += weight::of_rows(&taken).into_iter().map(u64::from).sum::<u64>();
        for (column, weights) in &mut self.weights {
            weights.extend(weight::of_values(taken.column(*column)));
        }
        for (arrays, &index) in self.columns.iter_mut().zip(columns) {
            let array = find(&taken, &schema.columns[index].path)?;
            arrays.push(if schema.columns[index].domain == Domain::Text {
                cast(array, &DataType::LargeUtf8)?
            } else {
                array.clone()
            });
        }
        Ok(())
    }
}

fn find<'a>(batch: &'a RecordBatch, path: &[String]) -> Result<&'a ArrayRef, ArrowError> {
    member(batch, path).ok_or_else(|| ArrowError::SchemaError("a column is missing".to_owned()))
}

fn count(batch: &RecordBatch, path: &[String], counts: &mut Counts) -> Result<(), ArrowError> {
    let texts = cast(find(batch, path)?, &DataType::LargeUtf8)?;
    let mut own: HashMap<Option<&str>, u64> = HashMap::default();
    texts.as_string::<i64>().iter().for_each(|text| *own.entry(text).or_default() += 1);
    for (text, rows) in own {
        *counts.entry(text.map(str::to_owned)).or_default() += rows;
    }
    Ok(())
}
