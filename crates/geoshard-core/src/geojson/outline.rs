//! Where things stand in a record's text, so that it can be cut and joined without being rewritten.

use std::borrow::Cow;
use std::ops::Range;

use super::scanner::{Scan, Scanner};
use super::{member, one_line, text_of};
use crate::{Rejection, RejectionKind};

/// Any JSON value as one line. Only one that spans lines changes: it loses the white space between
/// its tokens.
///
/// # Errors
/// If it is not one JSON value in UTF-8, or is past a limit.
pub fn json_line(bytes: &[u8]) -> Result<Cow<'_, str>, Rejection> {
    let text = text_of(bytes)?;
    let mut scanner = Scanner::new(text);
    scanner.skip_value()?;
    scanner.expect_end()?;
    Ok(one_line(text, scanner.spaced()))
}

/// The array of parts in a record whose geometry has parts.
pub(crate) struct Outline {
    pub(crate) geometry_type: String,
    pub(crate) member: &'static str,
    /// The offsets of the opening bracket, of each comma between parts, and of the closing bracket.
    separators: Vec<usize>,
}

impl Outline {
    /// Coordinates are not checked.
    pub(crate) fn of(text: &str) -> Scan<Option<Self>> {
        Self::read(&mut Scanner::new(text))
    }

    fn read(scanner: &mut Scanner<'_>) -> Scan<Option<Self>> {
        let (mut kind, mut inner) = (Cow::Borrowed("Feature"), None);
        let (mut coordinates, mut geometries) = (None, None);
        scanner.members(|scanner| {
            match (&*scanner.name()?, scanner.peek()) {
                ("type", b'"') => kind = scanner.string()?,
                ("geometry", b'{') => inner = Self::read(scanner)?,
                ("coordinates", b'[') => coordinates = Some(separators(scanner)?),
                ("geometries", b'[') => geometries = Some(separators(scanner)?),
                _ => scanner.skip_value()?,
            }
            Ok(())
        })?;
        let (member, separators) = match &*kind {
            "Feature" => return Ok(inner),
            "GeometryCollection" => ("geometries", geometries),
            "MultiPoint" | "MultiLineString" | "MultiPolygon" => ("coordinates", coordinates),
            _ => return Ok(None),
        };
        Ok(separators.map(|separators| Self { geometry_type: kind.into(), member, separators }))
    }

    pub(crate) fn count(&self) -> usize {
        self.separators.len() - 1
    }

    /// The text of some consecutive parts, with the commas between them.
    pub(crate) fn span(&self, parts: Range<usize>) -> Range<usize> {
        self.separators[parts.start] + 1..self.separators[parts.end]
    }
}

fn separators(scanner: &mut Scanner<'_>) -> Scan<Vec<usize>> {
    let start = scanner.offset();
    if let Some(found) = separators_of_nested_numbers(scanner.rest(), start) {
        scanner.pass_to(found[found.len() - 1] + 1);
        return Ok(found);
    }
    let mut found = vec![start];
    scanner.elements("an array", |scanner| {
        scanner.skip_value()?;
        scanner.peek();
        found.push(scanner.offset());
        Ok(())
    })?;
    Ok(found)
}

/// The fast path: where there is no string, brackets alone give the structure.
fn separators_of_nested_numbers(array: &[u8], start: usize) -> Option<Vec<usize>> {
    let (mut found, mut depth, mut part_end) = (vec![start], 0usize, None);
    for at in memchr::memchr3_iter(b'[', b']', b'"', array) {
        match (array[at], depth) {
            (b'"', _) => return None,
            (b'[', 1) => {
                if let Some(end) = part_end {
                    found.push(start + end + memchr::memchr(b',', &array[end..at])?);
                }
                depth += 1;
            }
            (b'[', _) => depth += 1,
            (_, 1) => {
                found.push(start + at);
                return Some(found);
            }
            _ => (depth, part_end) = (depth - 1, Some(at)),
        }
    }
    None
}

/// If an object has a member of this name: the object, that member's value, and all that follows
/// its comma. It is an error if the member is not the first.
pub(crate) fn first_member<'a>(
    bytes: &'a [u8],
    name: &str,
) -> Option<Scan<(&'a str, &'a str, &'a str)>> {
    memchr::memmem::find(bytes, name.as_bytes())?;
    let find = |text: &'a str| {
        let mut scanner = Scanner::new(text);
        if !(scanner.eat(b'{') && scanner.name().is_ok_and(|first| first == name)) {
            let reason =
                format!("\"{name}\" is no longer the first member: keep a message's text as it is");
            return member(text, name).map(|_| Err(Rejection::new(RejectionKind::Chunk, reason)));
        }
        Some(scanner.raw_value().map(|value| {
            scanner.eat(b',');
            (text, value, &text[scanner.offset()..])
        }))
    };
    text_of(bytes).map_or_else(|fault| Some(Err(fault)), find)
}
