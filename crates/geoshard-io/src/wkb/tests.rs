use super::*;

fn encode(geojson: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    from_geojson::write(&serde_json::from_str(geojson).unwrap(), &mut bytes).unwrap();
    bytes
}

const COLLECTION: &str = concat!(
    r#"{"type":"GeometryCollection","geometries":[{"type":"Point","coordinates":[]},"#,
    r#"{"type":"MultiPoint","coordinates":[[0.1,-2.0,3.0],[1e-300,5.0]]},"#,
    r#"{"type":"MultiPolygon","coordinates":[[[[0.0,0.0],[1.0,0.0],[7.5,1.0]]],[]]}]}"#
);

#[test]
fn geojson_comes_back_as_it_was_with_heights_and_open_rings() {
    let (bytes, mut text) = (encode(COLLECTION), Vec::new());
    let wkb = Wkb::parse(&bytes).unwrap();
    wkb.write_geojson(&mut text);
    assert_eq!(String::from_utf8(text).unwrap(), COLLECTION);
    assert_eq!(wkb.geometry_type().to_string(), "GeometryCollection Z");
    assert_eq!(wkb.bounds(false), Some([0.0, -2.0, 7.5, 5.0].into()));
}

#[test]
fn big_endian_postgis_bytes_are_read() {
    let bytes = [
        &[0, 0xa0, 0, 0, 1, 0, 0, 0x10, 0xe6][..],
        &[1.5f64, 2.5, 9.0].map(f64::to_be_bytes).concat(),
    ]
    .concat();
    let wkb = Wkb::parse(&bytes).unwrap();
    assert_eq!(
        (wkb.geometry_type().to_string(), wkb.to_shape()),
        ("Point Z".into(), Point::new(1.5, 2.5).into())
    );
}

#[test]
fn damaged_bytes_are_refused_or_read_but_never_panic() {
    let (clean, mut rng) = (encode(COLLECTION), fastrand::Rng::with_seed(1));
    assert!((0..clean.len()).all(|length| Wkb::parse(&clean[..length]).is_none()));
    for _ in 0..20_000 {
        let mut bytes = clean.clone();
        bytes[rng.usize(..clean.len())] = rng.u8(..);
        if let Some(wkb) = Wkb::parse(&bytes) {
            assert!(
                wkb.bounds(true)
                    .is_none_or(|bounds| bounds.xmin <= bounds.xmax && bounds.ymin <= bounds.ymax)
            );
            geoshard_core::Anchor::Surface.of_unchecked(wkb.to_shape());
        }
    }
}

#[test]
fn spherical_bounds_hold_arcs_and_poles() {
    let bounds = |geojson: &str| Wkb::parse(&encode(geojson)).unwrap().bounds(true).unwrap();
    // Between two points at 45° that are 90° apart, the arc peaks at atan(√2).
    let arc = bounds(r#"{"type":"LineString","coordinates":[[45,-45],[-45,-45]]}"#);
    assert!((arc.ymin + 54.735_610_317).abs() < 1e-8 && arc.ymax == -45.0);
    let cap = bounds(r#"{"type":"Polygon","coordinates":[[[0,80],[-120,80],[120,80],[0,80]]]}"#);
    assert_eq!(cap, [-180.0, 80.0, 180.0, 90.0].into());
}
