//! Time keys, several keys, and columns to cluster by.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use geoshard_io::Location;
use geoshard_lake::{
    ClusterColumn, Layout, Mode, PartitionKey, Partitioning, ReadOptions, WriteOptions,
};

use crate::Site;

fn by(keys: &[&str]) -> Option<Partitioning> {
    Some(Partitioning::Keys(keys.iter().map(|key| PartitionKey::new(key)).collect()))
}

fn cluster_by(columns: &[&str]) -> Option<Vec<ClusterColumn>> {
    Some(columns.iter().map(|column| column.parse().unwrap()).collect())
}

impl Site {
    /// Each row is its `kind` and `seen`, with a comma between.
    fn events(&self, first_id: usize, rows: &[&str]) -> Location {
        let lines = rows.iter().zip(first_id..).map(|(row, id)| format!("{id},{row},9.5,47.5\n"));
        let text = format!("id,kind,seen,lon,lat\n{}", String::from_iter(lines));
        self.save(&format!("{first_id}.csv"), text)
    }

    fn folders(&self) -> Vec<String> {
        let folder = |path: &str| path.rsplit_once('/').unwrap().0.to_owned();
        let files = self.files();
        BTreeSet::from_iter(files.iter().map(|(file, _)| folder(&file.path))).into_iter().collect()
    }

    fn rows_scanned(&self, condition: &str) -> u64 {
        let mut options = ReadOptions::default();
        options.condition = Some(condition.to_owned());
        geoshard_lake::read(&self.lake(), &options).unwrap().rows_scanned
    }

    /// Positions over 16 days, of three kinds.
    fn positions(&self) -> Location {
        let mut rng = fastrand::Rng::with_seed(1);
        let lines = (0..6400).map(|id| {
            let (kind, day) = (["bus", "car", "van"][rng.usize(..3)], rng.u8(1..=16));
            format!("{id},{kind},2026-01-{day:02}T00:00:00,{},{}\n", rng.f64(), rng.f64())
        });
        self.save("positions.csv", format!("id,kind,seen,lon,lat\n{}", String::from_iter(lines)))
    }
}

#[test]
fn a_time_key_is_in_utc_and_a_null_has_a_directory() {
    for (key, names) in [
        ("hour", ["1969-12-31T23", "2026-01-01T01"]),
        ("day", ["1969-12-31", "2026-01-01"]),
        ("month", ["1969-12", "2026-01"]),
        ("year", ["1969", "2026"]),
    ] {
        let site = Site::new();
        let input =
            site.events(0, &["a,1969-12-31T23:59:59.5Z", "a,2025-12-31T23:30:00-02:00", "a,"]);
        site.write(&input, |options| options.partitioning = by(&[&format!("{key}(seen)")]))
            .unwrap();
        let names = names.into_iter().chain(["no_value"]);
        assert_eq!(site.folders(), Vec::from_iter(names.map(|name| format!("seen_{key}={name}"))));
        assert_eq!(site.ids_where("seen = '1969-12-31T23:59:59.5'"), [0]);
        assert_eq!(site.ids_where("seen IS NULL"), [2]);
        assert_eq!(site.delete("seen < '2026-01-01T01:30:00'").rows_removed, 1);
        assert_eq!(geoshard_lake::check(&site.lake(), &Default::default()).unwrap().problems, 0);
    }
}

#[test]
fn a_date_is_the_key_until_it_has_a_null_or_becomes_a_timestamp() {
    for (later, folders) in [
        ("a,2026-01-02", ["seen=2026-01-01", "seen=2026-01-02"]),
        ("a,", ["seen_key=2026-01-01", "seen_key=no_value"]),
        (
            "a,2026-01-01T12:00:00",
            ["seen_key=v_2026_01_01T00_00_00", "seen_key=v_2026_01_01T12_00_00"],
        ),
    ] {
        let site = Site::new();
        let first = site.events(0, &["a,2026-01-01"]);
        site.write(&first, |options| options.partitioning = by(&["seen"])).unwrap();
        site.append(&site.events(1, &[later])).unwrap();
        assert_eq!(site.folders(), folders);
        assert_eq!(site.ids_where("seen = '2026-01-01'"), [0]);
    }
}

#[test]
fn dates_under_a_layout_of_version_1_keep_their_names() {
    let (site, text) = (Site::new(), include_str!("../fixtures/layout-v1.json"));
    let layout = Layout::from_json(&text.replace("country_code", "seen")).unwrap();
    site.write(&site.events(0, &["a,2026-01-01"]), |options| layout.fill(options)).unwrap();
    let append = |options: &mut WriteOptions| {
        (options.mode, options.partitioning) = (Mode::Append, by(&["seen"]));
    };
    site.write(&site.events(1, &["a,2026-01-02"]), append).unwrap();
    site.write(&site.lake(), |options| options.mode = Mode::Overwrite).unwrap();
    assert_eq!(site.folders(), ["seen_key=v_2026_01_01", "seen_key=v_2026_01_02"]);
}

#[test]
fn a_value_has_one_name_at_its_level() {
    let site = Site::new();
    let first = site.events(0, &["a/b,2026-01-01", "%,2026-01-01", ",2026-01-01"]);
    site.write(&first, |options| options.partitioning = by(&["seen", "kind"])).unwrap();
    site.append(&site.events(3, &["a b,2026-01-02", "a/b,2026-01-02"])).unwrap();
    assert_eq!(
        site.folders(),
        [
            "seen=2026-01-01/kind_key=no_value",
            "seen=2026-01-01/kind_key=v__",
            "seen=2026-01-01/kind_key=v_a_b",
            "seen=2026-01-02/kind_key=v_a_b",
            "seen=2026-01-02/kind_key=v_a_b_2",
        ]
    );
    assert_eq!(site.ids_where("kind = 'a/b'"), [0, 4]);
    assert_eq!(site.ids_where("kind = '%' OR kind IS NULL"), [1, 2]);
}

#[test]
fn only_the_level_with_a_fault_gets_a_derived_key() {
    let site = Site::new();
    let first = site.events(0, &["de,2026-01-01"]);
    site.write(&first, |options| options.partitioning = by(&["kind", "seen"])).unwrap();
    assert_eq!(site.append(&site.events(1, &["de,2026-01-02"])).unwrap().rows_rewritten, 0);
    let written = site.append(&site.events(2, &["DE,2026-01-03"])).unwrap();
    assert_eq!((written.keys, written.rows_rewritten), (vec!["kind_key".into(), "seen".into()], 2));
    assert_eq!(site.ids_where("kind = 'de'"), [0, 1]);
}

#[test]
fn wrong_keys_and_columns_are_refused() {
    let site = Site::new();
    let input = site.events(0, &["a,2026-01-01"]);
    for (keys, columns, reason) in [
        (&["day(kind)"][..], &[][..], "day(kind) needs a date or a timestamp"),
        (&["week(seen)"], &[], "A time key is hour, day, month or year"),
        (&["day(sen)"], &[], "there is no column \"sen\""),
        (&["kind", "KIND"], &[], "has kind twice"),
        (&[], &[], "from 1 to 8 keys"),
        (&["kind"], &["geometry"], "needs text, a number"),
        (&["kind"], &["id", "id:2"], "has \"id\" twice"),
    ] {
        let adjust = |options: &mut WriteOptions| {
            (options.partitioning, options.cluster_by) = (by(keys), cluster_by(columns));
        };
        let error = site.write(&input, adjust).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
    assert!(["a:0", "a:-1", "a:NaN"].iter().all(|text| text.parse::<ClusterColumn>().is_err()));
    for text in ["addr:city", "level:1:1", "seen:0.5"] {
        assert_eq!(text.parse::<ClusterColumn>().unwrap().to_string(), text);
    }
}

#[test]
fn a_version_2_layout_is_kept_by_the_lake() {
    let (site, text) = (Site::new(), include_str!("../fixtures/layout-v2.json"));
    let layout = Layout::from_json(text).unwrap();
    assert_eq!(layout.to_json(), text);
    let as_first = Layout::from_json(&text.replace("\"version\": 2", "\"version\": 1"));
    assert!(as_first.unwrap_err().to_string().contains("needs version 2"));

    site.write(&site.events(0, &["a,2026-01-01"]), |options| layout.fill(options)).unwrap();
    site.write(&site.lake(), |options| options.mode = Mode::Overwrite).unwrap();
    let stored = geoshard_lake::info(&site.lake()).unwrap().layout;
    assert_eq!(stored.by_keys, ["month(seen)", "kind"]);
    assert_eq!(stored.cluster_by, ["seen:2"]);

    let more = site.events(1, &["a,2026-02-01"]);
    let append = |keys: &[&str], columns: &[&str]| {
        site.write(&more, |options| {
            (options.partitioning, options.cluster_by) = (by(keys), cluster_by(columns));
            options.mode = Mode::Append;
        })
    };
    assert!(append(&["day(seen)", "kind"], &["seen:2"]).is_err());
    assert!(append(&["month(seen)", "kind"], &["seen"]).is_err());
    append(&["MONTH(Seen)", "kind"], &["SEEN:2"]).unwrap();
    assert_eq!(site.folders(), ["seen_month=2026-01/kind=a", "seen_month=2026-02/kind=a"]);
}

#[test]
fn a_heavier_column_gets_more_cuts_and_no_value_is_cut_through() {
    let scanned = |columns: &[&str], condition: &str| {
        let site = Site::new();
        let adjust = |options: &mut WriteOptions| {
            (options.cluster_by, options.row_group_rows) = (cluster_by(columns), Some(100));
        };
        site.write(&site.positions(), adjust).unwrap();
        site.assert_holds_ids_below(6400);
        (site.rows_scanned(condition), site.ids_where(condition).len() as u64)
    };
    let a_day = ["id", "seen:0.5", "seen:2"].map(|one| scanned(&[one], "seen = '2026-01-03'").0);
    assert!(a_day[0] > 6000 && a_day[1] < 2000 && 2 * a_day[2] < a_day[1], "{a_day:?}");
    let (read, wanted) = scanned(&["kind"], "kind = 'car'");
    assert_eq!(read, wanted);
}

#[test]
fn clustering_by_columns_is_the_same_on_any_threads() {
    let [one, three] = [1, 3].map(|threads| {
        let site = Site::new();
        let adjust = |options: &mut WriteOptions| {
            (options.cluster_by, options.row_group_rows) =
                (cluster_by(&["kind", "seen"]), Some(50));
            (options.max_rows, options.threads) = (Some(2000), NonZeroUsize::new(threads));
        };
        site.write(&site.positions(), adjust).unwrap();
        Vec::from_iter(site.files().into_iter().map(|(_, rows)| rows))
    });
    assert_eq!(one, three);
}
