//! The hashes of a lake's own rows, for where its receipts cannot tell whether it has an input's.

use arrow_array::cast::AsArray;
use foldhash::HashMap;
use geoshard_io::{Table, TableSchema, Wkb};

use super::inputs::area_column;
use super::row_hash;
use crate::Observer;
use crate::error::Result;
use crate::manifest::DataFile;
use crate::write::{Transaction, check_cancelled};

pub(super) struct LakeRows<'a> {
    pub(super) transaction: &'a Transaction,
    /// The one that the inputs are under.
    pub(super) schema: TableSchema,
    pub(super) observer: &'a dyn Observer,
}

impl LakeRows<'_> {
    /// For each of these rows, whether the lake has it. One row of the lake stands for only one.
    pub(super) fn hold(&self, hashes: &[u64]) -> Result<Vec<bool>> {
        let mut counts: HashMap<u64, u32> = hashes.iter().map(|&hash| (hash, 0)).collect();
        self.for_each(
            |_| true,
            |hash| counts.get_mut(&hash).into_iter().for_each(|count| *count += 1),
        )?;
        let mut take =
            |hash| counts.get_mut(hash).filter(|count| **count > 0).map(|count| *count -= 1);
        Ok(hashes.iter().map(|hash| take(hash).is_some()).collect())
    }

    /// It looks only in the files that are at that row's place.
    pub(super) fn have_first_row(&self, input: &Table) -> Result<bool> {
        let mut batches = input.read(0..input.parts()).map(|rows| rows.map(|rows| rows.batch));
        let first = batches.find(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0));
        let Some(first) = first.transpose()?.map(|batch| batch.slice(0, 1)) else {
            return Ok(false);
        };
        let column = &input.geometry_columns()[0];
        let geometry = first[&*column.name].as_binary::<i32>().iter().next().flatten();
        let place = geometry.and_then(|bytes| Wkb::parse(bytes)?.bounds(column.is_spherical()));
        let is_near = |file: &DataFile| {
            place.is_none_or(|place| file.bbox.is_some_and(|bbox| bbox.intersects(place)))
        };
        let (wanted, mut is_found) =
            (row_hash::of_rows(&first, area_column(&self.transaction.commit.next))?[0], false);
        self.for_each(is_near, |hash| is_found |= hash == wanted).map(|()| is_found)
    }

    /// Of the files that are `wanted`, and that no one has removed by hand.
    pub(super) fn for_each(
        &self,
        wanted: impl Fn(&DataFile) -> bool,
        mut each: impl FnMut(u64),
    ) -> Result<()> {
        for file in self.transaction.commit.next.files.iter().filter(|file| wanted(file)) {
            if !self.transaction.lake().join(&file.path).list()?.is_empty()
                && let Some(rows) =
                    self.transaction.rows_of(std::slice::from_ref(file), &self.schema)?
            {
                self.of_table(&rows)?.into_iter().for_each(&mut each);
            }
        }
        Ok(())
    }

    /// The same hashes for any rows under that schema.
    pub(super) fn of_table(&self, table: &Table) -> Result<Vec<u64>> {
        let mut hashes = Vec::new();
        for rows in table.read(0..table.parts()) {
            check_cancelled(self.observer)?;
            hashes.extend(row_hash::of_rows(
                &rows?.batch,
                area_column(&self.transaction.commit.next),
            )?);
        }
        Ok(hashes)
    }
}
