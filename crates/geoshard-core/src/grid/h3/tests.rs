use super::*;
use crate::sphere::{add_scaled, to_degrees};

fn anywhere(rng: &mut fastrand::Rng) -> Vector {
    sphere::from_radians((rng.f64() - 0.5) * std::f64::consts::TAU, (rng.f64() * 2.0 - 1.0).asin())
}

fn lon_lat(point: Vector) -> LonLat {
    let (lon, lat) = to_degrees(point);
    LonLat::new(lon, lat).unwrap()
}

/// Compares the two encoders on points of which five in six lie near a place where they could
/// differ, at distances from 1e-17 to 0.1 radians.
fn compare(points: usize, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let centers: Vec<Vector> = face::all().iter().map(|face| face.center).collect();
    let pentagons: Vec<Vector> = Resolution::Zero.pentagons().map(|p| vector(p.into())).collect();
    let (mut uniform, mut uniform_fast) = (0, 0);
    for round in 0..points {
        let resolution = rng.u8(..=15);
        let mut point = anywhere(&mut rng);
        let mut between = |a: Vector, b: Vector| add_scaled(a, rng.f64(), add_scaled(b, -1.0, a));
        point = match round % 6 {
            0 => point,
            kind @ (1 | 2) => {
                let corners = corners(Grid::H3.encode(lon_lat(point), resolution));
                let first = round / 6 % corners.len();
                let next = corners[(first + 1) % corners.len()];
                if kind == 1 { corners[first] } else { between(corners[first], next) }
            }
            3 => centers[round / 6 % 20],
            4 => pentagons[round / 6 % 12],
            _ => {
                let from = pentagons[round / 6 % 12];
                let mut near =
                    pentagons.iter().filter(|&&to| to != from && sphere::dot(from, to) > 0.0);
                between(from, *near.nth(round / 72 % 5).unwrap())
            }
        };
        let point =
            lon_lat(add_scaled(point, 10f64.powf(-1.0 - 16.0 * rng.f64()), anywhere(&mut rng)));
        let fast = fast::path(point, resolution);
        if let Some(path) = fast {
            assert_eq!(path, plain_path(point, resolution), "{point:?} at {resolution}");
        }
        uniform += usize::from(round % 6 == 0);
        uniform_fast += usize::from(round % 6 == 0 && fast.is_some());
    }
    assert!(uniform_fast as f64 > 0.999 * uniform as f64, "{uniform_fast} of {uniform}");
}

#[test]
fn the_fast_encoder_equals_h3o() {
    compare(600_000, 1);
}

#[test]
#[ignore = "takes a minute or two"]
fn the_fast_encoder_equals_h3o_on_100_million_points() {
    std::thread::scope(|scope| {
        scope.spawn(|| compare(50_000_000, 2));
        compare(50_000_000, 3);
    });
}

#[test]
fn the_ends_of_both_axes_equal_h3o() {
    for lon in [-180.000_000_000_9, -180.0, -0.0, 0.0, 180.0, 180.000_000_000_9] {
        for lat in [-90.000_000_000_9, -90.0, 0.0, 90.0, 90.000_000_000_9] {
            let point = LonLat::new(lon, lat).unwrap();
            for resolution in 0..=15 {
                assert_eq!(path(point, resolution), plain_path(point, resolution));
            }
        }
    }
}
