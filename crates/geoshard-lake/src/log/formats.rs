//! Tells a log's format from its text, and reads the rows of CSV.

use super::record::{Records, plain};
use super::text::{TOO_LONG, Text};
use super::{Sink, json, postgres};

/// A header may stand under this many lines of titles.
const HEADING_LINES: usize = 20;

/// The columns of PostgreSQL's csvlog, which has no header.
const CSVLOG: [(usize, &str); 3] = [(11, "errorseverity"), (13, "message"), (14, "detail")];

/// `extension` is that of the log's name, and `field` the user's name for the one with the SQL.
pub(super) fn read(
    text: &mut Text<'_>,
    extension: &str,
    field: Option<&str>,
    sink: &mut dyn Sink,
) -> Result<(), String> {
    let (mut records, start) = (Records::new(field, sink), text.ahead());
    let is_sql = extension == "sql";
    let opening = start.trim_start().trim_start_matches('[').trim_start();
    if !is_sql && (opening.starts_with(['{', ']']) || extension.contains("json")) {
        json::read(text, &mut records);
    } else if let Some((length, delimiter, header)) = header(start, &records).filter(|_| !is_sql) {
        text.advance(length);
        read_csv(text, delimiter, &header, &mut records);
    } else if matches!(extension, "csv" | "tsv") || field.is_some() {
        let wanted = field.unwrap_or("query, query_text, statement_text or message");
        return Err(format!(
            "no column is named {wanted}: `query_field=` names the one with the SQL"
        ));
    } else if !is_sql
        && start
            .lines()
            .take(200)
            .any(|line| postgres::labelled(line).is_some_and(|(label, _)| label == "LOG"))
    {
        postgres::read_stderr(text, records.sink);
    } else {
        records.sink.statements(text);
    }
    Ok(())
}

fn csv_reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes())
}

/// Where a table's records start, its delimiter, and the plain names of its columns.
fn header(text: &str, records: &Records<'_>) -> Option<(usize, u8, Vec<String>)> {
    let mut start = 0;
    for line in text.split_inclusive('\n').take(HEADING_LINES) {
        let first = plain(line.split_whitespace().next().unwrap_or_default());
        if ["select", "with"].contains(&first.as_str()) {
            return None;
        }
        for delimiter in *b",;\t|" {
            let Some(Ok(cells)) = csv_reader(line, delimiter).records().next() else { continue };
            let mut names = Vec::from_iter(cells.iter().map(plain));
            if cells.get(CSVLOG[0].0).is_some_and(postgres::is_severity) {
                names = vec![String::new(); CSVLOG[2].0 + 1];
                CSVLOG.iter().for_each(|(index, name)| names[*index] = (*name).to_owned());
                return Some((start, delimiter, names));
            }
            if records.fields.iter().any(|(field, _)| names.contains(field)) {
                return Some((start + line.len(), delimiter, names));
            }
        }
        start += line.len();
    }
    None
}

fn read_csv(text: &mut Text<'_>, delimiter: u8, header: &[String], records: &mut Records<'_>) {
    let mut cells = csv::StringRecord::new();
    while !text.ahead().is_empty() {
        let (ahead, mut taken) = (text.ahead(), 0);
        let mut reader = csv_reader(ahead, delimiter);
        while reader.read_record(&mut cells).unwrap_or(false) {
            let end = reader.position().byte() as usize;
            // The last row of what is in memory may be only the start of one.
            if end == ahead.len() && text.goes_on() {
                break;
            }
            let line = text.line() - 1 + cells.position().map_or(1, csv::Position::line);
            take_row(line, &cells, header, records);
            taken = end;
        }
        let blank = ahead.len() - ahead.trim_start_matches(['\r', '\n']).len();
        if !text.goes_on() {
            text.advance(ahead.len());
        } else if taken.max(blank) > 0 {
            text.advance(taken.max(blank));
        } else {
            records.sink.fault(text.line(), ahead, TOO_LONG);
            text.skip_line();
        }
    }
}

fn take_row(line: u64, cells: &csv::StringRecord, header: &[String], records: &mut Records<'_>) {
    let is_csvlog = header.iter().any(|name| name == CSVLOG[0].1);
    // psql ends a table with `(2 rows)`.
    let is_count = cells.len() == 1
        && cells[0]
            .trim_start_matches('(')
            .trim_start_matches(char::is_numeric)
            .starts_with(" row");
    let is_header = || cells.iter().map(plain).eq(header.iter().cloned());
    if cells.iter().all(|cell| cell.trim().is_empty()) || is_header() || is_count {
        return;
    }
    if !is_csvlog && cells.iter().skip(header.len()).any(|cell| !cell.trim().is_empty()) {
        let text = Vec::from_iter(cells).join(",");
        records.sink.fault(
                    line,
                    &text,
                    "it has more cells than the header: put the SQL in double quotes, and write those inside it twice",
                );
        return;
    }
    let get =
        |name: &str| Some(cells.get(header.iter().position(|other| other == name)?)?.to_owned());
    if !records.take(line, &get) {
        records.sink.fault(line, cells.as_slice(), "the row has no cell for the query");
    }
}
