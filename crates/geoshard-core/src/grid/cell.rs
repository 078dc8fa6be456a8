use std::fmt;

use super::{Grid, GridError, Outline, geohash, h3, quadkey, s2};
use crate::{LonLat, sphere};

/// One cell of a grid. It displays in the grid's usual spelling, and sorts in its order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cell {
    grid: Grid,
    path: u64,
    resolution: u8,
}

impl Cell {
    /// The cell at `resolution` that a path runs through.
    #[inline]
    pub(crate) fn new(grid: Grid, path: u64, resolution: u8) -> Self {
        Self { grid, path: path & u64::MAX << grid.bits_below(resolution), resolution }
    }

    /// The grid that it belongs to.
    pub fn grid(self) -> Grid {
        self.grid
    }

    /// Its resolution.
    pub fn resolution(self) -> u8 {
        self.resolution
    }

    /// Rolls the cell up to its ancestor at `resolution`.
    ///
    /// H3 cells do not nest exactly, so for about 7% of points the ancestor is not the cell that
    /// the point itself has at that resolution. On the other grids it always is.
    ///
    /// ```
    /// use geoshard_core::Grid;
    ///
    /// let cell = Grid::H3.parse_cell("86283082fffffff")?;
    /// assert_eq!(cell.coarsen(4)?.to_string(), "8428309ffffffff");
    /// assert!(cell.coarsen(7).is_err());
    /// # Ok::<(), geoshard_core::GridError>(())
    /// ```
    ///
    /// # Errors
    /// If `resolution` is finer than the cell's, or the grid does not have it.
    pub fn coarsen(self, resolution: u8) -> Result<Self, GridError> {
        self.grid.check(resolution)?;
        if resolution > self.resolution {
            return Err(GridError(format!(
                "{self} has resolution {}, so it cannot be rolled up to the finer {resolution}",
                self.resolution
            )));
        }
        Ok(self.ancestor(resolution))
    }

    /// Where the cell starts in its grid's order. Its descendants start at or after this, and
    /// before the next cell.
    #[inline]
    pub fn position(self) -> u64 {
        self.path
    }

    /// A point in the middle of the cell.
    pub fn center(self) -> LonLat {
        let (lon, lat) = match self.grid {
            Grid::H3 => h3::center(self),
            Grid::S2 => sphere::to_degrees(s2::center(self)),
            Grid::Quadkey => quadkey::center(self),
            Grid::Geohash => geohash::bounds(self).center().x_y(),
        };
        LonLat::trusted(lon, lat)
    }

    /// Its outline, counter-clockwise and not closed. Long curved edges have points along them.
    pub fn boundary(self) -> Vec<LonLat> {
        let corners = match self.outline() {
            Outline::Box(sides) => {
                let ((west, south), (east, north)) = (sides.min().x_y(), sides.max().x_y());
                return [(west, south), (east, south), (east, north), (west, north)]
                    .map(|(lon, lat)| LonLat::trusted(lon, lat))
                    .into();
            }
            Outline::Corners(corners) => corners,
        };
        let edges = corners.iter().zip(corners.iter().cycle().skip(1)).flat_map(|(&from, &to)| {
            let steps = (sphere::chord(from, to) * 50.0).ceil().max(1.0);
            (0..steps as u32).map(move |step| {
                let share = f64::from(step) / steps;
                let (lon, lat) = sphere::to_degrees(sphere::normalized(sphere::add_scaled(
                    sphere::scaled(1.0 - share, from),
                    share,
                    to,
                )));
                LonLat::trusted(lon, lat)
            })
        });
        edges.collect()
    }

    #[inline]
    pub(crate) fn ancestor(self, resolution: u8) -> Self {
        Self::new(self.grid, self.path, resolution)
    }

    /// The first path in this cell.
    #[inline]
    pub(crate) fn path(self) -> u64 {
        self.path
    }

    /// The first path after this cell.
    #[inline]
    pub(crate) fn path_end(self) -> u64 {
        self.path + (1 << self.grid.bits_below(self.resolution))
    }

    /// The coarsest ancestor that does not hold `other`, a path outside this cell.
    pub(crate) fn ancestor_without(self, other: u64) -> Self {
        let levels_below = (self.path ^ other).ilog2() / self.grid.bits_per_level();
        let (coarsest, finest) = self.grid.resolutions().into_inner();
        self.ancestor(finest.saturating_sub(levels_below as u8).max(coarsest))
    }

    /// The cells of the next resolution, in order.
    pub(crate) fn children(self) -> impl Iterator<Item = Self> {
        let (grid, resolution) = (self.grid, self.resolution + 1);
        let absent = if grid == Grid::H3 { h3::absent_children(self) } else { 0 };
        (0..1 << grid.bits_per_level()).filter(move |digit| absent >> digit & 1 == 0).map(
            move |digit| {
                Self::new(grid, self.path | digit << grid.bits_below(resolution), resolution)
            },
        )
    }

    pub(crate) fn outline(self) -> Outline {
        match self.grid {
            Grid::H3 => Outline::Corners(h3::corners(self)),
            Grid::S2 => Outline::Corners(s2::corners(self)),
            Grid::Quadkey => Outline::Box(quadkey::bounds(self)),
            Grid::Geohash => Outline::Box(geohash::bounds(self)),
        }
    }

    /// Writes the spelling at the start of `out`, which has room for 30 bytes, and gives its length.
    #[inline]
    pub(crate) fn spell(self, out: &mut [u8]) -> usize {
        const HEX: &[u8] = b"0123456789abcdef";
        let levels = usize::from(self.resolution);
        match self.grid {
            Grid::H3 => spell_digits(h3::index(self) << 4, HEX, &mut out[..15]),
            Grid::S2 => spell_digits(s2::id(self), HEX, &mut out[..levels / 2 + 1 + levels % 2]),
            Grid::Quadkey => spell_digits(self.path << 4, quadkey::DIGITS, &mut out[..levels]),
            Grid::Geohash => spell_digits(self.path << 4, geohash::DIGITS, &mut out[..levels]),
        }
    }
}

/// Fills `out` with digits from the high end of `bits`.
#[inline(always)]
fn spell_digits(mut bits: u64, digits: &[u8], out: &mut [u8]) -> usize {
    let width = digits.len().ilog2();
    for byte in &mut *out {
        *byte = digits[(bits >> (64 - width)) as usize];
        bits <<= width;
    }
    out.len()
}

/// Reads a spelling that has one digit a level.
pub(super) fn parse_digits(grid: Grid, digits: &[u8], text: &str) -> Option<(u64, u8)> {
    let resolution = u8::try_from(text.len()).ok().filter(|&length| grid.check(length).is_ok())?;
    let path = text.bytes().try_fold(0, |path, byte| {
        let value = digits.iter().position(|&digit| digit == byte.to_ascii_lowercase())?;
        Some(path << grid.bits_per_level() | value as u64)
    })?;
    Some((path << grid.bits_below(resolution), resolution))
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = [0; 30];
        let length = self.spell(&mut text);
        f.pad(str::from_utf8(&text[..length]).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{self}", self.grid)
    }
}
