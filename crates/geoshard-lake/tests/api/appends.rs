use std::collections::BTreeSet;

use geoshard_lake::{Mode, Partitioning};
use serde_json::Value;

use crate::{Site, by_kind, point, scattered};

fn folders(site: &Site) -> BTreeSet<String> {
    site.files().iter().map(|(file, _)| file.path.rsplit_once('/').unwrap().0.to_owned()).collect()
}

#[test]
fn an_append_uses_the_stored_cells_and_keeps_the_depth() {
    let site = Site::new();
    site.write(&site.input(0, scattered("a", 1000, 1)), |options| {
        (options.partitioning, options.max_rows) = (by_kind(), Some(300))
    })
    .unwrap();
    let (mut expected, before) = (folders(&site), site.files());
    // The same places again must land beside their twins.
    site.write(&site.input(1000, scattered("a", 1000, 1).chain(scattered("b", 9, 2))), |options| {
        options.mode = Mode::Append
    })
    .unwrap();
    expected.insert("kind=b/cell=all".into());
    assert_eq!(folders(&site), expected);
    let after = site.files();
    for (file, rows) in before {
        let twin = after
            .iter()
            .find(|(other, _)| {
                other
                    .path
                    .starts_with(&format!("{}part-0001", file.path.split_once("part-").unwrap().0))
            })
            .unwrap();
        assert!(rows.iter().map(|row| row.0 + 1000).eq(twin.1.iter().map(|row| row.0)));
    }
    site.assert_holds_ids_below(2009);
}

#[test]
fn an_append_to_a_flat_lake_rolls_over_instead_of_splitting() {
    let site = Site::new();
    site.write(&site.input(0, scattered("a", 10, 1)), |options| {
        (options.partitioning, options.max_rows) = (by_kind(), Some(100))
    })
    .unwrap();
    let written = site
        .write(&site.input(10, scattered("a", 350, 2)), |options| options.mode = Mode::Append)
        .unwrap();
    assert_eq!((folders(&site), written.files), (BTreeSet::from(["kind=a".to_owned()]), 4));
}

#[test]
fn the_same_input_is_appended_once_unless_asked_again() {
    let site = Site::new();
    site.write(&site.input(0, scattered("a", 10, 1)), |_| {}).unwrap();
    let more = site.input(10, scattered("a", 5, 2));
    let rows = [Mode::Append, Mode::Append, Mode::AppendAgain]
        .map(|mode| site.write(&more, |options| options.mode = mode).unwrap().rows);
    assert_eq!(rows, [5, 0, 5]);
}

#[test]
fn options_that_conflict_with_the_lake_are_refused() {
    let site = Site::new();
    site.write(&site.input(0, scattered("a", 10, 1)), |options| options.partitioning = by_kind())
        .unwrap();
    let refusal = site.write(&site.input(10, [point("a", 0.0, 0.0)]), |options| {
        (options.mode, options.partitioning) = (Mode::Append, Some(Partitioning::AdaptiveCells))
    });
    assert!(refusal.unwrap_err().to_string().contains("conflict"));
    site.assert_holds_ids_below(10);
}

#[test]
fn a_value_that_no_directory_can_carry_derives_the_key_in_the_same_commit() {
    for kind in ["01", "A", "São Paulo"] {
        let site = Site::new();
        site.write(&site.input(0, scattered("a", 10, 1)), |options| {
            options.partitioning = by_kind()
        })
        .unwrap();
        let written = site.append(&site.input(10, [point(kind, 0.0, 0.0)])).unwrap();
        assert_eq!(
            (written.keys, written.rows, written.rows_rewritten),
            (vec!["kind_key".to_owned()], 1, 10)
        );
        assert_eq!(
            (site.ids_where(&format!("kind = '{kind}'")), site.ids_where("kind = 'a'").len()),
            (vec![10], 10)
        );
    }
}

#[test]
fn a_new_column_reaches_every_file_and_moves_what_geoshard_added_out_of_its_way() {
    let site = Site::new();
    site.write(&site.input(0, scattered("a", 10, 1)), |_| {}).unwrap();
    let written = site.append(&site.input(10, [point("a\",\"cell\":\"mine", 0.0, 0.0)])).unwrap();
    assert_eq!((written.keys, written.files_removed), (vec!["cell_key".to_owned()], 1));
    assert_eq!(
        (site.ids_where("cell = 'mine'"), site.ids_where("cell IS NULL").len()),
        (vec![10], 10)
    );
    assert_eq!(geoshard_lake::check(&site.lake(), &Default::default()).unwrap().problems, 0);
}

#[test]
fn a_partition_that_was_removed_by_hand_is_reported_and_blocks_nothing() {
    let site = Site::new();
    let input = site.input(0, scattered("b", 5, 1).chain(scattered("a", 5, 2)));
    site.write(&input, |options| options.partitioning = by_kind()).unwrap();
    std::fs::remove_dir_all(site.path("lake/kind=a")).unwrap();
    site.append(&site.input(5, scattered("a", 3, 3))).unwrap();
    let problems = || geoshard_lake::check(&site.lake(), &Default::default()).unwrap().problems;
    assert_eq!(problems(), 1);
    site.compact();
    assert_eq!(problems(), 0);
    site.assert_holds_ids_below(8);
}

#[test]
fn lakes_of_every_version_open_and_take_appends() {
    for version in ["lake-v1", "lake-v2"] {
        let site = Site::of_fixture(version);
        assert_eq!(site.ids_where("kind = 'b'").len(), 2);
        let (before, more) =
            (folders(&site), site.input(6, [point("a", 2.5, 0.5), point("a", 0.1, 0.5)]));
        site.append(&more).unwrap();
        site.assert_holds_ids_below(8);
        assert_eq!(folders(&site), before);
    }
}

#[test]
fn a_manifest_cannot_lead_out_of_its_lake() {
    let site = Site::of_fixture("lake-v1");
    let (more, text) = (
        site.input(6, [point("a", 2.5, 0.5)]),
        std::fs::read_to_string(site.path("lake/_geoshard.json")).unwrap(),
    );
    for (from, to, reason) in [
        ("\"version\": 1", "\"version\": 3", "format version 3"),
        ("\"strays\": []", "\"strays\": [\"../x.parquet\"]", "not a manifest"),
    ] {
        std::fs::write(site.path("lake/_geoshard.json"), text.replace(from, to)).unwrap();
        let refusal = site.write(&more, |options| options.mode = Mode::Overwrite).unwrap_err();
        assert!(refusal.to_string().contains(reason), "{refusal}");
    }
}

#[test]
fn what_an_interrupted_write_of_version_1_left_is_no_part_of_the_lake() {
    let site = Site::of_fixture("lake-v1");
    let (manifest, stray) =
        (site.path("lake/_geoshard.json"), "kind=b/cell=all/part-0001-0000.parquet");
    std::fs::copy(
        site.path("lake/kind=b/cell=all/part-0000-0000.parquet"),
        site.path("lake").join(stray),
    )
    .unwrap();
    let mut journal: Value = serde_json::from_slice(&std::fs::read(&manifest).unwrap()).unwrap();
    journal["strays"] = [stray].into();
    std::fs::write(&manifest, journal.to_string()).unwrap();
    assert_eq!(
        geoshard_lake::check(&site.lake(), &Default::default()).unwrap().findings[0].code,
        "interrupted_write"
    );
    assert_eq!(Site::new().write(&site.lake(), |_| {}).unwrap().rows, 6);
    site.append(&site.input(6, [point("a", 0.0, 0.0)])).unwrap();
    site.assert_holds_ids_below(7);
}

#[test]
fn a_file_that_was_put_in_the_place_of_ours_is_not_deleted() {
    let site = Site::new();
    let input = site.input(0, scattered("a", 10, 1));
    site.write(&input, |_| {}).unwrap();
    let path = site.path("lake").join(&site.files()[0].0.path);
    for size in [std::fs::metadata(&path).unwrap().len() as usize, 5] {
        std::fs::write(&path, vec![b'x'; size]).unwrap();
        let refusal = site.write(&input, |options| options.mode = Mode::Overwrite).unwrap_err();
        assert!(refusal.to_string().contains("geoshard did not write"), "{refusal}");
        assert_eq!(std::fs::read(&path).unwrap(), vec![b'x'; size]);
    }
}
