//! Lakes written through the public interface, and read back.

mod appends;
mod conditions;
mod costs;
mod layouts;
mod logs;
mod paths;

use std::path::PathBuf;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use geoshard_io::{Bounds, Listed, Location, Table, Wkb};
use geoshard_lake::{LakeError, WriteOptions, Written};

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
