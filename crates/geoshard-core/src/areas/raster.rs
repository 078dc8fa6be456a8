//! A grid of tiles over the polygons. Most tiles lie wholly inside or outside each polygon, so most
//! points need no edge test. A tile that an edge crosses is cut into 8 by 8 squares, a bit for each.

use std::ops::RangeInclusive;

use geo_types::{Coord, Line, Rect};

use crate::geometry::interior::Interior;

const MOST_TILES_ACROSS: f64 = 1024.0;

/// Overlapping polygons each visit their own tiles. Past this many visits, tiles get larger.
const MOST_VISITS: f64 = 4e6;

const SQUARES: usize = 8;

/// In a tile's answer: no polygon reaches it.
const NONE: u32 = u32::MAX;

/// In a tile's answer: the other bits are where its entries start, and not a polygon.
const LISTED: u32 = 1 << 31;

/// A polygon in a tile.
#[derive(Clone, Copy)]
struct Entry {
    polygon: u32,
    is_last: bool,
    squares: Squares,
}

#[derive(Clone, Copy, PartialEq)]
struct Squares {
    on_edge: u64,
    inside: u64,
}

const WHOLE: Squares = Squares { on_edge: 0, inside: u64::MAX };

/// The squares of all tiles, as one grid.
#[derive(Clone, Copy)]
struct Tiles {
    extent: Rect,
    /// In tiles.
    across: usize,
    /// In squares.
    per_degree: Coord,
}

pub(super) struct Raster {
    tiles: Tiles,
    /// For each tile. Points come in no order, so most should cost a single miss of the cache.
    answers: Vec<u32>,
    /// Those of a tile are in the order of the polygons.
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
        let squares = across * SQUARES as f64;
        let per_degree =
            Coord { x: squares / extent.width().max(1e-9), y: squares / extent.height().max(1e-9) };
        let tiles = Tiles { extent, across: across as usize, per_degree };

        let interiors: Vec<Interior> = outlines.iter().map(|edges| Interior::new(edges)).collect();
        let (mut answers, mut found) = (vec![NONE; tiles.across * tiles.across], Vec::new());
        for (polygon, edges) in outlines.iter().enumerate() {
            let add = |tile: usize, squares| match answers[tile] {
                NONE if squares == WHOLE => answers[tile] = polygon as u32,
                NONE | LISTED => {
                    answers[tile] = LISTED;
                    found.push((tile, Entry { polygon: polygon as u32, is_last: false, squares }));
                }
                _ => {}
            };
            tiles.scan(edges, boxes[polygon], &interiors[polygon], add);
        }
        found.sort_by_key(|(tile, _)| *tile);
        let mut start = 0;
        for listed in found.chunk_by_mut(|a, b| a.0 == b.0) {
            answers[listed[0].0] = LISTED | start;
            listed[listed.len() - 1].1.is_last = true;
            start += listed.len() as u32;
        }
        let entries = found.into_iter().map(|(_, entry)| entry).collect();
        Self { tiles, answers, entries, interiors }
    }

    /// The first polygon that holds the point, inside or on its boundary.
    #[inline]
    pub(super) fn first_holding(&self, point: Coord) -> Option<usize> {
        let (low, high) = (self.tiles.extent.min(), self.tiles.extent.max());
        if point.x < low.x || point.y < low.y || point.x > high.x || point.y > high.y {
            return None;
        }
        let (row, column) = (self.tiles.row(point.y), self.tiles.column(point.x));
        let start = match self.answers[row / SQUARES * self.tiles.across + column / SQUARES] {
            NONE => return None,
            answer if answer & LISTED == 0 => return Some(answer as usize),
            answer => (answer ^ LISTED) as usize,
        };
        let square = bit(row, column);
        for &Entry { polygon, is_last, squares } in &self.entries[start..] {
            if squares.inside & square != 0
                || (squares.on_edge & square != 0 && self.interiors[polygon as usize].covers(point))
            {
                return Some(polygon as usize);
            }
            if is_last {
                break;
            }
        }
        None
    }
}

fn bit(row: usize, column: usize) -> u64 {
    1 << (row % SQUARES * SQUARES + column % SQUARES)
}

/// The squares of `open` that are joined to its first.
fn first_region(open: u64) -> u64 {
    const WEST_SIDE: u64 = 0x0101_0101_0101_0101;
    let mut region = open & open.wrapping_neg();
    loop {
        let sideways = (region << 1 & !WEST_SIDE) | (region & !WEST_SIDE) >> 1;
        let grown = (region | sideways | region << SQUARES | region >> SQUARES) & open;
        if std::mem::replace(&mut region, grown) == grown {
            return region;
        }
    }
}

impl Tiles {
    fn column(&self, lon: f64) -> usize {
        (((lon - self.extent.min().x) * self.per_degree.x) as usize).min(self.across * SQUARES - 1)
    }

    fn row(&self, lat: f64) -> usize {
        (((lat - self.extent.min().y) * self.per_degree.y) as usize).min(self.across * SQUARES - 1)
    }

    fn span(&self, rect: Rect) -> [RangeInclusive<usize>; 2] {
        [
            self.column(rect.min().x)..=self.column(rect.max().x),
            self.row(rect.min().y)..=self.row(rect.max().y),
        ]
    }

    /// Calls `add` for each tile that a polygon reaches, with what it holds of that tile.
    fn scan(
        &self,
        edges: &[Line],
        extent: Rect,
        interior: &Interior,
        mut add: impl FnMut(usize, Squares),
    ) {
        let [columns, rows] =
            self.span(extent).map(|span| span.start() / SQUARES..=span.end() / SQUARES);
        let (west, south, width) = (*columns.start(), *rows.start(), columns.clone().count());
        let mut on_edge = vec![0; width * rows.clone().count()];
        for edge in edges {
            // Pieces no longer than a square, with a margin for the rounding of their ends.
            let pieces = (edge.dx().abs() * self.per_degree.x)
                .max(edge.dy().abs() * self.per_degree.y) as u32
                + 1;
            let at =
                |piece: u32| edge.start + edge.delta() * (f64::from(piece) / f64::from(pieces));
            for piece in (0..pieces).map(|piece| Rect::new(at(piece), at(piece + 1))) {
                let margin = Coord { x: 1e-11, y: 1e-11 };
                let [across, down] =
                    self.span(Rect::new(piece.min() - margin, piece.max() + margin));
                for row in down.filter(|row| rows.contains(&(row / SQUARES))) {
                    for column in across.clone().filter(|at| columns.contains(&(at / SQUARES))) {
                        on_edge[(row / SQUARES - south) * width + column / SQUARES - west] |=
                            bit(row, column);
                    }
                }
            }
        }
        // Squares and tiles that no edge parts are on the same side, so one test serves them all.
        for (row, marks) in rows.zip(on_edge.chunks(width)) {
            let mut column = west;
            for run in marks.chunk_by(|a, b| a | b == 0) {
                let mut squares = Squares { on_edge: run[0], inside: 0 };
                let mut open = !run[0];
                while open != 0 {
                    let (region, first) = (first_region(open), open.trailing_zeros() as usize);
                    let offset = Coord {
                        x: ((column * SQUARES + first % SQUARES) as f64 + 0.5) / self.per_degree.x,
                        y: ((row * SQUARES + first / SQUARES) as f64 + 0.5) / self.per_degree.y,
                    };
                    if interior.covers(self.extent.min() + offset) {
                        squares.inside |= region;
                    }
                    open ^= region;
                }
                if squares.on_edge | squares.inside != 0 {
                    (column..column + run.len())
                        .for_each(|column| add(row * self.across + column, squares));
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
