//! Finds where each GeoJSON record starts and ends. Parsing is left to the threads that use them.
//!
//! No layout is guessed up front. A line that looks like a whole object is a record. Anything else
//! is followed bracket by bracket, and a broken record ends early so that it takes no others along.

mod buffer;
mod collection;
mod extent;

use std::io::{self, Read};

use buffer::Buffer;
use collection::Collection;
pub(crate) use collection::closing_crs;
use extent::{Event, Extent};
use geoshard_core::limits::{MAX_DEPTH, MAX_RECORD_BYTES};
use geoshard_core::{Rejection, RejectionKind};
use memchr::{memchr3, memmem};

use crate::batch::{Entry, Fault};
use crate::formats::csv::looks_like_header;
use crate::{Batch, Place, ReadError, other_formats};

/// The separator of RFC 8142.
const RS: u8 = 0x1e;

/// Files that are joined with `cat` bring their marks along.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Setting up a search costs as much as searching a short line.
const SEARCHED_AHEAD: usize = 4096;

const KEPT_OF_OVERSIZE: usize = 64 << 10;

/// Why a step did not finish.
pub(crate) enum Stop {
    /// It needs more input, and the batch should be handed over first. It will start again.
    Pause,
    Io(io::Error),
    Damaged(String),
}

impl Stop {
    pub(crate) fn in_input(self, name: &str) -> ReadError {
        match self {
            Self::Io(cause) => ReadError::io(name, cause),
            Self::Damaged(reason) => ReadError::damaged(name, reason),
            Self::Pause => ReadError::io(name, io::ErrorKind::WouldBlock.into()),
        }
    }
}

pub(crate) struct Framer {
    buffer: Buffer,
    entries: Vec<Entry>,
    collection: Option<Collection>,
    /// A `crs` that stands after the features, at the very end of the file.
    closing_crs: Option<Box<Fault>>,
    at_start: bool,
    /// Whether records are separated by RS, so that a broken one ends at the next.
    sequence: bool,
    features_key: memmem::Finder<'static>,
    /// An error that waits for the records before it to be handed over.
    failure: Option<Stop>,
    record_limit: usize,
}

impl Framer {
    pub(crate) fn new(source: Box<dyn Read + Send>) -> Self {
        Self {
            buffer: Buffer::new(source),
            entries: Vec::new(),
            collection: None,
            closing_crs: None,
            at_start: true,
            sequence: false,
            features_key: memmem::Finder::new(b"\"features\""),
            failure: None,
            record_limit: MAX_RECORD_BYTES,
        }
    }

    pub(crate) fn expect_closing_crs(&mut self, fault: Option<Box<Fault>>) {
        self.closing_crs = fault;
    }

    /// Leaves `batch` empty only at the end of the input.
    pub(crate) fn read_batch(
        &mut self,
        batch: &mut Batch,
        most_records: usize,
    ) -> Result<(), Stop> {
        batch.entries.clear();
        while self.failure.is_none() && self.entries.len() < most_records {
            let step = match self.collection {
                Some(_) => self.step_in_collection(),
                None => self.step(most_records),
            };
            match step {
                Ok(true) => {}
                Ok(false) | Err(Stop::Pause) => break,
                Err(failure) => self.failure = Some(failure),
            }
        }
        if self.entries.is_empty() {
            return self.failure.take().map_or(Ok(()), Err);
        }
        std::mem::swap(&mut self.entries, &mut batch.entries);
        self.buffer.hand_over(&mut batch.bytes);
        Ok(())
    }

    /// Reads more, unless records are waiting. Returns false at the end of the input.
    fn more(&mut self) -> Result<bool, Stop> {
        if self.buffer.ended() {
            return Ok(false);
        }
        if !self.entries.is_empty() {
            return Err(Stop::Pause);
        }
        self.buffer.fill().map_err(Stop::Io)
    }

    /// Drops leading bytes that are `skipped`, and gives the first that is not.
    fn skip(&mut self, skipped: impl Fn(u8) -> bool) -> Result<Option<u8>, Stop> {
        loop {
            let length = self.buffer.pending().iter().take_while(|&&byte| skipped(byte)).count();
            self.sequence |= self.buffer.pending()[..length].contains(&RS);
            self.buffer.consume(length);
            match self.buffer.pending().first().copied() {
                Some(byte) => return Ok(Some(byte)),
                None if self.more()? => {}
                None => return Ok(None),
            }
        }
    }

    /// The offset of the first byte from `from` on that is `wanted`, or else of the end.
    fn look_for(&mut self, mut from: usize, wanted: impl Fn(u8) -> bool) -> Result<usize, Stop> {
        loop {
            let pending = self.buffer.pending();
            if let Some(found) = pending[from..].iter().position(|&byte| wanted(byte)) {
                return Ok(from + found);
            }
            from = pending.len();
            if from > self.record_limit || !self.more()? {
                return Ok(from);
            }
        }
    }

    /// Takes one or more records outside any collection. Returns false at the end of the input.
    fn step(&mut self, most_records: usize) -> Result<bool, Stop> {
        let Some(first) = self.skip(|byte| byte.is_ascii_whitespace() || byte == RS)? else {
            return Ok(false);
        };
        if !self.at_start && self.take_plain_lines(most_records) {
            return Ok(true);
        }
        while first == BYTE_ORDER_MARK[0] && self.buffer.pending().len() < 3 && self.more()? {}
        if self.buffer.pending().starts_with(BYTE_ORDER_MARK) {
            self.buffer.consume(BYTE_ORDER_MARK.len());
            return Ok(true);
        }
        // A first read gives only the few bytes that were tested for compression.
        while self.at_start && self.buffer.pending().len() < 8 && self.more()? {}
        if let Some(reason) = self.at_start.then(|| other_format(self.buffer.pending())).flatten() {
            return Err(Stop::Damaged(reason));
        }
        match first {
            b'{' => self.take_object()?,
            b'[' if self.at_start && self.open_array()? => {}
            _ => self.take_line()?,
        }
        self.at_start = false;
        Ok(true)
    }

    /// The fast path: whole lines that start with `{`, end with `}` and hold no collection.
    fn take_plain_lines(&mut self, most_records: usize) -> bool {
        let (origin, before) = (self.buffer.offset(), self.entries.len());
        let pending = self.buffer.pending();
        // No line that ends by `searched` has the key.
        let (mut start, mut line, mut searched) = (0, self.buffer.line(), 0);
        while self.entries.len() < most_records {
            let first = start + usize::from(pending.get(start) == Some(&RS));
            let Some(end) = line_end(pending, first) else { break };
            let ending = match pending[end..] {
                [b'\n', ..] => 1,
                [b'\r', b'\n', ..] => 2,
                _ => break,
            };
            let text = &pending[first..end];
            if end > searched {
                let ahead = &pending[first..pending.len().min(end + SEARCHED_AHEAD)];
                searched = first + self.features_key.find(ahead).unwrap_or(ahead.len());
            }
            if !looks_whole(text) || end > searched || text.len() > self.record_limit {
                break;
            }
            self.sequence |= first > start;
            let place = Place { line: Some(line), ..Place::default() };
            self.entries.push(Entry { span: origin + first..origin + end, place, fault: None });
            (start, line) = (end + ending, line + 1);
        }
        self.buffer.consume_lines(start, line);
        self.entries.len() > before
    }

    /// The fast path, for a line whose end had not been read yet.
    fn take_long_plain_line(&mut self) -> Result<bool, Stop> {
        let mut seen = 0;
        loop {
            let pending = self.buffer.pending();
            let end = line_end(pending, seen);
            let unseen =
                seen.saturating_sub(self.features_key.needle().len())..end.unwrap_or(pending.len());
            if unseen.end > self.record_limit || self.features_key.find(&pending[unseen]).is_some()
            {
                return Ok(false);
            }
            if let Some(end) = end {
                let is_plain = looks_whole(&pending[..end]);
                if is_plain {
                    self.emit(end, None);
                }
                return Ok(is_plain);
            }
            seen = pending.len();
            if !self.more()? {
                return Ok(false);
            }
        }
    }

    /// Takes an object that may span lines, or opens the collection that it is.
    fn take_object(&mut self) -> Result<(), Stop> {
        if !self.at_start && self.take_long_plain_line()? {
            return Ok(());
        }
        let (mut extent, mut at) = (Extent::new(MAX_DEPTH * 2), 0);
        let mut first_line_seen = self.at_start;
        loop {
            let pending = self.buffer.pending();
            // Stop at the first line's end, to judge that line as the fast path would.
            let line_end = if first_line_seen { None } else { line_end(pending, at) };
            let event = extent.feed(&pending[..line_end.unwrap_or(pending.len())], &mut at);
            match event {
                Some(Event::Complete) => return self.take_through_line_end(at),
                Some(Event::Broken) => return self.take_broken(),
                Some(Event::ArrayMember) if self.open_collection(at, extent)? => return Ok(()),
                Some(Event::ArrayMember) => {}
                None if line_end.is_some() => {
                    let line = &self.buffer.pending()[..at];
                    if looks_whole(line) && self.features_key.find(line).is_none() {
                        return self.take_line();
                    }
                    first_line_seen = true;
                }
                None if at > self.record_limit => return self.take_oversize(extent, at),
                None if self.more()? => {}
                None => return self.take_broken(),
            }
        }
    }

    /// Whatever follows a record on its last line is part of it, and the parser says what is wrong.
    fn take_through_line_end(&mut self, from: usize) -> Result<(), Stop> {
        let end = self.look_for(from, ends_line)?;
        if end <= self.record_limit {
            self.emit(end, None);
            return Ok(());
        }
        self.take_oversize(Extent::to_line_end(), from)
    }

    fn take_line(&mut self) -> Result<(), Stop> {
        self.take_through_line_end(0)
    }

    /// A broken record is its first line. One that is plainly laid out over several lines runs to
    /// the next separator, or to the next `{` in the first column.
    fn take_broken(&mut self) -> Result<(), Stop> {
        let mut end = self.look_for(0, ends_line)?;
        let line = &self.buffer.pending()[..end];
        let laid_out = line.trim_ascii() == b"{" || (self.sequence && !looks_whole(line));
        while laid_out && end < self.buffer.pending().len() {
            let next = self.look_for(end, |byte| !matches!(byte, b'\n' | b'\r'))?;
            if matches!(self.buffer.pending().get(next), None | Some(&(b'{' | RS))) {
                break;
            }
            end = self.look_for(next, ends_line)?;
        }
        self.take_through_line_end(end)
    }

    /// Rejects a record that is past the size limit, and passes over it without holding it.
    fn take_oversize(&mut self, mut extent: Extent, mut at: usize) -> Result<(), Stop> {
        if !self.entries.is_empty() {
            return Err(Stop::Pause);
        }
        let place = self.next_place();
        let head = self.buffer.pending()[..KEPT_OF_OVERSIZE.min(self.record_limit)].to_vec();
        loop {
            match extent.feed(self.buffer.pending(), &mut at) {
                Some(Event::ArrayMember) => continue,
                Some(_) => break,
                None => self.buffer.consume(std::mem::take(&mut at)),
            }
            if !self.more()? {
                break;
            }
        }
        self.buffer.consume(at);
        let reason = format!("the record is over the limit of {} MiB", self.record_limit >> 20);
        let fault = Fault {
            rejection: Rejection::new(RejectionKind::Limit, reason),
            head: Some(head),
            crs: None,
        };
        self.entries.push(Entry { span: 0..0, place, fault: Some(Box::new(fault)) });
        Ok(())
    }

    /// Makes a record of the next `length` bytes.
    fn emit(&mut self, length: usize, fault: Option<Box<Fault>>) {
        let start = self.buffer.offset();
        let span = start..start + self.buffer.pending()[..length].trim_ascii_end().len();
        let place = self.next_place();
        self.entries.push(Entry { span, place, fault });
        self.buffer.consume(length);
    }

    fn next_place(&mut self) -> Place {
        Place {
            line: Some(self.buffer.line()),
            feature: self.collection.as_mut().map(Collection::count_feature),
            ..Place::default()
        }
    }
}

/// Why an input that starts so is no JSON at all. One error serves better than a rejection for each line.
fn other_format(start: &[u8]) -> Option<String> {
    let line = &start[..line_end(start, 0).unwrap_or(start.len())];
    other_formats::by_content(start).or_else(|| {
        Some(match line {
            [b'{' | b'[', ..] => return None,
            _ if line.iter().take(16).any(|&byte| byte < b'\t') => {
                "this is not JSON text, nor any format that geoshard knows: give `encoding=` if it is text"
            }
            _ if !line.contains(&b'{') && looks_like_header(line) => "it looks like CSV: give `input_format=csv`",
            _ => return None,
        }.to_owned())
    })
}

fn ends_line(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r' | RS)
}

fn line_end(bytes: &[u8], from: usize) -> Option<usize> {
    memchr3(b'\n', b'\r', RS, &bytes[from..]).map(|length| from + length)
}

fn looks_whole(line: &[u8]) -> bool {
    line.starts_with(b"{") && line.trim_ascii_end().ends_with(b"}")
}

#[cfg(test)]
mod tests;
