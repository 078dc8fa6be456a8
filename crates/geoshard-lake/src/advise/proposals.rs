//! Layouts that the simulation has no model of, and that the log gives reason to try: time keys, several keys,
//! and columns that are clustered beside place.

use arrow_schema::{DataType, Fields};

use super::partitions::{Key, field_at};
use super::replays::Replays;
use super::sample::Sample;
use crate::cost::Domain;
use crate::log::Query;
use crate::sql::{Atom, Test};
use crate::{ClusterColumn, Layout};

const MOST_COLUMNS: usize = 4;

/// A column that fewer of the queries test is not worth a share of the cuts.
const LEAST_SHARE: f64 = 0.1;

/// Small partitions are mostly footer. So a key must give the first so many rows, or if none does, the second.
const PARTITION_ROWS: [f64; 2] = [2000.0, 100.0];
const MOST_PARTITIONS: f64 = 1000.0;

/// Each with its length in seconds.
const PERIODS: [(&str, f64); 4] =
    [("hour", 3600.0), ("day", 86_400.0), ("month", 2_629_800.0), ("year", 31_557_600.0)];

/// A column that many queries test.
pub(super) struct Used {
    /// Its share of the queries over that of windows is its weight.
    column: ClusterColumn,
    /// Each way to make it a key, with about how many partitions that gives. The finest is the first.
    keys: Vec<(String, f64)>,
}

/// The most used first.
pub(super) fn used_columns(
    replays: &Replays<'_>,
    keys: &[Key],
    sample: &Sample,
    fields: &Fields,
) -> Vec<Used> {
    let schema = replays.schema;
    let share = |is_wanted: &dyn Fn(&Atom) -> bool| -> f64 {
        let has = |query: &Query| {
            query.scans.iter().any(|scan| scan.filter.atoms().into_iter().any(is_wanted))
        };
        replays.queries.iter().filter(|(query, _)| has(query)).map(|(_, share)| share).sum()
    };
    let of_place = share(&|atom| {
        matches!(atom.test, Test::Window(..))
            || schema.tested_by(atom).is_some_and(|leaf| schema.columns[leaf].axis.is_some())
    });
    let used = keys.iter().zip(&sample.counts).filter_map(|(key, counts)| {
        let own = Some(share(&|atom| schema.tested_by(atom) == Some(key.leaf)))
            .filter(|own| *own >= LEAST_SHARE)?;
        let (name, field) = field_at(fields, &schema.columns[key.leaf].path)?;
        let (is_time, values) = (
            schema.columns[key.leaf].domain == Domain::Time,
            sample.column(key.leaf).iter().copied(),
        );
        let seconds = values.clone().fold(f64::MIN, f64::max) - values.fold(f64::MAX, f64::min);
        let is_stamp = matches!(field.data_type(), DataType::Timestamp(..));
        let whole =
            counts.as_ref().filter(|_| !is_stamp).map(|counts| (name.clone(), counts.len() as f64));
        let periods = PERIODS
            .iter()
            .filter(|(_, length)| is_time && seconds > *length && (is_stamp || *length > 86_400.0));
        let periods = periods
            .map(|(period, length)| (format!("{period}({name})"), (seconds / length).ceil()));
        let weight = (10.0 * own / of_place.max(LEAST_SHARE / 2.0)).round() / 10.0;
        let keys = whole.into_iter().chain(periods).collect();
        Some((own, Used { column: ClusterColumn::new(&name, weight).ok()?, keys }))
    });
    let mut used = Vec::from_iter(used);
    used.sort_by(|a, b| b.0.total_cmp(&a.0));
    used.into_iter().take(MOST_COLUMNS).map(|(_, used)| used).collect()
}

impl Used {
    /// `base` with this column as a key, as a column to cluster by, and as neither. It has `files` now, for so many `rows`.
    pub(super) fn layouts(&self, base: &Layout, files: usize, rows: u64) -> Vec<Layout> {
        let is_own = |key: &String| self.keys.iter().any(|(own, _)| own == key);
        let keys = Vec::from_iter(base.by().iter().filter(|key| !is_own(key)).cloned());
        let (own, columns): (Vec<_>, Vec<_>) =
            base.cluster_by().iter().cloned().partition(|one| one.column == self.column.column);
        let mut layouts = vec![base.with(keys.clone(), columns.clone())];
        if own.is_empty() {
            // A column may gain with a few of the cuts, and lose with its full share.
            let light = ClusterColumn::new(&self.column.column, self.column.weight / 4.0);
            for column in [self.column.clone()].into_iter().chain(light) {
                layouts.push(base.with(keys.clone(), [columns.clone(), vec![column]].concat()));
            }
        }
        if keys.len() == base.by().len() {
            let others = if keys.is_empty() { 1.0 } else { files as f64 };
            let key = PARTITION_ROWS.iter().find_map(|each| {
                let most = MOST_PARTITIONS.min(rows as f64 / each) / others;
                self.keys.iter().find(|(_, count)| *count <= most)
            });
            layouts
                .extend(key.map(|(key, _)| base.with([keys, vec![key.clone()]].concat(), columns)));
        }
        layouts
    }
}
