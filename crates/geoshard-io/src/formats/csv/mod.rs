//! CSV and TSV as spreadsheets save them. A column's type comes from all of its cells.
//!
//! A table [parses](parse) the file once, and holds its cells until their types are known. A
//! [reader of records](CsvReader) holds nothing, so it surveys the file first.

mod arrays;
mod blocks;
mod columns;
mod header;
mod quotes;
mod rows;
mod splitter;
mod twins;
mod types;

use std::io;
use std::sync::Arc;

use arrays::{Cells, Geometries, GeometryCells};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::Schema;
pub(crate) use blocks::Blocks;
pub(crate) use columns::Columns;
use columns::Survey;
use header::Header;
use rows::Row;

use super::failure;
use crate::geometry::GeometryBuilder;
use crate::rows::{DeferredColumns, Lines};
use crate::text::{Counted, unpacked_text};
use crate::{Batch, Input, LateNotes, ReadError, ReadOptions, Reader, Rejected, Rows};

const NOT_UTF8: &str = "the text is not UTF-8: give `encoding=`, such as windows-1252";

pub(crate) fn looks_like_header(line: &[u8]) -> bool {
    header::find_header(line, &ReadOptions::default())
        .is_ok_and(|(_, header)| header.names.len() > 1)
}

/// A file whose header has been read.
struct Csv {
    name: Arc<str>,
    input: Input,
    header: Header,
    builder: GeometryBuilder,
}

impl Csv {
    fn open(input: &Input, read: &Counted, notes: &LateNotes) -> Result<(Self, Blocks), ReadError> {
        let (name, options) = (input.to_string(), input.options());
        let failed = |error| failure(&name, error);
        let text = unpacked_text(read.of(input.open(None)?).map_err(failed)?, options.encoding);
        let (blocks, header) = Blocks::open(Box::new(text), options).map_err(failed)?;
        let builder = GeometryBuilder::new(&name, None, options, notes);
        let builder = builder.map_err(|reason| ReadError::damaged(&name, reason))?;
        builder.note_source(header.source, &header.names);
        Ok((Self { name: name.into(), input: input.clone(), header, builder }, blocks))
    }

    #[inline]
    fn for_each_row(
        &self,
        block: &[u8],
        line: u64,
        visit: impl FnMut(Row<'_>),
    ) -> Result<(), ReadError> {
        let visited = self.header.for_each_row(block, line, self.input.options(), visit);
        visited.map_err(|error| failure(&self.name, error))
    }

    /// Runs `work` on each block and its first line, on all threads, and gives `take` the results in order.
    fn survey<T: Send>(
        &self,
        blocks: Blocks,
        work: impl Fn(&[u8], u64, &mut Survey) -> Result<T, ReadError> + Sync,
        mut take: impl FnMut(T) -> Result<(), ReadError>,
    ) -> Result<Columns, ReadError> {
        let work = |batch: &Batch| {
            let (mut survey, line) = (Survey::new(&self.header), batch.entries[0].place.line);
            work(&batch.bytes, line.unwrap_or(1), &mut survey).map(|result| (result, survey))
        };
        let (mut survey, threads) = (Survey::new(&self.header), self.input.options().threads());
        Reader::of_blocks(&self.name, blocks).process_here(threads, work, |outcome| {
            let (result, later) = outcome?;
            survey.append(later);
            take(result)
        })?;
        self.keep_twins_apart(&mut survey)?;
        let columns = survey.settle(&self.header, &self.input, &self.builder.notes);
        columns.map_err(|error| failure(&self.name, error))
    }

    /// The names of the arrays do not matter.
    fn rows(&self, arrays: Vec<ArrayRef>) -> Result<Rows, ReadError> {
        let batch = RecordBatch::try_from_iter(arrays.into_iter().map(|array| ("", array)));
        Ok(Rows::new(batch.map_err(|error| self.damaged(error))?, self.name.clone(), 0, Vec::new()))
    }

    fn damaged(&self, reason: impl ToString) -> ReadError {
        ReadError::damaged(&self.name, reason)
    }
}

/// Gives `take` each batch for [`Columns::texts`], with the rows that were left out of it.
pub(crate) fn parse(
    input: &Input,
    notes: &LateNotes,
    mut take: impl FnMut(RecordBatch, &[Rejected]) -> Result<(), ReadError>,
) -> Result<Columns, ReadError> {
    let (csv, blocks) = Csv::open(input, &Counted::default(), notes)?;
    let work = |block: &[u8], line, survey: &mut Survey| {
        let (mut cells, mut geometries) =
            (Cells::new(&csv.header), GeometryCells::new(&csv.header, block));
        csv.for_each_row(block, line, |row| {
            survey.add(&row);
            cells.add(&row);
            geometries.add(row);
        })?;
        // Notes would otherwise come in the order in which threads happen to meet their causes.
        let notes = LateNotes::default();
        let geometries = geometries.finish(&csv.builder.with_notes(&notes));
        let Geometries { wkb, coordinates, lines, faults } =
            geometries.map_err(|error| csv.damaged(error))?;
        let lines = (!faults.is_empty()).then(|| Lines::new(block.to_vec().into(), lines));
        let mut rows =
            Rows { faults, lines, ..csv.rows(cells.finish(&csv.header, coordinates, wkb))? };
        let rejected = rows.take_rejected(csv.header.names.len())?;
        Ok((rows.batch, rejected, notes))
    };
    let of_geometries = LateNotes::default();
    let columns = csv.survey(blocks, work, |(batch, rejected, notes)| {
        of_geometries.append(&notes);
        take(batch, &rejected)
    })?;
    notes.append(&of_geometries);
    Ok(columns)
}

/// Batches that hold only the geometry. Their other columns are read if a record's field or text is asked for.
pub(crate) struct CsvReader {
    csv: Arc<Csv>,
    blocks: Blocks,
    columns: Arc<Columns>,
}

impl CsvReader {
    pub(crate) fn open(
        input: &Input,
        read: &Counted,
        notes: &LateNotes,
    ) -> Result<Self, ReadError> {
        let (csv, blocks) = Csv::open(input, &Counted::default(), notes)?;
        let work = |block: &[u8], line, survey: &mut Survey| {
            csv.for_each_row(block, line, |row| survey.add(&row))
        };
        let columns = csv.survey(blocks, work, Ok)?.into();
        let (again, blocks) = Csv::open(input, read, notes)?;
        if again.header.names != csv.header.names {
            return Err(csv.damaged("it changed while it was being read"));
        }
        Ok(Self { csv: csv.into(), blocks, columns })
    }

    fn read(&mut self) -> Result<Option<Rows>, ReadError> {
        let (csv, columns, mut block) = (self.csv.clone(), self.columns.clone(), Vec::new());
        let line =
            self.blocks.read(&mut block).map_err(|error: io::Error| failure(&csv.name, error));
        let Some(line) = line? else { return Ok(None) };
        let (mut geometries, block) = (GeometryCells::new(&csv.header, &block), Arc::new(block));
        csv.for_each_row(&block, line, |row| geometries.add(row))?;
        let Geometries { wkb, coordinates, lines, faults } =
            geometries.finish(&csv.builder).map_err(|error| csv.damaged(error))?;
        let (rows, lines) = (csv.rows(vec![wkb.clone()])?, Some(Lines::new(block.clone(), lines)));
        let deferred = DeferredColumns::new(move || {
            let mut cells = Cells::new(&csv.header);
            csv.for_each_row(&block, line, |row| cells.add(&row)).expect("it has been read before");
            let arrays = columns.typed(&cells.finish(&csv.header, coordinates, wkb));
            RecordBatch::try_new(Schema::new(columns.fields().clone()).into(), arrays)
                .expect("each array has the type of its field")
        });
        Ok(Some(Rows { faults, lines, deferred: Some(deferred), ..rows }))
    }
}

impl Iterator for CsvReader {
    type Item = Result<Rows, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

#[cfg(test)]
mod tests;
