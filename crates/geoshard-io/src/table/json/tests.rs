use fastrand::Rng;

use super::*;
use crate::ReadOptions;

const NAMES: [&str; 9] = ["a", "b", "a", r"\u0061", "id", "type", "bbox", "crs", "properties"];
const VALUES: [&str; 14] = [
    "1",
    "-0",
    "1.50",
    "1e400",
    "9007199254740993",
    "null",
    "true",
    r#""x""#,
    r#""é\n""#,
    r#""\ud800""#,
    r#""Feature""#,
    "[1, 2]",
    r#"{"k":1,"k":"v"}"#,
    "{}",
];
const GEOMETRIES: [&str; 16] = [
    r#"{"type":"Point","coordinates":[9.5,-47.123456789012345678]}"#,
    r#"{ "type": "Point", "coordinates": [ -0, 2e1 ] }"#,
    r#"{"type":"Point","coordinates":[1,2,3]}"#,
    r#"{"type":"Point","coordinates":[1e999,2]}"#,
    r#"{"type":"Point","coordinates":[]}"#,
    r#"{"coordinates":[1,2],"type":"Point"}"#,
    r#"{"type":"Point","coordinates":[1,2],"crs":"EPSG:3857"}"#,
    r#"{"type":"LineString","coordinates":[[1,2],[3,4],]}"#,
    r#"{"type":"MultiPoint","coordinates":[[1,2],[3,4]]}"#,
    r#"{"type":"MultiLineString","coordinates":[[[1,2],[3,4]],[]]}"#,
    r#"{"type":"Polygon","coordinates":[[[0,0],[1,0],[0,1]]]}"#,
    r#"{"type":"MultiPolygon","coordinates":[[[[0,0],[1,0],[0,1],[0,0]]]]}"#,
    r#"{"type":"GeometryCollection","geometries":[]}"#,
    r#""POINT M (1 2 3)""#,
    r#""LINESTRING (1 2, 3 4)""#,
    "null",
];
const COORDINATES: [&str; 6] = ["9.5", "47", r#""8,25""#, r#""NaN""#, "null", "[]"];

fn record(random: &mut Rng) -> String {
    let some_members = |random: &mut Rng, most| {
        let count = random.usize(..=most);
        let mut member =
            || format!("\"{}\":{}", random.choice(NAMES).unwrap(), random.choice(VALUES).unwrap());
        Vec::from_iter((0..count).map(|_| member()))
    };
    let (mut members, geometry) = (some_members(random, 2), random.choice(GEOMETRIES).unwrap());
    match random.u8(..8) {
        0 => return geometry.to_owned(),
        1..4 => members.extend(
            ["lon", "lat"]
                .map(|name| format!("\"{name}\":{}", random.choice(COORDINATES).unwrap())),
        ),
        kind => {
            members.push(format!("\"geometry\":{geometry}"));
            members.push(format!("\"properties\":{{{}}}", some_members(random, 4).join(",")));
            members.extend((kind > 4).then(|| r#""type":"Feature""#.to_owned()));
        }
    }
    random.shuffle(&mut members);
    format!("{{{}}}", members.join(","))
}

#[test]
fn the_fast_path_gives_what_the_plain_one_does() {
    let mut random = Rng::with_seed(15);
    let projected = ReadOptions { crs: "EPSG:3857".parse().ok(), ..ReadOptions::default() };
    let mut taken = 0;
    for options in [ReadOptions::default(), projected].iter().cycle().take(400) {
        let text = Vec::from_iter((0..20).map(|_| record(&mut random))).join("\n");
        let mut reader = Reader::from_stream("test", std::io::Cursor::new(text.clone())).verbatim();
        let converter =
            || JsonConverter::new("test", options, &LateNotes::default()).making_features();
        let mut batch = Batch::default();
        while reader.read_batch(&mut batch).unwrap() {
            let [mut fast, mut plain] =
                [(); 2].map(|()| RowBuilder::new(converter(), &batch, true));
            let mut scratch = Feature::default();
            for raw in batch.iter() {
                let line = text_of(raw.bytes()).unwrap();
                taken += usize::from(scratch.scan(line, &fast.converter).is_some());
                fast.add(raw, &mut scratch);
                plain.add_converted(raw);
            }
            let [fast, plain] = [fast, plain].map(|rows| {
                let (ParsedBatch { batch, rejected, lines }, columns) = rows.finish();
                (batch, columns.guesses(), format!("{rejected:?}"), String::from_utf8(lines))
            });
            assert_eq!(fast, plain, "{text}");
        }
    }
    assert!(taken > 2000, "{taken}");
}

#[test]
fn the_types_of_two_batches_widen_to_those_of_one() {
    let mut random = Rng::with_seed(16);
    for _ in 0..3000 {
        let values = Vec::from_iter((0..4).map(|_| random.choice(VALUES).unwrap()));
        let admitted = |values: &[&str]| {
            let mut column = types::JsonColumn::Null;
            values.iter().for_each(|value| column.admit(value, 0));
            column
        };
        let (first, second) = values.split_at(random.usize(..=4));
        let (whole, mut widened) = (admitted(&values), admitted(first));
        widened.widen(admitted(second));
        let [whole, widened] = [whole, widened].map(|kind| (kind.guess(""), kind.is_mixed()));
        assert_eq!(whole, widened, "{values:?}");
    }
}
