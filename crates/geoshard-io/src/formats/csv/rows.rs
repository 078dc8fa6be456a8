//! The rows of a block, each with its cells or with what is wrong with it.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use csv_core::{ReadFieldResult, ReaderBuilder};
use geoshard_core::Rejection;

use super::NOT_UTF8;
use super::blocks::lines;
use super::header::Header;
use super::quotes::{RowEnd, cells_of_line};
use super::splitter::Splitter;
use crate::ReadOptions;
use crate::formats::damage;
use crate::geometry::{GeometrySource, coordinate, unparseable};

pub(super) struct Row<'a> {
    /// The line that it starts on.
    pub(super) line: u64,
    /// Where it is in its block, without its line break.
    pub(super) span: Range<usize>,
    /// They are trimmed, and may be fewer than the header's. A row with a fault has none.
    pub(super) cells: &'a [&'a str],
    /// Its x and y, where the header has such columns.
    pub(super) coordinates: [Option<f64>; 2],
    pub(super) fault: Option<Rejection>,
    pub(super) has_stray_quote: bool,
}

/// A row as the CSV parser gives it.
struct RawRow<'a> {
    header: &'a Header,
    cells: Vec<&'a [u8]>,
    /// As it was written.
    bytes: &'a [u8],
    /// Whether the input ends without a line break after it.
    is_unended: bool,
    has_stray_quote: bool,
}

/// The plain path, which takes any row.
struct Parser {
    reader: csv_core::Reader,
    unescaped: Vec<u8>,
}

impl Header {
    /// Goes past empty rows, and the headers of files that were joined.
    #[inline]
    pub(super) fn for_each_row(
        &self,
        block: &[u8],
        line: u64,
        options: &ReadOptions,
        visit: impl FnMut(Row<'_>),
    ) -> io::Result<()> {
        let text = simdutf8::basic::from_utf8(block).ok();
        let splitter = text.map(|text| Splitter::new(text, self.delimiter));
        self.for_each_row_with(splitter, block, line, options, visit)
    }

    /// With no `splitter`, every row takes the plain path.
    #[inline]
    pub(super) fn for_each_row_with(
        &self,
        mut splitter: Option<Splitter<'_>>,
        block: &[u8],
        mut line: u64,
        options: &ReadOptions,
        mut visit: impl FnMut(Row<'_>),
    ) -> io::Result<()> {
        let (mut parser, mut cells, mut at) = (None, Vec::new(), 0);
        while let Some(&byte) = block.get(at) {
            if is_break(&byte) {
                line += u64::from(byte == b'\r' || at == 0 || block[at - 1] != b'\r');
                at += 1;
            } else if let Some(end) = splitter.as_mut().and_then(|rows| rows.split(at, &mut cells))
                && self.is_ordinary(&cells)
                && let Ok(coordinates) = self.coordinates(&cells)
            {
                visit(Row {
                    line,
                    span: at..end,
                    cells: &cells,
                    coordinates,
                    fault: None,
                    has_stray_quote: false,
                });
                at = end;
            } else {
                let parser = parser.get_or_insert_with(|| Parser::new(self.delimiter));
                let raw = parser.read(&block[at..], self);
                let span = at..at + raw.bytes.len();
                at = span.end;
                if !raw.is_skipped() {
                    let (cells, coordinates, fault) = match raw.cells() {
                        Ok((cells, coordinates)) => (cells, coordinates, None),
                        Err(fault) => {
                            raw.check_is_no_header(line, options)?;
                            (Vec::new(), [None; 2], Some(fault))
                        }
                    };
                    let has_stray_quote = raw.has_stray_quote && fault.is_none();
                    visit(Row { line, span, cells: &cells, coordinates, fault, has_stray_quote });
                }
                line += lines(raw.bytes);
            }
        }
        Ok(())
    }

    /// Whether a row has every cell, and one that shows it to be neither empty nor a header.
    #[inline]
    fn is_ordinary(&self, cells: &[&str]) -> bool {
        let (GeometrySource::Coordinates(at, _) | GeometrySource::Geometry(at)) = self.source;
        cells.len() == self.names.len()
            && !cells[at].is_empty()
            && cells[at].as_bytes().last() != self.names[at].as_bytes().last()
    }

    #[inline]
    pub(super) fn coordinates(&self, cells: &[&str]) -> Result<[Option<f64>; 2], Rejection> {
        let GeometrySource::Coordinates(x, y) = self.source else { return Ok([None; 2]) };
        let number = |at: usize| coordinate(&self.names[at], cells.get(at).unwrap_or(&""));
        Ok([number(x)?, number(y)?])
    }
}

impl Parser {
    fn new(delimiter: u8) -> Self {
        let mut reader = ReaderBuilder::new().delimiter(delimiter).build();
        // It would drop a byte order mark from the first row that it is given, which may be any row.
        reader.read_field(b"\n", &mut [0]);
        Self { reader, unescaped: Vec::new() }
    }

    /// The row that `rows` start with.
    fn read<'a>(&'a mut self, rows: &'a [u8], header: &'a Header) -> RawRow<'a> {
        let end = header.row_end(rows, true).unwrap_or(RowEnd::Whole(rows.len()));
        let (bytes, has_stray_quote) = (&rows[..end.length()], matches!(end, RowEnd::Stray(_)));
        let ends = match has_stray_quote {
            true => self.take_cells(cells_of_line(bytes, header.delimiter)),
            false => self.parse(rows),
        };
        let cells = ends.windows(2).map(|ends| &self.unescaped[ends[0]..ends[1]]).collect();
        RawRow { header, cells, bytes, is_unended: bytes.len() == rows.len(), has_stray_quote }
    }

    /// Gives where each cell starts, and where the last one ends.
    fn take_cells(&mut self, cells: Vec<Cow<'_, [u8]>>) -> Vec<usize> {
        self.unescaped = cells.concat();
        let ends =
            cells.iter().scan(0, |end, cell| Some(*end + cell.len()).inspect(|new| *end = *new));
        [0].into_iter().chain(ends).collect()
    }

    /// As [`take_cells`](Self::take_cells), for the row that `rows` start with.
    fn parse(&mut self, rows: &[u8]) -> Vec<usize> {
        let (mut read, mut written, mut ends) = (0, 0, vec![0]);
        loop {
            if written == self.unescaped.len() {
                self.unescaped.resize(2 * written + 256, 0);
            }
            let (result, more_read, more_written) =
                self.reader.read_field(&rows[read..], &mut self.unescaped[written..]);
            (read, written) = (read + more_read, written + more_written);
            if matches!(result, ReadFieldResult::Field { .. }) {
                ends.push(written);
            }
            if matches!(result, ReadFieldResult::Field { record_end: true } | ReadFieldResult::End)
            {
                return ends;
            }
        }
    }
}

impl<'a> RawRow<'a> {
    fn is_skipped(&self) -> bool {
        let cells = || self.cells.iter().map(|cell| cell.trim_ascii());
        let unmarked = cells().map(|cell| cell.strip_prefix("\u{feff}".as_bytes()).unwrap_or(cell));
        unmarked.eq(self.header.names.iter().map(String::as_bytes)) || cells().all(<[u8]>::is_empty)
    }

    /// The rows under a header in another order would have their values in the wrong columns.
    fn check_is_no_header(&self, line: u64, options: &ReadOptions) -> io::Result<()> {
        let cells = Vec::from_iter(self.cells.iter().map(|cell| String::from_utf8_lossy(cell)));
        match GeometrySource::find(&cells, options) {
            Ok(Some(source)) if source != self.header.source => Err(damage(format!(
                "line {line} is a second header, with its columns in another order"
            ))),
            _ => Ok(()),
        }
    }

    fn cells(&self) -> Result<(Vec<&'a str>, [Option<f64>; 2]), Rejection> {
        let Self { header, bytes, is_unended, has_stray_quote, .. } = *self;
        let cells = self.cells.iter().map(|cell| str::from_utf8(cell).map(str::trim));
        let mut cells: Vec<&str> =
            cells.collect::<Result<_, _>>().map_err(|_| unparseable(NOT_UTF8))?;
        let spans_lines = memchr::memchr2(b'\n', b'\r', bytes).is_some();
        let (count, columns) = (cells.len(), header.names.len());
        let pieces = |line: &'a [u8]| line.split(|&byte| byte == header.delimiter);
        // A cell that only starts with a quote, as "Joe" bar does, is not a quoted one.
        if !has_stray_quote && bytes.contains(&b'"') && pieces(bytes).count() == count {
            let raw = pieces(bytes).map(|piece| str::from_utf8(piece).unwrap_or_default().trim());
            cells
                .iter_mut()
                .zip(raw)
                .filter(|(_, raw)| !raw.ends_with('"'))
                .for_each(|(cell, raw)| *cell = raw);
        }
        let is_cut = count < header.width() || (is_unended && cells[count - 1].starts_with('"'));
        let fault = if has_stray_quote && (is_cut || header.coordinates(&cells).is_err()) {
            "a quote is not closed, or the file is cut short".to_owned()
        } else if cells.iter().skip(columns).any(|cell| !cell.is_empty()) {
            let delimiter = char::from(header.delimiter);
            format!(
                "the row has {count} cells, and the header {columns}: put quotes round a cell that holds {delimiter:?}"
            )
        } else if count < header.width() && (is_unended || spans_lines) {
            format!(
                "the row has {count} cells, and the header {columns}: the file may be cut short"
            )
        } else {
            return header.coordinates(&cells).map(|coordinates| (cells, coordinates));
        };
        Err(unparseable(fault))
    }
}

fn is_break(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}
