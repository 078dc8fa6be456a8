//! Changing an old plan: each partition that has too much gives away what is least tied to the rest.

use super::deal::two_of;
use super::{MOST_PIECES, Unpinned};
use crate::learn::cut::Cutter;
use crate::learn::located::Located;
use crate::learn::partition::{Graph, split};
use crate::learn::pin::fill_level;
use crate::plan::{Pin, Ranges};

/// Where load varies in time, a partition is cut into about this many pieces to choose from.
const PIECES_TO_CHOOSE_FROM: f64 = 64.0;

/// How far a piece that is dealt may be over its share.
const PIECE_SLACK: f64 = 0.03;

/// How much of one old partition's load each new partition is to have.
type Shares = Vec<(u32, f64)>;

/// The old ranges with load moved only out of partitions that are over the level by `slack`, or are gone.
///
/// `floors` has what the `pins` put on each new partition. If the load `varies` in time, what moves is
/// chosen to keep every stretch even. It is `None` if there are too few places, or too many ranges.
pub(in crate::learn) fn shift(
    cutter: Cutter<'_>,
    old: &Ranges,
    sample: &Located,
    (pins, floors): (&[Pin], &[f64]),
    slack: f64,
    varies: bool,
) -> Option<Ranges> {
    let unpinned = Unpinned::new(sample, pins, &old.ranges, floors.len())?;
    let places = &unpinned.places;
    let homes = Vec::from_iter(places.cells.iter().map(|cell| old.range_at(cell.path()).partition));
    let count = floors.len().max(homes.iter().max().map_or(0, |&last| last as usize + 1));
    let territories = places.graph.divide(&homes, count);
    let loads = Vec::from_iter(territories.iter().map(|(graph, _)| graph.total_load() as f64));
    let level = fill_level(floors, loads.iter().sum());
    let tolerance = cutter.spare(sample.records.len()) / 4.0;
    let shares = share_out(&places.graph.contract(&homes, count), floors, level, slack, tolerance);

    let piece_load = level / PIECES_TO_CHOOSE_FROM.min(MOST_PIECES as f64 / count as f64);
    let (mut pieces, mut owners) = (vec![0; homes.len()], Vec::new());
    // The pieces of each partition that gives any away.
    let mut choices = Vec::new();
    for (home, ((graph, nodes), shares)) in (0..).zip(territories.iter().zip(&shares)) {
        let gives = shares.iter().any(|share| share.0 != home);
        let divided = shares.iter().flat_map(|&(owner, load)| {
            let count = if varies && gives { (load / piece_load).round().max(1.0) } else { 1.0 };
            std::iter::repeat_n((owner, load / count), count as usize)
        });
        let (own, sizes): (Vec<u32>, Vec<f64>) = divided.unzip();
        // Many partitions may give to one, so each cut is held to a part of the smallest share.
        let smallest = sizes.iter().copied().fold(f64::MAX, f64::min);
        let slack = if varies { PIECE_SLACK } else { tolerance * smallest / level };
        for (&node, piece) in nodes.iter().zip(split(graph, &sizes, slack)) {
            pieces[node as usize] = owners.len() as u32 + piece;
        }
        choices.extend(gives.then_some(owners.len()..owners.len() + own.len()));
        owners.extend(own);
    }
    if varies && !choices.is_empty() {
        let mut aims = vec![0.0; floors.len()];
        shares.iter().flatten().for_each(|&(owner, load)| aims[owner as usize] += load);
        // Two pieces of one old partition trade places, so as much moves as before.
        owners = unpinned.dealer(&pieces, owners, &aims).deal(|random| {
            let own = &choices[random as usize % choices.len()];
            two_of(own.len(), random).map(|piece| own.start + piece)
        });
    }

    // A tile with no records keeps its partition, unless the nearest records leave that one.
    let partitions = places.tiles.iter().map(|&(cell, node)| {
        let before = old.range_at(cell.path()).partition;
        let follows = before == homes[node as usize] || before >= cutter.partitions;
        if follows { owners[pieces[node as usize] as usize] } else { before }
    });
    unpinned.ranges(partitions, old.finest, Vec::new())
}

/// Hands each partition's excess to those with room, first to the ones that it is tied to most.
/// `slack` and `tolerance`, the least that is worth a move, are parts of the `level`.
fn share_out(
    partitions: &Graph,
    floors: &[f64],
    level: f64,
    slack: f64,
    tolerance: f64,
) -> Vec<Shares> {
    let load = |partition: usize| partitions.loads[partition] as f64;
    let mut room = Vec::from_iter((0..).zip(floors).map(|(at, floor)| level - floor - load(at)));
    let shares = (0..partitions.len()).map(|donor| {
        let most = floors.get(donor).map_or(0.0, |floor| (level * (1.0 + slack) - floor).max(0.0));
        let least = if most > 0.0 { tolerance * level } else { 0.0 };
        let kept = if load(donor) > most + least { most } else { load(donor) };
        let mut shares = Vec::from_iter((kept > 0.0).then_some((donor as u32, kept)));
        let mut excess = load(donor) - kept;
        while excess > 0.0 {
            let has_room = |edge: &&(u32, u32)| {
                room.get(edge.0 as usize).is_some_and(|&room| room > 2.0 * tolerance * level)
            };
            let beside = partitions.edges(donor).iter().filter(has_room).max_by_key(|edge| edge.1);
            let emptiest = || (0..room.len()).max_by(|&a, &b| room[a].total_cmp(&room[b]));
            let to = beside.map(|edge| edge.0 as usize).or_else(emptiest).unwrap_or(0);
            // A last crumb goes with the rest, and is not cut off by itself.
            let is_last = room[to] <= 0.0 || excess <= room[to] + tolerance * level;
            let given = if is_last { excess } else { room[to] };
            shares.push((to as u32, given));
            room[to] -= given;
            excess -= given;
        }
        shares
    });
    shares.collect()
}
