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

    /// Whether `point` is inside, or exactly on an edge.
    pub(crate) fn covers(&self, point: Coord) -> bool {
        let mut inside = false;
        for Line { start, end } in &self.bands[self.band(point.y)] {
            let passes = start.y.min(end.y) <= point.y && point.y <= start.y.max(end.y);
            if !passes || start.x.max(end.x) < point.x {
                continue;
            }
            let (turn, rises) = (side(*start, *end, point), end.y > point.y);
            if turn == 0.0 && start.x.min(end.x) <= point.x {
                return true;
            }
            inside ^= (start.y > point.y) != rises && (turn > 0.0) == rises;
        }
        inside
    }
}
