//! The bytes that have been read but not yet made into records, and the line that they start on.

use std::io::{self, Read};

/// Small enough that a batch stays in a core's cache from reading to parsing.
const READ_BYTES: usize = 192 << 10;

pub(super) struct Buffer {
    source: Box<dyn Read + Send>,
    /// Only `start..end` is pending. The rest is room, kept initialised for reads.
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    line: u64,
    after_carriage_return: bool,
    ended: bool,
}

impl Buffer {
    pub(super) fn new(source: Box<dyn Read + Send>) -> Self {
        Self {
            source,
            bytes: Vec::new(),
            start: 0,
            end: 0,
            line: 1,
            after_carriage_return: false,
            ended: false,
        }
    }

    #[inline]
    pub(super) fn pending(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    /// Where the pending bytes start in what `hand_over` will give.
    pub(super) fn offset(&self) -> usize {
        self.start
    }

    pub(super) fn line(&self) -> u64 {
        self.line
    }

    pub(super) fn ended(&self) -> bool {
        self.ended
    }

    /// Drops bytes, and counts their lines. LF, CRLF and CR each end one.
    pub(super) fn consume(&mut self, length: usize) {
        let dropped = &self.bytes[self.start..self.start + length];
        for at in memchr::memchr2_iter(b'\n', b'\r', dropped) {
            let after_return =
                if at == 0 { self.after_carriage_return } else { dropped[at - 1] == b'\r' };
            self.line += u64::from(dropped[at] == b'\r' || !after_return);
        }
        if let Some(&last) = dropped.last() {
            self.after_carriage_return = last == b'\r';
        }
        self.start += length;
    }

    /// Drops whole lines that the caller has counted.
    pub(super) fn consume_lines(&mut self, length: usize, next_line: u64) {
        self.after_carriage_return &= length == 0;
        self.start += length;
        self.line = next_line;
    }

    /// Reads once, moving the pending bytes. Returns false at the end of the input.
    pub(super) fn fill(&mut self) -> io::Result<bool> {
        if self.start > 0 {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.bytes.len() < self.end + READ_BYTES {
            self.bytes.resize(self.end + READ_BYTES, 0);
        }
        let count = loop {
            match self.source.read(&mut self.bytes[self.end..self.end + READ_BYTES]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                other => break other?,
            }
        };
        self.end += count;
        self.ended = count == 0;
        Ok(count > 0)
    }

    /// Gives away the consumed bytes in exchange for `spare`, whose memory it reuses.
    pub(super) fn hand_over(&mut self, spare: &mut Vec<u8>) {
        let pending = self.end - self.start;
        if spare.len() < pending {
            spare.resize(pending, 0);
        }
        if pending > self.start {
            // Few records were taken, so it is cheaper to copy them than the rest.
            return spare[..self.start].copy_from_slice(&self.bytes[..self.start]);
        }
        spare[..pending].copy_from_slice(self.pending());
        std::mem::swap(&mut self.bytes, spare);
        (self.start, self.end) = (0, pending);
    }
}
