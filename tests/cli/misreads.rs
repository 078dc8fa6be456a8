//! Inputs that are easy to read wrongly. Most are in `tests/cases`.

use serde_json::{Value, json};

use crate::support::{Folder, Run, json_lines};

fn case(here: &Folder, command: &str, name: &str, flags: &str) -> Run {
    let mut run = here.command(command);
    run.arg(format!("{}/tests/cases/{name}", env!("CARGO_MANIFEST_DIR")))
        .args(flags.split_whitespace());
    crate::support::finish(run, b"")
}

fn column(lines: &str, name: &str) -> Value {
    json_lines(lines).iter().map(|record| record["properties"][name].clone()).collect()
}

/// The values of `v`, in the order of `n`.
fn in_lake(here: &Folder, lake: &str) -> Value {
    let mut rows = json_lines(&here.run(&format!("lake read {lake}")).ok());
    rows.sort_by_key(|row| row["properties"]["n"].as_i64());
    rows.iter().map(|row| row["properties"]["v"].clone()).collect()
}

fn csv(values: &[&str], first: usize) -> String {
    let rows = values.iter().zip(first..).map(|(value, n)| format!("{n};{value};47.5;9.5\n"));
    "n;v;lat;lon\n".to_owned() + &String::from_iter(rows)
}

#[test]
fn values_that_differ_in_the_file_differ_in_the_result() {
    let here = Folder::new();
    let ids = json!([5_221_366_101_706_051_497_i64, 5_221_366_101_706_051_499_i64]);
    assert_eq!(column(&case(&here, "normalize", "long-codes/ids.shp", "").ok(), "id"), ids);
    let tracts =
        case(&here, "normalize", "long-codes/tracts.csv", "").fails(0, "both 1.10 and 1.1").out;
    assert_eq!(column(&tracts, "version"), json!(["1.10", "1.1"]));
    here.write("a.csv", csv(&["1.10", "2.5", "10", "10.00"], 0));
    assert_eq!(column(&here.run("normalize a.csv").ok(), "v"), json!([1.1, 2.5, 10.0, 10.0]));
    assert_eq!(
        column(&case(&here, "normalize", "dos-codepage/town.shp", "").ok(), "name"),
        json!(["Köln"])
    );
    here.write("dos.csv", b"name,lat,lon\nK\x94ln,1,2\n");
    assert_eq!(
        column(&here.run("normalize dos.csv --encoding cp850").ok(), "name"),
        json!(["Köln"])
    );
}

#[test]
fn a_column_is_the_same_in_one_file_in_several_and_over_appends() {
    for (values, expected) in [
        (
            &["3.5", "NA", "N/A", "NULL", "\\N", "NaN", "#DIV/0!"][..],
            json!([3.5, null, null, null, null, null, null]),
        ),
        (&["NA", "7"], json!([null, 7])),
        (&["NA", "DE"], json!(["NA", "DE"])),
        (&["2026-01-05", "NA"], json!(["2026-01-05", null])),
        (&["1 200", "87"], json!([1200, 87])),
        (&["123 456", "5", "1 200"], json!([123_456, 5, 1200])),
        (&["612 345 678", "612 345 679"], json!(["612 345 678", "612 345 679"])),
        (&["1.50", "12.00", "ground"], json!(["1.50", "12.00", "ground"])),
        (&["2.0", "0.0000001", "ground"], json!(["2.0", "0.0000001", "ground"])),
        (&["2", "2.5", "ground", "3.0"], json!(["2", "2.5", "ground", "3.0"])),
    ] {
        let here = Folder::new();
        here.write("all.csv", csv(values, 0));
        here.run("lake write all.csv --to one").ok();
        for (n, value) in values.iter().enumerate() {
            here.write(&format!("part{n}.csv"), csv(&[value], n));
            here.run(&format!("lake write part{n}.csv --to appended --append")).ok();
        }
        here.run("lake write part*.csv --to several").ok();
        for lake in ["one", "several", "appended"] {
            assert_eq!(in_lake(&here, lake), expected, "{lake}");
        }
    }
}

#[test]
fn numbers_whose_spelling_is_lost_become_text_only_when_asked() {
    for first in [["1.50", "2.5"], ["1e-05", "2"], ["NA", "2"], ["TRUE", "FALSE"]] {
        let here = Folder::new();
        here.write("a.csv", csv(&first, 0));
        here.write("b.csv", csv(&["ground"], 2));
        here.run("lake write a.csv --to lake").ok();
        here.run("lake write b.csv --to lake --append").fails(1, "spelled afresh");
        here.run("lake write b.csv --to lake --append --allow-rewrite").ok();
        assert_eq!(in_lake(&here, "lake")[2], "ground");
    }
}

#[test]
fn nan_and_infinity_cost_no_record() {
    let here = Folder::new();
    let point = r#""geometry":{"type":"Point","coordinates":[9,47]}"#;
    let lines = [
        r#"{"n":0,"v":NaN,"note":"NaN \" NaN","lat":47,"lon":9}"#.to_owned(),
        format!(r#"{{"type":"Feature","properties":{{"n":1,"v":-Infinity}},{point}}}"#),
        r#"{"n":2,"v":"N/A","lat":47,"lon":9}"#.to_owned(),
    ];
    here.write("a.jsonl", lines.join("\n"));
    for command in ["key", "normalize"] {
        let out = here.run(&format!("{command} a.jsonl")).fails(0, "null and 1e999").out;
        assert!(
            out.contains(r#""v":null,"note":"NaN \" NaN""#) && out.contains(r#""v":-1e999"#),
            "{out}"
        );
    }
    here.run("lake write a.jsonl --to lake").ok();
    here.write("b.csv", csv(&["inf"], 3));
    here.run("lake write b.csv --to lake --append").ok();
    let out = here.run("lake read lake").ok();
    assert!(out.contains(r#""v":1e999"#) && out.contains(r#""v":-1e999"#), "{out}");
    here.feed("key -", r#"{"type":"Point","coordinates":[NaN,1]}"#).fails(3, "not finite");
}

#[test]
fn a_record_with_no_position_stays_in_a_lake() {
    let here = Folder::new();
    let counts = |run: Run| {
        let report = run.json();
        json!([report["rows"], report["placeless"]])
    };
    assert_eq!(
        counts(case(&here, "lake write", "missing-numbers/coords.csv", "--to a --json")),
        json!([6, 5])
    );
    assert_eq!(
        counts(case(&here, "lake write", "no-position/aircraft.jsonl", "--to b --json")),
        json!([3, 1])
    );
    here.write(
        "later.jsonl",
        r#"{"hex":"aa0004","type":"mode_s","dest_lat":1,"dest_lon":2,"alt_baro":9}"#,
    );
    assert_eq!(counts(here.run("lake write later.jsonl --to b --append --json")), json!([1, 1]));
    let geometries =
        ["", r#","geometry":{}"#, r#","geometry":{"type":"Point","coordinates":[NaN,NaN]}"#];
    here.write(
        "c.json",
        geometries
            .map(|own| format!(r#"{{"type":"Feature","properties":{{"n":1}}{own}}}"#))
            .join("\n"),
    );
    assert_eq!(counts(here.run("lake write c.json --to c --json")), json!([3, 3]));

    // Where no record has one, a flag is missing.
    case(&here, "lake write", "deep-paths/gtfsrt.jsonl", "--to d")
        .fails(1, "no record has a position");
    let flags = "--lon-column vehicle.position.longitude --lat-column vehicle.position.latitude";
    case(&here, "lake write", "deep-paths/gtfsrt.jsonl", &format!("--to d {flags}")).ok();
    case(&here, "lake write", "deep-paths/gtfsrt.jsonl", "--to d --append --again")
        .fails(1, "--lon-column");
}

#[test]
fn a_stray_quote_costs_no_other_row() {
    let here = Folder::new();
    let gbif = case(&here, "normalize", "tsv-quote/gbif-like.tsv", "").ok();
    let places = [
        "\"Old mill\" by the river",
        "12°30'15\" N of camp",
        "\"North slope",
        "plain",
        "gap of 3\"",
        "last",
    ];
    assert_eq!(column(&gbif, "locality"), json!(places));
    assert_eq!(
        column(&case(&here, "normalize", "tsv-quote/sites.tsv", "").ok(), "id"),
        json!([1, 2, 3, 4])
    );

    let (mut random, cells) = (
        fastrand::Rng::with_seed(18),
        ["plain", "\"open", "5\"", "\"a, b\"", "\"two\nlines, or\nthree\""],
    );
    let chosen = Vec::from_iter(
        (0..30_000).map(|_| if random.u8(..4) == 0 { cells[random.usize(..5)] } else { cells[0] }),
    );
    let expected = Vec::from_iter(chosen.iter().map(|cell| {
        cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
    }));
    for (header, row) in [
        ("n\tv\tlat\tlon", "1\t{}\t47\t9\n"),
        ("lat|lon|v", "47|9|{}\r\n"),
        ("v\twkt", "{}\tPOINT (9 47)\n"),
    ] {
        here.write(
            "a.csv",
            format!(
                "{header}\n{}",
                String::from_iter(chosen.iter().map(|cell| row.replace("{}", cell)))
            ),
        );
        assert!(column(&here.run("normalize a.csv").ok(), "v") == json!(expected), "{header}");
    }
}

#[test]
fn a_quoted_cell_may_look_like_a_row() {
    let here = Folder::new();
    let notes = ["Moved from:\n47.1, 9.5, the church\nin May", "Was:\n47.1,9.5,here"];
    here.write(
        "a.csv",
        format!(
            "lat,lon,v\n1,2,\"{}\"\n3,4,\"{}\"\n5,6,\"open\n7,8,a\n7,8,5\"\n",
            notes[0], notes[1]
        ),
    );
    assert_eq!(
        column(&here.run("normalize a.csv").ok(), "v"),
        json!([notes[0], notes[1], "\"open", "a", "5\""])
    );
}

#[test]
fn twins_in_two_files_are_never_made_one_unasked() {
    let here = Folder::new();
    for (name, value, n) in [("a", "1.10", 0), ("b", "1.1", 1), ("c", "2.5", 2)] {
        here.write(&format!("{name}.csv"), csv(&[value], n));
    }
    here.run("lake write a.csv b.csv --to one").fails(0, "both 1.10 and 1.1");
    here.run("lake write a.csv --to two").ok();
    here.run("lake write b.csv --to two --append").fails(1, "--type v=VARCHAR");
    here.run("lake write b.csv --to two --append --type v=VARCHAR").ok();
    assert_eq!(
        [in_lake(&here, "one"), in_lake(&here, "two")],
        [(); 2].map(|()| json!(["1.10", "1.1"]))
    );
    here.run("lake write a.csv --to three").ok();
    here.run("lake write c.csv --to three --append").ok();
    assert_eq!(in_lake(&here, "three"), json!([1.1, 2.5]));
}

#[test]
fn a_member_may_have_the_name_of_the_geometry() {
    let here = Folder::new();
    here.write("a.json", r#"{"type":"Point","coordinates":[9,47],"Geometry":"rough"}"#);
    here.run("lake write a.json --to lake").ok();
    let row = here.run("lake read lake").json();
    assert_eq!(
        (&row["properties"], &row["geometry"]["type"]),
        (&json!({ "feature_Geometry": "rough" }), &json!("Point"))
    );
}

#[test]
fn a_hole_is_kept_however_its_rings_are_wound() {
    let here = Folder::new();
    for name in ["wound-rings/flipped.shp", "wound-rings/allccw.shp"] {
        let shape = &case(&here, "normalize", name, "").json()["geometry"];
        assert_eq!(
            (&shape["type"], &shape["coordinates"][1][0]),
            (&json!("Polygon"), &json!([2.0, 2.0]))
        );
    }
}

#[test]
fn a_choice_among_columns_is_the_users() {
    let here = Folder::new();
    let parks = "shape-and-centre/parks.csv";
    case(&here, "normalize", parks, "").fails(1, r#"shapes in "WKT_LNG_LAT" and "WKT_LAT_LNG""#);
    assert_eq!(
        case(&here, "normalize", parks, "--geometry-column WKT_LNG_LAT").json()["geometry"]["type"],
        "Polygon"
    );
    assert_eq!(
        case(&here, "normalize", parks, "--lon-column LNG --lat-column LAT").json()["geometry"]["type"],
        "Point"
    );
    case(&here, "normalize", "wrong-cause/portal.csv", "")
        .fails(1, r#"among "Geo Point", "Geo Shape", "nom""#);
    case(&here, "normalize", "wrong-cause/ais.csv", "").fails(3, "AIS sends");
    here.feed("key - --input-format csv", "dest_lat,dest_lon\n1,2\n")
        .fails(1, "may be of another place");
    for (line, cause) in [
        (r#"{"id":1,"dest_lat":1,"dest_lon":2}"#, "may be of another place"),
        (r#"{"gate_lat":1,"gate_lon":2,"position":{"lat":3,"lon":4}}"#, "could say where"),
        (r#"{"position":null,"stop":{"lat":3,"lon":4}}"#, "the geometry is null"),
        (r#"{"geom":"POINT (1 2)","way":"LINESTRING (0 0,1 1)"}"#, r#"shapes in "way""#),
        (r#"{"lat":1,"lon":2,"outline":"POLYGON ((0 0,1 0,1 1,0 0))"}"#, r#"shapes in "outline""#),
        (
            r#"{"lat":1,"lon":2,"way":{"type":"LineString","coordinates":[[0,0],[1,1]]}}"#,
            r#"shapes in "way""#,
        ),
    ] {
        here.feed("key -", line).fails(3, cause);
    }
}

#[test]
fn a_pair_in_one_cell_needs_its_order() {
    let here = Folder::new();
    let racks = "pair-in-a-cell/racks.csv";
    case(&here, "normalize", racks, "--geometry-column point").fails(1, "--pair-order lat-lon");
    let found =
        case(&here, "normalize", racks, "--geometry-column point --pair-order lat-lon").json();
    assert_eq!(found["geometry"]["coordinates"], json!([-122.43, 37.79]));
    let lines = "{\"at\":[9.5,47]}\n{\"at\":\"9,5; 47\"}\n{\"at\":\"1 Main St\\n(9.5, 47)\"}\n";
    here.feed("produce - --to topic --geometry-column at --pair-order lon-lat", lines).ok();
    let points = json_lines(&here.run("normalize topic").ok());
    assert!(
        points.len() == 3
            && points.iter().all(|one| one["geometry"]["coordinates"] == json!([9.5, 47.0]))
    );
}

#[test]
fn a_scan_leaves_out_queries_on_other_paths() {
    let here = Folder::new();
    case(&here, "lake write --to places", "other-tables/places.csv", "").ok();
    let scan = case(&here, "lake scan places", "other-tables/log.sql", "--json --no-fit").json();
    assert_eq!((&scan["queries"], &scan["other_tables"]), (&json!(1), &json!(2)));
    assert_eq!(scan["estimates"][0]["line"], 1);
}
