//! CSV and TSV as spreadsheets save them. A first pass finds each column's type.

mod records;
mod types;

use std::io;

use geoshard_core::Rejection;
use records::{Header, Records};
use types::{Seen, Type};

use super::values::{Column, Value};
use super::{Format, Gathered, Opened, damage, distinct};
use crate::geometry::{GeometrySource, coordinate, unparseable};
use crate::text::{Counted, unpacked_text};
use crate::{Crs, Input, LateNotes, ReadOptions};

const NOT_UTF8: &str = "the text is not UTF-8: give --encoding, such as windows-1252";

struct Csv {
    records: Records,
    header: Header,
    /// The cells that become columns, by index.
    kept: Vec<(usize, Type)>,
}

pub(crate) fn looks_like_header(line: &[u8]) -> bool {
    records::find_header(line, &ReadOptions::default()).is_ok()
}

pub(super) fn open(input: &Input, read: &Counted, notes: &LateNotes) -> io::Result<Opened> {
    let pass = |read: &Counted| {
        let text = unpacked_text(
            read.of(input.open(None).map_err(io::Error::other)?)?,
            input.options().encoding,
        );
        let (records, header) = Records::open(Box::new(text), input.options())?;
        io::Result::Ok(Csv { records, header, kept: Vec::new() })
    };
    let mut first = pass(&Counted::default())?;
    let (mut seen, mut short) = (vec![Seen::default(); first.header.names.len()], None);
    while first.next_row()? {
        let Ok(cells) = first.cells() else {
            first.check_is_no_header(input.options())?;
            continue;
        };
        seen.iter_mut().zip(&cells).for_each(|(seen, cell)| seen.add(cell));
        short = short.or((cells.len() < first.width()).then_some(first.records.line));
    }
    if let Some(line) = short {
        notes.add(format!(
            "In {input}, line {line} has fewer cells than the header. The last ones count as empty."
        ));
    }

    let Header { names, place, delimiter } = &first.header;
    // Degrees have no thousands, but metres do.
    if let GeometrySource::Coordinates(x, y) = *place
        && input.options().crs.as_ref().is_some_and(Crs::is_projected)
        && (seen[x].is_doubtful() || seen[y].is_doubtful())
    {
        return Err(damage(format!(
            "the commas or points in {} may be decimal, or mark thousands: save those columns with no such marks",
            place.spell(names)
        )));
    }
    let habit = match *place {
        GeometrySource::Coordinates(x, y) => {
            seen[x].has_decimal_comma().or(seen[y].has_decimal_comma())
        }
        GeometrySource::Geometry(_) => None,
    };
    let by_others =
        || *delimiter != b',' && seen.iter().any(|seen| seen.has_decimal_comma() == Some(true));
    let decimal_comma = habit.unwrap_or_else(by_others);
    let kept =
        (0..names.len()).filter(|&at| !(names[at].is_empty() && seen[at].is_empty())).map(|at| {
            match *place {
                GeometrySource::Coordinates(x, y) if at == x || at == y => (at, Type::Double),
                GeometrySource::Geometry(own) if at == own => (at, Type::Text),
                _ => (at, seen[at].settle(decimal_comma)),
            }
        });
    let kept = Vec::from_iter(kept);
    for (at, _) in kept.iter().filter(|(_, kind)| *kind == Type::Ambiguous) {
        let name = &names[*at];
        notes.add(format!("In {input}, column {name:?} stays text: its commas or points may be decimal, or mark thousands."));
    }
    let among_kept = |wanted| kept.iter().position(|(at, _)| *at == wanted).unwrap_or_default();
    let place = match *place {
        GeometrySource::Coordinates(x, y) => {
            GeometrySource::Coordinates(among_kept(x), among_kept(y))
        }
        GeometrySource::Geometry(at) => GeometrySource::Geometry(among_kept(at)),
    };
    let names = distinct(kept.iter().map(|(at, _)| names[*at].clone()));
    let columns =
        names.into_iter().zip(kept.iter().map(|(_, kind)| Column::like(&kind.example()))).collect();
    Ok(Opened {
        format: Box::new(Csv { kept, ..pass(read)? }),
        columns,
        place: Some(place),
        declared: None,
    })
}

impl Csv {
    /// Goes past empty rows, and the headers of files that were joined.
    fn next_row(&mut self) -> io::Result<bool> {
        while self.records.advance()? {
            let cells = || self.records.cells.iter().map(<[u8]>::trim_ascii);
            let names = self.header.names.iter().map(String::as_bytes);
            let unmarked =
                |cell: &'_ [u8]| cell.strip_prefix("\u{feff}".as_bytes()).unwrap_or(cell).len();
            let is_header = cells().map(|cell| &cell[cell.len() - unmarked(cell)..]).eq(names);
            if !(is_header || cells().all(<[u8]>::is_empty)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The rows under a header in another order would be put in the wrong places.
    fn check_is_no_header(&self, options: &ReadOptions) -> io::Result<()> {
        let cells = Vec::from_iter(self.records.cells.iter().map(String::from_utf8_lossy));
        match GeometrySource::find(&cells, options) {
            Ok(Some(place)) if place != self.header.place => Err(damage(format!(
                "line {} is a second header, with its columns in another order",
                self.records.line
            ))),
            _ => Ok(()),
        }
    }

    /// The count of columns up to the last that has a name.
    fn width(&self) -> usize {
        self.header.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)
    }

    fn cells<'a>(&'a self) -> Result<Vec<&'a str>, Rejection> {
        let Records { cells, bytes, is_unended, .. } = &self.records;
        let cells = cells.iter().map(|cell| str::from_utf8(cell).map(str::trim));
        let mut cells: Vec<&str> =
            cells.collect::<Result<_, _>>().map_err(|_| unparseable(NOT_UTF8))?;
        let spans_lines = memchr::memchr2(b'\n', b'\r', bytes).is_some();
        let (count, columns) = (cells.len(), self.header.names.len());
        let pieces = |line: &'a [u8]| line.split(|&byte| byte == self.header.delimiter);
        // A cell that only starts with a quote, as "Joe" bar does, is not a quoted one.
        if bytes.contains(&b'"') && pieces(bytes).count() == count {
            let raw = pieces(bytes).map(|piece| str::from_utf8(piece).unwrap_or_default().trim());
            cells
                .iter_mut()
                .zip(raw)
                .filter(|(_, raw)| !raw.ends_with('"'))
                .for_each(|(cell, raw)| *cell = raw);
        }
        let lines =
            || bytes.split(|byte| matches!(byte, b'\n' | b'\r')).filter(|line| !line.is_empty());
        let holds_rows =
            spans_lines && columns > 2 && lines().all(|line| pieces(line).count() == columns);
        let fault = if holds_rows {
            "a quoted cell holds what look like whole rows: a quote is stray, or is not doubled"
                .to_owned()
        } else if (spans_lines || *is_unended) && self.has_open_quote(spans_lines) {
            "a quote is not closed, so the row runs on, or the file is cut short".to_owned()
        } else if cells.iter().skip(columns).any(|cell| !cell.is_empty()) {
            let delimiter = char::from(self.header.delimiter);
            format!(
                "the row has {count} cells, and the header {columns}: put quotes round a cell that holds {delimiter:?}"
            )
        } else if count < self.width() && (*is_unended || spans_lines) {
            format!(
                "the row has {count} cells, and the header {columns}: the file may be cut short"
            )
        } else {
            if let GeometrySource::Coordinates(x, y) = self.header.place {
                for at in [x, y] {
                    coordinate(&self.header.names[at], cells.get(at).unwrap_or(&""))?;
                }
            }
            return Ok(cells);
        };
        Err(unparseable(fault))
    }

    /// A quote inside a cell, as in 5" pipe, opens nothing.
    fn has_open_quote(&self, spans_lines: bool) -> bool {
        let bytes = &self.records.bytes;
        let opens = bytes.starts_with(b"\"")
            || bytes.windows(2).any(|pair| pair == [self.header.delimiter, b'"']);
        (opens || spans_lines) && memchr::memchr_iter(b'"', bytes).count() % 2 == 1
    }
}

impl Format for Csv {
    fn read(&mut self, rows: &mut Gathered) -> io::Result<bool> {
        if !self.next_row()? {
            return Ok(false);
        }
        match self.cells() {
            Ok(cells) => {
                let value = |&(at, kind): &(usize, Type)| {
                    let cell = cells.get(at).copied().unwrap_or_default();
                    match self.header.place {
                        GeometrySource::Coordinates(x, y) if at == x || at == y => {
                            coordinate("", cell).ok().flatten().map_or(Value::Null, Value::Double)
                        }
                        _ => kind.value(cell),
                    }
                };
                rows.add(self.kept.iter().map(value), None);
            }
            Err(fault) => rows.add([], Some(fault)),
        }
        rows.bytes += self.records.bytes.len();
        rows.lines.push((self.records.line, self.records.bytes.clone()));
        Ok(true)
    }
}
