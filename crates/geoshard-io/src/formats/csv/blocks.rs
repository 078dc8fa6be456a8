//! Cuts a delimited file into blocks of whole rows, which threads can parse apart.

use std::io::{self, Read};

use geoshard_core::limits::MAX_RECORD_BYTES;
use memchr::{memchr, memchr_iter, memrchr2};

use super::header::{HEAD_BYTES, Header, find_header};
use super::quotes::RowEnd;
use crate::ReadOptions;
use crate::formats::damage;

/// Small enough that a block stays in a core's cache from reading to parsing.
const BLOCK_BYTES: usize = 192 << 10;

pub(crate) struct Blocks {
    source: Box<dyn Read + Send>,
    /// The start of a row whose end has not been read.
    pending: Vec<u8>,
    header: Header,
    next_line: u64,
    pub(super) block_bytes: usize,
}

impl Blocks {
    /// Reads up to and with the header.
    pub(super) fn open(
        mut source: Box<dyn Read + Send>,
        options: &ReadOptions,
    ) -> io::Result<(Self, Header)> {
        let mut head = Vec::new();
        source.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let (start, header) = find_header(&head, options).map_err(damage)?;
        let length = header.row_end(&head[start..], true).map_or(0, RowEnd::length);
        let rest = head.split_off(start + length);
        let (source, next_line) = (Box::new(io::Cursor::new(rest).chain(source)), 1 + lines(&head));
        let blocks = Self {
            source,
            pending: Vec::new(),
            header: header.clone(),
            next_line,
            block_bytes: BLOCK_BYTES,
        };
        Ok((blocks, header))
    }

    /// Makes `block` the next one, and gives the line that it starts on. From the end on it gives `None`.
    pub(crate) fn read(&mut self, block: &mut Vec<u8>) -> io::Result<Option<u64>> {
        block.clear();
        block.append(&mut self.pending);
        let end = loop {
            if block.len() > MAX_RECORD_BYTES {
                let limit = MAX_RECORD_BYTES >> 20;
                return Err(damage(format!(
                    "a row is over the limit of {limit} MiB, or has a quote that is never closed"
                )));
            }
            // Doubling keeps the searches through one long row linear.
            let wanted = block.len().min(MAX_RECORD_BYTES - block.len()).max(self.block_bytes);
            block.reserve(wanted);
            if self.source.by_ref().take(wanted as u64).read_to_end(block)? == 0 {
                break block.len();
            }
            // A CR at the very end may be half of a CRLF.
            let rows = block.strip_suffix(b"\r").unwrap_or(block);
            match self.whole_rows(rows) {
                0 => {}
                length => break length,
            }
        };
        self.pending.extend(block.drain(end..));
        let line = self.next_line;
        self.next_line += lines(block);
        Ok((end > 0).then_some(line))
    }

    /// How many of these bytes are rows that no later byte can change.
    fn whole_rows(&self, rows: &[u8]) -> usize {
        let mut start = 0;
        loop {
            let quote = memchr(b'"', &rows[start..]).map(|at| start + at);
            start += memrchr2(b'\n', b'\r', &rows[start..quote.unwrap_or(rows.len())])
                .map_or(0, |last| last + 1);
            match quote.and_then(|_| self.header.row_end(&rows[start..], false)) {
                Some(end) => start += end.length(),
                None => return start,
            }
        }
    }
}

/// LF, CRLF and CR each end a line.
pub(super) fn lines(bytes: &[u8]) -> u64 {
    let lone_returns = match memchr(b'\r', bytes) {
        Some(_) => memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n')).count(),
        None => 0,
    };
    (memchr_iter(b'\n', bytes).count() + lone_returns) as u64
}
