//! Plain JSON outside a broker: paths, mixtures, slices, and what a topic has stored for it.

use serde_json::json;

use crate::support::{Folder, SAN_FRANCISCO, json_lines};

const BUS: &str = r#"{"vehicle":"b1", "lat":37.7749,"lon":-122.41940}"#;
const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/deep-paths");

#[test]
fn key_leaves_a_plain_object_as_it_came_and_normalize_makes_a_feature() {
    let here = Folder::new();
    let run = here.feed("key -", format!("{BUS}\n{BUS}\n"));
    assert_eq!(run.err.matches("note:").count(), 1, "{}", run.err);
    let out = run.ok();
    assert!(out.lines().all(|line| line.ends_with(&format!(r#""value":{BUS}}}"#))), "{out}");
    assert_eq!(json_lines(&out)[0]["key"], "86283082fffffff");
    let feature = here.feed("normalize -", BUS).json();
    assert_eq!(feature["geometry"]["coordinates"], json!([-122.4194, 37.7749]));
    assert_eq!(feature["properties"]["vehicle"], "b1");
}

#[test]
fn no_records_fate_depends_on_which_came_first() {
    let here = Folder::new();
    let records = [
        SAN_FRANCISCO,
        BUS,
        r#"{"latitude":47.1,"longitude":9.5}"#,
        r#"{"wkt":"POINT (2 48)"}"#,
        r#"{"heartbeat":true}"#,
    ];
    let alone = records.map(|record| here.feed("key - --format tsv", record).out);
    assert_eq!(alone.iter().filter(|line| line.is_empty()).count(), 1);
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..12 {
        let mut order = [0, 1, 2, 3, 4];
        rng.shuffle(&mut order);
        let together = here.feed("key - --format tsv", order.map(|at| records[at]).join("\n"));
        assert_eq!(together.out, order.map(|at| &*alone[at]).concat(), "{order:?}");
    }
}

#[test]
fn every_field_takes_a_path_of_any_depth() {
    let here = Folder::new();
    let position = "--lon-column vehicle.position.longitude --lat-column vehicle.position.latitude";
    let feature = here.run(&format!("normalize {CASES}/gtfsrt.jsonl {position}")).json();
    assert_eq!(feature["geometry"]["coordinates"], json!([-71.1, 42.3]));
    let ids = "--id-field vehicle.vehicle.id --id-field vehicle.trip.tripId";
    assert_eq!(
        here.run(&format!("key {CASES}/gtfsrt.jsonl {position} {ids}")).json()["id"],
        "b1|7"
    );
    let ship = here.run(&format!("key {CASES}/ais.jsonl --key-field MetaData.MMSI")).json();
    assert_eq!(ship["key"], "211000001");
}

#[test]
fn a_large_plain_object_goes_through_a_pipe_in_slices() {
    let (here, large) = (Folder::new(), BUS.replace("b1", &"é".repeat(3000)));
    let chunks = here.feed("chunk - --budget 1KiB", &large).ok();
    assert!(chunks.lines().count() > 6 && chunks.lines().all(|line| line.len() < 1024));
    let backwards = Vec::from_iter(chunks.lines().rev()).join("\n");
    assert_eq!(here.feed("assemble -", backwards).ok().trim(), large);
    here.feed("assemble -", chunks.replacen("w6nD", "w6jD", 1)).fails(3, "checksum");
}

#[test]
fn a_stored_crs_is_that_of_plain_objects_alone() {
    let (here, london) = (Folder::new(), r#"{"x":530268,"y":179640}"#);
    here.feed("produce - --to t --crs EPSG:27700", london).ok();
    here.feed("produce - --to t", format!("{london}\n{SAN_FRANCISCO}")).ok();
    assert_eq!(here.run("consume t --bbox -1,51,0,52").ok(), format!("{london}\n{london}\n"));
    assert_eq!(here.run("consume t --bbox -123,37,-122,38").ok().trim(), SAN_FRANCISCO);
    here.feed("produce - --to t --crs EPSG:3857", london).fails(1, "usual names in EPSG:27700");
    here.feed("produce - --to t", BUS).fails(3, "looks like degrees");
}

#[test]
fn a_dead_letter_is_replayed_by_the_stored_settings() {
    let here = Folder::new();
    let line = Vec::from_iter((0..300).map(|n| format!("{} 1", n as f64 / 8.0))).join(",");
    let road = format!(r#"{{"n":1,"shape":"LINESTRING ({line})"}}"#);
    here.feed("produce - --to t --geometry-column shape --id-field n", &road).ok();
    here.feed("produce - --to t --max-message-bytes 1KiB --cover 9", &road).fails(3, "rejected");
    here.run("dead-letters replay t").ok();
    let envelopes = json_lines(&here.run("consume t --envelope").ok());
    assert_eq!(Vec::from_iter(envelopes.iter().map(|one| &one["id"])), ["1", "1"]);
}

#[test]
fn version_1_settings_and_version_2_chunks_open() {
    let here = Folder::new();
    here.shell(&format!("cp -r '{}'/tests/fixtures/settings-v1 t", env!("CARGO_MANIFEST_DIR")))
        .ok();
    here.feed("produce - --to t", r#"{"bus":{"id":"b2"},"at":{"e":530268,"n":179640}}"#).ok();
    let envelopes = json_lines(&here.run("consume t --envelope --bbox -1,51,0,52").ok());
    assert_eq!(Vec::from_iter(envelopes.iter().map(|one| &one["id"])), ["b1", "b2"]);
    assert_eq!(envelopes[0]["value"]["note"], "x".repeat(2000));
    assert_eq!(envelopes[1]["cover"], json!(["82194ffffffffff"]));
}

#[test]
fn a_topic_of_version_1_takes_the_first_id_field_that_it_is_given() {
    let here = Folder::new();
    here.shell(&format!("cp -r '{}'/tests/fixtures/topic-v1 t", env!("CARGO_MANIFEST_DIR"))).ok();
    here.feed("produce - --to t --cover 1", SAN_FRANCISCO).ok();
    here.feed("produce - --to t --id-field vehicle", BUS).ok();
    here.feed("produce - --to t", BUS).ok();
    assert_eq!(here.run("consume t --envelope").ok().matches(r#""id":"b1""#).count(), 2);
}

#[test]
fn a_plain_object_may_have_features_of_its_own() {
    let here = Folder::new();
    for features in ["[]", r#"["wifi"]"#, r#"[{"lon":1,"lat":1}]"#] {
        let first = format!(r#"{{"features":{features},"lat":37.7749,"lon":-122.4194}}"#);
        let last = BUS.replace('}', &format!(r#","features":{features}}}"#));
        let keys = here.feed("key - --format tsv", format!("{first}\n{last}\n{first}\n")).ok();
        assert_eq!(keys, "86283082fffffff\t3\n".repeat(3), "{features}");
    }
    let untyped = format!(r#"{{"count":2,"features":[{SAN_FRANCISCO},{SAN_FRANCISCO}]}}"#);
    assert_eq!(here.feed("key -", untyped).ok().lines().count(), 2);
}

#[test]
fn an_event_keeps_its_id_and_covering_through_a_relay_and_key() {
    let here = Folder::new();
    here.feed("produce - --to raw --id-field vehicle --cover 1", BUS).ok();
    here.run("produce raw --to keyed --group g --until-end").ok();
    for command in ["consume keyed --envelope", "key raw"] {
        let envelope = here.run(command).json();
        assert_eq!(
            (&envelope["id"], &envelope["cover"]),
            (&json!("b1"), &json!(["81283ffffffffff"]))
        );
    }
}

#[test]
fn a_replay_never_guesses_the_columns() {
    let (here, columns) = (Folder::new(), "--lon-column at.0 --lat-column at.1");
    let record = r#"{"lon":9.5,"lat":47.1,"at":[2.3,48.8]}"#;
    here.feed(&format!("produce - --to t {columns} --id-field n"), record).fails(3, "rejected");
    here.feed(&format!("produce - --to t {columns}"), SAN_FRANCISCO).fails(0, "first plain object");
    here.run("dead-letters replay t").fails(3, "needs --lon-column");
    here.run(&format!("dead-letters replay t {columns}")).ok();
    assert_eq!(here.run("consume t --bbox 2,48,3,49").ok().trim(), record);
}
