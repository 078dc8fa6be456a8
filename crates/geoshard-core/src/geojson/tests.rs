use super::*;
use crate::Anchor;
use crate::Record;

fn anchor_of(text: &str) -> (f64, f64) {
    let anchor = Record::parse(text.as_bytes()).unwrap().geometry().anchor(Anchor::Surface);
    (anchor.lon(), anchor.lat())
}

#[test]
fn every_spelling_of_a_point_is_read() {
    for text in [
        r#"{"type":"Point","coordinates":[1.5,-2]}"#,
        r#"{"coordinates":[15e-1,-2.0,30,4],"type":"Point"}"#,
        r#" { "geometry" : { "coordinates" : [ 1.5 , -2 ] , "type" : "Point" } , "type" : "Feature" } "#,
        r#"{"id":null,"geometry":{"\u0074ype":"Point","coordinates":[1.5,-2]}}"#,
        r#"{"type":"Feature","properties":{"type":"x","crs":3,"geometry":null},"geometry":{"type":"Point","coordinates":[1.5,-2]}}"#,
        r#"{"type":"Point","coordinates":[1.5,-2],"crs":{"type":"name","properties":{"name":"urn:ogc:def:crs:OGC:1.3:CRS84"}}}"#,
        r#"{"type":"Point","coordinates":[1.5,-2],"crs":{"type":"EPSG","properties":{"code":4326}}}"#,
        r#"{"type":"GeometryCollection","geometries":[{"type":"Polygon","coordinates":[]},{"type":"Point","coordinates":[1.5,-2]}]}"#,
    ] {
        assert_eq!(anchor_of(text), (1.5, -2.0), "{text}");
    }
    assert_eq!(anchor_of(r#"{"type":"Point","coordinates":[180.00000000000006,90]}"#).1, 90.0);
}

#[test]
fn each_rejection_has_its_kind_and_cause() {
    use RejectionKind::*;
    let point = |coordinates: &str| format!(r#"{{"type":"Point","coordinates":{coordinates}}}"#);
    for (text, kind, cause) in [
        (point("[]"), Empty, "empty"),
        (point("[NaN,1]"), NotFinite, "(NaN, 1)"),
        (point("[1,1e999]"), NotFinite, "(1, inf)"),
        (point("[1,2,NaN]"), NotFinite, "Z or M"),
        (point("[37.77,-122.42]"), OutOfRange, "swapped"),
        (point("[-13627665,4547675]"), OutOfRange, "projected metres"),
        (point("[237.5,37]"), OutOfRange, "subtract 360"),
        (point("[180.000001,0]"), OutOfRange, "(180.000001, 0)"),
        (point(r#"["1","2"]"#), Unparseable, "without quotes"),
        (point("[1,2],"), Unparseable, "trailing comma"),
        (point("[1,2]") + "x", Unparseable, "end of the record"),
        (point(r#"[1,2],"coordinates":[3,4]"#), Unparseable, "twice"),
        (point(r#"[1,2],"crs":"EPSG:43260""#), Crs, "EPSG:43260"),
        (point(r#"[1,2],"properties":{"a":NaN}"#), Unparseable, "write null"),
        (point(&format!(r#"[1,2],"deep":{}"#, "[".repeat(100_000))), Limit, "128"),
        (r#"{"type":"Feature","geometry":null}"#.into(), Empty, "null"),
        (r#"{"type":"LineString","coordinates":[[1,1],[1,1]]}"#.into(), Invalid, "(1, 1)"),
        (
            r#"{"type":"Polygon","coordinates":[[[0,0],[1,0],[1,1],[0,1]]]}"#.into(),
            Invalid,
            "not closed",
        ),
    ] {
        let rejection = Record::parse(text.as_bytes()).unwrap_err();
        assert_eq!(rejection.kind(), kind, "{rejection}");
        assert!(rejection.to_string().contains(cause), "{rejection}");
    }
}

#[test]
fn numbers_equal_the_standard_parser() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..200_000 {
        let value = (rng.f64() - 0.5) * 10f64.powi(rng.i32(-5..18));
        let text = match rng.u8(..5) {
            0 => format!("{value:e}"),
            // Many of these lie exactly between two doubles.
            1 => {
                format!("{}.{}", rng.u64(1 << 52..1 << 54), ["0", "5", "50", "49"][rng.usize(..4)])
            }
            2 => value.to_string(),
            _ => format!("{value:.*}", rng.usize(..20)),
        };
        let (parsed, length) = number::parse(text.as_bytes()).unwrap();
        assert_eq!(
            (parsed.to_bits(), length),
            (text.parse::<f64>().unwrap().to_bits(), text.len())
        );
    }
}

#[test]
fn the_scanner_accepts_exactly_what_serde_json_accepts() {
    let clean = r#"{"a":[1,-0.5e+3,true,null,{}],"long name here":"x\"\\\n\u00e9 é and more","c":{"d":[[]]}}"#;
    let alphabet: Vec<char> = "\"\\{}[],:.-+eEu01 \t\n\u{1}\u{7f}é!#]".chars().collect();
    let mut rng = fastrand::Rng::with_seed(2);
    let mut accepted = 0;
    for _ in 0..200_000 {
        let mut chars: Vec<char> = clean.chars().collect();
        for _ in 0..rng.usize(1..3) {
            let at = rng.usize(..chars.len());
            chars.splice(
                at..at + rng.usize(..2),
                rng.bool().then(|| alphabet[rng.usize(..alphabet.len())]),
            );
        }
        let text: String = chars.into_iter().collect();
        let mut scanner = Scanner::new(&text);
        let ours = scanner.skip_value().and_then(|()| scanner.expect_end());
        let theirs = serde_json::from_str::<serde::de::IgnoredAny>(&text);
        assert_eq!(ours.is_ok(), theirs.is_ok(), "{text}: {ours:?}");
        accepted += usize::from(ours.is_ok());
    }
    assert!(accepted > 20_000);
}

#[test]
fn layout_changes_neither_the_id_nor_the_strings() {
    let compact = r#"{"type":"Point","coordinates":[1,2],"note":"a \" b \\","x":" "}"#;
    let pretty = "{\r\n \"type\": \"Point\",\n\t\"coordinates\": [1, 2], \"note\": \"a \\\" b \\\\\", \"x\": \" \"\n}";
    let [compact_record, pretty_record] =
        [compact, pretty].map(|t| Record::parse(t.as_bytes()).unwrap());
    assert_eq!(pretty_record.line(), compact);
    assert_eq!(pretty_record.content_id(), compact_record.content_id());
    let spaced = r#"{"type": "Point", "coordinates": [1.0, 2]}"#;
    assert_eq!(Record::parse(spaced.as_bytes()).unwrap().line(), spaced);
}

#[test]
fn a_field_is_a_property_or_else_a_member() {
    let text = r#"{"type":"Feature","id":"outer","properties":{"n":12345678901234567890,"s":"a\"b","o":{}},
        "geometry":{"type":"Point","coordinates":[1,2]}}"#;
    let record = Record::parse(text.as_bytes()).unwrap();
    assert_eq!(record.field("id").unwrap(), "outer");
    assert_eq!(record.field("n").unwrap(), "12345678901234567890");
    assert_eq!(record.field("s").unwrap(), "a\"b");
    assert_eq!(record.field("o").unwrap_err().kind(), RejectionKind::Field);
    assert_eq!(record.field("absent").unwrap_err().kind(), RejectionKind::Field);
}
