//! FlatGeobuf. The crate checks each buffer, and the framing is read here so that no length is trusted.

use std::io::{self, BufRead, BufReader, Read};

use flatgeobuf::packed_r_tree::PackedRTree;
use flatgeobuf::{
    ColumnType, Geometry, Header, size_prefixed_root_as_feature, size_prefixed_root_as_header,
};

use super::values::{Column, Value};
use super::{Format, Gathered, Opened, damage, distinct, read_bytes};
use crate::Location;
use crate::crs::Declared;
use crate::geometry::unparseable;
use crate::text::Counted;
use crate::wkb::GeometryType;
use crate::wkb::writing::{write_count, write_numbers};

struct FlatGeobuf {
    source: BufReader<Box<dyn Read + Send>>,
    types: Vec<ColumnType>,
    /// WKB's code, or 0 if each feature has its own.
    code: u8,
    /// It is 0 if the writer did not know.
    count: u64,
    read: u64,
    buffer: Vec<u8>,
}

fn read_prefixed(source: &mut impl Read, into: &mut Vec<u8>) -> io::Result<()> {
    let mut length = [0; 4];
    source.read_exact(&mut length)?;
    into.clear();
    into.extend(length);
    read_bytes(source, u32::from_le_bytes(length).into(), into)
}

pub(super) fn open(input: &Location, read: &Counted) -> io::Result<Opened> {
    let file: Box<dyn Read + Send> =
        Box::new(read.of(input.open(None).map_err(io::Error::other)?)?);
    let (mut source, mut magic, mut bytes) = (BufReader::new(file), [0; 8], Vec::new());
    source.read_exact(&mut magic)?;
    if !magic.starts_with(b"fgb\x03fgb") {
        return Err(damage("it is not FlatGeobuf of version 3: unpack it if it is compressed"));
    }
    read_prefixed(&mut source, &mut bytes)?;
    let header = size_prefixed_root_as_header(&bytes)
        .ok()
        .filter(|header| header.features_count() < 1 << 48);
    let header = header.ok_or_else(|| damage("its header is damaged"))?;
    if header.index_node_size() >= 2 && header.features_count() > 0 {
        let index =
            PackedRTree::index_size(header.features_count() as usize, header.index_node_size());
        io::copy(&mut source.by_ref().take(index as u64), &mut io::sink())?;
    }
    let own = Vec::from_iter(header.columns().into_iter().flatten());
    let types = Vec::from_iter(own.iter().map(|column| column.type_()));
    let example = |kind: &ColumnType| take_value(*kind, &mut &[0; 8][..]).unwrap_or(Value::Null);
    let columns = distinct(own.iter().map(|column| column.name().to_owned()))
        .into_iter()
        .zip(types.iter().map(example));
    let columns = columns
        .chain([(String::new(), Value::Bytes(&[]))])
        .map(|(name, value)| (name, Column::like(&value)));
    let columns = columns.collect();
    let (code, count) = (header.geometry_type().0, header.features_count());
    let format = Box::new(FlatGeobuf { source, types, code, count, read: 0, buffer: Vec::new() });
    Ok(Opened { format, columns, is_final: false, declared: declared(header) })
}

fn declared(header: Header<'_>) -> Option<Declared> {
    let crs = header.crs()?;
    let code = Some(crs.code()).filter(|&code| code != 0).map(|code| code.to_string());
    let code = code
        .or(crs.code_string().map(String::from))
        .map(|code| format!("{}:{code}", crs.org().unwrap_or("EPSG")));
    Declared::first_known([code.as_deref(), crs.wkt()])
}

impl Format for FlatGeobuf {
    fn read(&mut self, rows: &mut Gathered) -> io::Result<bool> {
        if self.source.fill_buf()?.is_empty() {
            return if self.read < self.count {
                Err(io::ErrorKind::UnexpectedEof.into())
            } else {
                Ok(false)
            };
        }
        self.read += 1;
        read_prefixed(&mut self.source, &mut self.buffer)?;
        let damaged = || damage(format!("feature {} is damaged", self.read));
        let feature = size_prefixed_root_as_feature(&self.buffer).map_err(|_| damaged())?;
        let mut values = vec![Value::Null; self.types.len()];
        let mut rest = feature.properties().map_or(&[][..], |bytes| bytes.bytes());
        while let Some((index, more)) = rest.split_first_chunk() {
            let index = usize::from(u16::from_le_bytes(*index));
            rest = more;
            let value = self.types.get(index).and_then(|kind| take_value(*kind, &mut rest));
            *values.get_mut(index).ok_or_else(damaged)? = value.ok_or_else(damaged)?;
        }
        let mut wkb = Vec::new();
        let is_whole = feature
            .geometry()
            .is_none_or(|geometry| write(geometry, self.code, &mut wkb).is_some());
        values.push(if is_whole && !wkb.is_empty() { Value::Bytes(&wkb) } else { Value::Null });
        let fault = "the geometry is a curve or a surface, or is damaged";
        rows.add(values, (!is_whole).then(|| unparseable(fault)));
        Ok(true)
    }
}

fn take_value<'a>(kind: ColumnType, rest: &mut &'a [u8]) -> Option<Value<'a>> {
    fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
        rest.split_off(..N)?.try_into().ok()
    }
    Some(match kind {
        ColumnType::Bool => Value::Boolean(take(rest)? != [0]),
        ColumnType::Byte => Value::Integer(i8::from_le_bytes(take(rest)?).into()),
        ColumnType::UByte => Value::Integer(u8::from_le_bytes(take(rest)?).into()),
        ColumnType::Short => Value::Integer(i16::from_le_bytes(take(rest)?).into()),
        ColumnType::UShort => Value::Integer(u16::from_le_bytes(take(rest)?).into()),
        ColumnType::Int => Value::Integer(i32::from_le_bytes(take(rest)?).into()),
        ColumnType::UInt => Value::Integer(u32::from_le_bytes(take(rest)?).into()),
        ColumnType::Long => Value::Integer(i64::from_le_bytes(take(rest)?)),
        ColumnType::ULong => Value::Unsigned(u64::from_le_bytes(take(rest)?)),
        ColumnType::Float => Value::Single(f32::from_le_bytes(take(rest)?)),
        ColumnType::Double => Value::Double(f64::from_le_bytes(take(rest)?)),
        _ => {
            let length = u32::from_le_bytes(take(rest)?) as usize;
            let bytes = rest.split_off(..length)?;
            if kind == ColumnType::Binary {
                Value::Bytes(bytes)
            } else {
                Value::Text(str::from_utf8(bytes).ok()?.into())
            }
        }
    })
}

/// `code` is its type, unless it names its own.
fn write(geometry: Geometry<'_>, code: u8, out: &mut Vec<u8>) -> Option<()> {
    let code = Some(geometry.type_().0).filter(|&own| own != 0).unwrap_or(code);
    let parts = Vec::from_iter(geometry.parts().into_iter().flatten());
    let first = parts.first().unwrap_or(&geometry);
    let kind = |code| GeometryType::new(code, first.z().is_some(), first.m().is_some());
    if matches!(code, 6 | 7) {
        kind(code).open(parts.len(), out);
        // One buffer can list the same part many times over.
        let has_room = |out: &[u8]| out.len() <= geoshard_core::limits::MAX_RECORD_BYTES;
        return parts.iter().try_for_each(|part| {
            write(*part, if code == 6 { 3 } else { 0 }, out).filter(|()| has_room(out))
        });
    }
    let (xy, more) = (geometry.xy().unwrap_or_default(), [geometry.z(), geometry.m()]);
    let count = xy.len() / 2;
    let ends = Vec::from_iter(geometry.ends().into_iter().flatten().map(|end| end as usize));
    let ends = if ends.is_empty() && count > 0 { vec![count] } else { ends };
    let is_sound = more.iter().flatten().all(|numbers| numbers.len() == count)
        && ends.is_sorted()
        && ends.last() <= Some(&count);
    let points = |span: std::ops::Range<usize>, out: &mut Vec<u8>| {
        for at in span {
            write_numbers([xy.get(2 * at), xy.get(2 * at + 1)], out);
            write_numbers(more.iter().flatten().map(|numbers| numbers.get(at)), out);
        }
    };
    let spans =
        [0].into_iter().chain(ends.iter().copied()).zip(&ends).map(|(start, &end)| start..end);
    match code {
        _ if !is_sound || !parts.is_empty() => return None,
        1 if count == 0 => kind(4).open(0, out),
        1 | 2 => {
            kind(code).open(count, out);
            points(0..if code == 1 { 1 } else { count }, out);
        }
        3 | 5 => {
            kind(code).open(ends.len(), out);
            for span in spans {
                if code == 3 {
                    write_count(span.len(), out)
                } else {
                    kind(2).open(span.len(), out)
                }
                points(span, out);
            }
        }
        4 => {
            kind(4).open(count, out);
            for at in 0..count {
                kind(1).open(1, out);
                points(at..at + 1, out);
            }
        }
        _ => return None,
    }
    Some(())
}
