//! Finds the SQL in one record of CSV or JSON.

use super::{Entry, Sink, postgres, split};
use crate::sql::Flavour;

/// The fields that hold SQL, the likeliest first. Case and punctuation do not count.
const FIELDS: [(&str, Flavour); 10] = [
    ("statementtext", Flavour::Databricks),
    ("querytext", Flavour::Snowflake),
    ("metadataquery", Flavour::Generic),
    ("configurationqueryquery", Flavour::BigQuery),
    ("jobconfigqueryconfigquery", Flavour::BigQuery),
    ("message", Flavour::DuckDb),
    ("query", Flavour::Generic),
    ("querystring", Flavour::Generic),
    ("sql", Flavour::DuckDb),
    ("statement", Flavour::DuckDb),
];

/// A BigQuery job's fields, as INFORMATION_SCHEMA, the API and the audit log name them.
const JOB_ID: [&str; 3] = ["jobid", "jobreferencejobid", "jobname"];
const PARENT_JOB_ID: [&str; 3] = ["parentjobid", "statisticsparentjobid", "jobstatsparentjobname"];
const STATEMENT_TYPE: [&str; 3] =
    ["statementtype", "statisticsquerystatementtype", "jobconfigqueryconfigstatementtype"];
const JOB_TYPE: [&str; 3] = ["jobtype", "configurationjobtype", "jobconfigtype"];

/// Gives a record's fields by their plain names.
type Get<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn first(get: Get<'_>, names: [&str; 3]) -> Option<String> {
    names.into_iter().find_map(get).filter(|value| !value.trim().is_empty())
}

pub(super) struct Records<'a> {
    pub(super) fields: Vec<(String, Flavour)>,
    pub(super) sink: &'a mut dyn Sink,
}

impl<'a> Records<'a> {
    /// `field` is the user's name for the one with the SQL.
    pub(super) fn new(field: Option<&str>, sink: &'a mut dyn Sink) -> Self {
        let fields = match field {
            Some(field) => vec![(plain(field), Flavour::DuckDb)],
            None => FIELDS.map(|(name, flavour)| (name.to_owned(), flavour)).to_vec(),
        };
        Self { fields, sink }
    }

    /// Hands on a record. False if it has no field for SQL.
    pub(super) fn take(&mut self, line: u64, get: Get<'_>) -> bool {
        let mut found =
            self.fields.iter().filter_map(|(name, flavour)| Some((name, get(name)?, *flavour)));
        let Some(mut chosen) = found.next() else {
            let is_other_job = first(get, JOB_TYPE).is_some_and(|kind| {
                ["load", "import", "extract", "export", "copy"].contains(&plain(&kind).as_str())
            });
            if is_other_job {
                self.sink.entry(Entry { line, text: "", calls: 1, flavour: Flavour::BigQuery });
            }
            return is_other_job;
        };
        if chosen.0 == "message" {
            if get("errorseverity").is_some() || postgres::statement(&chosen.1).is_some() {
                postgres::emit(line, &chosen.1, &get("detail").unwrap_or_default(), self.sink);
                return true;
            }
            match found.next() {
                Some(other) => chosen = other,
                // DuckDB logs more than queries.
                None if get("type").is_some_and(|kind| !kind.to_lowercase().contains("query")) => {
                    return true;
                }
                None => {}
            }
        }
        let (_, text, mut flavour) = chosen;
        let (job, parent) = (first(get, JOB_ID), first(get, PARENT_JOB_ID));
        if let Some(parent) = &parent {
            self.sink.child_job(parent);
        }
        let is_script = match first(get, STATEMENT_TYPE) {
            Some(kind) => kind.trim() == "SCRIPT",
            None => job.is_some() && parent.is_none() && has_several_statements(&text),
        };
        if is_script {
            // INFORMATION_SCHEMA lists every child, also where an export leaves out whose it is.
            let has_children = get(STATEMENT_TYPE[0]).is_some() && get(PARENT_JOB_ID[0]).is_none();
            if !has_children {
                self.sink.script_job(&job.unwrap_or_default(), line, &text);
            }
            return true;
        }
        let calls = get("calls").filter(|calls| !calls.trim().is_empty());
        if calls.is_some() {
            flavour = Flavour::Postgres;
        } else if job.or_else(|| get("totalbytesprocessed")).is_some() {
            flavour = Flavour::BigQuery;
        }
        match calls.as_deref().map_or(Some(1), count) {
            Some(calls) => self.sink.entry(Entry { line, text: &text, calls, flavour }),
            None => self.sink.fault(line, &text, "its calls are not a whole number"),
        }
        true
    }
}

fn has_several_statements(text: &str) -> bool {
    let text = &text[split::gap(text)..];
    let rest = &text[split::statement(text)..];
    split::gap(rest) < rest.len()
}

/// A count, as a spreadsheet may show it.
fn count(text: &str) -> Option<u64> {
    let groups = Vec::from_iter(text.trim().split([',', '.', ' ', '\'', '\u{a0}', '\u{202f}']));
    let digits = match groups[1..].iter().all(|group| group.len() == 3) {
        true => groups.concat(),
        false => text.trim().replace(',', "."),
    };
    let number: f64 = digits.parse().ok()?;
    (number.fract() == 0.0 && (0.0..1e15).contains(&number)).then_some(number as u64)
}
