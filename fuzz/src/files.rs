//! The readers of whole files. Each input is read as records and as a table, and what is accepted must be JSON.

use std::num::NonZeroUsize;
use std::sync::LazyLock;

use geoshard_core::{RecordFormat, json_line};
use geoshard_io::{Batch, JsonFormat, Location, PairOrder, ReadOptions, Reader, Table};

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

fn read(name: &str, bytes: &[u8]) {
    let (path, mut options) = (FOLDER.path().join(name), ReadOptions::default());
    std::fs::write(&path, bytes).unwrap();
    (options.threads, options.pair_order) = (Some(NonZeroUsize::MIN), Some(PairOrder::LatLon));
    let (input, mut batch) = (Location::from(path).read_as(options), Batch::default());
    let Ok(mut reader) = Reader::open(&input) else { return };
    while reader.read_batch(&mut batch).is_ok_and(|has_records| has_records) {
        for record in batch.iter().filter_map(|raw| raw.parse().ok()) {
            json_line(record.line().as_bytes()).expect("a record is JSON");
        }
    }
    if let Ok(table) = Table::open(&[input], &mut |_| Ok(())) {
        for rows in table.read(0..table.parts()) {
            rows.expect("the types that were found hold every value");
        }
    }
}

pub fn csv(bytes: &[u8]) {
    read("a.csv", bytes);
}

pub fn json(bytes: &[u8]) {
    read("a.json", bytes);
}

pub fn flatgeobuf(bytes: &[u8]) {
    read("a.fgb", bytes);
}

/// Its `.shp`, `.dbf` and `.prj`, with `~~~~` after each.
pub fn shapefile(mut bytes: &[u8]) {
    let [shp, dbf, prj] = [(); 3].map(|()| {
        let end = bytes.windows(4).position(|mark| mark == b"~~~~").unwrap_or(bytes.len());
        let part = &bytes[..end];
        bytes = bytes.get(end + 4..).unwrap_or_default();
        part
    });
    for (name, part) in [("a.dbf", dbf), ("a.prj", prj)] {
        std::fs::write(FOLDER.path().join(name), part).unwrap();
    }
    read("a.shp", shp);
}

/// The bytes as the text of a cell, and as WKB.
pub fn geometry(bytes: &[u8]) {
    static FORMAT: LazyLock<JsonFormat> =
        LazyLock::new(|| JsonFormat::new(&ReadOptions::default()));
    let hex = String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    for text in [&*hex, &String::from_utf8_lossy(bytes)] {
        let _ = FORMAT.parse(format!("{{\"geom\":{text:?}}}").as_bytes());
    }
}
