//! An input is known again after its columns have changed type, and after the readers have changed.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use geoshard_lake::Mode;
use parquet::arrow::ArrowWriter;
use serde_json::Value;

use crate::Site;

/// One row for each id, with the value that `cell` gives.
fn csv(ids: impl IntoIterator<Item = usize>, cell: impl Fn(usize) -> String) -> String {
    let line = |id| format!("{id},{},{},47.125\n", cell(id), id % 170);
    ids.into_iter().fold("id,value,lon,lat\n".to_owned(), |text, id| text + &line(id))
}

fn json(ids: impl IntoIterator<Item = usize>, value: &str) -> String {
    let feature = |id| {
        format!(
            r#"{{"type":"Feature","properties":{{"id":{id},"value":{value}}},"geometry":{{"type":"Point","coordinates":[9,47]}}}}"#
        )
    };
    Vec::from_iter(ids.into_iter().map(feature)).join("\n")
}

impl Site {
    fn added(&self, name: &str, text: impl AsRef<[u8]>) -> u64 {
        let allow = |options: &mut geoshard_lake::WriteOptions| {
            (options.mode, options.allow_rewrite) = (Mode::Append, true);
        };
        self.write(&self.save(name, text), allow).unwrap().rows
    }

    /// A lake of these rows, whose manifest is of version 1 and so says nothing of where they came from.
    fn unrecorded(name: &str, text: impl AsRef<[u8]>) -> Self {
        let site = Self::new();
        site.added(name, text);
        let path = site.path("lake/_geoshard.json");
        let mut manifest: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        let fields = manifest.as_object_mut().unwrap();
        fields.retain(|name, _| {
            ["format", "layout", "generation", "partitions", "files"].contains(&&**name)
        });
        for list in ["appended", "strays"] {
            manifest[list] = Value::Array(Vec::new());
        }
        manifest["version"] = 1.into();
        std::fs::write(path, manifest.to_string()).unwrap();
        site
    }
}

/// A cell, and a later one that widens its column.
const CELLS: [(&str, &str); 8] = [
    ("1.10", "ground"),
    ("7", "01067"),
    ("TRUE", "maybe"),
    ("2026-01-05", "2026-01-06 10:00:00"),
    ("2026-01-05 10:00:00+02:00", "soon"),
    ("1.50", "12345678901234567.89"),
    ("12345678901234567.80", "much"),
    ("\"1,50\"", "ground"),
];

/// The same of JSON.
const VALUES: [(&str, &str); 5] = [
    ("1.10", r#""ground""#),
    ("[1.10,2]", r#"["x"]"#),
    (r#"{"a":1.10,"b":"2"}"#, r#"{"a":"x","c":1}"#),
    (r#"{"b": "2", "a": [1.10]}"#, r#""none""#),
    (r#"[{"a":true}]"#, r#"[{"a":"x"}]"#),
];

#[test]
fn a_file_is_known_after_a_column_has_widened_with_or_without_a_receipt() {
    let cells = CELLS.map(|(old, new)| {
        let rows = |ids, cell: &str| csv(ids, |_| cell.to_owned());
        ("csv", rows(0..9, old), rows(9..10, new), rows(0..9, old) + &rows(10..12, new)[17..])
    });
    let values = VALUES.map(|(old, new)| {
        ("jsonl", json(0..9, old), json(9..10, new), json(0..9, old) + "\n" + &json(10..12, new))
    });
    for (kind, first, wider, grown) in cells.into_iter().chain(values) {
        let name = |stem: &str| format!("{stem}.{kind}");
        let recorded = Site::new();
        recorded.added(&name("a"), &first);
        for site in [recorded, Site::unrecorded(&name("a"), &first)] {
            // Other line ends hide the file's bytes, as compression does.
            let added = [
                site.added(&name("b"), &wider),
                site.added(&name("copy"), first.replace('\n', "\r\n")),
                site.added(&name("a"), grown.replace('\n', "\r\n")),
            ];
            assert_eq!(added, [1, 0, 2], "{first}");
            site.assert_holds_ids_below(12);
        }
    }
}

#[test]
fn a_file_that_widens_its_own_column_as_it_grows_adds_only_its_new_rows() {
    let text = |end| csv(0..end, |id| ["1", "2.50", "ground"][id / 4].to_owned());
    let recorded = Site::new();
    recorded.added("a.csv", text(4));
    for site in [recorded, Site::unrecorded("a.csv", text(4))] {
        assert_eq!(site.added("b.csv", text(8).replace('\n', "\r\n")), 4);
        site.delete("id = 1");
        assert_eq!(site.added("c.csv", text(12)), 4);
        assert_eq!(site.ids_where("TRUE").len(), 11);
    }
}

#[test]
fn spellings_that_came_as_text_stay_apart() {
    let site = Site::new();
    let row = |id, cell: &str| csv([id], |_| cell.to_owned());
    let added = [(0, "1.5"), (1, "ground"), (2, "1.1"), (2, "1.10")]
        .map(|(id, cell)| site.added(&format!("{cell}.csv"), row(id, cell)));
    assert_eq!(added, [1; 4]);
}

#[test]
fn a_receipt_outlasts_a_change_of_type_in_a_lake_that_was_made_from_its_own() {
    let (first, second, text) = (Site::new(), Site::new(), csv(0..9, |_| "1.10".into()));
    first.added("a.csv", &text);
    let inputs = [first.lake(), second.save("b.csv", csv([9], |_| "ground".into()))];
    geoshard_lake::write(&inputs, &second.lake(), &Default::default(), &()).unwrap();
    assert_eq!(second.added("a.csv", text.replace('\n', "\r\n")), 0);
}

#[test]
fn of_an_old_input_only_the_rows_that_were_rejected_then_are_added() {
    let text = |is_kept: fn(&usize) -> bool| csv((0..300).filter(is_kept), |id| format!("{id}.50"));
    let kept: [fn(&usize) -> bool; 3] = [|id| id % 7 != 0, |id| *id > 200, |id| id % 50 == 9];
    for is_kept in kept {
        let site = Site::unrecorded("a.csv", text(is_kept));
        site.added("a.csv", text(|_| true));
        site.assert_holds_ids_below(300);
    }
}

#[test]
fn an_old_input_is_known_though_its_values_are_now_read_otherwise() {
    let rounded =
        |id| format!("{:e}", (5_221_366_101_706_051_497 + id as u64) as f64).replace('e', "e+");
    let site = Site::unrecorded("a.csv", csv(0..9, rounded));
    let exact = csv(0..9, |id| (5_221_366_101_706_051_497 + id as u64).to_string());
    assert_eq!(site.added("a.csv", exact), 0);

    let site = Site::unrecorded("a.csv", csv(0..9, |id| ["NA", "x"][id % 2].into()));
    assert_eq!(site.added("a.csv", csv(0..9, |id| ["", "x"][id % 2].into())), 0);

    let osm = |class: &str| {
        format!(
            "id,osm_type,osm_id,class,tags,lon,lat\n0,node,1,{class},a,9,47\n1,node,2,shop,b,9,47\n"
        )
    };
    assert_eq!(Site::unrecorded("a.csv", osm("")).added("a.csv", osm("other")), 0);
}

#[test]
fn an_old_input_is_known_though_its_declared_type_now_clashes_with_the_lakes() {
    let ids = |first: i64| Int64Array::from_iter_values((0..9).map(|id| first + id));
    let file = |ids: ArrayRef| {
        let degrees: ArrayRef = Arc::new(Float64Array::from_iter_values((0..9).map(f64::from)));
        let batch =
            RecordBatch::try_from_iter([("id", ids), ("lon", degrees.clone()), ("lat", degrees)])
                .unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        writer.write(&batch).unwrap();
        writer.into_inner().unwrap()
    };
    let exact = ids(5_221_366_101_706_051_497);
    let rounded: Float64Array = exact.unary(|id| id as f64);
    let site = Site::unrecorded("a.parquet", file(Arc::new(rounded)));
    assert_eq!(site.added("a.parquet", file(Arc::new(exact))), 0);
    let others = site.save("b.parquet", file(Arc::new(ids(6_221_366_101_706_051_497))));
    assert!(site.append(&others).unwrap_err().to_string().contains("BIGINT here"));
}

#[test]
fn a_file_that_may_or_may_not_be_an_old_input_is_refused() {
    let text = |ids: &mut dyn Iterator<Item = usize>| csv(ids, |_| "x".into());
    let site = Site::unrecorded("a.csv", text(&mut (0..50)));
    let alike = site.save("b.csv", text(&mut (50..70).chain([3]).chain(70..80)));
    let refusal = site.append(&alike).unwrap_err().to_string();
    assert!(refusal.contains("has had 1 of the 31 rows"), "{refusal}");
    site.write(&alike, |options| {
        (options.mode, options.upsert_by) = (Mode::Append, vec!["id".into()])
    })
    .unwrap();
    site.assert_holds_ids_below(80);

    // The sample has too few of these rows to tell the deleted from the rejected.
    let site = Site::unrecorded("a.csv", text(&mut (0..4000).filter(|id| id % 10 != 5)));
    site.delete("id < 100");
    let refusal = site.append(&site.save("a.csv", text(&mut (0..4000)))).unwrap_err().to_string();
    assert!(refusal.contains("were deleted"), "{refusal}");
}
