//! Which of a log's tables is this one, and what the log expects of it.

use std::collections::{BTreeSet, HashMap};

use geoshard_io::Location;

use super::model::Schema;
use crate::error::Result;
use crate::log::Log;
use crate::sql::{Scan, TableName};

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

    /// Keeps, of each query, the reads of the one table that is likeliest to be this one, which is at `locations`.
    pub(crate) fn narrow_to_own_table(
        &self,
        log: &mut Log,
        locations: &[Location],
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let table = |scan: &Scan| scan.names[0].clone();
        let mut calls: HashMap<TableName, u64> = HashMap::new();
        let mut fits: HashMap<TableName, (u64, u64)> = HashMap::new();
        for query in &log.queries {
            for scan in &query.scans {
                let sum = calls.entry(table(scan)).or_default();
                *sum = sum.saturating_add(query.calls);
                let (known, all) = fits.entry(table(scan)).or_default();
                // Engines add columns such as `filename` to any table.
                let is_known = |path: &&Vec<String>| {
                    path[0].starts_with("file")
                        || self.columns.iter().any(|column| column.path[0] == path[0])
                };
                *known += scan.columns.named.iter().filter(is_known).count() as u64;
                *all += scan.columns.named.len() as u64;
            }
        }
        if calls.len() < 2 {
            return Ok(());
        }
        let paths = Vec::from_iter(locations.iter().map(Location::to_string));
        let own_names = Vec::from_iter(
            paths.iter().filter_map(|path| path.rsplit(['/', '\\']).find(|part| !part.is_empty())),
        );
        let rank = |scan: &Scan| {
            let (known, all) = fits[&scan.names[0]];
            let is_named = scan.names.iter().any(|name| own_names.iter().any(|own| name.is(own)));
            (is_named || 2 * known >= all).then(|| (is_named, calls[&scan.names[0]], known))
        };
        log.narrow("a table with these columns", |scans| {
            let best = scans
                .iter()
                .rev()
                .filter(|scan| rank(scan).is_some())
                .max_by_key(|scan| rank(scan))
                .map(table);
            scans.retain(|scan| scan.names.first() == best.as_ref());
        })?;
        notes.push(format!("The log reads several tables. By their columns, these are taken to be this one: {}. `table=` decides it.", log.tables()));
        Ok(())
    }
}
