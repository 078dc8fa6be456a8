//! Named areas, such as countries, and which of them holds a point.

mod raster;
mod snap;

use std::collections::HashMap;
use std::sync::Arc;

use geo_types::{Coord, Line, MultiPolygon, Polygon};
use raster::Raster;
use snap::BoundaryIndex;
pub(crate) use snap::snap_distance_km;

use crate::geometry::area;
use crate::geometry::parts::rings;
use crate::limits::MAX_AREA_VERTICES;
use crate::rejection::excerpt;
use crate::{LonLat, PlanError};

/// The key of a record that lies in no area.
pub const NO_AREA: &str = "no_area";

/// The longest name of an area, in bytes.
const LONGEST_NAME: usize = 1000;

/// Gives each point at most one area, even where boundaries overlap or are invalid.
///
/// A boundary belongs to its area. Of several polygons that hold a point, the smallest wins, and
/// then the first. A polygon that crosses itself is filled by the even-odd rule.
pub struct Areas {
    field: String,
    snap_km: f64,
    names: Vec<Arc<str>>,
    /// Each feature's index into `names`, and its shape, in the order given.
    features: Vec<(usize, MultiPolygon)>,
    /// The index into `names` of each polygon of `raster` and `boundaries`.
    owners: Vec<usize>,
    raster: Raster,
    boundaries: Option<BoundaryIndex>,
}

impl Areas {
    /// Indexes named shapes. Shapes with one name are one area. `field` says what the names are.
    /// A point outside them all gets the nearest area within `snap_km`.
    ///
    /// # Errors
    /// If there is no polygon, a coordinate is out of range, or a name cannot be a key.
    pub fn new(
        field: &str,
        shapes: Vec<(String, MultiPolygon)>,
        snap_km: f64,
    ) -> Result<Self, PlanError> {
        if !(snap_km >= 0.0 && snap_km.is_finite()) {
            return Err(PlanError::Option("the snap distance must be 0 km or more".to_owned()));
        }
        let (mut names, mut features, mut indices) = (Vec::new(), Vec::new(), HashMap::new());
        for (name, shape) in shapes {
            check(&name, &shape)
                .map_err(|fault| PlanError::Option(format!("area {}: {fault}", excerpt(&name))))?;
            let index = *indices.entry(name).or_insert_with_key(|name| {
                names.push(Arc::from(name.as_str()));
                names.len() - 1
            });
            features.push((index, shape));
        }
        if features
            .iter()
            .flat_map(|(_, shape)| shape)
            .flat_map(rings)
            .map(<[Coord]>::len)
            .sum::<usize>()
            > MAX_AREA_VERTICES
        {
            return Err(PlanError::Option(format!(
                "the areas are over the limit of {MAX_AREA_VERTICES} vertices: simplify them"
            )));
        }
        let polygons = features.iter().flat_map(|(name, shape)| {
            shape.iter().map(|polygon| (area(polygon), *name, edges(polygon)))
        });
        let mut polygons: Vec<_> = polygons.filter(|(.., edges)| !edges.is_empty()).collect();
        if polygons.is_empty() {
            return Err(PlanError::Option("the areas have no polygon".to_owned()));
        }
        polygons.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (owners, outlines): (Vec<_>, Vec<_>) =
            polygons.into_iter().map(|(_, name, edges)| (name, edges)).unzip();
        let (raster, boundaries) =
            (Raster::new(&outlines), (snap_km > 0.0).then(|| BoundaryIndex::new(&outlines)));
        Ok(Self { field: field.to_owned(), snap_km, names, features, owners, raster, boundaries })
    }

    /// The point's area, as an index into [`names`](Self::names).
    #[inline]
    pub fn locate(&self, point: LonLat) -> Option<usize> {
        let point = Coord { x: point.lon(), y: point.lat() };
        let polygon = self
            .raster
            .first_holding(point)
            .or_else(|| self.boundaries.as_ref()?.nearest(point, self.snap_km))?;
        Some(self.owners[polygon])
    }

    /// As [`locate`](Self::locate), with no snapping.
    pub(crate) fn holding(&self, point: Coord) -> Option<usize> {
        Some(self.owners[self.raster.first_holding(point)?])
    }

    /// The distinct names, in the order they first came.
    pub fn names(&self) -> &[Arc<str>] {
        &self.names
    }

    /// What the names are, such as `ISO_A2`.
    pub fn field(&self) -> &str {
        &self.field
    }

    /// A sentence for each placeholder, such as `-99`, that joins several shapes into one area.
    pub fn warnings(&self) -> Vec<String> {
        const WORDS: [&str; 13] =
            ["", "-", "--", "?", "0", "n/a", "nan", "none", "null", "unknown", "xx", "xxx", "zz"];
        let is_placeholder = |name: &str| {
            WORDS.contains(&name.trim().to_ascii_lowercase().as_str())
                || name.parse::<f64>().is_ok_and(|code| code < 0.0)
        };
        let suspects = self.names.iter().enumerate().filter(|(_, name)| is_placeholder(name));
        let shared = suspects.map(|(index, name)| {
            (name, self.features.iter().filter(|feature| feature.0 == index).count())
        });
        let warn = |(name, count): (&Arc<str>, usize)| {
            format!(
                "{count} areas share the placeholder {} in {}, so they count as one. Choose a field that names them all.",
                excerpt(name),
                self.field
            )
        };
        shared.filter(|(_, count)| *count > 1).map(warn).collect()
    }

    pub(crate) fn snap_km(&self) -> f64 {
        self.snap_km
    }

    pub(crate) fn features(&self) -> impl Iterator<Item = (&str, &MultiPolygon)> {
        self.features.iter().map(|(name, shape)| (&*self.names[*name], shape))
    }
}

fn check(name: &str, shape: &MultiPolygon) -> Result<(), String> {
    if name == NO_AREA {
        return Err("that name is kept for the records outside every area".to_owned());
    }
    if name.len() > LONGEST_NAME || name.contains(char::is_control) {
        return Err(format!(
            "a name has at most {LONGEST_NAME} bytes, and no tab, line break or other control character"
        ));
    }
    let mut coords = shape.iter().flat_map(rings).flatten();
    coords
        .try_for_each(|coord| LonLat::new(coord.x, coord.y).map(drop))
        .map_err(|rejection| rejection.to_string())
}

fn edges(polygon: &Polygon) -> Vec<Line> {
    rings(polygon)
        .flat_map(|ring| ring.array_windows().map(|[from, to]| Line::new(*from, *to)))
        .collect()
}

impl PartialEq for Areas {
    fn eq(&self, other: &Self) -> bool {
        (&self.field, self.snap_km) == (&other.field, other.snap_km)
            && self.features().eq(other.features())
    }
}

impl std::fmt::Debug for Areas {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Areas({} by {})", self.names.len(), self.field)
    }
}
