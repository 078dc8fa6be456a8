//! Cuts a delimited file into blocks of whole rows, which threads can parse apart.

use std::io::{self, Read};
use std::ops::Range;

use geoshard_core::limits::MAX_RECORD_BYTES;
use memchr::{memchr, memchr_iter, memchr2, memrchr2};

use super::header::{HEAD_BYTES, Header, find_header};
use crate::ReadOptions;
use crate::formats::damage;

/// Small enough that a block stays in a core's cache from reading to parsing.
const BLOCK_BYTES: usize = 192 << 10;

pub(crate) struct Blocks {
    source: Box<dyn Read + Send>,
    /// The start of a row whose end has not been read.
    pending: Vec<u8>,
    delimiter: u8,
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
        let (rows, delimiter) = (&head[start..], header.delimiter);
        let length = unquoted(rows, delimiter)
            .into_iter()
            .find_map(|span| Some(span.start + memchr2(b'\n', b'\r', &rows[span])?));
        let rest = head.split_off(start + length.unwrap_or(rows.len()));
        let (source, next_line) = (Box::new(io::Cursor::new(rest).chain(source)), 1 + lines(&head));
        let blocks =
            Self { source, pending: Vec::new(), delimiter, next_line, block_bytes: BLOCK_BYTES };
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
            let mut spans = unquoted(rows, self.delimiter).into_iter().rev();
            let last =
                spans.find_map(|span| Some(span.start + memrchr2(b'\n', b'\r', &rows[span])?));
            if let Some(last) = last {
                break last + 1;
            }
        };
        self.pending.extend(block.drain(end..));
        let line = self.next_line;
        self.next_line += lines(block);
        Ok((end > 0).then_some(line))
    }
}

/// The spans outside quoted cells, of bytes that start with a row. A quote opens only at a cell's start.
fn unquoted(rows: &[u8], delimiter: u8) -> Vec<Range<usize>> {
    let (mut spans, mut start, mut is_quoted) = (Vec::new(), 0, false);
    for at in memchr_iter(b'"', rows) {
        // A quote right after a closing one makes a doubled quote, and the cell goes on.
        let opens = || at == start || [delimiter, b'\n', b'\r'].contains(&rows[at - 1]);
        if is_quoted {
            (start, is_quoted) = (at + 1, false);
        } else if opens() {
            spans.push(start..at);
            is_quoted = true;
        }
    }
    spans.extend((!is_quoted).then_some(start..rows.len()));
    spans
}

/// LF, CRLF and CR each end a line.
pub(super) fn lines(bytes: &[u8]) -> u64 {
    let lone_returns = match memchr(b'\r', bytes) {
        Some(_) => memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n')).count(),
        None => 0,
    };
    (memchr_iter(b'\n', bytes).count() + lone_returns) as u64
}
