//! The relay.

use serde_json::json;

use super::{DEBEZIUM, send, with_raw_topic};
use crate::support::{Folder, json_lines};

#[test]
fn debezium_needs_no_flags() {
    let here = Folder::new();
    for (name, last) in [("envelope", [13.4, 52.5]), ("flat", [2.35, 48.85])] {
        let features = json_lines(&here.run(&format!("normalize {DEBEZIUM}/{name}.jsonl")).ok());
        let places =
            Vec::from_iter(features.iter().map(|one| one["geometry"]["coordinates"].clone()));
        assert_eq!(places, [json!([13.4, 52.5]), json!(last)]);
        here.run(&format!("produce {DEBEZIUM}/{name}.jsonl --to {name} --id-field id")).ok();
    }
    assert_eq!(here.run("consume flat --bbox 13,52,14,53").ok().lines().count(), 1);
    assert_eq!(here.run("consume envelope --bbox 13,52,14,53").ok().lines().count(), 2);
}

#[test]
fn the_old_partition_hears_of_a_move_and_every_one_of_a_delete_with_no_position() {
    let here = Folder::new();
    let at = |lon: i32| json!({ "id": 1, "lon": lon, "lat": 10 });
    let changes = [
        json!({ "op": "c", "before": null, "after": at(10) }),
        json!({ "op": "u", "before": at(10), "after": at(100) }),
        json!({ "op": "d", "before": { "id": 1, "lon": 0, "lat": 0 }, "after": null }),
    ];
    let lines = String::from_iter(changes.iter().map(|change| format!("{change}\n")));
    assert_eq!(
        here.feed("produce - --to topic --partitions 8 --json", lines).json()["produced"],
        3
    );
    let found = json_lines(&here.run("consume topic --envelope").ok());
    let partitions = |op: &str, is_retraction: bool| {
        let own = found.iter().filter(|one| {
            one["value"]["op"] == op && one["retraction"].is_string() == is_retraction
        });
        Vec::from_iter(own.map(|one| one["partition"].clone()))
    };
    assert_eq!(partitions("u", true), partitions("c", false));
    assert_eq!((partitions("d", false).len(), partitions("d", true).len()), (1, 7));
    assert_eq!(here.run("lake write topic --to lake --json").json()["rows"], 3);
}

#[test]
fn a_relay_with_the_wrong_columns_stops_before_it_commits() {
    let here = with_raw_topic();
    send(&here, 0, &[json!({ "east": 1, "north": 2 })]);
    let relay = "produce raw --to keyed --group g --until-end --json";
    here.run(relay).fails(1, "1 of the last 1 messages were rejected");
    assert_eq!(
        here.run(&format!("{relay} --lon-column east --lat-column north")).json()["produced"],
        1
    );
    // One bad message proves nothing once the target has events.
    send(&here, 0, &[json!("junk")]);
    here.run(relay).fails(3, "offset 1");
    assert_eq!(here.run(relay).json()["records"], 0);
}

#[test]
fn a_change_is_not_replayed_over_later_ones() {
    let here = with_raw_topic();
    let update =
        |lon: u32| json!({ "op": "u", "before": null, "after": { "id": 1, "lon": lon, "lat": 2 } });
    here.feed("produce - --to raw", update(1).to_string()).ok();
    here.feed("produce - --to raw", update(500).to_string()).fails(3, "rejected");
    here.run("dead-letters replay raw").fails(3, "may have changed since");
}

#[test]
fn what_a_relay_stored_in_version_1_is_read_whole() {
    let here = Folder::new();
    here.shell(&format!("cp -r '{}/tests/fixtures/relayed-v1' t", env!("CARGO_MANIFEST_DIR"))).ok();
    let envelopes = json_lines(&here.run("consume t --envelope").ok());
    let [created, retraction, moved] = &envelopes[..] else { panic!("{envelopes:?}") };
    let headers = json!([["trace", { "base64": "/w==" }]]);
    assert_eq!(
        created["carried"],
        json!({ "key": "7", "timestamp_ms": 1_767_225_600_000u64, "headers": headers })
    );
    assert_eq!(
        (&retraction["retraction"], &retraction["carried"]["tombstone"]),
        (&json!(moved["partition"].to_string()), &json!(true))
    );
}
