use serde_json::{Value, json};

use crate::support::{Folder, json_lines};

const CLEAN: &str =
    "name,zip,lat,lon,height\nZürich,08001,47.37,8.54,408.5\n\"Vaduz, FL\",9490,47.14,-9.52,455\n";

fn read(here: &Folder, name: &str, text: impl AsRef<[u8]>, flags: &str) -> crate::support::Run {
    here.write(name, text);
    here.run(&format!("normalize {name} {flags}"))
}

fn coordinates(text: &str) -> Vec<Value> {
    json_lines(text)
        .iter()
        .map(|record| record.get("geometry").unwrap_or(record)["coordinates"].clone())
        .collect()
}

#[test]
fn a_csv_as_spreadsheets_save_it_reads_as_a_clean_one() {
    let here = Folder::new();
    let clean = read(&here, "a.csv", CLEAN, "").ok();
    assert_eq!(
        json_lines(&clean)[1],
        json!({
            "type": "Feature",
            "properties": { "name": "Vaduz, FL", "zip": "9490", "lat": 47.14, "lon": -9.52, "height": 455.0 },
            "geometry": { "type": "Point", "coordinates": [-9.52, 47.14] },
        })
    );
    let european =
        "name;zip;lat;lon;height\nZürich;08001;47,37;8,54;408,5\nVaduz, FL;9490;47,14;−9,52;455\n";
    for saved in [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace('\n', ",,\n,,,,,,\n\n"),
        format!("Stations, by \"longitude\n\nas of 2026,,,,\n{CLEAN}"),
        CLEAN.replacen("\n\"", "\nname,zip,lat,lon,height\n\"", 1),
        european.to_owned(),
        format!("sep=;\n{european}"),
        european.replace(';', "\t"),
        european.replace(';', " | "),
        "\"name\",\"zip\",\"lat\",\"lon\",\"height\"\nZürich,08001,\"47,37\",\"8,54\",\"408,5\"\n\"Vaduz, FL\",9490,\"47,14\",\"-9,52\",455".to_owned(),
    ] {
        assert_eq!(read(&here, "b.CSV", &saved, "").ok(), clean, "{saved}");
    }
    let utf16 =
        Vec::from_iter(format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(read(&here, "c.tsv", utf16, "").ok(), clean);
    let latin1 = Vec::from_iter(CLEAN.chars().map(|c| c as u8));
    read(&here, "d.csv", &latin1, "")
        .fails(3, "d.csv: line 2: the text is not UTF-8: give --encoding");
    assert_eq!(read(&here, "d.csv", &latin1, "--encoding latin1").ok(), clean);

    here.feed("normalize -", CLEAN).fails(1, "give --input-format csv");
    assert_eq!(here.feed("normalize - --input-format csv", CLEAN).ok(), clean);
    assert_eq!(here.shell("gzip a.csv && $0 normalize a.csv.gz").ok(), clean);
    here.shell("head -c 60 a.csv.gz > cut.csv.gz; $0 normalize cut.csv.gz")
        .fails(1, "cut.csv.gz: it is cut short");
    assert_eq!(here.shell("gzip -c towns | $0 key -").ok(), here.run("key towns").ok());
}

#[test]
fn the_columns_of_a_geometry_are_found_or_named() {
    let here = Folder::new();
    for text in [
        "LATITUDE,Longitude\n2,1",
        "X,Y\n1,2",
        "stop_lat,stop_lon,x,y\n2,1,9,9",
        "Lat (deg),Long (deg)\n2,1",
        "id,WKT\n7,POINT (1 2)",
        "geom\n0101000000000000000000F03F0000000000000040",
        "the_geom,lat,lon\nSRID=4326;point(1 2),9,9",
    ] {
        assert_eq!(
            coordinates(&read(&here, "a.csv", format!("{text}\n"), "").ok()),
            [json!([1.0, 2.0])],
            "{text}"
        );
    }
    let trip = "from_lat,from_lon,to_lat,to_lon\n1,2,3,4\n";
    read(&here, "a.csv", trip, "").fails(1, "both \"from_lon\" with \"from_lat\" and \"to_lon\"");
    assert_eq!(
        coordinates(&here.run("normalize a.csv --lon-column TO_LON --lat-column to_lat").ok()),
        [json!([4.0, 3.0])]
    );
    read(&here, "a.csv", "a;b\n1;2\n", "").fails(1, "among \"a\", \"b\": name them");
    read(&here, "a.csv", "", "").fails(1, "a.csv: it is empty");
}

#[test]
fn a_number_is_made_only_where_it_gives_its_text_back() {
    let here = Folder::new();
    let text = "lat,lon,code,big,sum,phone,flag,tiny,Code\n1.5,2.5,12E3,9007199254740993,\"1,234\",+41,TRUE,1e-05,\n";
    let run = read(&here, "a.csv", text, "").fails(0, "column \"sum\" stays text");
    assert_eq!(
        json_lines(&run.out)[0]["properties"],
        json!({
            "lat": 1.5, "lon": 2.5, "code": "12E3", "big": 9_007_199_254_740_993_i64, "sum": "1,234", "phone": "+41",
            "flag": true, "tiny": 0.00001, "Code_2": null,
        })
    );
}

#[test]
fn marks_between_thousands_are_read_only_where_they_are_certain() {
    let here = Folder::new();
    for (x, sum) in [
        ("2'600'000", "1'234.5"),
        ("2.600.000,0", "1.234,5"),
        ("2,600,000.0", "1,234.5"),
        ("2 600 000,0", "1 234,5"),
    ] {
        let out = read(
            &here,
            "a.csv",
            format!("x;y;sum;host\n{x};1200000;{sum};192.168.100.200\n"),
            "--crs 2056",
        )
        .ok();
        let expected = json!({ "x": 2.6e6, "y": 1.2e6, "sum": 1234.5, "host": "192.168.100.200" });
        assert_eq!(json_lines(&out)[0]["properties"], expected);
    }
    read(&here, "a.csv", "x;y\n530,268;179,640\n", "--crs 27700")
        .fails(1, "may be decimal, or mark thousands");
}

#[test]
fn a_bad_row_keeps_its_line_and_bytes_and_stops_nothing() {
    let here = Folder::new();
    let rows = ["a,47,1,9,5", "b,47°8'N,9", "c,,", "d,95,9", "\"e\ne\",47,9", "\"f,47"];
    here.write("a.csv", format!("title\r\nname,lat,lon\r\n{}", rows.join("\r\n")) + "\ng,47,9");
    for (command, rejected) in
        [("normalize a.csv", vec![3, 4, 5, 6, 9]), ("lake write a.csv --to lake", vec![3, 4, 9])]
    {
        here.run(&format!("{command} --rejects bad"))
            .fails(3, "line 3: the row has 5 cells, and the header 3");
        let kept = json_lines(&here.read("bad"));
        assert_eq!(Vec::from_iter(kept.iter().map(|one| one["line"].as_u64().unwrap())), rejected);
        assert!(kept[0]["record"] == rows[0] && kept[kept.len() - 1]["record"] == rows[5]);
    }
    assert_eq!(here.run("lake check lake --json").json()["rows"], 4);
}

#[test]
fn plain_json_is_read_in_a_file_and_in_a_topic() {
    let here = Folder::new();
    let lines = "{\"id\":\"007\",\"Lat\":47.1,\"lng\":\"9.5\"}\n{\"gps\":{\"lat\":2,\"lon\":1}}\n{\"wkt\":\"POINT(3 4)\"}\n{\"id\":1}\n";
    let run = read(&here, "a.jsonl", lines, "").fails(3, "line 4: the record lacks the members");
    assert_eq!(coordinates(&run.out), [json!([9.5, 47.1]), json!([1.0, 2.0]), json!([3.0, 4.0])]);
    assert!(
        run.out
            .starts_with(r#"{"type":"Feature","properties":{"id":"007","Lat":47.1,"lng":"9.5"}"#)
    );
    assert_eq!(here.run("chunk a.jsonl").ok(), lines);

    here.feed("produce - --to raw --partitions 1", "").ok();
    here.write("raw/partition-0000.jsonl", lines);
    here.run("produce raw --to keyed --partitions 1").fails(3, "offset 3");
    assert_eq!(here.run("consume keyed").ok(), lines.replace("{\"id\":1}\n", ""));
    assert_eq!(here.run("normalize keyed").ok(), run.out);
}

#[test]
fn a_crs_is_reprojected_or_refused_by_name() {
    let here = Folder::new();
    // From PROJ 9.5.
    let is_big_ben = |text: &str| {
        let point = &coordinates(text)[0];
        (point[0].as_f64().unwrap() + 0.124_627_6).abs() < 1e-5
            && (point[1].as_f64().unwrap() - 51.500_694).abs() < 1e-5
    };
    let point = r#"{"type":"Point","coordinates":[530268,179640]}"#;
    let collection = |name: &str| {
        let crs = json!({ "type": "name", "properties": { "name": name } });
        format!(
            r#"{{"type":"FeatureCollection","features":[{{"type":"Feature","properties":{{}},"geometry":{point}}}],"crs":{crs}}}"#
        )
    };
    for (name, text, flags) in [
        ("a.csv", "Easting,Northing\n530268,179640\n".to_owned(), "--crs 27700"),
        ("a.csv", "wkt\nSRID=27700;POINT(530268 179640)\n".to_owned(), ""),
        ("a.json", point.to_owned(), "--crs epsg:27700"),
        ("a.json", point.replace('}', r#","crs":"EPSG:27700"}"#), ""),
        ("a.json", collection("urn:ogc:def:crs:EPSG::27700"), ""),
    ] {
        assert!(is_big_ben(&read(&here, name, &text, flags).ok()), "{text}");
    }
    here.run("lake write a.json --to lake").ok();
    assert!(is_big_ben(&here.run("normalize lake").ok()));
    here.run("key a.json --crs EPSG:2056").fails(3, "declares the CRS EPSG:27700, which conflicts");
    read(&here, "a.json", collection("EPSG:4267"), "").fails(3, "the CRS EPSG:4267 is not one");
    here.run("key a.json --crs EPSG:1").fails(2, "the CRS EPSG:1 is not one");
    read(&here, "a.csv", "x,y\n9e6,9e6\n", "--crs 27700")
        .fails(3, "outside the area where EPSG:27700");
    read(&here, "a.csv", "x,y\n9.5,47.1\n", "--crs 3857").fails(0, "looks like degrees");
}

#[test]
fn what_could_give_a_row_the_wrong_geometry_is_not_guessed() {
    let here = Folder::new();
    for (text, flags, status, cause) in [
        ("Longitude (°W),Latitude (°N)\n122.4,37.8\n", "", 1, "a direction or unit"),
        ("easting (km),northing (km)\n530,179\n", "--crs 27700", 1, "a direction or unit"),
        ("x [ft],y [ft]\n984250,200000\n", "--crs 2263", 0, ""),
        ("lon_err,lat_err\n0.1,0.2\n", "", 1, "no geometry column"),
        ("id,lon,lat\n1,8,47\nid,lat,lon\n2,47,8\n", "", 1, "line 3 is a second header"),
        ("lon,lat\n8,47\n", "--lon-column lon --lat-column lon", 1, "one column"),
        (
            "lon\tlat\tnote\n8\t47\t\"big\n9\t48\tpipe 5\"\n",
            "",
            0,
            "line 2 has a quote that is not closed",
        ),
        ("x,y\n2691000,1302000\n", "--crs 2056", 0, ""),
        ("x,y\n530268,179640\n", "--crs 7405", 0, ""),
    ] {
        read(&here, "a.csv", text, flags).fails(status, cause);
    }
    assert!(
        read(&here, "a.tsv", "lon\tlat\tname\n8\t47\t\"Joe\" bar\n", "")
            .ok()
            .contains(r#""\"Joe\" bar""#)
    );
    let sensor = "{\"x\":0.1,\"y\":9.8,\"gps\":{\"lat\":47,\"lon\":8}}\n{\"x\":0.1,\"y\":9.8}\n";
    assert_eq!(
        coordinates(&read(&here, "a.json", sensor, "").fails(3, "line 2").out),
        [json!([8.0, 47.0])]
    );
    let untyped =
        read(&here, "a.json", r#"{"geometry":{"type":"Point","coordinates":[8,47]}}"#, "").json();
    assert_eq!(untyped["type"], "Feature");
}

#[test]
fn a_path_reaches_the_same_values_in_json_and_in_parquet() {
    let here = Folder::new();
    here.write(
        "bus.jsonl",
        r#"{"lon":0,"lat":0,"bus":{"position":{"longitude":-71.1,"latitude":42.3}}}"#,
    );
    here.run("lake write bus.jsonl --to lake").ok();
    let flags = "--lon-column bus.position.longitude --lat-column bus.position.latitude";
    for input in ["bus.jsonl", "lake"] {
        let run = here.run(&format!("normalize {input} {flags}"));
        assert!(!run.err.contains("comes from"), "{}", run.err);
        assert_eq!(coordinates(&run.ok()), [json!([-71.1, 42.3])]);
    }
}

#[test]
fn a_path_names_an_area() {
    let here = Folder::new();
    let square =
        json!({ "type": "Polygon", "coordinates": [[[0, 0], [2, 0], [2, 2], [0, 2], [0, 0]]] });
    let properties = json!({ "names": { "common": { "en": "Square" } } });
    here.write("areas.json", json!({ "properties": properties, "geometry": square }).to_string());
    let key = |field: &str| {
        here.feed(
            &format!("key - --format tsv --areas areas.json --area-field {field}"),
            r#"{"lon":1,"lat":1}"#,
        )
    };
    assert!(key("names.common.en").ok().starts_with("Square\t"));
    assert!(key("names.common.fr").err.contains("there is no column \"names.common.fr\""));
}

#[test]
fn the_chosen_columns_are_said_once() {
    let here = Folder::new();
    here.write("a.csv", CLEAN);
    let note = "In a.csv, the geometry comes from \"lon\" with \"lat\".";
    for command in ["key a.csv", "lake write a.csv --to lake"] {
        assert_eq!(here.run(command).err.matches(note).count(), 1, "{command}");
    }
    assert!(!here.run("key a.csv --lon-column lon --lat-column lat").err.contains("comes from"));
}
