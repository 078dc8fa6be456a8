//! Public conformance cases, read from the folder that `GEOSHARD_SHARED` names.

use std::num::NonZeroU32;
use std::path::Path;

use geo::MapCoords;
use geo_types::Geometry as Shape;
use geoshard_core::{Anchor, Geometry, KeyHash, RejectionKind};
use serde_json::Value;
use wkt::TryFromWkt;

fn read(name: &str) -> String {
    let shared =
        std::env::var("GEOSHARD_SHARED").expect("set GEOSHARD_SHARED: see CONTRIBUTING.md");
    std::fs::read_to_string(Path::new(&shared).join("corpus").join(name)).unwrap()
}

#[test]
#[ignore = "needs the corpus"]
fn hashes_match_real_kafka_clients() {
    let file: Value = serde_json::from_str(&read("partitioner-vectors.json")).unwrap();
    let vectors = file["vectors"].as_array().unwrap();
    assert_eq!(vectors.len(), 205);
    for vector in vectors {
        let hex = vector["key_hex"].as_str().unwrap();
        let key: Vec<u8> = (0..hex.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap())
            .collect();
        for (hash, client) in [
            (KeyHash::Murmur2, "java"),
            (KeyHash::Murmur2, "kafka_python"),
            (KeyHash::Murmur2, "kafkajs_default"),
            (KeyHash::Murmur2, "librdkafka_murmur2_random"),
            (KeyHash::Crc32, "librdkafka_default_crc32"),
            (KeyHash::Fnv1a, "librdkafka_fnv1a_random"),
        ] {
            let ours =
                [3, 12, 64, 100].map(|count| hash.partition(&key, NonZeroU32::new(count).unwrap()));
            // librdkafka places an empty key at random.
            if !(key.is_empty() && vector[client].is_null()) {
                assert_eq!(Value::from(ours.to_vec()), vector[client], "{client} on {hex}");
            }
        }
    }
}

/// Each case's geometry, and the expected result of one operation.
fn jts_cases(files: &[&str], operation: &str) -> Vec<(String, String)> {
    let between = |text: &str, from: &str, to: &str| {
        Some(text.split_once(from)?.1.split_once(to)?.0.trim().to_owned())
    };
    let mut cases = Vec::new();
    for file in files {
        for case in read(&format!("jts/{file}.xml")).split("<case>").skip(1) {
            let result = case
                .split_once(&format!("name=\"{operation}\""))
                .and_then(|(_, op)| between(op, ">", "</op>"));
            cases.extend(between(case, "<a>", "</a>").zip(result));
        }
    }
    cases
}

/// JTS's coordinates are planar. A power of two brings them into range and changes no predicate.
const SHRINK: f64 = 1.0 / (1u128 << 100) as f64;

fn gate(wkt: &str) -> Option<Result<Geometry, RejectionKind>> {
    // The WKT parser has no NaN, and GeoJSON has no ring outside a polygon.
    let wkt = match wkt.strip_prefix("LINEARRING").map(str::trim) {
        Some(ring) if ring != "EMPTY" => format!("POLYGON({ring})"),
        _ => wkt.replace("NaN", "1e999"),
    };
    let shape = Shape::<f64>::try_from_wkt_str(&wkt).ok()?;
    Some(
        Geometry::try_from(shape.map_coords(|coord| coord * SHRINK))
            .map_err(|rejection| rejection.kind()),
    )
}

#[test]
#[ignore = "needs the corpus"]
fn validity_matches_jts() {
    let files = [
        "general/TestValid",
        "general/TestValid2",
        "general/TestValid2-big",
        "misc/TestValid",
        "misc/TestInvalidA",
    ];
    let cases = jts_cases(&files, "isValid");
    let (mut agreed, mut others) = (0, Vec::new());
    for (wkt, expected) in &cases {
        let valid = gate(wkt).map(|verdict| matches!(verdict, Ok(_) | Err(RejectionKind::Empty)));
        match valid == Some(expected == "true") {
            true => agreed += 1,
            false => others.push(format!("{valid:?} {}", &wkt[..wkt.len().min(90)])),
        }
    }
    assert_eq!((cases.len(), agreed), (917, 917), "{others:#?}");
}

#[test]
#[ignore = "needs the corpus"]
fn anchors_match_jts() {
    let cases = jts_cases(&["general/TestInteriorPoint"], "getInteriorPoint");
    assert_eq!(cases.len(), 24);
    let mut compared = 0;
    for (wkt, expected) in &cases {
        // The other cases are empty or invalid, so they have no anchor.
        if let (Some(Ok(geometry)), Some(Ok(point))) = (gate(wkt), gate(expected)) {
            assert_eq!(geometry.anchor(Anchor::Surface), point.anchor(Anchor::Surface), "{wkt}");
            compared += 1;
        }
    }
    assert_eq!(compared, 14);
}
