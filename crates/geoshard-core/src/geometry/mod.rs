//! Validation: only geometries that pass it can be anchored or covered.

mod anchor;
pub(crate) mod interior;
pub(crate) mod parts;
mod validity;

use geo_types::Geometry as Shape;

pub use anchor::Anchor;
pub(crate) use anchor::area;
use parts::{Part, for_each_part};

use crate::{LonLat, Rejection, RejectionKind};

/// A geometry that is not empty, is in range, and is valid by OGC rules as GEOS judges them.
///
/// Make one from a [`LonLat`], a [`geo_types::Geometry`] or a [`Record`](crate::Record).
/// Edges are straight in longitude and latitude, and rings may wind either way.
#[derive(Debug, Clone, PartialEq)]
pub struct Geometry(Shape);

impl Geometry {
    /// The point that stands for this geometry.
    #[inline]
    pub fn anchor(&self, anchor: Anchor) -> LonLat {
        let point = match &self.0 {
            Shape::Point(point) => point.0,
            shape => anchor.of(shape),
        };
        LonLat::trusted(point.x, point.y)
    }

    /// Its west, south, east and north. The west is never east of the east.
    pub fn bbox(&self) -> [f64; 4] {
        parts::bounds(&self.0).map(parts::sides).unwrap_or_default()
    }

    pub(crate) fn shape(&self) -> &Shape {
        &self.0
    }
}

impl From<LonLat> for Geometry {
    #[inline]
    fn from(point: LonLat) -> Self {
        Self(Shape::Point((point.lon(), point.lat()).into()))
    }
}

impl TryFrom<Shape> for Geometry {
    type Error = Rejection;

    #[inline]
    fn try_from(shape: Shape) -> Result<Self, Rejection> {
        if let Shape::Point(point) = shape {
            return LonLat::new(point.x(), point.y()).map(Self::from);
        }
        let shape = parts::with_plain_types(shape);
        check(&shape)?;
        Ok(Self(shape))
    }
}

fn check(shape: &Shape) -> Result<(), Rejection> {
    let mut empty = true;
    for_each_part(shape, &mut |part: Part<'_>| {
        for path in part.paths() {
            path.iter().try_for_each(|coord| LonLat::new(coord.x, coord.y).map(drop))?;
            empty &= path.is_empty();
        }
        validity::check(part)
    })?;
    if empty {
        return Err(Rejection::new(RejectionKind::Empty, "the geometry is empty"));
    }
    Ok(())
}
