//! Point-in-polygon tests that look only at the edges near the point's latitude.

use geo_types::{Coord, Line};

use super::validity::side;

/// The inside of a set of rings, by the even-odd rule.
pub(crate) struct Interior {
    south: f64,
    bands_per_degree: f64,
    /// The edges that reach into each band of latitude.
    bands: Vec<Vec<Line>>,
}

impl Interior {
    pub(crate) fn new(edges: &[Line]) -> Self {
        let latitudes = || edges.iter().flat_map(|edge| [edge.start.y, edge.end.y]);
        let south = latitudes().fold(f64::INFINITY, f64::min);
        let height = latitudes().fold(f64::NEG_INFINITY, f64::max) - south;
        // Tall edges are listed in many bands, so the more of them, the fewer bands.
        let crossings = edges.iter().map(|edge| edge.dy().abs()).sum::<f64>() / height;
        let count = ((edges.len() as f64 / crossings.max(4.0)) as usize).max(1);
        let mut interior =
            Self { south, bands_per_degree: count as f64 / height, bands: vec![Vec::new(); count] };
        for edge in edges {
            let (a, b) = (interior.band(edge.start.y), interior.band(edge.end.y));
            interior.bands[a.min(b)..=a.max(b)].iter_mut().for_each(|band| band.push(*edge));
        }
        interior
    }

    fn band(&self, lat: f64) -> usize {
        (((lat - self.south) * self.bands_per_degree) as usize).min(self.bands.len() - 1)
    }

    /// Whether `point` is inside. One exactly on an edge may count either way.
    pub(crate) fn contains(&self, point: Coord) -> bool {
        let passes_east = |edge: &&Line| {
            let rises = edge.end.y > point.y;
            (edge.start.y > point.y) != rises && (side(edge.start, edge.end, point) > 0.0) == rises
        };
        self.bands[self.band(point.y)].iter().filter(passes_east).count() % 2 == 1
    }
}
