//! What a range plan's report says of single spots.

use super::cut::{Cutter, Leaf};
use super::located::Located;
use super::{FEWEST_TO_BE_HOT, Findings, Observation, tally};
use crate::metrics::stretch_count;
use crate::plan::Ranges;
use crate::{Cell, Grid};

const FEWEST_IN_A_PEAK: usize = 50;
const MOST_PEAKS: usize = 16;

/// The busy cells in which one repeated record is more than half of all.
pub(super) fn uniform_cells(sample: &Located, observations: &[Observation]) -> Vec<Cell> {
    let leaves = sample.records.iter().map(|&leaf| sample.leaves[leaf as usize]);
    let busy = leaves.zip(observations).filter(|(leaf, _)| leaf.1 >= FEWEST_TO_BE_HOT);
    let dominant = tally(busy.map(|(leaf, observed)| (leaf, observed.content_id)))
        .into_iter()
        .filter(|&((leaf, _), count)| count >= FEWEST_TO_BE_HOT && 2 * count > leaf.1);
    dominant.map(|((leaf, _), _)| leaf.0).collect()
}

/// The cells that have well over a fair share of some stretch, and twice their usual share there. The highest is first.
pub(super) fn peaks(sample: &Located, partitions: u32) -> Vec<(Cell, f64)> {
    let (total, mut peaks) = (sample.records.len(), Vec::new());
    let length = total.div_ceil(stretch_count(total, partitions)).max(1);
    for stretch in sample.records.chunks_exact(length) {
        let repeated = stretch
            .iter()
            .copied()
            .filter(|&leaf| sample.leaves[leaf as usize].1 >= FEWEST_IN_A_PEAK);
        for (leaf, count) in
            tally(repeated).into_iter().filter(|(_, count)| *count >= FEWEST_IN_A_PEAK)
        {
            let ((cell, all), share) = (sample.leaves[leaf as usize], count as f64 / length as f64);
            if share * f64::from(partitions) > 1.5 && share > 2.0 * all as f64 / total as f64 {
                peaks.push((cell, share));
            }
        }
    }
    let mut highest: Vec<(Cell, f64)> = Vec::new();
    while let Some(&top) =
        peaks.iter().max_by(|a, b| a.1.total_cmp(&b.1)).filter(|_| highest.len() < MOST_PEAKS)
    {
        peaks.retain(|(cell, _)| *cell != top.0);
        highest.push(top);
    }
    highest
}

pub(super) fn note(
    ranges: &Ranges,
    leaves: &[Leaf],
    cutter: Cutter<'_>,
    total: usize,
    findings: &mut Findings,
) {
    let too_hot = (total as f64 / f64::from(cutter.partitions) * cutter.max_imbalance)
        .max(FEWEST_TO_BE_HOT as f64);
    let percent = |count: usize| 100.0 * count as f64 / total as f64;
    findings
        .salted
        .extend(ranges.pins.iter().filter(|pin| pin.partitions.len() > 1).map(|pin| pin.cell));
    for &(cell, count) in leaves.iter().filter(|leaf| leaf.1 as f64 >= too_hot) {
        if let [partition] = ranges.partitions_at(cell.path()) {
            let remedy = match cutter.uniform.contains(&cell) {
                true => {
                    "Salt cannot spread it, since it comes from the content and these records are identical."
                }
                false => "`salt=` would spread it, at the cost of its order.",
            };
            findings.notes.push(format!(
                "Cell {cell} holds {:.1}% of the load in about a square metre, so it cannot be split. \
                 It has partition {partition} to itself. {remedy}",
                percent(count)
            ));
        }
    }

    if let Some((cell, share)) =
        cutter.peaks.iter().find(|(cell, _)| ranges.partitions_at(cell.path()).len() == 1)
    {
        findings.notes.push(format!(
            "Cell {cell} holds {:.1}% of the load in its busiest stretch, in about a square metre. No cut evens that out, \
             but `salt=` would, at the cost of its order.",
            100.0 * share
        ));
    }

    let jitter = jitter_resolution(cutter.grid).min(cutter.finest);
    for run in leaves.chunk_by(|a, b| a.0.ancestor(jitter) == b.0.ancestor(jitter)) {
        let count = run.iter().map(|leaf| leaf.1).sum::<usize>();
        if count as f64 >= too_hot && run.iter().all(|leaf| (leaf.1 as f64) < too_hot) {
            findings.notes.push(format!(
                "Cell {} holds {:.1}% of the load within some 50 m, and is cut into keys a few metres wide. \
                 If that is one source whose position jitters, its records lose their order: round the position first.",
                run[0].0.ancestor(jitter),
                percent(count)
            ));
        }
    }
}

/// Cells about as wide as the error of a poor position fix.
fn jitter_resolution(grid: Grid) -> u8 {
    match grid {
        Grid::H3 => 11,
        Grid::S2 => 17,
        Grid::Quadkey => 19,
        Grid::Geohash => 8,
    }
}
