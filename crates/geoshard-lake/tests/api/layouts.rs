use std::num::NonZeroUsize;

use geoshard_core::Grid;
use geoshard_lake::{Mode, Partitioning};

use crate::{Site, by_kind, point, scattered};

#[test]
fn only_offenders_are_split_and_into_nearly_the_fewest_files() {
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..24 {
        let (site, cap) = (Site::new(), rng.usize(1..400));
        let large =
            if round % 3 == 0 { cap * rng.usize(2..5) } else { rng.usize(cap + 1..cap * 9) };
        let input = site
            .input(0, scattered("large", large, round as u64).chain(scattered("small", cap, 0)));
        let grid = [Grid::S2, Grid::H3, Grid::Quadkey, Grid::Geohash][round % 4];
        site.write(&input, |options| {
            (options.partitioning, options.max_rows, options.grid) =
                (by_kind(), Some(cap as u64), Some(grid))
        })
        .unwrap();
        let files = site.files();
        let (small, pieces) = files.split_last().unwrap();
        assert!(small.0.path.starts_with("kind=small/cell=all/part-0000-"));
        assert!(pieces.iter().all(|(file, rows)| rows.len() <= cap
            && file.path.starts_with(&format!("kind=large/cell={grid}_"))));
        assert!(
            pieces.len() as f64 <= 1.5 * large.div_ceil(cap) as f64,
            "{} files for {large} rows of {cap}",
            pieces.len()
        );
        site.assert_holds_ids_below(large + cap);
    }
}

#[test]
fn with_no_offender_there_is_no_cell_level() {
    let site = Site::new();
    let written = site
        .write(&site.input(0, scattered("a", 50, 1)), |options| options.partitioning = by_kind())
        .unwrap();
    assert_eq!(written.keys, ["kind"]);
    assert!(site.files()[0].0.path.starts_with("kind=a/part-0000-"));
}

#[test]
fn identical_points_roll_over_within_one_cell() {
    let site = Site::new();
    let written = site
        .write(&site.input(0, vec![point("a", 1.0, 2.0); 950]), |options| {
            options.max_rows = Some(100)
        })
        .unwrap();
    assert_eq!((written.partitions.len(), written.files), (1, 10));
    site.assert_holds_ids_below(950);
}

#[test]
fn no_file_is_over_the_largest_size() {
    let site = Site::new();
    let input = site.input(0, scattered("a", 40_000, 1));
    let whole = site.write(&input, |_| {}).unwrap().bytes;
    for (cap, group_rows) in [
        (20_000, None),
        (100_000, None),
        (100_000, Some(500)),
        (500_000, None),
        (whole + whole / 20, None),
    ] {
        let written = site.write(&input, |options| {
            (options.mode, options.max_file_size, options.row_group_rows) =
                (Mode::Overwrite, Some(cap), group_rows)
        });
        let written = written.unwrap();
        assert!(site.files().iter().all(|(file, _)| file.size <= cap), "{cap}");
        assert!(
            written.files as f64 <= 1.5 * written.bytes.div_ceil(cap) as f64,
            "{} files of {cap} for {}",
            written.files,
            written.bytes
        );
        site.assert_holds_ids_below(40_000);
    }
}

#[test]
fn skew_splits_a_partition_but_never_into_small_pieces() {
    let site = Site::new();
    let small = ["a", "b", "c"].into_iter().flat_map(|kind| scattered(kind, 200, 1));
    let input = site.input(0, scattered("large", 40_000, 2).chain(small));
    let pieces = |floor: u64| {
        let written = site.write(&input, |options| {
            (options.mode, options.partitioning, options.min_file_size) =
                (Mode::Overwrite, by_kind(), Some(floor))
        });
        let mut pieces = written.unwrap().partitions;
        pieces.retain(|piece| piece.path.starts_with("kind=large"));
        assert!(pieces.len() == 1 || pieces.iter().all(|piece| piece.bytes >= floor), "{pieces:?}");
        pieces
    };
    assert!(pieces(0).iter().all(|piece| piece.rows <= 20 * 200));
    assert!((100_000..350_000).step_by(37_000).all(|floor| pieces(floor).len() > 1));
    assert_eq!(pieces(32_000_000).len(), 1);
}

#[test]
fn the_bytes_are_the_same_on_any_threads_and_spilling_keeps_every_row() {
    let site = Site::new();
    let input = site.input(
        0,
        (0..30).flat_map(|kind| {
            scattered(&format!("k{kind}"), 10 * kind * kind, kind as u64).collect::<Vec<_>>()
        }),
    );
    // Many files make many runs, which must first be merged.
    let many_files = Site::new();
    let rows = many_files.write(&input, |options| options.max_rows = Some(2000)).unwrap().rows;
    let bytes_with = |threads| {
        site.write(&many_files.lake(), |options| {
            (options.mode, options.partitioning, options.max_rows) =
                (Mode::Overwrite, by_kind(), Some(5000));
            (options.memory, options.threads) = (Some(16_000_000), NonZeroUsize::new(threads));
        })
        .unwrap();
        Vec::from_iter(
            site.files().iter().map(|(file, _)| site.lake().join(&file.path).read().unwrap()),
        )
    };
    assert!(bytes_with(1) == bytes_with(4));
    site.assert_holds_ids_below(rows as usize);
}

#[test]
fn rows_far_larger_than_the_memory_are_sorted_through_merged_runs() {
    let site = Site::new();
    let padding = "x".repeat(20_000);
    let input = site.input(0, scattered(&padding, 7000, 1));
    site.write(&input, |options| {
        (options.memory, options.max_rows) = (Some(16_000_000), Some(3000))
    })
    .unwrap();
    site.assert_holds_ids_below(7000);
}

#[test]
fn row_groups_tile_their_file() {
    let site = Site::new();
    site.write(&site.input(0, scattered("a", 20_000, 1)), |options| {
        options.row_group_rows = Some(500)
    })
    .unwrap();
    let audit = geoshard_lake::check(&site.lake(), &Default::default()).unwrap();
    assert!(audit.problems == 0 && audit.row_group_overlap.unwrap() <= 1.0, "{audit:?}");
}

#[test]
fn a_fixed_cell_is_the_one_that_key_gives() {
    let site = Site::new();
    let input =
        site.input(0, [point("a", -122.4194, 37.7749), ("b".to_owned(), "null".to_owned())]);
    let written = site
        .write(&input, |options| options.partitioning = Some(Partitioning::FixedCells(6)))
        .unwrap();
    assert_eq!(
        Vec::from_iter(written.partitions.iter().map(|cell| &*cell.path)),
        ["cell=h3_86283082fffffff", "cell=no_place"]
    );
}

#[test]
fn a_dry_run_foretells_the_partitions_and_writes_nothing() {
    let site = Site::new();
    let input = site.input(0, scattered("a", 9000, 1));
    let foretold = site
        .write(&input, |options| (options.dry_run, options.max_rows) = (true, Some(2000)))
        .unwrap();
    assert_eq!(std::fs::read_dir(site.path("")).unwrap().count(), 1);
    let written = site.write(&input, |options| options.max_rows = Some(2000)).unwrap();
    assert!(
        foretold
            .partitions
            .iter()
            .zip(&written.partitions)
            .all(|(a, b)| (&a.path, a.rows) == (&b.path, b.rows))
    );
    assert!((0.8..1.25).contains(&(foretold.bytes as f64 / written.bytes as f64)));
}
