use std::time::Duration;

use super::bed::Bed;
use crate::support::{SAN_FRANCISCO, islands, json_lines, road};

const READ: &str = "consume TOPIC --until-end";

/// An event's chunks, each with its headers.
struct Chunks {
    whole: String,
    lines: Vec<String>,
}

impl Chunks {
    fn new(bed: &Bed, parts: usize) -> Self {
        let whole = islands(parts);
        let lines =
            bed.feed("chunk - --budget 1000", &whole).ok().lines().map(String::from).collect();
        Self { whole, lines }
    }

    fn inject(&self, bed: &Bed, indices: impl IntoIterator<Item = usize>) {
        for index in indices {
            let group = json_lines(&self.lines[index])[0]["geoshard_chunk"]["group"].take();
            let label = format!("{index}/{}", self.lines.len());
            bed.inject(Some((group.as_str().unwrap(), &label)), &self.lines[index]);
        }
    }
}

pub fn events_are_chunked_and_come_back_whole(bed: &Bed) {
    let (a, b) = (islands(150), islands(151));
    let input = format!("{a}\n{b}\n{a}\n");
    let summary = bed
        .feed("produce - --to TOPIC --partitions 4 --max-message-bytes 2000 --json", &input)
        .json();
    assert_eq!(summary["produced"], 3);
    assert_eq!(bed.run(READ).ok(), input);
    let parts = bed.run(&format!("{READ} --parts --envelope")).ok();
    assert!(parts.lines().count() > 15 && parts.lines().all(|line| line.len() <= 2000));
    assert!(json_lines(&parts).windows(2).all(|pair| pair[0]["partition"] == pair[1]["partition"]));
    assert_eq!(bed.feed("assemble -", bed.run(&format!("{READ} --parts")).ok()).ok(), input);
    assert_eq!(bed.run(&format!("{READ} --bbox 0,0,0.1,0.1")).ok(), input);
    assert_eq!(bed.run(&format!("{READ} --bbox 0,0,0.1,0.1 --parts")).ok().lines().count(), 3);
}

pub fn with_no_key_an_events_chunks_take_one_turn(bed: &Bed) {
    let input = [150, 151, 152, 153].map(|parts| islands(parts) + "\n");
    bed.feed(
        "produce - --to TOPIC --partitions 4 --strategy round-robin --max-message-bytes 2000",
        input.concat(),
    )
    .ok();
    for (partition, event) in input.iter().enumerate() {
        assert_eq!(&bed.run(&format!("{READ} --partition {partition}")).ok(), event);
    }
    let parts = json_lines(&bed.run(&format!("{READ} --parts --envelope")).ok());
    assert!(parts.len() > 20 && parts.iter().all(|part| part["key"].is_null()));
}

pub fn a_huge_part_is_kept_whole_and_replayed_by_claim(bed: &Bed) {
    let huge = road(90_000);
    assert!(huge.len() > 1_100_000);
    let input = [SAN_FRANCISCO.as_bytes(), b"\n\xff\n", huge.as_bytes()].concat();
    bed.feed("produce - --to TOPIC --partitions 4", input).fails(3, "--claim-store");
    let letters = json_lines(&bed.run("dead-letters list TOPIC").ok());
    assert_eq!(
        (&letters[0]["record_base64"], &letters[0]["source"]),
        (&"/w==".into(), &"standard input: line 2".into())
    );
    assert!(letters[1]["record"] == huge && letters[1]["kind"] == "too_large");

    bed.run("dead-letters replay TOPIC --claim-store claims")
        .fails(3, "Replayed 1 dead letter; 1 left");
    bed.run(&format!("dead-letters dismiss TOPIC {}", letters[0]["id"].as_str().unwrap())).ok();
    assert_eq!(bed.run("dead-letters list TOPIC").ok(), "");

    bed.run(&format!("{READ} --group g")).fails(2, "--claim-store");
    assert!(
        bed.run(&format!("{READ} --group g --claim-store claims"))
            .ok()
            .lines()
            .any(|line| line == huge)
    );
    let stored = std::fs::read_dir(bed.here.path("claims")).unwrap().next().unwrap().unwrap();
    std::fs::write(stored.path(), SAN_FRANCISCO).unwrap();
    bed.run(&format!("{READ} --claim-store claims")).fails(3, "checksum");
}

pub fn a_commit_never_passes_an_unfinished_group(bed: &Bed) {
    bed.create("");
    let (a, c) = (Chunks::new(bed, 20), Chunks::new(bed, 21));
    assert_eq!((a.lines.len(), c.lines.len()), (2, 2));
    c.inject(bed, [0]);
    a.inject(bed, [0]);
    bed.inject(None, SAN_FRANCISCO);
    c.inject(bed, [1]);
    let first = bed.run(&format!("{READ} --group g")).fails(0, "left for a later run").out;
    assert_eq!(first, format!("{SAN_FRANCISCO}\n{}\n", c.whole));
    a.inject(bed, [1, 1]);
    let second = bed.run(&format!("{READ} --group g"));
    assert_eq!((second.err.as_str(), second.out.trim()), ("", a.whole.as_str()));
}

pub fn a_group_expires_on_a_timer_and_not_for_being_behind(bed: &Bed) {
    bed.create("");
    let (slow, cut) = (Chunks::new(bed, 20), Chunks::new(bed, 30));
    slow.inject(bed, [0]);
    (0..40).for_each(|_| bed.inject(None, SAN_FRANCISCO));
    slow.inject(bed, [1]);
    cut.inject(bed, [0, 2]);
    let mut consumer = bed.start("consume TOPIC --group g --reassembly-timeout 1ns");
    consumer.tells("missing indices: 1");
    assert_eq!(consumer.prints(41)[40], slow.whole);
    assert_eq!(consumer.end("TERM"), Some(3));
    let letters = json_lines(&bed.run("dead-letters list TOPIC").ok());
    assert_eq!(letters.len(), 1);
    assert_eq!(letters[0]["fragments"], serde_json::json!([cut.lines[0], cut.lines[2]]));

    // The straggler expires too, in a run too short for any timer, and a replay joins both letters.
    cut.inject(bed, [1]);
    std::thread::sleep(Duration::from_millis(300));
    bed.run(&format!("{READ} --group g --reassembly-timeout 250ms"))
        .fails(3, "missing indices: 0, 2");
    bed.run("dead-letters replay TOPIC").fails(0, "Replayed 2");
    assert!(bed.run(READ).out.lines().filter(|line| *line == cut.whole).count() == 2);
}
