//! Each row's partition, and its position in the grid's order.

use std::sync::Mutex;

use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, new_null_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use foldhash::HashMap;
use geoshard_core::{Anchor, Areas, Cell, Grid, LonLat, NO_AREA};
use geoshard_io::{Edges, Location, Table, TableSchema, Wkb};

use super::ingest::Anomalies;
use super::key_values::KeyColumn;
use super::sort::NOWHERE;
use super::wkb_point::point_bounds;
use super::workers::lock;
use super::{Partitioning, partitioning};
use crate::LakeError;
use crate::column::Column;
use crate::error::{During, Result};
use crate::manifest::{Manifest, join_values};
use crate::names::NO_PLACE;

pub(crate) const MAX_PARTITIONS: usize = 100_000;

enum Rule<'a> {
    /// One key, whose values are its column's own.
    Column(KeyColumn),
    Keys(Vec<KeyColumn>),
    Areas(&'a Areas),
    Cells(u8),
    Whole,
}

pub(super) struct Partitioner<'a> {
    rule: Rule<'a>,
    sorted_schema: SchemaRef,
    grid: Grid,
    /// Otherwise all rows have one position, and so keep their order.
    clusters: bool,
    geometry: usize,
    edges: Edges,
    /// Numbered as they are met, so the numbers depend on the threads and must not reach the output.
    values: Mutex<HashMap<Option<String>, u32>>,
}

/// One thread's copy of the numbers that it has needed, and its counts.
#[derive(Default)]
pub(super) struct Local {
    by_text: HashMap<String, u32>,
    by_short_text: HashMap<u128, u32>,
    by_keys: HashMap<Vec<u8>, u32>,
    by_area: HashMap<Option<usize>, u32>,
    by_cell: HashMap<Cell, u32>,
    /// For a null, or for a row with no place.
    otherwise: Option<u32>,
    pub(super) anomalies: Anomalies,
}

/// A cell as a directory's value. The grid's name keeps `1e5` and `0123` from being read as numbers.
pub(super) fn cell_name(cell: Cell) -> String {
    format!("{}_{cell}", cell.grid())
}

pub(super) fn check_count(partitions: usize) -> Result<()> {
    if partitions > MAX_PARTITIONS {
        return Err(LakeError::Refused(format!(
            "this gives more than the limit of {MAX_PARTITIONS} partitions: choose a coarser key"
        )));
    }
    Ok(())
}

pub(super) fn is_text(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8 | DataType::LargeUtf8)
}

/// The values of the partitions that some rows have in a lake, as they first come, and each row's index among those.
pub(crate) fn partition_of_each_row(
    table: &Table,
    manifest: &Manifest,
    lake: &Location,
) -> Result<(Vec<Option<String>>, Vec<u32>)> {
    let (partitioning, grid) = partitioning::of_lake(&manifest.layout, lake)?;
    let partitioner = Partitioner::new(&partitioning, grid, false, table)?;
    let (mut local, mut numbers) = (Local::default(), Vec::new());
    for rows in table.read(0..table.parts()) {
        partitioner.assign(&rows?.batch, &mut local, |number, _| numbers.push(number))?;
    }
    Ok((partitioner.values(), numbers))
}

impl<'a> Partitioner<'a> {
    pub(super) fn new(
        partitioning: &'a Partitioning,
        grid: Grid,
        clusters: bool,
        table: &Table,
    ) -> Result<Self> {
        let rule = match partitioning {
            Partitioning::Column(_) | Partitioning::Keys(_) => {
                let keys = partitioning.keys().unwrap_or_default();
                let keys = partitioning::resolve(&keys, table.schema().fields())?;
                let mut keys = Vec::from_iter(keys.into_iter().map(|(key, column)| KeyColumn {
                    period: key.period(),
                    stored_type: column.data_type.clone(),
                    column,
                }));
                match &keys[..] {
                    [KeyColumn { period: None, .. }] => Rule::Column(keys.remove(0)),
                    _ => Rule::Keys(keys),
                }
            }
            Partitioning::Areas(areas) => Rule::Areas(areas),
            Partitioning::FixedCells(resolution) => {
                let origin = LonLat::new(0.0, 0.0).during("use", "the grid")?;
                grid.cell(origin, *resolution)
                    .map_err(|error| LakeError::Option(error.to_string()))?;
                Rule::Cells(*resolution)
            }
            Partitioning::AdaptiveCells => Rule::Whole,
        };
        let primary = &table.geometry_columns()[0];
        let geometry = table.column(&primary.name).map_err(LakeError::Option)?;
        let mut fields = table.schema().fields().to_vec();
        if let Rule::Column(key) = &rule
            && let [name] = &key.column.path[..]
            && let Ok(index) = table.schema().index_of(name)
            && is_text(fields[index].data_type())
        {
            fields[index] = Field::new(fields[index].name(), DataType::Null, true).into();
        }
        Ok(Self {
            rule,
            sorted_schema: Schema::new(fields).into(),
            grid,
            clusters,
            geometry,
            edges: primary.edges(),
            values: Mutex::default(),
        })
    }

    /// Spells each value of the keys as it will be once the rows are under a lake's schema.
    pub(super) fn with_key_type(mut self, schema: Option<&TableSchema>) -> Self {
        let keys = match &mut self.rule {
            Rule::Column(key) => std::slice::from_mut(key),
            Rule::Keys(keys) => keys,
            _ => &mut [][..],
        };
        for key in keys {
            let stored = schema.map(|lake| Column::find(lake.declared.fields(), &key.column.name));
            if let Some(Ok(stored)) = stored {
                key.stored_type = stored.data_type;
            }
        }
        self
    }

    /// The columns of the rows while they are sorted.
    pub(super) fn sorted_schema(&self) -> &SchemaRef {
        &self.sorted_schema
    }

    /// Blanks a partitioning column of text, since each row's partition already says what it is.
    pub(super) fn without_key(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns =
            batch.columns().iter().zip(self.sorted_schema.fields()).map(|(column, field)| {
                if field.data_type().is_null() {
                    new_null_array(&DataType::Null, column.len())
                } else {
                    column.clone()
                }
            });
        RecordBatch::try_new(self.sorted_schema.clone(), columns.collect())
            .during("sort", "the rows")
    }

    /// The value of each partition, by its number.
    pub(super) fn values(&self) -> Vec<Option<String>> {
        let mut numbered: Vec<_> =
            lock(&self.values).iter().map(|(value, &number)| (number, value.clone())).collect();
        numbered.sort_unstable();
        numbered.into_iter().map(|(_, value)| value).collect()
    }

    fn number(&self, value: Option<&str>) -> Result<u32> {
        let mut values = lock(&self.values);
        let next = values.len();
        let number = *values.entry(value.map(str::to_owned)).or_insert(next as u32);
        check_count(values.len()).map(|()| number)
    }

    /// Calls `emit` with each row's partition and position.
    pub(super) fn assign(
        &self,
        batch: &RecordBatch,
        local: &mut Local,
        mut emit: impl FnMut(u32, u64),
    ) -> Result<()> {
        // Each step is a short loop of its own, in which the processor works on several rows at once.
        let points = self.points(batch, &mut local.anomalies);
        let partitions = match &self.rule {
            Rule::Column(key) => self.partitions_by_column(key, batch, local)?,
            Rule::Keys(keys) => self.partitions_by_keys(keys, batch, local)?,
            _ => points.iter().map(|&point| self.partition(point, local)).collect::<Result<_>>()?,
        };
        let ordered = Vec::from_iter(points.iter().flatten().copied().filter(|_| self.clusters));
        let mut positions = self.grid.positions(&ordered).into_iter();
        for (partition, point) in partitions.into_iter().zip(points) {
            let position = match self.clusters {
                true => point.and_then(|_| positions.next()).unwrap_or(NOWHERE),
                false => 0,
            };
            emit(partition, position);
        }
        Ok(())
    }

    fn points(&self, batch: &RecordBatch, anomalies: &mut Anomalies) -> Vec<Option<LonLat>> {
        let mut points = vec![None; batch.num_rows()];
        for (bytes, point) in batch.column(self.geometry).as_binary::<i32>().iter().zip(&mut points)
        {
            let Some(bytes) = bytes else { continue };
            if let Some(own) = point_bounds(bytes) {
                *point = LonLat::new(own.xmin, own.ymin).ok();
                anomalies.coordinates.count(own);
                continue;
            }
            match Wkb::parse(bytes) {
                Some(wkb) => {
                    *point = self.point(&wkb);
                    match point {
                        Some(_) => anomalies.coordinates.degrees += 1,
                        None => wkb
                            .bounds(false)
                            .into_iter()
                            .for_each(|own| anomalies.coordinates.count(own)),
                    }
                }
                None => anomalies.not_wkb += 1,
            }
        }
        anomalies.no_place += points.iter().filter(|point| point.is_none()).count() as u64;
        points
    }

    fn partitions_by_column(
        &self,
        key: &KeyColumn,
        batch: &RecordBatch,
        local: &mut Local,
    ) -> Result<Vec<u32>> {
        let (texts, nulls) = key.texts(batch)?;
        let mut partitions = vec![0; batch.num_rows()];
        let spans = texts.value_offsets().array_windows();
        for (row, (partition, &[start, end])) in partitions.iter_mut().zip(spans).enumerate() {
            let number = || self.number(Some(texts.value(row)));
            *partition = if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                self.partition(None, local)?
            } else if let Some(short) =
                packed(&texts.value_data()[start as usize..], (end - start) as usize)
            {
                cached(&mut local.by_short_text, short, number)?
            } else if let Some(&known) = local.by_text.get(texts.value(row)) {
                known
            } else {
                cached(&mut local.by_text, texts.value(row).to_owned(), number)?
            };
        }
        Ok(partitions)
    }

    fn partitions_by_keys(
        &self,
        keys: &[KeyColumn],
        batch: &RecordBatch,
        local: &mut Local,
    ) -> Result<Vec<u32>> {
        let keys = keys.iter().map(|key| key.values(batch)).collect::<Result<Vec<_>>>()?;
        let (mut partitions, mut identity) = (vec![0; batch.num_rows()], Vec::new());
        for (row, partition) in partitions.iter_mut().enumerate() {
            identity.clear();
            keys.iter().for_each(|key| key.identify(row, &mut identity));
            *partition = match local.by_keys.get(&identity) {
                Some(&known) => known,
                None => cached(&mut local.by_keys, identity.clone(), || {
                    let values = keys.iter().map(|key| key.spell(row)).collect();
                    self.number(join_values(values).as_deref())
                })?,
            };
        }
        Ok(partitions)
    }

    /// Where a key depends on it, the anchor. Where it only orders the rows, the box's centre will do,
    /// unless the box spans the map for a shape on the antimeridian.
    #[inline]
    fn point(&self, wkb: &Wkb<'_>) -> Option<LonLat> {
        let bounds = self.edges.bounds(wkb)?;
        let is_keyed = matches!(self.rule, Rule::Areas(_) | Rule::Cells(_));
        if (is_keyed && (bounds.xmin < bounds.xmax || bounds.ymin < bounds.ymax))
            || self.edges.may_cross(bounds)
        {
            return Anchor::Surface.of_unchecked(self.edges.shape(wkb));
        }
        let (lon, lat) = bounds.center();
        LonLat::new(lon, lat).ok()
    }

    /// The partition of a row by its place, or of a row whose key column is null.
    #[inline]
    fn partition(&self, point: Option<LonLat>, local: &mut Local) -> Result<u32> {
        match (&self.rule, point) {
            (Rule::Areas(areas), Some(point)) => {
                let area = areas.locate(point);
                local.anomalies.no_area += u64::from(area.is_none());
                cached(&mut local.by_area, area, || {
                    self.number(Some(area.map_or(NO_AREA, |area| &areas.names()[area])))
                })
            }
            (Rule::Cells(resolution), Some(point)) => {
                let cell = self.grid.cell(point, *resolution).during("use", "the grid")?;
                cached(&mut local.by_cell, cell, || self.number(Some(&cell_name(cell))))
            }
            (rule, _) => match local.otherwise {
                Some(number) => Ok(number),
                None => {
                    let value = matches!(rule, Rule::Areas(_) | Rule::Cells(_)).then_some(NO_PLACE);
                    Ok(*local.otherwise.insert(self.number(value)?))
                }
            },
        }
    }
}

/// The first `length` bytes and that length as one number, if they fit. It is quicker to look up than text.
#[inline]
fn packed(bytes: &[u8], length: usize) -> Option<u128> {
    let block = u128::from_le_bytes(*bytes.first_chunk().filter(|_| length < 16)?);
    Some(block & !(u128::MAX << (8 * length)) | (length as u128) << 120)
}

#[inline]
fn cached<K: std::hash::Hash + Eq>(
    cache: &mut HashMap<K, u32>,
    key: K,
    look_up: impl FnOnce() -> Result<u32>,
) -> Result<u32> {
    if let Some(&known) = cache.get(&key) {
        return Ok(known);
    }
    look_up().inspect(|&number| _ = cache.insert(key, number))
}
