//! Lakes written through the public interface, and read back.

mod appends;
mod commits;
mod conditions;
mod costs;
mod keys;
mod large_logs;
mod layouts;
mod logs;
mod own_table;
mod paths;
mod receipts;
mod retyped;
mod upkeep;

use std::path::PathBuf;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use geoshard_io::{Bounds, Listed, Location, Table, Wkb};
use geoshard_lake::{LakeError, Mode, ReadOptions, WriteOptions, Written};

/// A scratch folder with room for one lake.
struct Site(tempfile::TempDir);

type Row = (usize, Option<Bounds>);

impl Site {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn lake(&self) -> Location {
        self.path("lake").into()
    }

    /// Saves rows, each as its `kind` and its geometry's JSON, with ids from `first_id`.
    fn input(&self, first_id: usize, rows: impl IntoIterator<Item = (String, String)>) -> Location {
        let line = |((kind, geometry), id)| {
            format!(
                "{{\"properties\":{{\"id\":{id},\"kind\":\"{kind}\"}},\"geometry\":{geometry}}}\n"
            )
        };
        let path = self.path(&format!("from-{first_id}.geojsonl"));
        std::fs::write(&path, rows.into_iter().zip(first_id..).map(line).collect::<String>())
            .unwrap();
        path.into()
    }

    fn write(
        &self,
        input: &Location,
        adjust: impl FnOnce(&mut WriteOptions),
    ) -> Result<Written, LakeError> {
        let mut options = WriteOptions::default();
        adjust(&mut options);
        geoshard_lake::write(std::slice::from_ref(input), &self.lake(), &options, &())
    }

    fn append(&self, input: &Location) -> Result<Written, LakeError> {
        self.write(input, |options| options.mode = Mode::Append)
    }

    fn compact(&self) -> Written {
        geoshard_lake::compact(&self.lake(), &Default::default(), &()).unwrap()
    }

    fn delete(&self, condition: &str) -> Written {
        geoshard_lake::delete(&self.lake(), condition, &Default::default(), &()).unwrap()
    }

    fn ids_where(&self, condition: &str) -> Vec<i64> {
        ids_where(&self.lake(), condition)
    }

    fn save(&self, name: &str, text: impl AsRef<[u8]>) -> Location {
        std::fs::write(self.path(name), text).unwrap();
        self.path(name).into()
    }

    fn of_fixture(name: &str) -> Self {
        let site = Self::new();
        let fixture = Location::from(
            PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name),
        );
        for file in fixture.list().unwrap() {
            site.save("copy", fixture.join(&file.path).read().unwrap().unwrap());
            site.lake().join(&file.path).move_in(&site.path("copy")).unwrap();
        }
        site
    }

    /// Each data file, with the id and box of each of its rows.
    fn files(&self) -> Vec<(Listed, Vec<Row>)> {
        let rows = |file: &Listed| {
            let table = Table::open(&[self.lake().join(&file.path)], &mut |_| Ok(())).unwrap();
            let mut rows = Vec::new();
            for batch in table.read(0..table.parts()).map(|rows| rows.unwrap().batch) {
                let ids =
                    batch["id"].as_primitive::<Int64Type>().values().iter().map(|&id| id as usize);
                rows.extend(
                    ids.zip(
                        batch["geometry"]
                            .as_binary::<i32>()
                            .iter()
                            .map(|bytes| Wkb::parse(bytes?)?.bounds(false)),
                    ),
                );
            }
            rows
        };
        let data = self.lake().list().unwrap().into_iter().filter(Listed::looks_like_parquet);
        data.map(|file| (file.clone(), rows(&file))).collect()
    }

    #[track_caller]
    fn assert_holds_ids_below(&self, count: usize) {
        let mut ids: Vec<usize> =
            self.files().into_iter().flat_map(|(_, rows)| rows).map(|(id, _)| id).collect();
        ids.sort_unstable();
        assert!(ids.iter().copied().eq(0..count), "{} rows, not {count}", ids.len());
    }
}

/// In order.
fn ids_where(lake: &Location, condition: &str) -> Vec<i64> {
    let (mut options, mut ids) = (ReadOptions::default(), Vec::new());
    options.condition = Some(condition.to_owned());
    let add = |batch: arrow_array::RecordBatch| {
        ids.extend(batch["id"].as_primitive::<Int64Type>().values());
        Ok(())
    };
    geoshard_lake::read(lake, &options).unwrap().for_each(&(), add).unwrap();
    ids.sort_unstable();
    ids
}

/// Points that crowd towards one spot.
fn scattered(kind: &str, count: usize, seed: u64) -> impl Iterator<Item = (String, String)> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..count).map(move |_| {
        let reach = 80.0 * rng.f64().powi(4);
        point(kind, 9.0 + reach * (rng.f64() - 0.5), 47.0 + reach * (rng.f64() - 0.5))
    })
}

fn point(kind: &str, lon: f64, lat: f64) -> (String, String) {
    (kind.to_owned(), format!("{{\"type\":\"Point\",\"coordinates\":[{lon},{lat}]}}"))
}

fn by_kind() -> Option<geoshard_lake::Partitioning> {
    Some(geoshard_lake::Partitioning::Column("kind".into()))
}
