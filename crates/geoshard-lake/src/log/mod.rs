//! Query logs as they are exported, read as a stream into their distinct queries or a sample of them.
//!
//! ```text
//! source → text → formats (json, postgres) → record → builder → sample
//! ```

mod builder;
mod formats;
mod json;
mod kinds;
mod postgres;
mod record;
mod sample;
mod scripts;
mod source;
mod split;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

pub use kinds::{ColumnShare, Kind, Shares};
pub(crate) use kinds::{Kinds, Pruning, side_of};
use sample::Likeness;
use serde::Serialize;
use source::Source;
use text::Text;

use crate::LakeError;
use crate::error::{During, Result};
use crate::sql::{self, Flavour, Scan};

const TABLES_LISTED: usize = 10;

/// How to read query logs.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct LogOptions {
    /// Counts only what is read from tables of these names, or from paths with them as a part.
    pub tables: Vec<String>,
    /// The column or member that holds the SQL, where it has none of the usual names.
    pub query_field: Option<String>,
    /// Columns of a kind, beside the usual ones. A `*` at the end stands for any ending.
    pub columns: Vec<(Kind, String)>,
}

/// What became of a log's statements. Counts are weighted by calls.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LogSummary {
    /// The queries that count.
    pub queries: u64,
    /// The share of them that can prune on each kind of predicate.
    pub shares: Shares,
    /// Every column that they can prune on, the most used first.
    pub columns: Vec<ColumnShare>,
    /// The queries that read only other tables.
    pub other_tables: u64,
    /// The statements that are not queries, or read no table.
    pub other_statements: u64,
    /// The statements and records that cannot be parsed.
    pub unparsed: u64,
    /// The first thousand of those.
    pub unparsed_statements: Vec<Unparsed>,
}

/// A statement or record that cannot be parsed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Unparsed {
    /// Its log.
    pub file: String,
    /// The line that it starts on.
    pub line: u64,
    /// Why.
    pub reason: String,
    /// Its start.
    pub text: String,
}

pub(crate) struct Query {
    pub(crate) file: Arc<str>,
    /// Where it first stands.
    pub(crate) line: u64,
    pub(crate) text: Arc<str>,
    pub(crate) calls: u64,
    pub(crate) scans: Vec<Scan>,
}

pub(crate) struct Log {
    /// The distinct queries, or a sample of them that has the calls of all.
    pub(crate) queries: Vec<Query>,
    pub(crate) kinds: Kinds,
    summary: LogSummary,
    likeness: Likeness,
    forgot_views: bool,
}

/// Logs that can be read again.
pub(crate) struct Sources<'a> {
    all: Vec<Source>,
    options: &'a LogOptions,
}

/// The first few tables of some scans, for a message.
#[derive(Default)]
struct TableList(BTreeSet<String>);

/// Some SQL from a log.
#[derive(Clone, Copy)]
struct Entry<'a> {
    line: u64,
    text: &'a str,
    calls: u64,
    flavour: Flavour,
}

trait Sink {
    fn entry(&mut self, entry: Entry<'_>);
    /// Reads a log that is SQL alone.
    fn statements(&mut self, text: &mut Text<'_>);
    /// A script whose statements may also be in the log as jobs of their own.
    fn script_job(&mut self, job: &str, line: u64, text: &str);
    fn child_job(&mut self, parent: &str);
    fn fault(&mut self, line: u64, text: &str, reason: &str);
}

/// Runs `work` on a stack that is deep enough for any query.
pub(crate) fn on_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(sql::STACK_BYTES);
        let ended = builder.spawn_scoped(scope, work).during("start", "a thread")?.join();
        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl<'a> Sources<'a> {
    /// Only with `may_reread` can a pipe be read twice.
    pub(crate) fn new(logs: &[PathBuf], options: &'a LogOptions, may_reread: bool) -> Result<Self> {
        let all = logs.iter().map(|path| Source::new(path, may_reread)).collect::<Result<_>>()?;
        Ok(Self { all, options })
    }

    /// Call it, and use the log, only [`on_deep_stack`].
    pub(crate) fn read(&mut self) -> Result<Log> {
        let kinds = Kinds::new(&self.options.columns);
        let (mut likeness, mut random) = (Likeness::Text, fastrand::Rng::with_seed(0));
        let found = builder::read(&mut self.all, self.options, &mut |queries| {
            likeness = likeness.max(sample::thin(queries, &kinds, &mut random));
        })?;
        let builder::Found { queries, summary, other_tables, forgot_views } = found;
        if queries.is_empty() && summary.other_tables > 0 {
            return Err(other_tables.lacks(&self.options.tables.join(" or ")));
        }
        if queries.is_empty() {
            let first = summary.unparsed_statements.first().map(|first| {
                let (count, Unparsed { file, line, reason, text }) = (summary.unparsed, first);
                format!(
                    ", and {count} cannot be parsed, such as {file} line {line}: {reason}: {text}"
                )
            });
            return Err(LakeError::Refused(format!(
                "the log has no query that reads a table: {} statements read none{}",
                summary.other_statements,
                first.unwrap_or_default()
            )));
        }
        Ok(Log { queries, kinds, summary, likeness, forgot_views })
    }

    /// Gives `each` all the queries that a sample stands for, as many at a time as memory holds.
    /// One text may come several times, each with some of its calls.
    pub(crate) fn reread(&mut self, each: &mut dyn FnMut(Vec<Query>)) -> Result<()> {
        let mut hand_on = |queries: &mut Vec<Query>| each(std::mem::take(queries));
        let rest = builder::read(&mut self.all, self.options, &mut hand_on)?.queries;
        each(rest);
        Ok(())
    }
}

impl TableList {
    fn of(queries: &[Query]) -> Self {
        let mut list = Self::default();
        queries.iter().flat_map(|query| &query.scans).for_each(|scan| list.add(scan));
        list
    }

    fn add(&mut self, scan: &Scan) {
        self.0.extend(scan.names.first().map(ToString::to_string));
        if self.0.len() > TABLES_LISTED + 1 {
            self.0.pop_last();
        }
    }

    fn in_words(&self) -> String {
        let more = if self.0.len() > TABLES_LISTED { " and more" } else { "" };
        Vec::from_iter(self.0.iter().take(TABLES_LISTED).map(String::as_str)).join(", ") + more
    }

    fn lacks(&self, what: &str) -> LakeError {
        LakeError::Refused(format!(
            "no query reads {what}: the log's tables are {}",
            self.in_words()
        ))
    }
}

impl Log {
    pub(crate) fn is_sample(&self) -> bool {
        self.likeness != Likeness::Text
    }

    /// What a user should know of how it was read.
    pub(crate) fn notes(&self) -> Vec<String> {
        let sampled = match self.likeness {
            Likeness::Text => None,
            Likeness::Form => Some("Counts and shares are exact."),
            Likeness::PruningColumns => Some(
                "Counts and shares are exact, unless one of several tables is picked without `table=`.",
            ),
            Likeness::Nothing => Some("The shares are estimated from it too."),
        };
        let sampled = sampled.map(|exactness| {
            format!("The log has too many distinct queries to hold, so layouts are judged on a sample of them. {exactness}")
        });
        let views = "The log defines too many views to hold, so those that had long gone unused were forgotten. A later query on one is taken to read a table of its name.";
        sampled.into_iter().chain(self.forgot_views.then(|| views.to_owned())).collect()
    }

    /// Lets `keep` drop the scans of tables other than `what`.
    pub(crate) fn narrow(&mut self, what: &str, keep: &dyn Fn(&mut Vec<Scan>)) -> Result<()> {
        let tables = TableList::of(&self.queries);
        self.queries.retain_mut(|query| {
            keep(&mut query.scans);
            let other = &mut self.summary.other_tables;
            *other = other.saturating_add(if query.scans.is_empty() { query.calls } else { 0 });
            !query.scans.is_empty()
        });
        if self.queries.is_empty() { Err(tables.lacks(what)) } else { Ok(()) }
    }

    /// The first few tables, in words.
    pub(crate) fn tables(&self) -> String {
        TableList::of(&self.queries).in_words()
    }

    /// The columns that queries could prune on with their calls, the most used first.
    pub(crate) fn columns_by_use(&self) -> Vec<(Pruning<'_>, f64)> {
        let mut calls: BTreeMap<Pruning<'_>, f64> = BTreeMap::new();
        for query in &self.queries {
            for column in self.kinds.columns(&query.scans) {
                *calls.entry(column).or_default() += query.calls as f64;
            }
        }
        let mut calls = Vec::from_iter(calls);
        calls.sort_by(|a, b| b.1.total_cmp(&a.1));
        calls
    }

    pub(crate) fn summary(&self) -> LogSummary {
        let queries = self.queries.iter().map(|query| query.calls).fold(0, u64::saturating_add);
        let mut calls = [0.0; Kind::ALL.len()];
        for query in &self.queries {
            self.kinds
                .of(query)
                .into_iter()
                .for_each(|kind| calls[kind as usize] += query.calls as f64);
        }
        let shares = Shares::new(calls.map(|calls| calls / queries as f64));
        let columns = self.columns_by_use().into_iter().map(|((kind, path), calls)| ColumnShare {
            column: path.join("."),
            kind,
            share: calls / queries as f64,
        });
        LogSummary { queries, shares, columns: columns.collect(), ..self.summary.clone() }
    }
}
