//! Inputs under one schema, given at once or one after another to a model of a lake.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use arrow_array::cast::AsArray;
use arrow_array::types::Int8Type;
use arrow_array::*;
use arrow_schema::{DataType, Field};
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};

use super::*;
use crate::schema::to_json;
use crate::{ReadOptions, sql_type};

/// By each column's name in lower case: its type, and its values as JSON.
type Columns = BTreeMap<String, (String, Vec<Value>)>;

struct Folder(tempfile::TempDir, usize);

/// It rewrites its files when, and only when, the schema says that it has changed.
#[derive(Default)]
struct Lake {
    schema: Option<TableSchema>,
    files: Vec<Input>,
}

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap(), 0)
    }

    fn path(&mut self, ending: &str) -> PathBuf {
        self.1 += 1;
        self.0.path().join(format!("{}.{ending}", self.1))
    }

    fn text(&mut self, ending: &str, text: &str) -> Input {
        let path = self.path(ending);
        std::fs::write(&path, text).unwrap();
        Location::from(path).into()
    }

    /// A file with one column `v`.
    fn csv(&mut self, cells: &[&str]) -> Input {
        let rows = String::from_iter(cells.iter().map(|cell| format!("\"{cell}\",9.5,47.5\n")));
        self.text("csv", &format!("v,lon,lat\n{rows}"))
    }

    fn json(&mut self, values: &[&str]) -> Input {
        let row = |value: &&str| format!("{{\"v\":{value},\"lon\":9.5,\"lat\":47.5}}\n");
        self.text("jsonl", &String::from_iter(values.iter().map(row)))
    }

    fn parquet(&mut self, values: impl Array + 'static, is_nullable: bool) -> Input {
        let coordinates: ArrayRef = Arc::new(Float64Array::from(vec![9.5; values.len()]));
        let batch = RecordBatch::try_from_iter_with_nullable([
            ("v", Arc::new(values) as ArrayRef, is_nullable),
            ("lon", coordinates.clone(), true),
            ("lat", coordinates, true),
        ]);
        let batch = batch.unwrap();
        self.save(batch.schema(), &[batch], WriterProperties::default())
    }

    fn save(
        &mut self,
        schema: SchemaRef,
        batches: &[RecordBatch],
        properties: WriterProperties,
    ) -> Input {
        let path = self.path("parquet");
        let mut writer =
            ArrowWriter::try_new(File::create(&path).unwrap(), schema, Some(properties)).unwrap();
        batches.iter().for_each(|batch| writer.write(batch).unwrap());
        writer.close().unwrap();
        Location::from(path).into()
    }

    fn save_as_lake(&mut self, table: &Table) -> Input {
        let ours = json!({ "columns": table.table_schema().marks_for_footer() }).to_string();
        let properties = WriterProperties::builder()
            .set_created_by("geoshard".to_owned())
            .set_key_value_metadata(Some(vec![KeyValue::new("geoshard".to_owned(), ours)]));
        self.save(table.schema().clone(), &batches(table).unwrap(), properties.build())
    }
}

impl Lake {
    /// Gives the changes.
    fn append(&mut self, folder: &mut Folder, input: &Input) -> Result<Vec<String>, ReadError> {
        let (mut table, mut changes) = (open(std::slice::from_ref(input))?, Vec::new());
        if let Some(earlier) = &self.schema {
            let widened = table.under(earlier)?.table_schema();
            table = table.under(&widened)?;
            assert_eq!(table.table_schema(), widened);
            changes = widened.changes_from(earlier);
            for file in self.files.iter_mut().filter(|_| !changes.is_empty()) {
                let older = open(std::slice::from_ref(file))?.under(&widened)?;
                assert_eq!(older.table_schema(), widened);
                *file = folder.save_as_lake(&older);
            }
        }
        self.files.push(folder.save_as_lake(&table));
        self.schema = Some(table.table_schema());
        for file in &self.files {
            assert_eq!(open(std::slice::from_ref(file))?.schema(), table.schema());
        }
        Ok(changes)
    }
}

fn open(inputs: &[Input]) -> Result<Table, ReadError> {
    Table::open(inputs, &mut |rejected| {
        assert!(rejected.is_empty(), "{rejected:?}");
        Ok(())
    })
}

fn batches(table: &Table) -> Result<Vec<RecordBatch>, ReadError> {
    table.read(0..table.parts()).map(|rows| Ok(rows?.batch)).collect()
}

/// With the members of structs in lower case and in order.
fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Struct(members) => {
            let member =
                |field: &Arc<Field>| (field.name().to_lowercase(), type_name(field.data_type()));
            format!("{:?}", BTreeMap::from_iter(members.iter().map(member)))
        }
        DataType::List(item) => type_name(item.data_type()) + "[]",
        other => sql_type(other),
    }
}

fn columns(inputs: &[Input]) -> Columns {
    let table = open(inputs).unwrap();
    let rows =
        arrow_select::concat::concat_batches(table.schema(), &batches(&table).unwrap()).unwrap();
    let column = |(field, array): (&Arc<Field>, &ArrayRef)| {
        // A decimal is compared as text, since JSON's numbers are doubles here.
        let is_decimal = matches!(field.data_type(), DataType::Decimal128(..));
        let value = |json: Option<&str>| match json {
            Some(json) if is_decimal => json.into(),
            json => {
                serde_json::from_str(&json.unwrap_or("null").replace("\"K\"", "\"k\"")).unwrap()
            }
        };
        let values = to_json(array).unwrap().iter().map(value).collect();
        (field.name().to_lowercase(), (type_name(field.data_type()), values))
    };
    table.schema().fields().iter().zip(rows.columns()).map(column).collect()
}

/// The type and the values of `v`.
fn v(inputs: &[Input]) -> String {
    let (name, values) = &columns(inputs)["v"];
    format!("{name} {}", json!(values))
}

/// Values that may share a column. Each is in the spelling that its type gives back, since a lake has no other.
const POOLS: [&[&str]; 9] = [
    &["1", "-7", "0.5", "2.25", "9007199254740993", "0.12345678901234567891", "\"01067\"", "true"],
    &["3", "123456789012345678901234", "0.1234567890123456789012345", "1.5"],
    &["\"2026-01-05\"", "\"2026-01-05T10:00:00\"", "\"2026-01-05T10:00:00.120\""],
    &["\"2026-01-05T10:00:00Z\"", "\"2026-01-05T10:00:00.123456789Z\"", "\"2026-01-05\"", "4"],
    &["\"2026-01-05T10:00:00+02:00\"", "\"2026-01-05 10:00:00.5Z\""],
    &["[]", "[1]", "[0.5,null]", "[\"a\"]", "[true]"],
    &[
        "{}",
        "{\"k\":1}",
        "{\"K\":0.5}",
        "{\"k\":null,\"l\":[]}",
        "{\"l\":[{\"m\":1}]}",
        "{\"l\":[{\"n\":\"x\"}]}",
    ],
    &["{\"a\":1}", "[1,2]", "\"x\"", "5"],
    &["true", "false", "\"x\""],
];

fn random_rows(random: &mut Rng, is_csv: bool) -> Vec<String> {
    let pools = [(); 3].map(|()| POOLS[random.usize(..if is_csv { 5 } else { POOLS.len() })]);
    let mut row = |_| {
        let mut value = |pool: &[&'static str]| match random.u8(..4) {
            0 => "null",
            _ => pool[random.usize(..pool.len())],
        };
        let values = pools.map(&mut value);
        if is_csv {
            return format!("{},9.5,47.5\n", values.join(",").replace("null", ""));
        }
        let names = [["a", "A"], ["b", "b"], ["id", "id"]].map(|names| names[random.usize(..2)]);
        let members = names.iter().zip(values).filter(|_| random.u8(..3) > 0);
        let members = Vec::from_iter(members.map(|(name, value)| format!("\"{name}\":{value}")));
        let id = ["", "\"id\":\"own\",", "\"id\":8,"][random.usize(..3)];
        let point = r#"{"type":"Point","coordinates":[9.5,47.5]}"#;
        format!(
            "{{\"type\":\"Feature\",{id}\"properties\":{{{}}},\"geometry\":{point}}}\n",
            members.join(",")
        )
    };
    (0..5).map(&mut row).collect()
}

#[test]
fn the_result_does_not_depend_on_how_rows_are_split() {
    for seed in 0..600 {
        let (mut random, mut folder, is_csv) = (Rng::with_seed(seed), Folder::new(), seed % 3 == 0);
        let rows = random_rows(&mut random, is_csv);
        let mut file = |rows: &[String], header: &str| match is_csv {
            true => folder.text("csv", &format!("{header},lon,lat\n{}", rows.concat())),
            false => folder.text("jsonl", &rows.concat()),
        };
        let (mut files, mut rest) = (Vec::new(), &rows[..]);
        while !rest.is_empty() {
            let (first, later) = rest.split_at(random.usize(1..=rest.len().min(3)));
            files.push(file(first, ["a,b,c", "A,b,C"][random.usize(..2)]));
            rest = later;
        }
        let whole = columns(&[file(&rows, "a,b,c")]);
        assert_eq!(columns(&files), whole, "{rows:#?}");

        let types =
            |columns: Columns| Vec::from_iter(columns.into_iter().map(|(name, own)| (name, own.0)));
        let reversed = Vec::from_iter(files.iter().rev().cloned());
        assert_eq!(types(columns(&reversed)), types(whole.clone()), "{rows:#?}");

        let mut lake = Lake::default();
        files.iter().for_each(|file| drop(lake.append(&mut folder, file).unwrap()));
        assert_eq!(columns(&lake.files), whole, "{seed} {rows:#?}");
    }
}

#[test]
fn text_is_guessed_without_loss() {
    let mut folder = Folder::new();
    for (cells, expected) in [
        (&["2026-01-05", ""][..], r#"DATE ["2026-01-05",null]"#),
        (
            &["2026-01-05", "2026-01-05 10:30"],
            r#"TIMESTAMP ["2026-01-05T00:00:00","2026-01-05T10:30:00"]"#,
        ),
        (&["2026-01-05 10:00:00+02"], r#"TIMESTAMPTZ ["2026-01-05T08:00:00Z"]"#),
        (
            &["2026-01-05 10:00Z", "2026-01-05 10:00"],
            r#"VARCHAR ["2026-01-05 10:00Z","2026-01-05 10:00"]"#,
        ),
        (&["2026-02-30"], r#"VARCHAR ["2026-02-30"]"#),
        (&["0.10000000000000001", "-122.419399999999996"], "DOUBLE [0.1,-122.4194]"),
        (&["12345678901234567.89", "1"], r#"DECIMAL(38,2) ["12345678901234567.89","1.00"]"#),
        (&["89410123456789012345"], r#"DECIMAL(38,0) ["89410123456789012345"]"#),
        (&["1e+30", "0.12345678901234567891"], r#"VARCHAR ["1e+30","0.12345678901234567891"]"#),
    ] {
        assert_eq!(v(&[folder.csv(cells)]), expected);
    }
    let commas = folder.text("csv", "v;lon;lat\n1.234.567.890.123.456,78;9,5;47,5\n");
    assert_eq!(v(&[commas]), r#"DECIMAL(38,2) ["1234567890123456.78"]"#);
}

#[test]
fn a_lake_changes_only_where_the_values_force_it() {
    let mut folder = Folder::new();
    let f = &mut folder;
    let micros = || TimestampMicrosecondArray::from(vec![1]);
    let cents = || Decimal128Array::from(vec![150]).with_precision_and_scale(5, 2).unwrap();
    let pair =
        || FixedSizeListArray::from_iter_primitive::<Int8Type, _, _>([Some([Some(1); 2])], 2);
    let small = || Int8Array::from(vec![1]);
    let word = || StringArray::from(vec!["a"]);
    let cases = [
        (f.parquet(small(), false), f.csv(&["127"]), ""),
        (f.parquet(small(), false), f.csv(&["128"]), "v becomes BIGINT"),
        (f.parquet(small(), false), f.csv(&[""]), "v may be NULL"),
        (f.parquet(small(), false), f.parquet(UInt64Array::from(vec![5]), true), ""),
        (f.parquet(small(), true), f.parquet(StringArray::new_null(1), true), ""),
        (f.parquet(word(), true), f.parquet(LargeStringArray::from(vec!["b"]), true), ""),
        (
            f.parquet(word(), true),
            f.parquet(DictionaryArray::<Int8Type>::from_iter(["b"]), true),
            "",
        ),
        (f.parquet(word(), true), f.csv(&["2026-01-05"]), ""),
        (
            f.parquet(micros(), true),
            f.parquet(TimestampNanosecondArray::from(vec![2000]), true),
            "",
        ),
        (
            f.parquet(micros(), true),
            f.parquet(TimestampNanosecondArray::from(vec![2001]), true),
            "v becomes TIMESTAMP_NS",
        ),
        (f.parquet(Float32Array::from(vec![0.5]), true), f.csv(&["0.1"]), "v becomes DOUBLE"),
        (f.parquet(Float32Array::from(vec![0.5]), true), f.csv(&["7"]), ""),
        (f.parquet(cents(), true), f.csv(&["999.50"]), ""),
        (f.parquet(cents(), true), f.csv(&["0.125"]), "v becomes DECIMAL(38,3)"),
        (f.parquet(pair(), true), f.json(&["[3,4]", "null"]), ""),
        (f.parquet(pair(), true), f.json(&["[3]"]), "v becomes TINYINT[]"),
        (f.parquet(Time64MicrosecondArray::from(vec![1]), true), f.csv(&["10:30:00"]), ""),
        (f.json(&["null"]), f.json(&["\"a\""]), ""),
        (f.json(&["[]"]), f.json(&["[1]"]), "v[] becomes BIGINT"),
        (f.json(&[r#"{"a":1}"#]), f.json(&[r#"{"A":2,"color":"red"}"#]), "v.color is new"),
    ];
    for (index, (first, second, expected)) in cases.into_iter().enumerate() {
        let mut lake = Lake::default();
        lake.append(f, &first).unwrap();
        assert_eq!(lake.append(f, &second).unwrap().join("; "), expected, "{index}");
    }
}

#[test]
fn text_takes_the_lakes_type_from_its_own_spelling() {
    let (mut folder, mut lake) = (Folder::new(), Lake::default());
    for input in [
        folder.csv(&["x"]),
        folder.csv(&["1.10"]),
        folder.json(&["1.10"]),
        folder.csv(&["2026-01-05 10:00+02"]),
    ] {
        assert_eq!(lake.append(&mut folder, &input).unwrap(), [""; 0]);
    }
    assert_eq!(v(&lake.files), r#"VARCHAR ["x","1.10","1.10","2026-01-05 10:00+02"]"#);
}

#[test]
fn names_that_one_record_has_in_two_cases_stay_apart() {
    let mut folder = Folder::new();
    let inputs = [folder.json(&[r#"{"E":1}"#]), folder.json(&[r#"{"e":"trade","E":2}"#])];
    let table = open(&inputs).unwrap();
    assert_eq!(sql_type(table.schema().field(0).data_type()), "STRUCT(E BIGINT, e VARCHAR)");
}

#[test]
fn types_that_nothing_joins_are_named_as_sql_names_them() {
    let mut folder = Folder::new();
    let inputs = [
        folder.parquet(Int32Array::from(vec![1]), true),
        folder.parquet(Date32Array::from(vec![1]), true),
    ];
    let error = open(&inputs).err().unwrap().to_string();
    assert!(error.contains(r#"2.parquet: column "v" is DATE here, but INTEGER in "#), "{error}");
    let types = vec!["v=varchar".parse().unwrap()];
    let options = ReadOptions { types, ..ReadOptions::default() };
    let inputs = inputs.map(|input| Location::clone(&input).read_as(options.clone()));
    assert_eq!(v(&inputs), r#"VARCHAR ["1","1970-01-02"]"#);
}

#[test]
fn a_chosen_type_takes_only_what_fits() {
    let mut folder = Folder::new();
    let typed = |input: Input, choice: &str| {
        let types = vec![choice.parse().unwrap()];
        [Location::clone(&input).read_as(ReadOptions { types, ..ReadOptions::default() })]
    };
    assert_eq!(v(&typed(folder.csv(&["01067", "7.0"]), "V=SMALLINT")), "SMALLINT [1067,7]");
    let nested = typed(folder.json(&[r#"[{"zip":1.10}]"#]), "v.zip=TEXT");
    assert_eq!(columns(&nested)["v"].1, [json!([{ "zip": "1.10" }])]);
    for (cell, choice) in [
        ("300", "TINYINT"),
        ("1.5", "BIGINT"),
        ("1,234", "DOUBLE"),
        ("1e+99", "FLOAT"),
        ("1.234", "DECIMAL(9,2)"),
        ("2026-01-05 10:00", "DATE"),
        ("2026-01-05 10:00Z", "TIMESTAMP"),
        ("maybe", "BOOLEAN"),
        ("a", "DOUBLE[]"),
    ] {
        let table = open(&typed(folder.csv(&[cell]), &format!("v={choice}"))).unwrap();
        let error = batches(&table).unwrap_err().to_string();
        assert!(
            error.ends_with(&format!("column \"v\": the value {cell:?} does not fit {choice}")),
            "{error}"
        );
    }
    let error = open(&typed(folder.csv(&["1"]), "w=INT")).err().unwrap().to_string();
    assert!(
        error.ends_with("names \"w\", which no input has; the columns are v, lon, lat"),
        "{error}"
    );
}

#[test]
fn geometries_become_little_endian_iso() {
    let point = [9.5f64, 47.5, 3.0];
    let iso = [&[1, 0xe9, 3, 0, 0][..], point.map(f64::to_le_bytes).as_flattened()].concat();
    let big = [&[0, 0, 0, 3, 0xe9][..], point.map(f64::to_be_bytes).as_flattened()].concat();
    let extended = [&[1, 1, 0, 0, 0xa0, 0xe6, 0x10, 0, 0][..], &iso[5..]].concat();
    let multi = |member: &[u8]| [&[1, 0xec, 3, 0, 0, 1, 0, 0, 0][..], member].concat();
    let given = [big.clone(), extended, multi(&big), b"no WKB".to_vec()];
    let given: ArrayRef = Arc::new(BinaryArray::from_iter_values(given));
    let (batch, mut folder) =
        (RecordBatch::try_from_iter([("geometry", given)]).unwrap(), Folder::new());
    let file = folder.save(batch.schema(), &[batch], WriterProperties::default());
    let read = batches(&open(&[file]).unwrap()).unwrap().remove(0);
    let expected = [iso.clone(), iso.clone(), multi(&iso), b"no WKB".to_vec()];
    assert_eq!(read["geometry"].as_binary::<i32>(), &BinaryArray::from_iter_values(expected));
}

#[test]
fn batches_stay_small_however_well_their_values_compress() {
    let mut folder = Folder::new();
    // The long lists are together, after many empty ones.
    let row = |row| Some(vec![Some(7); if row < 20_000 { 0 } else { 20_000 }]);
    let lists = ListArray::from_iter_primitive::<types::Int64Type, _, _>((0..20_200).map(row));
    let words = Arc::new(StringArray::from(vec!["a".repeat(100_000)]));
    let texts = DictionaryArray::new(Int8Array::from(vec![0; 400]), words);
    for (input, rows) in [(folder.parquet(lists, true), 20_200), (folder.parquet(texts, true), 400)]
    {
        let batches = batches(&open(&[input]).unwrap()).unwrap();
        assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), rows);
        assert!(batches.iter().all(|batch| batch.get_array_memory_size() < 4 << 20));
    }
}

#[test]
fn areas_are_named_by_their_text() {
    let square = "POLYGON ((0 0, 1 0, 1 1, 0 0))";
    let mut folder = Folder::new();
    let file = folder.text("csv", &format!("at,cell,wkt\n2026-01-05 10:00+02,all,\"{square}\"\n"));
    for (field, name) in [("at", "2026-01-05 10:00+02"), ("cell", "all")] {
        assert_eq!(&*crate::read_areas(&file, field, 0.0).unwrap().names()[0], name);
    }
}

#[test]
fn batches_in_memory_go_under_a_lake_by_their_types_alone() {
    let mut folder = Folder::new();
    let lake = open(&[folder.csv(&["0.5"])]).unwrap().table_schema();
    let fields = ["V", "lon", "lat"].map(|name| Field::new(name, DataType::Int64, true));
    let adapter =
        memory::Adapter::new("rows", &Schema::new(fields.to_vec()), ReadOptions::default());
    let widened = adapter.unwrap().table().under(&lake).unwrap().table_schema();
    assert_eq!(widened.changes_from(&lake), [""; 0]);
}

#[test]
fn a_features_own_id_goes_out_as_it_came_in() {
    let line = r#"{"type":"Feature","id":"a","properties":{"id":1},"geometry":null}"#;
    let (mut folder, mut lines) = (Folder::new(), Vec::new());
    let table = open(&[folder.text("jsonl", line)]).unwrap();
    let mut add = |line: &[u8]| io::Write::write_all(&mut lines, line);
    table.features(&batches(&table).unwrap()[0], &mut add).unwrap();
    assert_eq!(lines, line.as_bytes());
}
