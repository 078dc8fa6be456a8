use crate::rejection::{Rejection, RejectionKind, spell};

/// How far past ±180° and ±90° a coordinate may lie. Real files hold 180.00000000000006.
const NOISE_DEGREES: f64 = 1e-9;

/// A point on Earth in WGS 84 degrees, known to be finite and in range.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LonLat {
    lon: f64,
    lat: f64,
}

impl LonLat {
    /// Checks a longitude and a latitude, in that order.
    ///
    /// # Errors
    /// If either is not finite, or is out of range by more than float noise.
    #[inline]
    pub fn new(lon: f64, lat: f64) -> Result<Self, Rejection> {
        if lon.abs() <= 180.0 + NOISE_DEGREES && lat.abs() <= 90.0 + NOISE_DEGREES {
            Ok(Self { lon, lat })
        } else {
            Err(explain(lon, lat))
        }
    }

    /// For a point that lies among coordinates that were already checked.
    pub(crate) fn trusted(lon: f64, lat: f64) -> Self {
        Self { lon, lat }
    }

    /// Degrees east.
    pub fn lon(self) -> f64 {
        self.lon
    }

    /// Degrees north.
    pub fn lat(self) -> f64 {
        self.lat
    }
}

#[cold]
fn explain(lon: f64, lat: f64) -> Rejection {
    let at = spell(lon, lat);
    if !(lon.is_finite() && lat.is_finite()) {
        let reason = format!("coordinate {at} is not finite");
        return Rejection::new(RejectionKind::NotFinite, reason);
    }
    let hint = if lon.abs().max(lat.abs()) > 360.0 {
        "it looks like projected metres, so reproject it to WGS 84 (EPSG:4326)"
    } else if lat == 91.0 || lon == 181.0 {
        "AIS sends a latitude of 91 or a longitude of 181 when it has no position"
    } else if LonLat::fits(lat, lon) {
        "the axes look swapped, and longitude must come first"
    } else if LonLat::fits(lon - 360.0, lat) {
        "longitude runs from -180 to 180, so subtract 360"
    } else {
        "longitude runs from -180 to 180, and latitude from -90 to 90"
    };
    let reason = format!("coordinate {at} is out of range: {hint}");
    Rejection::new(RejectionKind::OutOfRange, reason)
}

impl LonLat {
    fn fits(lon: f64, lat: f64) -> bool {
        lon.abs() <= 180.0 && lat.abs() <= 90.0
    }
}
