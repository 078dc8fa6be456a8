//! Lakes that are partitioned by a member of a struct column.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, Int64Array, RecordBatch, StringArray, StructArray};
use arrow_schema::{DataType, Field};
use geoshard_io::{Input, Location, Table};
use geoshard_lake::distributed::{Driver, Task};
use geoshard_lake::{Mode, Partitioning, WriteOptions};
use serde_json::{Value, json};

use crate::Site;

fn by(path: &str) -> Option<Partitioning> {
    Some(Partitioning::Column(path.into()))
}

/// Features with these properties, and ids from `first_id`.
fn features(site: &Site, first_id: usize, properties: &[Value]) -> Location {
    let line = |(properties, id): (&Value, usize)| {
        let mut properties = properties.clone();
        properties["id"] = id.into();
        let geometry = json!({ "type": "Point", "coordinates": [9, 47] });
        format!(
            "{}\n",
            json!({ "type": "Feature", "properties": properties, "geometry": geometry })
        )
    };
    let path = site.path(&format!("{first_id}.geojsonl"));
    std::fs::write(&path, properties.iter().zip(first_id..).map(line).collect::<String>()).unwrap();
    path.into()
}

/// Each row's directory, in the order of their ids.
fn directories(site: &Site) -> Vec<String> {
    let mut by_id = BTreeMap::new();
    for (file, rows) in site.files() {
        by_id.extend(
            rows.iter().map(|(id, _)| (*id, file.path.split('/').next().unwrap().to_owned())),
        );
    }
    by_id.into_values().collect()
}

fn living_in(country: &str) -> Value {
    json!({ "owner": { "address": { "country": country } } })
}

#[test]
fn a_path_of_any_depth_partitions_a_write_and_its_appends() {
    let site = Site::new();
    let first = features(&site, 0, &[living_in("DE"), living_in("FR"), json!({ "owner": null })]);
    site.write(&first, |options| options.partitioning = by("properties.Owner.address.country"))
        .unwrap();
    site.write(&features(&site, 3, &[living_in("FR")]), |options| options.mode = Mode::Append)
        .unwrap();
    site.write(&features(&site, 4, &[living_in("LI")]), |options| {
        (options.mode, options.partitioning) =
            (Mode::Append, by("properties.owner.address.country"))
    })
    .unwrap();
    let expected = ["DE", "FR", "no_value", "FR", "LI"]
        .map(|value| format!("owner_address_country_key={value}"));
    assert_eq!(directories(&site), expected);

    let lacking =
        site.write(&features(&site, 5, &[json!({})]), |options| options.mode = Mode::Append);
    assert!(lacking.unwrap_err().to_string().contains("no column \"owner.address.country\""));
}

#[test]
fn a_column_whose_own_name_has_dots_wins() {
    let site = Site::new();
    let input =
        features(&site, 0, &[json!({ "a.b": "own", "a": { "b": "member", "c.d": "dotted" } })]);
    for (path, expected) in [("a.b", "a_b_key=own"), ("a.c.d", "a_c_d_key=dotted")] {
        site.write(&input, |options| {
            (options.mode, options.partitioning) = (Mode::Overwrite, by(path))
        })
        .unwrap();
        assert_eq!(directories(&site), [expected]);
    }
}

#[test]
fn a_wrong_path_is_told_what_there_is() {
    let site = Site::new();
    let input = features(&site, 0, &[living_in("DE")]);
    for (path, expected) in [
        ("owner.address.land", "the members of owner.address are country"),
        ("id.x", "id is BIGINT, which has no members"),
        ("nothing.x", "the columns are "),
        ("owner.address", "a partition needs text, a number or a date"),
    ] {
        let error = site.write(&input, |options| options.partitioning = by(path)).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

/// A member that cannot be null has some value even where its struct is null.
#[test]
fn a_distributed_write_takes_a_path_and_a_null_struct_has_no_value() {
    let site = Site::new();
    let address = StructArray::new(
        vec![Field::new("country", DataType::Utf8, false)].into(),
        vec![Arc::new(StringArray::from(vec!["DE", "DE", "FR"]))],
        Some(vec![true, false, true].into()),
    );
    let point = [[1, 1, 0, 0, 0].as_slice(), &[0; 16]].concat();
    let columns: [(_, ArrayRef); 3] = [
        ("id", Arc::new(Int64Array::from(vec![0, 1, 2]))),
        ("address", Arc::new(address)),
        ("geometry", Arc::new(BinaryArray::from_iter_values([&point; 3]))),
    ];
    let (batch, path) = (RecordBatch::try_from_iter(columns).unwrap(), site.path("rows.parquet"));
    let file = std::fs::File::create(&path).unwrap();
    let mut writer = parquet::arrow::ArrowWriter::try_new(file, batch.schema(), None).unwrap();
    writer.write(&batch).and_then(|()| writer.close()).unwrap();
    let input = Location::from(path);
    let table = Table::open(std::slice::from_ref(&input), &mut |_| Ok(())).unwrap();

    let mut options = WriteOptions::default();
    options.partitioning = by("address.country");
    let mut driver = Driver::begin(&table, &site.lake(), &options, (false, &[])).unwrap();
    let batches = [Ok::<_, geoshard_lake::LakeError>(batch)].into_iter();
    let surveys = Task::new(&driver.brief()).unwrap().survey(&table, batches, 1.0).unwrap();
    assert_eq!(driver.divide(surveys, 1, true).unwrap(), 1);
    let report = Task::new(&driver.brief()).unwrap().write(0, &Input::from(input)).unwrap();
    driver.commit(&[report]).unwrap();
    assert_eq!(
        directories(&site),
        ["DE", "no_value", "FR"].map(|value| format!("address_country_key={value}"))
    );
}

#[test]
fn short_and_long_values_that_start_alike_stay_apart() {
    let site = Site::new();
    let values = Vec::from_iter((0..3).flat_map(|_| (1..20).map(|length| "k".repeat(length))));
    let rows = Vec::from_iter(values.iter().map(|value| json!({ "kind": value })));
    site.write(&features(&site, 0, &rows), |options| options.partitioning = by("kind")).unwrap();
    assert_eq!(
        directories(&site),
        Vec::from_iter(values.iter().map(|value| format!("kind={value}")))
    );
}
