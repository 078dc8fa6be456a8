//! The commonest geometry, read without building a [`Wkb`](geoshard_io::Wkb). Each row is read three times.

use geoshard_io::Bounds;

/// The box of a finite little-endian point in two dimensions, and `None` for any other bytes.
#[inline]
pub(super) fn point_bounds(wkb: &[u8]) -> Option<Bounds> {
    let (&[x, y], []) = wkb.strip_prefix(&[1, 1, 0, 0, 0])?.as_chunks() else { return None };
    let (x, y) = (f64::from_le_bytes(x), f64::from_le_bytes(y));
    (x.is_finite() && y.is_finite()).then_some(Bounds { xmin: x, ymin: y, xmax: x, ymax: y })
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_declines_or_equals_the_parser() {
        let (mut rng, mut taken) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..10_000 {
            let ordinates = [rng.u64(..), rng.u64(..), 0].map(u64::to_le_bytes);
            let mut wkb = [&[1, 1, 0, 0, 0], ordinates.as_flattened()].concat();
            wkb[rng.usize(..29)] = rng.u8(..4);
            wkb.truncate(if rng.bool() { 21 } else { rng.usize(..30) });
            if let Some(bounds) = super::point_bounds(&wkb) {
                let parsed = geoshard_io::Wkb::parse(&wkb).unwrap();
                assert_eq!([parsed.bounds(false), parsed.bounds(true)], [Some(bounds); 2]);
                assert_eq!(parsed.geometry_type().to_string(), "Point");
                taken += 1;
            }
        }
        assert!(taken > 4000, "{taken}");
    }
}
