//! The rows of a delimited file, each with its line and its bytes, and the search for its header.

use std::io::{self, Cursor, Read};

use csv::{ByteRecord, ReaderBuilder};
use geoshard_core::limits::MAX_RECORD_BYTES;

use crate::ReadOptions;
use crate::formats::damage;
use crate::geometry::GeometrySource;

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
const MOST_COLUMNS: usize = 4096;
/// The header must start and end within these.
const MOST_TITLE_LINES: usize = 100;
const HEAD_BYTES: u64 = 1 << 20;

pub(super) struct Header {
    pub(super) names: Vec<String>,
    pub(super) place: GeometrySource,
    pub(super) delimiter: u8,
}

pub(super) struct Records {
    reader: csv::Reader<Recorder>,
    pub(super) cells: ByteRecord,
    /// The row as it was written, and the line that it starts on.
    pub(super) bytes: Vec<u8>,
    pub(super) line: u64,
    /// Whether the input ends without a line break after this row.
    pub(super) is_unended: bool,
    next_line: u64,
    after_return: bool,
}

/// Keeps what has been read, from the start of the row that is being parsed.
struct Recorder {
    source: Box<dyn Read + Send>,
    kept: Vec<u8>,
    start: usize,
}

impl Read for Recorder {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.kept.drain(..std::mem::take(&mut self.start));
        if self.kept.len() > MAX_RECORD_BYTES {
            let limit = MAX_RECORD_BYTES >> 20;
            return Err(damage(format!(
                "a row is over the limit of {limit} MiB, or has a quote that is never closed"
            )));
        }
        let count = self.source.read(into)?;
        self.kept.extend_from_slice(&into[..count]);
        Ok(count)
    }
}

fn builder(delimiter: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    builder
}

/// The header is the first line that has columns which place a row, under any delimiter.
pub(super) fn find_header(head: &[u8], options: &ReadOptions) -> Result<(usize, Header), String> {
    let breaks = memchr::memchr2_iter(b'\n', b'\r', head).map(|at| at + 1);
    let starts = [0]
        .into_iter()
        .chain(breaks)
        .filter(|&at| !matches!(head.get(at), None | Some(b'\n' | b'\r')));
    let mut widest = Vec::new();
    for start in starts.take(MOST_TITLE_LINES) {
        for delimiter in DELIMITERS {
            let cells = builder(delimiter).from_reader(&head[start..]).into_byte_records().next();
            let cells = cells.and_then(Result::ok).unwrap_or_default();
            let names = Vec::from_iter(
                cells.iter().map(|cell| String::from_utf8_lossy(cell).trim().to_owned()),
            );
            if names.len() > MOST_COLUMNS {
                return Err(format!("it is over the limit of {MOST_COLUMNS} columns"));
            }
            // Under the wrong delimiter, a whole line is one name.
            let is_split =
                names.len() > 1 || !names.concat().bytes().any(|byte| DELIMITERS.contains(&byte));
            match GeometrySource::find(&names, options)?.filter(|_| is_split) {
                Some(_) if cells.iter().any(|cell| str::from_utf8(cell).is_err()) => {
                    return Err(super::NOT_UTF8.to_owned());
                }
                Some(place) => return Ok((start, Header { names, place, delimiter })),
                None if names.len() > widest.len().max(1) || widest.is_empty() => widest = names,
                None => {}
            }
        }
    }
    Err(match head {
        _ if widest.is_empty() => "it is empty, with not even a header".to_owned(),
        _ if head.iter().take(1024).any(|&byte| byte == 0) => {
            "it is not text in UTF-8: save a spreadsheet as CSV, or give --encoding".to_owned()
        }
        _ => GeometrySource::missing(&widest, options),
    })
}

impl Records {
    /// Reads up to and with the header.
    pub(super) fn open(
        mut source: Box<dyn Read + Send>,
        options: &ReadOptions,
    ) -> io::Result<(Self, Header)> {
        let mut head = Vec::new();
        source.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let (start, header) = find_header(&head, options).map_err(damage)?;
        let source = Box::new(Cursor::new(head.split_off(start)).chain(source));
        let mut records = Self {
            reader: builder(header.delimiter).from_reader(Recorder {
                source,
                kept: Vec::new(),
                start: 0,
            }),
            cells: ByteRecord::new(),
            bytes: Vec::new(),
            line: 0,
            is_unended: false,
            next_line: 1,
            after_return: false,
        };
        records.count_lines(&head);
        records.advance()?;
        Ok((records, header))
    }

    /// Returns false at the end.
    pub(super) fn advance(&mut self) -> io::Result<bool> {
        let before = self.reader.position().byte();
        let found = self.reader.read_byte_record(&mut self.cells).map_err(|error| {
            match error.into_kind() {
                csv::ErrorKind::Io(error) => error,
                other => damage(format!("{other:?}")),
            }
        })?;
        let length = (self.reader.position().byte() - before) as usize;
        let recorder = self.reader.get_mut();
        let mut bytes = std::mem::take(&mut self.bytes);
        bytes.clear();
        bytes.extend_from_slice(&recorder.kept[recorder.start..][..length]);
        recorder.start += length;

        let is_break = |byte: &u8| matches!(byte, b'\n' | b'\r');
        let first = bytes.iter().take_while(|byte| is_break(byte)).count();
        self.count_lines(&bytes[..first]);
        self.line = self.next_line;
        self.count_lines(&bytes[first..]);
        self.is_unended = !bytes.last().is_some_and(is_break);
        bytes.drain(..first);
        while bytes.pop_if(|last| is_break(last)).is_some() {}
        self.bytes = bytes;
        Ok(found)
    }

    /// LF, CRLF and CR each end a line.
    fn count_lines(&mut self, bytes: &[u8]) {
        for at in memchr::memchr2_iter(b'\n', b'\r', bytes) {
            let after_return = if at == 0 { self.after_return } else { bytes[at - 1] == b'\r' };
            self.next_line += u64::from(bytes[at] == b'\r' || !after_return);
        }
        self.after_return = bytes.last().map_or(self.after_return, |&last| last == b'\r');
    }
}
