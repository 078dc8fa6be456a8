use std::io::Write;

use super::*;
use crate::Reader;

/// Gives its bytes in pieces of random size, as a pipe may.
struct Trickle(io::Cursor<Vec<u8>>, fastrand::Rng, usize);

impl Read for Trickle {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let size = self.1.usize(1..=self.2).min(out.len());
        self.0.read(&mut out[..size])
    }
}

/// Each record as `line: longitude` or `line: reason`, then any fatal error.
fn read(text: &str, piece: usize, most_records: usize, record_limit: usize) -> Vec<String> {
    let source =
        Trickle(io::Cursor::new(text.into()), fastrand::Rng::with_seed(piece as u64), piece);
    let mut framer = Framer { record_limit, ..Framer::new(Box::new(source)) };
    let (mut batch, mut seen) = (Batch::default(), Vec::new());
    loop {
        match framer.read_batch(&mut batch, most_records) {
            Ok(()) if batch.entries.is_empty() => return seen,
            Ok(()) => seen.extend(batch.iter().map(|raw| {
                let lon =
                    raw.parse().map(|record| record.geometry().anchor(Default::default()).lon());
                let verdict = lon.map_or_else(
                    |rejection| format!("{:?}", rejection.kind()),
                    |lon| lon.to_string(),
                );
                format!("{}: {verdict}", raw.place().line.unwrap())
            })),
            Err(stop) => return [seen, vec![stop.in_input("in").to_string()]].concat(),
        }
    }
}

/// Expands `P1` to a point at longitude 1, and `FC` to the opening of a collection.
fn expand(template: &str) -> String {
    (1..=9).fold(
        template.replace("FC", r#"{"type":"FeatureCollection","features":["#),
        |text, lon| {
            text.replace(
                &format!("P{lon}"),
                &format!(r#"{{"type":"Point","coordinates":[{lon},0]}}"#),
            )
        },
    )
}

fn check(template: &str, expected: &[&str]) {
    for (piece, most_records) in [(1, 9), (7, 1), (50, 9), (1 << 20, 2), (1 << 20, 9)] {
        assert_eq!(
            read(&expand(template), piece, most_records, 400),
            expected,
            "{template:?} in pieces of {piece}"
        );
    }
}

#[test]
fn every_layout_gives_the_same_records() {
    check("", &[]);
    check("P1\nP2\nP3", &["1: 1", "2: 2", "3: 3"]);
    check("P1\r\n\r\n  P2 \r\nP3\rP4\r", &["1: 1", "3: 2", "4: 3", "5: 4"]);
    check(
        "\x1eP1\n\x1eP2\n\x1e{\n\"geometry\":\nP3}\n\x1eP4\x1eP5",
        &["1: 1", "2: 2", "3: 3", "6: 4", "6: 5"],
    );
    check("FCP1,P2]}", &["1: 1", "1: 2"]);
    check(
        "FC\nP1\n,P2\n],\"bbox\":[1,0,2,0]}\nFC]}\nFCP3]}FCP4]}\nP5\n",
        &["2: 1", "3: 2", "6: 3", "6: 4", "7: 5"],
    );
    check("{\"features\" : [P1],\"type\":\"FeatureCollection\"}", &["1: 1"]);
    check("[\nP1,\nP2\n]\n", &["2: 1", "3: 2"]);
    check("{\n \"geometry\":\n P1\n}\n{\n \"geometry\": P2\n}", &["1: 1", "5: 2"]);
    check("P1\n\u{feff}P2\n", &["1: 1", "2: 2"]);
    check("P1\n{\"features\":[{}],\"geometry\":P2,\"type\":\"Feature\"}\n", &["1: 1", "2: 2"]);
}

#[test]
fn a_broken_record_takes_no_other_with_it() {
    for broken in [
        "{\"geometry\":",
        "{\"a\":[1,",
        "{\"a\":\"b",
        "{\"a\":{}",
        "nonsense",
        "[1,2]",
        "P9P9",
        "P9,",
        "}",
    ] {
        check(
            &format!("{broken}\nP1\n{broken}\nP2\n{broken}"),
            &["1: Unparseable", "2: 1", "3: Unparseable", "4: 2", "5: Unparseable"],
        );
    }
    check("{\n \"geometry\":\n P9\n{\n \"geometry\": P2\n}", &["1: Unparseable", "4: 2"]);
    check("\x1e{\"a\":\n1,\n\x1eP2\n", &["1: Unparseable", "3: 2"]);
    for broken in ["null", "{\"a\":NaN}", "{\"a\":{}", "{\"a\":\"b}"] {
        check(&format!("FC\nP1,\n{broken},\nP2]}}"), &["2: 1", "3: Unparseable", "4: 2"]);
    }
}

#[test]
fn an_oversize_record_rejects_only_itself() {
    let long = "x".repeat(1000);
    for record in [format!("{{\"a\":\"{long}\"}}"), long.clone()] {
        check(&format!("P1\n{record}\nP2\n"), &["1: 1", "2: Limit", "3: 2"]);
    }
    check(&format!("FCP1,{{\"a\":[\"{long}\"]}},P2]}}"), &["1: 1", "1: Limit", "1: 2"]);
}

#[test]
fn a_collection_that_is_cut_short_is_an_error() {
    check(
        "FCP1,{\"ty",
        &[
            "1: 1",
            "1: Unparseable",
            "in: line 1: the FeatureCollection is cut short, or has an unclosed bracket, after feature 2",
        ],
    );
    check(
        "FCP1,\n",
        &[
            "1: 1",
            "in: line 2: the FeatureCollection is cut short, or has an unclosed bracket, after feature 1",
        ],
    );
}

#[test]
fn a_crs_applies_wherever_it_stands() {
    let crs = r#""crs":{"type":"name","properties":{"name":"EPSG:4267"}}"#;
    check(&format!("{{{crs},\"features\":[P1]}}\nP2"), &["1: Crs", "2: 2"]);
    check(&format!("FCP1],{crs}}}"), &["1: Crs"]);

    let large = expand(&format!("FC{}P1],{crs}}}", "P1,".repeat(40_000)));
    let streamed = read(&large, 1 << 20, usize::MAX, MAX_RECORD_BYTES);
    assert!(streamed.last().unwrap().contains("declared after the features"));
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(large.as_bytes()).unwrap();
    let (mut reader, mut batch) =
        (Reader::open(crate::Location::from(file.path().to_owned())).unwrap(), Batch::default());
    while reader.read_batch(&mut batch).unwrap() {
        assert!(batch.iter().all(|raw| raw.parse().unwrap_err().kind() == RejectionKind::Crs));
    }
}

#[test]
fn records_do_not_depend_on_how_the_bytes_arrive() {
    let tokens = [
        "P1", "P2\n", "FC", "]}", "{", "}", "[", "]", ",", "\"", ":", "\n", "\r\n", "\x1e", " ",
        "\\", "{\"a\":",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let text = expand(
            &(0..rng.usize(..14)).map(|_| tokens[rng.usize(..tokens.len())]).collect::<String>(),
        );
        assert_eq!(read(&text, 3, 1, 4000), read(&text, 1 << 20, 99, 4000), "{text:?}");
    }
}

#[test]
fn a_stray_quote_or_a_cut_page_spares_the_features_after_it() {
    check("FCP1,{\"a\":\"5\" pipe\"},P2]}", &["1: 1", "1: Unparseable", "1: 2"]);
    check("FCP1,\nFCP2]}\n", &["1: 1", "2: Unparseable", "2: 2"]);
    for cut in ["{\"ty", "{\"geometry\":", "{\"a\":[1"] {
        let expected = ["1: 1", "1: Unparseable", "2: Unparseable", "2: 2", "3: 3"];
        check(&format!("FCP1,{cut}\nFCP2]}}\nFCP3]}}\n"), &expected);
    }
}
