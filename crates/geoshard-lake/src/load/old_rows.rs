//! Which of a lake's own rows an append takes out: those that an upsert replaces, and any that was half written.

use std::collections::BTreeSet;
use std::sync::Mutex;

use arrow_array::BooleanArray;
use geoshard_io::{Rows, Table, TableSchema};

use super::feed::Sent;
use super::hashers::Hashers;
use super::inputs::area_column;
use super::new_rows::NewRows;
use crate::Observer;
use crate::column::Column;
use crate::error::Result;
use crate::manifest::DataFile;
use crate::write::workers::{self, lock};
use crate::write::{Transaction, check_cancelled};

pub(super) struct OldRows<'a> {
    new: &'a NewRows,
    /// The file of each row that was half written, and its index there.
    cut: Vec<(String, u64)>,
    /// The files that have any of these rows.
    pub(super) paths: BTreeSet<String>,
}

/// With just the columns that these are, or are members of.
pub(super) fn only<'a>(table: &Table, columns: impl Iterator<Item = &'a Column>) -> Table {
    let roots = columns.filter_map(|column| table.schema().index_of(&column.path[0]).ok());
    table.projected(&Vec::from_iter(BTreeSet::from_iter(roots)))
}

/// An event replaces no row that was sent after it.
pub(super) fn leave_out_overtaken(
    transaction: &mut Transaction,
    schema: &TableSchema,
    new: &mut NewRows,
) -> Result<()> {
    let Some(sent) =
        Column::find(schema.declared.fields(), Sent::COLUMN).ok().filter(|_| new.has_ids())
    else {
        return Ok(());
    };
    transaction.forget_missing()?;
    let Some(table) = transaction.rows_of(&transaction.commit.next.files, schema)? else {
        return Ok(());
    };
    let table = only(&table, new.id_columns().iter().chain([&sent]));
    table.read(0..table.parts()).try_for_each(|rows| new.yield_to(&rows?.batch, &sent))
}

impl<'a> OldRows<'a> {
    /// `cut_rows` are the hashes of those that were half written.
    pub(super) fn find(
        transaction: &mut Transaction,
        schema: &TableSchema,
        new: &'a NewRows,
        cut_rows: &[u64],
        observer: &dyn Observer,
    ) -> Result<Self> {
        let mut found = Self { new, cut: Vec::new(), paths: BTreeSet::new() };
        if !new.id_columns().is_empty() || !cut_rows.is_empty() {
            transaction.forget_missing()?;
            found.find_cut(transaction, schema, cut_rows.to_vec(), observer)?;
        }
        if !new.id_columns().is_empty() {
            found.find_replaced(transaction, schema, observer)?;
        }
        Ok(found)
    }

    /// Such a row is most likely in one of the newest files.
    fn find_cut(
        &mut self,
        transaction: &Transaction,
        schema: &TableSchema,
        mut wanted: Vec<u64>,
        observer: &dyn Observer,
    ) -> Result<()> {
        let manifest = &transaction.commit.next;
        let hashers =
            Hashers::new(&manifest.sources, schema, area_column(manifest), transaction.lake())?;
        let mut files = Vec::from_iter(manifest.files.iter());
        files.sort_by_key(|file| file.generation());
        while let Some(file) = files.pop().filter(|_| !wanted.is_empty()) {
            check_cancelled(observer)?;
            let Some(table) = transaction.rows_of(std::slice::from_ref(file), schema)? else {
                continue;
            };
            for rows in table.read(0..table.parts()) {
                let rows = rows?;
                for hasher in hashers.for_receipts() {
                    for (hash, row) in hasher.of_rows(&rows.batch)?.into_iter().zip(rows.offset..) {
                        if let Some(at) = wanted.iter().position(|wanted| *wanted == hash) {
                            wanted.swap_remove(at);
                            self.cut.push((file.path.clone(), row));
                            self.paths.insert(file.path.clone());
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// A row may have moved anywhere, so this reads the ids of every file, and no other column.
    fn find_replaced(
        &mut self,
        transaction: &Transaction,
        schema: &TableSchema,
        observer: &dyn Observer,
    ) -> Result<()> {
        let files = &transaction.commit.next.files;
        let Some(table) = transaction.rows_of(files, schema)? else { return Ok(()) };
        let ids = only(&table, self.new.id_columns().iter());
        let (new, paths) = (self.new, Mutex::new(&mut self.paths));
        let look = |part: usize| {
            for rows in ids.read(part..part + 1) {
                check_cancelled(observer)?;
                let rows = rows?;
                if new.replace(&rows.batch)?.contains(&true) {
                    lock(&paths).insert(files[rows.file_index].path.clone());
                }
            }
            Ok(())
        };
        workers::run(ids.parts(), transaction.budget.workers, look).map(drop)
    }

    /// Which of some rows of `files` stay.
    pub(super) fn staying(&self, files: &[DataFile], rows: &Rows) -> Result<Option<BooleanArray>> {
        let path = &files[rows.file_index].path;
        if !self.paths.contains(path) {
            return Ok(None);
        }
        let mut goes = match self.new.id_columns() {
            [] => vec![false; rows.batch.num_rows()],
            _ => self.new.replace(&rows.batch)?,
        };
        for (_, row) in self.cut.iter().filter(|(own, _)| own == path) {
            row.checked_sub(rows.offset)
                .and_then(|row| goes.get_mut(row as usize))
                .into_iter()
                .for_each(|goes| *goes = true);
        }
        Ok(Some(Vec::from_iter(goes.into_iter().map(|goes| !goes)).into()))
    }
}
