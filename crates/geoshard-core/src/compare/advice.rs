//! Which row to take, and why. Order comes first, then even load, then the way that it is read.

use serde::Serialize;

use super::{CompareOptions, Compared, Comparison};
use crate::{FieldKey, Spread};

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

impl Compared {
    /// What someone who takes this row should know, in sentences.
    pub fn warnings(&self) -> Vec<String> {
        let spread = self.plan.field_key().map(FieldKey::spread);
        let in_a_stretch = format!(
            "within a short stretch, its fullest partition has {:.1} times the mean",
            self.stretch_imbalance
        );
        let sequential = match spread {
            Some(Spread::Salt(salts)) if self.stretch_imbalance > 1.5 * self.imbalance => {
                Some(format!(
                    "New keys reach only {salts} partitions, one for each salt: {in_a_stretch}. More salts spread them further, and make a scan read more."
                ))
            }
            Some(_) if self.sequential => Some(format!(
                "Its key is sequential: {in_a_stretch}. A salt, a reversed or hashed key, or a field before it would spread that."
            )),
            _ => None,
        };
        let lacking = (self.missing > 0.0).then(|| {
            format!(
                "{:.1}% of the records lack its key, and would be rejected.",
                100.0 * self.missing
            )
        });
        lacking.into_iter().chain(sequential).collect()
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// By the whole input's chance, or a small sample would excuse any plan that was measured on it.
fn is_even(row: &Compared, all: &Comparison) -> bool {
    row.imbalance <= EVEN * all.chance_imbalance && !row.sequential
}

/// Lower is better, and an earlier member decides first. Figures are rounded, so that noise does not.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    disorder: u32,
    rejects: bool,
    unevenness: u32,
    /// Only a key of that very field is sure to keep its order in records that are yet to come.
    order_is_unsure: bool,
    needs_shuffle: Option<bool>,
    scanned: Option<u32>,
    is_keyless: bool,
    neighbours_split: Option<u32>,
    ties: (u32, bool, u32),
}

impl Rank {
    fn of(row: &Compared, all: &Comparison, options: &CompareOptions) -> Self {
        let is_keyless = row.distinct_keys.is_none();
        let is_sure =
            row.plan.field_key().is_some_and(|key| options.order_by.iter().eq(key.names()));
        let disorder = row.order_kept.map_or(0.0, |kept| if is_keyless { 2.0 } else { 1.0 - kept });
        let worst = if row.sequential { row.stretch_imbalance } else { row.imbalance };
        Self {
            disorder: (disorder * 1e4).ceil() as u32,
            rejects: row.missing > 0.0,
            unevenness: if is_even(row, all) { 0 } else { (worst * 10.0) as u32 },
            order_is_unsure: options.order_by.is_some() && !is_sure,
            needs_shuffle: row.needs_shuffle,
            scanned: row.scan_partitions.map(|count| count.round() as u32),
            is_keyless,
            neighbours_split: row.neighbours_kept.map(|kept| ((1.0 - kept) * 20.0) as u32),
            ties: (
                (row.stretch_imbalance * 5.0) as u32,
                row.name != "learned",
                (row.imbalance * 100.0) as u32,
            ),
        }
    }

    /// Why a row of this rank lost to the best.
    fn drawback(&self, best: &Self) -> &'static str {
        match self {
            _ if self.disorder != best.disorder => "it keeps less order, and order comes first",
            _ if self.rejects != best.rejects => "some records lack its key",
            _ if self.unevenness != best.unevenness => "its load is less even",
            _ if self.order_is_unsure != best.order_is_unsure => {
                "later records might lose their order, and order comes first"
            }
            _ if self.needs_shuffle != best.needs_shuffle => "it needs a shuffle",
            _ => "it does no better overall",
        }
    }
}

pub(super) fn recommend(all: &Comparison, options: &CompareOptions) -> Option<Recommendation> {
    let rank = |row: &&Compared| Rank::of(row, all, options);
    let best = all.strategies.iter().min_by_key(rank)?;
    let alternative = |does_better: &dyn Fn(&Compared) -> bool, how: &str| {
        let row = all.strategies.iter().filter(|row| does_better(row)).min_by_key(rank)?;
        Some(format!("{} {how}, but {}.", row.name, rank(&row).drawback(&rank(&best))))
    };
    let mut reason = vec![match best.distinct_keys {
        Some(_) if best.plan.field_key().is_some() => format!("Use {}.", best.name),
        Some(_) => format!("Use {}, keyed by {}.", best.name, best.key),
        None => format!(
            "Use {}: no key spreads these records evenly. It keeps no order, so give `order_by=` if you need one.",
            best.name
        ),
    }];
    if let Some((field, kept)) = options.order_by.as_ref().zip(best.order_kept) {
        let by_cell =
            all.strategies.iter().find(|row| row.name == "hash").and_then(|row| row.order_kept);
        let by_cell = by_cell
            .filter(|&theirs| theirs < kept)
            .map(|theirs| format!(", where a hash of the cell keeps {}", percent(theirs)));
        reason.push(format!(
            "It keeps the order of {} of the values of {field}{}.",
            percent(kept),
            by_cell.unwrap_or_default()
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
    reason.extend(best.warnings());
    let is_by_place =
        |row: &Compared| row.distinct_keys.is_some() && row.plan.field_key().is_none();
    if best.order_kept.is_some() && !is_by_place(best) {
        let keeps_order = |row: &Compared| is_by_place(row) && row.order_kept >= best.order_kept;
        reason.extend(alternative(&keeps_order, "keeps that order here too"));
    }
    if let Some((field, shuffles)) = options.group_by.as_ref().zip(best.needs_shuffle) {
        reason.push(format!(
            "Grouping by {field} needs {} shuffle.",
            if shuffles { "a" } else { "no" }
        ));
        reason.extend(alternative(&|row| row.needs_shuffle < Some(shuffles), "needs none"));
    }
    if let Some((field, count)) = options.scan_by.as_ref().zip(best.scan_partitions) {
        reason
            .push(format!("A scan by {field} reads {count:.1} of {} partitions.", all.partitions));
        reason.extend(alternative(&|row| row.scan_partitions < Some(count - 0.5), "reads fewer"));
    }
    let mut sequential =
        all.strategies.iter().filter(|row| row.sequential && row.name != best.name);
    if let Some(row) = sequential.clone().find(|row| row.plan.field_key().is_some()) {
        reason.push(format!(
            "{} is sequential: within a short stretch, its fullest partition has {:.1} times the mean.",
            row.name, row.stretch_imbalance
        ));
    } else if sequential.any(|row| row.name == "range") {
        reason.push(
            "The records come place by place. If the real stream does not, give them in its order."
                .to_owned(),
        );
    }
    Some(Recommendation { name: best.name.clone(), reason: reason.join(" ") })
}
