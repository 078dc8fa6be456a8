//! Coverings: every cell that a geometry touches.
//!
//! The search walks down the grid's tree, and keeps at each cell the edges that may touch it.
//! A cell that no edge touches is wholly inside or wholly outside, so its centre decides. Nothing
//! here depends on how longitudes wrap, so poles and the antimeridian are no special case.

mod region;

use geo_types::{Coord, Line};
use region::{Reach, Region};
pub(crate) use region::{h3_descendants_radius, longest_arc, touches_box};

use crate::geometry::interior::Interior;
use crate::geometry::parts::{Part, for_each_part};
use crate::limits::MAX_COVER_CELLS;
use crate::{Cell, Geometry, Grid, GridError, LonLat, Rejection, RejectionKind, sphere};

/// Lists the cells of one grid and resolution that geometries touch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cover {
    grid: Grid,
    resolution: u8,
}

impl Cover {
    /// # Errors
    /// If the grid has no such resolution.
    pub fn new(grid: Grid, resolution: u8) -> Result<Self, GridError> {
        grid.check(resolution).map(|()| Self { grid, resolution })
    }

    /// The cell of every point of the geometry, in order. A cell that the geometry misses by
    /// a hundredth of the cell's width, or less, may be among them.
    ///
    /// # Errors
    /// If there are more than [`MAX_COVER_CELLS`].
    pub fn cells(self, geometry: &Geometry) -> Result<Vec<Cell>, Rejection> {
        let mut search = Search { cover: self, cells: Vec::new(), interior: None };
        for_each_part(geometry.shape(), &mut |part| search.add_part(part))?;
        search.tidy()?;
        Ok(search.cells)
    }
}

struct Search {
    cover: Cover,
    cells: Vec<Cell>,
    interior: Option<Interior>,
}

impl Search {
    fn add_part(&mut self, part: Part<'_>) -> Result<(), Rejection> {
        let Cover { grid, resolution } = self.cover;
        let Some(first) = part.paths().flatten().next() else { return Ok(()) };
        let home = grid.encode(LonLat::trusted(first.x, first.y), resolution);
        let edges: Vec<Line> = part
            .paths()
            .flat_map(|path| path.array_windows().map(|[from, to]| Line::new(*from, *to)))
            .collect();
        let reach = Reach::of(*first, &edges);
        if edges.is_empty() || Region::of(home).surely_holds(&reach) {
            return self.add_all_under(home);
        }
        if edges.iter().any(|edge| fewest_cells_along(*edge, self.cover) > MAX_COVER_CELLS as f64) {
            return Err(self.over_limit());
        }
        self.interior = matches!(part, Part::Polygons(_)).then(|| Interior::new(&edges));
        grid.roots().try_for_each(|root| self.visit(root, &edges, &reach))
    }

    fn visit(&mut self, cell: Cell, edges: &[Line], reach: &Reach) -> Result<(), Rejection> {
        let is_last = cell.resolution() == self.cover.resolution;
        let region = if is_last { Region::of(cell) } else { Region::of_descendants(cell) };
        if region.is_beyond(reach) {
            return Ok(());
        }
        if is_last && edges.iter().any(|edge| region.may_touch(*edge)) {
            return self.add_all_under(cell);
        }
        let mut near = Vec::new();
        edges.iter().filter(|_| !is_last).for_each(|edge| region.keep_near(*edge, &mut near));
        if !near.is_empty() {
            return cell.children().try_for_each(|child| self.visit(child, &near, reach));
        }
        let inside = self.interior.as_ref().is_some_and(|interior| {
            let center = cell.center();
            interior.covers(Coord { x: center.lon(), y: center.lat() })
        });
        if inside { self.add_all_under(cell) } else { Ok(()) }
    }

    fn add_all_under(&mut self, cell: Cell) -> Result<(), Rejection> {
        if cell.resolution() < self.cover.resolution {
            return cell.children().try_for_each(|child| self.add_all_under(child));
        }
        self.cells.push(cell);
        // Parts can share cells, so the count means nothing until the repeats are gone.
        if self.cells.len() > MAX_COVER_CELLS + MAX_COVER_CELLS / 8 { self.tidy() } else { Ok(()) }
    }

    fn tidy(&mut self) -> Result<(), Rejection> {
        self.cells.sort();
        self.cells.dedup();
        if self.cells.len() <= MAX_COVER_CELLS { Ok(()) } else { Err(self.over_limit()) }
    }

    fn over_limit(&self) -> Rejection {
        let reason = format!(
            "the covering at resolution {} is over the limit of {MAX_COVER_CELLS} cells: choose a coarser one",
            self.cover.resolution
        );
        Rejection::new(RejectionKind::Limit, reason)
    }
}

/// A lower bound, so that a hopeless covering is refused before it is searched.
fn fewest_cells_along(edge: Line, cover: Cover) -> f64 {
    let (widest_root, shrink) = match cover.grid {
        Grid::H3 => (0.48, 7f64.sqrt()),
        Grid::S2 => (2.5, 2.0),
        // Their search is quick in any case.
        Grid::Quadkey | Grid::Geohash => return 0.0,
    };
    let [from, to] = [edge.start, edge.end].map(|end| sphere::from_degrees(end.x, end.y));
    sphere::chord(from, to) / widest_root * shrink.powi(cover.resolution.into())
}
