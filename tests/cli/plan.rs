use std::process::Command;

use serde_json::Value;

use crate::support::{Folder, shared};

#[test]
fn the_report_tells_what_the_plan_then_does() {
    let here = Folder::new();
    let report = here.run("plan towns --partitions 8 -o plan.json --json").json();
    let mut loads = vec![0; 8];
    for line in here.run("key towns --plan plan.json --format tsv").ok().lines() {
        loads[line.split_once('\t').unwrap().1.parse::<usize>().unwrap()] += 1;
    }
    assert_eq!(report["plan"]["loads"], Value::from(loads));
    assert!(report["plan"]["imbalance"].as_f64() <= Some(1.05));
    assert!(
        report["plan"]["split"].as_f64() < Some(0.05)
            && report["default_hash"]["split"].as_f64() > Some(0.5)
    );
    assert!(report["held_out"]["plan"]["worst_stretch"].as_f64() > Some(1.0), "{report}");
    assert!(here.run("plan towns").ok().contains("in the worst stretch of"));
    assert_eq!(here.run("plan towns --partitions 8 --threads 7 -o -").ok(), here.read("plan.json"));
    here.run("key towns --plan plan.json --partitions 9")
        .fails(2, "the plan has partitions 8, not 9");
}

#[test]
fn a_small_or_empty_sample_is_called_so() {
    let here = Folder::new();
    assert!(here.run("plan towns --sample 100").ok().contains("too small to tell"));
    here.run("plan - -o plan.json").fails(1, "no usable record");
    assert!(!here.path("plan.json").exists());
}

#[test]
fn flags_that_would_have_no_effect_are_refused() {
    let here = Folder::new();
    here.run("plan towns --hash crc32").fails(2, "--assign hash");
    here.run("plan towns --assign hash --rate 5").fails(2, "--capacity");
    here.run("plan towns --max-imbalance 0.05").fails(2, "such as 1.05");
    here.run("plan towns --since 10m").fails(2, "--since needs a topic");
    here.run("plan towns -o towns").fails(2, "would overwrite");
    here.run("produce towns --to topic --salt").fails(2, "--balance");
}

#[test]
#[ignore = "needs the workloads, and Python to score them"]
fn plans_stay_even_and_local_on_records_they_have_not_seen() {
    let here = Folder::new();
    let [python, workloads] =
        ["GEOSHARD_PYTHON", "GEOSHARD_WORKLOADS"].map(|name| std::env::var(name).expect(name));
    for (name, partitions, radius, (measure, imbalance), split) in [
        ("sun", "12", "5", ("worst_hour", 1.2), 0.015),
        ("world", "12", "5", ("imbalance", 1.05), 0.0015),
        ("world", "64", "5", ("imbalance", 1.08), 0.005),
        ("valley", "12", "0.2", ("imbalance", 1.05), 0.03),
        ("quakes", "64", "50", ("imbalance", 1.4), 0.45),
    ] {
        let later = format!("{workloads}/{name}-score.geojsonl");
        here.run(&format!(
            "plan {workloads}/{name}-learn.geojsonl --partitions {partitions} -o plan.json"
        ))
        .ok();
        here.write("keys", here.run(&format!("key {later} --plan plan.json --format tsv")).ok());
        let mut scorer = Command::new(&python);
        scorer
            .arg(shared("bench/score.py"))
            .args(["plan", &later])
            .arg(here.path("keys"))
            .args([partitions, radius]);
        let score: Value = serde_json::from_slice(&scorer.output().unwrap().stdout).unwrap();
        let within = |figure: &str, most: f64| score[figure].as_f64().unwrap() <= most;
        assert!(
            within(measure, imbalance) && within("split", split),
            "{name} on {partitions}: {score}"
        );
    }
}
