//! Fields of a JSON record, by paths such as `vehicle.position.longitude`.

use std::borrow::Cow;

use super::Scanner;
use crate::rejection::excerpt;
use crate::{Rejection, RejectionKind};

/// The text of the value at a path. A step is a member's name, or an array's index from 0. A name may
/// itself hold dots, and then the longest wins. `is_same` compares a name with a part of the path.
pub fn json_at<'a>(value: &'a str, path: &str, is_same: fn(&str, &str) -> bool) -> Option<&'a str> {
    // Of two members with one name the last counts, as in most parsers.
    let mut best = None::<(usize, &str)>;
    let mut consider = |name: &str, inner: &'a str| {
        let (Some(step), Some(rest)) = (path.get(..name.len()), path.get(name.len()..)) else {
            return;
        };
        if !is_same(name, step) || best.is_some_and(|(length, _)| length > name.len()) {
            return;
        }
        let found = match rest.strip_prefix('.') {
            Some(rest) => json_at(inner, rest, is_same),
            None => rest.is_empty().then_some(inner),
        };
        best = found.map(|found| (name.len(), found)).or(best);
    };
    let (mut scanner, mut index) = (Scanner::new(value), 0usize);
    let walk = match scanner.peek() {
        b'{' => scanner.members(|scanner| {
            let name = scanner.name()?;
            scanner.raw_value().map(|inner| consider(&name, inner))
        }),
        b'[' => scanner.elements("an array", |scanner| {
            consider(&index.to_string(), scanner.raw_value()?);
            index += 1;
            Ok(())
        }),
        _ => return None,
    };
    walk.ok().and(best).map(|(_, found)| found)
}

/// A string's value or a number's spelling, from the JSON that was found at `path`.
///
/// # Errors
/// If there is none, or it is anything else.
pub fn field_text<'a>(value: Option<&'a str>, path: &str) -> Result<Cow<'a, str>, Rejection> {
    let fault = match value {
        Some(text) if text.starts_with('"') => return Scanner::new(text).string(),
        Some(text) if text.starts_with(|c: char| c == '-' || c.is_ascii_digit()) => {
            return Ok(Cow::Borrowed(text));
        }
        None | Some("null") => "is missing or null",
        Some(_) => "is neither a string nor a number",
    };
    Err(Rejection::new(RejectionKind::Field, format!("the field {} {fault}", excerpt(path))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_goes_to_any_depth_and_a_whole_name_wins() {
        let text = r#"{"a":{"b":{"c":1},"x":2,"é":[5,{"k":"v"}]},"a.x":3,"ab":4,"a.b":{"d":6}}"#;
        let at = |path| json_at(text, path, |a, b| a == b);
        let found = ["a.b.c", "a.x", "a.é.1.k", "ab", "a.b.d"].map(at);
        assert_eq!(found, ["1", "3", r#""v""#, "4", "6"].map(Some));
        assert_eq!(["a.", "a.b.c.d", "A.x", "a.é.2", "", "é"].map(at), [None; 6]);
    }
}
