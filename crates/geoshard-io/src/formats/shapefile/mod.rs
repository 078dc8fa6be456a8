//! A Shapefile: shapes in `.shp`, attributes in `.dbf`, their encoding in `.cpg` and the CRS in `.prj`.

mod dbf;
mod rings;
mod shapes;

use std::io::{self, BufReader, Read};

use dbf::Dbf;

use super::values::{Column, Value};
use super::{Format, Gathered, Opened, damage, read_bytes};
use crate::crs::Declared;
use crate::encoding::as_utf8;
use crate::geometry::unparseable;
use crate::text::Counted;
use crate::{Input, LateNotes};

const HEADER_BYTES: u64 = 100;
const LONGEST_SIDE_FILE: u64 = 64 << 10;

struct Shapefile {
    shapes: BufReader<Box<dyn Read + Send>>,
    /// The bytes of `.shp` that its header says are still to come.
    left: u64,
    dbf: Option<Dbf>,
    read: u64,
    buffer: Vec<u8>,
}

pub(super) fn open(input: &Input, read: &Counted, notes: &LateNotes) -> io::Result<Opened> {
    let file: Box<dyn Read + Send> =
        Box::new(read.of(input.open(None).map_err(io::Error::other)?)?);
    let (mut shapes, mut header) = (BufReader::new(file), [0; HEADER_BYTES as usize]);
    shapes.read_exact(&mut header)?;
    if word(&header) != 9994 {
        return Err(damage("it is not the .shp file of a Shapefile"));
    }
    let beside = |ending| input.beside(ending).map_err(io::Error::other);
    let text = |ending| -> io::Result<Option<String>> {
        let Some(file) = beside(ending)? else { return Ok(None) };
        let mut bytes = Vec::new();
        as_utf8(file.open(None).map_err(io::Error::other)?, None)
            .take(LONGEST_SIDE_FILE)
            .read_to_end(&mut bytes)?;
        Ok(Some(String::from_utf8_lossy(&bytes).trim().to_owned()).filter(|text| !text.is_empty()))
    };
    let declared = text("prj")?.map(|prj| Declared::named(&prj));
    if declared.is_none() && input.options().crs.is_none() {
        notes.add(format!(
            "{input} has no CRS in a .prj file, so it is taken as WGS 84. If it is not, give `crs=`."
        ));
    }
    let dbf = beside("dbf")?
        .map(|file| Dbf::open(&file, input.options().encoding, text("cpg")?.as_deref()))
        .transpose()?;
    if dbf.is_none() {
        notes.add(format!("{input} has no .dbf file, so its shapes have no attributes."));
    }
    let mut columns = dbf.as_ref().map(Dbf::columns).unwrap_or_default();
    columns.push((String::new(), Column::like(&Value::Bytes(&[]))));
    let left = (2 * word(&header[24..])).saturating_sub(HEADER_BYTES);
    Ok(Opened {
        format: Box::new(Shapefile { shapes, left, dbf, read: 0, buffer: Vec::new() }),
        columns,
        is_final: false,
        declared,
    })
}

/// The big-endian number at the start.
fn word(bytes: &[u8]) -> u64 {
    bytes.first_chunk().map_or(0, |word| u32::from_be_bytes(*word).into())
}

impl Format for Shapefile {
    fn read(&mut self, rows: &mut Gathered) -> io::Result<bool> {
        let mismatch = |records| {
            damage(format!(
                "its .dbf file has {records} records, which is not the count of its shapes"
            ))
        };
        match &self.dbf {
            Some(dbf) if (self.left == 0) != (self.read == dbf.records) => {
                return Err(mismatch(dbf.records));
            }
            _ if self.left == 0 => return Ok(false),
            _ => self.read += 1,
        }
        let mut header = [0; 8];
        self.shapes.read_exact(&mut header)?;
        let length = 2 * word(&header[4..]);
        self.left = self
            .left
            .checked_sub(8 + length)
            .ok_or_else(|| damage(format!("shape {} is damaged", self.read)))?;
        self.buffer.clear();
        read_bytes(&mut self.shapes, length, &mut self.buffer)?;

        let mut wkb = Vec::new();
        let is_whole = shapes::write(&self.buffer, &mut wkb).is_some();
        let mut fault =
            (!is_whole).then(|| unparseable("the shape is a MultiPatch, or is damaged"));
        let mut values = Vec::new();
        if let Some(dbf) = &mut self.dbf {
            let Some(found) = dbf.next_record()? else { return Ok(true) };
            values.extend(found.map(|value| {
                value.unwrap_or_else(|rejection| {
                    fault.get_or_insert(rejection);
                    Value::Null
                })
            }));
        }
        values.push(if is_whole && !wkb.is_empty() { Value::Bytes(&wkb) } else { Value::Null });
        rows.add(values, fault);
        Ok(true)
    }
}
