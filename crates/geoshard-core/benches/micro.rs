//! The measurements that the command line cannot isolate. `bench/run.py` drives it.
//!
//! With no argument: nanoseconds a point for our H3 encoder and for h3o.
//! With a WKT file: seconds to check that geometry.
//! With a file of GeoJSON lines: seconds for jiter to scan them.

use std::hint::black_box;
use std::time::Instant;

use geoshard_core::{Geometry, Grid, LonLat};
use wkt::TryFromWkt;

/// The fastest of several runs, each on a fresh input.
fn best_seconds<I, O>(prepare: impl Fn() -> I, run: impl Fn(I) -> O) -> f64 {
    let once = |_| {
        let input = prepare();
        let start = Instant::now();
        let _output = black_box(run(black_box(input)));
        start.elapsed().as_secs_f64()
    };
    (0..7).map(once).fold(f64::INFINITY, f64::min)
}

fn encoders() {
    let mut rng = fastrand::Rng::with_seed(1);
    let points: Vec<(f64, f64)> = (0..1_000_000)
        .map(|_| (rng.f64() * 360.0 - 180.0, (rng.f64() * 2.0 - 1.0).asin().to_degrees()))
        .collect();
    let nanoseconds = |seconds: f64| seconds * 1e9 / points.len() as f64;
    for resolution in [0, 6, 9, 15] {
        let ours = best_seconds(
            || &points,
            |points| {
                for &(lon, lat) in points {
                    black_box(Grid::H3.cell(LonLat::new(lon, lat).unwrap(), resolution).unwrap());
                }
            },
        );
        let level = h3o::Resolution::try_from(resolution).unwrap();
        let theirs = best_seconds(
            || &points,
            |points| {
                for &(lon, lat) in points {
                    black_box(h3o::LatLng::new(lat, lon).unwrap().to_cell(level));
                }
            },
        );
        println!("{resolution} {:.1} {:.1}", nanoseconds(ours), nanoseconds(theirs));
    }
}

fn validity(path: &str) {
    let shape =
        geo_types::Geometry::try_from_wkt_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    println!("{}", best_seconds(|| shape.clone(), |shape| Geometry::try_from(shape).unwrap()));
}

fn scan(path: &str) {
    let text = std::fs::read_to_string(path).unwrap();
    let skip = |line: &&str| jiter::Jiter::new(line.as_bytes()).next_skip().is_ok();
    let lines: Vec<&str> = text.lines().collect();
    println!("{}", best_seconds(|| &lines, |lines| assert!(lines.iter().all(skip))));
}

fn main() {
    match std::env::args().skip(1).find(|argument| argument != "--bench") {
        Some(path) if path.ends_with(".geojsonl") => scan(&path),
        Some(path) => validity(&path),
        None => encoders(),
    }
}
