//! Replays a log against each way to partition, and finds the best sizes for each.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use arrow_schema::DataType;
use geoshard_io::Table;
use parquet::file::properties::DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT;

use super::Candidate;
use super::finalists::Finalists;
use super::partitions::{arrange, field_at, keys, partitioned};
use super::proposals::used_columns;
use super::replays::{Replays, draw, probe_rows};
use super::sample::Sample;
use super::simulate::Arrangement;
use super::sizes::Sizes;
use super::trial_lakes::TrialLakes;
use crate::cost::{Column, Domain, Engine, Model, NULL_KEY, Obstacle, Probes, Schema};
use crate::error::Result;
use crate::log::{Kind, Log};
use crate::names::is_plain_key;
use crate::sql::{Atom, Spelling, Test};
use crate::write::{Trial, first_fault};
use crate::{GeoParquet, LakeError, Layout, Observer};

const GROUP_ROWS: [usize; 35] = [
    1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048,
    3072, 4096, 6144, 8192, 12_288, 16_384, 24_576, 32_768, 49_152, 65_536, 98_304, 131_072,
    262_144,
];

/// A row group has at least so many rows, or else so many bytes as they take in memory.
const FEWEST_GROUP_ROWS: usize = 256;
const FEWEST_GROUP_BYTES: f64 = 32e3;

const FILE_SIZES: [u64; 2] = [128_000_000, 32_000_000];

/// A first look at a candidate replays one in so many of the queries.
const THINNING: usize = 7;

/// A size that is further from the default must save this share, which chance seldom gives.
const LEAST_GAIN: f64 = 0.01;

/// The simulation is right on points, so more of them than this are written only to try what it has no model of.
const MOST_POINTS_CHECKED: u64 = 1_000_000;

/// How many daily loads the rows arrive in, where the data has no date.
const SIMULATED_LOADS: usize = 30;

pub(crate) struct Data {
    table: Table,
    /// The columns of a lake that is written from it.
    pub(super) schema: Schema,
}

pub(crate) struct Found {
    /// The best first.
    pub(crate) candidates: Vec<Candidate>,
    /// What a query reads of the lake that was given, judged as the candidates are.
    pub(crate) lake_bytes: Option<f64>,
}

struct Search<'a> {
    sample: &'a Sample,
    sizes: Sizes<'a>,
    replays: &'a Replays<'a>,
    /// The sizes of row group to try, in order.
    group_rows: &'a [usize],
    geoparquet: GeoParquet,
    /// The lowest score so far.
    lowest: f64,
}

impl Data {
    pub(crate) fn open(
        inputs: &[impl Clone + Into<geoshard_io::Input>],
        observer: &dyn Observer,
    ) -> Result<Self> {
        let table = Table::open(inputs, &mut |records| observer.rejected(records))?;
        if table.rows() == 0 {
            return Err(LakeError::Refused("the data has no rows".into()));
        }
        let trial = Trial::new(&table, GeoParquet::V1_1)?;
        let mut columns = Vec::from_iter(trial.leaves().iter().map(|leaf| Column::of_leaf(leaf).0));
        // The covering comes last.
        let first_side = columns.len() - 4;
        columns[first_side..]
            .iter_mut()
            .zip([0, 1, 0, 1])
            .for_each(|(column, axis)| column.axis = Some(axis));
        let primary = table.geometry_columns()[0].name.to_lowercase();
        let schema = Schema {
            geometry: columns.iter().position(|column| column.path[0] == primary),
            covering: Some(std::array::from_fn(|side| columns[first_side + side].path.clone())),
            columns,
            ..Schema::default()
        };
        Ok(Self { table, schema })
    }

    /// `lake` is the layout that the rows have now.
    pub(crate) fn search(
        self,
        log: &Log,
        engine: Engine,
        lake: Option<&Model>,
        threads: Option<NonZeroUsize>,
        observer: &dyn Observer,
        notes: &mut Vec<String>,
    ) -> Result<Found> {
        let Self { table, mut schema } = self;
        let threads =
            threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let queries = draw(log);
        let atoms = Vec::from_iter(
            queries.iter().flat_map(|(query, _)| &query.scans).flat_map(|scan| scan.filter.atoms()),
        );
        // DuckDB prunes on `&&` with the native statistics alone.
        let is_overlap = |atom: &&Atom| matches!(atom.test, Test::Window(_, Spelling::Boxes));
        schema.has_native_statistics = engine.is_duckdb() && atoms.iter().any(is_overlap);
        let geoparquet =
            if schema.has_native_statistics { GeoParquet::V2_0 } else { GeoParquet::V1_1 };
        let is_ignored = |atom: &&Atom| {
            schema.tested_by(atom).is_some_and(|leaf| {
                engine.obstacle(atom, &schema.columns[leaf], &schema) == Some(Obstacle::Spelling)
            })
        };
        if atoms.iter().any(is_ignored) {
            notes.push(format!("Some spatial tests are spelled so that {} prunes nothing on them, in any layout. `lake scan` gives rewrites.", engine.name()));
        }

        let keys = keys(log, &schema, table.rows(), notes);
        let tested = atoms.iter().filter_map(|atom| schema.tested_by(atom));
        let in_paths =
            queries.iter().flat_map(|(query, _)| &query.scans).flat_map(|scan| &scan.path_keys);
        let in_paths = in_paths.flat_map(|(key, _)| schema.leaves(std::slice::from_ref(key)));
        let mut columns =
            BTreeSet::from_iter(tested.chain(in_paths).chain(keys.iter().map(|key| key.leaf)));
        columns.retain(|&leaf| {
            schema.columns[leaf].domain != Domain::Other && schema.columns[leaf].axis.is_none()
        });
        let sample =
            Sample::take(&table, &mut schema, &Vec::from_iter(columns), &keys, threads, observer)?;
        for (column, values) in &sample.values {
            let distinct = BTreeSet::from_iter(values.iter().map(|value| value.to_bits()));
            schema.columns[*column].recurs = distinct.len() <= 32;
        }

        let rows = probe_rows(&sample, &schema);
        let sizes = Sizes::gather(&table, Trial::new(&table, geoparquet)?, &sample, threads)?;
        let probes = Probes::new(&rows, log, &schema);
        let replays = &Replays { queries: &queries, engine, schema: &schema, probes };
        let is_too_small = |rows: &usize| {
            *rows < FEWEST_GROUP_ROWS && *rows as f64 * sample.weight < FEWEST_GROUP_BYTES
        };
        let group_rows = &GROUP_ROWS[GROUP_ROWS.partition_point(is_too_small)..];
        let mut search = Search {
            sample: &sample,
            sizes,
            replays,
            group_rows,
            geoparquet,
            lowest: f64::INFINITY,
        };
        let whole = vec![(0.0, table.rows())];
        let mut found = vec![search.best(
            "cells",
            Some(None),
            &arrange(&sample, &schema, None, whole, |_| 0.0, true),
        )?];
        for (key, counts) in keys.iter().zip(&sample.counts) {
            let (index, kind) = (&key.leaf, key.kind.map_or("column", Kind::name));
            let path = &schema.columns[*index].path;
            let field = field_at(table.schema().fields(), path);
            let Some(((name, field), counts)) = field.zip(counts.as_ref()) else {
                // A time is tried by its periods.
                if schema.columns[*index].domain != Domain::Time {
                    notes.push(format!("{} has too many values to partition by.", path.join(".")));
                }
                continue;
            };
            let is_plain = match field.data_type() {
                DataType::Utf8 | DataType::LargeUtf8 => {
                    first_fault(counts.keys().map(Option::as_deref)).is_none()
                }
                DataType::Date32 => !counts.contains_key(&None),
                _ => false,
            };
            let is_key = is_plain && is_plain_key(&name);
            let (keyed, sizes) = partitioned(&schema, *index, counts, is_key);
            let values = sample.column(*index);
            let value = |row: usize| if values[row].is_nan() { NULL_KEY } else { values[row] };
            for (suffix, is_clustered) in [("+cells", true), ("", false)] {
                let arrangement = arrange(
                    &sample,
                    &keyed,
                    is_key.then_some(*index),
                    sizes.clone(),
                    value,
                    is_clustered,
                );
                found.push(search.best(
                    &format!("{kind}{suffix}"),
                    Some(Some(name.clone())),
                    &arrangement,
                )?);
            }
        }
        if !keys.iter().any(|key| key.kind == Some(Kind::Date)) {
            let loads = SIMULATED_LOADS.min(sample.rows.len());
            let sizes =
                Vec::from_iter((0..loads).map(|load| (load as f64, table.rows() / loads as u64)));
            let load = |row: usize| (row * loads / sample.rows.len()) as f64;
            found.push(search.best(
                "date",
                None,
                &arrange(&sample, &schema, None, sizes, load, false),
            )?);
        }
        // Of two that cost the same, the clustered one also serves queries that the log lacks.
        let handicap = |one: &Candidate| {
            if one.name.ends_with("cells") { 1.0 } else { 1.0 + 5.0 * LEAST_GAIN }
        };
        found.sort_by(|a, b| (a.score() * handicap(a)).total_cmp(&(b.score() * handicap(b))));

        let used = used_columns(replays, &keys, &sample, table.schema().fields());
        let (rows, has_shapes) = (table.rows(), sample.has_shapes());
        if rows <= MOST_POINTS_CHECKED || has_shapes || !used.is_empty() {
            match tempfile::tempdir() {
                Ok(folder) => {
                    let lakes = TrialLakes::new(table, sample.weight, folder, threads, observer)?;
                    let finalists = Finalists::new(lakes, replays, rows, group_rows);
                    found = finalists.judge(found, &used, has_shapes, notes)?;
                }
                Err(error) => notes.push(format!("Trial writes need a folder in TMPDIR, so every figure is simulated, and only single keys were tried: {error}.")),
            }
        }
        let lake_bytes = lake.map(|model| replays.on_lake(model)[0].bytes);
        Ok(Found { candidates: found, lake_bytes })
    }
}

impl Search<'_> {
    /// `by` is the layout's column, or `None` if no such layout can be written.
    fn best(
        &mut self,
        name: &str,
        by: Option<Option<String>>,
        arrangement: &Arrangement,
    ) -> Result<Candidate> {
        let (plans, group_rows) = (self.replays.plans(&arrangement.schema), self.group_rows);
        let mut base = Layout::new(by.clone().flatten(), arrangement.is_clustered);
        base.geoparquet = self.geoparquet;
        let mut attempt =
            |row_group_rows: usize, max_file_size: u64, step: usize| -> Result<Candidate> {
                let mut layout = base.clone();
                (layout.row_group_rows, layout.max_file_size) = (row_group_rows, max_file_size);
                let measured = self.sizes.measure(arrangement.is_clustered, row_group_rows)?;
                layout.page_indexes = measured.needs_page_indexes
                    || row_group_rows > DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT;
                let (model, skew) =
                    arrangement.simulate(self.sample, &layout, measured, self.replays.engine);
                let mut candidate =
                    Candidate::new(name, layout, &model, plans.mean_costs(&model, step), skew);
                candidate.layout.take_if(|_| by.is_none());
                Ok(candidate)
            };
        let mut best = attempt(base.row_group_rows, base.max_file_size, THINNING)?;
        // One that is far behind is only there to compare with, and needs no fine search.
        let is_behind = best.score() > 5.0 * self.lowest;
        let step = if is_behind { THINNING } else { 1 };
        if !is_behind {
            best = attempt(base.row_group_rows, base.max_file_size, step)?;
        }
        let gains =
            |next: &Candidate, best: &Candidate| next.score() < (1.0 - LEAST_GAIN) * best.score();
        // Footers grow as row groups shrink, so the cost has one low point. A step may miss it by chance.
        let (smaller, larger) =
            group_rows.split_at(group_rows.partition_point(|rows| *rows < base.row_group_rows));
        // All sizes that hold the largest partition whole are the same.
        let most_rows = arrangement.partitions.iter().map(|partition| partition.rows).max();
        let smaller = smaller.iter().rev().filter(|rows| Some(**rows as u64) < most_rows);
        for steps in [Vec::from_iter(&larger[1..]), Vec::from_iter(smaller)] {
            let mut misses = 0;
            for &rows in steps.into_iter().skip(usize::from(is_behind)).step_by(if is_behind {
                2
            } else {
                1
            }) {
                let next = attempt(rows, base.max_file_size, step)?;
                (best, misses) = if gains(&next, &best) { (next, 0) } else { (best, misses + 1) };
                if misses == 2 - usize::from(is_behind) {
                    break;
                }
            }
        }
        for size in FILE_SIZES.into_iter().filter(|_| !is_behind) {
            let next = attempt(best.row_group_rows, size, step)?;
            best = if gains(&next, &best) { next } else { best };
        }
        self.lowest = self.lowest.min(best.score());
        Ok(best)
    }
}
