//! A grid of tiles over the polygons. Most tiles lie wholly inside or outside each polygon, so most
//! points need no edge test.

use std::ops::RangeInclusive;

use geo_types::{Coord, Line, Rect};

use crate::geometry::interior::Interior;

const MOST_TILES_ACROSS: f64 = 1024.0;

/// Overlapping polygons each visit their own tiles. Past this many visits, tiles get larger.
const MOST_VISITS: f64 = 4e6;

#[derive(Clone, Copy)]
struct Entry {
    polygon: u32,
    /// Whether the whole tile is inside it.
    whole: bool,
}

#[derive(Clone, Copy)]
struct Tiles {
    extent: Rect,
    across: usize,
    per_degree: Coord,
}

pub(super) struct Raster {
    tiles: Tiles,
    /// Where each tile's entries start. They are in the order of the polygons.
    starts: Vec<u32>,
    entries: Vec<Entry>,
    interiors: Vec<Interior>,
}

impl Raster {
    /// There is at least one outline, and each has an edge.
    pub(super) fn new(outlines: &[Vec<Line>]) -> Self {
        let boxes: Vec<Rect> =
            outlines.iter().map(|edges| bounds(edges.iter().map(|edge| edge.start))).collect();
        let extent = bounds(boxes.iter().flat_map(|rect| [rect.min(), rect.max()]));
        let size = |rect: &Rect| rect.width() * rect.height();
        let layers = boxes.iter().map(size).sum::<f64>() / size(&extent);
        #[expect(
            clippy::manual_clamp,
            reason = "areas with no extent give NaN, which a clamp would keep"
        )]
        let across = (MOST_VISITS / layers).sqrt().min(MOST_TILES_ACROSS).max(1.0).floor();
        let per_degree =
            Coord { x: across / extent.width().max(1e-9), y: across / extent.height().max(1e-9) };
        let tiles = Tiles { extent, across: across as usize, per_degree };

        let interiors: Vec<Interior> = outlines.iter().map(|edges| Interior::new(edges)).collect();
        let mut found = Vec::new();
        for (index, edges) in outlines.iter().enumerate() {
            let add = |tile: usize, whole| {
                found.push((tile as u32, Entry { polygon: index as u32, whole }))
            };
            tiles.scan(edges, boxes[index], &interiors[index], add);
        }
        found.sort_by_key(|(tile, _)| *tile);
        let mut starts = vec![0; tiles.across * tiles.across + 1];
        found.iter().for_each(|(tile, _)| starts[*tile as usize + 1] += 1);
        (1..starts.len()).for_each(|tile| starts[tile] += starts[tile - 1]);
        Self {
            tiles,
            starts,
            entries: found.into_iter().map(|(_, entry)| entry).collect(),
            interiors,
        }
    }

    /// The first polygon that holds the point, inside or on its boundary.
    #[inline]
    pub(super) fn first_holding(&self, point: Coord) -> Option<usize> {
        let (low, high) = (self.tiles.extent.min(), self.tiles.extent.max());
        if point.x < low.x || point.y < low.y || point.x > high.x || point.y > high.y {
            return None;
        }
        let tile = self.tiles.row(point.y) * self.tiles.across + self.tiles.column(point.x);
        let entries = &self.entries[self.starts[tile] as usize..self.starts[tile + 1] as usize];
        let holds =
            |entry: &&Entry| entry.whole || self.interiors[entry.polygon as usize].covers(point);
        entries.iter().find(holds).map(|entry| entry.polygon as usize)
    }
}

impl Tiles {
    fn column(&self, lon: f64) -> usize {
        (((lon - self.extent.min().x) * self.per_degree.x) as usize).min(self.across - 1)
    }

    fn row(&self, lat: f64) -> usize {
        (((lat - self.extent.min().y) * self.per_degree.y) as usize).min(self.across - 1)
    }

    fn span(&self, rect: Rect) -> [RangeInclusive<usize>; 2] {
        [
            self.column(rect.min().x)..=self.column(rect.max().x),
            self.row(rect.min().y)..=self.row(rect.max().y),
        ]
    }

    /// Calls `add` for each tile that a polygon reaches, with whether it holds all of that tile.
    fn scan(
        &self,
        edges: &[Line],
        extent: Rect,
        interior: &Interior,
        mut add: impl FnMut(usize, bool),
    ) {
        let [columns, rows] = self.span(extent);
        let (west, south, width) = (*columns.start(), *rows.start(), columns.clone().count());
        let mut on_edge = vec![false; width * rows.clone().count()];
        for edge in edges {
            // Pieces no longer than a tile, with room for the rounding of their ends.
            let pieces = (edge.dx().abs() * self.per_degree.x)
                .max(edge.dy().abs() * self.per_degree.y) as u32
                + 1;
            let at =
                |piece: u32| edge.start + edge.delta() * (f64::from(piece) / f64::from(pieces));
            for piece in (0..pieces).map(|piece| Rect::new(at(piece), at(piece + 1))) {
                let room = Coord { x: 1e-11, y: 1e-11 };
                let [across, down] = self.span(Rect::new(piece.min() - room, piece.max() + room));
                for row in down.filter(|row| rows.contains(row)) {
                    let inside = across.clone().filter(|column| columns.contains(column));
                    inside.for_each(|column| on_edge[(row - south) * width + column - west] = true);
                }
            }
        }
        for (row, marks) in rows.zip(on_edge.chunks(width)) {
            let mut column = west;
            // Tiles that no edge parts are on the same side, so one test serves them all.
            for run in marks.chunk_by(bool::eq) {
                let offset = Coord {
                    x: (column as f64 + 0.5) / self.per_degree.x,
                    y: (row as f64 + 0.5) / self.per_degree.y,
                };
                if run[0] || interior.covers(self.extent.min() + offset) {
                    (column..column + run.len())
                        .for_each(|column| add(row * self.across + column, !run[0]));
                }
                column += run.len();
            }
        }
    }
}

fn bounds(coords: impl Iterator<Item = Coord>) -> Rect {
    let grown = |a: Rect, b: Rect| {
        let low = Coord { x: a.min().x.min(b.min().x), y: a.min().y.min(b.min().y) };
        Rect::new(low, Coord { x: a.max().x.max(b.max().x), y: a.max().y.max(b.max().y) })
    };
    coords
        .map(|coord| Rect::new(coord, coord))
        .reduce(grown)
        .unwrap_or(Rect::new(Coord::zero(), Coord::zero()))
}
