use std::io::Write;

use crate::contract::Running;
use crate::support::{Folder, SAN_FRANCISCO, eventually};

/// The lines of `input` as `consume` must print them: by partition, and in order within each.
fn in_partition_order(here: &Folder, input: &str) -> String {
    let routes = here.feed("key - --plan topic/plan.json --format tsv", input).ok();
    let mut lines: Vec<_> = routes.lines().zip(input.lines()).collect();
    lines.sort_by_key(|(route, _)| route.split_once('\t').unwrap().1.parse::<u32>().unwrap());
    lines.iter().flat_map(|(_, line)| [*line, "\n"]).collect()
}

#[test]
fn records_come_back_untouched_and_in_order_across_appends() {
    let here = Folder::new();
    let towns = here.read("towns");
    let summary = here.feed("produce - --to topic --balance --json", &towns).json();
    assert_eq!(summary["produced"], 18_000);
    assert!(summary["loads"].as_array().unwrap().iter().all(|load| load.as_u64() <= Some(1575)));
    here.feed("produce - --to topic", SAN_FRANCISCO).ok();
    here.run("produce towns --to topic --balance").ok();
    assert!(
        here.run("consume topic").ok()
            == in_partition_order(&here, &format!("{towns}{SAN_FRANCISCO}\n{towns}"))
    );
}

#[test]
fn a_conflicting_plan_is_refused_and_nothing_is_written() {
    let here = Folder::new();
    here.feed("produce - --to topic --partitions 4", SAN_FRANCISCO).ok();
    here.run("plan towns -o other.json").ok();
    for flags in ["--partitions 12", "--grid s2", "--plan other.json", "--balance"] {
        here.run(&format!("produce towns --to topic {flags}")).fails(1, "conflict");
    }
    here.feed("produce - --to topic --grid h3", SAN_FRANCISCO).ok();
    assert_eq!(here.run("consume topic").ok().lines().count(), 2);
}

#[test]
fn a_directory_of_other_files_is_left_alone() {
    let here = Folder::new();
    here.run("produce towns --to .").fails(1, "is not a topic");
    here.run("consume absent").fails(1, "no topic at absent");
    assert_eq!(std::fs::read_dir(here.path(".")).unwrap().count(), 1);
}

#[test]
fn one_writer_holds_the_topic_until_it_is_killed() {
    let here = Folder::new();
    let mut writer = here.command("produce - --to topic").spawn().unwrap();
    writeln!(writer.stdin.as_mut().unwrap(), "{SAN_FRANCISCO}").unwrap();
    eventually(|| here.run("consume topic").out.lines().count() == 1);
    here.run("produce towns --to topic").fails(1, "locked by another producer");
    writer.kill().unwrap();
    writer.wait().unwrap();
    here.run("produce towns --to topic").ok();
}

#[test]
fn a_torn_tail_is_never_read_and_is_then_replaced() {
    let here = Folder::new();
    here.feed("produce - --to topic", SAN_FRANCISCO).ok();
    let whole = here.read("topic/partition-0003.jsonl");
    for cut in [1, 50, whole.len() - 1] {
        here.write("topic/partition-0003.jsonl", format!("{whole}{}", &whole[..cut]));
        assert_eq!(here.run("consume topic --partition 3").ok(), format!("{SAN_FRANCISCO}\n"));
        here.feed("produce - --to topic", SAN_FRANCISCO).ok();
        let lines = crate::support::json_lines(&here.read("topic/partition-0003.jsonl"));
        assert!(lines.len() == 2 && lines[0]["value"] == lines[1]["value"]);
    }
}

#[test]
#[cfg(unix)]
fn a_full_disk_leaves_whole_records_and_says_how_many() {
    let here = Folder::new();
    let run = here.shell("trap '' XFSZ; ulimit -f 100; $0 produce towns --to topic --partitions 1");
    let kept = here.run("consume topic").ok();
    run.fails(1, &format!("stopped after writing {} records", kept.lines().count()));
    assert!(!kept.is_empty() && here.read("towns").starts_with(&kept));
    assert!(here.read("topic/partition-0000.jsonl").ends_with('\n'));
}

#[test]
#[cfg(unix)]
fn many_partitions_need_few_file_handles() {
    let run = Folder::new()
        .shell("ulimit -n 32; $0 produce towns --to topic --partitions 200 && $0 consume topic");
    assert_eq!(run.ok().lines().count(), 18_000);
}

#[test]
fn a_version_1_topic_opens_and_a_later_envelope_is_refused_by_name() {
    let here = Folder::new();
    here.shell(&format!("cp -r '{}/tests/fixtures/topic-v1' topic", env!("CARGO_MANIFEST_DIR")))
        .ok();
    let ids = |text: &str| {
        crate::support::json_lines(text)
            .iter()
            .map(|record| record["id"].as_u64().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(ids(&here.run("consume topic").ok()), [0, 2, 4, 1, 3]);
    let name = "topic/partition-0000.jsonl";
    here.write(name, here.read(name).replacen("\"v\":1", "\"v\":99", 1));
    assert_eq!(
        ids(&here
            .run("consume topic")
            .fails(3, "offset 0: the envelope has format version 99")
            .out),
        [2, 4, 1, 3]
    );
}

#[test]
fn a_swapped_plan_file_is_noticed() {
    let here = Folder::new();
    here.run("produce towns --to topic").ok();
    here.run("plan towns -o topic/plan.json").fails(2, "a topic's plan");
    here.write("topic/plan.json", here.run("plan towns -o -").ok());
    here.run("produce towns --to topic").fails(1, "put the first one back");
}

#[test]
fn a_first_run_that_writes_nothing_does_not_fix_the_plan() {
    let here = Folder::new();
    here.feed("produce - --to topic", "{}\n[]\n").fails(3, "2 of 2 records rejected");
    here.run("produce towns --to topic --balance").ok();
}

#[test]
fn the_order_of_partitions_is_not_taken_for_drift() {
    let here = Folder::new();
    here.run("produce towns --to topic --balance").ok();
    assert_eq!(here.run("plan topic --json").json()["pieces_per_partition"], 1);
}

#[test]
fn a_topic_is_balanced_in_the_order_that_it_was_sent() {
    let here = Folder::new();
    let mut rng = fastrand::Rng::with_seed(1);
    // The busy half of the land changes four times.
    let events = String::from_iter((0..12_000).map(|step| {
        let (lon, lat) = (rng.f64() + f64::from(step / 3000 % 2), rng.f64());
        format!("{{\"type\":\"Point\",\"coordinates\":[{lon:.5},{lat:.5}]}}\n")
    }));
    here.write("events.geojsonl", events);
    here.run("produce events.geojsonl --to first").ok();
    let learned = |input: &str, to: &str| {
        let command = format!("produce {input} --to {to} --balance --partitions 4 --json");
        here.run(&command).json()["learned"].clone()
    };
    let of_topic = learned("first", "second");
    assert_eq!(of_topic, learned("events.geojsonl", "third"));
    assert!(of_topic["pieces_per_partition"].as_u64() > Some(1), "{of_topic}");
}

#[test]
fn a_migration_of_version_1_is_followed() {
    let here = Folder::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/migration-v1");
    here.shell(&format!("cp -r '{fixture}'/* .")).ok();
    let ids = |flags: &str| {
        let out = here.run(&format!("consume old --until-end {flags}")).ok();
        Vec::from_iter(
            crate::support::json_lines(&out).iter().map(|one| one["id"].as_u64().unwrap()),
        )
    };
    assert_eq!(ids(""), [0, 1, 2, 3, 4, 5]);
    assert_eq!(ids("--group fresh"), [0, 1, 2, 3, 4, 5]);
    assert_eq!(ids("--group g"), [4, 5]);

    // The old events can go, and the name still leads on.
    std::fs::remove_file(here.path("old/partition-0000.jsonl")).unwrap();
    here.feed(
        "produce - --to old --partitions 1 --grid h3",
        here.run("consume new").ok().lines().last().unwrap(),
    )
    .ok();
    assert_eq!(ids("--group g"), [5]);
    assert_eq!(here.run("migrate status old --json").json()["phase"], "finished");

    let journal = "old/migrations/partition-0000.jsonl";
    here.write(journal, here.read(journal).replace("{\"v\":1", "{\"v\":2"));
    here.run("consume old").fails(1, "format version 2");
}

#[test]
fn a_slow_reader_that_never_empties_the_pipe_still_has_its_lines_committed() {
    let here = Folder::new();
    here.run("produce towns --to topic").ok();
    // `read` takes no more than its line from a pipe.
    let slow = "n=0; while [ ! -s topic/groups/g-g.json ] && read -r line; do echo \"$line\"; (( ++n % 20 )) || sleep 0.01; done";
    let read = here.shell(&format!("$0 consume topic --group g | {{ {slow}; }}")).ok();
    let rest = here.run("consume topic --group g --until-end").ok();
    assert!((1..18_000).contains(&rest.lines().count()));
    let all = std::collections::BTreeSet::from_iter(read.lines().chain(rest.lines()));
    assert_eq!(all, here.read("towns").lines().collect());
}

#[test]
fn a_directory_that_is_replaced_or_cut_short_is_read_again() {
    let here = Folder::new();
    here.feed("produce - --to topic --partitions 1", SAN_FRANCISCO).ok();
    here.run("produce towns --to new --partitions 1").ok();
    let mut reader = Running::new(here.command("consume topic --group g").spawn().unwrap());
    eventually(|| here.path("topic/groups/g-g.json").exists());
    reader.signal("STOP");
    here.shell("mv topic old && mv new topic").ok();
    reader.signal("CONT");
    assert_eq!(reader.prints(18_001)[1..].join("\n") + "\n", here.read("towns"));
    reader.tells("made again");
    assert_eq!(reader.end("TERM"), Some(3));

    here.shell("sed -i 6,\\$d topic/partition-0000.jsonl").ok();
    let again = here.run("consume topic --group g --until-end").fails(3, "went backwards");
    assert_eq!(again.out.lines().count(), 5);
    assert_eq!(here.run("consume topic --group g --until-end").ok(), "");
}
