use geoshard_core::{Record, RecordFormat};

use super::*;
use crate::geometry::JsonConverter;

const MIXED: [(&str, Option<[f64; 2]>); 14] = [
    (
        r#"{"type":"Feature","properties":{"lat":9,"lon":9},"geometry":{"type":"Point","coordinates":[1,2]}}"#,
        Some([1.0, 2.0]),
    ),
    (
        r#"{"id":7,"geometry":{"type":"Point","coordinates":[1,2]},"lat":9,"lon":9}"#,
        Some([1.0, 2.0]),
    ),
    (r#"{"coordinates":[1,2],"type":"Point"}"#, Some([1.0, 2.0])),
    (r#"{"vehicle":"a", "lat":2,"lon":1,"x":0.1,"y":0.2}"#, Some([1.0, 2.0])),
    (r#"{"type":"bus","Latitude":"2,5","LNG":"1"}"#, Some([1.0, 2.5])),
    (r#"{"id":{"a":1},"type":"Point","lat":2,"lon":1}"#, Some([1.0, 2.0])),
    (r#"{"type":"bus","geometry":{"type":"Point","coordinates":[1,2]}}"#, Some([1.0, 2.0])),
    (r#"{"x":0.1,"y":0.2,"position":{"lat":2,"lon":1}}"#, Some([1.0, 2.0])),
    (r#"{"geometry":"POINT (1 2)","properties":3}"#, Some([1.0, 2.0])),
    (r#"{"vehicle":"a","x":0.1,"y":0.2}"#, None),
    (r#"{"lat":null,"lon":1}"#, None),
    (r#"{"lat":2,"lon":181}"#, None),
    (r#"{"type":"Feature","geometry":null,"lat":2,"lon":1}"#, None),
    (r#"{"lat":2,"lon":1} x"#, None),
];

#[test]
fn a_records_fate_does_not_depend_on_what_came_first() {
    let (mut rng, mut records) = (fastrand::Rng::with_seed(5), MIXED);
    for _ in 0..200 {
        rng.shuffle(&mut records);
        let format = JsonFormat::new(&ReadOptions::default());
        for (text, expected) in records {
            let record = format.parse(text.as_bytes()).ok();
            assert_eq!(
                record.as_ref().map(|record| record.geometry().bbox()),
                expected.map(|[x, y]| [x, y, x, y]),
                "{text}"
            );
            assert!(record.is_none_or(|record| record.line() == text));
        }
    }
}

#[test]
fn a_record_and_its_feature_have_one_geometry() {
    let named = ReadOptions {
        coordinate_columns: Some(("lon".into(), "lat".into())),
        ..Default::default()
    };
    for options in [ReadOptions::default(), named] {
        let converter =
            JsonConverter::new("the test", &options, &LateNotes::default()).making_features();
        for (text, _) in MIXED.map(|(text, expected)| (text.as_bytes(), expected)) {
            let feature = converter.convert(text).ok().map(|made| made.unwrap_or(text.to_vec()));
            let geometry = |record: Record<'_>| record.geometry().clone();
            let by_feature = feature.and_then(|feature| Record::parse(&feature).ok().map(geometry));
            assert_eq!(
                JsonFormat::new(&options).parse(text).ok().map(geometry),
                by_feature,
                "{}",
                text.escape_ascii()
            );
        }
    }
}

#[test]
fn a_description_gives_the_same_format_again() {
    let columns = Some(("at.e".into(), "at.n".into()));
    let options = ReadOptions {
        crs: "EPSG:27700".parse().ok(),
        coordinate_columns: columns,
        ..Default::default()
    };
    let description = JsonFormat::new(&options).description();
    assert_eq!(
        description,
        r#"{"encoding":"json","crs":"EPSG:27700","coordinate_columns":["at.e","at.n"]}"#
    );
    let again =
        JsonFormat::new(&JsonFormat::options_of(&description, &ReadOptions::default()).unwrap());
    let [lon, lat, ..] =
        again.parse(br#"{"at":{"e":530268,"n":179640}}"#).unwrap().geometry().bbox();
    assert!((lon + 0.1246).abs() < 1e-3 && (lat - 51.5007).abs() < 1e-3);
    // A Feature in a topic has been reprojected already.
    assert_eq!(again.parse(MIXED[0].0.as_bytes()).unwrap().geometry().bbox()[0], 1.0);
    assert!(
        JsonFormat::options_of(r#"{"encoding":"avro"}"#, &options).unwrap_err().contains("upgrade")
    );
}

#[test]
fn names_that_differ_in_any_one_byte_are_told_apart() {
    for length in 0..20 {
        let name = "a".repeat(length);
        assert!(is_same_name(&name, &name.clone()) && !is_same_name(&name, &format!("{name}a")));
        for at in 0..length {
            assert!(!is_same_name(&name, &format!("{}b{}", &name[..at], &name[at + 1..])));
        }
    }
}

#[test]
fn a_feature_with_a_misspelled_type_is_no_plain_object() {
    let format = JsonFormat::new(&ReadOptions::default());
    let geometry = r#""geometry":{"type":"Point","coordinates":[1,2]}"#;
    let feature = format!(r#"{{"type":"Featre","properties":{{}},{geometry}}}"#);
    let rejection = format.parse(feature.as_bytes()).unwrap_err();
    assert!(rejection.to_string().contains("is not a GeoJSON type"), "{rejection}");
    assert!(format.parse(format!(r#"{{"type":"bus",{geometry}}}"#).as_bytes()).is_ok());
}
