use geo_types::Coord;
use serde::{Deserialize, Serialize};

use super::{Body, Path, Wkb};

/// A box that never wraps. In JSON it is `[xmin, ymin, xmax, ymax]`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(from = "[f64; 4]", into = "[f64; 4]")]
pub struct Bounds {
    /// The western edge.
    pub xmin: f64,
    /// The southern edge.
    pub ymin: f64,
    /// The eastern edge.
    pub xmax: f64,
    /// The northern edge.
    pub ymax: f64,
}

impl From<[f64; 4]> for Bounds {
    fn from([xmin, ymin, xmax, ymax]: [f64; 4]) -> Self {
        Self { xmin, ymin, xmax, ymax }
    }
}

impl From<Bounds> for [f64; 4] {
    fn from(bounds: Bounds) -> Self {
        [bounds.xmin, bounds.ymin, bounds.xmax, bounds.ymax]
    }
}

impl Bounds {
    /// The smallest box round both.
    #[inline]
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        let (low, high) = (
            |a: f64, b: f64| if b < a { b } else { a },
            |a: f64, b: f64| if b > a { b } else { a },
        );
        Self::from([
            low(self.xmin, other.xmin),
            low(self.ymin, other.ymin),
            high(self.xmax, other.xmax),
            high(self.ymax, other.ymax),
        ])
    }

    /// Whether they share a point.
    pub fn intersects(self, other: Self) -> bool {
        self.xmin <= other.xmax
            && other.xmin <= self.xmax
            && self.ymin <= other.ymax
            && other.ymin <= self.ymax
    }

    /// Its middle, as x and y.
    #[inline]
    pub fn center(self) -> (f64, f64) {
        (self.xmin.midpoint(self.xmax), self.ymin.midpoint(self.ymax))
    }
}

impl Wkb<'_> {
    /// The box round its finite coordinates, or `None` if it has none. With `spherical` edges the
    /// box also holds their arcs, and the pole on the smaller side of a ring that goes round the axis.
    #[inline(always)]
    pub fn bounds(&self, spherical: bool) -> Option<Bounds> {
        if let Body::Path(path @ Path { ordinates: &[x, y], .. }) = self.body {
            let (x, y) = (path.decode(x), path.decode(y));
            return (x.is_finite() && y.is_finite()).then(|| Bounds::from([x, y, x, y]));
        }
        self.bounds_of_many(spherical)
    }

    fn bounds_of_many(&self, spherical: bool) -> Option<Bounds> {
        match &self.body {
            Body::Members(members) => {
                members.iter().filter_map(|member| member.bounds(spherical)).reduce(Bounds::union)
            }
            _ => self
                .paths()
                .iter()
                .filter_map(|path| path.bounds(spherical, self.kind.code == 3))
                .reduce(Bounds::union),
        }
    }
}

impl Path<'_> {
    #[inline]
    fn bounds(self, spherical: bool, is_ring: bool) -> Option<Bounds> {
        let finite = self.coords().filter(|coord| coord.x.is_finite() && coord.y.is_finite());
        let flat = finite
            .clone()
            .map(|Coord { x, y }| Bounds::from([x, y, x, y]))
            .reduce(Bounds::union)?;
        Some(if spherical { with_arcs(flat, &finite.collect::<Vec<_>>(), is_ring) } else { flat })
    }
}

fn with_arcs(mut bounds: Bounds, coords: &[Coord], is_ring: bool) -> Bounds {
    let (mut turned, mut sine_sum) = (0.0, 0.0);
    for [from, to] in coords.array_windows() {
        let step = to.x - from.x;
        if step.abs() >= 180.0 {
            (bounds.xmin, bounds.xmax) = (bounds.xmin.min(-180.0), bounds.xmax.max(180.0));
        }
        let step = step - 360.0 * (step / 360.0).round();
        turned += step;
        sine_sum += step * (from.y.to_radians().sin() + to.y.to_radians().sin());

        // Along a great circle tan(lat) is a sinusoid in longitude. Its peak may lie inside the arc.
        let (start, end, span) =
            (from.y.to_radians().tan(), to.y.to_radians().tan(), step.abs().to_radians());
        let slope_at_start = (end - start * span.cos()) / span.sin();
        let slope_at_end = (end * span.cos() - start) / span.sin();
        if span > 0.0 && slope_at_start * slope_at_end < 0.0 {
            let peak = start.hypot(slope_at_start).atan().to_degrees().copysign(slope_at_start);
            (bounds.ymin, bounds.ymax) = (bounds.ymin.min(peak), bounds.ymax.max(peak));
        }
    }
    // A ring that goes right round the axis encloses the pole of its smaller side.
    if is_ring && turned.abs() > 180.0 {
        let pole = 90f64.copysign(sine_sum * turned);
        bounds = bounds.union(Bounds::from([-180.0, pole, 180.0, pole]));
    }
    bounds
}
