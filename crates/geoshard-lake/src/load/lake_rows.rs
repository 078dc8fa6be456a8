//! The hashes of a lake's own rows, for where its receipts cannot tell whether it has an input's.

use foldhash::{HashMap, HashSet};
use geoshard_io::{Bounds, Table, TableSchema};

use super::hashers::{Hasher, Hashers};
use super::inputs::area_column;
use super::misread::Leniency;
use crate::Observer;
use crate::error::Result;
use crate::inventory::{self, Extent};
use crate::manifest::DataFile;
use crate::write::{Transaction, check_cancelled};

pub(super) struct LakeRows<'a> {
    pub(super) transaction: &'a Transaction,
    pub(super) hashers: Hashers,
    /// The one that the inputs are under.
    schema: TableSchema,
    observer: &'a dyn Observer,
}

/// What a lake has of some rows.
pub(super) struct Held {
    /// For each of them. One row of the lake stands for only one.
    pub(super) is_held: Vec<bool>,
    /// Whether one of its files has no other row.
    pub(super) fill_a_file: bool,
}

impl<'a> LakeRows<'a> {
    pub(super) fn new(
        transaction: &'a Transaction,
        schema: TableSchema,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        let next = &transaction.commit.next;
        let hashers = Hashers::new(&next.sources, &schema, area_column(next), transaction.lake())?;
        Ok(Self { transaction, hashers, schema, observer })
    }

    /// The same rows, under hashes that pass over more.
    pub(super) fn with_leniency(&self, leniency: Leniency) -> Result<Self> {
        let mut lake = Self::new(self.transaction, self.schema.clone(), self.observer)?;
        lake.hashers.leniency = leniency;
        Ok(lake)
    }

    pub(super) fn hold(&self, hashes: &[u64]) -> Result<Held> {
        let mut counts: HashMap<u64, u32> = hashes.iter().map(|&hash| (hash, 0)).collect();
        let mut fill_a_file = false;
        self.for_each_file(&mut |own| {
            let mut found = 0;
            for hash in own {
                if let Some(count) = counts.get_mut(hash) {
                    (*count, found) = (*count + 1, found + 1);
                }
            }
            fill_a_file |= found == own.len();
        })?;
        let mut take =
            |hash| counts.get_mut(hash).filter(|count| **count > 0).map(|count| *count -= 1);
        Ok(Held { is_held: hashes.iter().map(|hash| take(hash).is_some()).collect(), fill_a_file })
    }

    /// Whether any of these rows is in a row group that lies at one of the places. With no places, it reads all.
    pub(super) fn have_any_near(&self, hashes: &[u64], places: &[Bounds]) -> Result<bool> {
        let is_near = |bounds: Option<Bounds>| {
            places.is_empty()
                || bounds.is_some_and(|own| places.iter().any(|place| own.intersects(*place)))
        };
        let wanted = HashSet::from_iter(hashes.iter().copied());
        for file in self.transaction.commit.next.files.iter().filter(|file| is_near(file.bbox)) {
            let Some(rows) = self.rows_of(file)? else { continue };
            for facts in inventory::read_all(self.transaction.lake(), &[file.listed()]) {
                let groups = facts?.groups;
                let near = rows.pruned(|_, at| match groups.get(at).map(|group| group.extent) {
                    Some(Extent::Known { bounds, .. }) => is_near(Some(bounds)),
                    Some(Extent::Empty) => is_near(None),
                    Some(Extent::Unknown) | None => true,
                });
                if self.of_table(&near)?.iter().any(|hash| wanted.contains(hash)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub(super) fn for_each_file(&self, each: &mut dyn FnMut(&[u64])) -> Result<()> {
        for file in self.transaction.commit.next.files.iter() {
            if let Some(rows) = self.rows_of(file)? {
                each(&self.of_table(&rows)?);
            }
        }
        Ok(())
    }

    /// `None` if someone has removed it by hand.
    fn rows_of(&self, file: &DataFile) -> Result<Option<Table>> {
        match self.transaction.lake().join(&file.path).list()?.is_empty() {
            true => Ok(None),
            false => self.transaction.rows_of(std::slice::from_ref(file), &self.schema),
        }
    }

    /// The same hashes for any rows under that schema.
    pub(super) fn of_table(&self, table: &Table) -> Result<Vec<u64>> {
        self.hashed_by(self.hashers.for_lake_rows(), table)
    }

    pub(super) fn hashed_by(&self, hasher: Hasher<'_>, table: &Table) -> Result<Vec<u64>> {
        let mut hashes = Vec::new();
        for rows in table.read(0..table.parts()) {
            check_cancelled(self.observer)?;
            hashes.extend(hasher.of_rows(&rows?.batch)?);
        }
        Ok(hashes)
    }
}
