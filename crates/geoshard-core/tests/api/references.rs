//! Verdicts, anchors and cells against Shapely and the Python grid libraries.

use std::process::{Command, Stdio};

use geoshard_core::{Anchor, Grid, LonLat, Record};

fn cases<T: serde::de::DeserializeOwned>(kind: &str) -> Vec<T> {
    let python =
        std::env::var("GEOSHARD_PYTHON").expect("set GEOSHARD_PYTHON: see CONTRIBUTING.md");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reference_cases.py");
    let output =
        Command::new(python).args([script, kind]).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success());
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

#[test]
#[ignore = "needs Python with Shapely"]
fn verdicts_and_anchors_are_bit_identical_to_shapely() {
    let cases: Vec<(String, Option<[f64; 4]>)> = cases("geometries");
    assert_eq!(cases.len(), 120_000);
    assert!((40_000..100_000).contains(&cases.iter().filter(|case| case.1.is_some()).count()));
    for (text, expected) in cases {
        let ours = Record::parse(text.as_bytes()).map(|record| {
            let [surface, center] =
                [Anchor::Surface, Anchor::BboxCenter].map(|kind| record.geometry().anchor(kind));
            [surface.lon(), surface.lat(), center.lon(), center.lat()]
        });
        assert_eq!(ours.as_ref().ok(), expected.as_ref(), "{text}: {ours:?}");
    }
}

#[test]
#[ignore = "needs Python with the grid libraries"]
fn cells_equal_those_of_the_python_libraries() {
    let cases: Vec<(String, f64, f64, u8, String)> = cases("cells");
    assert_eq!(cases.len(), 160_000);
    for (grid, lon, lat, resolution, expected) in cases {
        let cell =
            grid.parse::<Grid>().unwrap().cell(LonLat::new(lon, lat).unwrap(), resolution).unwrap();
        assert_eq!(cell.to_string(), expected, "{grid} {resolution} at {lon}, {lat}");
    }
}
