//! How a geometry's vertices are joined, and the planar shape that stands for one whose edges are arcs.

mod arcs;
mod border;
mod polygons;
mod to_planar;

use geo_types::Geometry as Shape;
use geoshard_core::{Geometry, Rejection};
use to_planar::Planar;

use crate::{Bounds, Wkb};

/// How far a planar edge may lie from the arc that it stands for.
const TOLERANCE_METRES: f64 = 5.0;
/// For a polygon whose rings pass so close that the usual tolerance makes them cross.
const FINE_TOLERANCE_METRES: f64 = 0.005;
/// The shortest degree of latitude.
const METRES_A_DEGREE: f64 = 110_574.0;

/// What runs between two vertices.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Edges {
    /// A straight line in longitude and latitude, as in GeoJSON.
    #[default]
    Planar,
    /// The shortest way over the Earth.
    Curved {
        /// What the Earth is taken to be.
        surface: Surface,
        /// Which side of its rings a polygon is.
        interior: Interior,
    },
}

/// The shape of the Earth.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Surface {
    /// Edges are arcs of great circles.
    Sphere,
    /// Edges are geodesics of WGS 84.
    Ellipsoid,
}

/// A ring cuts the globe in two, and either side could be the polygon.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interior {
    /// The side with less area, however the ring is wound.
    Smaller,
    /// The side on the left of the exterior ring.
    Left,
}

impl Edges {
    /// The same ground with planar edges, as WKB. It is `None` where the geometry is that already, and where
    /// it has a fault that validation will name, such as an open ring.
    pub(crate) fn to_planar(self, wkb: &Wkb<'_>) -> Result<Option<Vec<u8>>, Rejection> {
        let is_valid = |planar: &Planar| Geometry::try_from(planar.shape(wkb)).is_ok();
        let usual = Planar::of(wkb, self, TOLERANCE_METRES)?;
        if usual.has_rings
            && usual.error_metres > FINE_TOLERANCE_METRES
            && !is_valid(&usual)
            && let Ok(fine) = Planar::of(wkb, self, FINE_TOLERANCE_METRES)
            && is_valid(&fine)
        {
            return Ok(fine.changed);
        }
        Ok(usual.changed)
    }

    /// The planar shape, for work that must keep every row. One that has none gives its vertices as they are.
    pub fn shape(self, wkb: &Wkb<'_>) -> Shape {
        let planar = self.to_planar(wkb).ok().flatten();
        planar.as_deref().and_then(Wkb::parse).as_ref().unwrap_or(wkb).to_shape()
    }

    /// Whether the geometry is the same ground under other edges, to within the tolerance.
    pub(crate) fn agrees_with(self, other: Self, wkb: &Wkb<'_>) -> bool {
        let planar = |edges| Planar::of(wkb, edges, TOLERANCE_METRES).map(|planar| planar.changed);
        planar(self) == planar(other)
    }

    /// The box round all its ground. It has every longitude if the geometry crosses the antimeridian.
    #[inline(always)]
    pub fn bounds(self, wkb: &Wkb<'_>) -> Option<Bounds> {
        match self {
            Self::Planar => wkb.bounds(false),
            curved => curved.curved_bounds(wkb),
        }
    }

    fn curved_bounds(self, wkb: &Wkb<'_>) -> Option<Bounds> {
        let of_arcs = wkb.bounds(true)?;
        // A ring within half the longitudes has its smaller side inside that box.
        let is_exact = of_arcs.xmax - of_arcs.xmin < 180.0
            && self == Self::Curved { surface: Surface::Sphere, interior: Interior::Smaller };
        if is_exact || wkb.geometry_type().is_points() {
            return Some(of_arcs);
        }
        let Ok(planar) = Planar::of(wkb, self, TOLERANCE_METRES) else { return Some(of_arcs) };
        let margin = match self {
            Self::Curved { surface: Surface::Ellipsoid, .. } => planar.error_metres,
            _ => 0.0,
        };
        Some(planar.boxes(wkb, margin).into_iter().fold(of_arcs, Bounds::union))
    }

    /// The box of each point, line and polygon in it. One that crosses the antimeridian has a box on each side.
    pub fn boxes(self, wkb: &Wkb<'_>) -> Vec<Bounds> {
        if let Some(members) = wkb.members() {
            return members.iter().flat_map(|member| self.boxes(member)).collect();
        }
        let whole = self.bounds(wkb);
        if whole.is_some_and(|whole| self.may_cross(whole))
            && let Ok(planar) = Planar::of(wkb, self, TOLERANCE_METRES)
        {
            return planar.boxes(wkb, planar.error_metres);
        }
        Vec::from_iter(whole)
    }

    /// Whether a geometry with these [bounds](Self::bounds) may cross the antimeridian, and so lie far from their centre.
    #[inline]
    pub fn may_cross(self, bounds: Bounds) -> bool {
        self != Self::Planar && bounds.xmax - bounds.xmin >= 360.0
    }
}

impl Planar {
    fn with_wkb<T>(&self, original: &Wkb<'_>, read: impl FnOnce(&Wkb<'_>) -> T) -> T {
        read(self.changed.as_deref().and_then(Wkb::parse).as_ref().unwrap_or(original))
    }

    fn shape(&self, original: &Wkb<'_>) -> Shape {
        self.with_wkb(original, |wkb| wkb.to_shape())
    }

    /// An arc never turns back in longitude, so only latitudes need the margin.
    fn boxes(&self, original: &Wkb<'_>, margin_metres: f64) -> Vec<Bounds> {
        let margin = margin_metres / METRES_A_DEGREE;
        let mut boxes = self.with_wkb(original, |wkb| Edges::Planar.boxes(wkb));
        for own in &mut boxes {
            (own.ymin, own.ymax) = ((own.ymin - margin).max(-90.0), (own.ymax + margin).min(90.0));
        }
        boxes
    }
}

#[cfg(test)]
mod tests;
