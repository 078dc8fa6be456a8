//! Query logs as they are exported, read into their distinct queries.

mod formats;
mod kinds;
mod postgres;
mod split;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use kinds::{Kind, Shares};
pub(crate) use kinds::{Kinds, side_of};
use serde::Serialize;

use crate::LakeError;
use crate::error::{During, Result};
use crate::sql::{self, Definitions, Flavour, Scan, Statement};

const MOST_LOG_BYTES: usize = 2 << 30;
const UNPARSED_LISTED: usize = 1000;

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
    pub(crate) queries: Vec<Query>,
    pub(crate) kinds: Kinds,
    summary: LogSummary,
}

/// Some SQL from a log.
struct Entry<'a> {
    line: u64,
    text: &'a str,
    calls: u64,
    flavour: Flavour,
    /// Whether its lines are the log's own.
    is_script: bool,
}

trait Sink {
    fn entry(&mut self, entry: Entry<'_>);
    fn fault(&mut self, line: u64, text: &str, reason: &str);
}

struct Builder {
    log: Log,
    file: Arc<str>,
    definitions: Definitions,
    /// Each query's index by its text, since the views last changed.
    index_of: HashMap<Arc<str>, usize>,
}

impl Log {
    /// Reads logs and hands them to `work`, on a stack that is deep enough for any query in them.
    pub(crate) fn with<T: Send>(
        logs: &[PathBuf],
        options: &LogOptions,
        work: impl FnOnce(Self) -> Result<T> + Send,
    ) -> Result<T> {
        std::thread::scope(|scope| {
            let builder = std::thread::Builder::new().stack_size(sql::STACK_BYTES);
            let thread = builder.spawn_scoped(scope, || work(Self::read(logs, options)?));
            let ended = thread.during("start", "a thread")?.join();
            ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn read(logs: &[PathBuf], options: &LogOptions) -> Result<Self> {
        let kinds = Kinds::new(&options.columns);
        let log = Self { queries: Vec::new(), kinds, summary: LogSummary::default() };
        let mut builder = Builder {
            log,
            file: "".into(),
            definitions: Definitions::default(),
            index_of: HashMap::new(),
        };
        for path in logs {
            let is_piped = path == Path::new("-");
            builder.file =
                if is_piped { "standard input".into() } else { path.to_string_lossy().into() };
            let text = geoshard_io::read_log_text(path, MOST_LOG_BYTES)?;
            let text = if text.contains('\n') { text } else { text.replace('\r', "\n") };
            // Rotating a log by truncation leaves zeros before it.
            let text = text.trim_start_matches('\0');
            let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
            let read = match text.bytes().take(64).any(|byte| byte == 0) {
                true => {
                    Err("it is not text: decompress it, or export it as CSV or JSON".to_owned())
                }
                false => {
                    formats::read(text, &extension, options.query_field.as_deref(), &mut builder)
                }
            };
            read.map_err(|reason| LakeError::Refused(format!("{}: {reason}", builder.file)))?;
        }
        let mut log = builder.log;
        if log.queries.is_empty() {
            let first = log.summary.unparsed_statements.first().map(|first| {
                let (count, Unparsed { file, line, reason, text }) = (log.summary.unparsed, first);
                format!(
                    ", and {count} cannot be parsed, such as {file} line {line}: {reason}: {text}"
                )
            });
            return Err(LakeError::Refused(format!(
                "the log has no query that reads a table: {} statements read none{}",
                log.summary.other_statements,
                first.unwrap_or_default()
            )));
        }
        if !options.tables.is_empty() {
            let is_wanted = |scan: &Scan| {
                scan.names.iter().any(|name| options.tables.iter().any(|table| name.is(table)))
            };
            log.narrow(&options.tables.join(" or "), |scans| scans.retain(is_wanted))?;
        }
        Ok(log)
    }

    /// Lets `keep` drop the scans of tables other than `what`.
    pub(crate) fn narrow(&mut self, what: &str, keep: impl Fn(&mut Vec<Scan>)) -> Result<()> {
        let tables = self.tables();
        self.queries.retain_mut(|query| {
            keep(&mut query.scans);
            let other = &mut self.summary.other_tables;
            *other = other.saturating_add(if query.scans.is_empty() { query.calls } else { 0 });
            !query.scans.is_empty()
        });
        match self.queries.is_empty() {
            true => Err(LakeError::Refused(format!(
                "no query reads {what}: the log's tables are {tables}"
            ))),
            false => Ok(()),
        }
    }

    /// The first few tables, in words.
    pub(crate) fn tables(&self) -> String {
        let names =
            self.queries.iter().flat_map(|query| &query.scans).flat_map(|scan| scan.names.first());
        let names: BTreeSet<String> = names.map(ToString::to_string).collect();
        let more = if names.len() > 10 { " and more" } else { "" };
        Vec::from_iter(names.into_iter().take(10)).join(", ") + more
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
        LogSummary { queries, shares, ..self.summary.clone() }
    }
}

impl Builder {
    fn add(&mut self, text: &str, line: u64, entry: &Entry<'_>) -> Result<(), String> {
        if let Some(&index) = self.index_of.get(text) {
            let calls = &mut self.log.queries[index].calls;
            *calls = calls.saturating_add(entry.calls);
            return Ok(());
        }
        match sql::parse(text, entry.flavour, &self.definitions)? {
            Statement::Query(_) if text.contains(char::REPLACEMENT_CHARACTER) => {
                return Err("it is not UTF-8: save the log as that".to_owned());
            }
            Statement::Query(scans) => {
                let (file, text) = (self.file.clone(), Arc::<str>::from(text));
                self.index_of.insert(text.clone(), self.log.queries.len());
                self.log.queries.push(Query { file, line, text, calls: entry.calls, scans });
                return Ok(());
            }
            Statement::View(name, query) => {
                if self.definitions.views.get(&name) != Some(&query) {
                    self.definitions.views.insert(name, *query);
                    self.index_of = HashMap::new();
                }
            }
            Statement::Variables(names) => {
                let known = &mut self.definitions.variables;
                known
                    .extend(Vec::from_iter(names.into_iter().filter(|name| !known.contains(name))));
            }
            Statement::Other => {}
        }
        let others = &mut self.log.summary.other_statements;
        *others = others.saturating_add(entry.calls);
        Ok(())
    }
}

impl Sink for Builder {
    fn entry(&mut self, entry: Entry<'_>) {
        let (mut rest, mut line) = (entry.text, entry.line);
        if entry.calls == 0 {
            return;
        }
        self.definitions.variables.clear();
        if !entry.is_script && split::gap(rest) == rest.len() {
            let others = &mut self.log.summary.other_statements;
            *others = others.saturating_add(entry.calls);
        }
        let mut advance = |rest: &mut &str, length: usize| {
            line += if entry.is_script { rest[..length].matches('\n').count() as u64 } else { 0 };
            *rest = &rest[length..];
            line
        };
        loop {
            let gap = split::gap(rest);
            let line = advance(&mut rest, gap);
            if rest.is_empty() {
                return;
            }
            let mut length = split::statement(rest);
            if let Err(reason) = self.add(rest[..length].trim_end(), line, &entry) {
                length = split::line_end_after_semicolon(&rest[..length]).unwrap_or(length);
                // Alone it may parse, where its dialect has quotes that misled the split.
                if self.add(rest[..length].trim_end(), line, &entry).is_err() {
                    self.fault(line, &rest[..length], &reason);
                    self.log.summary.unparsed =
                        self.log.summary.unparsed.saturating_add(entry.calls - 1);
                }
            }
            advance(&mut rest, length);
        }
    }

    fn fault(&mut self, line: u64, text: &str, reason: &str) {
        let summary = &mut self.log.summary;
        summary.unparsed = summary.unparsed.saturating_add(1);
        if summary.unparsed_statements.len() < UNPARSED_LISTED {
            let start = text[..text.floor_char_boundary(400)].split_whitespace();
            let text = Vec::from_iter(start)
                .join(" ")
                .replace(char::is_control, "?")
                .chars()
                .take(200)
                .collect();
            let (file, reason) = (self.file.to_string(), reason.replace(char::is_control, "?"));
            summary.unparsed_statements.push(Unparsed { file, line, reason, text });
        }
    }
}
