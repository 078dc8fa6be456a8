//! Copies of events in the partitions beside their own.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde_json::{Value, json};

use super::bed::{Bed, PARTITIONS};
use super::plain::sorted;
use crate::support::{eventually, islands, json_lines, road};

const READ: &str = "consume TOPIC --until-end";
const START: &str = "migrate start TOPIC --to OTHER --plan new.json";

/// Within a few kilometres of the antimeridian, or for every fourth number of the north pole.
fn position(number: usize) -> [f64; 2] {
    let mut rng = fastrand::Rng::with_seed(number as u64);
    let (across, up) = (rng.f64() - 0.5, rng.f64());
    match number % 4 {
        0 => [360.0 * across, 90.0 - 0.02 * up],
        _ => [180f64.copysign(across) - 0.06 * across, -17.0 + 0.06 * up],
    }
}

fn events(numbers: Range<usize>) -> String {
    let event = |number| {
        let geometry = json!({"type": "Point", "coordinates": position(number)});
        json!({"type": "Feature", "geometry": geometry, "properties": {"n": number}}).to_string()
            + "\n"
    };
    numbers.map(event).collect()
}

fn metres_between(one: usize, other: usize) -> f64 {
    let [[lon, lat], [other_lon, other_lat]] =
        [one, other].map(|own| position(own).map(f64::to_radians));
    let half = |angle: f64| (angle / 2.0).sin().powi(2);
    let share = half(other_lat - lat) + lat.cos() * other_lat.cos() * half(other_lon - lon);
    2.0 * 6_371_000.0 * share.sqrt().asin()
}

fn create(bed: &Bed, numbers: Range<usize>) -> Value {
    let create =
        format!("produce - --to TOPIC --partitions {PARTITIONS} --resolution 7 --halo 500m --json");
    bed.feed(&create, events(numbers)).json()
}

fn with_halo(bed: &Bed, command: &str) -> Vec<Value> {
    json_lines(&bed.run(&format!("{command} --with-halo --envelope")).ok())
}

fn copies(envelopes: &[Value]) -> usize {
    envelopes.iter().filter(|envelope| envelope["halo"] == true).count()
}

/// Each of these events is in one partition as itself. That has all its neighbours, once each and in order.
#[track_caller]
fn assert_neighbours_seen(envelopes: &[Value], numbers: Range<usize>, metres: f64) {
    let (mut partitions, mut homes) = (BTreeMap::<_, Vec<usize>>::new(), Vec::new());
    for envelope in envelopes {
        let number = envelope["value"]["properties"]["n"].as_u64().unwrap() as usize;
        let partition = (envelope["plan_id"].as_str(), envelope["partition"].as_u64());
        partitions.entry(partition).or_default().push(number);
        homes.extend(envelope["halo"].is_null().then_some((number, partition)));
    }
    homes.retain(|(number, _)| numbers.contains(number));
    homes.sort_unstable();
    assert!(homes.iter().map(|home| home.0).eq(numbers));
    assert!(partitions.values().all(|seen| seen.is_sorted_by(|a, b| a < b)));
    let mut across = 0;
    for (number, home) in &homes {
        for (other, others_home) in &homes {
            if home != others_home && metres_between(*number, *other) <= metres {
                assert!(partitions[home].contains(other), "{number} does not see {other}");
                across += 1;
            }
        }
    }
    assert!(across > 20, "{across}");
}

pub fn each_partition_sees_its_neighbours_and_later_runs_need_no_flag(bed: &Bed) {
    let first = create(bed, 0..150);
    let later = bed.feed("produce - --to TOPIC --json", events(150..250)).json();
    let last = bed.feed("produce - --to TOPIC --halo 0.5km --json", events(250..300)).json();
    bed.feed("produce - --to TOPIC --halo 600m", events(0..1)).fails(1, "has a halo of 500 m");
    assert_eq!((&first["produced"], &later["produced"]), (&json!(150), &json!(100)));

    let all = with_halo(bed, READ);
    assert_neighbours_seen(&all, 0..300, 500.0);
    let sent: u64 =
        [first, later, last].iter().map(|run| run["halo_copies"].as_u64().unwrap()).sum();
    assert_eq!(copies(&all) as u64, sent);
    let distinct = |field| BTreeSet::from_iter(all.iter().map(|own| own[field].as_str())).len();
    assert_eq!((distinct("id"), distinct("delivery_id")), (300, all.len()));
    assert_eq!(with_halo(bed, &format!("{READ} --group near")).len(), all.len());

    let is_north = |own: &&Value| own["value"]["geometry"]["coordinates"][1].as_f64() > Some(0.0);
    let north = with_halo(bed, &format!("{READ} --bbox -180,0,180,90"));
    assert!(copies(&north) > 0 && north.iter().eq(all.iter().filter(is_north)));

    bed.feed(&format!("produce - --to OTHER --partitions {PARTITIONS}"), events(0..1)).ok();
    bed.feed("produce - --to OTHER --halo 500m", events(0..1)).fails(1, "created with no halo");
    bed.run("consume OTHER --until-end --with-halo").fails(0, "has no halo, so --with-halo");
}

pub fn nothing_counts_a_copy_as_an_event(bed: &Bed) {
    let (produced, input) = (create(bed, 0..200), events(0..200));
    assert_eq!(sorted(&bed.run(READ).ok()), sorted(&input));
    assert_eq!(sorted(&bed.run(&format!("{READ} --group g")).ok()), sorted(&input));
    assert_eq!(bed.run("key TOPIC --format tsv").ok().lines().count(), 200);
    assert_eq!(bed.run("compare TOPIC --json").json()["records"], 200);
    assert_eq!(bed.run("plan TOPIC --json").json()["records"], 200);

    let view = bed.run("watch TOPIC --group g --once --json --interval 10ms").json();
    let loads = view["partitions"].as_array().unwrap().iter().map(|one| &one["events"]);
    assert!(
        view["events"] == 200 && view["lag"] == 0 && view["halo_copies"] == produced["halo_copies"]
    );
    assert!(loads.eq(produced["loads"].as_array().unwrap()));

    let relayed = bed.run(&format!("produce TOPIC --to OTHER --partitions {PARTITIONS} --grid s2 --resolution 13 --halo 300m --json"));
    assert_eq!(relayed.json()["produced"], 200);
    let all = json_lines(&bed.run("consume OTHER --until-end --with-halo --envelope").ok());
    assert!(copies(&all) > 0 && all.len() == 200 + copies(&all));
}

pub fn copies_survive_chunks_and_claims_and_are_no_dead_letters(bed: &Bed) {
    let (chunked, claimed) = (islands(150), road(400));
    let create = format!(
        "produce - --to TOPIC --partitions {PARTITIONS} --halo 100km --max-message-bytes 2000"
    );
    let input = format!("{chunked}\n{claimed}");
    let produced = bed.feed(&format!("{create} --claim-store claims --json"), &input).json();
    assert!(produced["produced"] == 2 && produced["halo_copies"] == 2 * (PARTITIONS - 1));

    let read = format!("{READ} --claim-store claims");
    assert_eq!(sorted(&bed.run(&read).ok()), sorted(&input));
    let in_each = format!("{input}\n").repeat(PARTITIONS as usize);
    assert_eq!(bed.run(&format!("{read} --with-halo")).ok(), in_each);
    assert_eq!(sorted(&bed.run(&format!("{read} --with-halo --group g")).ok()), sorted(&in_each));

    let stored = std::fs::read_dir(bed.here.path("claims")).unwrap().next().unwrap().unwrap();
    std::fs::remove_file(stored.path()).unwrap();
    bed.run(&format!("{read} --with-halo --group late")).fails(3, "a halo copy was given up");
    assert_eq!(bed.run("dead-letters list TOPIC").ok().lines().count(), 1);
}

fn prepare_to_migrate(bed: &Bed) {
    create(bed, 0..200);
    bed.feed("plan - --grid s2 --partitions 5 -o new.json", events(0..200)).ok();
}

pub fn a_migration_copies_by_each_topics_own_borders(bed: &Bed) {
    prepare_to_migrate(bed);
    bed.run("plan towns --strategy hash --key-field name -o names.json").ok();
    bed.run("migrate start TOPIC --to THIRD --plan names.json").fails(2, "has a halo");
    bed.run(START).ok();
    bed.feed("produce - --to TOPIC", events(200..400)).ok();
    // With no group, a consumer stays with the old topic until the finish.
    assert_neighbours_seen(&with_halo(bed, READ), 0..400, 500.0);
    let mut seen = with_halo(bed, &format!("{READ} --group g"));
    assert_eq!(bed.run("migrate status TOPIC --json").json()["strays"]["count"], 0);

    bed.run("migrate finish TOPIC").ok();
    bed.feed("produce - --to TOPIC", events(400..500)).ok();
    seen.extend(with_halo(bed, &format!("{READ} --group g")));
    assert_neighbours_seen(&seen, 0..200, 500.0);
    assert_neighbours_seen(&seen, 200..500, 500.0);
    assert_neighbours_seen(&with_halo(bed, "consume OTHER --until-end"), 200..500, 500.0);
    assert_eq!(sorted(&bed.run(READ).ok()), sorted(&events(0..500)));
}

pub fn a_new_topic_keeps_the_halo_that_it_was_created_with(bed: &Bed) {
    prepare_to_migrate(bed);
    bed.run("produce - --to OTHER --plan new.json --halo 1km").ok();
    let mut running = bed.start("produce - --to TOPIC --halo 500m");
    running.write(events(200..201).trim());
    bed.start("consume TOPIC --follow").prints(201);
    bed.run(START).ok();
    eventually(|| {
        bed.run("migrate status TOPIC --json").json()["producers"][0]["switched"] == true
    });
    running.write(events(201..400).trim());
    bed.start("consume OTHER --follow").prints(199);
    assert_eq!(running.end("TERM"), Some(0));
    assert_neighbours_seen(&with_halo(bed, READ), 0..400, 500.0);
    assert_neighbours_seen(&with_halo(bed, "consume OTHER --until-end"), 201..400, 1000.0);
}
