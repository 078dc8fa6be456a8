//! A log's text, of which only a stretch is in memory at a time.

use std::io::{self, Read};

/// So much of the text ahead is in memory, and so no record may be longer.
pub(super) const MOST_RECORD_BYTES: usize = 4 << 20;
pub(super) const TOO_LONG: &str = "the record is over the limit of 4 MiB";

/// What [`Text::skip_to`] looks for is shorter than this.
const OVERLAP: usize = 4096;

pub(super) struct Text<'a> {
    /// `None` once it has ended or failed.
    source: Option<&'a mut dyn Read>,
    failure: Option<io::Error>,
    held: String,
    /// Where the text ahead starts in `held`.
    at: usize,
    /// The start of a character whose end is not read yet.
    partial: Vec<u8>,
    /// Whether a carriage return alone ends each line.
    has_bare_returns: bool,
    line: u64,
    bytes_read: u64,
}

impl<'a> Text<'a> {
    pub(super) fn new(source: &'a mut dyn Read) -> Self {
        let mut text = Self {
            source: Some(source),
            failure: None,
            held: String::new(),
            at: 0,
            partial: Vec::new(),
            has_bare_returns: false,
            line: 1,
            bytes_read: 0,
        };
        // Rotating a log by truncation leaves zeros before it.
        text.skip_to(&|ahead| ahead.find(|c| c != '\0'));
        if !text.ahead().contains('\n') {
            (text.held, text.has_bare_returns) = (text.held.replace('\r', "\n"), true);
        }
        text
    }

    /// The next [`MOST_RECORD_BYTES`], or all that is left.
    pub(super) fn ahead(&self) -> &str {
        let rest = &self.held[self.at..];
        &rest[..rest.floor_char_boundary(MOST_RECORD_BYTES)]
    }

    /// Whether more text follows what is ahead.
    pub(super) fn goes_on(&self) -> bool {
        self.held.len() - self.at > MOST_RECORD_BYTES
    }

    /// The line that the text ahead starts on.
    pub(super) fn line(&self) -> u64 {
        self.line
    }

    pub(super) fn advance(&mut self, length: usize) {
        let passed = &self.held.as_bytes()[self.at..self.at + length];
        self.line += memchr::memchr_iter(b'\n', passed).count() as u64;
        self.at += length;
        while !self.goes_on() && self.source.is_some() {
            self.read_more();
        }
    }

    /// Advances to the first place that `find` gives, however far off, or else to the end.
    pub(super) fn skip_to(&mut self, find: &dyn Fn(&str) -> Option<usize>) {
        self.advance(0);
        loop {
            let ahead = self.ahead();
            match find(ahead) {
                Some(at) => return self.advance(at),
                None if self.goes_on() => {
                    self.advance(ahead.floor_char_boundary(ahead.len() - OVERLAP));
                }
                None => return self.advance(ahead.len()),
            }
        }
    }

    pub(super) fn skip_line(&mut self) {
        self.skip_to(&|ahead| Some(ahead.find('\n')? + 1));
    }

    /// How many bytes were read, unless the text ended early because reading failed.
    pub(super) fn finish(self) -> io::Result<u64> {
        self.failure.map_or(Ok(self.bytes_read), Err)
    }

    fn read_more(&mut self) {
        let Some(source) = self.source.take() else { return };
        let mut bytes = std::mem::take(&mut self.partial);
        match (&mut *source).take(MOST_RECORD_BYTES as u64).read_to_end(&mut bytes) {
            Ok(count) => {
                self.bytes_read += count as u64;
                if count == MOST_RECORD_BYTES {
                    let last = bytes.iter().rev().take(3).position(|byte| *byte >= 0xc0);
                    self.partial = bytes.split_off(bytes.len() - last.map_or(0, |back| back + 1));
                    self.source = Some(source);
                }
            }
            Err(failure) => self.failure = Some(failure),
        }
        if self.has_bare_returns {
            bytes.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        self.held.drain(..std::mem::take(&mut self.at));
        // Bad bytes become U+FFFD, so that they spoil only their own entry.
        self.held.push_str(&String::from_utf8_lossy(&bytes));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn characters_and_lines_survive_the_joins_between_reads() {
        for lead in ["", "a", "ab", "abc"] {
            let whole = lead.to_owned() + &"𝄞𝄞𝄞€\n".repeat(MOST_RECORD_BYTES / 7);
            let (mut source, mut read) = (whole.as_bytes(), String::new());
            let mut text = Text::new(&mut source);
            while !text.ahead().is_empty() {
                read.push_str(text.ahead());
                text.advance(text.ahead().len());
            }
            assert!(read == whole);
            assert_eq!(text.line() as usize, whole.lines().count() + 1);
            assert_eq!(text.finish().unwrap() as usize, whole.len());
        }
    }
}
