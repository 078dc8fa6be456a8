//! The systems that files really come in, and points far from a system's area.

use crate::support::{Folder, json_lines};

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/crs");

#[track_caller]
fn assert_places(text: &str, expected: &[[f64; 2]]) {
    let records = json_lines(text);
    assert_eq!(records.len(), expected.len());
    for (record, place) in records.iter().zip(expected) {
        let found = &record["geometry"]["coordinates"];
        let is_near = |axis: usize| (found[axis].as_f64().unwrap() - place[axis]).abs() < 1e-6;
        assert!(is_near(0) && is_near(1), "{found} is not {place:?}");
    }
}

#[test]
fn ordinary_systems_are_read() {
    let here = Folder::new();
    // From PROJ 9.5.
    for (name, place) in [
        ("china.parquet", [116.4, 39.9]),
        ("etrs89-3d.parquet", [10.0, 50.0]),
        ("gda2020-3d.parquet", [151.2, -33.9]),
        ("nad83-3d.parquet", [-100.0, 40.0]),
        ("nyc-esri.parquet", [-73.990_076, 40.743_078]),
        ("finland.shp", [24.940_007, 60.169_760]),
    ] {
        let output = here.command("normalize").arg(format!("{CASES}/{name}")).output().unwrap();
        assert_places(str::from_utf8(&output.stdout).unwrap(), &[place]);
    }
}

#[test]
fn a_far_point_is_kept_if_it_transforms_back() {
    let here = Folder::new();
    let read = |rows: &str, code: u32| {
        here.feed(&format!("normalize - --input-format csv --crs {code}"), format!("x,y\n{rows}"))
    };
    // Anchorage and Honolulu, from PROJ 9.5.
    let run = read("-3092123.81,5074612.88\n-6131171.93,1886356.02", 5070)
        .fails(0, "far outside the area of EPSG:5070");
    assert_places(&run.out, &[[-149.9, 61.2], [-157.9, 21.3]]);
    read("144.8,13.5", 4269).ok();
    for (rows, code) in [
        // No place is projected to these.
        ("0,20000000", 5070),
        ("500000,35000000", 32632),
        // The axes are swapped.
        ("5500000,500000", 25832),
        ("9.5,47.1", 25832),
        // The datum is Britain's alone.
        ("100,10", 4277),
    ] {
        read(rows, code).fails(3, &format!("outside the area where EPSG:{code}"));
    }
}

#[test]
fn a_given_crs_may_be_another_code_for_the_declared_one() {
    let here = Folder::new();
    let point = r#"{"type":"Point","coordinates":[10,50],"crs":"EPSG:4937"}"#;
    here.feed("normalize - --crs 4258", point).ok();
    here.feed("normalize - --crs 4230", point).fails(3, "conflicts");
}
