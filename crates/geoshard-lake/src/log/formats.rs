//! Tells a log's format from its text, and finds the SQL in each record of CSV and JSON.

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Entry, Sink, postgres};
use crate::sql::Flavour;

/// The fields that hold SQL, the likeliest first. Case and punctuation do not count.
const FIELDS: [(&str, Flavour); 8] = [
    ("statementtext", Flavour::Databricks),
    ("querytext", Flavour::Snowflake),
    ("metadataquery", Flavour::Generic),
    ("message", Flavour::DuckDb),
    ("query", Flavour::Generic),
    ("querystring", Flavour::Generic),
    ("sql", Flavour::DuckDb),
    ("statement", Flavour::DuckDb),
];

/// A header may stand under this many lines of titles.
const HEADING_LINES: usize = 20;

/// The columns of PostgreSQL's csvlog, which has no header.
const CSVLOG: [(usize, &str); 3] = [(11, "errorseverity"), (13, "message"), (14, "detail")];

fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

struct Reader<'a> {
    fields: Vec<(String, Flavour)>,
    sink: &'a mut dyn Sink,
}

/// `extension` is that of the log's name, and `field` the user's name for the one with the SQL.
pub(super) fn read(
    text: &str,
    extension: &str,
    field: Option<&str>,
    sink: &mut dyn Sink,
) -> Result<(), String> {
    let fields = match field {
        Some(field) => vec![(plain(field), Flavour::DuckDb)],
        None => FIELDS.map(|(name, flavour)| (name.to_owned(), flavour)).to_vec(),
    };
    let mut reader = Reader { fields, sink };
    let is_sql = extension == "sql";
    let opening = text.trim_start().trim_start_matches('[').trim_start();
    if !is_sql && (opening.starts_with(['{', ']']) || extension.contains("json")) {
        reader.json(text);
    } else if let Some((start, delimiter, header)) = reader.header(text).filter(|_| !is_sql) {
        reader.csv(text, start, delimiter, &header);
    } else if matches!(extension, "csv" | "tsv") || field.is_some() {
        let wanted = field.unwrap_or("query, query_text, statement_text or message");
        return Err(format!(
            "no column is named {wanted}: `query_field=` names the one with the SQL"
        ));
    } else if !is_sql
        && text
            .lines()
            .take(200)
            .any(|line| postgres::labelled(line).is_some_and(|(label, _)| label == "LOG"))
    {
        postgres::read_stderr(text, reader.sink);
    } else {
        reader.sink.entry(Entry {
            line: 1,
            text,
            calls: 1,
            flavour: Flavour::DuckDb,
            is_script: true,
        });
    }
    Ok(())
}

fn records(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes())
}

impl Reader<'_> {
    /// Where a table's records start, its delimiter, and the plain names of its columns.
    fn header(&self, text: &str) -> Option<(usize, u8, Vec<String>)> {
        let mut start = 0;
        for line in text.split_inclusive('\n').take(HEADING_LINES) {
            let first = plain(line.split_whitespace().next().unwrap_or_default());
            if ["select", "with"].contains(&first.as_str()) {
                return None;
            }
            for delimiter in *b",;\t|" {
                let Some(Ok(cells)) = records(line, delimiter).records().next() else { continue };
                let mut names = Vec::from_iter(cells.iter().map(plain));
                if cells.get(CSVLOG[0].0).is_some_and(postgres::is_severity) {
                    names = vec![String::new(); CSVLOG[2].0 + 1];
                    CSVLOG.iter().for_each(|(index, name)| names[*index] = (*name).to_owned());
                    return Some((start, delimiter, names));
                }
                if self.fields.iter().any(|(field, _)| names.contains(field)) {
                    return Some((start + line.len(), delimiter, names));
                }
            }
            start += line.len();
        }
        None
    }

    fn csv(&mut self, text: &str, start: usize, delimiter: u8, header: &[String]) {
        let before = text[..start].lines().count() as u64;
        let is_csvlog = header.iter().any(|name| name == CSVLOG[0].1);
        for cells in records(&text[start..], delimiter).records().flatten() {
            let line = before + cells.position().map_or(0, csv::Position::line);
            // psql ends a table with `(2 rows)`.
            let is_count = cells.len() == 1
                && cells[0]
                    .trim_start_matches('(')
                    .trim_start_matches(char::is_numeric)
                    .starts_with(" row");
            let is_header = || cells.iter().map(plain).eq(header.iter().cloned());
            if cells.iter().all(|cell| cell.trim().is_empty()) || is_header() || is_count {
                continue;
            }
            if !is_csvlog && cells.iter().skip(header.len()).any(|cell| !cell.trim().is_empty()) {
                let text = Vec::from_iter(&cells).join(",");
                self.sink.fault(
                    line,
                    &text,
                    "it has more cells than the header: put the SQL in double quotes, and write those inside it twice",
                );
                continue;
            }
            let get = |name: &str| {
                Some(cells.get(header.iter().position(|other| other == name)?)?.to_owned())
            };
            if !self.record(line, &get) {
                self.sink.fault(line, cells.as_slice(), "the row has no cell for the query");
            }
        }
    }

    fn json(&mut self, text: &str) {
        let (mut at, mut line, mut counted) = (0, 1, 0);
        // The items of an outer array are read one by one, so that a damaged one spoils no others.
        while let Some(gap) =
            text[at..].find(|c: char| !c.is_whitespace() && !"[],\u{1e}".contains(c))
        {
            at += gap;
            line += text[counted..at].matches('\n').count() as u64;
            counted = at;
            let mut values =
                serde_json::Deserializer::from_str(&text[at..]).into_iter::<&RawValue>();
            let value = values
                .next()
                .and_then(Result::ok)
                .and_then(|raw| Some((raw.get(), serde_json::from_str::<Value>(raw.get()).ok()?)));
            match value {
                Some((raw, value)) => {
                    if !self.search(line, &value) {
                        self.sink.fault(
                            line,
                            "",
                            "the record has no query: `query_field=` names the field with the SQL",
                        );
                    }
                    at += raw.len();
                }
                None => {
                    let indent = &text[text[..at].rfind('\n').map_or(0, |end| end + 1)..at];
                    let indent = if indent.trim().is_empty() { indent } else { "" };
                    let length =
                        text[at..].find(&format!("\n{indent}{{")).unwrap_or(text.len() - at);
                    self.sink.fault(
                        line,
                        &text[at..at + length],
                        "it is not JSON, or is cut short",
                    );
                    at += length;
                }
            }
        }
    }

    /// Finds the records in a value, however an API's answer wraps them.
    fn search(&mut self, line: u64, value: &Value) -> bool {
        let children: Vec<&Value> = match value {
            Value::Array(items) => items.iter().collect(),
            Value::Object(members) if self.record(line, &|name| member(members, name)) => {
                return true;
            }
            Value::Object(members) => members.values().collect(),
            _ => Vec::new(),
        };
        children.into_iter().filter(|child| self.search(line, child)).count() > 0
    }

    /// Hands on a record, whose fields `get` gives by their plain names. False if it has none for SQL.
    fn record(&mut self, line: u64, get: &dyn Fn(&str) -> Option<String>) -> bool {
        let mut found =
            self.fields.iter().filter_map(|(name, flavour)| Some((name, get(name)?, *flavour)));
        let Some(mut chosen) = found.next() else { return false };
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
        let calls = get("calls").filter(|calls| !calls.trim().is_empty());
        if calls.is_some() {
            flavour = Flavour::Postgres;
        } else if get("jobid").or_else(|| get("totalbytesprocessed")).is_some() {
            flavour = Flavour::BigQuery;
        }
        match calls.as_deref().map_or(Some(1), count) {
            Some(calls) => {
                self.sink.entry(Entry { line, text: &text, calls, flavour, is_script: false })
            }
            None => self.sink.fault(line, &text, "its calls are not a whole number"),
        }
        true
    }
}

/// A member's text by its plain name, which may join the names of nested members.
fn member(members: &Map<String, Value>, name: &str) -> Option<String> {
    members.iter().find_map(|(key, value)| {
        let key = plain(key);
        match (name.strip_prefix(&key)?, value) {
            ("", Value::String(text)) => Some(text.clone()),
            ("", Value::Number(number)) => Some(number.to_string()),
            ("", Value::Null) => Some(String::new()),
            (rest, Value::Object(inner)) if !rest.is_empty() => member(inner, rest),
            _ => None,
        }
    })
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
