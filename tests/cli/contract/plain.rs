use super::bed::Bed;
use crate::support::{SAN_FRANCISCO, json_lines};

const READ: &str = "consume TOPIC --until-end";

pub fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort_unstable();
    lines
}

pub fn towns(bed: &Bed, count: usize) -> String {
    bed.here.read("towns").lines().take(count).flat_map(|line| [line, "\n"]).collect()
}

pub fn records_come_back_untouched_and_in_order_for_each_key(bed: &Bed) {
    let input = towns(bed, 3000);
    let summary = bed.feed("produce - --to TOPIC --partitions 4 --json", &input).json();
    assert_eq!(summary["produced"], 3000);
    let routes = bed.feed("key - --partitions 4 --format tsv", &input).ok();
    let mut expected: Vec<_> = routes.lines().zip(input.lines()).collect();
    expected.sort_by_key(|(route, _)| route.split_once('\t').unwrap().1);
    assert!(bed.run(READ).ok().lines().eq(expected.iter().map(|(_, line)| *line)));
    let in_two = bed.run(&format!("{READ} --partition 2")).ok().lines().count();
    assert_eq!(summary["loads"][2], in_two);
}

pub fn the_plan_is_stored_and_never_changes(bed: &Bed) {
    bed.feed("produce - --to TOPIC --partitions 4 --grid s2", SAN_FRANCISCO).ok();
    for flags in ["--partitions 5", "--grid h3", "--balance"] {
        bed.run(&format!("produce towns --to TOPIC {flags}")).fails(1, "conflict");
    }
    bed.feed("produce - --to TOPIC", SAN_FRANCISCO).ok();
    let [first, second] = &json_lines(&bed.run(&format!("{READ} --envelope")).ok())[..] else {
        panic!()
    };
    assert_eq!((&first["scheme"], &first["key"]), (&"s2".into(), &second["key"]));
    assert!(first["id"] == second["id"] && first["delivery_id"] != second["delivery_id"]);
}

pub fn a_group_commits_its_offsets(bed: &Bed) {
    let input = towns(bed, 500);
    bed.create(&input);
    assert_eq!(sorted(&bed.run(&format!("{READ} --group a")).ok()), sorted(&input));
    bed.create(SAN_FRANCISCO);
    assert_eq!(bed.run(&format!("{READ} --group a")).ok().trim(), SAN_FRANCISCO);
    assert_eq!(bed.run(&format!("{READ} --group a")).ok(), "");
    assert_eq!(bed.run(&format!("{READ} --group ../A")).ok().lines().count(), 501);
}

pub fn a_slow_pipe_is_prompt_and_signals_stop_cleanly(bed: &Bed) {
    bed.create("");
    let (mut producer, mut consumer) =
        (bed.start("produce - --to TOPIC"), bed.start("consume TOPIC --group g"));
    for count in 1..=2 {
        producer.write(SAN_FRANCISCO);
        assert_eq!(consumer.prints(count), vec![SAN_FRANCISCO; count]);
    }
    assert_eq!((producer.end("INT"), consumer.end("TERM")), (Some(0), Some(0)));
    producer.tells("Wrote 2 records");
    assert_eq!(bed.run(&format!("{READ} --group g")).ok(), "");
}

pub fn envelopes_windows_and_other_producers(bed: &Bed) {
    let input =
        format!("{}\n", r#"{"id":"a\"é","type":"Point","coordinates":[-122.4194,37.7749]}"#);
    bed.feed("produce - --to TOPIC --partitions 4 --id-field id --cover 3", &input).ok();
    let foreign = r#"{"type":"Point","coordinates":[179.5,0]}"#;
    bed.inject(None, foreign);
    bed.inject(None, "[1,2]");
    assert_eq!(bed.run(READ).ok(), format!("{foreign}\n[1,2]\n{input}"));
    let envelopes = json_lines(&bed.run(&format!("{READ} --envelope --coarsen 4")).ok());
    assert!(
        envelopes[1]["key"].is_null()
            && envelopes[1]["offset"] == 1
            && envelopes[1]["value"][1] == 2
    );
    let ours = &envelopes[2];
    assert_eq!((&ours["key"], &ours["resolution"]), (&"8428309ffffffff".into(), &4.into()));
    assert_eq!((&ours["id"], &ours["cover"][0]), (&"a\"é".into(), &"832830fffffffff".into()));
    bed.run(&format!("{READ} --coarsen 7")).fails(2, "takes 0 to 6");
    assert_eq!(
        bed.run(&format!("{READ} --bbox 179,-1,-179,1")).fails(0, "1 message").out.trim(),
        foreign
    );
}

pub fn a_topic_is_an_input(bed: &Bed) {
    let input = towns(bed, 300);
    bed.create(&input);
    bed.inject(None, "[]");
    let keys = bed.run("key TOPIC --format tsv").fails(3, "partition 0, offset").out;
    assert_eq!(sorted(&keys), sorted(&bed.feed("key - --format tsv", &input).ok()));
    assert!(bed.run("plan TOPIC --json").fails(3, "1 of 301").out.contains("\"records\": 300"));
    bed.run("lake write TOPIC --to lake")
        .fails(3, "partition 0, offset")
        .fails(3, "Wrote 300 rows");

    let relay = "produce TOPIC --to OTHER --partitions 4 --grid quadkey --group keyer --balance";
    bed.run(&format!("{relay} --until-end")).fails(3, "Wrote 300 records");
    let (mut relay, watcher) = (bed.start(relay), bed.start("consume OTHER --follow"));
    bed.create(SAN_FRANCISCO);
    assert_eq!(sorted(&watcher.prints(301).join("\n")), sorted(&format!("{input}{SAN_FRANCISCO}")));
    assert_eq!(relay.end("TERM"), Some(0));
    assert_eq!(bed.run("dead-letters list OTHER --records").ok(), "[]\n");
    bed.run("produce TOPIC --to TOPIC").fails(2, "same topic");
}

pub fn what_waits_in_a_pipe_is_not_committed(bed: &Bed) {
    let input = towns(bed, 100);
    bed.create(&input);
    // One byte shows that the rest is in the pipe.
    for flags in ["", "--until-end"] {
        bed.pipe(&format!("consume TOPIC --group g {flags}"), "read -rn1; sleep 1.5").ok();
    }
    let late = bed.pipe("consume TOPIC --group g --until-end", "sleep 1.5; cat").ok();
    assert_eq!(sorted(&late), sorted(&input));
    assert_eq!(bed.run("consume TOPIC --group g --until-end").ok(), "");
}
