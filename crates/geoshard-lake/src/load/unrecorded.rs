//! Version 1 recorded neither a first write's files nor a topic's offsets. So such a lake's own rows
//! must tell whether it has an input.

use arrow_array::cast::AsArray;
use foldhash::HashMap;
use geoshard_io::{Bounds, Table, Wkb};

use super::inputs::{Taken, area_column};
use super::row_hash;
use crate::Observer;
use crate::error::Result;
use crate::manifest::DataFile;
use crate::write::{Transaction, check_cancelled};

/// For each unknown input whose first row is in the lake, which of its rows are.
pub(super) fn held_rows(
    transaction: &mut Transaction,
    table: &Table,
    taken: &[Taken],
    observer: &dyn Observer,
) -> Result<HashMap<usize, Vec<bool>>> {
    let mut held = HashMap::default();
    if !taken.iter().any(|one| one.is_unknown) {
        return Ok(held);
    }
    let (lake, mut everything) = (Lake { transaction, table, observer }, None);
    for (index, one) in taken.iter().enumerate().filter(|(_, one)| one.is_unknown) {
        let own = table.pruned(|file, _| file == index);
        if !lake.has_first_row(&own)? {
            continue;
        }
        if everything.is_none() {
            everything = Some(lake.count_rows(|_| true)?);
        }
        let (counts, mut is_held) = (everything.get_or_insert_default(), Vec::new());
        lake.for_each_hash(&own, |hash| {
            is_held.push(
                counts
                    .get_mut(&hash)
                    .filter(|count| **count > 0)
                    .map(|count| *count -= 1)
                    .is_some(),
            );
        })?;
        // A file can only have grown. If the lake has later rows of it too, it is another that is much alike.
        if one.order.is_some() || is_held.is_sorted_by(|a, b| a >= b) {
            held.insert(index, is_held);
        }
    }
    Ok(held)
}

struct Lake<'a> {
    transaction: &'a Transaction,
    /// The inputs, under the lake's schema.
    table: &'a Table,
    observer: &'a dyn Observer,
}

impl Lake<'_> {
    fn has_first_row(&self, input: &Table) -> Result<bool> {
        let mut batches = input.read(0..input.parts()).map(|rows| rows.map(|rows| rows.batch));
        let first = batches.find(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0));
        let Some(first) = first.transpose()?.map(|batch| batch.slice(0, 1)) else {
            return Ok(false);
        };
        let column = &input.geometry_columns()[0];
        let geometry = first[&*column.name].as_binary::<i32>().iter().next().flatten();
        let place: Option<Bounds> =
            geometry.and_then(|bytes| Wkb::parse(bytes)?.bounds(column.is_spherical()));
        let nearby = self.count_rows(|file| {
            place.is_none_or(|place| file.bbox.is_some_and(|bbox| bbox.intersects(place)))
        })?;
        Ok(nearby.contains_key(
            &row_hash::of_rows(&first, area_column(&self.transaction.commit.next))?[0],
        ))
    }

    /// How many rows have each hash, in the files that are `wanted` and that no one has removed.
    fn count_rows(&self, wanted: impl Fn(&DataFile) -> bool) -> Result<HashMap<u64, u32>> {
        let (mut counts, schema) = (HashMap::default(), self.table.table_schema());
        for file in self.transaction.commit.next.files.iter().filter(|file| wanted(file)) {
            if !self.transaction.lake().join(&file.path).list()?.is_empty()
                && let Some(rows) = self.transaction.rows_of(std::slice::from_ref(file), &schema)?
            {
                self.for_each_hash(&rows, |hash| *counts.entry(hash).or_default() += 1)?;
            }
        }
        Ok(counts)
    }

    fn for_each_hash(&self, table: &Table, mut each: impl FnMut(u64)) -> Result<()> {
        for rows in table.read(0..table.parts()) {
            check_cancelled(self.observer)?;
            row_hash::of_rows(&rows?.batch, area_column(&self.transaction.commit.next))?
                .into_iter()
                .for_each(&mut each);
        }
        Ok(())
    }
}
