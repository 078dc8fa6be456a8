//! The dBASE table of a Shapefile.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use arrow_array::types::Date32Type;
use arrow_cast::parse::Parser;
use geoshard_core::Rejection;

use crate::formats::values::{Column, Value};
use crate::formats::{damage, distinct, failure};
use crate::geometry::unparseable;
use crate::notes::excerpt;
use crate::spelling::{Digits, is_missing};
use crate::{Encoding, Location};

pub(super) struct Dbf {
    name: String,
    source: BufReader<File>,
    encoding: Encoding,
    /// What its `.cpg` names, if that is not known.
    unknown: Option<String>,
    fields: Vec<Field>,
    pub(super) records: u64,
    record: Vec<u8>,
}

struct Field {
    name: String,
    span: std::ops::Range<usize>,
    example: Value<'static>,
    /// Its decimals, if it holds numbers.
    decimals: Option<u8>,
}

/// The code page that the header's language byte stands for.
fn of_language(byte: u8) -> Option<Encoding> {
    let page = match byte {
        0x01 | 0x09 | 0x0b | 0x0d | 0x0f | 0x11 | 0x15 | 0x18 | 0x19 | 0x1b => "437",
        0x02 | 0x0a | 0x0e | 0x10 | 0x12 | 0x14 | 0x16 | 0x1a | 0x1d | 0x25 | 0x37 => "850",
        0x1f | 0x22 | 0x23 | 0x40 | 0x64 | 0x87 => "852",
        0x6a | 0x86 => "737",
        0x6b | 0x88 => "857",
        0x24 => "860",
        0x67 => "861",
        0x1c | 0x6c => "863",
        0x08 | 0x17 | 0x66 => "865",
        0x26 | 0x65 => "866",
        0x50 | 0x7c => "874",
        0x13 | 0x7b => "932",
        0x4d | 0x7a => "936",
        0x4e | 0x79 => "949",
        0x4f | 0x78 => "950",
        0xc8 => "1250",
        0xc9 => "1251",
        0x03 | 0x57..=0x59 => "1252",
        0xcb => "1253",
        0xca => "1254",
        0xcc => "1257",
        0x04 => "10000",
        0x96 => "10007",
        _ => return None,
    };
    page.parse().ok()
}

/// What the values of a numeric field have been.
#[derive(Clone, Copy, Default)]
struct Numbers {
    has_fraction: bool,
    /// An integer that 64 bits do not hold.
    has_huge: bool,
    /// A number that a double would change.
    has_long: bool,
}

impl Numbers {
    fn add(&mut self, text: &str, decimals: u8) {
        if let Some(whole) = whole_part(text) {
            let exact = whole.parse::<i128>().ok();
            self.has_huge |= whole.parse::<i64>().is_err();
            self.has_long |= exact.is_none_or(|exact| exact as f64 as i128 != exact);
        } else if text.parse().is_ok_and(f64::is_finite) {
            self.has_fraction = true;
            // With more decimals it is a printed double, which its writer may have cut to the field's width.
            self.has_long |= decimals <= 6 && Digits::of(text).is_long;
        }
    }

    fn example(self, decimals: u8) -> Value<'static> {
        match self {
            Self { has_fraction: false, has_huge: false, has_long }
                if has_long || decimals == 0 =>
            {
                Value::Integer(0)
            }
            Self { has_long: false, .. } => Value::Double(0.0),
            _ => Value::Null,
        }
    }
}

/// Of a number whose decimals, if it has any, are all zero.
fn whole_part(text: &str) -> Option<&str> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    let digits = whole.strip_prefix(['-', '+']).unwrap_or(whole);
    let is_whole = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    (is_whole && fraction.bytes().all(|byte| byte == b'0')).then_some(whole)
}

fn trimmed(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default().trim_ascii()
}

impl Dbf {
    pub(super) fn open(
        file: &Location,
        given: Option<Encoding>,
        code_page: Option<&str>,
    ) -> io::Result<Self> {
        let source = BufReader::new(file.open(None).map_err(io::Error::other)?);
        let name = file.to_string();
        Self::read_header(source, name.clone(), given, code_page)
            .map_err(|error| io::Error::other(failure(&name, error)))
    }

    fn read_header(
        mut source: BufReader<File>,
        name: String,
        given: Option<Encoding>,
        code_page: Option<&str>,
    ) -> io::Result<Self> {
        let mut head = [0; 32];
        source.read_exact(&mut head)?;
        let short = |at: usize| usize::from(u16::from_le_bytes([head[at], head[at + 1]]));
        let declared = code_page.map_or_else(|| of_language(head[29]), |label| label.parse().ok());
        let encoding = given.or(declared).unwrap_or(Encoding::UTF_8);
        let mut descriptors = vec![0; short(8).saturating_sub(head.len())];
        source.read_exact(&mut descriptors)?;
        let (mut fields, mut end) = (Vec::new(), 1);
        for field in descriptors.as_chunks::<32>().0.iter().take_while(|field| field[0] != b'\r') {
            let name = field[..11].split(|&byte| byte == 0).next().unwrap_or_default();
            let (kind, width, decimals) = (field[11], usize::from(field[16]), field[17]);
            let example = match kind {
                b'N' if decimals == 0 => Value::Integer(0),
                b'N' | b'F' => Value::Double(0.0),
                b'L' => Value::Boolean(false),
                b'D' => Value::Date(0),
                b'C' | b'M' => Value::Null,
                _ => Value::Bytes(&[]),
            };
            // A name is cut at ten bytes, which can be in the middle of a character.
            let name = encoding.decode_lossy(name).trim().to_owned();
            let decimals = matches!(kind, b'N' | b'F').then_some(decimals);
            fields.push(Field { name, span: end..end + width, example, decimals });
            end += width;
        }
        if end > short(10) {
            return Err(damage("its header is damaged"));
        }
        let records = u32::from_le_bytes([head[4], head[5], head[6], head[7]]).into();
        let unknown = code_page.filter(|_| given.or(declared).is_none()).map(excerpt);
        let mut dbf =
            Self { name, source, encoding, unknown, fields, records, record: vec![0; short(10)] };
        dbf.survey_wide_numbers().map(|()| dbf)
    }

    /// A field with more digits than a double keeps gets its type from its values.
    fn survey_wide_numbers(&mut self) -> io::Result<()> {
        let wide = self.fields.iter_mut().filter(|field| field.span.len() > 15);
        let mut wide = Vec::from_iter(
            wide.filter_map(|field| Some((field.decimals?, field, Numbers::default()))),
        );
        let start = self.source.stream_position()?;
        for _ in 0..if wide.is_empty() { 0 } else { self.records } {
            self.source.read_exact(&mut self.record)?;
            for (decimals, field, numbers) in wide.iter_mut().filter(|_| self.record[0] != b'*') {
                numbers.add(
                    &String::from_utf8_lossy(trimmed(&self.record[field.span.clone()])),
                    *decimals,
                );
            }
        }
        wide.into_iter()
            .for_each(|(decimals, field, numbers)| field.example = numbers.example(decimals));
        self.source.seek(SeekFrom::Start(start)).map(drop)
    }

    pub(super) fn columns(&self) -> Vec<(String, Column)> {
        let names = distinct(self.fields.iter().map(|field| field.name.clone()));
        names
            .into_iter()
            .zip(self.fields.iter().map(|field| Column::like(&field.example)))
            .collect()
    }

    /// It is `None` for a record that is marked as deleted.
    pub(super) fn next_record(
        &mut self,
    ) -> io::Result<Option<impl Iterator<Item = Result<Value<'_>, Rejection>>>> {
        self.source
            .read_exact(&mut self.record)
            .map_err(|error| io::Error::other(failure(&self.name, error)))?;
        Ok((self.record[0] != b'*').then(|| self.fields.iter().map(|field| self.value(field))))
    }

    fn value(&self, field: &Field) -> Result<Value<'_>, Rejection> {
        let (bytes, name) = (&self.record[field.span.clone()], &field.name);
        if let Value::Bytes(_) = field.example {
            return Ok(Value::Bytes(bytes));
        }
        let text = self
            .encoding
            .decode(trimmed(bytes))
            .ok_or_else(|| {
                unparseable(match &self.unknown {
                Some(label) => format!("column {name:?} is in the code page {label}, which geoshard lacks: convert the file to UTF-8"),
                None => format!("the text in column {name:?} is not {:?}: give `encoding=`, such as windows-1252, or cp850 for a file from DOS", self.encoding),
            })
            })?;
        let value = match field.example {
            _ if text.is_empty() => Some(Value::Null),
            Value::Null if field.decimals.is_none() => return Ok(Value::Text(text)),
            _ if text.starts_with(['*', '?']) || is_missing(&text) => Some(Value::Null),
            Value::Null => return Ok(Value::Text(text)),
            Value::Integer(_) => {
                whole_part(&text).and_then(|whole| whole.parse().ok()).map(Value::Integer)
            }
            Value::Double(_) => text.replace(',', ".").parse().ok().map(Value::Double),
            Value::Boolean(_) => Some(Value::Boolean(text.starts_with(['T', 't', 'Y', 'y', '1']))),
            _ if text.bytes().all(|digit| digit == b'0') => Some(Value::Null),
            _ => Date32Type::parse(&text).map(Value::Date),
        };
        value.ok_or_else(|| {
            unparseable(format!("{} does not have the type of column {name:?}", excerpt(&text)))
        })
    }
}
