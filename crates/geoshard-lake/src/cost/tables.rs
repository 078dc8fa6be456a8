//! Which of a log's tables is this one, and what the log expects of it.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;

use geoshard_io::Location;

use super::model::Schema;
use super::table_path::{AT_OWN_PATH, Table, TablePaths};
use crate::error::Result;
use crate::log::Log;
use crate::sql::Scan;

/// Those of a log's tables that are taken to be this one.
pub(crate) struct OwnTables {
    paths: TablePaths,
    /// The likeliest comes first.
    chosen: Vec<Table>,
}

/// How a log reads one table.
#[derive(Default)]
struct Reads {
    /// How surely its name is this table's, or that of a view on it is.
    naming: u8,
    calls: u64,
    /// The columns that queries name, and how many of those this table has.
    columns: u64,
    known: u64,
}

impl OwnTables {
    /// Keeps a query's reads of the likeliest table that it reads.
    pub(crate) fn keep(&self, scans: &mut Vec<Scan>) {
        let rank = |scan: &Scan| {
            let table = self.paths.table(scan.names.last()?);
            self.chosen.iter().position(|chosen| chosen.takes_in(&table))
        };
        let best = scans.iter().filter_map(rank).min();
        scans.retain(|scan| best.is_some() && rank(scan) == best);
    }
}

impl Schema {
    /// Names the columns that the log filters on and this table lacks.
    pub(crate) fn note_missing(&self, log: &Log) -> Option<String> {
        let atoms =
            log.queries.iter().flat_map(|query| &query.scans).flat_map(|scan| scan.filter.atoms());
        let missing = atoms
            .filter(|atom| self.tested_by(atom).is_none() && self.leaves(&atom.column).is_empty());
        let names = Vec::from_iter(
            BTreeSet::from_iter(missing.map(|atom| atom.column.join("."))).into_iter().take(10),
        );
        (!names.is_empty()).then(|| format!("The table lacks columns that queries filter on, so those filters prune nothing: {}.", names.join(", ")))
    }

    /// Drops the log's reads of tables other than this one, which is at `locations`.
    pub(crate) fn narrow_to_own_table(
        &self,
        log: &mut Log,
        locations: &[Location],
        notes: &mut Vec<String>,
    ) -> Result<OwnTables> {
        let paths = TablePaths::new(locations, log, self);
        let mut tables: BTreeMap<Table, Reads> = BTreeMap::new();
        for query in &log.queries {
            for scan in &query.scans {
                let Some(name) = scan.names.last() else { continue };
                let reads = tables.entry(paths.table(name)).or_default();
                let naming = scan.names.iter().map(|name| paths.naming(&paths.table(name)));
                reads.naming = naming.fold(reads.naming, u8::max);
                reads.calls = reads.calls.saturating_add(query.calls);
                // Engines add columns such as `filename` to any table.
                let is_known = |path: &&Vec<String>| {
                    path[0].starts_with("file")
                        || self.columns.iter().any(|column| column.path[0] == path[0])
                };
                reads.known += scan.columns.named.iter().filter(is_known).count() as u64;
                reads.columns += scan.columns.named.len() as u64;
            }
        }
        let has_several = tables.len() > 1;
        tables.retain(|table, reads| {
            let fits = !has_several || reads.naming > 0 || 2 * reads.known >= reads.columns;
            fits && !paths.is_sibling(table)
        });
        if !has_several && tables.values().any(|reads| 2 * reads.known < reads.columns) {
            notes.push(format!("The log's only table, {}, is taken to be this one, which lacks most of the columns that it names.", log.tables()));
        }
        let mut ranked = Vec::from_iter(tables);
        ranked
            .sort_by_key(|(_, reads)| std::cmp::Reverse((reads.naming, reads.calls, reads.known)));

        // Two paths are two tables, and so are two names. But a name may be a view on any path.
        let is_named = ranked.first().is_some_and(|(_, reads)| reads.naming > 0);
        let mut chosen: Vec<Table> = Vec::new();
        for (table, reads) in ranked {
            let is_first = chosen.iter().all(|other| discriminant(other) != discriminant(&table));
            let is_other_path = matches!(table, Table::Path(_)) && is_named && reads.naming == 0;
            if reads.naming == AT_OWN_PATH || (is_first && !is_other_path) {
                chosen.push(table);
            }
        }
        let own = OwnTables { paths, chosen };
        log.narrow("a table with this path or these columns", &|scans| own.keep(scans))?;
        if has_several {
            notes.push(format!("The log reads several tables. By their names and columns, these are taken to be this one: {}. `table=` decides it.", log.tables()));
        }
        Ok(own)
    }
}
