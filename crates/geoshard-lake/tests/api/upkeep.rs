use std::collections::BTreeSet;

use geoshard_core::Window;
use geoshard_lake::{Mode, Partitioning, ReadOptions, WriteOptions};

use crate::{Site, by_kind, point, scattered};

fn paths(site: &Site) -> BTreeSet<String> {
    site.files().into_iter().map(|(file, _)| file.path).collect()
}

/// 300 rows of each of the kinds `a`, `b` and `c`, in files of at most 100.
fn three_kinds() -> Site {
    let site = Site::new();
    let rows = ["a", "b", "c"].into_iter().flat_map(|kind| scattered(kind, 300, 1));
    site.write(&site.input(0, rows), |options| {
        (options.partitioning, options.max_rows) = (by_kind(), Some(100))
    })
    .unwrap();
    site
}

#[test]
fn a_compaction_keeps_every_row_and_the_limits_and_a_second_does_nothing() {
    let layouts: [fn(&mut WriteOptions); 4] = [
        |_| {},
        |options| options.partitioning = by_kind(),
        |options| (options.partitioning, options.cluster) = (by_kind(), Some(false)),
        |options| options.partitioning = Some(Partitioning::FixedCells(0)),
    ];
    for seed in 0..12 {
        let (site, mut rng, mut next_id) = (Site::new(), fastrand::Rng::with_seed(seed), 0);
        let mut expected = BTreeSet::new();
        for round in 0..3 {
            for _ in 0..3 {
                let (kind, count) = (["a", "b"][rng.usize(..2)], rng.usize(1..120));
                let nowhere = (rng.u8(..4) == 0).then(|| (kind.to_owned(), "null".to_owned()));
                let rows = Vec::from_iter(scattered(kind, count, rng.u64(..)).chain(nowhere));
                let (first, end) = (next_id, next_id + rows.len());
                site.write(&site.input(first, rows), |options| {
                    layouts[seed as usize % 4](options);
                    (options.mode, options.max_rows) = (Mode::Append, Some(50));
                })
                .unwrap();
                expected.extend(first as i64..end as i64);
                next_id = end;
            }
            if round == 1 {
                site.delete(&format!("id < {}", next_id - 20));
                expected.retain(|&id| id >= next_id as i64 - 20);
            }
            site.compact();
            assert_eq!(site.compact().files_removed, 0, "seed {seed}");
            assert_eq!(site.ids_where("TRUE"), Vec::from_iter(expected.clone()), "seed {seed}");
            assert!(site.files().iter().all(|(_, rows)| rows.len() <= 50));
            assert_eq!(
                geoshard_lake::check(&site.lake(), &Default::default()).unwrap().problems,
                0
            );
        }
    }
}

#[test]
fn a_compaction_leaves_the_directories_that_got_nothing() {
    let site = three_kinds();
    let before = paths(&site);
    site.append(&site.input(900, [point("a", 9.0, 47.0)])).unwrap();
    assert_eq!(site.compact().files_removed, 2);
    assert_eq!(before.difference(&paths(&site)).count(), 1);
}

#[test]
fn a_delete_writes_only_the_files_that_keep_some_rows() {
    let site = three_kinds();
    let before = paths(&site);
    let deleted = site.delete("kind = 'b' OR id = 7");
    assert_eq!((deleted.rows_removed, deleted.files), (301, 1));
    assert_eq!(
        before.difference(&paths(&site)).filter(|path| !path.starts_with("kind=b")).count(),
        1
    );
    let manifest = std::fs::read_to_string(site.path("lake/_geoshard.json")).unwrap();
    assert!(!site.path("lake/kind=b").exists() && !manifest.contains("\"b\""));
    assert_eq!(site.delete("id = 7").files_removed, 0);

    site.delete("TRUE");
    site.append(&site.input(900, [point("b", 0.0, 0.0)])).unwrap();
    assert_eq!(site.ids_where("TRUE"), [900]);
}

#[test]
fn an_upsert_finds_a_row_that_has_moved_and_the_last_one_wins() {
    let site = three_kinds();
    let input = site.save(
        "moves.csv",
        "id,kind,geometry\n7,b,POINT (0 0)\n900,a,POINT (0 0)\n7,c,POINT (-100 -60)\n",
    );
    let written = site
        .write(&input, |options| {
            (options.mode, options.upsert_by) = (Mode::Append, vec!["ID".into()])
        })
        .unwrap();
    assert_eq!((written.rows, written.rows_removed, written.files_removed), (2, 1, 1));
    assert_eq!(site.ids_where("id = 7 AND kind = 'c'"), [7]);
    site.assert_holds_ids_below(901);
}

#[test]
fn a_partition_is_loaded_again_also_from_a_file_that_the_lake_knows() {
    let site = three_kinds();
    let day = site.input(900, scattered("b", 5, 1));
    for replaced in [300, 5] {
        let written = site
            .write(&day, |options| {
                (options.mode, options.replace_partitions) = (Mode::Append, true)
            })
            .unwrap();
        assert_eq!((written.rows, written.rows_removed), (5, replaced));
    }
    assert_eq!((site.ids_where("kind = 'b'").len(), site.ids_where("TRUE").len()), (5, 605));
}

#[test]
fn a_rewrite_from_itself_keeps_the_layout_that_its_options_leave_open() {
    let site = three_kinds();
    let rewrite = |max_rows| {
        site.write(&site.lake(), |options| {
            (options.mode, options.max_rows) = (Mode::Overwrite, max_rows)
        })
        .unwrap()
    };
    assert_eq!(rewrite(None).keys, ["kind", "cell"]);
    assert_eq!((rewrite(Some(1000)).keys, site.files().len()), (vec!["kind".to_owned()], 3));
}

#[test]
fn a_read_looks_only_where_rows_can_be() {
    let site = three_kinds();
    let mut options = ReadOptions::default();
    (options.bbox, options.condition) =
        (Window::new(20.0, 50.0, 50.0, 90.0).ok(), Some("kind = 'b'".into()));
    let selected = geoshard_lake::read(&site.lake(), &options).unwrap();
    let inside = site
        .files()
        .into_iter()
        .filter(|(file, _)| file.path.starts_with("kind=b"))
        .flat_map(|(_, rows)| rows);
    let expected = inside
        .filter(|(_, bounds)| bounds.is_some_and(|own| own.xmin >= 20.0 && own.ymin >= 50.0))
        .count();
    assert!(expected > 0 && selected.rows_scanned < 300);
    assert_eq!(selected.for_each(&(), |_| Ok(())).unwrap(), expected as u64);
}

#[test]
fn a_condition_that_cannot_be_exact_is_refused() {
    let site = three_kinds();
    let endless = "id = 1 OR ".repeat(100_000) + "id = 2";
    for (condition, reason) in [
        ("", "Expected"),
        ("kind = 5", "single quotes"),
        ("kind = b", "no column \"b\""),
        ("'kind' = 'b'", "no column"),
        ("id = 'x'", "BIGINT"),
        ("lower(kind) = 'b'", "but not lower(kind)"),
        ("id = 1; DROP TABLE t", "goes on"),
        ("id", "not BOOLEAN"),
        (&endless, "list values with IN"),
    ] {
        let refusal =
            geoshard_lake::delete(&site.lake(), condition, &Default::default(), &()).unwrap_err();
        assert!(refusal.to_string().contains(reason), "{refusal}");
    }
    let longest = "id = 1 OR ".repeat(1300) + "id = 2";
    assert_eq!(site.ids_where(&longest), [1, 2]);
    site.assert_holds_ids_below(900);
}
