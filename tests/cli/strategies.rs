//! Strategies and key fields in `key`, `plan`, `produce` and `ranges`.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::{Folder, TOWNS};

/// One record for each value, which is JSON, of the field `k`.
fn keyed<T: std::fmt::Display>(values: impl IntoIterator<Item = T>) -> String {
    let record = |value| {
        format!(
            r#"{{"type":"Feature","properties":{{"k":{value},"t":"a|b"}},"geometry":{{"type":"Point","coordinates":[1,2]}}}}"#
        ) + "\n"
    };
    values.into_iter().map(record).collect()
}

fn partitions(here: &Folder, flags: &str, input: &str) -> Vec<u32> {
    let out = here.feed(&format!("key - --format tsv {flags}"), input).ok();
    out.lines().map(|line| line.split_once('\t').unwrap().1.parse().unwrap()).collect()
}

#[test]
fn records_with_no_key_are_dealt_in_the_inputs_order() {
    let (here, input) = (Folder::new(), keyed(10_000..30_000));
    let deal =
        |flags: &str| partitions(&here, &format!("--partitions 7 --strategy {flags}"), &input);
    assert!(deal("round-robin --threads 3").into_iter().eq((0..20_000).map(|turn| turn % 7)));
    assert_eq!(deal("random --seed 5 --threads 3"), deal("random --seed 5 --threads 1"));
    assert_ne!(deal("random --seed 5"), deal("random --seed 6"));
    let batch = 10 * input.lines().next().unwrap().len();
    let sticky = deal(&format!("sticky --batch-bytes {batch}"));
    assert!(sticky.chunk_by(u32::eq).all(|run| run.len() == 10));
    assert_eq!(BTreeSet::from_iter(sticky).len(), 7);
}

#[test]
fn a_fields_key_is_hashed_as_any_key_is_and_must_be_there() {
    let here = Folder::new();
    // The usual recipe gives this key partition 3.
    assert_eq!(partitions(&here, "--key-field k", &keyed([r#""86283082fffffff""#])), [3]);
    assert_eq!(here.feed("key - --key-field t --key-field k", keyed([7])).json()["key"], r"a\|b|7");
    assert!(
        here.feed("key - --key-field k --format tsv", keyed([r#""a\tb\n""#]))
            .ok()
            .starts_with("a\\tb\\n\t")
    );
    let run = here
        .feed("key - --key-field k", keyed(["1", "null", "[1]"]))
        .fails(3, "2 of 3 records rejected");
    assert_eq!(run.out.lines().count(), 1);
}

#[test]
fn numbers_order_as_numbers() {
    let (here, mut rng) = (Folder::new(), fastrand::Rng::with_seed(8));
    let bounds = [-50.0, -0.5, 0.0, 9.0, 10.0, 1e3];
    let numbers = Vec::from_iter(
        (0..2000).map(|_| (rng.f64() - 0.5) * 10f64.powi(rng.i32(-3..6))).chain(bounds),
    );
    let expected = Vec::from_iter(
        numbers.iter().map(|number| bounds.partition_point(|bound| bound <= number) as u32),
    );
    let flags = "--strategy range --key-field k --bounds -50,-0.5,0,9,10,1e3";
    assert_eq!(partitions(&here, flags, &keyed(&numbers)), expected);
    assert_eq!(
        partitions(&here, flags, &keyed(numbers.iter().map(|number| format!("{number:e}")))),
        expected
    );
}

#[test]
fn a_split_or_a_merge_leaves_the_other_ranges() {
    let (here, input) = (Folder::new(), keyed(0..400));
    here.feed("plan - --strategy range --key-field k --partitions 4 -o a.json", &input).ok();
    here.run("ranges a.json --split 150 -o b.json").ok();
    here.run("ranges b.json --merge 3 2 -o c.json").ok();
    let routes = |plan: &str| partitions(&here, &format!("--plan {plan}.json"), &input);
    for (plan, fifties) in [
        ("a", [0, 0, 1, 1, 2, 2, 3, 3]),
        ("b", [0, 0, 1, 4, 2, 2, 3, 3]),
        ("c", [0, 0, 1, 4, 2, 2, 2, 2]),
    ] {
        assert_eq!(routes(plan), fifties.map(|partition| [partition; 50]).concat());
    }
    assert_eq!(here.run("ranges b.json --scan 99 150").ok(), "0\n1\n4\n");
    here.run("ranges a.json --merge 0 2").fails(2, "no ranges that are neighbours");
    here.run("ranges a.json --scan 10 9").fails(2, "comes after its end");
}

#[test]
fn each_remedy_spreads_a_sequential_key_and_a_scan_misses_nothing() {
    let (here, latest) = (Folder::new(), keyed(9000..9200));
    for (remedy, reached, scanned) in [
        ("", 1, 1),
        ("--spread salt --salts 4", 4, 4),
        ("--spread reverse", 8, 8),
        ("--spread hash", 8, 8),
    ] {
        here.feed(
            &format!("plan - --strategy range --key-field k --partitions 8 {remedy} -o p.json"),
            keyed(1000..9000),
        )
        .ok();
        let used = BTreeSet::from_iter(partitions(&here, "--plan p.json", &latest));
        let scan = here.run("ranges p.json --scan 9000 9199 --json").json();
        assert_eq!(
            (used.len(), scan["partitions"].as_array().unwrap().len()),
            (reached, scanned),
            "{remedy}"
        );
        assert_eq!(scan["partitions"], json!(used));
    }
}

#[test]
fn learned_ranges_of_cells_are_even_and_can_be_given_as_bounds() {
    let (here, towns) = (Folder::new(), std::fs::read_to_string(TOWNS).unwrap());
    let learned = partitions(&here, "--strategy range --partitions 3", &towns);
    assert!(
        (0..3)
            .all(|one| learned.iter().filter(|&&other| other == one).count().abs_diff(6000) < 300)
    );
    here.feed("plan - --strategy range --partitions 3 -o p.json", &towns).ok();
    let listed = here.run("ranges p.json --json").json();
    let bounds =
        [1, 2].map(|at| listed["ranges"][at]["from"].as_str().unwrap().to_owned()).join(",");
    assert_eq!(partitions(&here, &format!("--strategy range --bounds {bounds}"), &towns), learned);
}

#[test]
fn flags_that_would_have_no_effect_or_change_a_topic_are_refused() {
    let (here, input) = (Folder::new(), keyed(0..9));
    for (flags, message) in [
        ("--bounds 1", "--bounds needs --strategy range"),
        ("--strategy random --key-field k", "has no key"),
        ("--batch-bytes 9", "needs --strategy sticky"),
        ("--key-field k --spread salt", "only ranges take a remedy"),
        ("--strategy range --key-field k --bounds 10,9", "bounds must rise"),
        ("--strategy range --key-field k --bounds 5 --partitions 3", "make 2 partitions"),
    ] {
        here.feed(&format!("key - {flags}"), &input).fails(2, message);
    }
    let produce = |flags: &str| here.feed(&format!("produce - --to t {flags}"), &input);
    for flags in [
        "--strategy range --key-field k --bounds 5",
        "",
        "--strategy range --key-field k --bounds 5",
        "--strategy range",
    ] {
        produce(flags).ok();
    }
    assert_eq!(here.read("t/partition-0001.jsonl").lines().count(), 16);
    for flags in ["--strategy hash", "--key-field t", "--strategy range --key-field k --bounds 6"] {
        produce(flags).fails(1, "conflict with the stored plan");
    }
}

#[test]
fn numbers_that_are_padded_with_zeros_order_as_numbers() {
    let flags = "--strategy range --key-field k --bounds 02000,10000,50000";
    let zips = keyed(["01234", "02585", "17513", "99501"].map(|zip| format!("{zip:?}")));
    assert_eq!(partitions(&Folder::new(), flags, &zips), [0, 1, 2, 3]);
}

#[test]
fn a_split_that_could_move_nothing_is_refused() {
    let here = Folder::new();
    here.write("in.geojsonl", keyed(0..100));
    let plan = "plan in.geojsonl --strategy range --key-field k --bounds 50";
    here.run(&format!("{plan} --spread salt -o salted.json")).ok();
    here.run("ranges salted.json --split 70").fails(2, "SALT|KEY");
    here.run("ranges salted.json --split 1|70").ok();
    here.run(&format!("{plan} -o plain.json")).ok();
    here.run("ranges plain.json --split 50.0").fails(2, "already");
    here.run("ranges plain.json --merge 0 99").fails(2, "last partition is 1");
    here.run("ranges plain.json --split 7x").fails(0, "is text");
}

#[test]
fn ranges_are_even_again_after_all_load_has_moved_to_the_last() {
    let here = Folder::new();
    here.write("old.geojsonl", keyed(0..6000));
    here.write("new.geojsonl", keyed(10_000..16_000));
    here.run("plan old.geojsonl --strategy range --key-field k -o old.json").ok();
    let report = here.run("plan new.geojsonl --from old.json --json").json();
    assert_eq!(report["plan"]["imbalance"], 1.0);
    assert_eq!(report["old_plan"]["imbalance"], 12.0);
    assert!((report["moved"].as_f64().unwrap() - 11.0 / 12.0).abs() < 1e-9);
    assert!(report["notes"][0].as_str().unwrap().contains("sequential"));
}
