//! The records of a JSON log: one after another, in an array, or inside an API's answer.

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::record::{Records, plain};
use super::text::Text;

/// How many objects that are too long for memory may lie round the records.
const MOST_WRAPPERS: usize = 16;

/// Under a member with one of these in its name, a `message` is about a query and is not one.
const COMPLAINTS: [&str; 6] = ["error", "fail", "exception", "warning", "status", "cause"];

const DAMAGED: &str = "it is not JSON, or is cut short";
const NO_QUERY: &str = "the record has no query: `query_field=` names the field with the SQL";
const NO_QUERY_IN_WRAPPER: &str = "the record is over the limit of 4 MiB, and no record inside it has a query: \
    `query_field=` names the field with the SQL";

/// An object that is too long for memory, and so is read member by member.
#[derive(Default)]
struct Wrapper {
    line: u64,
    /// Whether the member that is being read is a complaint.
    in_complaint: bool,
    has_query: bool,
}

fn is_complaint(name: &str) -> bool {
    let name = plain(name);
    COMPLAINTS.iter().any(|word| name.contains(word))
}

pub(super) fn read(text: &mut Text<'_>, records: &mut Records<'_>) {
    let (mut wrappers, mut indent) = (Vec::<Wrapper>::new(), String::new());
    // The items of an array are read one by one, so that a damaged one spoils no others.
    while !text.ahead().is_empty() {
        let (line, ahead) = (text.line(), text.ahead());
        let rest = ahead.trim_start_matches(|c: char| c.is_whitespace() || "[],\u{1e}".contains(c));
        if rest.len() < ahead.len() {
            let gap = &ahead[..ahead.len() - rest.len()];
            let blanks = gap.rsplit_once('\n').filter(|(_, blanks)| blanks.trim().is_empty());
            blanks.map_or("", |(_, blanks)| blanks).clone_into(&mut indent);
            text.advance(gap.len());
            continue;
        }
        if ahead.starts_with('}')
            && let Some(closed) = wrappers.pop()
        {
            match wrappers.last_mut() {
                Some(outer) => outer.has_query |= closed.has_query,
                None if closed.has_query => {}
                None => records.sink.fault(closed.line, "", NO_QUERY_IN_WRAPPER),
            }
            text.advance(1);
            continue;
        }
        let raw = serde_json::Deserializer::from_str(ahead).into_iter::<&RawValue>().next();
        let is_too_long = text.goes_on() && matches!(&raw, Some(Err(error)) if error.is_eof());
        if is_too_long && ahead.starts_with('{') && wrappers.len() < MOST_WRAPPERS {
            wrappers.push(Wrapper { line, ..Wrapper::default() });
            text.advance(1);
            continue;
        }
        let raw = raw.and_then(Result::ok).map_or("", RawValue::get);
        let Ok(value) = serde_json::from_str::<Value>(raw) else {
            let next = format!("\n{indent}{{");
            let shown = &ahead[..ahead.floor_char_boundary(400)];
            records.sink.fault(line, shown.split(&next).next().unwrap_or(shown), DAMAGED);
            text.skip_to(&|ahead| ahead.find(&next));
            if indent.is_empty() || text.ahead().is_empty() {
                wrappers.clear();
            }
            continue;
        };
        let in_complaint = wrappers.iter().any(|wrapper| wrapper.in_complaint);
        let after = ahead[raw.len()..].trim_start().strip_prefix(':');
        let mut length = raw.len();
        match (wrappers.last_mut(), &value, after) {
            (Some(wrapper), Value::String(name), Some(after)) => {
                wrapper.in_complaint = is_complaint(name);
                length = ahead.len() - after.len();
            }
            (Some(wrapper), ..) => wrapper.has_query |= search(records, line, &value, in_complaint),
            (None, ..) if search(records, line, &value, false) => {}
            (None, ..) => records.sink.fault(line, "", NO_QUERY),
        }
        text.advance(length);
    }
    if let Some(open) = wrappers.first() {
        records.sink.fault(open.line, "", DAMAGED);
    }
}

/// Finds the records in a value, however an API's answer wraps them.
fn search(records: &mut Records<'_>, line: u64, value: &Value, in_complaint: bool) -> bool {
    let mut found = false;
    match value {
        Value::Array(items) => {
            items.iter().for_each(|item| found |= search(records, line, item, in_complaint));
        }
        Value::Object(members) => {
            let get =
                |name: &str| member(members, name).filter(|_| !in_complaint || name != "message");
            if records.take(line, &get) {
                return true;
            }
            for (name, inner) in members {
                found |= search(records, line, inner, in_complaint || is_complaint(name));
            }
        }
        _ => {}
    }
    found
}

/// A member's text by its plain name, which may join the names of nested members.
fn member(members: &Map<String, Value>, name: &str) -> Option<String> {
    members.iter().find_map(|(key, value)| {
        let mut letters = key.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase);
        match (letters.try_fold(name, |rest, letter| rest.strip_prefix(letter))?, value) {
            ("", Value::String(text)) => Some(text.clone()),
            ("", Value::Number(number)) => Some(number.to_string()),
            ("", Value::Null) => Some(String::new()),
            (rest, Value::Object(inner)) if !rest.is_empty() => member(inner, rest),
            _ => None,
        }
    })
}
