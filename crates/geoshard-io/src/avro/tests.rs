use super::AvroSchema;

fn json(schema: &str, mut bytes: &[u8]) -> Result<String, &'static str> {
    let mut out = Vec::new();
    AvroSchema::parse([schema]).unwrap().write_json(&mut bytes, &mut out)?;
    Ok(String::from_utf8(out).unwrap())
}

const LIST: &str = r#"{"type":"record","name":"n.List","fields":[
    {"name":"value","type":"long"},{"name":"next","type":["null","List"]}]}"#;

#[test]
fn values_have_their_usual_json() {
    let logical = |kind, name| format!(r#"{{"type":"{kind}","logicalType":"{name}","scale":2}}"#);
    for (schema, bytes, expected) in [
        (
            LIST.to_owned(),
            &[0x7f, 2, 0x80, 1, 0][..],
            r#"{"value":-64,"next":{"value":64,"next":null}}"#,
        ),
        (r#"{"type":"array","items":"long"}"#.into(), &[3, 4, 6, 0x36, 2, 1, 0], "[3,27,-1]"),
        (r#"{"type":"map","values":"boolean"}"#.into(), &[2, 2, b'"', 1, 0], r#"{"\"":true}"#),
        (logical("bytes", "decimal"), &[2, 0xfb], "-0.05"),
        (logical("int", "date"), &[1], r#""1969-12-31""#),
        (logical("long", "timestamp-millis"), &[1], r#""1969-12-31T23:59:59.999Z""#),
        (logical("long", "local-timestamp-micros"), &[0], r#""1970-01-01T00:00:00""#),
    ] {
        assert_eq!(json(&schema, bytes).as_deref(), Ok(expected));
    }
}

#[test]
fn any_bytes_give_json_or_an_error() {
    let schema = format!(
        r#"[{LIST},"string","double",{{"type":"map","values":["float","bytes",{{"type":"long","logicalType":"time-micros"}}]}}]"#
    );
    let (mut random, mut decoded) = (fastrand::Rng::with_seed(3), 0);
    for _ in 0..20_000 {
        let byte = |_| if random.bool() { 2 * random.u8(..4) } else { random.u8(..) };
        if let Ok(text) = json(&schema, &Vec::from_iter((0..24).map(byte))) {
            serde_json::from_str::<serde::de::IgnoredAny>(&text).unwrap();
            decoded += 1;
        }
    }
    assert!(decoded > 1000);
    assert!(json(LIST, &[2; 10_000]).unwrap_err().contains("limit"));
}
