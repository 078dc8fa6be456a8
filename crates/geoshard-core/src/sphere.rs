//! Points on the unit sphere.

pub(crate) type Vector = [f64; 3];

pub(crate) const EARTH_RADIUS_KM: f64 = 6371.0;

pub(crate) fn from_degrees(lon: f64, lat: f64) -> Vector {
    from_radians(lon.to_radians(), lat.to_radians())
}

pub(crate) fn from_radians(lon: f64, lat: f64) -> Vector {
    let ((sin_lon, cos_lon), (sin_lat, cos_lat)) = (lon.sin_cos(), lat.sin_cos());
    [cos_lat * cos_lon, cos_lat * sin_lon, sin_lat]
}

/// Longitude and latitude of a vector of any length.
pub(crate) fn to_degrees([x, y, z]: Vector) -> (f64, f64) {
    (y.atan2(x).to_degrees(), z.atan2(x.hypot(y)).to_degrees())
}

#[inline]
pub(crate) fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

pub(crate) fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

/// `a + factor * b`.
pub(crate) fn add_scaled(a: Vector, factor: f64, b: Vector) -> Vector {
    std::array::from_fn(|axis| a[axis] + factor * b[axis])
}

pub(crate) fn scaled(factor: f64, a: Vector) -> Vector {
    a.map(|part| factor * part)
}

pub(crate) fn normalized(a: Vector) -> Vector {
    scaled(1.0 / dot(a, a).sqrt(), a)
}

/// The straight distance between two points, which is never more than their angle.
pub(crate) fn chord(a: Vector, b: Vector) -> f64 {
    let between = add_scaled(a, -1.0, b);
    dot(between, between).sqrt()
}
