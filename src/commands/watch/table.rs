//! One look, for people.

use std::fmt::{self, Write};

use geoshard_jobs::units::percent;
use geoshard_stream::{PartitionState, PartitionView, Phase, View};

use crate::exit::counted;
use crate::plan_table::bar;

/// Past this many partitions the table keeps to those that are furthest behind, or fullest.
const MOST_ROWS: usize = 32;
const CELLS_SHOWN: usize = 5;

pub fn of(view: &View) -> Result<String, fmt::Error> {
    let mut out = format!("{}: {:.0} messages a second", view.topic, view.rate);
    if let Some((group, lag)) = view.group.as_ref().zip(view.lag) {
        write!(out, "; group {group:?} has a lag of {lag}")?;
    }
    if view.old_topic_lag > 0 {
        write!(out, ", of which {} is in the old topic", view.old_topic_lag)?;
    }
    if let Some(to) = view.migrating_to.as_ref().filter(|_| view.migration == Phase::DualWrite) {
        write!(out, "\nA migration to {to} is under way.")?;
    }
    match view.imbalance.zip(view.chance_imbalance) {
        Some((imbalance, chance)) => writeln!(
            out,
            "\nImbalance {imbalance:.2} over the last {}; chance alone gives {chance:.2}\n",
            counted(view.events, "event")
        )?,
        None => writeln!(out, "\nThere are no events yet.\n")?,
    }
    if view.halo_copies > 0 {
        let extra = percent(view.halo_copies as f64 / view.events.max(1) as f64);
        writeln!(out, "Halo copies add {extra} to those events. Rates and lags include them.\n")?;
    }
    partitions(view, &mut out)?;
    if !view.hottest.is_empty() {
        writeln!(out, "\nHottest cells")?;
    }
    for cell in view.hottest.iter().take(CELLS_SHOWN) {
        let (key, share) = (cell.key.escape_debug().to_string(), 100.0 * cell.share);
        write!(
            out,
            "  {key:<18} {share:5.1}% {:>8.1}/s  partition {:<4}",
            cell.rate, cell.partition
        )?;
        let place = cell.lon.zip(cell.lat).map(|(lon, lat)| format!(" near {lon:.4}, {lat:.4}"));
        writeln!(out, "{}", place.unwrap_or_default())?;
    }
    writeln!(
        out,
        "\nUnfinished chunk groups: {}. Dead letters: {}.",
        view.unfinished_chunk_groups, view.dead_letters
    )?;
    view.warnings.iter().try_for_each(|warning| writeln!(out, "\nWarning: {}", warning.message))?;
    Ok(out)
}

fn partitions(view: &View, out: &mut String) -> fmt::Result {
    let fullest = view.partitions.iter().map(|one| one.events).max().unwrap_or(0);
    let mut shown = Vec::from_iter(&view.partitions);
    let is_late =
        |one: &PartitionView| matches!(one.state, PartitionState::Behind | PartitionState::Stalled);
    shown.sort_by_key(|one| std::cmp::Reverse((one.hot, is_late(one), one.events)));
    shown.truncate(MOST_ROWS);
    shown.sort_by_key(|one| one.partition);
    writeln!(out, "partition     rate/s         lag     events")?;
    for one in shown {
        let lag = one.lag.map_or("-".to_owned(), |lag| lag.to_string());
        let state = match one.state {
            PartitionState::Quiet => "quiet",
            PartitionState::Behind => "behind",
            PartitionState::Stalled => "stalled",
            _ => "",
        };
        let (load, heat) = (bar(one.events, fullest), if one.hot { "hot " } else { "" });
        let row = format!(
            "{:>9} {:>10.1} {lag:>11} {:>10} {load} {heat}{state}",
            one.partition, one.rate, one.events
        );
        writeln!(out, "{}", row.trim_end())?;
    }
    match view.partitions.len() {
        count if count > MOST_ROWS => {
            writeln!(out, "These are {MOST_ROWS} of {count}; --json has them all.")
        }
        _ => Ok(()),
    }
}
