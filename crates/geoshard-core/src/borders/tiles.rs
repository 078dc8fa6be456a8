//! The pieces of a plan whose keys are areas: a quadtree of boxes, each with the edges that matter in it.

use std::sync::Arc;

use geo_types::{Coord, Line, Rect};

use super::outline::{Shape, widened};
use super::piece::{Ground, Piece};
use super::{Owners, Probe};
use crate::areas::snap_distance_km;
use crate::cover::{longest_arc, touches_box};
use crate::geometry::parts::{bounds_of, rings};
use crate::sphere::EARTH_RADIUS_KM;
use crate::{Areas, Key, NO_AREA, Plan};

/// With more different edges than this, a tile is split before its owners are worked out.
const FEW_EDGES: usize = 16;
/// From this depth, where tiles are 40 m wide, they are worked out however many edges meet there.
const ALWAYS_JUDGED: u8 = 20;
/// How far beside an edge its two sides are looked at: a micrometre, which is above float noise.
const BESIDE_DEGREES: f64 = 1e-11;

pub(super) struct Tile {
    pub(super) rect: Rect,
    /// Those that touch it, and those that one of its points may snap to.
    edges: Vec<u32>,
}

impl Tile {
    /// Tiles are then 4 cm wide.
    pub(super) const DEEPEST: u8 = 30;

    pub(super) fn meets(&self, probe: &Probe) -> bool {
        Shape::Box(self.rect).meets(probe)
    }
}

struct Edge {
    line: Line,
    partition: u32,
    /// The radius of its polygon.
    detail: f32,
}

pub(super) struct AreaEdges {
    areas: Arc<Areas>,
    edges: Vec<Edge>,
    /// By the index of the area's name.
    partitions: Vec<u32>,
    /// The partition of the points that have no area.
    unmatched: u32,
    /// In radians.
    snap: f64,
}

impl AreaEdges {
    pub(super) fn of(plan: &Plan) -> Option<Self> {
        let (areas, hash) = (plan.areas()?, plan.hash()?);
        let partition = |name: &str| plan.hash_partition(hash, &Key::named(name.into()));
        let mut edges = Vec::new();
        for (name, shape) in areas.features() {
            let partition = partition(name);
            for polygon in shape {
                let bounds = bounds_of(rings(polygon).flatten().copied());
                let diagonal =
                    bounds.map_or(0.0, |own| longest_arc(Line::new(own.min(), own.max())));
                let lines = rings(polygon).flat_map(|ring| ring.array_windows());
                edges.extend(lines.map(|[from, to]| Edge {
                    line: Line::new(*from, *to),
                    partition,
                    detail: diagonal as f32 / 2.0,
                }));
            }
        }
        Some(Self {
            edges,
            partitions: areas.names().iter().map(|name| partition(name)).collect(),
            unmatched: partition(NO_AREA),
            snap: areas.snap_km() / EARTH_RADIUS_KM,
            areas: areas.clone(),
        })
    }

    pub(super) fn root(&self) -> Piece {
        let all = Vec::from_iter(0..self.edges.len() as u32);
        self.piece(Rect::new((-180.0, -90.0), (180.0, 90.0)), Owners::Any, all)
    }

    /// The south-west, south-east, north-west and north-east quarters. A narrow tile has only a southern and
    /// a northern half, or there would be millions round a pole.
    pub(super) fn split(&self, parent: &Piece, tile: &Tile) -> Vec<Piece> {
        let mut parts = tile.rect.split_y().to_vec();
        if Probe::is_wide(parts[0]) || Probe::is_wide(parts[1]) {
            parts = parts.into_iter().flat_map(Rect::split_x).collect();
        }
        let piece = |rect| {
            let (owners, edges) = match parent.owners.is_settled() {
                true => (parent.owners.clone(), Vec::new()),
                false => self.judge(rect, &tile.edges, parent.depth + 1),
            };
            self.piece(rect, owners, edges)
        };
        parts.into_iter().map(piece).collect()
    }

    fn piece(&self, rect: Rect, owners: Owners, edges: Vec<u32>) -> Piece {
        let edges = if owners.is_settled() { Vec::new() } else { edges };
        let detail = edges.iter().map(|&edge| self.edge(edge).detail).fold(f32::INFINITY, f32::min);
        let tile = Ground::Tile(Tile { rect, edges }.into());
        Piece::new(Shape::Box(rect).disc(), detail, owners, tile)
    }

    fn edge(&self, index: u32) -> &Edge {
        &self.edges[index as usize]
    }

    /// A tile's owners, and those of its parent's edges that matter in it.
    fn judge(&self, rect: Rect, inherited: &[u32], depth: u8) -> (Owners, Vec<u32>) {
        let probe = Probe::of_box(rect);
        let is_touching = |&edge: &u32| touches_box(self.edge(edge).line, &rect);
        let touching = Vec::from_iter(inherited.iter().copied().filter(is_touching));
        let Some(lines) = self.few_lines(&touching, depth) else {
            if self.snap == 0.0 {
                return (Owners::Any, touching);
            }
            // Each of its points has an edge within the tile's diagonal, so it snaps to none further off.
            let reach = self.snap.min(overestimated(2.0 * probe.radius, rect));
            return (Owners::Any, self.within(reach, rect, inherited));
        };
        let (mut partitions, mut has_gap) = (Vec::new(), false);
        for point in faces(&lines, rect) {
            match self.areas.holding(point) {
                Some(area) => partitions.push(self.partitions[area]),
                None => has_gap = true,
            }
        }
        if !has_gap || self.snap == 0.0 {
            partitions.extend(has_gap.then_some(self.unmatched));
            return (Owners::among(partitions), touching);
        }
        let mut near = Vec::from_iter(
            self.within(self.snap, rect, inherited)
                .into_iter()
                .map(|edge| (edge, snap_distance(rect.center(), self.edge(edge).line))),
        );
        let nearest = near.iter().map(|(_, distance)| *distance).fold(f64::INFINITY, f64::min);
        // No point of the tile is further than this from the edge that is nearest to its centre.
        let furthest = overestimated(nearest + probe.radius, rect);
        let reach = overestimated(furthest.min(self.snap) + probe.radius, rect);
        near.retain(|(edge, distance)| *distance <= reach || is_touching(edge));
        partitions.extend(near.iter().map(|&(edge, _)| self.edge(edge).partition));
        partitions.extend((furthest > self.snap).then_some(self.unmatched));
        (Owners::among(partitions), near.into_iter().map(|(edge, _)| edge).collect())
    }

    /// Their lines with no repeats, since neighbours share theirs, unless there are too many to judge.
    fn few_lines(&self, edges: &[u32], depth: u8) -> Option<Vec<Line>> {
        let mut lines = Vec::<Line>::new();
        for line in edges.iter().map(|&edge| self.edge(edge).line) {
            if !lines.contains(&line) && !lines.contains(&Line::new(line.end, line.start)) {
                lines.push(line);
            }
            if lines.len() > FEW_EDGES && depth < ALWAYS_JUDGED {
                return None;
            }
        }
        Some(lines)
    }

    /// At least the edges that come within a distance of a box, also across the antimeridian.
    fn within(&self, distance: f64, rect: Rect, edges: &[u32]) -> Vec<u32> {
        let wide = widened(rect, distance);
        let turns = [-360.0, 0.0, 360.0].map(|x| Coord { x, y: 0.0 });
        let turned = turns.map(|turn| Rect::new(wide.min() + turn, wide.max() + turn));
        let is_near = |&edge: &u32| turned.iter().any(|own| touches_box(self.edge(edge).line, own));
        edges.iter().copied().filter(is_near).collect()
    }
}

/// In radians, as snapping measures it.
fn snap_distance(point: Coord, line: Line) -> f64 {
    let from = |turn: f64| Coord { x: point.x + turn, ..point };
    let is_facing = |point: &Coord| {
        line.start.x.min(line.end.x) - 180.0 <= point.x
            && point.x <= line.start.x.max(line.end.x) + 180.0
    };
    let points = [-360.0, 0.0, 360.0].map(from).into_iter().filter(is_facing);
    points.map(|point| snap_distance_km(point, line)).fold(f64::INFINITY, f64::min)
        / EARTH_RADIUS_KM
}

/// The most that snapping makes of a true distance. It finds an edge's nearest point on a flat map, which
/// errs with the square of the longitudes that the distance spans.
fn overestimated(distance: f64, rect: Rect) -> f64 {
    let spanned = (widened(rect, distance).width() - rect.width()).to_radians() / 2.0;
    distance * (1.0 + (spanned * spanned).min(2.0))
}

/// A point in each of the faces that some lines cut a box into, and each of their ends in the box.
fn faces(lines: &[Line], rect: Rect) -> Vec<Coord> {
    let mut points = vec![rect.center()];
    for line in lines {
        let ends = [line.start, line.end].into_iter();
        points.extend(ends.filter(|&end| touches_box(Line::new(end, end), &rect)));
        let (along, length) = (line.delta(), line.dx().hypot(line.dy()));
        let Some([first, last]) = span_within(*line, rect).filter(|_| length > 0.0) else {
            continue;
        };
        let normal = Coord { x: -along.y, y: along.x } / length;
        // How far along the line a point is, from 0 to 1, and how far beside it, in degrees.
        let place = |point: Coord| {
            let Coord { x, y } = point - line.start;
            ((x * along.x + y * along.y) / (length * length), x * normal.x + y * normal.y)
        };
        let mut cuts = vec![first, last];
        for [from, to] in lines.iter().map(|other| [other.start, other.end].map(place)) {
            cuts.extend(
                [from, to].iter().filter(|end| end.1.abs() < BESIDE_DEGREES).map(|end| end.0),
            );
            if from.1 * to.1 < 0.0 {
                cuts.push(from.0 + (to.0 - from.0) * from.1 / (from.1 - to.1));
            }
        }
        cuts.retain(|cut| (first..=last).contains(cut));
        cuts.sort_unstable_by(f64::total_cmp);
        for [from, to] in cuts.array_windows() {
            if (to - from) * length > BESIDE_DEGREES {
                let middle = line.start + along * from.midpoint(*to);
                points.extend([-1.0, 1.0].map(|side| middle + normal * side * BESIDE_DEGREES));
            }
        }
    }
    points.retain(|point| point.x.abs() <= 180.0 && point.y.abs() <= 90.0);
    points
}

/// The part of a line that is in a box, as shares of its length.
fn span_within(line: Line, rect: Rect) -> Option<[f64; 2]> {
    let (low, high) = (rect.min() - line.start, rect.max() - line.start);
    let (mut first, mut last) = (0.0, 1.0);
    for (step, low, high) in [(line.dx(), low.x, high.x), (line.dy(), low.y, high.y)] {
        // A line that is level on this axis is known to touch the box.
        if step != 0.0 {
            let (one, other) = (low / step, high / step);
            (first, last) = (one.min(other).max(first), one.max(other).min(last));
        }
    }
    (first <= last).then_some([first, last])
}
