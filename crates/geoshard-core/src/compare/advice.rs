//! Which row to take, and why. Order comes first, then even load, then the way that it is read.

use serde::Serialize;

use super::{CompareOptions, Compared, Comparison};

/// A load counts as even within this, beyond chance.
const EVEN: f64 = 1.2;

/// The row to take.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Recommendation {
    /// Its name.
    pub name: String,
    /// Why, in a few sentences.
    pub reason: String,
}

/// Whether one partition after another takes most of the load, though the whole is more even.
fn is_sequential(row: &Compared, all: &Comparison) -> bool {
    let bar = (2.5 * all.stretch_chance_imbalance).min(f64::from(all.partitions + 1) / 2.0);
    row.distinct_keys.is_some() && row.stretch_imbalance > bar.max(1.5 * row.imbalance)
}

fn is_even(row: &Compared, all: &Comparison) -> bool {
    row.imbalance <= EVEN * row.chance_imbalance && !is_sequential(row, all)
}

/// Lower is better. Figures are rounded, so that noise does not decide.
fn rank(row: &Compared, all: &Comparison, options: &CompareOptions) -> impl Ord + use<> {
    let has_key = row.distinct_keys.is_some();
    // Only a key of that very field is sure to keep its order in records that are yet to come.
    let is_sure = row.plan.field_key().is_some_and(|key| options.order_by.iter().eq(key.names()));
    let disorder = row.order_kept.map_or(0.0, |kept| if has_key { 1.0 - kept } else { 2.0 });
    let worst = if is_sequential(row, all) { row.stretch_imbalance } else { row.imbalance };
    (
        ((disorder * 1e4).ceil() as u32, row.missing > 0.0),
        if is_even(row, all) { 0 } else { (worst * 10.0) as u32 },
        (
            options.order_by.is_some() && !is_sure,
            row.needs_shuffle,
            row.scan_partitions.map(|count| count.round() as u32),
        ),
        (
            !has_key,
            row.neighbours_kept.map(|kept| ((1.0 - kept) * 20.0) as u32),
            (row.stretch_imbalance * 5.0) as u32,
        ),
        (row.name != "learned", (row.imbalance * 100.0) as u32),
    )
}

pub(super) fn recommend(all: &Comparison, options: &CompareOptions) -> Option<Recommendation> {
    let best = all.strategies.iter().min_by_key(|row| rank(row, all, options))?;
    let percent = |share: f64| format!("{:.0}%", 100.0 * share);
    let mut reason = vec![match best.distinct_keys {
        Some(_) => format!("Use {}, keyed by {}.", best.name, best.key),
        None => format!(
            "Use {}: no key spreads these records evenly. It keeps no order, so give --order-by if you need one.",
            best.name
        ),
    }];
    if let Some((field, kept)) = options.order_by.as_ref().zip(best.order_kept) {
        let by_cell =
            all.strategies.iter().find(|row| row.name == "hash").and_then(|row| row.order_kept);
        let rival = by_cell
            .filter(|&theirs| theirs < kept)
            .map(|theirs| format!(", where a hash of the cell keeps {}", percent(theirs)));
        reason.push(format!(
            "It keeps the order of {} of the values of {field}{}.",
            percent(kept),
            rival.unwrap_or_default()
        ));
    }
    reason.push(format!(
        "Its fullest partition has {:.2} times the mean, where chance gives {:.2}.",
        best.imbalance, best.chance_imbalance
    ));
    if let Some(heaviest) = best
        .heaviest_key
        .as_ref()
        .filter(|key| !is_even(best, all) && key.share * f64::from(all.partitions) > 1.0)
    {
        reason.push(format!(
            "The key {:?} alone has {} of the records.",
            heaviest.key,
            percent(heaviest.share)
        ));
    }
    if let Some(kept) = best.neighbours_kept.filter(|&kept| kept > 0.5) {
        reason.push(format!("It keeps {} of neighbours together.", percent(kept)));
    }
    let first = if options.order_by.is_some() { "order" } else { "even load" };
    reason.extend(options.group_by.as_ref().zip(best.needs_shuffle).map(|(field, shuffles)| {
        match shuffles {
            true => format!("Grouping by {field} needs a shuffle, since {first} comes first."),
            false => format!("Grouping by {field} needs no shuffle."),
        }
    }));
    if let Some((field, count)) = options.scan_by.as_ref().zip(best.scan_partitions) {
        let is_beaten = all.strategies.iter().any(|row| row.scan_partitions < Some(count - 0.5));
        let why = if is_beaten {
            format!(". A range reads fewer, but {first} comes first")
        } else {
            String::new()
        };
        reason.push(format!(
            "A scan by {field} reads {count:.1} of {} partitions{why}.",
            all.partitions
        ));
    }
    if let Some(row) =
        all.strategies.iter().find(|row| is_sequential(row, all) && row.plan.field_key().is_some())
    {
        reason.push(format!(
            "{} is sequential: within a short stretch, its fullest partition has {:.1} times the mean. A salt, a reversed or hashed key, or a field before it would spread that.",
            row.name, row.stretch_imbalance
        ));
    } else if all.strategies.iter().any(|row| row.name == "range" && is_sequential(row, all)) {
        reason.push(
            "The records come place by place. If the real stream does not, give them in its order."
                .to_owned(),
        );
    }
    Some(Recommendation { name: best.name.clone(), reason: reason.join(" ") })
}
