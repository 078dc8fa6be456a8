use geo::Validation;
use geo_types::{LineString, MultiPolygon, Polygon};
use wkt::TryFromWkt;

use super::*;

fn by_sweep(polygons: &[Polygon]) -> Result<(), Rejection> {
    sweep::check(&rings::Rings::new(polygons)?)
}

/// A small lattice makes touches, overlaps and repeated points common.
fn lattice_ring(rng: &mut fastrand::Rng, vertices: usize, size: u8) -> LineString {
    let (x, y) = (rng.u8(..=8 - size), rng.u8(..=8 - size));
    (0..vertices)
        .map(|_| (f64::from(x + rng.u8(..=size)), f64::from(y + rng.u8(..=size))))
        .collect()
}

#[test]
fn each_rule_is_named_with_its_coordinate() {
    let square = "(0 0,9 0,9 9,0 9,0 0)";
    for (rings, expected) in [
        ("((0 0,2 2,2 0,0 2,0 0))".to_owned(), "self-intersection at (1, 1)"),
        ("((0 0,4 0,2 2,4 4,0 4,2 2,0 0))".to_owned(), "ring self-intersection at (2, 2)"),
        ("((0 0,1 1,0 0,0 0))".to_owned(), "three distinct ones, at (0, 0)"),
        (format!("({square},(10 1,11 1,11 2,10 1))"), "hole lies outside shell at (10, 1)"),
        (format!("({square},(1 1,8 1,8 8,1 1),(5 2,7 2,7 4,5 2))"), "holes are nested at (5, 2)"),
        (format!("({square},(0 4,4 3,9 4,4 5,0 4))"), "interior is disconnected at (9, 4)"),
        (format!("({square}),((1 1,2 1,2 2,1 1))"), "nested shells at (1, 1)"),
        (format!("({square}),((9 1,10 1,9 2,9 1))"), "self-intersection at (9, 1)"),
    ] {
        let shape = MultiPolygon::try_from_wkt_str(&format!("MULTIPOLYGON({rings})")).unwrap();
        let reason = by_sweep(&shape.0).unwrap_err().to_string();
        assert!(reason.ends_with(expected), "{rings}: {reason}");
    }
}

#[test]
fn the_small_path_accepts_only_what_the_sweep_accepts() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..100_000 {
        let vertices = rng.usize(3..8);
        let polygon = Polygon::new(lattice_ring(&mut rng, vertices, 4), vec![]);
        if small::is_plainly_valid(&polygon) {
            accepted += 1;
            assert_eq!(by_sweep(std::slice::from_ref(&polygon)), Ok(()), "{polygon:?}");
        }
    }
    assert!(accepted > 10_000);
}

#[test]
fn the_sweep_agrees_with_geo() {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut valid = 0;
    for _ in 0..30_000 {
        let mut polygons = Vec::new();
        for _ in 0..rng.usize(1..3) {
            let vertices = rng.usize(3..6);
            let shell = if rng.bool() {
                lattice_ring(&mut rng, vertices, 4)
            } else {
                LineString::from(vec![(0.0, 0.0), (8.0, 0.0), (8.0, 8.0), (0.0, 8.0)])
            };
            let holes = (0..rng.usize(..4)).map(|_| lattice_ring(&mut rng, 3, 4)).collect();
            polygons.push(Polygon::new(shell, holes));
        }
        let shape = MultiPolygon(polygons);
        let verdict = by_sweep(&shape.0);
        assert_eq!(verdict.is_ok(), shape.is_valid(), "{verdict:?} for {shape:?}");
        valid += usize::from(verdict.is_ok());
    }
    assert!(valid > 2_000);
}

#[test]
fn one_crossing_is_found_among_thousands_of_open_edges() {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut comb: Vec<(f64, f64)> =
        (0..4001).map(|row| (f64::from(row % 2) * 2.0 + rng.f64(), f64::from(row))).collect();
    comb.extend([(-1.0, 4000.0), (-1.0, 0.0)]);
    assert_eq!(by_sweep(&[Polygon::new(comb.clone().into(), vec![])]), Ok(()));
    for _ in 0..20 {
        let mut bent = comb.clone();
        let tooth = rng.usize(1..1990) * 2 + 1;
        bent[tooth].1 += 8.0;
        assert!(by_sweep(&[Polygon::new(bent.into(), vec![])]).is_err(), "tooth {tooth}");
    }
}

#[test]
fn thinning_keeps_the_verdict() {
    let mut rng = fastrand::Rng::with_seed(4);
    let (mut thinned, mut valid) = (0, 0);
    for _ in 0..3000 {
        // Each edge becomes 64, exactly on it or bowed, with some vertices repeated.
        let bow = [0.0, 0.0, 1.0 / 8192.0][rng.usize(..3)];
        let mut dense_ring = |size| {
            let mut ring = lattice_ring(&mut rng, 3, size);
            ring.close();
            let steps =
                ring.lines().flat_map(|edge| (0..64).map(move |step| (edge, f64::from(step))));
            let points = steps.map(|(edge, step)| {
                edge.start
                    + edge.delta() * (step / 64.0)
                    + Coord { x: bow * step * (64.0 - step), y: 0.0 }
            });
            points
                .flat_map(|point| vec![point; 1 + usize::from(rng.u8(..) == 0)])
                .collect::<LineString>()
        };
        let (first, second) = (dense_ring(8), dense_ring(2));
        let polygons = match rng.bool() {
            true => vec![Polygon::new(first, vec![second])],
            false => vec![Polygon::new(first, vec![]), Polygon::new(second, vec![])],
        };
        if let Some(thin) = thin::thinned(&polygons) {
            assert_eq!(by_sweep(&thin).is_ok(), by_sweep(&polygons).is_ok(), "{polygons:?}");
            thinned += 1;
            valid += usize::from(by_sweep(&thin).is_ok());
        }
    }
    assert!(thinned > 1000 && valid > 200, "{thinned} thinned, {valid} valid");
}
