//! What `advise` and `scan` share: the flags for a log, and the account of its statements.

use geoshard_lake::{Engine, Kind, LogOptions, LogSummary};

use crate::exit::tell;

const UNPARSED_SHOWN: usize = 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Queries")]
pub struct LogFlags {
    /// Whose reads to estimate: it decides what prunes, and what a footer costs
    #[arg(long, value_enum, ignore_case = true, default_value_t = EngineName::Duckdb)]
    engine: EngineName,

    /// Count only reads of this table, or of paths with this part; may be repeated
    #[arg(long, value_name = "NAME")]
    table: Vec<String>,

    /// The CSV column or JSON member with the SQL, if it has none of the usual names
    #[arg(long, value_name = "NAME")]
    query_field: Option<String>,

    /// Columns of areas, beside country_code, country, area_key and admin_*
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    area_column: Vec<String>,

    /// Columns of classes, beside class, subclass and feature_class
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    class_column: Vec<String>,

    /// Boxes or coordinates whose comparisons are spatial, beside bbox
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    spatial_column: Vec<String>,

    /// Columns of names, beside name
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    name_column: Vec<String>,

    /// Columns of dates, beside load_date, ingested_at and snapshot_date
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    date_column: Vec<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum EngineName {
    Duckdb,
    Sedona,
    Generic,
}

impl LogFlags {
    pub fn engine(&self) -> Engine {
        match self.engine {
            EngineName::Duckdb => Engine::DuckDb,
            EngineName::Sedona => Engine::Sedona,
            EngineName::Generic => Engine::Generic,
        }
    }

    pub fn options(&self) -> LogOptions {
        let named = [
            (Kind::Area, &self.area_column),
            (Kind::Class, &self.class_column),
            (Kind::Spatial, &self.spatial_column),
            (Kind::Name, &self.name_column),
            (Kind::Date, &self.date_column),
        ];
        let mut options = LogOptions::default();
        options.columns = named
            .into_iter()
            .flat_map(|(kind, names)| names.iter().map(move |name| (kind, name.clone())))
            .collect();
        (options.tables, options.query_field) = (self.table.clone(), self.query_field.clone());
        options
    }
}

/// One line on all the statements.
pub fn account(log: &LogSummary) -> String {
    let rest = [
        (log.other_tables, "on other tables"),
        (log.other_statements, "that read no table"),
        (log.unparsed, "that cannot be parsed"),
    ];
    let rest =
        rest.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"));
    let rest = Vec::from_iter(rest).join(", ");
    let queries = format!("{} {}", log.queries, if log.queries == 1 { "query" } else { "queries" });
    if rest.is_empty() { queries } else { format!("{queries}. Statements left out: {rest}") }
}

pub fn tell_notes(log: &LogSummary, notes: &[String]) {
    for one in log.unparsed_statements.iter().take(UNPARSED_SHOWN) {
        tell(format!(
            "{}: line {}: cannot be parsed: {}\n    {}",
            one.file, one.line, one.reason, one.text
        ));
    }
    if log.unparsed_statements.len() > UNPARSED_SHOWN {
        tell(format!(
            "{} statements cannot be parsed in all. --json lists the first thousand.",
            log.unparsed
        ));
    }
    notes.iter().for_each(|note| tell(format!("note: {note}")));
}
