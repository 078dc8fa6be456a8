use geoshard_lake::{Mode, WriteOptions};

use crate::{Site, point, scattered};

fn csv(ids: std::ops::Range<usize>) -> String {
    ids.fold("id,lon,lat\n".to_owned(), |text, id| text + &format!("{id},9.5,47.125\n"))
}

fn collection(ids: std::ops::Range<usize>) -> String {
    let feature = |id| {
        format!(
            r#"{{"type":"Feature","properties":{{"id":{id}}},"geometry":{}}}"#,
            point("", 9.5, 47.0).1
        )
    };
    format!(
        r#"{{"type":"FeatureCollection","features":[{}]}}"#,
        Vec::from_iter(ids.map(feature)).join(",")
    )
}

#[test]
fn a_file_is_known_by_its_content_from_the_first_write_on() {
    let site = Site::new();
    site.write(&site.save("a.csv", csv(0..5)), |_| {}).unwrap();
    let added = |name, ids| site.append(&site.save(name, csv(ids))).unwrap().rows;
    assert_eq!([added("a.csv", 0..5), added("copy.csv", 0..5), added("a.csv", 5..9)], [0, 0, 4]);
    site.assert_holds_ids_below(9);
}

#[test]
fn of_a_file_that_has_grown_only_the_new_rows_are_added_whatever_became_of_the_old() {
    for (name, text) in [("log.csv", csv as fn(_) -> _), ("log.geojson", collection)] {
        let site = Site::new();
        let added = |end| site.append(&site.save(name, text(0..end))).unwrap().rows;
        assert_eq!([added(3), added(700), added(700)], [3, 697, 0]);
        site.delete("id < 500");
        site.write(&site.lake(), |options| options.mode = Mode::Overwrite).unwrap();
        assert_eq!(added(710), 10);
        assert_eq!(site.ids_where("TRUE"), Vec::from_iter(500..710));
    }
}

#[test]
fn a_longer_export_under_another_name_adds_only_its_new_rows() {
    let site = Site::new();
    let added = |end: usize| {
        site.append(&site.save(&format!("up-to-{end}.csv"), csv(0..end))).unwrap().rows
    };
    assert_eq!([added(2), added(900), added(1000)], [2, 898, 100]);
}

#[test]
fn a_line_that_was_read_while_it_was_half_written_is_replaced_by_the_whole_one() {
    let (site, text) = (Site::new(), csv(0..6));
    let cut = csv(0..3).len() - "25\n".len();
    site.append(&site.save("log.csv", &text[..cut])).unwrap();
    assert_eq!(site.ids_where("lat = 47.1"), [2]);
    let written = site.append(&site.save("log.csv", &text)).unwrap();
    assert_eq!((written.rows, written.rows_removed), (4, 1));
    assert_eq!((site.ids_where("lat = 47.125").len(), site.ids_where("TRUE").len()), (6, 6));
}

#[test]
fn a_file_that_was_edited_is_not_added_twice() {
    let site = Site::new();
    site.append(&site.save("a.csv", csv(0..5))).unwrap();
    let edited = site.save("a.csv", csv(0..5).replace("2,9.5", "2,8.5"));
    assert!(site.append(&edited).unwrap_err().to_string().contains("has changed since"));
    site.write(&edited, |options| {
        (options.mode, options.upsert_by) = (Mode::Append, vec!["id".into()])
    })
    .unwrap();
    assert_eq!((site.ids_where("lon = 8.5"), site.ids_where("TRUE").len()), (vec![2], 5));
}

#[test]
fn an_upsert_may_put_earlier_values_back() {
    let site = Site::new();
    for lon in [1, 2, 1] {
        let input = site.save("today.csv", format!("id,lon,lat\n0,{lon},0\n"));
        site.write(&input, |options| {
            (options.mode, options.upsert_by) = (Mode::Append, vec!["id".into()])
        })
        .unwrap();
        assert_eq!(site.ids_where(&format!("lon = {lon}")), [0]);
    }
}

#[test]
fn a_batch_is_taken_once() {
    let site = Site::new();
    let added = |first, id: &str| {
        let input = site.input(first, scattered("a", 5, 1));
        site.write(&input, |options| {
            (options.mode, options.batch_id) = (Mode::Append, Some(id.into()))
        })
        .unwrap()
        .rows
    };
    assert_eq!([added(0, "0"), added(5, "1"), added(50, "0")], [5, 5, 0]);
}

#[test]
fn a_lake_of_version_1_knows_its_first_input_by_its_rows() {
    let site = Site::of_fixture("lake-v1");
    let mut lines = Vec::new();
    geoshard_lake::read(&site.lake(), &Default::default())
        .unwrap()
        .write_lines(&mut lines, &())
        .unwrap();
    lines.extend(site.input(6, [point("a", 0.1, 0.5)]).read().unwrap().unwrap());
    assert_eq!(site.append(&site.save("first.geojsonl", lines)).unwrap().rows, 1);
    site.assert_holds_ids_below(7);
}

#[test]
fn a_lake_of_version_1_knows_its_first_input_after_any_of_its_rows_were_deleted() {
    for (condition, left) in
        [("id < 2", vec![2, 3, 4, 5, 6]), ("id > 3", vec![0, 1, 2, 3, 6]), ("TRUE", vec![6])]
    {
        let (site, mut lines) = (Site::of_fixture("lake-v1"), Vec::new());
        geoshard_lake::read(&site.lake(), &Default::default())
            .unwrap()
            .write_lines(&mut lines, &())
            .unwrap();
        site.delete(condition);
        lines.extend(site.input(6, [point("a", 0.1, 0.5)]).read().unwrap().unwrap());
        site.append(&site.save("first.geojsonl", lines)).unwrap();
        assert_eq!(site.ids_where("TRUE"), left);
    }
}

/// 0.1.0 wrote that lake from both files. It made a part of a hole, and took Web Mercator for Mercator.
#[test]
fn a_lake_of_version_1_takes_no_row_again_that_is_now_read_otherwise() {
    let site = Site::of_fixture("misread-v1/lake");
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/misread-v1");
    assert_eq!(site.append(&folder.join("rings.shp").into()).unwrap().rows, 0);
    let refusal = site.append(&folder.join("mercator.shp").into()).unwrap_err().to_string();
    assert!(refusal.contains("seems to have 2 of the rows"), "{refusal}");

    let feature = |name: &str, lat: f64| {
        let geometry = point("", 8.983152841, lat).1;
        site.save(
            "new.geojsonl",
            format!(r#"{{"properties":{{"name":"{name}"}},"geometry":{geometry}}}"#),
        )
    };
    assert!(site.append(&feature("'a'", 47.545309636)).is_err());
    assert_eq!(site.append(&feature("a", 47.5)).unwrap().rows, 1);
}

#[test]
fn rows_are_known_in_a_file_that_was_respelled_sorted_or_joined_with_others() {
    let site = Site::new();
    let added = |name, text: String| site.append(&site.save(name, text)).unwrap().rows;
    assert_eq!([added("mon.csv", csv(0..20)), added("tue.csv", csv(20..40))], [20, 20]);
    let backwards = (0..20).rev().fold(csv(0..0), |text, id| text + &format!("{id},9.5,47.125\n"));
    assert_eq!(
        [added("dos.csv", csv(0..20).replace('\n', "\r\n")), added("mon.csv", backwards)],
        [0, 0]
    );
    assert_eq!(added("week.csv", csv(40..45) + &csv(0..40)[csv(0..0).len()..]), 5);
    site.assert_holds_ids_below(45);
}

#[test]
fn of_two_states_of_a_file_in_one_write_each_row_is_taken_once() {
    let site = Site::new();
    let (inputs, mut options) =
        ([site.save("b.csv", csv(0..5)), site.save("a.csv", csv(0..3))], WriteOptions::default());
    options.mode = Mode::Append;
    geoshard_lake::write(&inputs, &site.lake(), &options, &()).unwrap();
    site.assert_holds_ids_below(5);
}

#[test]
fn a_mended_line_is_added_alone_and_a_rolling_feed_is_refused() {
    let site = Site::new();
    site.append(&site.save("a.csv", csv(0..100).replace("\n50,9.5,47.125", ""))).unwrap();
    assert_eq!(site.append(&site.save("a.csv", csv(0..100))).unwrap().rows, 1);
    assert!(
        site.append(&site.save("a.csv", csv(10..110)))
            .unwrap_err()
            .to_string()
            .contains("has changed since")
    );
    site.assert_holds_ids_below(100);
}

#[test]
fn a_lake_that_feeds_another_may_be_compacted() {
    let (bronze, silver) = (Site::new(), Site::new());
    for day in 0..3 {
        bronze.append(&bronze.input(20 * day, scattered("a", 20, day as u64))).unwrap();
        assert_eq!(silver.append(&bronze.lake()).unwrap().rows, 20);
    }
    bronze.compact();
    assert_eq!(silver.append(&bronze.lake()).unwrap().rows, 0);
}

#[test]
fn a_lake_that_feeds_another_may_grow_between_its_compactions() {
    let (bronze, silver, mut random) = (Site::new(), Site::new(), fastrand::Rng::with_seed(5));
    let mut fed = 0;
    for day in 0..24 {
        let input = bronze.input(20 * day, scattered("a", 20, day as u64));
        let split = |options: &mut WriteOptions| {
            (options.mode, options.max_rows) = (Mode::Append, Some(70));
        };
        bronze.write(&input, split).unwrap();
        if random.bool() {
            bronze.compact();
        }
        if random.bool() || day == 23 {
            let written = silver.append(&bronze.lake()).unwrap();
            fed += written.rows;
            assert_eq!(fed, 20 * (day as u64 + 1));
            assert!(written.notes.iter().all(|note| !note.contains("no longer has")));
        }
    }
    silver.assert_holds_ids_below(480);
}

#[test]
fn rows_that_a_feeding_lake_has_lost_are_told_of() {
    let (bronze, silver) = (Site::new(), Site::new());
    bronze.append(&bronze.input(0, scattered("a", 20, 0))).unwrap();
    silver.append(&bronze.lake()).unwrap();
    bronze.delete("id < 3");
    bronze.append(&bronze.input(20, scattered("a", 20, 1))).unwrap();
    let written = silver.append(&bronze.lake()).unwrap();
    assert!(written.rows == 20 && written.notes.iter().any(|note| note.contains("no longer has")));

    bronze.delete("id = 10");
    bronze.append(&bronze.input(40, scattered("a", 20, 2))).unwrap();
    bronze.compact();
    assert!(silver.append(&bronze.lake()).unwrap_err().to_string().contains("has changed since"));
}

#[test]
fn the_few_rows_that_a_delete_leaves_in_a_feeding_lake_are_not_taken_again() {
    for kept in 40..45 {
        let (bronze, silver) = (Site::new(), Site::new());
        bronze.append(&bronze.input(0, scattered("a", 300, 0))).unwrap();
        silver.append(&bronze.lake()).unwrap();
        bronze.delete(&format!("id <> {kept}"));
        assert_eq!(silver.append(&bronze.lake()).unwrap().rows, 0);
    }
}

#[test]
fn a_row_that_a_feeding_lake_gains_again_is_taken_beside_a_rewritten_file() {
    let (bronze, silver) = (Site::new(), Site::new());
    bronze.append(&bronze.save("a.csv", csv(0..300))).unwrap();
    silver.append(&bronze.lake()).unwrap();
    bronze.delete("id = 40");
    bronze.append(&bronze.save("b.csv", csv(40..41))).unwrap();
    assert_eq!(silver.append(&bronze.lake()).unwrap().rows, 1);
}
