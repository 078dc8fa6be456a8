//! Douglas and Peucker's straightening, which here never makes two arcs cross or touch.
//!
//! A run of vertices becomes a chord only if the strip that holds the run has no other vertex in it,
//! and no other edge joins the same two points. Nothing then lies between the run and its chord.

use std::collections::HashSet;

use super::arcs::{Arc, Vertex};
use super::lattice::{Frame, Lattice, Point};

/// How far a chord may stray from a vertex, as a multiple of the vertex's doubt. Less would leave
/// steps in a straight border.
pub(super) const STRAY_IN_RADII: f32 = 1.5;

pub(super) fn straighten(arcs: &mut [Arc], lattice: Lattice) {
    let all = arcs.iter().flat_map(|arc| &arc.vertices).map(|vertex| vertex.at);
    let mut index = Vec::from_iter(all.zip(0..));
    sort_as_tree(&mut index, 0);
    // Only an edge at the end of an arc can join the same points as a chord of another arc, or of its own loop.
    let outer =
        arcs.iter().flat_map(|arc| [&arc.vertices[..2], &arc.vertices[arc.vertices.len() - 2..]]);
    let mut edges = HashSet::<_, foldhash::fast::RandomState>::from_iter(outer.map(ends_of));
    let mut offset = 0;
    for arc in arcs {
        let (mut kept, mut ends, mut first) =
            (vec![arc.vertices[0]], vec![arc.vertices.len() - 1], 0);
        while let Some(&last) = ends.last() {
            let run = &arc.vertices[first..=last];
            let is_own =
                |number: u32| (offset + first..=offset + last).contains(&(number as usize));
            match furthest(run, lattice) {
                Some((at, is_close))
                    if !(is_close
                        && is_alone(run, &index, &is_own)
                        && edges.insert(ends_of(run))) =>
                {
                    ends.push(first + at);
                }
                _ => {
                    kept.push(arc.vertices[last]);
                    first = last;
                    ends.pop();
                }
            }
        }
        offset += std::mem::replace(&mut arc.vertices, kept).len();
    }
}

fn ends_of(run: &[Vertex]) -> [Point; 2] {
    let (first, last) = (run[0].at, run[run.len() - 1].at);
    [first.min(last), first.max(last)]
}

fn bounds(run: &[Vertex]) -> Frame {
    run.iter().fold([run[0].at; 2], |[low, high], Vertex { at, .. }| {
        [[0, 1].map(|axis| low[axis].min(at[axis])), [0, 1].map(|axis| high[axis].max(at[axis]))]
    })
}

/// The inner vertex that is furthest from the chord, and whether all are close enough to it.
fn furthest(run: &[Vertex], lattice: Lattice) -> Option<(usize, bool)> {
    let inner = run.get(1..run.len() - 1).filter(|inner| !inner.is_empty())?;
    let rect = lattice.rect(bounds(run));
    let (origin, widest) =
        (lattice.degrees(run[0].at), 0f64.clamp(rect.min().y, rect.max().y).to_radians().cos());
    let radians = |vertex: &Vertex| {
        let step = lattice.degrees(vertex.at) - origin;
        [(step.x * widest).to_radians(), step.y.to_radians()]
    };
    let [x, y] = radians(&run[run.len() - 1]);
    let (mut most, mut is_close) = ((0, -1.0), [x, y] != [0.0; 2]);
    for (index, vertex) in (1..).zip(inner) {
        let own = radians(vertex);
        let share =
            ((own[0] * x + own[1] * y) / (x * x + y * y).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0);
        let square = (own[0] - share * x).powi(2) + (own[1] - share * y).powi(2);
        is_close &= square <= f64::from(STRAY_IN_RADII * vertex.doubt).powi(2);
        most = if square > most.1 { (index, square) } else { most };
    }
    Some((most.0, is_close))
}

/// Whether the narrowest strip along the chord that holds the run has no other vertex.
fn is_alone(run: &[Vertex], index: &[(Point, u32)], is_own: &dyn Fn(u32) -> bool) -> bool {
    let (first, last) = (run[0].at, run[run.len() - 1].at);
    let from_first =
        |point: Point| [0, 1].map(|axis| i64::from(point[axis]) - i64::from(first[axis]));
    let chord = from_first(last);
    let place = |point: Point| {
        let [x, y] = from_first(point);
        [x * chord[0] + y * chord[1], y * chord[0] - x * chord[1]]
    };
    let strip = run.iter().map(|vertex| place(vertex.at)).fold([[0; 2]; 2], |strip, own| {
        [0, 1].map(|axis| [own[axis].min(strip[axis][0]), own[axis].max(strip[axis][1])])
    });
    let is_in_the_way = |point: Point, number: u32| {
        let is_within = |(own, [low, high]): (i64, [i64; 2])| (low..=high).contains(&own);
        !is_own(number)
            && point != first
            && point != last
            && place(point).into_iter().zip(strip).all(is_within)
    };
    !any_within(index, 0, bounds(run), &is_in_the_way)
}

/// Makes a k-d tree: the middle point parts the rest on one axis, and each half is sorted by the other.
fn sort_as_tree(points: &mut [(Point, u32)], axis: usize) {
    if points.len() > 1 {
        let (lower, _, upper) =
            points.select_nth_unstable_by_key(points.len() / 2, |own| own.0[axis]);
        sort_as_tree(lower, 1 - axis);
        sort_as_tree(upper, 1 - axis);
    }
}

fn any_within(
    tree: &[(Point, u32)],
    axis: usize,
    frame @ [low, high]: Frame,
    is_wanted: &dyn Fn(Point, u32) -> bool,
) -> bool {
    let (lower, [(point, number), upper @ ..]) = tree.split_at(tree.len() / 2) else {
        return false;
    };
    let is_within = [0, 1].into_iter().all(|axis| (low[axis]..=high[axis]).contains(&point[axis]));
    (is_within && is_wanted(*point, *number))
        || (low[axis] <= point[axis] && any_within(lower, 1 - axis, frame, is_wanted))
        || (high[axis] >= point[axis] && any_within(upper, 1 - axis, frame, is_wanted))
}
