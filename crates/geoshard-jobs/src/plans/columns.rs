//! A comparison's figures as text, for tables and maps.

use geoshard_core::{Compared, Comparison};

use crate::units::percent;

/// A row's figure as text, if it has one.
pub type Cell = fn(&Compared) -> Option<String>;

/// Each column's heading, on two lines, and its cells. One with no cell at all is left out.
pub const COLUMNS: [([&str; 2], Cell); 15] = [
    (["", "strategy"], |row| Some(row.name.clone())),
    (["keyed", "by"], |row| Some(row.key.clone())),
    (["", "imbalance"], |row| Some(format!("{:.3}", row.imbalance))),
    (["by", "chance"], |row| Some(format!("{:.3}", row.chance_imbalance))),
    (["in a", "stretch"], |row| Some(format!("{:.2}", row.stretch_imbalance))),
    (["distinct", "keys"], |row| row.distinct_keys.map(|keys| keys.to_string())),
    (["", "idle"], |row| Some(row.idle_partitions.to_string())),
    (["heaviest", "key"], |row| row.heaviest_key.as_ref().map(|key| percent(key.share))),
    (["neighbours", "together"], |row| row.neighbours_kept.map(percent)),
    (["mean", "batch"], |row| Some(format!("{:.1}", row.mean_batch))),
    (["moves", "at N+1"], |row| row.moved.map(percent)),
    (["lack", "the key"], |row| (row.missing > 0.0).then(|| percent(row.missing))),
    (["order", "kept"], |row| row.order_kept.map(percent)),
    (["needs a", "shuffle"], |row| {
        row.needs_shuffle.map(|needs| if needs { "yes" } else { "no" }.to_owned())
    }),
    (["a scan", "reads"], |row| row.scan_partitions.map(|count| format!("{count:.1}"))),
];

/// What the figures rest on, and how to read them.
pub fn summary(all: &Comparison) -> String {
    format!(
        "{} records on {} partitions; sampled figures rest on {}. Imbalance is the fullest partition over the mean.\n\
         A stretch is {} records in a row, where chance gives {:.2}. Neighbours lie within {} km.",
        all.records,
        all.partitions,
        all.sampled,
        all.stretch_records,
        all.stretch_chance_imbalance,
        all.radius_km
    )
}
