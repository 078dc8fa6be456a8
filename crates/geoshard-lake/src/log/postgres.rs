//! The statements among the messages of a PostgreSQL server.

use super::split::bind;
use super::text::{MOST_RECORD_BYTES, TOO_LONG, Text};
use super::{Entry, Sink};
use crate::sql::Flavour;

const SEVERITIES: [&str; 8] =
    ["LOG", "ERROR", "FATAL", "PANIC", "WARNING", "NOTICE", "INFO", "DEBUG"];
const DETAIL: &str = "DETAIL";

/// The labels of the lines that add to a message.
const ADDITIONS: [&str; 6] = [DETAIL, "HINT", "STATEMENT", "CONTEXT", "QUERY", "LOCATION"];

pub(super) fn is_severity(word: &str) -> bool {
    SEVERITIES.contains(&word.trim_end_matches(char::is_numeric))
}

/// A line's label and message, whatever prefix the server puts before them.
pub(super) fn labelled(line: &str) -> Option<(&str, &str)> {
    line.match_indices(':').find_map(|(at, _)| {
        let label = line[..at].rsplit(|c: char| !c.is_ascii_alphanumeric()).next()?;
        let message = line[at + 1..].strip_prefix(' ')?.trim_start();
        (is_severity(label) || ADDITIONS.contains(&label)).then_some((label, message))
    })
}

/// The text of a message that says that a statement ran. `parse` and `bind` only prepare one.
pub(super) fn statement(message: &str) -> Option<&str> {
    // Verbose logs put the SQLSTATE first.
    let mut message = message.trim_start_matches("00000: ");
    if message.starts_with("duration:") {
        message = message.split_once("ms")?.1.trim_start();
    }
    let (lead, text) = message.split_once(':')?;
    let ran = lead == "statement"
        || (lead.starts_with("execute ") && !lead.starts_with("execute fetch from "));
    ran.then_some(text)
}

/// Hands on the statement in a message, if there is one, with the parameters that `detail` lists.
pub(super) fn emit(line: u64, message: &str, detail: &str, sink: &mut dyn Sink) {
    let Some(text) = statement(message) else { return };
    if message.len() >= MOST_RECORD_BYTES {
        return sink.fault(line, text, TOO_LONG);
    }
    let text = bind(text, &parameters(detail));
    sink.entry(Entry { line, text: &text, calls: 1, flavour: Flavour::Postgres });
}

/// The values of `Parameters: $1 = 'DE', $2 = NULL`, as SQL.
fn parameters(detail: &str) -> Vec<&str> {
    let listed =
        detail.split_once(": ").filter(|(lead, _)| lead.eq_ignore_ascii_case("parameters"));
    let (mut rest, mut values) = (listed.map_or("", |(_, list)| list), Vec::new());
    while let Some(value) = rest.strip_prefix(&format!("${} = ", values.len() + 1)) {
        let mut quoted = false;
        let end = value.find(|c| {
            quoted ^= c == '\'';
            c == ',' && !quoted
        });
        let (value, after) = value.split_at(end.unwrap_or(value.len()));
        values.push(value);
        rest = after.trim_start_matches([',', ' ']);
    }
    values
}

/// Reads the log that the server writes to standard error.
pub(super) fn read_stderr(text: &mut Text<'_>, sink: &mut dyn Sink) {
    // The line of the last message, its text, and its detail.
    let mut open: (u64, String, String) = Default::default();
    let mut label = String::new();
    while let Some(line) = text.ahead().lines().next() {
        let start = labelled(line).filter(|_| !line.starts_with('\t'));
        if let Some((next, _)) = start {
            next.clone_into(&mut label);
            if is_severity(next) {
                emit(open.0, &open.1, &open.2, sink);
                open = (text.line(), String::new(), String::new());
            }
        }
        let part = match label.as_str() {
            "LOG" => Some(&mut open.1),
            DETAIL => Some(&mut open.2),
            _ => None,
        };
        match (part.filter(|part| part.len() < MOST_RECORD_BYTES), start) {
            (Some(part), Some((_, message))) => part.push_str(message),
            (Some(part), None) => part.extend(["\n", line.strip_prefix('\t').unwrap_or(line)]),
            (None, _) => {}
        }
        text.skip_line();
    }
    emit(open.0, &open.1, &open.2, sink);
}
