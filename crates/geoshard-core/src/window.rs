use crate::{LonLat, Rejection, RejectionKind};

/// A box in degrees. One whose west is east of its east crosses the antimeridian.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Window([f64; 4]);

impl Window {
    /// # Errors
    /// If a side is out of range, or the south is north of the north.
    pub fn new(west: f64, south: f64, east: f64, north: f64) -> Result<Self, Rejection> {
        LonLat::new(west, south)?;
        LonLat::new(east, north)?;
        if south > north {
            let reason =
                format!("the south, {south}, is north of the north, {north}: the order is W,S,E,N");
            return Err(Rejection::new(RejectionKind::OutOfRange, reason));
        }
        Ok(Self([west, south, east, north]))
    }

    /// Its one or two boxes that do not wrap, as west, south, east and north. At the antimeridian
    /// they are open, since files hold longitudes a little past 180.
    pub fn boxes(self) -> impl Iterator<Item = [f64; 4]> {
        let [west, south, east, north] = self.0;
        let beyond = (west > east).then_some([f64::NEG_INFINITY, south, east, north]);
        let east = if beyond.is_some() { f64::INFINITY } else { east };
        std::iter::once([west, south, east, north]).chain(beyond)
    }

    /// Whether it shares a point with a box that does not wrap, such as a [`Geometry::bbox`](crate::Geometry::bbox).
    pub fn meets(self, bbox: [f64; 4]) -> bool {
        self.boxes().any(|[west, south, east, north]| {
            bbox[0] <= east && bbox[2] >= west && bbox[1] <= north && bbox[3] >= south
        })
    }
}
