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
            .find(|(other, _)| other.path == file.path.replace("part-0000", "part-0001"))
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
fn an_append_that_stopped_among_its_files_is_undone_and_redone() {
    let site = Site::new();
    site.write(&site.input(0, scattered("a", 10, 1)), |options| options.partitioning = by_kind())
        .unwrap();
    let manifest = site.path("lake/_geoshard.json");
    let mut journal: Value = serde_json::from_slice(&std::fs::read(&manifest).unwrap()).unwrap();
    let more = site.input(10, [point("a", 0.0, 0.0), point("b", 0.0, 0.0)]);
    site.write(&more, |options| options.mode = Mode::Append).unwrap();
    journal["strays"] = ["kind=a/part-0001-0000.parquet", "kind=b/part-0001-0000.parquet"].into();
    std::fs::write(&manifest, journal.to_string()).unwrap();
    std::fs::remove_file(site.path("lake/kind=b/part-0001-0000.parquet")).unwrap();

    assert_eq!(
        geoshard_lake::check(&site.lake(), &Default::default()).unwrap().findings[0].code,
        "interrupted_write"
    );
    site.write(&more, |options| options.mode = Mode::Append).unwrap();
    site.assert_holds_ids_below(12);
}

#[test]
fn what_does_not_fit_the_lake_is_refused() {
    let site = Site::new();
    site.write(&site.input(0, scattered("a", 10, 1)), |options| options.partitioning = by_kind())
        .unwrap();
    let refusal = |kind: &str, partitioning| {
        let input = site.input(10, [point(kind, 0.0, 0.0)]);
        site.write(&input, |options| {
            (options.mode, options.partitioning) = (Mode::Append, partitioning)
        })
        .unwrap_err()
        .to_string()
    };
    assert!(refusal("01", None).contains("cannot carry"));
    assert!(refusal("A", None).contains("cannot carry"));
    assert!(refusal("a\",\"extra\":\"", None).contains("\"extra\" is not in the lake"));
    assert!(refusal("a", Some(Partitioning::AdaptiveCells)).contains("conflict"));
    site.assert_holds_ids_below(10);
}

#[test]
fn a_version_1_lake_opens_and_a_manifest_cannot_lead_out_of_it() {
    let site = Site::new();
    let fixture = geoshard_io::Location::from(
        std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/lake-v1"),
    );
    for file in fixture.list().unwrap() {
        std::fs::copy(fixture.join(&file.path).local_path().unwrap(), site.path("copy")).unwrap();
        site.lake().join(&file.path).move_in(&site.path("copy")).unwrap();
    }
    let (before, more) =
        (folders(&site), site.input(6, [point("a", 2.5, 0.5), point("a", 0.1, 0.5)]));
    site.write(&more, |options| options.mode = Mode::Append).unwrap();
    site.assert_holds_ids_below(8);
    assert_eq!(folders(&site), before);

    let text = std::fs::read_to_string(site.path("lake/_geoshard.json")).unwrap();
    for (from, to, reason) in [
        ("\"version\": 1", "\"version\": 2", "format version 2"),
        ("\"strays\": []", "\"strays\": [\"../x.parquet\"]", "not a manifest"),
    ] {
        std::fs::write(site.path("lake/_geoshard.json"), text.replace(from, to)).unwrap();
        assert!(
            site.write(&more, |options| options.mode = Mode::Overwrite)
                .unwrap_err()
                .to_string()
                .contains(reason)
        );
    }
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

#[test]
fn an_integer_that_a_float_column_would_round_is_refused() {
    let site = Site::new();
    let input = |id, value: &str| {
        let kind = format!("a\",\"v\":{value},\"w\":\"");
        site.input(id, [point(&kind, 0.0, 0.0)])
    };
    for (shape, lake) in [("_", 0), ("[_]", 10), ("{\"x\":[_]}", 20)] {
        let write = |id: usize, value, mode| {
            site.write(&input(lake + id, &shape.replace('_', value)), |options| options.mode = mode)
        };
        write(0, "0.5", Mode::Overwrite).unwrap();
        write(1, "9007199254740992", Mode::Append).unwrap();
        let refusal = write(2, "9007199254740993", Mode::Append).unwrap_err();
        assert!(refusal.to_string().contains("would round"), "{refusal}");
    }
}
