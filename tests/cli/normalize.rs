use serde_json::{Value, json};

use crate::support::{Folder, json_lines};

fn changed(flags: &str, kind: &str, coordinates: Value) -> Value {
    let geometry = json!({ "type": kind, "coordinates": coordinates });
    let record =
        json!({ "type": "Feature", "id": 1, "properties": { "a": 1 }, "geometry": geometry });
    let run = Folder::new().feed(&format!("normalize - {flags}"), record.to_string());
    let made = json_lines(&run.fails(0, "changed: standard input: line 1: ").out).remove(0);
    assert!(made["id"] == 1 && made["properties"] == record["properties"]);
    made["geometry"].clone()
}

/// The signed area of each ring, in order of size.
fn areas(geometry: &Value) -> Vec<f64> {
    let wrapped = json!([geometry["coordinates"]]);
    let polygons = if geometry["type"] == "Polygon" { &wrapped } else { &geometry["coordinates"] };
    let polygons: Vec<Vec<Vec<Vec<f64>>>> = serde_json::from_value(polygons.clone()).unwrap();
    let area = |ring: &Vec<Vec<f64>>| {
        ring.windows(2).map(|e| e[0][0] * e[1][1] - e[1][0] * e[0][1]).sum::<f64>() / 2.0
    };
    let mut areas = Vec::from_iter(polygons.iter().flatten().map(area));
    areas.sort_by(f64::total_cmp);
    areas
}

#[test]
fn repair_is_asked_for_and_touches_only_what_is_invalid() {
    let (here, bow_tie) =
        (Folder::new(), json!([[[0, 0, 5], [2, 2, 5], [2, 0, 5], [0, 2, 5], [0, 0, 5]]]));
    let record = json!({ "type": "Polygon", "coordinates": bow_tie }).to_string();
    here.feed("normalize -", &record).fails(3, "--repair would");
    here.feed("normalize - --split-antimeridian", &record).fails(3, "invalid");
    let repaired = changed("--repair", "Polygon", bow_tie);
    assert!(areas(&repaired) == [1.0, 1.0] && repaired["coordinates"][0][0][0][2] == 5.0);

    let square = |x: i32| json!([[[x, 0], [x + 2, 0], [x + 2, 2], [x, 2], [x, 0]]]);
    assert_eq!(areas(&changed("--repair", "MultiPolygon", json!([square(0), square(1)]))), [6.0]);
    assert_eq!(areas(&changed("--repair", "Polygon", json!([[[0, 0], [2, 0], [2, 2]]]))), [2.0]);
    let flat = r#"{"type":"Polygon","coordinates":[[[0,0],[1,1],[2,2],[0,0]]]}"#;
    here.feed("normalize - --repair", flat).fails(3, "nothing of it is left");
    assert_eq!(here.run("normalize towns --repair --split-antimeridian").ok(), here.read("towns"));
}

#[test]
fn shapes_are_cut_at_the_antimeridian() {
    let split = |kind, coordinates| changed("--split-antimeridian", kind, coordinates);
    let lines =
        json!([[[170.1, 0.0], [180.0, 9.9]], [[-180.0, 9.9], [-170.0, 19.9], [-160.0, 0.0]]]);
    assert_eq!(
        split("LineString", json!([[170.1, 0], [-170, 19.9], [-160, 0]]))["coordinates"],
        lines
    );
    assert_eq!(
        split("LineString", json!([[170.1, 0], [190, 19.9], [200, 0]]))["coordinates"],
        lines
    );
    assert_eq!(split("Point", json!([200, 5]))["coordinates"], json!([-160.0, 5.0]));

    let shell = json!([[170, 0], [-170, 0], [-170, 10], [170, 10], [170, 0]]);
    let across = json!([[-178, 1], [178, 1], [178, 2], [-178, 2], [-178, 1]]);
    let beyond = json!([[-175, 5], [-174, 5], [-174, 6], [-175, 6], [-175, 5]]);
    assert_eq!(areas(&split("Polygon", json!([shell, across, beyond]))), [-1.0, 98.0, 98.0]);
    let cap = json!([[[-120, -80], [0, -80], [120, -80], [-120, -80]]]);
    assert_eq!(areas(&split("Polygon", cap)).iter().sum::<f64>(), 3600.0);

    let ring = |lat: f64, from: i32| {
        Vec::from_iter([0, 1, 2, 3, 0].map(|step| json!([from + 90 * step, lat])))
    };
    let total = |coordinates| areas(&split("Polygon", coordinates)).iter().sum::<f64>();
    assert!((total(json!([ring(-77.037, -135)])) - 360.0 * 12.963).abs() < 1e-9);
    assert_eq!(total(json!([ring(80.0, -135), ring(85.0, -100)])), 1800.0);
    let stitched = json!([[
        [170, 0],
        [180, 0],
        [-180, 0],
        [-170, 0],
        [-170, 10],
        [-180, 10],
        [180, 10],
        [170, 10],
        [170, 0]
    ]]);
    assert_eq!(areas(&split("Polygon", stitched.clone())), [100.0, 100.0]);

    let here = Folder::new();
    let stitched = json!({ "type": "Polygon", "coordinates": stitched }).to_string();
    here.feed("normalize - --repair", stitched).fails(3, "give --split-antimeridian");
    let wide = r#"{"type":"LineString","coordinates":[[-15e6,0],[15e6,0]]}"#;
    here.feed("normalize - --crs 3857 --split-antimeridian", wide).fails(0, "Changed 0 of 1");
    let band = r#"{"type":"Polygon","coordinates":[[[-180,0],[180,0],[180,9],[-180,9],[-180,0]]]}"#;
    assert_eq!(here.feed("normalize - --split-antimeridian", band).ok().trim(), band);
    let fiji = r#"{"type":"LineString","coordinates":[[2000000,4000000],[2300000,4000000]]}"#;
    here.feed("key - --crs 3460", fiji).fails(3, "--split-antimeridian");
    assert!(
        here.feed("normalize - --crs 3460 --split-antimeridian", fiji)
            .ok()
            .contains("MultiLineString")
    );
}
