//! From a query log to a layout: by rule from the log alone, or by a search on the data.

mod finalists;
mod partitions;
mod proposals;
mod replays;
mod sample;
pub(crate) mod search;
mod simulate;
mod sizes;
mod trial_lakes;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use geoshard_io::{Input, Location};
use serde::Serialize;

use crate::cost::{Cost, Engine, Model};
use crate::error::Result;
use crate::log::{Kind, Log, LogOptions, LogSummary, Shares, Sources, on_deep_stack};
use crate::{FileExtent, Layout, Observer};

/// What to advise on.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct AdviseOptions {
    /// How to read the logs.
    pub log: LogOptions,
    /// Whose reads to estimate.
    pub engine: Engine,
    /// The table's rows, as [`write`](crate::write) takes them. With none, the log alone decides.
    pub data: Vec<Input>,
    /// The most threads to use. The advice is the same for any number. The default is one a core.
    pub threads: Option<NonZeroUsize>,
}

/// The layout that suits a log.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// Whose reads are estimated.
    pub engine: Engine,
    /// What became of the log's statements.
    #[serde(flatten)]
    pub log: LogSummary,
    /// What the shares alone suggest.
    pub recommendation: Recommendation,
    /// The layouts that were tried on the data, each at its best sizes. The best comes first.
    pub candidates: Vec<Candidate>,
    /// The best candidate that can be written, or without data the recommendation.
    pub layout: Layout,
    /// What a user should know, in sentences.
    pub notes: Vec<String>,
}

/// A layout by rule of thumb.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Recommendation {
    /// `area`, `cell` or `class`.
    pub partition_by: &'static str,
    /// The column of that kind that most queries filter on.
    pub column: Option<String>,
    /// Whether rows should be in cell order inside a partition.
    pub cluster_by_cell: bool,
    /// The recommendation and its grounds, in sentences.
    pub reason: String,
}

/// A layout, and what it is predicted to give.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// `cells`, or the kind of its column, or else `column`. Those two end in `+cells` if it is clustered.
    /// One with a time key or two keys starts with `keys`, and one that clusters columns ends in `+columns`.
    pub name: String,
    /// Its first key.
    pub column: Option<String>,
    /// The bytes that a query of the log reads on average.
    pub mean_bytes: f64,
    /// The same for queries of the same forms, with values and windows drawn from the data.
    pub mean_bytes_elsewhere: f64,
    /// The files that a query of the log opens on average.
    pub mean_files: f64,
    /// How many files the lake has.
    pub files: usize,
    /// The rows of its largest partition over the median's.
    pub skew: f64,
    /// The most rows in a row group.
    pub row_group_rows: usize,
    /// The most bytes in a file.
    pub max_file_size: u64,
    /// `None` for load dates that the data lacks, which are simulated to compare with.
    pub layout: Option<Layout>,
    /// Whether its figures come from a real write, and not from the simulation.
    pub written: bool,
    /// The files that it is predicted to have.
    #[serde(skip)]
    pub extents: Vec<FileExtent>,
}

impl Candidate {
    /// The costs are those of the queries as logged, and moved elsewhere.
    fn new(
        name: &str,
        layout: Layout,
        model: &Model,
        [logged, moved]: [Cost; 2],
        skew: f64,
    ) -> Self {
        Self {
            name: name.to_owned(),
            column: layout.column().map(str::to_owned),
            mean_bytes: logged.bytes.round(),
            mean_bytes_elsewhere: moved.bytes.round(),
            mean_files: logged.files,
            files: model.files.len(),
            skew,
            row_group_rows: layout.row_group_rows,
            max_file_size: layout.max_file_size,
            extents: model.extents(layout.column()),
            layout: Some(layout),
            written: false,
        }
    }

    /// Half of the queries to come are taken to repeat the log's, and half to look elsewhere.
    fn score(&self) -> f64 {
        self.mean_bytes.midpoint(self.mean_bytes_elsewhere)
    }
}

/// Finds the layout that reads the fewest bytes for the queries in `logs`. A path of `-` is standard input.
///
/// # Errors
/// If a log or the data cannot be read, or no query reads the table.
pub fn advise(
    logs: &[PathBuf],
    options: &AdviseOptions,
    observer: &dyn Observer,
) -> Result<Advice> {
    on_deep_stack(|| {
        let mut log = Sources::new(logs, &options.log, false)?.read()?;
        let (mut notes, mut candidates) = (log.notes(), Vec::new());
        if !options.data.is_empty() {
            let data = search::Data::open(&options.data, observer)?;
            if options.log.tables.is_empty() {
                let locations =
                    Vec::from_iter(options.data.iter().map(|input| Location::clone(input)));
                data.schema.narrow_to_own_table(&mut log, &locations, &mut notes)?;
            }
            notes.extend(data.schema.note_missing(&log));
            let (engine, threads) = (options.engine, options.threads);
            candidates = data.search(&log, engine, None, threads, observer, &mut notes)?.candidates;
        }
        let summary = log.summary();
        let recommendation = recommend(summary.shares, &log);
        let best = candidates.iter().find_map(|candidate| candidate.layout.clone());
        // Clustering costs nothing, so a layout by rule always has it.
        let layout = best.unwrap_or_else(|| Layout::new(recommendation.column.clone(), true));
        Ok(Advice {
            engine: options.engine,
            log: summary,
            recommendation,
            candidates,
            layout,
            notes,
        })
    })
}

fn recommend(shares: Shares, log: &Log) -> Recommendation {
    let of = |share: f64, what: &str| format!("{:.0}% of queries filter on {what}", 100.0 * share);
    let (area, spatial) = (of(shares.area, "an area"), of(shares.spatial, "a place"));
    let (partition_by, cluster_by_cell, reason) = if shares.area >= 0.5 && shares.spatial >= 0.2 {
        (
            "area",
            true,
            format!("Partition by area, and cluster by cell inside it: {area}, and {spatial}."),
        )
    } else if shares.area >= 0.5 {
        ("area", false, format!("Partition by area: {area}."))
    } else if shares.spatial >= 0.5 {
        ("cell", true, format!("Partition by cell: {spatial}."))
    } else if shares.class >= 0.5 {
        let class = of(shares.class, "a class");
        (
            "class",
            false,
            format!(
                "Partition by class: {class}. Beware of skew, since a few classes usually hold most rows."
            ),
        )
    } else {
        ("area", false, "Partition by area, as the safe default: no kind that decides is in half of the queries.".to_owned())
    };
    let used = |kind| {
        log.columns_by_use()
            .into_iter()
            .find(|((own, _), _)| *own == Some(kind))
            .map(|((_, path), _)| path.join("."))
    };
    let column = match partition_by {
        "area" => Some(used(Kind::Area).unwrap_or_else(|| log.kinds.first_name(Kind::Area))),
        "class" => used(Kind::Class),
        _ => None,
    };
    Recommendation { partition_by, column, cluster_by_cell, reason }
}
