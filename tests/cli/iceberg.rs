//! Iceberg tables on disk. `tests/engines` reads them in other engines.

use crate::support::Folder;

fn with_table() -> Folder {
    let here = Folder::new();
    here.write("a.csv", "id,who,lon,lat\n1,ann,1,1\n2,zebedee,2,2\n3,ann,3,3\n");
    here.run("lake write a.csv --to table --table-format iceberg --by who").ok();
    here
}

fn count(here: &Folder, table: &str) -> usize {
    here.run(&format!("lake read {table}")).ok().lines().count()
}

#[test]
fn a_deleted_row_is_erased_once_its_snapshots_expire() {
    let here = with_table();
    here.run("lake delete table --where id=2").ok();
    here.run("lake delete table --where id=3").ok();
    let traces = || here.shell("find table | grep zebedee; grep -rl zebedee table; true").ok();
    assert_eq!(here.run("lake expire table --json").json()["snapshots"], 0);
    assert_eq!(
        here.run("lake expire table --older-than 0s --dry-run --json").json()["snapshots"],
        2
    );
    assert_ne!(traces(), "");
    here.run("lake expire table --older-than 0s").ok();
    assert_eq!((traces(), count(&here, "table")), (String::new(), 1));
    assert_eq!(here.run("lake write a.csv --to table --append --json").json()["rows"], 0);
}

#[test]
fn a_copy_is_read_and_never_changes_the_files_of_its_original() {
    let here = with_table();
    here.shell("cp -r table copy").ok();
    for command in ["delete copy --where id=1", "expire copy", "write a.csv --to copy --overwrite"]
    {
        here.run(&format!("lake {command}")).fails(1, "was moved or copied");
    }
    assert!(here.run("lake check copy").out.contains("was moved or copied"));
    here.shell("rm -r table").ok();
    here.run("lake write copy --to table --table-format iceberg").ok();
    assert_eq!(count(&here, "table"), 3);
}

#[test]
fn a_commit_stands_whatever_became_of_the_hint() {
    let here = with_table();
    // As a file that another writer removes while the folder is listed.
    here.shell("ln -s gone table/metadata/version-hint.temp").ok();
    for (hint, rows) in [("1", 6), ("1", 9), ("", 12), ("99", 15)] {
        here.write("table/metadata/version-hint.text", hint);
        here.run("lake write a.csv --to table --append --again").ok();
        assert_eq!(count(&here, "table"), rows);
        assert_eq!(here.read("table/metadata/version-hint.text"), (rows / 3).to_string());
    }
}

#[test]
fn a_lake_keeps_its_format_and_version() {
    let here = with_table();
    here.run("lake write a.csv --to hive").ok();
    here.write("dotted.json", r#"{"who":"a","lon":1,"lat":1,"u":{"id":1},"u.id":2}"#);
    here.write("kept.csv", "_pos,lon,lat\n1,1,1\n");
    for (command, status, reason) in [
        ("write a.csv --to table", 1, "already a lake"),
        ("write a.csv --to table --overwrite --table-format hive", 1, "is an Iceberg table"),
        ("write a.csv --to table --overwrite --iceberg-version 3", 1, "keeps its Iceberg version"),
        ("write a.csv --to hive --overwrite --table-format iceberg", 1, "is a Hive lake"),
        ("write table --to table --append", 1, "would double its rows"),
        ("write a.csv --to new --iceberg-version 1", 2, "is 2 or 3"),
        ("write a.csv --to new --table-format iceberg --geoparquet 2.0", 2, "--iceberg-version 3"),
        ("write dotted.json --to table --append", 1, "cannot tell \"u.id\""),
        (
            "write a.csv --to new --table-format iceberg --type who=TIMESTAMP_NS",
            2,
            "have microseconds",
        ),
        ("write kept.csv --to new --table-format iceberg", 1, "keeps the name"),
        ("write a.csv --to a.b --catalog 127.0.0.1:1", 2, "https://"),
        ("expire hive", 1, "keeps no old snapshots"),
        ("info a.b --catalog http://me:secret@127.0.0.1:1", 2, "credentials go in the environment"),
    ] {
        here.run(&format!("lake {command}")).fails(status, reason);
    }
    assert!(!here.path("new").exists());
}

#[test]
fn a_table_by_areas_takes_appends() {
    let here = with_table();
    here.write("areas.csv", "name,wkt\nnear,\"POLYGON((0 0,2.5 0,2.5 9,0 9,0 0))\"\n");
    here.run("lake write table --to table --overwrite --areas areas.csv --area-field name").ok();
    here.run("lake write a.csv --to table --append --again").ok();
    here.run("lake compact table").ok();
    assert_eq!(count(&here, "table --where name='near'"), 4);
}

#[test]
fn a_table_of_version_1_opens_whole() {
    let here = Folder::new();
    here.shell(&format!("cp -r '{}/tests/fixtures/iceberg-v1' table", env!("CARGO_MANIFEST_DIR")))
        .ok();
    let info = here.run("lake info table --json").json();
    assert_eq!(
        (&info["layout"]["by_keys"][0], &info["sources"]["batches"][0]),
        (&"day(seen)".into(), &"b1".into())
    );
    assert_eq!((count(&here, "table"), count(&here, "table --bbox 9,47,10,48")), (3, 2));
}

#[test]
fn a_table_that_is_restored_from_an_earlier_version_takes_the_later_inputs_again() {
    let here = with_table();
    here.write("b.csv", "id,who,lon,lat\n4,bo,4,4\n");
    here.run("lake write b.csv --to table --append").ok();
    here.run("lake write table --to table --overwrite --by id").ok();
    here.run("lake write table/metadata/v1.metadata.json --to table --overwrite").ok();
    here.run("lake write a.csv b.csv --to table --append").ok();
    assert_eq!(count(&here, "table"), 4);
    let info = here.run("lake info table --json").json();
    assert_eq!(
        (&info["layout"]["column"], info["sources"]["files"].as_array().unwrap().len()),
        (&"who".into(), 2)
    );
}

#[test]
fn an_emptied_lake_has_no_problem_and_meets_no_window() {
    let here = with_table();
    here.run("lake write a.csv --to hive --by who").ok();
    for lake in ["table", "hive"] {
        here.run(&format!("lake delete {lake} --where id>0")).ok();
        here.run(&format!("lake check {lake} --report {lake}.html")).ok();
        assert_eq!(here.run(&format!("lake where {lake} --bbox 0,0,9,9")).ok(), "FALSE\n");
        here.run(&format!("lake read {lake} -o {lake}.parquet")).ok();
        here.run(&format!("lake write {lake} --to copy")).fails(1, "has no rows");
    }
}

#[test]
fn a_compaction_takes_off_the_files_that_are_gone() {
    let here = with_table();
    here.run("lake write a.csv --to table --append --again").ok();
    here.shell("rm -r table/data/*zebedee* table/data/*ann*/part-0000*").ok();
    here.run("lake read table").fails(1, "`geoshard lake compact` takes it off");
    here.run("lake compact table").ok();
    here.run("lake check table").ok();
    assert_eq!(count(&here, "table"), 2);
}

#[test]
fn a_lake_whose_rows_are_replaced_feeds_only_an_upsert() {
    for format in ["hive", "iceberg"] {
        let here = Folder::new();
        for (day, state) in ["open", "shut", "open"].into_iter().enumerate() {
            here.write("day.csv", format!("id,state,lon,lat\n1,{state},9,47\n"));
            here.run(&format!(
                "lake write day.csv --to a --table-format {format} --append --upsert-by id"
            ))
            .ok();
            here.run("lake write a --to b --append --upsert-by id").ok();
            assert_eq!(count(&here, &format!("b --where state='{state}'")), 1);
            let plain = here.run("lake write a --to c --append");
            assert_eq!(plain.err.contains("has replaced rows"), day == 1, "{plain:?}");
            assert_eq!((count(&here, "b"), count(&here, "c")), (1, 1));
        }
    }
}

#[test]
fn a_field_named_geometry_gives_way_to_the_lakes() {
    let here = with_table();
    here.write(
        "b.jsonl",
        r#"{"id":4,"who":"bo","lon":4,"lat":4,"geometry":"LINESTRING(0 0,1 1)"}"#,
    );
    here.run("lake write b.jsonl --to table --append --lon-column lon --lat-column lat").ok();
    let row = here.run("lake read table --bbox 3.5,3.5,5,5").json();
    assert_eq!(row["properties"]["geometry_field"], "LINESTRING(0 0,1 1)");
}
