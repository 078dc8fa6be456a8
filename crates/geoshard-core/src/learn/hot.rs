//! What a range plan's report says of single spots.

use super::cut::{Atom, Cutter};
use super::{FEWEST_TO_BE_HOT, Findings, Observation, tally};
use crate::plan::Ranges;
use crate::{Cell, Grid};

/// The busy cells in which one repeated record is more than half of all.
pub(super) fn uniform_cells(
    cells: &[Cell],
    atoms: &[Atom],
    observations: &[Observation],
) -> Vec<Cell> {
    let repeats =
        tally(cells.iter().zip(observations).map(|(cell, seen)| (*cell, seen.content_id)));
    let load =
        |cell: Cell| atoms.binary_search_by_key(&cell, |atom| atom.0).map_or(0, |at| atoms[at].1);
    let dominant = repeats
        .into_iter()
        .filter(|&((cell, _), count)| count >= FEWEST_TO_BE_HOT && 2 * count > load(cell));
    dominant.map(|((cell, _), _)| cell).collect()
}

pub(super) fn note(
    ranges: &Ranges,
    atoms: &[Atom],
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
    for &(cell, count) in atoms.iter().filter(|atom| atom.1 as f64 >= too_hot) {
        if let [partition] = ranges.partitions_at(cell.path()) {
            let remedy = match cutter.uniform.contains(&cell) {
                true => {
                    "Salt cannot spread it, since it comes from the content and these records are identical."
                }
                false => "--salt would spread it, at the cost of its order.",
            };
            findings.notes.push(format!(
                "Cell {cell} holds {:.1}% of the load in about a square metre, so it cannot be split. \
                 It has partition {partition} to itself. {remedy}",
                percent(count)
            ));
        }
    }

    let yard = yard_resolution(cutter.grid).min(cutter.finest);
    for run in atoms.chunk_by(|a, b| a.0.ancestor(yard) == b.0.ancestor(yard)) {
        let count = run.iter().map(|atom| atom.1).sum::<usize>();
        if count as f64 >= too_hot && run.iter().all(|atom| (atom.1 as f64) < too_hot) {
            findings.notes.push(format!(
                "Cell {} holds {:.1}% of the load within some 50 m, and is cut into keys a few metres wide. \
                 If that is one source whose position jitters, its records lose their order: round the position first.",
                run[0].0.ancestor(yard),
                percent(count)
            ));
        }
    }
}

/// Cells about as wide as the error of a poor position fix.
fn yard_resolution(grid: Grid) -> u8 {
    match grid {
        Grid::H3 => 11,
        Grid::S2 => 17,
        Grid::Quadkey => 19,
        Grid::Geohash => 8,
    }
}
