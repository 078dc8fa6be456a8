//! The types of a layer's columns. SQLite keeps any value in any column, so a declared type stands only if all fit it.

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::{Layer, quoted};
use crate::formats::values::Value;
use crate::spelling::Moment;

const MICROSECONDS: u32 = 1_000_000;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Boolean,
    Integer,
    Double,
    Date,
    Instant,
    LocalTime,
    Text,
    Bytes,
}

pub(super) struct Survey {
    /// All but the geometry.
    pub(super) names: Vec<String>,
    pub(super) kinds: Vec<Kind>,
    pub(super) rows: u64,
}

impl Survey {
    /// `table` has the layer's rows.
    pub(super) fn of(database: &Connection, table: &str, layer: &Layer) -> rusqlite::Result<Self> {
        let mut query = database.prepare(
            "SELECT name, upper(type) FROM pragma_table_xinfo(?) WHERE name <> ? COLLATE NOCASE",
        )?;
        let columns = query.query_map([&layer.table, &layer.geometry], |row| {
            Ok((row.get::<_, String>(0)?, Kind::candidates(&row.get::<_, String>(1)?)))
        });
        let (names, mut candidates): (Vec<_>, Vec<_>) = columns?.collect::<Result<_, _>>()?;
        let selected = String::from_iter(names.iter().map(|name| format!("{}, ", quoted(name))));
        let mut query = database.prepare(&format!("SELECT {selected}1 FROM {table}"))?;
        let (mut found, mut rows) = (query.query([])?, 0);
        while let Some(row) = found.next()? {
            for (at, kinds) in candidates.iter_mut().enumerate() {
                let value = row.get_ref(at)?;
                // Text in a wrong encoding costs its own row, and leaves its column text.
                let is_text =
                    |kind: &Kind| matches!((kind, value), (Kind::Text, ValueRef::Text(_)));
                kinds.retain(|kind| is_text(kind) || kind.value(value).is_some());
            }
            rows += 1;
        }
        let kinds =
            candidates.iter().map(|kinds| kinds.first().copied().unwrap_or(Kind::Bytes)).collect();
        Ok(Self { names, kinds, rows })
    }
}

impl Kind {
    /// The best first.
    fn candidates(declared: &str) -> Vec<Self> {
        use Kind::*;
        match declared.split('(').next().unwrap_or_default().trim() {
            "BOOLEAN" => vec![Boolean, Integer, Double, Text],
            "FLOAT" | "DOUBLE" | "REAL" => vec![Double, Text],
            "DATE" => vec![Date, Instant, LocalTime, Text],
            "DATETIME" => vec![Instant, LocalTime, Text],
            "TEXT" | "VARCHAR" => vec![Text],
            "BLOB" => Vec::new(),
            _ => vec![Integer, Double, Text],
        }
    }

    pub(super) fn example(self) -> Value<'static> {
        match self {
            Self::Boolean => Value::Boolean(false),
            Self::Integer => Value::Integer(0),
            Self::Double => Value::Double(0.0),
            Self::Date => Value::Date(0),
            Self::Instant | Self::LocalTime => Value::Timestamp(0, matches!(self, Self::Instant)),
            Self::Text => Value::Null,
            Self::Bytes => Value::Bytes(&[]),
        }
    }

    /// `None` if it does not fit.
    pub(super) fn value(self, stored: ValueRef<'_>) -> Option<Value<'_>> {
        let moment = || Moment::parse(stored.as_str().ok()?);
        Some(match (self, stored) {
            (_, ValueRef::Null) => Value::Null,
            (Self::Boolean, ValueRef::Integer(number @ (0 | 1))) => Value::Boolean(number == 1),
            (Self::Integer, ValueRef::Integer(number)) => Value::Integer(number),
            (Self::Double, ValueRef::Integer(number)) if number.unsigned_abs() <= 1 << 53 => {
                Value::Double(number as f64)
            }
            (Self::Double, ValueRef::Real(number)) => Value::Double(number),
            (Self::Date, _) => Value::Date(moment()?.days()?),
            (Self::Instant | Self::LocalTime, _) => {
                let moment =
                    moment().filter(|moment| moment.has_offset == matches!(self, Self::Instant))?;
                Value::Timestamp(moment.ticks(MICROSECONDS)?, moment.has_offset)
            }
            (Self::Text | Self::Bytes, ValueRef::Integer(number)) => {
                Value::Text(number.to_string().into())
            }
            (Self::Text | Self::Bytes, ValueRef::Real(number)) => {
                Value::Text(format!("{number:?}").into())
            }
            (Self::Text, ValueRef::Text(bytes)) => Value::Text(str::from_utf8(bytes).ok()?.into()),
            (Self::Bytes, ValueRef::Text(bytes) | ValueRef::Blob(bytes)) => Value::Bytes(bytes),
            _ => return None,
        })
    }
}
