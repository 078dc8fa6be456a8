//! A strict JSON scanner that builds nothing, so that reading a geometry costs one pass.

use std::borrow::Cow;

use super::number;
use crate::limits::MAX_DEPTH;
use crate::rejection::excerpt;
use crate::{Rejection, RejectionKind};

pub(crate) type Scan<T> = Result<T, Rejection>;

#[doc(hidden)]
#[derive(Clone)]
pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
    spaced: bool,
}

#[doc(hidden)]
impl<'a> Scanner<'a> {
    #[inline]
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0, spaced: false }
    }

    /// Whether any white space has been passed.
    pub fn spaced(&self) -> bool {
        self.spaced
    }

    pub fn offset(&self) -> usize {
        self.at
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// Passes a value whose end was found by other means.
    pub fn pass_to(&mut self, offset: usize) {
        self.at = offset;
    }

    #[inline(always)]
    fn byte(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    /// The first byte of the next token, or 0 at the end.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        loop {
            let byte = self.byte();
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
                return byte;
            }
            self.spaced = true;
            self.at += 1;
        }
    }

    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.byte() == byte || self.peek() == byte;
        if found {
            self.at += 1;
        }
        found
    }

    #[inline(always)]
    pub fn expect(&mut self, byte: u8, wanted: &str) -> Scan<()> {
        if self.eat(byte) { Ok(()) } else { Err(self.unexpected(wanted)) }
    }

    #[inline(always)]
    pub fn eat_word(&mut self, word: &str) -> bool {
        self.peek();
        let found = self.text.as_bytes()[self.at..].starts_with(word.as_bytes());
        if found {
            self.at += word.len();
        }
        found
    }

    #[inline]
    pub fn expect_end(&mut self) -> Scan<()> {
        self.peek();
        if self.at == self.text.len() {
            return Ok(());
        }
        Err(self.unexpected("the end of the record (one a line, with no comma after it)"))
    }

    #[cold]
    pub fn unexpected(&self, wanted: &str) -> Rejection {
        let rest = self.text.get(self.at..).unwrap_or_default();
        if rest.is_empty() {
            return Rejection::unparseable(format!("the record is cut short: expected {wanted}"));
        }
        let hint = if ["NaN", "Infinity", "-Infinity"].iter().any(|word| rest.starts_with(word)) {
            "; JSON has no NaN or Infinity, so write null"
        } else if rest.starts_with(['\'', '“', '”']) {
            "; JSON needs straight double quotes"
        } else if rest.starts_with(['}', ']']) && self.text[..self.at].trim_end().ends_with(',') {
            "; JSON allows no trailing comma"
        } else if rest.starts_with("//") || rest.starts_with("/*") || rest.starts_with('#') {
            "; JSON has no comments"
        } else {
            ""
        };
        let found = excerpt(&rest[..rest.floor_char_boundary(24)]);
        let at = self.at + 1;
        Rejection::unparseable(format!("expected {wanted} at byte {at}, found {found}{hint}"))
    }

    #[inline(always)]
    fn enter(&mut self, bracket: u8, wanted: &str) -> Scan<()> {
        self.expect(bracket, wanted)?;
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(too_deep()) } else { Ok(()) }
    }

    /// Calls `read` for each member of an object, with the scanner before its name.
    #[inline(always)]
    pub fn members(&mut self, read: impl FnMut(&mut Self) -> Scan<()>) -> Scan<()> {
        self.enter(b'{', "a JSON object")?;
        self.items(b'}', "a comma or a closing brace", read)
    }

    /// Reads a member's name and its colon.
    #[inline(always)]
    pub fn name(&mut self) -> Scan<Cow<'a, str>> {
        let name = self.string()?;
        self.expect(b':', "a colon").map(|()| name)
    }

    #[inline(always)]
    fn items(
        &mut self,
        closing: u8,
        wanted: &str,
        mut read: impl FnMut(&mut Self) -> Scan<()>,
    ) -> Scan<()> {
        if !self.eat(closing) {
            loop {
                read(self)?;
                if !self.eat(b',') {
                    break;
                }
            }
            self.expect(closing, wanted)?;
        }
        self.depth -= 1;
        Ok(())
    }

    /// Calls `read` with the scanner before each element of an array.
    #[inline(always)]
    pub fn elements(&mut self, wanted: &str, read: impl FnMut(&mut Self) -> Scan<()>) -> Scan<()> {
        self.enter(b'[', wanted)?;
        self.items(b']', "a comma or a closing bracket", read)
    }

    #[inline(always)]
    pub fn string(&mut self) -> Scan<Cow<'a, str>> {
        self.peek();
        let start = self.at;
        if self.skip_string()? {
            return unescape(&self.text[start..self.at]).map(Cow::Owned);
        }
        Ok(Cow::Borrowed(&self.text[start + 1..self.at - 1]))
    }

    /// Passes a string, and says whether it has escapes.
    #[inline(always)]
    fn skip_string(&mut self) -> Scan<bool> {
        self.expect(b'"', "a string in double quotes")?;
        self.skip_plain_text();
        if self.byte() == b'"' {
            self.at += 1;
            return Ok(false);
        }
        self.skip_escaped_text().map(|()| true)
    }

    /// Stops at the first quote, backslash or control character, testing eight bytes at a time.
    #[inline(always)]
    fn skip_plain_text(&mut self) {
        const EACH: u64 = u64::MAX / 255;
        while let Some(word) = self.text.as_bytes()[self.at..].first_chunk() {
            let word = u64::from_le_bytes(*word);
            // A borrow marks each byte that is less than what is subtracted. False marks can only
            // follow a true one.
            let equal = |byte: u8| (word ^ (EACH * u64::from(byte))).wrapping_sub(EACH);
            let marks = (equal(b'"') | equal(b'\\') | word.wrapping_sub(EACH * 0x20))
                & !word
                & (EACH * 0x80);
            if marks != 0 {
                self.at += marks.trailing_zeros() as usize / 8;
                return;
            }
            self.at += 8;
        }
        while !matches!(self.byte(), b'"' | b'\\' | ..0x20) {
            self.at += 1;
        }
    }

    fn skip_escaped_text(&mut self) -> Scan<()> {
        loop {
            self.at += match &self.text.as_bytes()[self.at..] {
                [b'"', ..] => break,
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', a, b, c, d, ..]
                    if [a, b, c, d].iter().all(|x| x.is_ascii_hexdigit()) =>
                {
                    6
                }
                [b'\\', ..] => return Err(self.unexpected("a JSON escape")),
                _ => return Err(self.unexpected("a closing quote")),
            };
            self.skip_plain_text();
        }
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    pub fn number(&mut self) -> Option<f64> {
        self.peek();
        let (value, length) = number::parse(&self.text.as_bytes()[self.at..])?;
        self.at += length;
        Some(value)
    }

    #[inline(always)]
    pub fn skip_value(&mut self) -> Scan<()> {
        match self.peek() {
            b'"' => self.skip_string().map(drop),
            b'-' | b'0'..=b'9' if self.number().is_some() => Ok(()),
            _ => self.skip_other_value(),
        }
    }

    fn skip_other_value(&mut self) -> Scan<()> {
        match self.peek() {
            b'{' => self.members(|scanner| {
                scanner.skip_string()?;
                scanner.expect(b':', "a colon")?;
                scanner.skip_value()
            }),
            b'[' => self.elements("an array", Self::skip_value),
            _ if self.eat_word("null") || self.eat_word("true") || self.eat_word("false") => Ok(()),
            _ => Err(self.unexpected("a JSON value")),
        }
    }

    /// Passes a value, and gives its text.
    #[inline(always)]
    pub fn raw_value(&mut self) -> Scan<&'a str> {
        self.peek();
        let start = self.at;
        self.skip_value()?;
        Ok(&self.text[start..self.at])
    }
}

#[cold]
fn too_deep() -> Rejection {
    let reason = format!("the record nests deeper than the limit of {MAX_DEPTH} levels");
    Rejection::new(RejectionKind::Limit, reason)
}

#[cold]
fn unescape(quoted: &str) -> Scan<String> {
    serde_json::from_str(quoted).map_err(|_| {
        Rejection::unparseable(format!("{} has half a surrogate pair", excerpt(quoted)))
    })
}
