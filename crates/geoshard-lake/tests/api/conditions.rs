use geoshard_core::Window;
use geoshard_io::{Bounds, Listed};
use geoshard_lake::{Partitioning, condition};

use crate::{Site, by_kind};

/// Evaluates the few forms that a condition has.
fn holds(sql: &str, file: &Listed, row: Bounds) -> bool {
    let term = |term: &str| match term.trim_matches(['(', ')']).splitn(3, ' ').collect::<Vec<_>>()[..]
    {
        ["FALSE"] => false,
        ["bbox.xmin", "<=", limit] => row.xmin <= limit.parse().unwrap(),
        ["bbox.ymin", "<=", limit] => row.ymin <= limit.parse().unwrap(),
        ["bbox.xmax", ">=", limit] => row.xmax >= limit.parse().unwrap(),
        ["bbox.ymax", ">=", limit] => row.ymax >= limit.parse().unwrap(),
        [key, "=" | "IN", values] => file.hive_keys().iter().any(|(name, value)| {
            name == key && values.contains(&format!("'{}'", value.as_ref().unwrap()))
        }),
        _ => panic!("{term}"),
    };
    sql.split(" AND ").all(|either| either.split(" OR ").any(term))
}

#[test]
fn no_row_is_missed_and_partitions_are_pruned() {
    let mut rng = fastrand::Rng::with_seed(1);
    for partitioning in [by_kind(), Some(Partitioning::FixedCells(0)), None] {
        let site = Site::new();
        let roads = Vec::from_iter((0..2000).map(|index| {
            let (lon, lat, length) = (
                rng.f64() * 360.0 - 180.0,
                rng.f64() * 170.0 - 85.0,
                if index % 200 == 0 { 150.0 } else { 1.0 },
            );
            let end = [(lon + length * (rng.f64() - 0.5)).clamp(-180.0, 180.0), lat + rng.f64()];
            (
                format!("k{}", (lat + 90.0) as u8 / 30),
                format!("{{\"type\":\"LineString\",\"coordinates\":[[{lon},{lat}],{end:?}]}}"),
            )
        }));
        site.write(&site.input(0, roads), |options| {
            (options.partitioning, options.max_rows) = (partitioning, Some(60))
        })
        .unwrap();
        let (files, mut files_read) = (site.files(), 0);
        for round in 0..300 {
            if round == 200 {
                // Any lake has footers, and they must give as good an answer.
                std::fs::remove_file(site.path("lake/_geoshard.json")).unwrap();
            }
            let (west, south) = (
                if round % 3 == 0 { 180.0 - rng.f64() * 9.0 } else { rng.f64() * 360.0 - 180.0 },
                rng.f64() * 160.0 - 85.0,
            );
            let (east, north) =
                ((west + 180.0 + rng.f64() * 20.0) % 360.0 - 180.0, south + rng.f64() * 10.0);
            let sql =
                condition(&site.lake(), &[Window::new(west, south, east, north).unwrap()]).unwrap();
            for (file, rows) in &files {
                for row in rows.iter().filter_map(|(_, bounds)| *bounds) {
                    let in_longitude = if west <= east {
                        row.xmax >= west && row.xmin <= east
                    } else {
                        row.xmax >= west || row.xmin <= east
                    };
                    assert_eq!(
                        holds(&sql, file, row),
                        in_longitude && row.ymax >= south && row.ymin <= north,
                        "{row:?} under {sql}"
                    );
                }
                files_read += usize::from(holds(&sql, file, [-180.0, -90.0, 180.0, 90.0].into()));
            }
        }
        assert!(files_read < 300 * files.len() / 4, "{files_read} reads of {} files", files.len());
    }
}
