//! Where a row with quotes ends. A quoted cell may span lines, but a stray quote must not swallow the rows after it.

use std::borrow::Cow;

use memchr::memchr3_iter;

use super::header::Header;
use crate::geometry::{GeometrySource, is_position};

/// A row's length without its line break.
#[derive(Clone, Copy)]
pub(super) enum RowEnd {
    Whole(usize),
    /// One of its quotes opens no quoted cell, so the row is its first line.
    Stray(usize),
}

impl RowEnd {
    pub(super) fn length(self) -> usize {
        let (Self::Whole(length) | Self::Stray(length)) = self;
        length
    }
}

impl Header {
    /// Of the row that `rows` start with. It is `None` if that depends on later bytes, of which `is_all` says that
    /// there are none.
    ///
    /// A quote is stray if it is not closed at the end of a cell, or if the lines that it spans are rows themselves.
    pub(super) fn row_end(&self, rows: &[u8], is_all: bool) -> Option<RowEnd> {
        let (mut is_quoted, mut after_closing, mut opening) = (false, 0, 0);
        let (mut first_break, mut line_start) = (None, 0);
        for at in memchr3_iter(b'"', b'\n', b'\r', rows).chain(is_all.then_some(rows.len())) {
            match (rows.get(at) == Some(&b'"'), is_quoted, first_break) {
                (true, true, _) => {
                    (is_quoted, after_closing) = (false, at + 1);
                    let next = rows[at + 1..].iter().find(|byte| **byte != b' ');
                    if opening < line_start
                        && next.is_some_and(|next| {
                            ![self.delimiter, b'"', b'\n', b'\r'].contains(next)
                        })
                    {
                        return first_break.map(RowEnd::Stray);
                    }
                }
                // Right after a closing quote it makes a doubled one, and the cell goes on.
                (true, false, _) if at == after_closing => is_quoted = true,
                (true, false, _) => (is_quoted, opening) = (rows[at - 1] == self.delimiter, at),
                // Only between tabs and bars are quotes so rare that two lines outweigh a pair of them.
                (false, false, Some(first)) if b"\t|".contains(&self.delimiter) => {
                    let ends =
                        [&rows[..first], &rows[line_start..at]].map(|line| self.has_position(line));
                    let are_rows = matches!(ends, [Some(true), Some(_)] | [Some(_), Some(true)]);
                    return Some(if are_rows { RowEnd::Stray(first) } else { RowEnd::Whole(at) });
                }
                (false, false, _) => return Some(RowEnd::Whole(at)),
                (false, true, Some(first))
                    if self.has_position(&rows[line_start..at]) == Some(true)
                        && self.is_spaced(&rows[line_start..at])
                            <= self.is_spaced(&rows[..first]) =>
                {
                    return Some(RowEnd::Stray(first));
                }
                (false, true, _) => (first_break, line_start) = (first_break.or(Some(at)), at + 1),
            }
        }
        first_break.filter(|_| is_all).map(RowEnd::Stray)
    }

    /// Whether a space follows each delimiter, as in prose.
    fn is_spaced(&self, line: &[u8]) -> bool {
        line.split(|&byte| byte == self.delimiter).skip(1).all(|cell| cell.starts_with(b" "))
    }

    /// `None` if the line could be no row of its own.
    fn has_position(&self, line: &[u8]) -> Option<bool> {
        let cells = Some(cells_of_line(line, self.delimiter))
            .filter(|cells| cells.len() == self.names.len())?;
        let texts =
            Vec::from_iter(cells.iter().map(|cell| str::from_utf8(cell).unwrap_or("?").trim()));
        match self.source {
            GeometrySource::Coordinates(..) => {
                Some(self.coordinates(&texts).ok()?.iter().all(Option::is_some))
            }
            GeometrySource::Geometry(at) if texts[at].is_empty() => Some(false),
            GeometrySource::Geometry(at) => is_position(texts[at]).then_some(true),
        }
    }
}

/// A quote that is not closed at the end of a cell is text.
pub(super) fn cells_of_line(line: &[u8], delimiter: u8) -> Vec<Cow<'_, [u8]>> {
    let (mut cells, mut rest) = (Vec::new(), line);
    loop {
        let (cell, length) = quoted_cell(rest, delimiter).unwrap_or_else(|| {
            let length = memchr::memchr(delimiter, rest).unwrap_or(rest.len());
            (rest[..length].into(), length)
        });
        cells.push(cell);
        let Some(more) = rest.get(length + 1..) else { return cells };
        rest = more;
    }
}

/// The cell that `bytes` start with, and its length as it is written.
fn quoted_cell(bytes: &[u8], delimiter: u8) -> Option<(Cow<'_, [u8]>, usize)> {
    let (mut rest, mut cell) = (bytes.strip_prefix(b"\"")?, Vec::new());
    loop {
        let quote = memchr::memchr(b'"', rest)?;
        cell.extend_from_slice(&rest[..quote]);
        match rest[quote + 1..] {
            [b'"', ref more @ ..] => {
                cell.push(b'"');
                rest = more;
            }
            ref more => {
                return more
                    .first()
                    .is_none_or(|next| *next == delimiter)
                    .then(|| (cell.into(), bytes.len() - more.len()));
            }
        }
    }
}
