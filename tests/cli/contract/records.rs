//! Records in a shape of their own, and the settings that a topic stores for them.

use super::bed::{Bed, PARTITIONS};
use crate::support::{SAN_FRANCISCO, json_lines};

const COLUMNS: &str = "--lon-column at.lonlat.0 --lat-column at.lonlat.1";

/// Its spaces and its digits would not survive being written again.
fn bus(number: usize, filler: usize) -> String {
    let note = "x".repeat(filler);
    format!(
        r#"{{"bus": {{"id":"b{number}"}}, "t":7,"at":{{"lonlat":[{number}.50,47.0]}},"note":"{note}"}}"#
    )
}

fn sorted(text: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort_unstable();
    lines
}

fn create(bed: &Bed, flags: &str) {
    let create = format!("produce - --to TOPIC --partitions {PARTITIONS} {COLUMNS} {flags}");
    bed.feed(&create, bus(1, 0)).ok();
}

pub fn plain_objects_stay_as_they_came_and_later_runs_need_no_flags(bed: &Bed) {
    create(bed, "--id-field bus.id,t --cover 1");
    let later = [bus(2, 0), bus(3, 9000)].join("\n");
    bed.feed("produce - --to TOPIC --max-message-bytes 2KiB", &later).ok();
    let all = format!("{}\n{later}", bus(1, 0));
    assert_eq!(sorted(&bed.run("consume TOPIC --until-end").ok()), sorted(&all));
    let envelopes = json_lines(&bed.run("consume TOPIC --until-end --envelope").ok());
    let mut ids = Vec::from_iter(envelopes.iter().map(|one| one["id"].as_str().unwrap()));
    ids.sort_unstable();
    assert_eq!(ids, ["b1|7", "b2|7", "b3|7"]);
    assert!(envelopes.iter().all(|one| one["cover"].as_array().unwrap().len() == 1));

    let window = bed.run("consume TOPIC --until-end --bbox 2,46,4,48").ok();
    assert_eq!(sorted(&window), sorted(&later));
    let keys = bed.feed(&format!("key - --format tsv {COLUMNS}"), &all).ok();
    assert_eq!(sorted(&bed.run("key TOPIC --format tsv").ok()), sorted(&keys));

    bed.feed("produce - --to TOPIC --id-field t", bus(4, 0)).fails(1, "conflicts");
    bed.feed("produce - --to TOPIC --cover 2", bus(4, 0)).fails(1, "conflicts");
    let swapped = "produce - --to TOPIC --lon-column at.lonlat.1 --lat-column at.lonlat.0";
    bed.feed(swapped, bus(4, 0)).fails(1, "conflicts");
    assert_eq!(bed.run("consume TOPIC --until-end").ok().lines().count(), 3);
}

pub fn a_relay_reads_any_mixture_by_the_stored_format(bed: &Bed) {
    bed.create(SAN_FRANCISCO);
    let mixture = [&bus(1, 0), SAN_FRANCISCO, &bus(2, 0)].join("\n");
    bed.feed(&format!("produce - --to TOPIC {COLUMNS}"), &mixture).ok();
    bed.run(&format!("produce TOPIC --to OTHER --partitions {PARTITIONS} --grid s2")).ok();
    let all = format!("{SAN_FRANCISCO}\n{mixture}");
    assert_eq!(sorted(&bed.run("consume OTHER --until-end").ok()), sorted(&all));
    assert_eq!(bed.run("consume OTHER --until-end --bbox 2,46,3,48").ok().trim(), bus(2, 0));
}

pub fn a_migration_passes_the_settings_on(bed: &Bed) {
    create(bed, "--id-field bus.id");
    bed.run("plan towns --grid s2 --partitions 5 -o new.json").ok();
    bed.run("migrate start TOPIC --to OTHER --plan new.json").ok();
    bed.feed("produce - --to TOPIC --max-message-bytes 2KiB", bus(2, 9000)).ok();
    bed.run("migrate finish TOPIC --force").ok();
    bed.feed("produce - --to OTHER", bus(3, 0)).ok();
    let events = [bus(2, 9000), bus(3, 0)].join("\n");
    assert_eq!(sorted(&bed.run("consume OTHER --until-end --bbox 0,0,9,50").ok()), sorted(&events));
    let envelopes = json_lines(&bed.run("consume OTHER --until-end --envelope").ok());
    assert!(envelopes.iter().all(|one| one["id"] == one["value"]["bus"]["id"]));
}
