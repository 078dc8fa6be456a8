//! Splits what a log's records hold into statements, and gathers the distinct queries among them.

use std::collections::HashMap;
use std::sync::Arc;

use super::sample::MOST_QUERY_BYTES;
use super::scripts::Scripts;
use super::source::Source;
use super::text::Text;
use super::{Entry, LogOptions, LogSummary, Query, Sink, TableList, Unparsed, split};
use crate::error::{During, Result};
use crate::sql::{self, Definitions, Flavour, Scan, Statement};

const UNPARSED_LISTED: usize = 1000;

/// What one reading of the logs found.
#[derive(Default)]
pub(super) struct Found {
    pub(super) queries: Vec<Query>,
    pub(super) summary: LogSummary,
    /// The tables that the options leave out.
    pub(super) other_tables: TableList,
    pub(super) forgot_views: bool,
}

struct Builder<'a> {
    found: Found,
    tables: &'a [String],
    make_room: &'a mut dyn FnMut(&mut Vec<Query>),
    footprint: usize,
    file: Arc<str>,
    definitions: Definitions,
    /// Each query's index by its text, since the views last changed.
    index_of: HashMap<Arc<str>, usize>,
    scripts: Scripts,
}

/// Whenever the queries so far fill their memory, `make_room` must take some out.
pub(super) fn read(
    sources: &mut [Source],
    options: &LogOptions,
    make_room: &mut dyn FnMut(&mut Vec<Query>),
) -> Result<Found> {
    let mut builder = Builder {
        found: Found::default(),
        tables: &options.tables,
        make_room,
        footprint: 0,
        file: "".into(),
        definitions: Definitions::default(),
        index_of: HashMap::new(),
        scripts: Scripts::new(),
    };
    for source in sources {
        builder.file = source.name.clone();
        source.read(options.query_field.as_deref(), &mut builder)?;
    }
    let scripts = std::mem::replace(&mut builder.scripts, Scripts::new());
    let mut add = |file: &str, line, text: &str| {
        builder.file = file.into();
        builder.entry(Entry { line, text, calls: 1, flavour: Flavour::BigQuery });
    };
    scripts.childless(&mut add).during("keep", "the log's scripts in a temporary file")?;
    Ok(Found { forgot_views: builder.definitions.forgot_views(), ..builder.found })
}

fn count(sum: &mut u64, calls: u64) {
    *sum = sum.saturating_add(calls);
}

impl Builder<'_> {
    /// Takes the statement that the entry starts with, and gives its length.
    fn first_statement(&mut self, entry: Entry<'_>) -> usize {
        let (rest, mut length) = (entry.text, split::statement(entry.text));
        if let Err(reason) = self.add(Entry { text: rest[..length].trim_end(), ..entry }) {
            length = split::line_end_after_semicolon(&rest[..length]).unwrap_or(length);
            // Alone it may parse, where its dialect has quotes that misled the split.
            if self.add(Entry { text: rest[..length].trim_end(), ..entry }).is_err() {
                self.fault(entry.line, &rest[..length], &reason);
                count(&mut self.found.summary.unparsed, entry.calls - 1);
            }
        }
        length
    }

    fn add(&mut self, entry: Entry<'_>) -> Result<(), String> {
        if let Some(&index) = self.index_of.get(entry.text) {
            count(&mut self.found.queries[index].calls, entry.calls);
            return Ok(());
        }
        let (mut scans, mut declares) = (Vec::new(), false);
        match sql::parse(entry.text, entry.flavour, &self.definitions)? {
            Statement::Query(own) => scans = own,
            Statement::View(name, query) => {
                if self.definitions.define_view(name, *query, entry.text.len()) {
                    self.index_of = HashMap::new();
                }
            }
            Statement::Variables(names, own) => {
                self.definitions.declare(names);
                (scans, declares) = (own, true);
            }
            Statement::Other => {}
        }
        if scans.is_empty() {
            count(&mut self.found.summary.other_statements, entry.calls);
        } else if entry.text.contains(char::REPLACEMENT_CHARACTER) {
            return Err("it is not UTF-8: save the log as that".to_owned());
        } else {
            self.add_query(entry, scans);
        }
        // Its next call must declare them again.
        if declares {
            self.index_of.remove(entry.text);
        }
        Ok(())
    }

    fn add_query(&mut self, entry: Entry<'_>, mut scans: Vec<Scan>) {
        self.definitions.note_use(&scans);
        scans.retain(|scan| {
            let is_wanted = self.tables.is_empty()
                || scan.names.iter().any(|name| self.tables.iter().any(|table| name.is(table)));
            if !is_wanted {
                self.found.other_tables.add(scan);
            }
            is_wanted
        });
        if scans.is_empty() {
            return count(&mut self.found.summary.other_tables, entry.calls);
        }
        if self.footprint > MOST_QUERY_BYTES {
            (self.make_room)(&mut self.found.queries);
            self.footprint = self.found.queries.iter().map(Query::footprint).sum();
            self.index_of.clear();
        }
        scans.shrink_to_fit();
        let (file, text) = (self.file.clone(), Arc::<str>::from(entry.text));
        self.index_of.insert(text.clone(), self.found.queries.len());
        let query = Query { file, line: entry.line, text, calls: entry.calls, scans };
        self.footprint += query.footprint();
        self.found.queries.push(query);
    }
}

impl Sink for Builder<'_> {
    fn entry(&mut self, entry: Entry<'_>) {
        if entry.calls == 0 {
            return;
        }
        self.definitions.forget_variables();
        let mut rest = &entry.text[split::gap(entry.text)..];
        if rest.is_empty() {
            count(&mut self.found.summary.other_statements, entry.calls);
        }
        while !rest.is_empty() {
            rest = &rest[self.first_statement(Entry { text: rest, ..entry })..];
            rest = &rest[split::gap(rest)..];
        }
    }

    fn statements(&mut self, text: &mut Text<'_>) {
        self.definitions.forget_variables();
        while !text.ahead().is_empty() {
            let (line, ahead) = (text.line(), text.ahead());
            let length = match split::blank_or_comment(ahead) {
                0 => self.first_statement(Entry {
                    line,
                    text: ahead,
                    calls: 1,
                    flavour: Flavour::DuckDb,
                }),
                length => length,
            };
            match ahead.as_bytes()[0] {
                _ if length < ahead.len() || !text.goes_on() => text.advance(length),
                b'-' | b'#' | b'/' => text.skip_line(),
                first if first.is_ascii_whitespace() || first == b';' => text.advance(length),
                _ => text.skip_to(&split::line_end_after_semicolon),
            }
        }
    }

    fn script_job(&mut self, job: &str, line: u64, text: &str) {
        self.scripts.add(job, &self.file, line, text);
    }

    fn child_job(&mut self, parent: &str) {
        self.scripts.add_child_of(parent);
    }

    fn fault(&mut self, line: u64, text: &str, reason: &str) {
        let summary = &mut self.found.summary;
        count(&mut summary.unparsed, 1);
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
