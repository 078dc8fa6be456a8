//! Plan files. The fixtures are released plans: their routes must never change.

use geoshard_core::{Plan, PlanError, Record};

const RANGE: &str = include_str!("../fixtures/plan-v1-range.json");
const HASH: &str = include_str!("../fixtures/plan-v1-hash.json");

#[test]
fn stored_plans_keep_their_ids_and_routes() {
    let plans = [RANGE, HASH].map(|text| Plan::from_json(text).unwrap());
    assert_eq!(plans.each_ref().map(Plan::to_json), [RANGE, HASH]);
    let lines = include_str!("../fixtures/routes-v1.tsv").lines();
    assert_eq!(lines.clone().count(), 60);
    for line in lines {
        let (record, expected) = line.split_once('\t').unwrap();
        let record = Record::parse(record.as_bytes()).unwrap();
        let routes = plans.each_ref().map(|plan| plan.route(&record).unwrap());
        assert_eq!(
            routes.map(|route| format!("{}\t{}", route.key(), route.partition())).join("\t"),
            expected
        );
    }
    assert_eq!(Plan::default().id().as_str(), "3b7d566dde21c1ee");
}

#[test]
fn a_later_version_is_refused_by_name() {
    let later = r#"{"format":"geoshard-plan","version":2,"anything":"new"}"#;
    assert_eq!(Plan::from_json(later), Err(PlanError::Version(2)));
}

#[test]
fn an_edited_or_inconsistent_plan_is_refused() {
    let edit = |from: &str, to: &str| {
        assert!(RANGE.contains(from), "{from}");
        Plan::from_json(&RANGE.replacen(from, to, 1)).unwrap_err().to_string()
    };
    assert!(edit("\"partitions\": 12", "\"partitions\": 13").contains("does not match its \"id\""));
    assert!(edit("\"partitions\": 12", "\"partitions\": 3").contains("out of range"));
    assert!(edit("\"partitions\": 12", "\"partitions\": 0").contains("1 to 10000"));
    assert!(edit("8001fffffffffff", "8003fffffffffff").contains("first cell"));
    assert!(edit("8001fffffffffff", "80f3fffffffffff").contains("order"));
    assert!(edit("8001fffffffffff", "nonsense").contains("not a cell"));
    assert!(edit("\"finest_resolution\": 15", "\"finest_resolution\": 5").contains("coarser"));
    assert!(edit("\"grid\"", "\"extra\": 1, \"grid\"").contains("unknown field"));
    assert!((0..RANGE.len() - 2).all(|length| Plan::from_json(&RANGE[..length]).is_err()));
}

#[test]
fn stored_plans_of_every_strategy_keep_their_routes() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/strategies-v1");
    let read = |name: &str| std::fs::read_to_string(format!("{folder}/{name}")).unwrap();
    for name in [
        "round-robin",
        "random",
        "sticky",
        "field-hash",
        "field-range",
        "salt",
        "reverse",
        "hashed",
    ] {
        let text = read(&format!("{name}.json"));
        let plan = Plan::from_json(&text).unwrap();
        let mut partitioner = plan.keyless_partitioner(0);
        let route = |line: &str| {
            let mut route = plan.route(&Record::parse(line.as_bytes()).unwrap()).unwrap();
            partitioner.assign(&mut route, line.len());
            format!("{}\t{}\n", route.key(), route.partition())
        };
        assert_eq!(
            read("towns.geojsonl").lines().map(route).collect::<String>(),
            read(&format!("{name}.tsv"))
        );
        assert_eq!(plan.to_json(), text);
    }
}
