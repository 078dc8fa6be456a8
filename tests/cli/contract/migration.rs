use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::{Value, json};

use super::bed::Bed;
use crate::support::{SAN_FRANCISCO, eventually, islands, json_lines};

const START: &str = "migrate start TOPIC --to OTHER --plan new.json";
const READ: &str = "consume TOPIC --group g --until-end";
const WRITE: &str = "produce - --to TOPIC --max-message-bytes 2KiB";

/// Numbered events at 23 places. Every fortieth is chunked.
fn events(numbers: Range<usize>) -> String {
    let event = |number: usize| {
        match (number % 40, number % 23) {
        (0, _) => islands(60).replace(r#""n":60"#, &format!(r#""n":{number},"place":99"#)),
        (_, place) => json!({
            "type": "Feature",
            "geometry": { "type": "Point", "coordinates": [place as f64 * 15.0 - 170.0, place * 3] },
            "properties": { "n": number, "place": place },
        })
        .to_string(),
    }
    };
    numbers.map(|number| event(number) + "\n").collect()
}

/// Each event once and untouched, and in order at each place.
#[track_caller]
fn assert_delivered(output: &str, numbers: Range<usize>) {
    let by_place = |text: &str| {
        let mut places = BTreeMap::<_, Vec<String>>::new();
        for (line, event) in text.lines().zip(json_lines(text)) {
            places.entry(event["properties"]["place"].as_u64()).or_default().push(line.to_owned());
        }
        places
    };
    let numbered = |text| {
        Vec::from_iter(json_lines(text).iter().map(|event| event["properties"]["n"].to_string()))
    };
    assert!(by_place(output) == by_place(&events(numbers)), "{}", numbered(output).join(" "));
}

fn prepare(bed: &Bed) {
    bed.create("");
    bed.run("plan towns --grid s2 --partitions 5 --ranges-per-partition 1 -o new.json").ok();
}

fn look(bed: &Bed) -> Value {
    bed.run("watch TOPIC --group g --once --json --interval 10ms").json()
}

fn status(bed: &Bed) -> Value {
    bed.run("migrate status TOPIC --json").json()
}

pub fn a_group_crosses_and_clients_of_the_old_name_follow(bed: &Bed) {
    prepare(bed);
    bed.feed(&format!("{WRITE} --id-field n --cover 2"), events(0..100)).ok();
    let mut seen = bed.run(READ).ok();
    bed.feed(WRITE, events(100..200)).ok();
    bed.run(START).ok();
    bed.run(START).ok();
    bed.feed(WRITE, events(200..300)).ok();

    let copies = |topic: &str| {
        let all = json_lines(&bed.run(&format!("consume {topic} --until-end --envelope")).ok());
        all.into_iter().find(|envelope| envelope["id"] == "201").unwrap()
    };
    let (old, new) = (copies("TOPIC"), copies("OTHER"));
    assert_eq!((&old["scheme"], &new["scheme"]), (&json!("h3"), &json!("s2")));
    assert!(new["plan_id"] == status(bed)["plan_id"] && new["plan_id"] != old["plan_id"]);
    assert_eq!(new["cover"][0].as_str().unwrap().len(), 4);
    assert_delivered(&bed.run("consume TOPIC --until-end").ok(), 0..300);
    assert_delivered(&bed.run("consume OTHER --until-end").ok(), 200..300);

    bed.run("migrate finish TOPIC").fails(1, "group \"g\" has not crossed");
    seen += &bed.run(READ).ok();
    assert_delivered(&seen, 0..300);
    assert_eq!(status(bed)["groups"], json!([{ "name": "g", "crossed": true, "lag": 0 }]));
    bed.run("migrate abort TOPIC").fails(1, "too late");
    bed.run("migrate start OTHER --to THIRD --plan new.json").fails(1, "finish that first");
    bed.run("migrate finish TOPIC").ok();
    assert_eq!(bed.run("migrate finish TOPIC --json").json()["phase"], "finished");

    // A service keeps its flags, through a second migration too.
    bed.feed(&format!("{WRITE} --partitions 4 --grid h3"), events(300..400)).ok();
    assert_delivered(&bed.run("consume OTHER --until-end").ok(), 200..400);
    bed.run("plan towns --from TOPIC --partitions 7 -o third.json").ok();
    bed.run("migrate start OTHER --to THIRD --plan third.json").ok();
    bed.feed(WRITE, events(400..500)).ok();
    bed.run("migrate finish OTHER --force").ok();
    bed.feed(WRITE, events(500..600)).ok();
    let last =
        bed.run("consume THIRD --partition 0,1,2,3,4,5,6 --until-end --parts").ok().lines().count();
    let lag = look(bed)["lag"].as_u64().unwrap() as usize;
    assert!((last + 100..last + 120).contains(&lag), "{lag} {last}");
    assert_delivered(&(seen + &bed.run(READ).ok()), 0..600);
    assert_delivered(&bed.run("consume TOPIC --until-end").ok(), 0..600);
    assert_eq!(bed.run("consume THIRD --group g --until-end").ok(), "");
    assert_eq!(look(bed)["lag"], 0);
    bed.run("consume TOPIC --partition 0 --until-end").fails(0, "name that topic");
}

pub fn running_clients_follow_and_a_late_producer_keeps_its_order(bed: &Bed) {
    prepare(bed);
    let mut producer = bed.start(WRITE);
    let readers = ["--group g", "--follow"].map(|flag| bed.start(&format!("consume TOPIC {flag}")));
    let mut send = |numbers| events(numbers).lines().for_each(|line| producer.write(line));
    send(0..50);
    readers.iter().for_each(|reader| drop(reader.prints(50)));
    eventually(|| status(bed)["producers"][0].is_object());

    // It wakes with input waiting, after the group has crossed.
    producer.signal("STOP");
    bed.run(START).ok();
    let held_up = status(bed);
    assert!(held_up["blockers"][0].as_str().unwrap().starts_with("producer "), "{held_up}");
    eventually(|| status(bed)["groups"][0]["crossed"] == true);
    events(50..150).lines().for_each(|line| producer.write(line));
    producer.signal("CONT");
    for start in (150..400).step_by(10) {
        events(start..start + 10).lines().for_each(|line| producer.write(line));
        std::thread::sleep(std::time::Duration::from_millis(30));
    }
    eventually(|| bed.run("migrate finish TOPIC").status == 0);
    events(400..450).lines().for_each(|line| producer.write(line));
    eventually(|| status(bed)["producers"] == json!([]));
    events(450..500).lines().for_each(|line| producer.write(line));
    for mut reader in readers {
        reader.prints(500);
        assert_eq!(reader.end("TERM"), Some(0));
        assert_delivered(&reader.lines().join("\n"), 0..500);
    }
    assert_eq!(producer.end("TERM"), Some(0));
    producer.tells("Wrote 500 records");
    let old = bed.run("consume TOPIC --partition 0,1,2,3 --until-end").ok();
    assert!((400..=450).contains(&old.lines().count()));
}

pub fn an_abort_loses_nothing_and_the_migration_can_start_again(bed: &Bed) {
    prepare(bed);
    bed.run("migrate abort TOPIC").fails(1, "no migration");
    bed.feed(WRITE, events(0..100)).ok();
    bed.run(START).ok();
    bed.feed(WRITE, events(100..200)).ok();
    bed.run("migrate abort TOPIC").ok();
    assert_eq!(bed.run("migrate abort TOPIC --json").json()["phase"], "aborted");
    bed.run("migrate finish TOPIC").fails(1, "was aborted");
    bed.feed(WRITE, events(200..300)).ok();
    assert_delivered(&bed.run("consume OTHER --until-end").ok(), 100..200);
    let seen = bed.run(READ).ok();
    assert_delivered(&seen, 0..300);

    bed.run(START).ok();
    bed.feed(WRITE, events(300..400)).ok();
    assert_delivered(&(seen + &bed.run(READ).ok()), 0..400);

    bed.feed("produce - --to THIRD", "").ok();
    bed.run("migrate start THIRD --to THIRD-2 --plan new.json").ok();
    bed.feed("produce - --to THIRD-2", SAN_FRANCISCO).ok();
    bed.run("migrate abort THIRD").fails(1, "were written to it alone");
    bed.run("migrate abort THIRD --force").ok();
    assert!(bed.run("migrate status THIRD").ok().contains("Keep the new topic"));
}

pub fn other_clients_are_delivered_and_hold_up_the_finish(bed: &Bed) {
    prepare(bed);
    bed.run(START).ok();
    bed.feed(WRITE, events(0..100)).ok();
    assert_delivered(&bed.run(READ).ok(), 0..100);
    bed.inject(None, SAN_FRANCISCO);
    bed.run("migrate finish TOPIC").fails(1, "other clients are reaching the old topic alone");
    assert_eq!(status(bed)["strays"]["count"], 1);
    let view = look(bed);
    assert!(
        view["lag"] == 1 && view["migration"] == "dual_write" && view["warnings"] == json!([]),
        "{view}"
    );
    assert_eq!(bed.run(READ).ok().trim(), SAN_FRANCISCO);
    eventually(|| bed.run("migrate finish TOPIC").status == 0);

    bed.inject(None, SAN_FRANCISCO);
    assert!(bed.run("migrate status TOPIC").ok().contains("Keep the old topic"));
    assert_eq!(bed.run(READ).ok().trim(), SAN_FRANCISCO);
}

pub fn the_first_name_leads_to_the_latest_migration(bed: &Bed) {
    prepare(bed);
    bed.feed(WRITE, events(0..50)).ok();
    let seen = bed.run(READ).ok();
    bed.feed(WRITE, events(50..100)).ok();
    bed.run(START).ok();
    bed.run("migrate finish TOPIC --force").ok();
    let second = "migrate start TOPIC --to THIRD --plan new.json";
    bed.run(second).fails(0, "-other and to ");
    bed.run(START).fails(0, "already finished");
    let now = status(bed);
    assert!(
        now["phase"] == "dual_write" && now["to"].as_str().unwrap().ends_with("-third"),
        "{now}"
    );
    assert_eq!(now["earlier"].as_array().unwrap().len(), 1);
    bed.run("migrate abort TOPIC").ok();
    bed.run(second).ok();
    bed.feed(WRITE, events(100..150)).ok();
    bed.run("migrate finish TOPIC").ok();
    assert!(bed.run("migrate status TOPIC").ok().contains("group \"g\" has not crossed"));
    assert_delivered(&(seen + &bed.run(READ).ok()), 0..150);
    assert_eq!(status(bed)["blockers"], json!([]));
}

pub fn two_operators_agree_and_empty_topics_cross(bed: &Bed) {
    prepare(bed);
    assert_eq!(status(bed)["phase"], "none");
    bed.run("migrate start TOPIC --to TOPIC --plan new.json").fails(2, "itself");
    bed.run("migrate start TOPIC --to redis://127.0.0.1:1/far --plan new.json")
        .fails(2, "one broker");
    bed.run("migrate start OTHER --to THIRD --plan new.json").fails(1, "no topic");

    let starts = [START, START, "migrate start TOPIC --to THIRD --plan new.json"];
    let [first, second, rival] = starts.map(|start| bed.start(start)).map(|mut run| run.status());
    assert!(first == second && first != rival, "{first:?} {second:?} {rival:?}");
    assert_eq!(status(bed)["to"].as_str().unwrap().ends_with("-other"), first == Some(0));

    let ends = ["migrate finish TOPIC --force", "migrate abort TOPIC"];
    let [finish, abort] = ends.map(|end| bed.start(end)).map(|mut run| run.status());
    assert_ne!(finish, abort);
    assert_eq!(status(bed)["phase"], if finish == Some(0) { "finished" } else { "aborted" });
    bed.run(starts[if first == Some(0) { 0 } else { 2 }]).ok();
    assert_eq!(bed.run(READ).ok(), "");
    bed.run("migrate finish TOPIC").ok();
}
