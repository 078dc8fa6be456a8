//! `territory`, `plan --halo`, and the stored form of a halo.

use std::collections::BTreeSet;

use geoshard_stream::{Checkpoint, ConsumerOptions, Polled, Topic};
use serde_json::{Value, json};

use crate::support::{Folder, SAN_FRANCISCO, json_lines};

fn numbers(lines: &str) -> BTreeSet<u64> {
    lines.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn a_plan_and_its_topic_have_one_valid_shape_for_each_partition() {
    let here = Folder::new();
    here.run("plan towns --grid s2 --partitions 5 -o plan.json").ok();
    here.feed("produce - --to topic --plan plan.json", SAN_FRANCISCO).ok();
    let printed =
        here.run("territory plan.json --tolerance 50km").fails(0, "Drew 5 partitions").out;
    assert_eq!(here.run("territory topic --tolerance 50km").ok(), printed);
    let drawn: Value = serde_json::from_str(&printed).unwrap();
    assert!(
        drawn["type"] == "FeatureCollection" && drawn["tolerance_m"].as_f64().unwrap() <= 50_000.0
    );
    let partitions =
        drawn["features"].as_array().unwrap().iter().map(|own| &own["properties"]["partition"]);
    assert!(partitions.eq(&[0, 1, 2, 3, 4]));
    // Keying validates each shape, and its anchor lies well inside it.
    let keyed = json_lines(&here.feed("key - --plan plan.json", printed).ok());
    assert!(keyed.iter().map(|own| &own["partition"]).eq(&[0, 1, 2, 3, 4]));
}

#[test]
fn a_window_and_a_region_name_the_partitions_of_their_records() {
    let here = Folder::new();
    here.run("produce towns --to topic --balance --partitions 64").ok();
    for window in ["5.9,45.8,10.5,47.8", "170,-45,-170,-10"] {
        let records =
            json_lines(&here.run(&format!("consume topic --envelope --bbox {window}")).ok());
        let used =
            BTreeSet::from_iter(records.iter().map(|own| own["partition"].as_u64().unwrap()));
        let named = numbers(&here.run(&format!("territory topic --bbox {window}")).ok());
        assert!(!used.is_empty() && used.is_subset(&named) && named.len() < 16, "{named:?}");
    }
    here.write(
        "region.csv",
        "wkt\n\"POLYGON((5.9 45.8,10.5 45.8,10.5 47.8,5.9 47.8,5.9 45.8))\"\n",
    );
    assert_eq!(
        here.run("territory topic --region region.csv --json").json(),
        here.run("territory topic --bbox 5.9,45.8,10.5,47.8 --json").json()
    );
    here.feed("territory topic --region -", "{\"type\":\"Point\",\"coordinates\":[0,99]}")
        .fails(1, "line 1");
    here.feed("territory topic --region -", "").fails(1, "has no geometry");
}

#[test]
fn what_has_no_borders_or_too_many_is_refused_with_the_reason() {
    let here = Folder::new();
    here.feed("produce - --to cells", SAN_FRANCISCO).ok();
    here.run("territory cells").fails(2, "give --clip a smaller window");
    here.run("territory cells --clip -122.5,37.7,-122.3,37.8").ok();
    here.run("territory cells --clip 0,0,1,1 --tolerance 5").fails(2, "with its unit");
    for (key, reason) in
        [("hash --key-field name", "keyed by name"), ("random", "keyed by nothing")]
    {
        here.run(&format!("plan towns --strategy {key} -o plan.json")).ok();
        here.run("territory plan.json").fails(2, reason);
        here.run("territory plan.json --bbox 0,0,1,1").fails(2, reason);
        here.run(&format!("plan towns --strategy {key} --halo 1km")).fails(2, reason);
        here.run("produce towns --to new --plan plan.json --halo 1km").fails(2, reason);
    }
    here.run("produce towns --to new --halo 5000km").fails(2, "at most 1000 km");
    assert!(!here.path("new").exists());
}

#[test]
fn a_plan_predicts_the_copies_that_a_producer_sends() {
    let here = Folder::new();
    for (topic, flags) in [("learned", "--halo 30km"), ("hashed", "--halo 300m --strategy hash")] {
        let cost = &here.run(&format!("plan towns {flags} -o plan.json --json")).json()["halo"];
        let produce = format!(
            "produce towns --to {topic} --plan plan.json --json --halo {}m",
            cost["distance_m"]
        );
        let sent = here.run(&produce).json()["halo_copies"].as_f64().unwrap();
        assert!(
            sent > 0.0 && (cost["extra_messages"].as_f64().unwrap() * 18_000.0 - sent).abs() < 0.5
        );
    }
    assert!(here.run("plan towns --halo 5km").ok().contains("A halo of 5000 m adds"));
}

#[test]
fn a_checkpoint_and_a_lake_take_each_event_once_and_no_copy() {
    let here = Folder::new();
    let towns = here.read("towns");
    let (towns, mut checkpoint) = (Vec::from_iter(towns.lines().take(300)), Checkpoint::default());
    here.run("produce - --to old --partitions 3 --halo 5km").ok();
    here.run("plan towns --partitions 4 -o new.json").ok();
    let steps = ["status old", "start old --to new --plan new.json", "finish old --force"];
    let mut delivered = Vec::new();
    for (step, batch) in steps.iter().zip(towns.chunks(100)) {
        here.run(&format!("migrate {step}")).ok();
        here.feed("produce - --to old", batch.join("\n")).fails(0, "halo cop");
        let mut options = ConsumerOptions::default();
        (options.resume_from, options.until_end) = (Some(checkpoint), true);
        let topic = Topic::at(here.path("old")).unwrap();
        let mut consumer = topic.consumer(&options).unwrap();
        loop {
            match consumer.poll().unwrap() {
                Polled::Message(message) => delivered.push(message.value().to_vec()),
                Polled::End => break,
                _ => {}
            }
        }
        (checkpoint, options.with_halo) = (consumer.delivered(), true);
        assert!(topic.consumer(&options).is_err_and(|error| error.is_option()));
    }
    assert_eq!(delivered.len(), 300);
    assert!(towns.iter().all(|town| delivered.contains(&town.as_bytes().to_vec())));
    assert_eq!(here.run("lake write old --to lake --json").json()["rows"], 300);
}

#[test]
fn a_stored_halo_is_read_and_kept_to() {
    let here = Folder::new();
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
    here.shell(&format!("cp -r '{fixtures}/halo-v2' t; cp -r '{fixtures}/topic-v1' old")).ok();
    here.feed("produce - --to t", SAN_FRANCISCO).fails(0, "1 record and 1 halo copy");
    assert_eq!(here.run("consume t").ok().lines().count(), 3);
    let all = json_lines(&here.run("consume t --with-halo --envelope").ok());
    let (copies, events): (Vec<_>, Vec<_>) = all.iter().partition(|own| own["halo"] == true);
    assert_eq!((copies.len(), events.len()), (3, 3));
    for copy in copies {
        let id = |event: &Value| {
            format!("{}@{}", event["delivery_id"].as_str().unwrap(), copy["partition"])
        };
        let event = events.iter().find(|event| copy["delivery_id"] == id(event)).unwrap();
        assert!(["key", "id", "value"].iter().all(|field| copy[field] == event[field]));
        assert_eq!([&event["v"], &copy["v"]], [&json!(1), &json!(2)]);
    }
    // Its events have no copies, and an id field must not bring a halo in with it.
    here.feed("produce - --to old --halo 1km --id-field n", "").fails(1, "created with no halo");
}
