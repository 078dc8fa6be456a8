//! `NaN` and `Infinity`, which Python writes and JSON lacks. They are spelled afresh, so that the record is kept
//! and what we pass on is JSON.

use std::borrow::Cow;

use memchr::memmem;

/// JSON has numbers of any size, and parsers read this one as infinite.
pub(crate) const INFINITY: &str = "1e999";

pub(crate) const NOTE: &str = "JSON has no NaN or Infinity, so they are read as null and 1e999.";

/// `None` if it has neither word as a value.
pub(crate) fn respelled(json: &[u8]) -> Option<Vec<u8>> {
    memmem::find(json, b"NaN").or_else(|| memmem::find(json, b"Infinity"))?;
    let (mut out, mut rest, mut is_in_string) = (Vec::with_capacity(json.len() + 8), json, false);
    while let [byte, ..] = rest {
        let (length, written) = match byte {
            b'\\' if is_in_string && rest.len() > 1 => (2, &rest[..2]),
            b'N' if !is_in_string && rest.starts_with(b"NaN") => (3, &b"null"[..]),
            b'I' if !is_in_string && rest.starts_with(b"Infinity") => (8, INFINITY.as_bytes()),
            _ => (1, &rest[..1]),
        };
        is_in_string ^= *byte == b'"';
        out.extend_from_slice(written);
        rest = &rest[length..];
    }
    (out != json).then_some(out)
}

pub(crate) fn respelled_or_same(json: &[u8]) -> Cow<'_, [u8]> {
    respelled(json).map_or(json.into(), Cow::Owned)
}

pub(crate) fn is_infinity(number: &str) -> bool {
    number.trim_start_matches('-') == INFINITY
}
