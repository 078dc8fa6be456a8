//! One layer of a GeoPackage, read through SQLite.

mod columns;

use std::io::{self, Read};

use columns::{Kind, Survey};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

use super::values::{Column, Value};
use super::{BATCH_BYTES, BATCH_ROWS, Format, Gathered, Opened, damage, distinct};
use crate::Input;
use crate::crs::Declared;
use crate::geometry::unparseable;
use crate::location::OnDisk;
use crate::text::Counted;

struct GeoPackage {
    database: Connection,
    /// It gives the columns, the geometry and the rowid of the rows from a rowid on.
    query: String,
    kinds: Vec<Kind>,
    next_id: i64,
    read: Counted,
    _file: OnDisk,
}

struct Layer {
    table: String,
    geometry: String,
    srs_id: i64,
}

fn failed(error: rusqlite::Error) -> io::Error {
    damage(format!("it is not a whole GeoPackage: {error}"))
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(super) fn open(input: &Input, read: &Counted) -> io::Result<Opened> {
    let file = input.on_disk().map_err(io::Error::other)?;
    let database = connect(&file)?;
    let layer = choose(layers(&database).map_err(failed)?, input.options().layer.as_deref())?;
    let declared = declared(&database, layer.srs_id).map_err(failed)?;
    let table = with_rowids(&database, &layer.table).map_err(failed)?;
    let Survey { names, kinds, rows } = Survey::of(&database, &table, &layer).map_err(failed)?;
    read.expect(rows);
    let selected = Vec::from_iter(
        names.iter().chain([&layer.geometry]).map(|name| format!("t.{}", quoted(name))),
    )
    .join(", ");
    let query =
        format!("SELECT {selected}, _rowid_ FROM {table} t WHERE _rowid_ >= ? ORDER BY _rowid_");
    let columns =
        distinct(names).into_iter().zip(kinds.iter().map(|kind| Column::like(&kind.example())));
    let columns = columns.chain([(String::new(), Column::like(&Value::Bytes(&[])))]).collect();
    let format =
        GeoPackage { database, query, kinds, next_id: i64::MIN, read: read.clone(), _file: file };
    Ok(Opened { format: Box::new(format), columns, is_final: false, declared })
}

/// One transaction, so that all that is read is one version.
fn connect(file: &OnDisk) -> io::Result<Connection> {
    let (path, mut header) = (file.path.canonicalize()?, [0; 19]);
    std::fs::File::open(&path)?.read_exact(&mut header)?;
    // In that mode even a reader makes files beside it, unless it is told that no one writes.
    let is_idle_wal = header[18] == 2 && !path.with_extension("gpkg-wal").exists();
    let encoded = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let address = format!("file:{encoded}?immutable={}", u8::from(is_idle_wal));
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let database = Connection::open_with_flags(address, flags).map_err(failed)?;
    database.execute_batch("PRAGMA trusted_schema = OFF; BEGIN").map_err(failed)?;
    Ok(database)
}

fn layers(database: &Connection) -> rusqlite::Result<Vec<Layer>> {
    if !database.table_exists(None::<&str>, "gpkg_geometry_columns")? {
        return Ok(Vec::new());
    }
    let mut query = database
        .prepare("SELECT table_name, column_name, srs_id FROM gpkg_geometry_columns ORDER BY 1")?;
    query
        .query_map([], |row| {
            Ok(Layer { table: row.get(0)?, geometry: row.get(1)?, srs_id: row.get(2)? })
        })?
        .collect()
}

fn choose(mut layers: Vec<Layer>, wanted: Option<&str>) -> io::Result<Layer> {
    let names =
        Vec::from_iter(layers.iter().take(40).map(|layer| format!("{:?}", layer.table))).join(", ");
    // SQLite's names are the same in any case.
    layers.retain(|layer| wanted.is_none_or(|wanted| layer.table.eq_ignore_ascii_case(wanted)));
    Err(damage(match (layers.len(), wanted) {
        (1, _) => return Ok(layers.remove(0)),
        _ if names.is_empty() => {
            "it has no GeoPackage layer of features. If it is SpatiaLite, convert it with GDAL's `ogr2ogr`".to_owned()
        }
        (_, Some(wanted)) => format!("it has no layer {wanted:?}; the layers are {names}"),
        _ => format!("it has several layers, so choose one with `layer=`: {names}"),
    }))
}

fn declared(database: &Connection, srs_id: i64) -> rusqlite::Result<Option<Declared>> {
    if srs_id <= 0 {
        return Ok(None);
    }
    let query = "SELECT organization || ':' || organization_coordsys_id, definition, srs_name FROM gpkg_spatial_ref_sys WHERE srs_id = ?";
    let [code, wkt, name]: [String; 3] =
        database.query_row(query, [srs_id], |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?]))?;
    // GDAL's row for a layer that has no CRS.
    Ok((name != "Undefined SRS")
        .then(|| Declared::first_known([Some(&code), Some(&wkt)]))
        .flatten())
}

/// Rows are read in pages by their rowids, so a view, which has none, is copied first.
fn with_rowids(database: &Connection, table: &str) -> rusqlite::Result<String> {
    let table = quoted(table);
    if database.prepare(&format!("SELECT _rowid_ FROM {table}")).is_ok() {
        return Ok(table);
    }
    database.execute_batch(&format!("CREATE TEMP TABLE geoshard_rows AS SELECT * FROM {table}"))?;
    Ok("temp.geoshard_rows".to_owned())
}

/// What follows the header, whose flags give the size of its envelope.
fn wkb_of(blob: &[u8]) -> Option<&[u8]> {
    let [b'G', b'P', _, flags, _, _, _, _, rest @ ..] = blob else { return None };
    rest.get(*[0, 32, 48, 48, 64].get(usize::from(flags >> 1 & 7))?..)
}

impl GeoPackage {
    fn read_page(&mut self, gathered: &mut Gathered) -> rusqlite::Result<bool> {
        let mut query = self.database.prepare(&self.query)?;
        let (mut rows, count) = (query.query([self.next_id])?, self.kinds.len());
        while let Some(row) = rows.next()? {
            if gathered.count >= BATCH_ROWS || gathered.bytes >= BATCH_BYTES {
                self.next_id = row.get(count + 1)?;
                return Ok(true);
            }
            let (geometry, mut fault) = match row.get_ref(count)? {
                ValueRef::Null => (Value::Null, None),
                other => match other.as_blob().ok().and_then(wkb_of) {
                    Some(wkb) => (Value::Bytes(wkb), None),
                    None => {
                        (Value::Null, Some(unparseable("the geometry has no GeoPackage header")))
                    }
                },
            };
            let mut values = Vec::with_capacity(count + 1);
            for (at, kind) in self.kinds.iter().enumerate() {
                values.push(kind.value(row.get_ref(at)?).unwrap_or_else(|| {
                    fault = Some(unparseable("the text of one of its columns is not UTF-8"));
                    Value::Null
                }));
            }
            gathered.add(values.into_iter().chain([geometry]), fault);
            self.read.advance(1);
        }
        Ok(false)
    }
}

impl Format for GeoPackage {
    fn read(&mut self, rows: &mut Gathered) -> io::Result<bool> {
        self.read_page(rows).map_err(failed)
    }
}
