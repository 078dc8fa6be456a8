//! The columns and types that a lake gets from its inputs, and the folders that are no input.

use serde_json::{Value, json};

use crate::support::{Folder, json_lines};

const POINT: &str = r#""geometry":{"type":"Point","coordinates":[10,50]}"#;

/// The properties of a lake's rows, which all lie at one point and so keep their order.
fn rows(folder: &Folder, lake: &str) -> Vec<Value> {
    let features = json_lines(&folder.run(&format!("normalize {lake}")).ok());
    features.into_iter().map(|feature| feature["properties"].clone()).collect()
}

fn column(folder: &Folder, lake: &str, name: &str) -> Value {
    rows(folder, lake).iter().map(|row| row[name].clone()).collect()
}

#[test]
fn a_features_id_stays_apart_from_a_property_in_another_file() {
    let folder = Folder::new();
    folder
        .write("a", format!(r#"{{"type":"Feature","id":"top-a","properties":{{"k":1}},{POINT}}}"#));
    folder.write(
        "b",
        format!(r#"{{"type":"Feature","id":"top-b","properties":{{"id":"own"}},{POINT}}}"#),
    );
    folder.run("lake write a b --to lake").ok();
    let expected = [
        json!({ "feature_id": "top-a", "id": null, "k": 1 }),
        json!({ "feature_id": "top-b", "id": "own", "k": null }),
    ];
    assert_eq!(rows(&folder, "lake"), expected);
}

#[test]
fn files_get_the_types_of_all_their_rows() {
    let folder = Folder::new();
    folder.write("header.csv", "zip,speed,lat,lon\n");
    folder.write("blank.csv", "zip,speed,lat,lon\n10115,,52.5,13.4\n");
    folder.write("full.csv", "ZIP,Speed,lat,lon\n01067,3.5,52.5,13.4\n");
    let run = folder.run("lake write header.csv blank.csv full.csv --to lake");
    assert!(run.err.contains(r#"Column "zip" has several types among the inputs"#), "{run:?}");
    assert_eq!(column(&folder, "lake", "zip"), json!(["10115", "01067"]));
    assert_eq!(column(&folder, "lake", "speed"), json!([null, 3.5]));
}

#[test]
fn a_table_has_timestamps_and_a_record_keeps_its_text() {
    let folder = Folder::new();
    folder.write(
        "a.csv",
        "at,code,lat,lon\n2026-01-05 10:00:00+02:00,89410123456789012345,52.5,13.4\n",
    );
    assert_eq!(column(&folder, "a.csv", "at"), json!(["2026-01-05 10:00:00+02:00"]));
    assert_eq!(column(&folder, "a.csv", "code"), json!(["89410123456789012345"]));
    folder.run("lake write a.csv --to lake").ok();
    assert_eq!(column(&folder, "lake", "at"), json!(["2026-01-05T08:00:00Z"]));
}

#[test]
fn a_type_can_be_chosen() {
    let folder = Folder::new();
    folder.write("a.csv", "version,count,lat,lon\n1.10,300,52.5,13.4\n");
    folder.run("lake write a.csv --to lake --type version=varchar --type count=DOUBLE").ok();
    assert_eq!(
        rows(&folder, "lake"),
        [json!({ "version": "1.10", "count": 300.0, "lat": 52.5, "lon": 13.4 })]
    );
    let write = |choice: &str| folder.run(&format!("lake write a.csv --to other --type {choice}"));
    write("count=TINYINT")
        .fails(1, r#"a.csv: column "count": the value "300" does not fit TINYINT"#);
    write("cuont=INT").fails(1, r#"--type names "cuont", which no input has"#);
    write("count=NUMBER").fails(2, "the types are VARCHAR");
    assert!(!folder.path("other").exists());
    folder.run("key a.csv --type count=INT").fails(2, "--type");
}

#[test]
fn only_columns_with_a_layouts_values_are_left_out() {
    let folder = Folder::new();
    let file = |xmin: f64, cell: &str, key: &str| {
        let bbox = format!("{{'xmin': {xmin}, 'ymin': 52.5, 'xmax': 13.400001, 'ymax': 52.5}}");
        format!("city,bbox,cell,city_key,lat,lon\nSão Paulo,\"{bbox}\",{cell},{key},52.5,13.4\n")
    };
    folder.write("ours.csv", file(13.4, "all", "v_S_o_Paulo"));
    folder.write("theirs.csv", file(13.0, "B7", "SP"));
    let names = |input: &str| {
        folder.run(&format!("lake write {input}.csv --to {input}")).ok();
        let mut names =
            Vec::from_iter(rows(&folder, input)[0].as_object().unwrap().keys().cloned());
        names.sort();
        names.join(" ")
    };
    assert_eq!(names("ours"), "city lat lon");
    assert_eq!(names("theirs"), "bbox cell city city_key lat lon");
}

#[test]
fn other_table_formats_are_refused_by_name() {
    for (log, format) in [
        ("_delta_log/00000000000000000000.json", "a Delta table"),
        ("metadata/v1.metadata.json", "an Iceberg table"),
        (".hoodie/hoodie.properties", "a Hudi table"),
        ("_spark_metadata/0", "the folder of a Spark streaming sink"),
    ] {
        let folder = Folder::new();
        folder.run("lake write towns --to all/table/day=1").ok();
        let log = folder.path(&format!("all/table/{log}"));
        std::fs::create_dir_all(log.parent().unwrap()).unwrap();
        std::fs::write(log, "{}").unwrap();
        for command in
            ["lake write all --to lake", "key all/table", "lake write all/table/day=1 --to lake"]
        {
            let is_opened = command.starts_with("key") && format.contains("Iceberg");
            let reason = if is_opened {
                "its Iceberg metadata".into()
            } else {
                format!("all/table is {format}")
            };
            folder.run(command).fails(1, &reason);
        }
    }
}
