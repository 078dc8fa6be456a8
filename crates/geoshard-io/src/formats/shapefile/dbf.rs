//! The dBASE table of a Shapefile.

use std::fs::File;
use std::io::{self, BufReader, Read};

use arrow_array::types::Date32Type;
use arrow_cast::parse::Parser;
use geoshard_core::Rejection;

use crate::formats::values::{Column, Value};
use crate::formats::{damage, distinct, failure};
use crate::geometry::unparseable;
use crate::notes::excerpt;
use crate::{Encoding, Location};

pub(super) struct Dbf {
    name: String,
    source: BufReader<File>,
    encoding: &'static encoding_rs::Encoding,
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
}

/// `.cpg` has a label, or a Windows code page such as `1252` or `ANSI 1252`.
fn of_code_page(label: &str) -> Option<Encoding> {
    let number = label.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == ' ');
    let spelled = match number {
        "65001" => "utf-8".to_owned(),
        "932" => "shift_jis".to_owned(),
        "936" => "gbk".to_owned(),
        "949" => "euc-kr".to_owned(),
        "950" => "big5".to_owned(),
        "866" => "ibm866".to_owned(),
        _ if number.starts_with("8859") => {
            format!("iso-8859-{}", number[4..].trim_start_matches('-'))
        }
        _ => format!("windows-{number}"),
    };
    label.parse().or_else(|_| spelled.parse()).ok()
}

/// The code page that the header's language byte stands for.
fn of_language(byte: u8) -> Option<Encoding> {
    of_code_page(match byte {
        0x03 | 0x57..=0x59 => "1252",
        0x13 | 0x7b => "932",
        0x4d | 0x7a => "936",
        0x4e | 0x79 => "949",
        0x4f | 0x78 => "950",
        0x26 | 0x65 => "866",
        0xc8 => "1250",
        0xc9 => "1251",
        0xca => "1254",
        0xcb => "1253",
        _ => return None,
    })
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
        let declared = code_page.map_or_else(|| of_language(head[29]), of_code_page);
        let encoding = given.or(declared).map_or(encoding_rs::UTF_8, |encoding| encoding.0);
        let mut descriptors = vec![0; short(8).saturating_sub(head.len())];
        source.read_exact(&mut descriptors)?;
        let (mut fields, mut end) = (Vec::new(), 1);
        for field in descriptors.as_chunks::<32>().0.iter().take_while(|field| field[0] != b'\r') {
            let name = field[..11].split(|&byte| byte == 0).next().unwrap_or_default();
            let (kind, width, decimals) = (field[11], usize::from(field[16]), field[17]);
            let example = match kind {
                b'N' if decimals == 0 && width <= 18 => Value::Integer(0),
                b'N' | b'F' => Value::Double(0.0),
                b'L' => Value::Boolean(false),
                b'D' => Value::Date(0),
                b'C' | b'M' => Value::Null,
                _ => Value::Bytes(&[]),
            };
            // A name is cut at ten bytes, which can be in the middle of a character.
            let name = encoding.decode_without_bom_handling(name).0.trim().to_owned();
            fields.push(Field { name, span: end..end + width, example });
            end += width;
        }
        if end > short(10) {
            return Err(damage("its header is damaged"));
        }
        let records = u32::from_le_bytes([head[4], head[5], head[6], head[7]]).into();
        let unknown = code_page.filter(|_| given.or(declared).is_none()).map(excerpt);
        Ok(Self { name, source, encoding, unknown, fields, records, record: vec![0; short(10)] })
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
        let bytes = bytes.split(|&byte| byte == 0).next().unwrap_or_default().trim_ascii();
        let text = self
            .encoding
            .decode_without_bom_handling_and_without_replacement(bytes)
            .ok_or_else(|| {
                unparseable(match &self.unknown {
                Some(label) => format!("column {name:?} is in the code page {label}, which geoshard lacks: convert the file to UTF-8"),
                None => format!("the text in column {name:?} is not {}: give `encoding=`, such as windows-1252", self.encoding.name()),
            })
            })?;
        let value = match field.example {
            _ if text.is_empty() => Some(Value::Null),
            Value::Null => return Ok(Value::Text(text)),
            _ if text.starts_with(['*', '?']) => Some(Value::Null),
            Value::Integer(_) => text.parse().ok().map(Value::Integer),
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
