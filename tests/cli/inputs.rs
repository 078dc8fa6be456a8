//! Directories, globs and wrappers, and what is not read at all.

use serde_json::{Value, json};

use crate::support::{Folder, json_lines};

fn ids(lines: &str) -> Value {
    json_lines(lines).iter().map(|record| record["properties"]["id"].clone()).collect()
}

#[test]
fn a_growing_directory_of_text_gives_each_row_once() {
    let here = Folder::new();
    here.shell("mkdir -p in/day=1 in/day=2").ok();
    here.write("in/day=1/a.csv", "id,lat,lon\n1,47,9\n");
    here.write("in/day=2/b.jsonl", "{\"id\":2,\"lat\":47,\"lon\":9}\n?\n");
    here.write("in/README.md", "Notes");
    here.write("in/_SUCCESS", "");
    here.write("in/metadata.json", r#"{"title":"Stops"}"#);
    let run = here
        .run("normalize in")
        .fails(3, "in/day=2/b.jsonl: line 2")
        .fails(3, "not read: 2, such as README.md");
    assert_eq!(ids(&run.out), json!([1, 2]));
    for input in ["in/*/*.csv", "./in/**/?.csv", "i*/day=1", "in --input-format csv"] {
        assert_eq!(ids(&here.run(&format!("normalize {input}")).ok()), json!([1]), "{input}");
    }
    here.run("normalize in/*.gpkg").fails(1, "no file matches it");
    here.run("normalize in --rejects in/bad.jsonl").fails(2, "would be read as part of in");

    // The lake lies in its own input.
    here.write("in/day=2/b.jsonl", "{\"id\":2,\"lat\":47,\"lon\":9}\n");
    let append = || here.run("lake write in --to in/lake --append --json").json()["rows"].clone();
    assert_eq!([append(), append()], [2, 0]);
    here.shell("printf 'id,lat,lon\\n3,47,9\\n' | gzip > in/day=2/c.csv.gz").ok();
    assert_eq!(append(), 1);
    assert_eq!(here.run("lake write in/day=2 --to in/lake --append --json").json()["rows"], 0);
    assert_eq!(json_lines(&here.run("lake read in/lake --where day=2").ok()).len(), 2);
}

#[test]
fn records_inside_a_wrapper_are_found_or_named() {
    let here = Folder::new();
    let station = |id: u8| json!({ "id": id, "lat": 47, "lon": 9 });
    let feed = json!({ "ttl": 5, "data": { "tags": [{ "id": 0 }], "stations": [{ "id": 1 }, station(2), station(3)] } });
    here.write("a.json", format!("{feed:#}"));
    let run = here
        .run("normalize a.json")
        .fails(3, "come from \"data.stations\"")
        .fails(3, "line 4, feature 1: the record lacks");
    assert_eq!(ids(&run.out), json!([2, 3]));
    assert_eq!(here.run("lake write a.json --to a --json").json()["rows"], 3);

    here.write("none.json", r#"{"ttl":5,"data":{"stations":[]}}"#);
    assert_eq!(here.run("lake write none.json --to a --append --json").json()["rows"], 0);
    let answer = json!({ "query": station(0), "results": [station(1)] }).to_string();
    here.feed("key -", answer).fails(1, "name the array with --records-path");

    // Among other records, such an object may be a vehicle with a route.
    let polls = format!("{feed}\n{feed}\n");
    here.feed("normalize -", &polls).fails(3, "--records-path");
    assert_eq!(
        ids(&here.feed("normalize - --records-path data.stations", &polls).out),
        json!([2, 3, 2, 3])
    );
    here.feed("normalize - --records-path data.bikes", &polls)
        .fails(3, "lacks the array \"data.bikes\"");

    here.write("b.json", json!({ "bikes": [station(1)], "docks": [station(2)] }).to_string());
    here.run("key b.json").fails(1, "choose one with --records-path: \"bikes\", \"docks\"");
    for path in ["bikes", "docks"] {
        assert_eq!(
            here.run(&format!("lake write b.json --to b --append --json --records-path {path}"))
                .json()["rows"],
            1
        );
    }
    let point = json!({ "type": "Point", "coordinates": [530_268, 179_640] });
    let nested = json!({ "result": { "crs": "EPSG:27700", "features": [{ "type": "Feature", "geometry": point }] } });
    let found = here.feed("normalize -", nested.to_string()).json();
    assert!((found["geometry"]["coordinates"][1].as_f64().unwrap() - 51.5007).abs() < 1e-3);
}

#[test]
fn another_format_gets_one_error_that_names_it() {
    let here = Folder::new();
    let kml = "<?xml version=\"1.0\"?>\n<kml xmlns=\"k\">\n<Placemark/>\n</kml>\n";
    here.shell("mkdir a.gdb && echo 1 > a.gdb/a00000001.gdbtable").ok();
    here.run("key a.gdb").fails(1, "File Geodatabase");
    for (name, bytes, cause) in [
        ("a.xlsx", &b"PK\x03\x04"[..], "save the sheet as CSV"),
        ("a.kml", kml.as_bytes(), "it is KML"),
        ("places", kml.as_bytes(), "it is KML"),
        ("a.csv", b"<!DOCTYPE html>\n<html>\n", "it is a web page"),
        ("track", b"<gpx version=\"1.1\">\n<trk/>\n", "it is GPX"),
        ("a.osm", b"<?xml version='1.0'?>\n<osm version='0.6'>\n", "osmium cat"),
        ("a.csv.bz2", b"BZh91AY&SY", "bzip2"),
        ("b.csv", b"BZh91AY&SY\xff\xfe", "bzip2"),
        ("a.json", b"{\"type\":\"Topology\",\"objects\":{}}", "TopoJSON"),
        ("a.dbf", b"\x03", "give the .shp file"),
        ("a.zip", b"PK\x03\x04 cut", "not a whole zip archive"),
        ("a.gpkg", b"SQLite format 3\0 and no more", "not a whole GeoPackage"),
    ] {
        here.write(name, bytes);
        for command in [format!("key {name}"), format!("lake write {name} --to lake")] {
            assert_eq!(here.run(&command).fails(1, cause).err.lines().count(), 1, "{command}");
        }
    }
    here.feed("key -", kml).fails(1, "it is KML");
}

#[test]
fn an_aws_profile_is_never_passed_over() {
    let here = Folder::new();
    // Should the refusal fail, no request can leave this machine.
    let run = |settings: &str| {
        let loopback = "AWS_ENDPOINT=http://127.0.0.1:9 AWS_METADATA_ENDPOINT=http://127.0.0.1:9";
        here.shell(&format!("env -i HOME=$PWD {loopback} {settings} $0 key s3://bucket/a.csv"))
    };
    run("AWS_PROFILE=work").fails(2, "AWS_PROFILE is set");
    here.shell("mkdir .aws && printf '[default]\\naws_access_key_id = a\\n' > .aws/credentials")
        .ok();
    run("").fails(2, "has a default profile");
}
