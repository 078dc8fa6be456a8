//! Which cells become columns, under what names and with what types. That is known at the end of the file.

use std::io;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Field, Fields};

use super::header::Header;
use super::rows::Row;
use super::types::{Seen, Type};
use crate::formats::{damage, distinct};
use crate::geometry::{GeometrySource, geometry_name};
use crate::schema::{Column, Origin};
use crate::{Crs, Input, LateNotes};

/// What some rows show of the columns.
pub(super) struct Survey {
    seen: Vec<Seen>,
    width: usize,
    /// The first line with fewer cells than the header.
    short_line: Option<u64>,
    /// The first line with a quote that opens no quoted cell.
    stray_line: Option<u64>,
}

pub(crate) struct Columns {
    /// Those of a record. The geometry is the last.
    fields: Fields,
    /// The same columns in a table.
    guesses: Vec<Column>,
    /// For each other field its cell, and its type unless it is a coordinate.
    kept: Vec<(usize, Option<Type>)>,
}

impl Survey {
    pub(super) fn new(header: &Header) -> Self {
        let mut seen = vec![Seen::default(); header.names.len()];
        if let GeometrySource::Coordinates(x, y) = header.source {
            let empty = match header.delimiter {
                b',' => Seen::of_coordinates_between_commas(),
                _ => Seen::of_coordinates(),
            };
            (seen[x], seen[y]) = (empty, empty);
        }
        Self { seen, width: header.width(), short_line: None, stray_line: None }
    }

    #[inline]
    pub(super) fn add(&mut self, row: &Row<'_>) {
        self.seen.iter_mut().zip(row.cells).for_each(|(seen, cell)| seen.add(cell));
        if row.cells.len() < self.width && row.fault.is_none() {
            self.short_line.get_or_insert(row.line);
        }
        if row.has_stray_quote {
            self.stray_line.get_or_insert(row.line);
        }
    }

    pub(super) fn append(&mut self, later: Self) {
        self.seen.iter_mut().zip(later.seen).for_each(|(seen, later)| seen.append(later));
        self.short_line = self.short_line.or(later.short_line);
        self.stray_line = self.stray_line.or(later.stray_line);
    }

    /// The cells whose values must be compared to tell whether they are numbers.
    pub(super) fn with_possible_twins(&self, header: &Header) -> Vec<usize> {
        (0..self.seen.len())
            .filter(|&at| !header.source.has(at) && self.seen[at].may_have_twins())
            .collect()
    }

    pub(super) fn make_text(&mut self, at: usize) {
        self.seen[at].make_text();
    }

    pub(super) fn settle(
        self,
        header: &Header,
        input: &Input,
        notes: &LateNotes,
    ) -> io::Result<Columns> {
        if let Some(line) = self.short_line {
            notes.add(format!(
                "In {input}, line {line} has fewer cells than the header. The last ones count as empty."
            ));
        }
        if let Some(line) = self.stray_line {
            notes.add(format!("In {input}, line {line} has a quote that is not closed. Such quotes are read as text."));
        }
        let (Header { names, source, .. }, seen) = (header, &self.seen);
        // Degrees have no thousands, but metres do.
        if let GeometrySource::Coordinates(x, y) = *source
            && input.options().crs.as_ref().is_some_and(Crs::is_projected)
            && (seen[x].is_doubtful() || seen[y].is_doubtful())
        {
            return Err(damage(format!(
                "the commas or points in {} may be decimal, or mark thousands: save those columns with no such marks",
                source.spell(names)
            )));
        }
        let decimal_comma = self.has_decimal_comma(header);
        let cells = (0..names.len()).filter(|&at| !(names[at].is_empty() && seen[at].is_blank()));
        let (mut fields, mut guesses, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        for (at, name) in cells.clone().zip(distinct(cells.map(|at| names[at].clone()))) {
            let kind = match *source {
                GeometrySource::Geometry(own) if at == own => continue,
                GeometrySource::Coordinates(x, y) if at == x || at == y => None,
                _ => Some(seen[at].settle(decimal_comma)),
            };
            if kind == Some(Type::Ambiguous) {
                let name = &names[at];
                notes.add(format!("In {input}, column {name:?} stays text: its commas or points may be decimal, or mark thousands."));
            }
            guesses.push(match kind {
                Some(_) => seen[at].guess(&name, decimal_comma),
                None => Column::guess(&name, DataType::Float64, Origin::Csv),
            });
            fields.push(Field::new(name, kind.unwrap_or(Type::Double).data_type(), true));
            kept.push((at, kind));
        }
        let geometry = geometry_name(fields.iter().map(Field::name));
        fields.push(Field::new(geometry, DataType::Binary, true));
        guesses.push(Column::guess(geometry, DataType::Binary, Origin::Declared));
        Ok(Columns { fields: fields.into(), guesses, kept })
    }

    /// The coordinates show the habit of the file, if they have fractions.
    fn has_decimal_comma(&self, header: &Header) -> bool {
        let habit = match header.source {
            GeometrySource::Coordinates(x, y) => {
                self.seen[x].has_decimal_comma().or(self.seen[y].has_decimal_comma())
            }
            GeometrySource::Geometry(_) => None,
        };
        habit.unwrap_or_else(|| {
            header.delimiter != b','
                && self.seen.iter().any(|seen| seen.has_decimal_comma() == Some(true))
        })
    }
}

impl Columns {
    pub(crate) fn fields(&self) -> &Fields {
        &self.fields
    }

    pub(crate) fn guesses(&self) -> &[Column] {
        &self.guesses
    }

    /// As [`typed`](Self::typed), but only the coordinates are numbers.
    pub(crate) fn texts(&self, arrays: &[ArrayRef]) -> Vec<ArrayRef> {
        self.kept.iter().map(|&(at, _)| &arrays[at]).chain(arrays.last()).cloned().collect()
    }

    /// An array for each field, from an array for each cell of the header and then the geometries.
    pub(crate) fn typed(&self, arrays: &[ArrayRef]) -> Vec<ArrayRef> {
        let typed = self.kept.iter().map(|&(at, kind)| match kind {
            Some(kind) => kind.array(arrays[at].as_string()),
            None => arrays[at].clone(),
        });
        typed.chain(arrays.last().cloned()).collect()
    }
}
