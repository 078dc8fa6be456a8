//! `compare`, on a fleet of moving vehicles.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::support::Folder;

fn with_trips() -> Folder {
    let (here, mut rng) = (Folder::new(), fastrand::Rng::with_seed(1));
    let mut csv = "time,vehicle,status,lon,lat\n".to_owned();
    for time in 0..6000 {
        let (vehicle, status) = (rng.u32(..300), ["new", "paid"][rng.usize(..2)]);
        writeln!(csv, "{time},v{vehicle},{status},{:.5},{:.5}", 2.0 + rng.f64(), 48.0 + rng.f64())
            .unwrap();
    }
    here.write("trips.csv", csv);
    here
}

fn row<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["strategies"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap()
}

#[test]
fn each_rows_loads_are_those_that_key_gives() {
    let here = with_trips();
    let report =
        here.run("compare trips.csv --partitions 5 --seed 3 --key-field vehicle --json").json();
    let plain = ["round-robin", "random", "sticky", "hash", "range"]
        .map(|name| (name.to_owned(), name.to_owned()));
    let of_fields = ["hash", "range"]
        .map(|name| (format!("{name}:vehicle"), format!("{name} --key-field vehicle")));
    for (name, flags) in plain.into_iter().chain(of_fields) {
        let keys = here
            .run(&format!("key trips.csv --format tsv --partitions 5 --seed 3 --strategy {flags}"))
            .ok();
        let loads = [0, 1, 2, 3, 4].map(|one| keys.matches(&format!("\t{one}\n")).count());
        assert_eq!(row(&report, &name)["loads"], json!(loads), "{name}");
        let imbalance = row(&report, &name)["imbalance"].as_f64().unwrap();
        assert!((imbalance - *loads.iter().max().unwrap() as f64 / 1200.0).abs() < 1e-9);
    }
}

#[test]
fn it_exposes_bad_keys_and_order_wins() {
    let here = with_trips();
    let flags = "--partitions 8 --radius 2 --order-by vehicle --group-by status --scan-by time -o best.json --json";
    let report = here.run(&format!("compare trips.csv {flags}")).json();
    let figure = |name, field: &str| row(&report, name)[field].as_f64().unwrap();
    assert!(
        figure("range:time", "imbalance") < 1.01 && figure("range:time", "stretch_imbalance") > 6.0
    );
    assert!(
        figure("range:time", "scan_partitions") < 1.2
            && figure("hash:time", "scan_partitions") == 8.0
    );
    assert!(
        figure("hash:status", "distinct_keys") == 2.0
            && figure("hash:status", "idle_partitions") >= 6.0
    );
    assert!(figure("hash:vehicle", "order_kept") == 1.0 && figure("hash", "order_kept") < 0.01);
    assert!(
        (figure("hash:time", "moved") - 8.0 / 9.0).abs() < 0.03 && figure("learned", "moved") < 0.2
    );
    assert!(
        figure("learned", "neighbours_kept") > 0.8 && figure("random", "neighbours_kept") < 0.2
    );
    assert!(
        row(&report, "hash:status")["needs_shuffle"] == false
            && row(&report, "hash")["needs_shuffle"] == true
    );
    assert!(report["recommendation"]["name"].as_str().unwrap().ends_with(":vehicle"));
    assert!(
        here.run("key trips.csv --plan best.json --format tsv")
            .ok()
            .lines()
            .all(|line| line.starts_with('v'))
    );

    assert!(here.run("compare trips.csv").ok().contains("Use learned"));
    here.run("compare trips.csv --order-by driver").fails(1, r#"the field "driver""#);
    here.run("compare trips.csv --report trips.csv").fails(2, "would overwrite");
}

#[test]
fn two_plans_join_only_if_they_place_alike() {
    let here = with_trips();
    let plan =
        |name: &str, flags: &str| here.run(&format!("plan trips.csv -o {name}.json {flags}")).ok();
    plan("a", "--key-field vehicle");
    for (flags, status, answer) in [
        ("--key-field status", 0, "can be joined"),
        ("--key-field vehicle --partitions 6", 3, "12 partitions, and the other 6"),
        ("--key-field vehicle --hash murmur2", 3, "hashes or bounds differ"),
        ("--strategy round-robin", 3, "no key"),
    ] {
        plan("b", flags);
        let run = here.run("compare a.json b.json");
        assert!(run.status == status && run.out.contains(answer), "{flags}: {}", run.out);
    }
}

#[test]
fn the_reason_names_what_the_choice_costs() {
    let here = with_trips();
    let reason = |flags: &str| {
        let report = here.run(&format!("compare {flags} --json")).json();
        report["recommendation"]["reason"].as_str().unwrap().to_owned()
    };
    assert!(reason("trips.csv --scan-by time").contains("New keys reach only 6 partitions"));
    let grouped = reason("trips.csv --group-by status");
    assert!(grouped.contains("status needs none, but its load is less even"), "{grouped}");
    here.write(
        "gaps.csv",
        "vehicle,lon,lat\n".to_owned() + &"a,1,2\n,3,4\na,50,6\n,7,8\n".repeat(50),
    );
    assert!(reason("gaps.csv --order-by vehicle").contains("50.0% of the records lack its key"));
}

#[test]
fn cells_that_touch_a_pole_keep_to_their_quarter_of_it() {
    let here = Folder::new();
    let rows = [-135, -45, 45, 135].map(|lon| format!("{lon},80\n{lon},-80\n"));
    here.write("polar.csv", "lon,lat\n".to_owned() + &rows.concat());
    here.run("plan polar.csv --strategy hash --grid s2 --resolution 1 --geojson cells.json").ok();
    let cells: Value = serde_json::from_str(&here.read("cells.json")).unwrap();
    // Each is hot, so it follows the territories.
    let cells = &cells["features"].as_array().unwrap()[12..];
    assert_eq!(cells.len(), 8);
    for cell in cells {
        let ring = cell["geometry"]["coordinates"][0].as_array().unwrap();
        let mut lons = Vec::from_iter(ring.iter().map(|corner| corner[0].as_f64().unwrap()));
        lons.sort_by(f64::total_cmp);
        assert_eq!(lons[lons.len() - 1] - lons[0], 90.0, "{cell}");
    }
}
