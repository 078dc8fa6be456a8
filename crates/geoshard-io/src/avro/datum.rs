//! A value of any schema, which can be written again as it was read.

use std::sync::Arc;

use geoshard_core::limits::MAX_DEPTH;

use super::schema::{AvroSchema, Type};
use super::to_json::{array, block, length, long, take};

type Result<T> = std::result::Result<T, &'static str>;

/// A union is its value, and a map a record.
#[derive(Debug, Clone, PartialEq, PartialOrd, Default)]
#[expect(missing_docs, reason = "they are Avro's own types")]
pub enum Datum {
    #[default]
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f32),
    Double(f64),
    Bytes(Vec<u8>),
    String(String),
    Array(Vec<Datum>),
    Record(Vec<(Arc<str>, Datum)>),
}

impl Datum {
    /// With these fields. It is written with a null for any other.
    pub fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Record(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }

    /// Replaces or adds a field of a record.
    pub fn set(&mut self, name: &str, value: impl Into<Self>) {
        let Self::Record(fields) = self else { return };
        match fields.iter_mut().find(|(own, _)| **own == *name) {
            Some((_, old)) => *old = value.into(),
            None => fields.push((name.into(), value.into())),
        }
    }

    /// If it is an `int` or a `long`.
    pub fn integer(&self) -> Option<i64> {
        if let Self::Integer(number) = self { Some(*number) } else { None }
    }

    /// Empty unless it is a string.
    pub fn text(&self) -> &str {
        if let Self::String(text) = self { text } else { "" }
    }

    /// Empty unless it is an array.
    pub fn items(&self) -> &[Self] {
        if let Self::Array(items) = self { items } else { &[] }
    }
}

/// A field of a record, which is null if there is none.
impl std::ops::Index<&str> for Datum {
    type Output = Self;

    fn index(&self, name: &str) -> &Self {
        let Self::Record(fields) = self else { return &Self::Null };
        fields.iter().find(|(own, _)| **own == *name).map_or(&Self::Null, |(_, value)| value)
    }
}

impl From<i64> for Datum {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<&str> for Datum {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl<T: Into<Self>> From<Option<T>> for Datum {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

pub(super) fn sized<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    let size = length(bytes)?;
    take(bytes, size)
}

fn string<'a>(bytes: &mut &'a [u8]) -> Result<&'a str> {
    str::from_utf8(sized(bytes)?).or(Err("a string is not UTF-8"))
}

pub(super) fn put_long(number: i64, out: &mut Vec<u8>) {
    let mut bits = ((number << 1) ^ (number >> 63)).cast_unsigned();
    while bits >= 0x80 {
        out.push(bits as u8 | 0x80);
        bits >>= 7;
    }
    out.push(bits as u8);
}

pub(super) fn put_sized(bytes: &[u8], out: &mut Vec<u8>) {
    put_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

impl AvroSchema {
    pub(super) fn decode(&self, at: usize, bytes: &mut &[u8], depth: usize) -> Result<Datum> {
        if depth > MAX_DEPTH {
            return Err("it is over the limit on depth");
        }
        let inner = |at: &usize, bytes: &mut &[u8]| self.decode(*at, bytes, depth + 1);
        Ok(match &self.types[at] {
            Type::Null => Datum::Null,
            Type::Boolean => Datum::Boolean(take(bytes, 1)? != [0]),
            Type::Integer(_) | Type::Enum(_) => Datum::Integer(long(bytes)?),
            Type::Float => Datum::Float(f32::from_le_bytes(array(bytes)?)),
            Type::Double => Datum::Double(f64::from_le_bytes(array(bytes)?)),
            Type::Bytes(Some(size), _) => Datum::Bytes(take(bytes, *size)?.to_vec()),
            Type::Bytes(None, _) => Datum::Bytes(sized(bytes)?.to_vec()),
            Type::String => string(bytes)?.into(),
            Type::Union(branches) => {
                inner(branches.get(length(bytes)?).ok_or("a union has no such branch")?, bytes)?
            }
            Type::Record(fields) => {
                let fields =
                    fields.iter().map(|(name, at)| Ok((name.plain.clone(), inner(at, bytes)?)));
                Datum::Record(fields.collect::<Result<_>>()?)
            }
            whole @ (Type::Array(item) | Type::Map(item)) => {
                let (is_map, mut items, mut entries) =
                    (matches!(whole, Type::Map(_)), Vec::new(), Vec::new());
                while let count @ 1.. = block(bytes)? {
                    // Items of no size could otherwise fill the memory.
                    if count > bytes.len() as u64 {
                        return Err("an array has more items than bytes");
                    }
                    for _ in 0..count {
                        match is_map {
                            true => entries.push((string(bytes)?.into(), inner(item, bytes)?)),
                            false => items.push(inner(item, bytes)?),
                        }
                    }
                }
                if is_map { Datum::Record(entries) } else { Datum::Array(items) }
            }
        })
    }

    /// A union takes its null, or its first other branch.
    pub(super) fn encode(&self, at: usize, datum: &Datum, out: &mut Vec<u8>) -> Result<()> {
        const MISFIT: &str = "a value is not of its field's type";
        match (&self.types[at], datum) {
            (Type::Null, Datum::Null) => {}
            (Type::Boolean, Datum::Boolean(flag)) => out.push((*flag).into()),
            (Type::Integer(_), Datum::Integer(number)) => put_long(*number, out),
            (Type::Float, Datum::Float(number)) => out.extend(number.to_le_bytes()),
            (Type::Double, Datum::Double(number)) => out.extend(number.to_le_bytes()),
            (Type::Bytes(Some(size), _), Datum::Bytes(bytes)) if bytes.len() == *size => {
                out.extend(bytes)
            }
            (Type::Bytes(None, _), Datum::Bytes(bytes)) => put_sized(bytes, out),
            (Type::String, Datum::String(text)) => put_sized(text.as_bytes(), out),
            (Type::Union(branches), _) => {
                let suits = |at: &usize| {
                    matches!(self.types[*at], Type::Null) == matches!(datum, Datum::Null)
                };
                let branch = branches.iter().position(suits).ok_or(MISFIT)?;
                put_long(branch as i64, out);
                self.encode(branches[branch], datum, out)?;
            }
            (Type::Record(fields), Datum::Record(_)) => fields
                .iter()
                .try_for_each(|(name, at)| self.encode(*at, &datum[&name.plain], out))?,
            (Type::Array(item), Datum::Array(items)) => {
                if !items.is_empty() {
                    put_long(items.len() as i64, out);
                }
                items.iter().try_for_each(|own| self.encode(*item, own, out))?;
                out.push(0);
            }
            _ => return Err(MISFIT),
        }
        Ok(())
    }
}
