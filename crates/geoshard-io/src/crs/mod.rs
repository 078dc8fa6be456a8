//! From a coordinate reference system to WGS 84, as PROJ does it without grid files.

mod definition;
mod names;
mod projjson;
mod tables;
mod wkt;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use geo_types::{Coord, Rect};
pub(crate) use names::Declared;
use proj4rs::Proj;
use proj4rs::transform::transform;
use tables::{Area, System};

/// Systems are used well beyond their stated areas. Further out, any sign of a wrong CRS rejects a point.
const MARGIN_DEGREES: f64 = 15.0;
/// Such a point must transform back to within this, or the projection has not made it.
const ROUND_TRIP_METRES: f64 = 1.0;
/// The sine of the arc from its central meridian, 3,900 km, within which a transverse Mercator is accurate.
const ZONE_REACH: f64 = 0.546;

/// A system that geoshard can reproject from, parsed from a code such as `EPSG:27700`.
///
/// Coordinates are x then y: easting or longitude comes first, whatever the authority says.
#[derive(Clone)]
pub struct Crs(Arc<Prepared>);

struct Prepared {
    name: String,
    system: System,
    /// Where its datum has shifts. It is `None` for one that is like WGS 84, and so holds anywhere.
    datum_areas: Option<Vec<Area>>,
    /// Radians in one unit of a geographic system.
    radians: Option<f64>,
    /// Each with the box that it is for, in this system's coordinates. The first that fits is taken.
    /// One that has no transformation needs a grid file.
    shifts: Vec<(Option<Rect>, Option<Proj>)>,
    wgs84: Proj,
}

impl FromStr for Crs {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let has_authority = name.contains(|c: char| !c.is_ascii_digit());
        Declared::named(&if has_authority { name.to_owned() } else { format!("EPSG:{name}") })
            .resolve()
    }
}

impl Crs {
    fn prepare(name: String, system: &System) -> Option<Self> {
        let proj = |more: &str| {
            let words = system.projection.split(' ').filter(|word| *word != "grads").chain([more]);
            let words = words.filter(|word| !word.is_empty()).map(|word| format!("+{word}"));
            Proj::from_proj_string(&Vec::from_iter(words).join(" ")).ok()
        };
        let (plain, wgs84) =
            (proj("")?, Proj::from_proj_string("+proj=longlat +datum=WGS84").ok()?);
        let half_turn = if system.projection.ends_with("grads") { 200.0 } else { 180.0 };
        let radians = plain.is_latlong().then_some(std::f64::consts::PI / half_turn);
        let mut near = Vec::from_iter(tables::shifts(system.datum));
        let is_like_wgs84 = tables::is_like_wgs84(system.datum);
        let datum_areas = (!is_like_wgs84).then(|| near.iter().map(|shift| shift.area).collect());
        near.retain(|shift| {
            shift.area.meets(system.area) && !(is_like_wgs84 && shift.helmert.is_empty())
        });
        let mut shifts = Vec::new();
        // With no shift, the ellipsoid does not change either. Web Mercator's sphere relies on that.
        let shifted = |shift: &tables::Shift| {
            let more = if shift.metres() == 0.0 {
                String::new()
            } else {
                format!("towgs84={}", shift.helmert)
            };
            proj(&more).filter(|_| !shift.helmert.is_empty())
        };
        for shift in &near {
            let from = shifted(shift);
            let parts = shift.area.halves().into_iter();
            shifts
                .extend(parts.map(|part| (extent_of(part, &wgs84, &plain, radians), from.clone())));
        }
        shifts.extend(is_like_wgs84.then_some((None, Some(plain))));
        // PROJ takes a shift that is for the whole system beyond its edge too.
        let whole =
            near.iter().find(|shift| !shift.helmert.is_empty() && shift.area.covers(system.area));
        shifts.extend(whole.map(|shift| (None, shifted(shift))));
        let area = system.area;
        let at_middle = near.iter().find(|shift| shift.area.holds(area.middle(), 0.0));
        let is_usable =
            !shifts.is_empty() && at_middle.is_none_or(|shift| !shift.helmert.is_empty());
        is_usable.then(|| {
            Self(Arc::new(Prepared { name, system: *system, datum_areas, radians, shifts, wgs84 }))
        })
    }

    /// Whether coordinates mean the same in both, as in a system and its form with heights.
    fn is_twin_of(&self, other: &Self) -> bool {
        let (own, other) = (&self.0.system, &other.0.system);
        (own.datum, own.projection) == (other.datum, other.projection)
    }

    pub(crate) fn is_wgs84(&self) -> bool {
        self.0.name == "EPSG:4326"
    }

    pub(crate) fn is_projected(&self) -> bool {
        self.0.radians.is_none()
    }

    pub(crate) fn metres_per_unit(&self) -> Option<f64> {
        self.0
            .shifts
            .iter()
            .find_map(|(_, from)| from.as_ref())
            .filter(|_| self.is_projected())
            .map(Proj::to_meter)
    }

    /// The longitude and latitude of a point, or why it has none.
    pub(crate) fn to_wgs84(&self, at: Coord) -> Result<Coord, String> {
        let Prepared { name, radians, shifts, wgs84, .. } = &*self.0;
        let holds = |extent: &Rect| {
            (extent.min().x..=extent.max().x).contains(&at.x)
                && (extent.min().y..=extent.max().y).contains(&at.y)
        };
        let shift = shifts.iter().find(|(extent, _)| extent.as_ref().is_none_or(holds));
        if let Some((_, None)) = shift {
            return Err(format!(
                "at ({:?}, {:?}), {name} needs a grid file to come within 5 m: reproject the data with PROJ",
                at.x, at.y
            ));
        }
        let found = shift.and_then(|(_, from)| {
            let (from, scale) = (from.as_ref()?, radians.unwrap_or(1.0));
            let mut point = (at.x * scale, at.y * scale, 0.0);
            let is_angle = point.0.abs() < 6.3 && point.1.abs() < 1.571;
            transform(from, wgs84, &mut point).ok()?;
            // A billionth of a degree is 0.1 mm. Rounding keeps the last bits of libm out of event ids.
            let degrees = |angle: f64| (angle.to_degrees() * 1e9).round() / 1e9 + 0.0;
            let found = Coord { x: degrees(point.0), y: degrees(point.1) };
            let mut comes_back = || {
                transform(wgs84, from, &mut point).is_ok()
                    && (point.0 - at.x).hypot(point.1 - at.y) * from.to_meter() < ROUND_TRIP_METRES
            };
            // Nearer points are not tried, since one on the rim of a world map comes back on the other side.
            let is_meant = !self.is_far(found)
                || (self.reaches(at, found) && (radians.is_some() || comes_back()));
            (is_meant && (radians.is_none() || is_angle)).then_some(found)
        });
        found.ok_or_else(|| {
            format!(
                "({:?}, {:?}) is outside the area where {name} can be reprojected: its datum has no known shift there, the CRS is wrong, or x is not first",
                at.x, at.y
            )
        })
    }

    /// Whether a longitude and latitude are far outside the area that the system is meant for.
    pub(crate) fn is_far(&self, place: Coord) -> bool {
        !self.0.system.area.holds(place, MARGIN_DEGREES)
    }

    /// Whether such a far place can be meant, as Hawaii is on a map of the contiguous states.
    fn reaches(&self, at: Coord, place: Coord) -> bool {
        let Prepared { system, datum_areas, .. } = &*self.0;
        let has_shift = datum_areas
            .as_ref()
            .is_none_or(|areas| areas.iter().any(|area| area.holds(place, MARGIN_DEGREES)));
        // Swapped axes put a point thousands of kilometres to the side of its zone.
        let is_zone =
            ["proj=utm", "proj=tmerc"].iter().any(|kind| system.projection.starts_with(kind));
        let sideways =
            place.y.to_radians().cos() * (place.x - system.area.middle().x).to_radians().sin();
        has_shift && !(is_zone && sideways.abs() > ZONE_REACH) && !self.looks_like_degrees(at)
    }

    /// Whether a projected system is given what could be a longitude and a latitude.
    pub(crate) fn looks_like_degrees(&self, at: Coord) -> bool {
        self.is_projected() && at.x.abs() <= 180.0 && at.y.abs() <= 90.0
    }
}

/// The box round an area's outline, in a system's own coordinates. It is `None` for the whole world.
fn extent_of(area: Area, wgs84: &Proj, system: &Proj, radians: Option<f64>) -> Option<Rect> {
    const STEPS: u8 = 20;
    let Area { west, south, east, north } = area;
    let outline = (0..=STEPS).map(|step| f64::from(step) / f64::from(STEPS)).flat_map(|share| {
        let (lon, lat) = (west + share * (east - west), south + share * (north - south));
        [(lon, south), (lon, north), (west, lat), (east, lat)]
    });
    let projected = outline.filter_map(|(lon, lat)| {
        let mut point = (lon.to_radians(), lat.to_radians(), 0.0);
        transform(wgs84, system, &mut point).ok()?;
        Some(Coord { x: point.0, y: point.1 } / radians.unwrap_or(1.0))
    });
    let extent = geo::BoundingRect::bounding_rect(&geo_types::LineString::from_iter(projected));
    extent.filter(|_| east - west < 360.0 || north - south < 180.0)
}

impl PartialEq for Crs {
    fn eq(&self, other: &Self) -> bool {
        self.0.name == other.0.name
    }
}

impl fmt::Display for Crs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.name)
    }
}

impl fmt::Debug for Crs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.name)
    }
}
