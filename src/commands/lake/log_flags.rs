//! What `advise` and `scan` share: the flags for a log, and the counts of its statements.

use geoshard_jobs::lake::{Engine, LogOptions, LogSummary};
use geoshard_jobs::options;

#[derive(clap::Args)]
#[command(next_help_heading = "Queries")]
pub struct LogFlags {
    /// Whose reads to estimate: it decides what prunes, and what a footer costs. duckdb is 1.5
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
    Duckdb2,
    Sedona,
    Generic,
}

impl LogFlags {
    pub fn job(&self) -> LogOptions {
        options!(LogOptions {
            engine: match self.engine {
                EngineName::Duckdb => Engine::DuckDb,
                EngineName::Duckdb2 => Engine::DuckDb2,
                EngineName::Sedona => Engine::Sedona,
                EngineName::Generic => Engine::Generic,
            },
            tables: self.table.clone(),
            query_field: self.query_field.clone(),
            area_columns: self.area_column.clone(),
            class_columns: self.class_column.clone(),
            spatial_columns: self.spatial_column.clone(),
            name_columns: self.name_column.clone(),
            date_columns: self.date_column.clone(),
        })
    }
}

/// One line on all the statements.
pub fn statement_counts(log: &LogSummary) -> String {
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
