//! One datum as JSON. A union is its value, bytes are base64, and times are ISO 8601.

use std::io::Write;

use arrow_buffer::i256;
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, NaiveDate, SecondsFormat};
use geoshard_core::limits::{MAX_DEPTH, MAX_RECORD_BYTES};
use serde::Serialize;

use super::schema::{AvroSchema, Meaning, Type};

type Result<T> = std::result::Result<T, &'static str>;

const CUT_SHORT: &str = "it ends too soon";

impl AvroSchema {
    /// Takes one datum off the start of `bytes`, and appends its JSON.
    ///
    /// # Errors
    /// If they are not of this schema.
    pub fn write_json(&self, bytes: &mut &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.write(self.root, bytes, out, 0)
    }

    fn write(&self, at: usize, bytes: &mut &[u8], out: &mut Vec<u8>, depth: usize) -> Result<()> {
        if depth > 2 * MAX_DEPTH || out.len() > MAX_RECORD_BYTES {
            return Err("it is over the limit on depth or size");
        }
        match &self.types[at] {
            Type::Null => out.extend_from_slice(b"null"),
            Type::Boolean => match take(bytes, 1)? {
                [flag @ (0 | 1)] => plain(&(*flag == 1), out),
                _ => return Err("a boolean is neither 0 nor 1"),
            },
            Type::Integer(meaning) => integer(long(bytes)?, *meaning, out),
            Type::Float => match f32::from_le_bytes(array(bytes)?) {
                number if number.is_finite() => plain(&number, out),
                number => not_finite(number.into(), out),
            },
            Type::Double => match f64::from_le_bytes(array(bytes)?) {
                number if number.is_finite() => plain(&number, out),
                number => not_finite(number, out),
            },
            Type::Bytes(size, scale) => {
                let size = size.map_or_else(|| length(bytes), Ok)?;
                match (take(bytes, size)?, scale) {
                    (digits, Some((_, scale))) if (1..=32).contains(&size) => {
                        decimal(digits, *scale, out)
                    }
                    (other, _) => plain(&BASE64_STANDARD.encode(other), out),
                }
            }
            Type::String => string(bytes, out)?,
            Type::Enum(symbols) => {
                let symbol = symbols.get(length(bytes)?).ok_or("an enum has no such symbol")?;
                out.extend_from_slice(symbol.quoted.as_bytes());
            }
            Type::Union(branches) => {
                let branch = branches.get(length(bytes)?).ok_or("a union has no such branch")?;
                self.write(*branch, bytes, out, depth + 1)?;
            }
            Type::Record(fields) => {
                out.push(b'{');
                for (name, kind) in fields {
                    out.extend_from_slice(name.quoted.as_bytes());
                    out.push(b':');
                    self.write(*kind, bytes, out, depth + 1)?;
                    out.push(b',');
                }
                close(b'}', out);
            }
            whole @ (Type::Array(item) | Type::Map(item)) => {
                let is_map = matches!(whole, Type::Map(_));
                out.push(if is_map { b'{' } else { b'[' });
                while let count @ 1.. = block(bytes)? {
                    for _ in 0..count {
                        if is_map {
                            string(bytes, out)?;
                            out.push(b':');
                        }
                        self.write(*item, bytes, out, depth + 1)?;
                        out.push(b',');
                    }
                }
                close(if is_map { b'}' } else { b']' }, out);
            }
        }
        Ok(())
    }
}

fn close(bracket: u8, out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

#[inline]
pub(super) fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    bytes.split_off(..count).ok_or(CUT_SHORT)
}

#[inline]
pub(super) fn array<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    take(bytes, N)?.try_into().or(Err(CUT_SHORT))
}

/// A zigzag varint.
#[inline]
pub(crate) fn long(bytes: &mut &[u8]) -> Result<i64> {
    let mut bits = 0u64;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first().ok_or(CUT_SHORT)?;
        bits |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok((bits >> 1).cast_signed() ^ -(bits & 1).cast_signed());
        }
    }
    Err("a number has too many bytes")
}

#[inline]
pub(crate) fn length(bytes: &mut &[u8]) -> Result<usize> {
    long(bytes)?.try_into().or(Err("a length or an index is negative"))
}

/// The count of items in the next block. A negative one is followed by their size.
pub(super) fn block(bytes: &mut &[u8]) -> Result<u64> {
    let count = long(bytes)?;
    if count < 0 {
        long(bytes)?;
    }
    Ok(count.unsigned_abs())
}

#[inline]
fn plain(value: &(impl Serialize + ?Sized), out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("a vector takes any plain value");
}

#[inline]
fn string(bytes: &mut &[u8], out: &mut Vec<u8>) -> Result<()> {
    let size = length(bytes)?;
    plain(str::from_utf8(take(bytes, size)?).or(Err("a string is not UTF-8"))?, out);
    Ok(())
}

/// As [`non_finite`](crate::non_finite) spells them.
fn not_finite(number: f64, out: &mut Vec<u8>) {
    out.extend((number < 0.0).then_some(b'-'));
    let text = if number.is_nan() { "null" } else { crate::non_finite::INFINITY };
    out.extend_from_slice(text.as_bytes());
}

/// A time that no calendar has stays a number.
#[inline]
fn integer(number: i64, meaning: Meaning, out: &mut Vec<u8>) {
    let moment = |ticks: i64| {
        let nanoseconds = number.rem_euclid(ticks) * (1_000_000_000 / ticks);
        DateTime::from_timestamp(number.div_euclid(ticks), nanoseconds as u32)
    };
    let text = match meaning {
        Meaning::Number => None,
        Meaning::Date => {
            number.try_into().ok().and_then(NaiveDate::from_epoch_days).map(|day| day.to_string())
        }
        Meaning::Time(ticks) => moment(ticks).map(|time| time.time().to_string()),
        Meaning::Timestamp { ticks, is_utc } => moment(ticks).map(|time| {
            let mut text = time.to_rfc3339_opts(SecondsFormat::AutoSi, true);
            text.truncate(text.len() - usize::from(!is_utc));
            text
        }),
    };
    match text {
        Some(text) => plain(&text, out),
        None => plain(&number, out),
    }
}

/// From big-endian two's complement.
fn decimal(bytes: &[u8], scale: usize, out: &mut Vec<u8>) {
    let is_negative = bytes[0] >= 0x80;
    let mut wide = [if is_negative { 0xff } else { 0 }; 32];
    wide[32 - bytes.len()..].copy_from_slice(bytes);
    let digits = i256::from_be_bytes(wide).to_string();
    let digits = format!("{:0>1$}", digits.trim_start_matches('-'), scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let (sign, point) = (if is_negative { "-" } else { "" }, if scale > 0 { "." } else { "" });
    write!(out, "{sign}{whole}{point}{fraction}").expect("a vector takes every write");
}
