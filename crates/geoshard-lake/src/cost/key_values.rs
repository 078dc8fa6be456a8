//! Works out a predicate for one value of a key, as an engine does for each directory.

use std::cmp::Ordering;

use arrow_array::temporal_conversions::timestamp_s_to_datetime;

use crate::sql::{Atom, Test, Unit, Value, Wrap};

/// `None` if the function or a value is not known.
pub(crate) fn passes(atom: &Atom, spelled: &str) -> Option<bool> {
    let value = atom.wraps.iter().try_fold(Value::Text(spelled.to_owned()), apply)?;
    let is_listed = |listed: &[Value]| {
        listed.iter().try_fold(false, |found, other| Some(found | compare(&value, other)?.is_eq()))
    };
    let is_inside = |end: &Option<(Value, bool)>, inward: Ordering| {
        let Some((end, included)) = end else { return Some(true) };
        compare(&value, end).map(|order| order == inward || (*included && order.is_eq()))
    };
    match (&atom.test, &value) {
        (Test::Among(listed), _) => is_listed(listed),
        (Test::Outside(listed), _) => is_listed(listed).map(|found| !found),
        (Test::Between(low, high), _) => {
            Some(is_inside(low, Ordering::Greater)? & is_inside(high, Ordering::Less)?)
        }
        (Test::Like { pattern, ignore_case: true }, Value::Text(text)) => {
            Some(is_like(&text.to_lowercase(), &pattern.to_lowercase()))
        }
        (Test::Like { pattern, .. }, Value::Text(text)) => Some(is_like(text, pattern)),
        (Test::Null, _) => Some(false),
        _ => None,
    }
}

fn apply(value: Value, wrap: &Wrap) -> Option<Value> {
    let number = |number| Value::Number { number, double: false };
    Some(match (wrap, &value) {
        (Wrap::Lower, Value::Text(text)) => Value::Text(text.to_lowercase()),
        (Wrap::Upper, Value::Text(text)) => Value::Text(text.to_uppercase()),
        (Wrap::Trim, Value::Text(text)) => Value::Text(text.trim_matches(' ').to_owned()),
        (Wrap::Substring(skip, take), Value::Text(text)) => {
            Value::Text(text.chars().skip(*skip).take(*take).collect())
        }
        (Wrap::ToText, Value::Text(_)) => value,
        (Wrap::ToNumber, _) => number(value.number().filter(|number| number.fract() == 0.0)?),
        (Wrap::ToDate, _) => Value::Time(Unit::DAY.truncate(value.time()?)?),
        (Wrap::Truncate(unit), _) => Value::Time(unit.truncate(value.time()?)?),
        (Wrap::Year, _) => number(
            timestamp_s_to_datetime(value.time()? as i64)?.format("%Y").to_string().parse().ok()?,
        ),
        _ => return None,
    })
}

/// Text takes the type of what it is compared with.
fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::Text(a), Value::Text(b)) => Some(a.cmp(b)),
        (Value::Time(_), _) | (_, Value::Time(_)) => a.time()?.partial_cmp(&b.time()?),
        _ => a.number()?.partial_cmp(&b.number()?),
    }
}

fn is_like(text: &str, pattern: &str) -> bool {
    let text = Vec::from_iter(text.chars());
    // Whether the pattern so far matches the first so many characters.
    let mut matches = Vec::from_iter((0..=text.len()).map(|length| length == 0));
    for wanted in pattern.chars() {
        if wanted == '%' {
            (1..=text.len()).for_each(|length| matches[length] |= matches[length - 1]);
        } else {
            for length in (0..=text.len()).rev() {
                matches[length] = length > 0
                    && matches[length - 1]
                    && (wanted == '_' || wanted == text[length - 1]);
            }
        }
    }
    matches[text.len()]
}
