use serde_json::{Value, json};

use super::bed::Bed;
use crate::support::islands;

const LOOK: &str = "watch TOPIC --group g --once --json --interval 100ms";

fn scattered(count: usize, (west, south): (f64, f64), degrees: f64) -> String {
    let mut rng = fastrand::Rng::with_seed(count as u64);
    let mut point = |_| {
        let place = [west + rng.f64() * degrees, south + rng.f64() * degrees];
        json!({ "type": "Point", "coordinates": place }).to_string() + "\n"
    };
    (0..count).map(&mut point).collect()
}

fn kinds(view: &Value) -> Vec<&str> {
    view["warnings"].as_array().unwrap().iter().map(|one| one["kind"].as_str().unwrap()).collect()
}

pub fn a_hot_cell_is_told_from_chance_and_from_a_slow_group(bed: &Bed) {
    bed.create("");
    let empty = bed.run("watch TOPIC --once --json --interval 100ms").json();
    assert!(empty["lag"].is_null() && empty["imbalance"].is_null() && kinds(&empty).is_empty());

    bed.feed("produce - --to TOPIC", scattered(400, (0.0, 0.0), 60.0)).ok();
    assert_eq!(kinds(&bed.run(LOOK).json()), ["unknown_group"]);
    assert_eq!(bed.run("consume TOPIC --group g --until-end").ok().lines().count(), 400);
    let even = bed.run(&format!("{LOOK} --stalled-after 1ms")).json();
    assert!(even["lag"] == 0 && even["events"] == 400 && kinds(&even).is_empty(), "{even}");
    assert!(even["partitions"].as_array().unwrap().iter().all(|one| one["state"] == "quiet"));

    bed.feed("produce - --to TOPIC", scattered(100, (0.0, 0.0), 60.0)).ok();
    assert_eq!(kinds(&bed.run(LOOK).json()), ["slow_consumer"]);
    assert_eq!(kinds(&bed.run(&format!("{LOOK} --stalled-after 1ms")).json()), ["stalled"]);
    assert_eq!(bed.run("consume TOPIC --group g --until-end").ok().lines().count(), 100);

    let city = scattered(500, (-122.42, 37.775), 0.001);
    bed.feed("produce - --to TOPIC --max-message-bytes 2KiB", city + "nonsense\n").fails(3, "");
    let hot = bed.run(LOOK).json();
    assert!(hot["lag"] == 500 && hot["skewed"] == true && hot["dead_letters"] == 1, "{hot}");
    assert_eq!(kinds(&hot), ["hot_cell"]);
    let cell = &hot["hottest"][0];
    assert!(cell["key"] == "86283082fffffff" && cell["share"] == 0.5, "{cell}");
    assert!((cell["lon"].as_f64().unwrap() + 122.42).abs() < 0.05);

    bed.feed("produce - --to TOPIC --max-message-bytes 2KiB", islands(60)).ok();
    bed.inject(Some(("00000000000000aa-0", "0/2")), "{}");
    let table = bed.run("watch TOPIC --once --interval 100ms").ok();
    assert!(
        table.contains("Unfinished chunk groups: 1.") && table.contains("1002 events"),
        "{table}"
    );
}

pub fn a_plan_is_learned_from_the_newest_events_in_their_order(bed: &Bed) {
    bed.create("");
    bed.run("produce towns --to TOPIC").ok();
    let learned = |input: &str| bed.run(&format!("plan {input} --json")).json();
    assert_eq!(learned("TOPIC"), learned("towns"));

    // All of it falls in one cell of the topic's keys, so only the records can split it.
    bed.feed("produce - --to TOPIC", scattered(20_000, (-122.42, 37.775), 0.001)).ok();
    let recent = learned("TOPIC --last 15000 --from TOPIC");
    assert!((14_000..=20_000).contains(&recent["records"].as_u64().unwrap()), "{recent}");
    assert!(
        recent["old_plan"]["imbalance"] == 4.0 && recent["plan"]["imbalance"].as_f64() < Some(1.05)
    );
}

pub fn a_plan_is_learned_from_a_span_of_time(bed: &Bed) {
    bed.create("");
    bed.feed("produce - --to TOPIC", scattered(25_000, (9.5, 47.1), 1.0)).ok();
    std::thread::sleep(std::time::Duration::from_millis(1500));
    bed.run("plan TOPIC --since 1s").fails(1, "no usable record");
    let between = std::time::Instant::now();
    bed.feed("produce - --to TOPIC", scattered(12_000, (-122.4, 37.8), 1.0)).ok();
    let records = |flags: &str| {
        let report = bed.run(&format!("plan TOPIC --sample 500 --json {flags}")).json();
        report["records"].as_u64().unwrap()
    };
    assert_eq!(records(&format!("--since {}ms", between.elapsed().as_millis() + 1400)), 12_000);
    assert_eq!(records("--since 1h"), 37_000);
    assert!((2000..12_000).contains(&records("--since 1h --last 3000")));
}
