//! The public interface, against its own promises and against outside references.

mod areas;
mod borders;
mod chunks;
mod compare;
mod corpus;
mod cover;
mod grids;
mod learn;
mod plans;
mod references;
mod replan;
mod streams;

use geoshard_core::{Grid, LonLat};

const GRIDS: [Grid; 4] = [Grid::H3, Grid::S2, Grid::Quadkey, Grid::Geohash];

fn at(lon: f64, lat: f64) -> LonLat {
    LonLat::new(lon, lat).unwrap()
}

/// Anywhere on Earth, and often on a pole, the equator or the antimeridian.
fn anywhere(rng: &mut fastrand::Rng) -> LonLat {
    let mut axis = |limit: f64| match rng.u8(..20) {
        0 => limit,
        1 => -limit,
        2 => 0.0,
        _ => (rng.f64() * 2.0 - 1.0) * limit,
    };
    at(axis(180.0), axis(90.0))
}
