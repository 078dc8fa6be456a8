//! Estimates for real lakes and for candidates. The tests in `tests/engines` hold them to real reads.

use std::collections::BTreeSet;

use geoshard_io::{Bounds, Location};
use geoshard_lake::{
    Advice, AdviseOptions, Engine, Layout, Mode, Partitioning, ScanOptions, ScanReport,
    WriteOptions,
};

use crate::{Site, by_kind, point, scattered};

const KINDS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

fn rows(site: &Site) -> Location {
    site.input(0, KINDS.iter().zip(1..).flat_map(|(kind, seed)| scattered(kind, 5000, seed)))
}

fn log(site: &Site, conditions: impl IntoIterator<Item = String>) -> [std::path::PathBuf; 1] {
    let queries = conditions
        .into_iter()
        .map(|condition| format!("SELECT id, geometry FROM t WHERE {condition};\n"));
    std::fs::write(site.path("log.sql"), queries.collect::<String>()).unwrap();
    [site.path("log.sql")]
}

fn scan(
    site: &Site,
    conditions: impl IntoIterator<Item = String>,
    engine: Engine,
    fit: bool,
) -> ScanReport {
    let mut options = ScanOptions::default();
    (options.engine, options.fit) = (engine, Some(fit));
    options.log.columns = vec![(geoshard_lake::Kind::Area, "kind".into())];
    geoshard_lake::scan(&site.lake(), &log(site, conditions), &options).unwrap()
}

fn window([west, south, east, north]: [f64; 4]) -> String {
    format!(
        "bbox.xmin <= {east} AND bbox.xmax >= {west} AND bbox.ymin <= {north} AND bbox.ymax >= {south}"
    )
}

fn windows(seed: u64) -> impl Iterator<Item = [f64; 4]> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..60).map(move |_| {
        let (x, y) = (9.0 + 20.0 * (rng.f64() - 0.5), 47.0 + 20.0 * (rng.f64() - 0.5));
        [x, y, x + 1.0, y + 1.0]
    })
}

#[test]
fn a_scan_counts_exactly_the_row_groups_that_meet_a_window() {
    let site = Site::new();
    // A row group for each file, so that the files' rows show the groups' boxes.
    site.write(&site.input(0, scattered("a", 3000, 1)), |options| options.max_rows = Some(50))
        .unwrap();
    let boxes = site
        .files()
        .into_iter()
        .map(|(_, rows)| rows.iter().flat_map(|row| row.1).reduce(Bounds::union).unwrap());
    let boxes = Vec::from_iter(boxes);
    let report = scan(&site, windows(1).map(window), Engine::Generic, false);
    for (sides, estimate) in windows(1).zip(&report.estimates) {
        assert_eq!(
            estimate.row_groups as usize,
            boxes.iter().filter(|own| own.intersects(sides.into())).count()
        );
    }
    assert!(report.estimates.iter().any(|estimate| estimate.row_groups > 1.0));
}

#[test]
fn the_advised_layout_reads_what_was_predicted_and_another_log_outgrows_it() {
    let site = Site::new();
    let input = rows(&site);
    let advise = |conditions: Vec<String>, threads: usize| -> Advice {
        let mut options = AdviseOptions::default();
        (options.data, options.threads) = (vec![input.clone().into()], threads.try_into().ok());
        options.log.columns = vec![(geoshard_lake::Kind::Area, "kind".into())];
        geoshard_lake::advise(&log(&site, conditions), &options, &()).unwrap()
    };
    let by_place = Vec::from_iter(windows(2).map(window));
    let by_kind = Vec::from_iter(KINDS.map(|kind| format!("kind = '{kind}'")));
    for (own, other, winner) in
        [(&by_place, &by_kind, "cells"), (&by_kind, &by_place, "area+cells")]
    {
        let advice = advise(own.clone(), 1);
        assert_eq!(advice, advise(own.clone(), 3));
        assert_eq!(advice.candidates[0].name, winner);
        let layout = Layout::from_json(&advice.layout.to_json()).unwrap();
        site.write(&input, |options| {
            options.mode = Mode::Overwrite;
            layout.fill(options);
        })
        .unwrap();
        let report = scan(&site, own.clone(), Engine::DuckDb, true);
        let ratio = advice.candidates[0].mean_bytes / report.mean_bytes;
        assert!((0.8..1.25).contains(&ratio), "{ratio}");
        assert!(report.fit.unwrap().fits);
        assert!(!scan(&site, other.clone(), Engine::DuckDb, true).fit.unwrap().fits);
    }
    let unknown = advise(vec!["kind = $1".into()], 1).candidates[0].mean_bytes;
    assert!((unknown / advise(by_kind, 1).candidates[0].mean_bytes - 1.0).abs() < 0.05);
}

#[test]
fn placeholders_follow_the_data_and_engines_differ_on_footers() {
    let site = Site::new();
    site.write(&site.input(0, scattered("a", 9000, 1).chain(scattered("b", 1000, 2))), |options| {
        options.partitioning = by_kind()
    })
    .unwrap();
    let conditions = || ["'a'", "'b'", "?"].map(|value| format!("kind = {value}"));
    let bytes = Vec::from_iter(
        scan(&site, conditions(), Engine::Generic, false)
            .estimates
            .iter()
            .map(|one| one.bytes as f64),
    );
    assert!((bytes[2] / (0.9 * bytes[0] + 0.1 * bytes[1]) - 1.0).abs() < 0.05, "{bytes:?}");
    let files = |engine| {
        scan(&site, conditions(), engine, false)
            .estimates
            .iter()
            .map(|one| one.files)
            .take(2)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [Engine::Generic, Engine::DuckDb, Engine::Sedona].map(files),
        [[1.0, 1.0], [1.0, 2.0], [2.0, 2.0]]
    );
}

#[test]
fn a_lake_that_is_not_clustered_keeps_the_order_of_its_input() {
    let site = Site::new();
    let adjust = |options: &mut WriteOptions| {
        (options.partitioning, options.cluster) = (by_kind(), Some(false));
        (options.max_rows, options.row_group_rows) = (Some(400), Some(64));
    };
    site.write(&site.input(0, scattered("a", 1000, 1)), adjust).unwrap();
    let files = site.files();
    assert!(files.len() >= 3 && files.iter().all(|(file, _)| file.path.starts_with("kind=a/part")));
    assert!(files.iter().flat_map(|(_, rows)| rows).map(|row| row.0).eq(0..1000));
}

#[test]
fn no_row_group_spans_the_antimeridian() {
    let site = Site::new();
    let fiji =
        (0..100).map(|n| point("a", if n % 10 == 0 { -179.0 } else { 178.0 }, f64::from(n) / 10.0));
    site.write(&site.input(0, fiji), |_| {}).unwrap();
    assert_eq!(
        scan(&site, [window([0.0, 0.0, 1.0, 1.0])], Engine::DuckDb, false).estimates[0].row_groups,
        0.0
    );
}

#[test]
fn a_version_1_layout_opens_and_a_later_one_is_refused() {
    let (text, mut options) = (include_str!("../fixtures/layout-v1.json"), WriteOptions::default());
    options.max_file_size = Some(1_000_000);
    Layout::from_json(text).unwrap().fill(&mut options);
    assert!(
        matches!(options.partitioning, Some(Partitioning::Column(name)) if name == "country_code")
    );
    assert_eq!(
        (options.row_group_rows, options.page_indexes, options.max_file_size),
        (Some(3072), Some(false), Some(1_000_000))
    );
    let later = Layout::from_json(&text.replace("\"version\": 1", "\"version\": 3")).unwrap_err();
    assert!(later.to_string().contains("format version 3"));
}

#[test]
fn each_column_that_the_log_names_is_a_candidate() {
    let site = Site::new();
    let row = |(id, (_, geometry)): (usize, (String, String))| {
        let (region, category) = (KINDS[id % 6], KINDS[id / 6 % 5]);
        format!(
            r#"{{"properties":{{"id":{id},"region":"{region}","Tags":{{"Main":"{category}"}}}},"geometry":{geometry}}}"#
        ) + "\n"
    };
    let input =
        site.save("in.geojsonl", scattered("", 12_000, 1).enumerate().map(row).collect::<String>());
    let mut options = AdviseOptions::default();
    options.data = vec![input.clone().into()];
    for (condition, winner) in [("region = 'b'", "region"), ("tags.main = 'b'", "Tags.Main")] {
        let mut conditions = vec![condition.to_owned(); 9];
        conditions.push("id = 1 AND region = 'a' AND tags.main = 'a'".to_owned());
        let advice = geoshard_lake::advise(&log(&site, conditions.clone()), &options, &()).unwrap();
        let tried = advice.candidates.iter().filter_map(|one| one.column.as_deref());
        assert_eq!(Vec::from_iter(BTreeSet::from_iter(tried)), ["Tags.Main", "region"]);
        assert_eq!(advice.notes, ["id has too many values to partition by."]);
        // The column is a key or is clustered by, which cost about the same in so small a lake.
        let chosen = advice.layout.to_json();
        assert!(chosen.contains(winner), "{chosen}");
        site.write(&input, |options| {
            options.mode = Mode::Overwrite;
            advice.layout.fill(options);
        })
        .unwrap();
        let real = scan(&site, conditions, Engine::DuckDb, false).mean_bytes;
        let ratio = advice.candidates[0].mean_bytes / real;
        assert!((0.75..1.33).contains(&ratio), "{ratio}");
    }
}

fn advise_and_write(site: &Site, input: &Location, conditions: Vec<String>) -> Advice {
    let mut options = AdviseOptions::default();
    options.data = vec![input.clone().into()];
    let advice = geoshard_lake::advise(&log(site, conditions), &options, &()).unwrap();
    let layout = Layout::from_json(&advice.layout.to_json()).unwrap();
    site.write(input, |options| layout.fill(options)).unwrap();
    advice
}

/// 20,000 rows, even over the place of `windows` and over 20 days.
fn visits(site: &Site) -> Location {
    let mut rng = fastrand::Rng::with_seed(3);
    let rows = (0..20_000).map(|id| {
        let (lon, lat, day) = (20.0 * rng.f64() - 1.0, 37.0 + 20.0 * rng.f64(), 10 + id / 1000);
        format!("{id},{lon},{lat},2026-01-{day},2026-01-{day}T12:{:02}:00\n", id % 60)
    });
    site.save("visits.csv", "id,lon,lat,load_date,seen\n".to_owned() + &rows.collect::<String>())
}

#[test]
fn a_time_that_comes_with_windows_is_clustered_beside_place_and_a_scan_agrees() {
    let site = Site::new();
    let conditions = Vec::from_iter(windows(4).zip(0..).map(|([west, south, ..], index)| {
        let (day, place) = (10 + index % 15, window([west, south, west + 5.0, south + 5.0]));
        format!("seen >= '2026-01-{day}' AND seen < '2026-01-{}' AND {place}", day + 3)
    }));
    let advice = advise_and_write(&site, &visits(&site), conditions.clone());
    let (best, report) = (&advice.candidates[0], scan(&site, conditions, Engine::DuckDb, true));
    assert!(best.written && best.name == "cells+columns", "{best:?}");
    assert!(advice.layout.cluster_by()[0].to_string().starts_with("seen"));
    assert!((best.mean_bytes / report.mean_bytes - 1.0).abs() < 0.01);
    assert!(report.fit.unwrap().saving < 0.03);
}

#[test]
fn an_advised_date_is_an_iso_directory_that_prunes() {
    let site = Site::new();
    let conditions = Vec::from_iter((10..30).map(|day| format!("load_date = '2026-01-{day}'")));
    advise_and_write(&site, &visits(&site), conditions.clone());
    assert!(site.files()[0].0.path.starts_with("load_date=2026-01-10/"));
    let report = scan(&site, conditions, Engine::Generic, false);
    assert!(report.estimates.iter().all(|one| one.files == 1.0));
}

#[test]
fn no_rewrite_rests_on_a_date_that_depends_on_the_zone() {
    let site = Site::new();
    let keys = Partitioning::Keys(vec![geoshard_lake::PartitionKey::new("day(seen)")]);
    site.write(&visits(&site), |options| options.partitioning = Some(keys.clone())).unwrap();
    let days = ["DATE '2026-01-12'", "(TIMESTAMPTZ '2026-01-12 23:00:00-05')::DATE"];
    let report = scan(&site, days.map(|day| format!("seen >= {day}")), Engine::DuckDb, false);
    assert_eq!(
        Vec::from_iter(report.estimates.iter().map(|one| one.rewrite.is_some())),
        [true, false]
    );
}

#[test]
fn two_columns_that_every_query_tests_are_both_keys() {
    let site = Site::new();
    let mut rng = fastrand::Rng::with_seed(5);
    let row = |id: usize| {
        let (region, shift, lon, lat) = (KINDS[id % 6], KINDS[id / 6 % 5], rng.f64(), rng.f64());
        format!("{id},{region},{shift},{lon},{lat}\n")
    };
    let input = site.save(
        "in.csv",
        "id,region,shift,lon,lat\n".to_owned() + &String::from_iter((0..20_000).map(row)),
    );
    let conditions =
        (0..30).map(|at| format!("region = '{}' AND shift = '{}'", KINDS[at % 6], KINDS[at % 5]));
    let advice = advise_and_write(&site, &input, conditions.collect());
    assert_eq!(
        BTreeSet::from_iter(advice.layout.by().iter().map(String::as_str)),
        ["region", "shift"].into()
    );
}

#[test]
fn a_few_heavy_shapes_get_small_row_groups() {
    let site = Site::new();
    let mut rng = fastrand::Rng::with_seed(6);
    let line = |id: usize| {
        let (x, y) = ((id % 10 * 2) as f64, (37 + id / 10 * 2) as f64);
        let corners =
            Vec::from_iter((0..2000).map(|_| format!("{} {}", x + rng.f64(), y + rng.f64())));
        format!("{id},\"LINESTRING ({})\"\n", corners.join(","))
    };
    let input =
        site.save("in.csv", "id,geometry\n".to_owned() + &String::from_iter((0..100).map(line)));
    let advice = advise_and_write(&site, &input, windows(2).map(window).collect());
    assert!(advice.candidates[0].row_group_rows <= 8, "{:?}", advice.layout);
}

#[test]
fn a_query_is_not_moved_to_a_null() {
    let site = Site::new();
    let row = |id: usize| {
        let name = if id.is_multiple_of(20) { format!("n{id}") } else { String::new() };
        format!("{id},{name},{},{}\n", id % 170, id % 83)
    };
    let input = site
        .save("in.csv", "id,name,lon,lat\n".to_owned() + &String::from_iter((0..20_000).map(row)));
    let conditions = (0..30).map(|at| format!("name = 'n{}'", 620 * at));
    let best = &advise_and_write(&site, &input, conditions.collect()).candidates[0];
    assert!(best.mean_bytes_elsewhere < 1.5 * best.mean_bytes, "{best:?}");
}

#[test]
fn each_duckdb_prunes_on_its_own_spellings() {
    let site = Site::new();
    // Ten row groups from west to east, each with a code and a year of its own.
    let row = |id: usize| {
        let (group, day) = (id / 100, 1 + id % 28);
        format!("{id},a,c{group}x{id},202{group}-03-{day:02}T12:00:00,{group}.5,1\n")
    };
    let rows = "id,kind,code,seen,lon,lat\n".to_owned() + &String::from_iter((0..1000).map(row));
    site.write(&site.save("in.csv", rows), |options| {
        (options.partitioning, options.cluster) = (by_kind(), Some(false));
        options.row_group_rows = Some(100);
    })
    .unwrap();
    for (condition, wanted) in [
        ("bbox.xmin < 1 OR bbox.xmin > 8", [10.0, 3.0]),
        ("bbox.xmin < 1 OR bbox.xmax > 8", [10.0, 10.0]),
        ("bbox['xmin'] > 8", [10.0, 2.0]),
        ("substr(code, 1, 2) = 'c3'", [10.0, 1.0]),
        ("left(code, 2) IN ('c3', 'c7')", [10.0, 2.0]),
        ("substr(code, 2, 1) = '3'", [10.0, 10.0]),
        ("year(seen) > 2026", [10.0, 3.0]),
        ("year(seen) BETWEEN 2021 AND 2022", [10.0, 2.0]),
        ("seen::DATE = '2024-03-28'", [1.0, 1.0]),
        ("date_trunc('month', seen) = DATE '2024-03-01'", [1.0, 1.0]),
        ("date_trunc('quarter', seen) >= '2027-04-01'", [2.0, 2.0]),
        ("date_trunc('week', seen) = '2024-02-26'", [1.0, 1.0]),
        ("date_trunc('year', seen) IN ('2021-01-01', '2023-01-01')", [10.0, 2.0]),
        ("seen < TIMESTAMP '2020-03-01' + INTERVAL 14 MONTH", [2.0, 2.0]),
        ("seen >= DATE '2029-04-01' - INTERVAL '7 days'", [1.0, 1.0]),
        ("seen >= DATE '2029-04-01' - INTERVAL '1' DAY", [0.0, 0.0]),
        ("struct_extract(bbox, 'xmin') > 8", [2.0, 2.0]),
        ("seen::DATE < '2024-03-01'", [10.0, 4.0]),
    ] {
        let groups =
            |engine| scan(&site, [condition.to_owned()], engine, false).estimates[0].row_groups;
        assert_eq!([Engine::DuckDb, Engine::DuckDb2].map(groups), wanted, "{condition}");
    }
}
