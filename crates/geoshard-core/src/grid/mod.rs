//! Four grids behind one model: a cell is a path down a tree, packed into 64 bits.
//!
//! Paths are left-aligned, with zeros for the levels below the cell. So the numeric order of
//! paths is the grid's own cell order, and a cell's descendants fill one interval of it.

mod cell;
mod geohash;
mod h3;
mod quadkey;
mod s2;

use std::ops::RangeInclusive;

pub use cell::Cell;
use geo_types::Rect;

use crate::LonLat;
use crate::names::named_choices;
use crate::rejection::excerpt;
use crate::sphere::Vector;

/// A system of cells that covers the Earth at several resolutions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
#[non_exhaustive]
pub enum Grid {
    /// Uber's hexagons, spelled in hexadecimal.
    #[default]
    H3,
    /// Google's S2 cells, spelled as tokens.
    S2,
    /// Web Mercator tiles. Points past 85.05° fall in the first or last row.
    Quadkey,
    /// Geohashes. The resolution is the length.
    Geohash,
}

named_choices!(Grid { H3 => "h3", S2 => "s2", Quadkey => "quadkey", Geohash => "geohash" });

/// A cell or resolution that its grid does not have.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct GridError(String);

/// The ground of one cell.
pub(crate) enum Outline {
    /// A box in longitude and latitude.
    Box(Rect),
    /// Counter-clockwise corners, joined by great circles.
    Corners(Vec<Vector>),
}

impl Grid {
    /// The resolutions that this grid has, from coarse to fine.
    pub fn resolutions(self) -> RangeInclusive<u8> {
        match self {
            Self::H3 => 0..=15,
            Self::S2 => 0..=30,
            Self::Quadkey => 1..=30,
            Self::Geohash => 1..=12,
        }
    }

    /// The resolution whose cells are about 5 to 10 km across.
    pub fn default_resolution(self) -> u8 {
        match self {
            Self::H3 => 6,
            Self::S2 => 10,
            Self::Quadkey => 12,
            Self::Geohash => 5,
        }
    }

    /// The resolution of this grid whose cells are nearest in size to `cell`, which may be of any grid.
    pub fn resolution_like(self, cell: Cell) -> u8 {
        let cells_log = |grid: Self, resolution: u8| {
            let children =
                if grid == Self::H3 { 7.0 } else { f64::from(1 << grid.bits_per_level()) };
            let levels = f64::from(resolution - grid.resolutions().start());
            (grid.roots().count() as f64).ln() + levels * f64::ln(children)
        };
        let miss = |&resolution: &u8| {
            (cells_log(self, resolution) - cells_log(cell.grid(), cell.resolution())).abs()
        };
        self.resolutions().min_by(|a, b| miss(a).total_cmp(&miss(b))).unwrap_or_default()
    }

    /// The resolution whose cells are about a metre across.
    pub(crate) fn metre_resolution(self) -> u8 {
        match self {
            Self::H3 => 15,
            Self::S2 => 23,
            Self::Quadkey => 25,
            Self::Geohash => 10,
        }
    }

    /// The cell that holds `point`.
    ///
    /// # Errors
    /// If the grid has no such resolution.
    #[inline]
    pub fn cell(self, point: LonLat, resolution: u8) -> Result<Cell, GridError> {
        self.check(resolution).map(|()| self.encode(point, resolution))
    }

    /// Reads a cell in the grid's usual spelling.
    ///
    /// # Errors
    /// If `text` names no cell of this grid.
    pub fn parse_cell(self, text: &str) -> Result<Cell, GridError> {
        let parsed = match self {
            Self::H3 => h3::parse(text),
            Self::S2 => s2::parse(text),
            Self::Quadkey => cell::parse_digits(self, quadkey::DIGITS, text),
            Self::Geohash => cell::parse_digits(self, geohash::DIGITS, text),
        };
        parsed
            .map(|(path, resolution)| Cell::new(self, path, resolution))
            .ok_or_else(|| GridError(format!("{} is not a cell of {self}", excerpt(text))))
    }

    /// The coarsest cell that starts after the finest cell at one [position](Cell::position), and
    /// holds the finest cell at a later one. It is `None` unless they are such positions.
    pub fn cell_between(self, earlier: u64, later: u64) -> Option<Cell> {
        let on_earth = later < self.roots().last()?.path_end();
        let cell = (earlier < later && on_earth)
            .then(|| Cell::new(self, later, *self.resolutions().end()))?;
        self.parse_cell(&cell.ancestor_without(earlier).to_string()).ok()
    }

    #[inline]
    pub(crate) fn check(self, resolution: u8) -> Result<(), GridError> {
        if self.resolutions().contains(&resolution) { Ok(()) } else { Err(self.lacks(resolution)) }
    }

    #[cold]
    fn lacks(self, resolution: u8) -> GridError {
        let (first, last) = self.resolutions().into_inner();
        GridError(format!("{self} has resolutions {first} to {last}, not {resolution}"))
    }

    /// As `cell`, for a resolution that was checked.
    #[inline]
    pub(crate) fn encode(self, point: LonLat, resolution: u8) -> Cell {
        let path = match self {
            Self::H3 => h3::path(point, resolution),
            Self::S2 => s2::path(point),
            Self::Quadkey => quadkey::path(point),
            Self::Geohash => geohash::path(point),
        };
        Cell::new(self, path, resolution)
    }

    /// True only if the H3 cell of a point also holds all within this many radians of it.
    #[inline]
    pub(crate) fn h3_cell_holds(point: LonLat, resolution: u8, radians: f64) -> bool {
        h3::holds_disc(point, resolution, radians)
    }

    /// The northern edge of a row of the finest quadkeys.
    pub(crate) fn quadkey_row_latitude(row: u32) -> f64 {
        quadkey::lat(row.into())
    }

    #[inline]
    fn bits_per_level(self) -> u32 {
        match self {
            Self::H3 => 3,
            Self::S2 | Self::Quadkey => 2,
            Self::Geohash => 5,
        }
    }

    /// The number of path bits that lie below a resolution.
    #[inline]
    fn bits_below(self, resolution: u8) -> u32 {
        self.bits_per_level() * u32::from(self.resolutions().end() - resolution)
    }

    /// The cells of the coarsest resolution, in order.
    pub(crate) fn roots(self) -> impl Iterator<Item = Cell> {
        let count = match self {
            Self::H3 => 122,
            Self::S2 => 6,
            Self::Quadkey => 4,
            Self::Geohash => 32,
        };
        let top = *self.resolutions().start();
        (0..count).map(move |root| Cell::new(self, root << self.bits_below(top), top))
    }
}

/// Puts the bits of `even` at even places and those of `odd` at odd ones.
fn interleave(even: u32, odd: u32) -> u64 {
    let spread = |value: u32| {
        (0..5).rev().fold(u64::from(value), |bits, step| (bits | bits << (1 << step)) & MASKS[step])
    };
    spread(even) | spread(odd) << 1
}

/// The inverse of `interleave`.
fn deinterleave(bits: u64) -> (u32, u32) {
    let gather = |value: u64| {
        (0..5).fold(value & MASKS[0], |bits, step| (bits | bits >> (1 << step)) & MASKS[step + 1])
            as u32
    };
    (gather(bits), gather(bits >> 1))
}

/// Alternate runs of 1, 2, 4, 8, 16 and 32 bits.
const MASKS: [u64; 6] = [
    0x5555_5555_5555_5555,
    0x3333_3333_3333_3333,
    0x0f0f_0f0f_0f0f_0f0f,
    0x00ff_00ff_00ff_00ff,
    0x0000_ffff_0000_ffff,
    0x0000_0000_ffff_ffff,
];
