//! The PBF container: zlib blobs of protocol buffers.

use std::io::{self, BufRead, Read};

/// The format's own limits.
const LARGEST_HEADER: u64 = 64 << 10;
const LARGEST_BLOB: u64 = 32 << 20;

/// In ten-millionths of a degree.
pub(super) type Spot = [i32; 2];

pub(super) enum Element<'a> {
    Node(Spot),
    /// Its nodes, and their locations if the file has those on its ways.
    Way(&'a [i64], Option<Vec<Spot>>),
    /// The ways among its members.
    Relation(&'a [i64]),
}

pub(super) type Tags<'a> = [(&'a str, &'a str)];

fn invalid(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.into())
}

fn damaged() -> io::Error {
    invalid("it is damaged")
}

#[inline]
fn varint(rest: &mut &[u8]) -> io::Result<u64> {
    let mut number = 0;
    for shift in (0..70).step_by(7) {
        let byte = *rest.split_off_first().ok_or_else(damaged)?;
        number |= u64::from(byte & 127) << shift;
        if byte < 128 {
            return Ok(number);
        }
    }
    Err(damaged())
}

fn signed(zigzag: u64) -> i64 {
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

/// A field's value: a number, or bytes.
#[derive(Clone, Copy, Default)]
struct Field<'a> {
    number: Option<u64>,
    bytes: &'a [u8],
}

fn for_each_field<'a>(
    mut rest: &'a [u8],
    mut visit: impl FnMut(u64, Field<'a>) -> io::Result<()>,
) -> io::Result<()> {
    while !rest.is_empty() {
        let key = varint(&mut rest)?;
        let (number, length) = match key & 7 {
            0 => (Some(varint(&mut rest)?), 0),
            1 => (None, 8),
            2 => (None, varint(&mut rest)?),
            5 => (None, 4),
            _ => return Err(damaged()),
        };
        visit(
            key >> 3,
            Field { number, bytes: rest.split_off(..length as usize).ok_or_else(damaged)? },
        )?;
    }
    Ok(())
}

/// The last value of each field whose number is below `N`.
fn fields<const N: usize>(message: &[u8]) -> io::Result<[Field<'_>; N]> {
    let mut all = [Field::default(); N];
    for_each_field(message, |number, field| {
        if let Some(slot) = all.get_mut(number as usize) {
            *slot = field;
        }
        Ok(())
    })?;
    Ok(all)
}

/// Adds the next of a run of differences.
#[inline]
fn step(rest: &mut &[u8], value: &mut i64) -> io::Result<i64> {
    *value = value.wrapping_add(signed(varint(rest)?));
    Ok(*value)
}

#[derive(PartialEq)]
pub(super) enum Blob {
    Header,
    Data,
    /// Another program's, such as an index. The format has readers skip it.
    Unknown,
}

/// Reads the next blob, and unpacks it if its type is known. It is `None` at the end.
pub(super) fn read_blob(source: &mut impl BufRead, into: &mut Vec<u8>) -> io::Result<Option<Blob>> {
    if source.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut exactly = |length: u64, most: u64| {
        let not_pbf =
            || invalid("it is damaged, or is not OpenStreetMap's PBF: `osmium cat` converts XML");
        let mut bytes =
            vec![0; Some(length).filter(|&length| length <= most).ok_or_else(not_pbf)? as usize];
        source.read_exact(&mut bytes).map(|()| bytes)
    };
    let length = exactly(4, 4)?.iter().fold(0, |length, &byte| length << 8 | u64::from(byte));
    let header = exactly(length, LARGEST_HEADER)?;
    let [_, kind, _, size] = fields(&header)?;
    let blob = exactly(size.number.ok_or_else(damaged)?, LARGEST_BLOB)?;
    let kind = match kind.bytes {
        b"OSMHeader" => Blob::Header,
        b"OSMData" => Blob::Data,
        // No checksum covers the type, and to skip a damaged `OSMData` would lose its elements.
        other if other.is_empty() || is_nearly_data(other) => return Err(damaged()),
        _ => return Ok(Some(Blob::Unknown)),
    };
    let [_, raw, _, zlib, lzma, _, lz4, zstd] = fields(&blob)?;
    into.clear();
    let unpacked = match (zlib.bytes, zstd.bytes) {
        ([_, ..], _) => {
            flate2::bufread::ZlibDecoder::new(zlib.bytes).take(LARGEST_BLOB + 1).read_to_end(into)
        }
        (_, [_, ..]) => {
            zstd::Decoder::with_buffer(zstd.bytes)?.take(LARGEST_BLOB + 1).read_to_end(into)
        }
        _ if lzma.bytes.len() + lz4.bytes.len() > 0 => {
            return Err(invalid("it is packed with LZ4 or LZMA: `osmium cat` repacks it"));
        }
        _ => (&mut &*raw.bytes).read_to_end(into),
    };
    let is_whole = unpacked.is_ok_and(|length| length as u64 <= LARGEST_BLOB);
    is_whole.then_some(Some(kind)).ok_or_else(damaged)
}

fn is_nearly_data(kind: &[u8]) -> bool {
    kind.len() == 7
        && kind.iter().zip(b"OSMData").filter(|(own, wanted)| own != wanted).count() == 1
}

pub(super) fn check_header(block: &[u8]) -> io::Result<()> {
    for_each_field(block, |number, field| match (number, field.bytes) {
        (4, b"OsmSchema-V0.6" | b"DenseNodes") => Ok(()),
        (4, other) => Err(invalid(format!(
            "it needs the feature {}, which geoshard lacks",
            other[..other.len().min(60)].escape_ascii()
        ))),
        _ => Ok(()),
    })
}

/// Visits each element of a data block, with its id and its tags.
pub(super) fn read_block(
    block: &[u8],
    mut visit: impl FnMut(i64, Element<'_>, &Tags<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let own: [Field<'_>; 21] = fields(block)?;
    let mut strings = Vec::new();
    for_each_field(own[1].bytes, |_, text| {
        strings.push(String::from_utf8_lossy(text.bytes));
        Ok(())
    })?;
    let string = |index: u64| strings.get(index as usize).map(|text| &**text).ok_or_else(damaged);
    let granularity = own[17].number.unwrap_or(100) as i64;
    let spot = |lon: i64, lat: i64| {
        let fixed = |value: i64, offset: Field<'_>, most: u64| {
            let nanodegrees =
                value.checked_mul(granularity)?.checked_add(offset.number.unwrap_or(0) as i64)?;
            Some((nanodegrees / 100) as i32)
                .filter(|_| nanodegrees.unsigned_abs() <= most * 1_000_000_000)
        };
        let found = fixed(lon, own[20], 180).zip(fixed(lat, own[19], 90));
        found
            .map(|(lon, lat)| [lon, lat])
            .ok_or_else(|| invalid("it has a node that is not on Earth"))
    };
    let (mut tags, mut ids) = (Vec::new(), Vec::new());
    let mut element = |kind, message: Field<'_>| {
        let [_, id, mut keys, mut values, _, _, _, _, mut eight, mut nine, mut ten] =
            fields(message.bytes)?;
        tags.clear();
        ids.clear();
        while kind != 2 && !keys.bytes.is_empty() {
            tags.push((string(varint(&mut keys.bytes)?)?, string(varint(&mut values.bytes)?)?));
        }
        let (mut rest, [mut last, mut lat, mut lon]) = (id.bytes, [0; 3]);
        let number = |field: Field<'_>| field.number.ok_or_else(damaged);
        match kind {
            1 => visit(
                signed(number(id)?),
                Element::Node(spot(signed(number(nine)?), signed(number(eight)?))?),
                &tags,
            ),
            2 => {
                while !rest.is_empty() {
                    tags.clear();
                    while let key @ 1.. =
                        if ten.bytes.is_empty() { 0 } else { varint(&mut ten.bytes)? }
                    {
                        tags.push((string(key)?, string(varint(&mut ten.bytes)?)?));
                    }
                    let node =
                        spot(step(&mut nine.bytes, &mut lon)?, step(&mut eight.bytes, &mut lat)?)?;
                    visit(step(&mut rest, &mut last)?, Element::Node(node), &tags)?;
                }
                Ok(())
            }
            3 => {
                while !eight.bytes.is_empty() {
                    ids.push(step(&mut eight.bytes, &mut last)?);
                }
                let mut spots = Vec::new();
                while !nine.bytes.is_empty() {
                    let (lon, lat) =
                        (step(&mut ten.bytes, &mut lon)?, step(&mut nine.bytes, &mut lat)?);
                    spots.push(spot(lon, lat).ok());
                }
                let spots =
                    (spots.len() == ids.len()).then(|| spots.into_iter().collect()).flatten();
                visit(number(id)? as i64, Element::Way(&ids, spots), &tags)
            }
            4 => {
                while !nine.bytes.is_empty() {
                    let member = step(&mut nine.bytes, &mut last)?;
                    ids.extend((varint(&mut ten.bytes)? == 1).then_some(member));
                }
                visit(number(id)? as i64, Element::Relation(&ids), &tags)
            }
            _ => Ok(()),
        }
    };
    for_each_field(block, |number, group| {
        if number == 2 { for_each_field(group.bytes, &mut element) } else { Ok(()) }
    })
}
