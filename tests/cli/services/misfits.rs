//! Messages that do not fit a sink's lake, and their dead letters.

use serde_json::{Value, json};

use super::{Sink, rows, send, with_raw_topic};
use crate::support::json_lines;

#[test]
fn a_sink_takes_a_new_field_and_makes_a_letter_of_a_value_that_does_not_fit() {
    let here = with_raw_topic();
    let row = |id: u32, speed: Value| json!({ "id": id, "speed": speed, "lon": 9.5, "lat": 47.1 });
    send(&here, 0, &[row(0, json!(1))]);
    let mut sink = Sink::start(&here, "");
    sink.catch_up(&here);
    let mut later = Vec::from_iter((1..40).map(|id| row(id, json!(1.5))));
    (later[6]["speed"], later[20]["speed"], later[30]["colour"]) =
        (json!("fast"), json!({}), json!("red"));
    later.push(json!([]));
    send(&here, 1, &later);
    sink.catch_up(&here);

    let rows = rows(&here);
    assert!(
        rows.iter()
            .map(|row| row["id"].as_u64().unwrap())
            .eq((0..40).filter(|id| ![7, 21].contains(id)))
    );
    assert_eq!((&rows[0]["speed"], &rows[29]["colour"]), (&json!(1.0), &json!("red")));
    let letters = json_lines(&here.run("dead-letters list raw").ok());
    assert_eq!(letters.len(), 3);
    assert_eq!(
        letters[0]["reason"],
        "its value does not fit the column \"speed\", which is DOUBLE: --type speed=VARCHAR makes that text, and if it is a number in quotes, --type speed=DOUBLE reads that"
    );
    assert_eq!(letters[0]["record"], later[6].to_string());

    drop(sink);
    send(&here, 0, &[row(50, json!("slow"))]);
    Sink::start(&here, "--type speed=VARCHAR").catch_up(&here);
    let rows = self::rows(&here);
    assert_eq!(
        (rows.len(), &rows[7]["speed"], &rows[40]["speed"]),
        (41, &json!("fast"), &json!("slow"))
    );
    assert_eq!(here.run("dead-letters list raw").ok().lines().count(), 1);
}

#[test]
fn a_field_that_would_break_an_iceberg_table_is_a_dead_letter() {
    let here = with_raw_topic();
    let row = |name: &str| json!({ "lon": 1, "lat": 2, "u": { "id": 1 }, name: 2 });
    send(&here, 0, &[row("a")]);
    let mut sink = Sink::start(&here, "--table-format iceberg --add-columns partition");
    sink.catch_up(&here);
    send(&here, 0, &["u.id", "b", "_file", "bbox.xmin"].map(row));
    sink.catch_up(&here);
    assert_eq!((rows(&here).len(), here.run("dead-letters list raw").ok().lines().count()), (2, 3));
}

#[test]
fn a_message_that_lacks_the_lakes_key_does_not_stop_a_sink() {
    let here = with_raw_topic();
    send(&here, 0, &[json!({ "id": 1, "seen": "2026-01-05", "lon": 1, "lat": 2 })]);
    let mut sink = Sink::start(&here, "--by day(seen)");
    sink.catch_up(&here);
    send(&here, 0, &[json!({ "id": 2, "lon": 1, "lat": 2 })]);
    sink.catch_up(&here);
    assert_eq!(rows(&here)[1]["seen"], Value::Null);
}

#[test]
fn a_change_that_does_not_fit_leaves_no_stale_row() {
    let here = with_raw_topic();
    let change = |id: u32, lon: Value, a: Value, z: Value| {
        let row = json!({ "id": id, "a": a, "lat": 2, "lon": lon, "n": id * 10, "z": z });
        json!({ "op": "u", "before": null, "after": row })
    };
    send(&here, 0, &[1, 2, 3, 4].map(|id| change(id, json!(1), json!(1), json!(1))));
    let mut sink = Sink::start(&here, "--upsert-by id");
    sink.catch_up(&here);
    let (two, word) = (|| json!(2), || json!("two"));
    let unreadable =
        json!({ "op": "u", "before": null, "after": { "id": 4, "lon": [], "lat": {} } });
    send(
        &here,
        0,
        &[
            change(1, two(), two(), word()),
            change(2, two(), word(), word()),
            change(3, two(), two(), two()),
            unreadable,
        ],
    );
    sink.catch_up(&here);
    let found =
        rows(&here).into_iter().map(|row| json!([row["id"], row["lon"], row["a"], row["z"]]));
    let found = Vec::from_iter(found.filter(|row| *row != json!([4, null, null, null])));
    assert_eq!(found, [json!([1, 2, 2, null]), json!([2, 2, null, null]), json!([3, 2, 2, 2])]);
    let letters = json_lines(&here.run("dead-letters list raw").ok());
    assert_eq!(letters.len(), 3);
    assert!(letters[1]["reason"].as_str().unwrap().ends_with("stored without a, z"), "{letters:?}");
}

#[test]
fn a_field_with_a_name_of_the_layout_gets_another() {
    for format in ["hive", "iceberg"] {
        let here = with_raw_topic();
        let row = json!({ "id": 1, "seen": "2026-01-05", "lon": 1, "lat": 2 });
        send(&here, 0, std::slice::from_ref(&row));
        let mut sink = Sink::start(&here, &format!("--by day(seen) --table-format {format}"));
        sink.catch_up(&here);
        let layout = || here.run("lake info lake --json").json()["layout"].clone();
        let (before, mut later) = (layout(), row);
        (later["id"], later["bbox"], later["seen_day"]) =
            (json!(2), json!("box 7"), json!("Monday"));
        send(&here, 0, std::slice::from_ref(&later));
        sink.catch_up(&here);
        drop(sink);
        // A file's column then goes the same way.
        later["id"] = json!(3);
        here.feed("lake write - --to lake --append", later.to_string()).ok();
        assert_eq!(layout(), before);
        let found =
            rows(&here).into_iter().map(|row| json!([row["bbox_field"], row["seen_day_field"]]));
        assert!(found.eq([
            json!([null, null]),
            json!(["box 7", "Monday"]),
            json!(["box 7", "Monday"])
        ]));
    }
}

#[test]
fn a_stray_value_does_not_make_a_new_column_text() {
    let here = with_raw_topic();
    let row =
        |id: u32, name: &str, value: Value| json!({ "id": id, name: value, "lon": 1, "lat": 2 });
    let time = |id| json!(if id == 0 { "soon" } else { "2026-01-05T08:00:00Z" });
    send(&here, 0, &Vec::from_iter((0..30).map(|id| row(id, "seen", time(id)))));
    let mut sink = Sink::start(&here, "--by day(seen)");
    sink.catch_up(&here);
    drop(sink);
    let speed = |id| if id == 33 { json!("fast") } else { json!(id) };
    send(&here, 0, &Vec::from_iter((30..60).map(|id| row(id, "speed", speed(id)))));
    Sink::start(&here, "").catch_up(&here);
    // Where neither type is rare, text holds both.
    let code = |id| if id % 2 == 0 { json!("x") } else { json!(id) };
    send(&here, 0, &Vec::from_iter((60..90).map(|id| row(id, "code", code(id)))));
    Sink::start(&here, "").catch_up(&here);
    let rows = rows(&here);
    assert_eq!((rows.len(), &rows[29]["speed"], &rows[87]["code"]), (88, &json!(30), &json!("89")));
}

#[test]
fn a_chosen_type_needs_no_value_in_every_commit_and_cuts_nanoseconds() {
    let here = with_raw_topic();
    send(
        &here,
        0,
        &[json!({ "id": 1, "seen": "2026-01-05T08:00:00.123456789Z", "lon": 1, "lat": 2 })],
    );
    let flags = "--type speed=DOUBLE --type seen=TIMESTAMPTZ --by day(seen) --table-format iceberg";
    Sink::start(&here, flags).catch_up(&here);
    assert_eq!(rows(&here)[0]["seen"], "2026-01-05T08:00:00.123456Z");
}

#[test]
fn a_letter_lands_once_in_each_lake_that_has_passed_it_over() {
    let here = with_raw_topic();
    let row = |id: u32, a: Value, b: Value| json!({ "id": id, "a": a, "b": b, "e": 1e6, "n": 6e6 });
    send(&here, 0, &[row(0, json!(1), json!(1))]);
    let flags = "--crs EPSG:3857 --lon-column e --lat-column n --add-columns offset";
    Sink::start(&here, flags).catch_up(&here);
    here.shell("cp -r lake first").ok();
    let land = |flags: &str, rows: &[Value]| {
        send(&here, 0, rows);
        Sink::start(&here, flags).catch_up(&here);
        Vec::from_iter(self::rows(&here).iter().map(|row| row["id"].as_u64().unwrap()))
    };
    let good = |id| [row(id, json!(1), json!(1))];
    // As after a kill between the letters and their commit.
    land("", &[row(1, json!("x"), json!(1)), row(2, json!(1), json!("y"))]);
    here.shell("rm -r lake && mv first lake").ok();
    assert_eq!(land("", &good(3)), [0, 3]);
    here.shell("cp -r lake second").ok();
    here.run("dead-letters replay raw").fails(3, "in the topic already");

    assert_eq!(land("--type a=VARCHAR --add-columns partition", &good(4)), [0, 1, 3, 4]);
    assert!(
        here.run("dead-letters list raw").json()["reason"].as_str().unwrap().contains("b=VARCHAR")
    );
    assert_eq!(land("--type b=VARCHAR", &good(5)), [0, 1, 2, 3, 4, 5]);
    assert_eq!(here.run("dead-letters list raw").ok(), "");
    assert!(rows(&here).iter().all(|row| row["_offset"] == row["id"]));
    assert_eq!(here.run("lake read lake --bbox 8,47,10,48").ok().lines().count(), 6);
    assert_eq!(land("", &good(6)), [0, 1, 2, 3, 4, 5, 6]);
    here.shell("rm -r lake && mv second lake").ok();
    assert_eq!(land("--type a=VARCHAR --type b=VARCHAR", &good(7)), [0, 1, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn a_letter_completes_its_row_unless_that_has_changed_or_gone() {
    let here = with_raw_topic();
    let change = |op: &str, id: Value, n: Value| {
        let row = json!({ "id": id, "n": n, "lon": 1, "lat": 2, "_sent": "own" });
        json!({ "op": op, "before": row, "after": row })
    };
    send(&here, 0, &[change("c", json!(0), json!(1))]);
    let mut sink = Sink::start(&here, "--upsert-by id");
    sink.catch_up(&here);
    send(&here, 0, &[1, 2, 3].map(|id| change("u", json!(id), json!("word"))));
    send(&here, 0, &[change("c", json!("a"), json!(1))]);
    sink.catch_up(&here);
    send(&here, 0, &[change("u", json!(2), json!(7)), change("d", json!(3), json!(1))]);
    sink.catch_up(&here);
    drop(sink);
    // Nothing would show that this row was deleted, so its letter must never land.
    send(&here, 0, &[change("d", json!("a"), json!(1))]);
    here.run("lake write raw --to lake --append --type id=VARCHAR").ok();
    send(&here, 0, &[change("d", json!(0), json!(1))]);
    Sink::start(&here, "--type n=VARCHAR").catch_up(&here);
    let text = |row: &Value| format!("{} {} {}", row["id"], row["n"], row["_sent_field"]);
    let mut found = Vec::from_iter(rows(&here).iter().map(text));
    found.sort();
    assert_eq!(found, [r#""1" "word" "own""#, r#""2" "7" "own""#]);
    assert_eq!(here.run("dead-letters list raw").ok().lines().count(), 1);
}

#[test]
fn a_member_named_geometry_moves_no_other_and_stops_no_upsert() {
    let here = with_raw_topic();
    let point = json!({ "type": "Point", "coordinates": [1, 2] });
    let ewkb = json!({ "wkb": "AQEAAAAAAAAAAADwPwAAAAAAAABA", "srid": 4326 });
    let geometries = [json!("POINT(1 2)"), Value::Null, point.clone(), ewkb];
    let mut sink = Sink::start(&here, "--upsert-by id");
    for (id, geometry) in geometries.iter().enumerate() {
        send(&here, 0, &[json!({ "id": id, "n": id, "geometry": geometry })]);
        sink.catch_up(&here);
    }
    send(&here, 0, &[json!({ "type": "Feature", "id": 9, "geometry": point })]);
    sink.catch_up(&here);
    let found = Vec::from_iter(rows(&here).iter().map(|row| [row["id"].clone(), row["n"].clone()]));
    assert_eq!(json!(found), json!([[0, 0], [1, 1], [2, 2], [3, 3]]));
    assert_eq!(here.run("lake read lake --bbox 0,0,3,3").ok().lines().count(), 3);
    assert!(here.run("dead-letters list raw").ok().contains("only one names the rows"));
}

#[test]
fn a_message_whose_id_is_in_another_column_is_a_dead_letter() {
    let here = with_raw_topic();
    let point = json!({ "type": "Point", "coordinates": [1, 2] });
    let stray = json!({ "type": "Feature", "id": 2, "geometry": point });
    send(&here, 0, &[json!({ "id": 1, "lon": 1, "lat": 2 }), stray]);
    Sink::start(&here, "--upsert-by id").catch_up(&here);
    assert_eq!(rows(&here).len(), 1);
    assert!(here.run("dead-letters list raw").ok().contains("no value in the column id"));
}
