use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Folder, SAN_FRANCISCO, eventually, json_lines};

fn rows(here: &Folder) -> u64 {
    here.run("lake check lake --json").json()["rows"].as_u64().unwrap()
}

fn names(here: &Folder) -> Vec<String> {
    let mut names: Vec<_> = std::fs::read_dir(here.path(""))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// Each record's key and Feature, in any order.
fn keyed(here: &Folder, input: &str) -> Vec<String> {
    let mut lines: Vec<_> = json_lines(&here.run(&format!("key {input}")).ok())
        .iter()
        .map(|line| format!("{} {}", line["key"], line["value"]))
        .collect();
    lines.sort();
    lines
}

#[test]
fn a_lake_is_an_input_like_any_other_also_for_itself() {
    let here = Folder::new();
    here.run("lake write towns --to lake --by country_code --max-rows 500").ok();
    assert!(keyed(&here, "lake") == keyed(&here, "towns"));
    here.run("lake write lake --to lake").fails(1, "--overwrite");
    here.run("lake write lake --to lake/ --overwrite --resolution 0").ok();
    assert!(keyed(&here, "lake") == keyed(&here, "towns"));
    assert_eq!(here.run("produce lake --to topic --balance --json").json()["produced"], 18_000);
    assert_eq!(names(&here), ["lake", "topic", "towns"]);
}

#[test]
fn geojson_values_keep_their_types_and_bad_lines_are_kept_aside() {
    let here = Folder::new();
    let properties = [
        json!({"id": 9_007_199_254_740_993u64, "zip": "01", "size": 1, "mixed": 1, "cell": 7, "bbox": "x", "deep": {"a": [1, null]}}),
        json!({"id": 2, "zip": null, "size": 1.5, "mixed": "a", "cell": 8, "bbox": "y", "deep": null}),
    ];
    let lines = properties.each_ref().map(|properties| {
        format!(r#"{{"id":"f","properties":{properties},"geometry":{SAN_FRANCISCO}}}"#)
    });
    let run = here.feed(
        "lake write - --to lake --rejects bad --json",
        format!("{}\n{{oops\n{}\n", lines[0], lines[1]),
    );
    let summary: Value = serde_json::from_str(&run.fails(3, "standard input: line 2").out).unwrap();
    assert_eq!(
        (&summary["keys"], json_lines(&here.read("bad"))[0]["record"].as_str()),
        (&json!(["cell_key"]), Some("{oops"))
    );
    let back = json_lines(&here.run("key lake").ok());
    let expected = json!({"feature_id": "f", "id": 9_007_199_254_740_993u64, "zip": "01", "size": 1.0, "mixed": "1", "cell": 7, "bbox": "x", "deep": {"a": [1, null]}});
    assert_eq!(back[0]["value"]["properties"], expected);
    assert!(
        here.run("lake where lake --bbox -123,37,-122,38")
            .ok()
            .contains("geometry_bbox.xmin <= -122")
    );
}

#[test]
fn areas_give_keys_to_lakes_and_topics_alike() {
    let here = Folder::new();
    let area = |name: &str, west: i32| json!({"properties": {"name": name}, "geometry": {"type": "Polygon", "coordinates": [[[west, 0], [west + 90, 0], [west + 90, 80], [west, 80], [west, 0]]]}});
    here.write("areas", format!("{}\n{}", area("The \"West\"", -180), area("East", 0)));
    let flags = "--areas areas --area-field name";
    assert_eq!(here.feed(&format!("key - {flags}"), SAN_FRANCISCO).json()["key"], "The \"West\"");
    assert_eq!(
        here.run(&format!("lake write towns --to lake {flags} --json")).json()["keys"],
        json!(["name_area_key"])
    );
    here.feed(&format!("produce - --to topic {flags}"), SAN_FRANCISCO).ok();
    here.feed(&format!("produce - --to topic {flags} --snap 1"), SAN_FRANCISCO)
        .fails(1, "it has other areas");
    std::fs::remove_file(here.path("areas")).unwrap();
    here.feed("produce - --to topic", SAN_FRANCISCO).ok();
    let appended = here.feed("lake write - --to lake --append --json", SAN_FRANCISCO).json();
    assert_eq!(appended["partitions"][0]["path"], "name_area_key=v_The__West_");
}

#[test]
fn files_that_geoshard_did_not_write_are_never_deleted() {
    let here = Folder::new();
    here.run("lake write towns --to . --overwrite").fails(1, "never deletes");
    here.feed("lake write - --to lake", SAN_FRANCISCO).ok();
    here.write("lake/cell=all/notes.txt", "mine");
    here.run("lake write towns --to lake --overwrite").ok();
    assert_eq!(here.read("lake/cell=all/notes.txt"), "mine");
    here.write("lake/theirs.parquet", "theirs");
    here.run("lake write towns --to lake --overwrite").fails(1, "theirs.parquet");
    here.run("lake write - --to other").fails(1, "no rows");
    assert_eq!(names(&here), ["lake", "towns"]);
}

#[test]
fn a_kill_at_any_moment_leaves_a_whole_lake_and_an_append_happens_once() {
    let here = Folder::new();
    here.run("lake write towns --to source").ok();
    here.run("lake write towns --to more --max-rows 5000").ok();
    let kill_after = |flags: &str, milliseconds| {
        let mut writer = here.command(&format!("lake write {flags} --to lake")).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(milliseconds));
        writer.kill().unwrap();
        writer.wait().unwrap();
    };
    for milliseconds in [0, 20, 50, 100, 200, 400, 800] {
        here.run("lake write source --to lake --overwrite --resolution 0").ok();
        kill_after("source --overwrite --by country_code", milliseconds);
        assert_eq!(rows(&here), 18_000);
        kill_after("more --append", milliseconds);
        here.run("lake write more --to lake --append").ok();
        assert_eq!(rows(&here), 36_000);
    }
    assert_eq!(names(&here), ["lake", "more", "source", "towns"]);
}

#[test]
fn a_second_writer_is_refused() {
    let here = Folder::new();
    let mut first = here.command("lake write - --to lake").spawn().unwrap();
    eventually(|| here.path(".lake.geoshard-stage/files").exists());
    here.run("lake write towns --to lake").fails(1, "another process");
    first.kill().unwrap();
    first.wait().unwrap();
}

#[test]
#[cfg(unix)]
fn a_full_disk_leaves_the_old_lake() {
    let here = Folder::new();
    here.run("lake write towns --to lake").ok();
    for mode in ["--overwrite", "--append --again"] {
        here.shell(&format!("trap '' XFSZ; ulimit -f 100; $0 lake write towns --to lake {mode}"))
            .fails(1, "cannot write in");
        assert_eq!((rows(&here), names(&here).len()), (18_000, 2));
    }
}

#[test]
#[cfg(unix)]
fn thousands_of_partitions_need_few_file_handles() {
    let here = Folder::new();
    let script = "ulimit -n 64; $0 lake write towns --to lake --resolution 3 --memory 16MB && $0 lake write lake --to again --json";
    assert_eq!(here.shell(script).json()["rows"], 18_000);
    assert!(std::fs::read_dir(here.path("lake")).unwrap().count() > 2000);
}

#[test]
fn wrong_flags_are_named() {
    let here = Folder::new();
    here.run("lake write towns --to lake --by nation")
        .fails(2, "the columns are name, country_code");
    here.run("lake write towns --to lake --memory 256").fails(2, "give a unit");
    here.run("lake write towns --to lake --by name --by-cell").fails(2, "cannot be used with");
    here.run("lake where lake --bbox 1,5,2,4").fails(2, "W,S,E,N");
    here.run("lake check lake").fails(1, "no lake at lake");
    assert_eq!(names(&here), ["towns"]);
}

#[test]
fn a_growing_input_is_appended_file_by_file_also_after_a_rewrite() {
    let here = Folder::new();
    let point = |id| format!(r#"{{"id":{id},"geometry":{}}}"#, crate::support::SAN_FRANCISCO);
    (1..=3).for_each(|id| here.write(&format!("day{id}"), point(id)));
    let added = |inputs| {
        here.run(&format!("lake write {inputs} --to lake --append --json")).json()["rows"].take()
    };
    assert_eq!([added("day1"), added("day1 day2")], [1, 1]);
    here.run("lake write lake --to lake --overwrite").ok();
    assert_eq!(added("day1 day2 day3"), 1);
    here.run("lake write lake --to lake --append").fails(1, "double its rows");
    here.feed("lake write - --to lake --append", crate::support::SAN_FRANCISCO)
        .fails(0, "null in its rows: id");
    assert_eq!(here.run("key lake").ok().lines().count(), 4);

    let manifest: serde_json::Value =
        serde_json::from_str(&here.read("lake/_geoshard.json")).unwrap();
    let first = manifest["files"][0]["path"].as_str().unwrap();
    here.run(&format!("key lake --rejects lake/{first}")).fails(2, "would overwrite");
    here.run(&format!("lake write lake/{first} --to k=z/lake"))
        .fails(0, "key \"cell\"")
        .fails(0, "key \"k\"");
}

#[test]
fn each_upkeep_command_has_a_dry_run_and_a_report() {
    let here = Folder::new();
    here.run("lake write towns --to lake --by country_code").ok();
    here.feed(
        "lake write - --to lake --append --input-format csv",
        "name,country_code,geometry\nNeu,CH,POINT (9.5 47.1)\n",
    )
    .ok();
    let before = here.read("lake/_geoshard.json");
    assert!(here.run("lake compact lake --dry-run").ok().contains("Would compact"));
    assert!(
        here.run("lake delete lake --where name='Neu' --dry-run")
            .ok()
            .contains("Would delete 1 row ")
    );
    assert_eq!(
        here.run("lake read lake --where country_code='CH' --dry-run --json").json()["files"],
        2
    );
    assert_eq!(here.read("lake/_geoshard.json"), before);

    let found = json_lines(&here.run("lake read lake --bbox 9.5,47.1,9.5,47.1").ok());
    assert_eq!((found.len(), &found[0]["properties"]["name"]), (1, &json!("Neu")));
    assert_eq!(here.run("lake delete lake --where name='Neu' --json").json()["rows_removed"], 1);
    here.run("lake read lake -o all.parquet").ok();
    assert!(keyed(&here, "all.parquet") == keyed(&here, "towns"));
    here.run("lake read lake -o lake/all.parquet").fails(2, "outside the lake");
    here.run("lake delete lake --where nation='LI'").fails(2, "the columns are");
    here.run("lake compact nowhere").fails(1, "no lake");
    let info = here.run("lake info lake --json").json();
    assert_eq!(
        (&info["rows"], &info["commits"][2]["operation"]),
        (&json!(18_000), &json!("delete"))
    );
    assert!(here.run("lake info lake").ok().contains("geometry      GEOMETRY"));
}

#[test]
fn a_topic_is_appended_from_where_the_lake_left_it() {
    let here = Folder::new();
    let events = |ids: std::ops::Range<i32>, run: i32| {
        String::from_iter(ids.map(|id| {
            format!(
                "{{\"id\":{id},\"run\":{run},\"lon\":{},\"lat\":1}}\n",
                (id * 7 + run * 50) % 180
            )
        }))
    };
    for run in 0..3 {
        here.feed("produce - --to topic", events(0..100, run)).ok();
        assert_eq!(here.run("lake write topic --to lake --append --json").json()["rows"], 100);
    }
    assert_eq!(here.run("lake write topic topic --to lake --append --json").json()["rows"], 0);
    // An id's events lie in several partitions, and the one that was sent last wins.
    here.run("lake write topic --to latest --append --upsert-by id").ok();
    assert_eq!(here.run("lake read latest --where run=2").ok().lines().count(), 100);
}

#[test]
fn an_append_that_would_spoil_the_lake_is_refused_and_the_advice_works() {
    let here = Folder::new();
    let feature = |properties| {
        format!(
            r#"{{"type":"Feature","id":"a","properties":{properties},"geometry":{SAN_FRANCISCO}}}"#
        )
    };
    let cases = [
        (
            "x,y\n530268,179640",
            "--crs EPSG:27700",
            "x,y\n530300,179700",
            "",
            "--crs",
            "--crs EPSG:27700",
            2,
        ),
        (
            "lon,lat,a,b\n1,1,2,2",
            "--lon-column a --lat-column b",
            "lon,lat,a,b\n1,1,3,3",
            "",
            "--lon-column a",
            "--lon-column a --lat-column b",
            2,
        ),
        (
            "at,lon,lat\n2026-01-05 10:00:00,1,1",
            "",
            "at,lon,lat\nsoon,1,1",
            "",
            "--type at=TIMESTAMP",
            "--allow-rewrite",
            2,
        ),
        (
            &feature("{}"),
            "",
            &feature(r#"{"id":7}"#),
            "--upsert-by id",
            "--upsert-by feature_id",
            "--upsert-by feature_id",
            1,
        ),
    ];
    for (number, (first, flags, later, later_flags, advice, mended, rows)) in
        cases.into_iter().enumerate()
    {
        let format = if first.starts_with('{') { "geojson" } else { "csv" };
        let write = |text: &str, flags: &str| {
            here.feed(
                format!("lake write - --to {number} --append --input-format {format} {flags}")
                    .trim(),
                text,
            )
        };
        write(first, flags).ok();
        write(later, later_flags).fails(1, advice);
        write(later, mended).ok();
        assert_eq!(here.run(&format!("lake info {number} --json")).json()["rows"], rows);
    }
}

#[test]
#[cfg(unix)]
fn a_lake_that_cannot_be_exchanged_is_rewritten_in_place() {
    let here = Folder::new();
    here.run("lake write towns --to lake --by country_code").ok();
    let script =
        "cd lake && $0 lake write . --to . --overwrite --by-cell && $0 lake check . --json";
    assert_eq!(here.shell(script).json()["rows"], 18_000);
    assert_eq!(std::fs::read_dir(here.path("lake")).unwrap().count(), 2);
}

#[test]
fn metres_with_no_crs_fail_a_first_write_and_an_append() {
    let here = Folder::new();
    let feet = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/no-prj/feet.shp");
    let write = |rest: &str| here.shell(&format!("$0 lake write '{feet}' {rest}"));
    write("--to lake").fails(1, "--crs");
    write("towns --to lake").fails(1, "feet.shp are not in degrees");
    assert_eq!(names(&here), ["towns"]);
    write("--to lake --crs EPSG:2263").ok();

    let point = r#"{"type":"Point","coordinates":[500000,5200000]}"#;
    here.write("a.geojsonl", format!("{point}\n"));
    here.write("a.csv", "id,lon,lat\n1,500000,5200000\n2,,\n3,,\n");
    here.write("b.csv", "id,geometry\n1,\"LINESTRING (500000 5200000, 500001 5200001)\"\n");
    for (input, to) in [("a.geojsonl", "lake"), ("a.csv", "new"), ("b.csv", "new")] {
        here.run(&format!("lake write {input} --to {to} --append")).fails(1, "--crs");
    }
}

#[test]
fn stray_coordinates_and_longitudes_up_to_360_are_not_taken_for_metres() {
    let here = Folder::new();
    here.write("a.csv", "lon,lat\n9,47\n200,10\n210,10\n-999,-999\n999,999\n,\n,\n");
    here.run("lake write a.csv --to first").ok();
    here.run("lake write first --to lake").ok();
    assert!(!here.run("lake check lake").ok().contains("not degrees"));
}

#[test]
fn a_wrong_crs_on_a_rewrite_loses_no_rows() {
    let here = Folder::new();
    here.run("lake write towns --to lake").ok();
    here.run("lake write lake --to lake --overwrite --crs EPSG:27700").fails(1, "is in degrees");
    here.run("lake write lake --to lake --overwrite --crs EPSG:4277").fails(1, "--max-rejects");
    assert_eq!(rows(&here), 18_000);
}

#[test]
fn advice_becomes_a_lake_that_a_scan_can_gate() {
    let here = Folder::new();
    here.write("log.sql", "SELECT name FROM towns WHERE country_code = 'DE';\nSELECT name FROM towns WHERE lower(country_code) = 'li' OR lower(country_code) = 'at';\n");
    assert_eq!(
        here.run("lake advise log.sql --json").json()["shares"],
        json!({"area": 0.5, "class": 0.0, "spatial": 0.0, "name": 0.0, "date": 0.0})
    );
    assert!(
        here.run("lake advise log.sql --data towns -o layout.json")
            .ok()
            .contains("Best for duckdb: area+cells (country_code)")
    );
    let table = here.feed("lake advise -", "SELECT 1 FROM t WHERE tags.main = 'a'").ok();
    assert!(table.contains("tags.main          100.0%"), "{table}");
    here.run("lake advise log.sql -o log.sql").fails(2, "would overwrite");
    here.run("lake write towns --to lake --layout log.sql").fails(1, "not a layout");
    here.run("lake write towns --to lake --layout layout.json").ok();
    let scan = here.run("lake scan lake log.sql --json --max-bytes 20kB").json();
    assert_eq!((&scan["engine"], &scan["fit"]["fits"]), (&json!("duckdb"), &json!(true)));
    assert_eq!(
        scan["estimates"][1]["rewrite"],
        "SELECT name FROM towns WHERE FALSE OR country_code = 'AT'"
    );
    here.run("lake scan lake log.sql --max-bytes 20kB --engine generic --no-fit")
        .fails(3, "line 2: generic reads");
    here.feed("lake scan lake - --max-bytes 20kB --no-fit", "SELECT * FROM towns")
        .fails(3, "standard input: line 1: duckdb reads");
    here.write(
        "more.sql",
        "SELECT *, filename, x, y FROM read_parquet('lake/**/*.parquet', filename = true)",
    );
    here.run("lake scan lake log.sql more.sql --max-bytes 20kB --no-fit")
        .fails(3, "more.sql: line 1: duckdb reads");
    here.feed("lake advise log.sql -", "SELEKT 1")
        .fails(3, "standard input: line 1: cannot be parsed");
}
