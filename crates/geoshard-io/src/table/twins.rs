//! The search for [twins](Spellings) among several files of CSV, and between those and a lake.

use arrow_array::cast::AsArray;
use arrow_schema::DataType;

use super::batches::Batches;
use super::sources::Source;
use super::{Table, TableSchema};
use crate::ReadError;
use crate::schema::{Column, Origin, to_text};
use crate::spelling::{Spellings, padded};

type Found = Result<Option<[String; 2]>, ReadError>;

/// Whether its numbers came from cells, and have styles that allow twins.
pub(super) fn are_possible(column: &Column) -> bool {
    column.data_type().is_numeric()
        && column.spelled.is_some_and(|digits| digits.style.may_have_twins())
}

/// Adds the cells of these columns, each with its index in its source, up to the first twin.
pub(super) fn among(columns: &[(&Source, usize)], spellings: &mut Spellings) -> Found {
    for &(source, index) in
        columns.iter().filter(|(source, index)| source.column(*index).origin == Origin::Csv)
    {
        let name = source.column(index).name();
        for batch in Batches::whole(source, &|own| own == name)? {
            let cells = source
                .values(index, &batch?, &DataType::Utf8)
                .map_err(|error| source.fault_in(name, error))?;
            let mut cells = cells.as_string_opt::<i32>().into_iter().flatten().flatten();
            if let Some(found) = cells.find_map(|cell| spellings.add(cell)) {
                return Ok(Some(found));
            }
        }
    }
    Ok(None)
}

impl Table {
    /// For a table under `lake`, the columns that it spells in another style, with the decimals of the lake's.
    #[doc(hidden)]
    pub fn possible_twins(&self, lake: &TableSchema) -> Vec<(String, usize)> {
        let pairs = self.table_schema().columns().into_iter().zip(lake.columns());
        let doubtful = pairs.filter(|(own, old)| {
            are_possible(own) && old.data_type().is_numeric() && own.name() == old.name()
        });
        doubtful
            .filter_map(|(own, old)| Some((own.name().to_owned(), old.spelled?.style.padding()?)))
            .collect()
    }

    /// A cell of such a column, and its twin in the lake's `older` rows.
    ///
    /// # Errors
    /// If either cannot be read.
    #[doc(hidden)]
    pub fn twins_in(&self, older: &Self, name: &str, decimals: usize) -> Found {
        let of_source = |&source: &usize| {
            let index =
                self.0.targets[source].iter().position(|target| target.as_deref() == Some(name))?;
            Some((&self.0.sources[source], index))
                .filter(|(source, index)| source.column(*index).origin == Origin::Csv)
        };
        let (columns, mut spellings) =
            (Vec::from_iter(self.0.kept.iter().filter_map(of_source)), Spellings::default());
        among(&columns, &mut spellings)?;
        let older = older.projected(&Vec::from_iter(older.column(name)));
        for rows in older.read(0..if columns.is_empty() { 0 } else { older.parts() }) {
            let rows = rows?;
            let numbers = to_text(rows.batch.column(0))
                .map_err(|error| ReadError::damaged(&rows.file, error))?;
            if let Some(found) =
                numbers.iter().flatten().find_map(|number| spellings.add(&padded(number, decimals)))
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}
