//! One GeoJSON record: a Feature or a bare geometry.

mod coordinates;
mod crs;
mod number;
mod object;
mod outline;
mod scanner;

use std::borrow::Cow;

pub use crs::check_geojson_crs;
pub use outline::json_line;
pub(crate) use outline::{Outline, first_member};
use scanner::Scanner;

use crate::hash::sha256_half;
use crate::limits::MAX_RECORD_BYTES;
use crate::rejection::excerpt;
use crate::{Geometry, Rejection, RejectionKind};

/// A GeoJSON Feature or geometry that has passed validation, with its text untouched.
#[derive(Debug, Clone)]
pub struct Record<'a> {
    text: &'a str,
    geometry: Geometry,
    /// Whether there is white space between tokens.
    spaced: bool,
}

impl<'a> Record<'a> {
    /// Parses and checks one record.
    ///
    /// # Errors
    /// If it is not GeoJSON in UTF-8, declares a CRS other than WGS 84, or has a geometry that is
    /// null, empty, not finite, out of range or invalid. Nothing is ever repaired.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Rejection> {
        let text = text_of(bytes)?;
        let mut scanner = Scanner::new(text);
        let shape = object::read_record(&mut scanner)?;
        let shape =
            shape.ok_or_else(|| Rejection::new(RejectionKind::Empty, "the geometry is null"))?;
        Ok(Self { text, geometry: shape.try_into()?, spaced: scanner.spaced() })
    }

    /// The checked geometry.
    pub fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    /// The text as it was given. Only a record that spans lines changes: it loses the white
    /// space between its tokens.
    pub fn line(&self) -> Cow<'a, str> {
        one_line(self.text, self.spaced)
    }

    /// The first 16 bytes, big-endian, of the SHA-256 digest of the text without the white space
    /// between its tokens.
    pub fn content_id(&self) -> u128 {
        match self.spaced {
            true => sha256_half(compact(self.text).as_bytes()),
            false => sha256_half(self.text.as_bytes()),
        }
    }

    /// A string's value or a number's spelling: the property of this name, or else the record's
    /// own member, such as a Feature's `id`.
    ///
    /// # Errors
    /// If there is no such field, or it holds anything else.
    pub fn field(&self, name: &str) -> Result<Cow<'a, str>, Rejection> {
        let value = member(self.text, "properties")
            .and_then(|properties| member(properties, name))
            .filter(|value| *value != "null")
            .or_else(|| member(self.text, name));
        let fault = match value {
            Some(text) if text.starts_with('"') => return Scanner::new(text).string(),
            Some(text) if text.starts_with(|c: char| c == '-' || c.is_ascii_digit()) => {
                return Ok(Cow::Borrowed(text));
            }
            None | Some("null") => "is missing or null",
            Some(_) => "is neither a string nor a number",
        };
        Err(Rejection::new(RejectionKind::Field, format!("the field {} {fault}", excerpt(name))))
    }
}

#[inline(always)]
fn text_of(bytes: &[u8]) -> Result<&str, Rejection> {
    if bytes.len() > MAX_RECORD_BYTES {
        let reason = format!("the record is over the limit of {} MiB", MAX_RECORD_BYTES >> 20);
        return Err(Rejection::new(RejectionKind::Limit, reason));
    }
    simdutf8::basic::from_utf8(bytes.trim_ascii()).map_err(|_| {
        let at = bytes.utf8_chunks().next().map_or(0, |chunk| chunk.valid().len()) + 1;
        Rejection::unparseable(format!("byte {at} is not UTF-8: save the file as UTF-8"))
    })
}

fn one_line(text: &str, spaced: bool) -> Cow<'_, str> {
    match spaced && memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some() {
        true => Cow::Owned(compact(text)),
        false => Cow::Borrowed(text),
    }
}

/// `text` is JSON, so outside its strings every byte up to a space is white space.
fn compact(text: &str) -> String {
    let mut compact = String::with_capacity(text.len());
    let mut scanner = Scanner::new(text);
    loop {
        let start = scanner.offset();
        let quote =
            memchr::memchr(b'"', scanner.rest()).map_or(text.len(), |length| start + length);
        let between = &text[start..quote];
        // No early exit, so that the test is vectorised.
        match between.bytes().fold(false, |any, byte| any | (byte <= b' ')) {
            true => compact.extend(between.split_ascii_whitespace()),
            false => compact.push_str(between),
        }
        scanner.pass_to(quote);
        let string = (quote < text.len()).then(|| scanner.raw_value().ok()).flatten();
        let Some(string) = string else { return compact };
        compact.push_str(string);
    }
}

/// The text of an object's member. Of two with one name the last counts, as in most parsers.
fn member<'a>(object: &'a str, wanted: &str) -> Option<&'a str> {
    let mut found = None;
    let walk = Scanner::new(object).members(|scanner| {
        let (name, value) = (scanner.name()?, scanner.raw_value()?);
        if name == wanted {
            found = Some(value);
        }
        Ok(())
    });
    walk.ok().and(found)
}

#[cfg(test)]
mod tests;
