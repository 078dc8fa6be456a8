//! Which of a log's tables a scan takes to be its lake.

use geoshard_lake::{LakeError, ScanOptions, WriteOptions};

use crate::{Site, by_kind, scattered};

/// The tables that count for a lake in `folder`. `HERE` stands for the folder above it.
fn counted(folder: &str, tables: &[&str]) -> Result<Vec<usize>, LakeError> {
    let (site, mut write, mut options) =
        (Site::new(), WriteOptions::default(), ScanOptions::default());
    (write.partitioning, options.fit) = (by_kind(), Some(false));
    let lake = site.path(folder).into();
    geoshard_lake::write(&[site.input(0, scattered("a", 10, 1))], &lake, &write, &()).unwrap();
    let here = site.path("").canonicalize().unwrap();
    let query = |table: &&str| {
        format!("SELECT id FROM {};\n", table.replace("HERE", &here.to_string_lossy()))
    };
    site.save("log.sql", tables.iter().map(query).collect::<String>());
    let report = geoshard_lake::scan(&lake, &[site.path("log.sql")], &options)?;
    assert_eq!((report.log.queries + report.log.other_tables) as usize, tables.len());
    Ok(report.estimates.iter().map(|one| one.line as usize - 1).collect())
}

#[test]
fn queries_on_other_paths_and_tables_are_left_out() {
    let (buildings, roads) = ("'/r/theme=buildings/*/*'", "'/r/roads/*.parquet'");
    let cases: [(&str, &[&str], &[usize]); 10] = [
        ("places", &[buildings, buildings, "'/r/theme=places/type=place/*'"], &[2]),
        ("places", &["'/r/set=roads/*'", "'/r/set=roads/*'", "'/r/set=places/*'"], &[2]),
        ("places", &["'/places/roads/*'", "'/places/roads/*'", "'s3://b/places/**'"], &[2]),
        (
            "places",
            &["'/old/places/*'", "'/old/places/*'", "'HERE/places/*'", "'places/*'"],
            &[2, 3],
        ),
        ("places", &["roads", "roads", "db.places", "places", roads], &[2, 3]),
        (
            "places",
            &["'/r/roads.parquet'", "'/r/places_1.parquet'", "'/r/places_2.parquet'"],
            &[1, 2],
        ),
        // With no table of its name, the most used is taken.
        ("lake", &[buildings, "'/r/theme=base/*/*'", "'/r/theme=base/*/a.parquet'"], &[1, 2]),
        // Partitions and files are no tables of their own.
        (
            "lake",
            &[
                "'/r/p/kind=a/*'",
                "'/r/p/day=2024-01-01/x.parquet'",
                "'/r/p/part-0.parquet'",
                "'/r/p/2024/01/*.parquet'",
                "read_parquet(['/r/p/kind=a/1.parquet', '/r/p/kind=b/2.parquet'])",
                roads,
            ],
            &[0, 1, 2, 3, 4],
        ),
        ("a", &["'/r/a/kind=a/*'", "'/r/a/kind=b/*'", roads], &[0, 1]),
        // A name or a parameter may stand for this path.
        ("places", &["features", "read_parquet($1)", "'places/*'", roads], &[0, 1, 2]),
    ];
    for (folder, tables, wanted) in cases {
        assert_eq!(counted(folder, tables).unwrap(), wanted, "{tables:?}");
    }
    let refused = counted("theme=places", &[buildings]).unwrap_err().to_string();
    assert!(refused.contains("no query reads") && refused.contains("theme=buildings"), "{refused}");
}
