//! A comparison, for people.

use geoshard_core::{Compared, Comparison};

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

type Cell = fn(&Compared) -> Option<String>;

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

pub fn table(all: &Comparison) -> String {
    let mut lines = vec![String::new(); 2 + all.strategies.len()];
    for (index, (heading, cell)) in COLUMNS.into_iter().enumerate() {
        if all.strategies.iter().all(|row| cell(row).is_none()) {
            continue;
        }
        let cells = all
            .strategies
            .iter()
            .map(|row| cell(row).unwrap_or("-".to_owned()).replace(char::is_control, "?"));
        let cells = Vec::from_iter(heading.map(str::to_owned).into_iter().chain(cells));
        let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
        for (line, cell) in lines.iter_mut().zip(cells) {
            *line +=
                &if index < 2 { format!("{cell:width$}  ") } else { format!("{cell:>width$}  ") };
        }
    }
    lines.iter().fold(summary(all) + "\n\n", |text, line| text + line.trim_end() + "\n")
}
