//! What advising and scanning share: the options for query logs, and the notices about them.

use std::path::{Path, PathBuf};

use geoshard_io::Location;
use geoshard_lake::{Engine, Kind, LogSummary, Unparsed};

use super::rules::require;
use crate::{Notice, Observer, Result, options};

const UNPARSED_TOLD: usize = 10;

/// How to read query logs and cost their queries. In a column's name, a final `*` stands for any ending.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct LogOptions {
    /// Whose reads to estimate.
    pub engine: Engine,
    /// Counts only reads of these tables, or of paths with one as a part.
    pub tables: Vec<String>,
    /// The CSV column or JSON member with the SQL, if it has none of the usual names.
    pub query_field: Option<String>,
    /// Columns of areas, beside the usual ones.
    pub area_columns: Vec<String>,
    /// Columns of classes, beside the usual ones.
    pub class_columns: Vec<String>,
    /// Boxes or coordinates whose comparisons are spatial, beside `bbox`.
    pub spatial_columns: Vec<String>,
    /// Columns of names, beside `name`.
    pub name_columns: Vec<String>,
    /// Columns of dates, beside the usual ones.
    pub date_columns: Vec<String>,
}

impl LogOptions {
    pub(super) fn resolve(&self) -> geoshard_lake::LogOptions {
        let named = [
            (Kind::Area, &self.area_columns),
            (Kind::Class, &self.class_columns),
            (Kind::Spatial, &self.spatial_columns),
            (Kind::Name, &self.name_columns),
            (Kind::Date, &self.date_columns),
        ];
        let columns = named
            .into_iter()
            .flat_map(|(kind, names)| names.iter().map(move |name| (kind, name.clone())));
        options!(geoshard_lake::LogOptions {
            tables: self.tables.clone(),
            query_field: self.query_field.clone(),
            columns: columns.collect(),
        })
    }
}

/// The local files that a run reads. It needs a log, and can read standard input only once.
pub(super) fn input_paths<'a>(
    logs: &'a [PathBuf],
    data: &'a [Location],
) -> Result<Vec<Option<&'a Path>>> {
    require(!logs.is_empty(), "give at least one query log")?;
    let logs = logs.iter().map(|log| Some(log.as_path()));
    let paths = Vec::from_iter(logs.chain(data.iter().map(Location::local_path)));
    let piped = paths.iter().filter(|path| **path == Some(Path::new("-"))).count();
    require(piped <= 1, "only one input can be standard input")?;
    Ok(paths)
}

pub(super) fn tell_unparsed(observer: &dyn Observer, log: &LogSummary) {
    let tell = |text: String| observer.notice(Notice::Info(&text));
    for Unparsed { file, line, reason, text, .. } in
        log.unparsed_statements.iter().take(UNPARSED_TOLD)
    {
        tell(format!("{file}: line {line}: cannot be parsed: {reason}\n    {text}"));
    }
    if log.unparsed_statements.len() > UNPARSED_TOLD {
        tell(format!(
            "{} statements cannot be parsed in all. The JSON report lists the first thousand.",
            log.unparsed
        ));
    }
}
