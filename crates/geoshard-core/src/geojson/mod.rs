//! Reading JSON, and the geometry of a GeoJSON Feature or bare geometry.

mod coordinates;
mod crs;
mod number;
mod object;
mod outline;
mod path;
mod scanner;

use std::borrow::Cow;

pub use crs::check_geojson_crs;
pub use outline::json_line;
pub(crate) use outline::{Outline, first_member};
pub use path::{field_text, json_at};
pub use scanner::Scanner;

use crate::limits::MAX_RECORD_BYTES;
use crate::{Geometry, Rejection, RejectionKind};

/// The geometry of a Feature or a bare geometry, and whether there is white space between its tokens.
#[inline]
pub(crate) fn read(text: &str) -> Result<(Geometry, bool), Rejection> {
    let mut scanner = Scanner::new(text);
    let shape = object::read_record(&mut scanner)?;
    let shape =
        shape.ok_or_else(|| Rejection::new(RejectionKind::Empty, "the geometry is null"))?;
    Ok((shape.try_into()?, scanner.spaced()))
}

/// A record's bytes as text, without the white space round it.
///
/// # Errors
/// If it is past the size limit, or is not UTF-8.
#[inline(always)]
pub fn text_of(bytes: &[u8]) -> Result<&str, Rejection> {
    if bytes.len() > MAX_RECORD_BYTES {
        let reason = format!("the record is over the limit of {} MiB", MAX_RECORD_BYTES >> 20);
        return Err(Rejection::new(RejectionKind::Limit, reason));
    }
    simdutf8::basic::from_utf8(bytes.trim_ascii()).map_err(|_| {
        let at = bytes.utf8_chunks().next().map_or(0, |chunk| chunk.valid().len()) + 1;
        Rejection::unparseable(format!("byte {at} is not UTF-8: save the file as UTF-8"))
    })
}

pub(crate) fn one_line(text: &str, spaced: bool) -> Cow<'_, str> {
    match spaced && memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some() {
        true => Cow::Owned(compact(text)),
        false => Cow::Borrowed(text),
    }
}

/// `text` is JSON, so outside its strings every byte up to a space is white space.
pub(crate) fn compact(text: &str) -> String {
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
pub(crate) fn member<'a>(object: &'a str, wanted: &str) -> Option<&'a str> {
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
