//! What each query of a log reads of an existing lake, from its footers.

mod flags;
mod ledger;
mod rewrite;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use flags::Flag;
use geoshard_io::Location;
use ledger::Ledger;
use serde::Serialize;

use crate::advise::{Candidate, search};
use crate::cost::{Cost, Domain, Engine, Model, Plan, Probes, model_of};
use crate::error::Result;
use crate::log::{Kind, Log, LogOptions, LogSummary, Query, Sources, on_deep_stack};
use crate::snapshot;

/// A larger lake's rows are sampled only on request.
const MOST_BYTES_SAMPLED: u64 = 2_000_000_000;

/// A layout still fits unless another saves this share.
const WORTHWHILE_SAVING: f64 = 0.2;

const PROBES: usize = 4096;

/// How to estimate a scan.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ScanOptions {
    /// How to read the logs.
    pub log: LogOptions,
    /// Whose reads to estimate.
    pub engine: Engine,
    /// Whether to read the rows and look for a better layout. By default, if the lake has up to 2 GB.
    pub fit: Option<bool>,
}

/// What a log's queries read of a lake. Means and totals are weighted by calls.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ScanReport {
    /// Whose reads these are.
    pub engine: Engine,
    /// The bytes that a query reads on average.
    pub mean_bytes: f64,
    /// The bytes that all read together.
    pub total_bytes: f64,
    /// The size of the lake.
    pub lake_bytes: u64,
    /// How many files it has.
    pub lake_files: usize,
    /// How many row groups.
    pub lake_row_groups: usize,
    /// What became of the log's statements.
    #[serde(flatten)]
    pub log: LogSummary,
    /// Sums by the name of each [`Kind`], and under `none`. A query counts under each of its kinds.
    pub by_kind: BTreeMap<&'static str, KindCost>,
    /// Whether the layout suits this log, if that was looked into.
    pub fit: Option<Fit>,
    /// What a user should know, in sentences.
    pub notes: Vec<String>,
    /// Each distinct query, in the log's order. Of more than memory holds, those that read most in one call.
    pub estimates: Vec<Estimate>,
}

/// What the queries with one kind of predicate read.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize)]
#[non_exhaustive]
pub struct KindCost {
    /// How many there are.
    pub queries: u64,
    /// The files that one opens on average.
    pub mean_files: f64,
    /// The row groups that one reads from on average.
    pub mean_row_groups: f64,
    /// The bytes that one reads on average.
    pub mean_bytes: f64,
    /// The bytes that they read together.
    pub total_bytes: f64,
}

/// What one call of a query reads. With placeholders, it is a mean over values from the data.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// Its log.
    pub file: String,
    /// The line where it first stands.
    pub line: u64,
    /// Its text.
    pub sql: String,
    /// How often it ran.
    pub calls: u64,
    /// The kinds of predicate that it could prune on.
    pub kinds: Vec<Kind>,
    /// The files that it opens.
    pub files: f64,
    /// The row groups that it reads from.
    pub row_groups: f64,
    /// The bytes that it reads, footers included.
    pub bytes: u64,
    /// Why it does not prune as it could.
    pub flags: Vec<Flag>,
    /// A statement with the same result on this lake that prunes more, if one is known.
    pub rewrite: Option<String>,
}

/// The lake's layout beside the best for this log.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Fit {
    /// False if a new layout would save a fifth of the bytes or more.
    pub fits: bool,
    /// The share of the bytes that it would save.
    pub saving: f64,
    /// That layout.
    pub best: Candidate,
}

/// Estimates what the queries in `logs` read of a lake, whoever wrote it.
///
/// # Errors
/// If a log or a footer cannot be read, or no query reads the lake.
pub fn scan(lake: &Location, logs: &[PathBuf], options: &ScanOptions) -> Result<ScanReport> {
    let engine = options.engine;
    let (folder, manifest) = snapshot::as_it_is(lake)?;
    let model = model_of(&folder, engine.family())?;
    // No query can name an Iceberg table's directories.
    let manifest = manifest.ok().flatten().filter(|_| !folder.is_snapshot());
    on_deep_stack(|| {
        let mut sources = Sources::new(logs, &options.log, true)?;
        let mut log = sources.read()?;
        let (mut notes, mut own) = (log.notes(), None);
        if options.log.tables.is_empty() {
            let lake = std::slice::from_ref(lake);
            own = Some(model.schema.narrow_to_own_table(&mut log, lake, &mut notes)?);
        }
        notes.extend(model.schema.note_missing(&log));
        if log.queries.iter().flat_map(|query| &query.scans).any(Probes::are_needed) {
            notes.push("A query with placeholders is costed as a mean over values from the data, and some values read more.".to_owned());
        }
        let rows = probe_rows(&model);
        let probes = Probes::new(&rows, &log, &model.schema);
        let auditor = flags::Auditor::new(&model, engine, manifest.as_ref(), &log.kinds);
        let estimate = |index: usize, query: &Query| {
            let cost = mean_cost(
                query,
                &model,
                engine,
                Probes { first: index, ..probes },
                log.queries.len(),
            );
            let (flags, rewrite) = auditor.audit(query, cost);
            Estimate {
                file: query.file.to_string(),
                line: query.line,
                sql: query.text.to_string(),
                calls: query.calls,
                kinds: log.kinds.of(query).into_iter().collect(),
                files: cost.files,
                row_groups: cost.groups,
                bytes: cost.bytes.round() as u64,
                flags,
                rewrite,
            }
        };
        let mut ledger = Ledger::default();
        let mut add = |queries: &[Query]| {
            queries.iter().for_each(|query| ledger.add(estimate(ledger.added(), query)));
            if log.is_sample() {
                ledger.keep_costliest();
            }
        };
        match log.is_sample() {
            // A limit on bytes must hold for every query, and not only for a sample.
            true => sources.reread(&mut |mut queries| {
                if let Some(own) = &own {
                    queries.iter_mut().for_each(|query| own.keep(&mut query.scans));
                }
                queries.retain(|query| !query.scans.is_empty());
                add(&queries);
            })?,
            false => add(&log.queries),
        }
        notes.extend(ledger.note());
        let all = ledger.all();

        let lake_bytes = model.files.iter().map(|file| file.size as u64).sum();
        let fit = match options.fit {
            None if lake_bytes > MOST_BYTES_SAMPLED => {
                Err("it takes reading the rows, which `fit=` allows for a lake of this size"
                    .to_owned())
            }
            Some(false) => Ok(None),
            _ => Fit::find(lake, &model, &log, engine, all.mean_bytes)
                .map_err(|error| error.to_string()),
        };
        notes.extend(
            fit.as_ref().err().map(|reason| format!("No other layout was tried: {reason}.")),
        );
        Ok(ScanReport {
            engine,
            mean_bytes: all.mean_bytes,
            total_bytes: all.total_bytes,
            lake_bytes,
            lake_files: model.files.len(),
            lake_row_groups: auditor.groups,
            log: log.summary(),
            by_kind: ledger.by_kind(),
            fit: fit.ok().flatten(),
            notes,
            estimates: ledger.into_estimates(),
        })
    })
}

/// The fewer queries there are, the more values each can try for its placeholders.
fn mean_cost(
    query: &Query,
    model: &Model,
    engine: Engine,
    probes: Probes<'_>,
    queries: usize,
) -> Cost {
    let trials = if query.scans.iter().any(Probes::are_needed) {
        (4 * PROBES / queries).clamp(1, 512)
    } else {
        1
    };
    let trial = |trial: usize| {
        let probes = Probes { first: probes.first * trials + trial, ..probes };
        query
            .scans
            .iter()
            .map(move |scan| model.replay(&Plan::new(scan, &model.schema, engine, probes)))
    };
    (0..trials).flat_map(trial).fold(Cost::default(), |sum, cost| sum + cost)
        * (1.0 / trials as f64)
}

/// Made-up rows that lie as the real ones do, as far as footers show.
fn probe_rows(model: &Model) -> Vec<Vec<f64>> {
    let groups = Vec::from_iter(model.files.iter().flat_map(|file| &file.groups));
    let ends = Vec::from_iter(groups.iter().scan(0.0, |rows, group| {
        *rows += group.rows;
        Some(*rows)
    }));
    let mut random = fastrand::Rng::with_seed(0);
    let mut row = || {
        let wanted = random.f64() * ends.last()?;
        let zone = &groups.get(ends.partition_point(|end| *end <= wanted))?.zone;
        let value = |(index, [low, high]): (usize, &[f64; 2])| match model.schema.columns.get(index)
        {
            _ if !(high - low).is_finite() => f64::NAN,
            Some(column) if column.domain == Domain::Text => {
                *if random.bool() { low } else { high }
            }
            _ => low + (high - low) * random.f64(),
        };
        Some(zone.iter().enumerate().map(value).collect())
    };
    (0..PROBES).map(|_| row().unwrap_or_else(|| vec![f64::NAN; model.schema.axis(2)])).collect()
}

impl Fit {
    fn find(
        lake: &Location,
        model: &Model,
        log: &Log,
        engine: Engine,
        mean_bytes: f64,
    ) -> Result<Option<Self>> {
        let data = search::Data::open(std::slice::from_ref(lake), &())?;
        let found = data.search(log, engine, Some(model), None, &(), &mut Vec::new())?;
        // The search draws other queries and values than the scan, and that difference is no saving.
        let mean_bytes = found.lake_bytes.map_or(mean_bytes, |bytes| bytes.min(mean_bytes));
        Ok(found.candidates.into_iter().find(|one| one.layout.is_some()).map(|best| {
            let saving = (1.0 - best.mean_bytes / mean_bytes).max(0.0);
            Self { fits: saving < WORTHWHILE_SAVING, saving, best }
        }))
    }
}
