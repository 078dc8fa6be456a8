//! What a sink lands, and what its lake remembers.

use serde_json::{Value, json};

use super::{Sink, rows, send, with_raw_topic};
use crate::support::{Folder, eventually};

#[test]
fn a_sink_keeps_its_files_few_and_each_row_once() {
    let here = Folder::new();
    here.run("produce towns --to raw").ok();
    Sink::start(&here, "--commit-size 40kB").catch_up(&here);
    let info = here.run("lake info lake --json").json();
    assert_eq!(info["rows"], 18_000);
    assert!(
        info["files"].as_u64().unwrap() <= 9 && here.read("log").matches("Committed").count() > 40
    );
}

#[test]
fn an_event_that_is_read_late_replaces_no_later_row() {
    let here = Folder::new();
    // Each id visits every partition, and a partition's share fills several commits.
    let event = |n: u32| {
        format!("{}\n", json!({ "id": n % 10, "n": n, "lon": n * 7 % 170, "lat": n % 80 }))
    };
    here.feed("produce - --to raw --partitions 4", String::from_iter((0..300).map(event))).ok();
    Sink::start(&here, "--upsert-by id --commit-size 1kB").catch_up(&here);
    assert!(rows(&here).iter().map(|row| row["n"].as_u64().unwrap()).eq(290..300));
}

#[test]
fn a_sink_applies_deletes() {
    let here = with_raw_topic();
    let create =
        |id: u32| json!({ "op": "c", "before": null, "after": { "id": id, "lon": 1, "lat": 2 } });
    let delete =
        |id: u32| json!({ "op": "d", "before": { "id": id, "lon": "none" }, "after": null });
    let mut sink = Sink::start(&here, "--upsert-by id");
    for (events, left) in [
        (vec![create(1), create(2), delete(2), create(3)], vec![1, 3]),
        (vec![delete(1)], vec![3]),
        (vec![delete(3)], vec![]),
        (vec![create(1)], vec![1]),
    ] {
        send(&here, 0, &events);
        sink.catch_up(&here);
        assert_eq!(Vec::from_iter(rows(&here).iter().map(|row| row["id"].as_u64().unwrap())), left);
    }
}

#[test]
fn a_lake_remembers_how_a_topic_is_read() {
    let here = with_raw_topic();
    let at = |east: u32| json!({ "id": 1, "p": { "e": east, "n": 47 } });
    send(&here, 0, &[at(9)]);
    Sink::start(&here, "--lon-column p.e --lat-column p.n --upsert-by id").catch_up(&here);
    send(&here, 0, &[at(10)]);
    here.run("lake write raw --to lake --append --follow --commit-every 20ms --lon-column p.x --lat-column p.n")
        .fails(1, "no record has a position");
    Sink::start(&here, "").catch_up(&here);
    assert_eq!(here.run("lake read lake").json()["geometry"]["coordinates"], json!([10.0, 47.0]));
}

#[test]
fn a_sink_merges_and_expires_an_iceberg_table() {
    let here = Folder::new();
    here.run("produce towns --to raw").ok();
    Sink::start(&here, "--commit-size 40kB --table-format iceberg --expire-older-than 1ms")
        .catch_up(&here);
    let info = here.run("lake info lake --json").json();
    assert!(info["rows"] == 18_000 && info["files"].as_u64().unwrap() <= 9, "{info}");
    assert!(here.path("lake/metadata").read_dir().unwrap().count() < 40);
    assert_eq!(here.run("lake write raw --to lake --append --json").json()["rows"], 0);
}

#[test]
fn another_topic_of_the_same_name_inherits_no_flags() {
    let here = with_raw_topic();
    let row = json!({ "id": 1, "lon": 1, "lat": 2 });
    send(&here, 0, std::slice::from_ref(&row));
    here.run("lake write raw --to lake --append --upsert-by id").ok();
    here.feed("produce - --to elsewhere/raw", row.to_string()).ok();
    here.run("lake write elsewhere/raw --to lake --append").ok();
    assert_eq!(rows(&here).len(), 2);
    // It is still the same topic at another address.
    send(&here, 0, &[row]);
    here.shell("mv raw moved").ok();
    here.run("lake write moved --to lake --append").ok();
    assert_eq!(rows(&here).len(), 1);
}

#[test]
fn a_new_lake_waits_for_a_value_of_its_time_key() {
    let here = with_raw_topic();
    let row =
        |id: u32, seen: Value| json!({ "id": id, "seen": seen, "cell": "all", "lon": 1, "lat": 2 });
    send(&here, 0, &[row(1, Value::Null)]);
    let mut sink = Sink::start(&here, "--by day(seen)");
    eventually(|| here.read("log").contains("no message has had a value"));
    send(&here, 0, &[row(2, json!("2026-01-05"))]);
    sink.catch_up(&here);
    assert_eq!((rows(&here).len(), &rows(&here)[0]["cell"]), (2, &json!("all")));
}

#[test]
fn a_sink_holds_up_no_migration() {
    let here = Folder::new();
    here.run("produce towns --to raw").ok();
    Sink::start(&here, "").catch_up(&here);
    here.run("plan towns --partitions 3 -o plan.json").ok();
    here.run("migrate start raw --to next --plan plan.json").ok();
    here.run("migrate finish raw").ok();
}

#[test]
fn a_sink_goes_on_from_what_one_stored_in_version_1() {
    let here = Folder::new();
    here.shell(&format!("cp -r '{}'/tests/fixtures/sink-v1/* .", env!("CARGO_MANIFEST_DIR"))).ok();
    send(&here, 0, &[json!({ "id": 1, "n": "one", "lon": 9.5, "lat": 47.1 })]);
    Sink::start(&here, "--type n=VARCHAR").catch_up(&here);
    assert!(rows(&here).iter().map(|row| &row["n"]).eq(&[json!("one"), json!("two")]));
}

#[test]
fn a_new_lake_waits_for_a_message_with_a_position() {
    let here = with_raw_topic();
    send(&here, 0, &[json!({ "status": "starting" })]);
    let mut sink = Sink::start(&here, "");
    eventually(|| here.read("log").contains("no message has had a position"));
    send(&here, 0, &[json!({ "id": 1, "lon": 1, "lat": 2 })]);
    sink.catch_up(&here);
    assert_eq!(rows(&here).len(), 2);
}
