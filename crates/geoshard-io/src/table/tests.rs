use std::num::NonZeroUsize;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{
    Array, ArrayRef, Float64Array, ListArray, RecordBatch, StringArray, StructArray,
};
use arrow_schema::{DataType, Field};
use arrow_select::concat::concat_batches;
use sha2::{Digest, Sha256};

use super::memory::{Adapter, Saver};
use super::*;
use crate::{ReadOptions, Reader, Wkb};

/// All of its rows, the places of its rejected records, and its notes.
fn read(input: Input) -> (RecordBatch, Vec<String>, Vec<String>) {
    let mut places = Vec::new();
    let table = Table::open(&[input], &mut |rejected| {
        places.extend(rejected.iter().map(|one| one.place.to_string()));
        Ok(())
    });
    let table = table.unwrap();
    let batches = Vec::from_iter(table.read(0..table.parts()).map(|rows| rows.unwrap().batch));
    let rows = concat_batches(table.schema(), &batches).unwrap();
    assert_eq!(rows.num_rows() as u64, table.rows());
    (rows, places, table.notes().to_vec())
}

/// Checks on the way that threads and memory change nothing.
fn read_text(name: &str, text: &str) -> (RecordBatch, Vec<String>, Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, text).unwrap();
    let [first, second] = [(1, None), (4, Some(1 << 20))].map(|(threads, memory)| {
        let threads = NonZeroUsize::new(threads);
        read(Location::from(path.clone()).read_as(ReadOptions {
            threads,
            memory,
            ..ReadOptions::default()
        }))
    });
    assert_eq!(first, second);
    first
}

fn types(rows: &RecordBatch) -> Vec<(&str, &DataType)> {
    let fields = rows.schema_ref().fields().iter();
    fields.map(|field| (&**field.name(), field.data_type())).collect()
}

fn points(rows: &RecordBatch) -> Vec<Option<(f64, f64)>> {
    let point =
        |wkb| geo_types::Point::try_from(Wkb::parse(wkb).unwrap().to_shape()).unwrap().x_y();
    rows["geometry"].as_binary::<i32>().iter().map(|wkb| wkb.map(point)).collect()
}

#[test]
fn the_last_json_record_widens_the_first_batch() {
    let usual = "{\"code\":1.50,\"count\":7,\"lon\":9,\"lat\":47}\n".repeat(20_000);
    let last = r#"{"id":1,"properties":{"late":[true],"code":"x","count":0.5},"geometry":null}"#;
    let (rows, rejected, notes) =
        read_text("a.jsonl", &format!("{usual}{{\"a\":1}}\n{usual}?\n{last}"));
    use DataType::*;
    let late = DataType::new_list(Boolean, true);
    assert_eq!(
        types(&rows),
        [
            ("id", &Int64),
            ("code", &Utf8),
            ("count", &Float64),
            ("lon", &Int64),
            ("lat", &Int64),
            ("a", &Int64),
            ("late", &late),
            ("geometry", &Binary)
        ]
    );
    assert_eq!(rows["code"].as_string::<i32>().value(0), "1.50");
    assert_eq!(rows["count"].as_primitive::<Float64Type>().value(0), 7.0);
    assert_eq!((rows["late"].null_count(), points(&rows)[0]), (40_001, Some((9.0, 47.0))));
    assert_eq!(rejected, ["line 40002"]);
    assert!(notes[0].ends_with(r#"become text: "code"."#), "{notes:?}");
    assert!(notes[1].ends_with(r#"comes from "lon" with "lat"."#) && notes.len() == 2, "{notes:?}");
}

#[test]
fn the_last_csv_row_widens_the_first_batch() {
    let usual = "1.50,7,\"two\nlines\",9,47\n".repeat(20_000);
    let text = format!("code,count,note,lon,lat\n{usual}1,2,,east,3\n{usual}x,0.5,,,\n");
    let (rows, rejected, notes) = read_text("a.csv", &text);
    use DataType::*;
    assert_eq!(
        types(&rows),
        [
            ("code", &Utf8),
            ("count", &Float64),
            ("note", &Utf8),
            ("lon", &Float64),
            ("lat", &Float64),
            ("geometry", &Binary)
        ]
    );
    assert_eq!(rows["code"].as_string::<i32>().value(0), "1.50");
    assert_eq!(points(&rows)[39_999..], [Some((9.0, 47.0)), None]);
    assert_eq!(rejected, ["line 40002"]);
    assert!(notes[0].ends_with(r#"comes from "lon" with "lat"."#) && notes.len() == 1, "{notes:?}");
}

#[test]
fn a_large_text_file_has_several_parts() {
    let file = tempfile::Builder::new().suffix(".jsonl").tempfile().unwrap();
    let line = format!("{{\"text\":\"{}\",\"lon\":9,\"lat\":47}}\n", "a".repeat(10_000));
    std::fs::write(&file, line.repeat(4000)).unwrap();
    let table = Table::open(&[Location::from(file.path().to_owned())], &mut |_| Ok(())).unwrap();
    let offsets =
        (0..table.parts()).map(|part| table.read(part..part + 1).next().unwrap().unwrap().offset);
    let offsets = Vec::from_iter(offsets);
    assert!(offsets.len() == 3 && offsets.is_sorted_by(|a, b| a < b), "{offsets:?}");
}

#[test]
fn a_copy_of_records_is_known_by_its_features() {
    let text = "{\"lon\":9,\"lat\":47}\n?\n{\n\"type\": \"Point\",\n\"coordinates\": [1, 2]\n}\n";
    let mut rejected = 0;
    let copy = Location::copy_of(Reader::from_stream("feed", text.as_bytes()), &mut |records| {
        rejected += records.len();
        Ok(())
    });
    let copy = copy.unwrap();
    let lines = concat!(
        r#"{"type":"Feature","properties":{"lon":9,"lat":47},"geometry":{"type":"Point","coordinates":[9.0,47.0]}}"#,
        "\n{\"type\":\"Point\",\"coordinates\":[1,2]}\n",
    );
    let digest = String::from_iter(Sha256::digest(lines).iter().map(|byte| format!("{byte:02x}")));
    let table = Table::open(&[&copy], &mut |_| Ok(())).unwrap();
    assert_eq!(table.files().next().unwrap().1, format!("feed {} {digest}", lines.len()));
    assert_eq!((points(&read(copy).0), rejected), (vec![Some((9.0, 47.0)), Some((1.0, 2.0))], 1));
}

#[test]
fn a_path_reaches_into_structs_and_lists_and_a_whole_name_wins() {
    let numbers = |values: [f64; 3]| Arc::new(Float64Array::from(values.to_vec())) as ArrayRef;
    let nested = |members: Vec<(&str, ArrayRef)>, is_valid: [bool; 3]| {
        let field =
            |(name, array): &(&str, ArrayRef)| Field::new(*name, array.data_type().clone(), true);
        let (fields, nulls) = (members.iter().map(field).collect(), Some(is_valid.to_vec().into()));
        Arc::new(StructArray::new(
            fields,
            members.into_iter().map(|(_, array)| array).collect(),
            nulls,
        )) as ArrayRef
    };
    let pairs =
        [vec![Some(7.0), Some(8.0)], vec![Some(7.0)], vec![Some(9.0), Some(10.0)]].map(Some);
    let position = vec![
        ("lon", numbers([1.0, 2.0, 3.0])),
        ("lat", numbers([4.0, 5.0, 6.0])),
        ("pair", Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(pairs)) as _),
        ("wkt", Arc::new(StringArray::from(vec!["POINT (1 2)"; 3])) as _),
    ];
    let bus = nested(vec![("at", nested(position, [true; 3]))], [true, true, false]);
    let batch =
        RecordBatch::try_from_iter([("bus", bus), ("bus.at.lat", numbers([40.0, 50.0, 60.0]))])
            .unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut saver = Saver::create(file.path(), batch.schema_ref()).unwrap();
    saver.write(&batch).and_then(|()| saver.close()).unwrap();

    let found = |names: &[&str]| {
        let mut options = ReadOptions::default();
        match names {
            [x, y] => options.coordinate_columns = Some((x.to_string(), y.to_string())),
            _ => options.geometry_column = Some(names[0].to_owned()),
        }
        let in_memory = Adapter::new("rows", batch.schema_ref(), options.clone())?.adapt(&batch)?;
        let (in_file, ..) = read(Location::from(file.path().to_owned()).read_as(options));
        assert_eq!((points(&in_memory), in_memory.num_columns()), (points(&in_file), 3));
        Ok::<_, ReadError>(points(&in_file))
    };
    assert_eq!(
        found(&["Bus.At.Lon", "bus.at.lat"]).unwrap(),
        [Some((1.0, 40.0)), Some((2.0, 50.0)), None]
    );
    assert_eq!(found(&["bus.at.pair.0", "bus.at.pair.1"]).unwrap(), [Some((7.0, 8.0)), None, None]);
    assert_eq!(found(&["bus.at.wkt"]).unwrap(), [Some((1.0, 2.0)), Some((1.0, 2.0)), None]);
    let error = found(&["bus.at"]).unwrap_err().to_string();
    assert!(error.contains("is not WKT"), "{error}");
}

#[cfg(feature = "cloud")]
#[test]
fn a_callers_own_store_is_read_and_written_also_inside_a_tokio_task() {
    use object_store::memory::InMemory;

    let round_trip = || {
        let folder = Location::in_store(Arc::new(InMemory::new()), "memory://test/", "in");
        let file = folder.join("a.csv");
        file.write(b"lon,lat\n9,47\n").unwrap();
        assert_eq!(file.to_string(), "memory://test/in/a.csv");
        assert_eq!(folder.list().unwrap()[0].path, "a.csv");
        assert_eq!(points(&read(file.clone().into()).0), [Some((9.0, 47.0))]);
        file.remove().unwrap();
        assert_eq!(file.read().unwrap(), None);
    };
    round_trip();
    for mut builder in
        [tokio::runtime::Builder::new_current_thread(), tokio::runtime::Builder::new_multi_thread()]
    {
        let runtime = builder.build().unwrap();
        runtime.block_on(runtime.spawn(async move { round_trip() })).unwrap();
    }
}
