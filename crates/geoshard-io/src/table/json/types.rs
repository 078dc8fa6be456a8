//! The Arrow type that holds every JSON value of a column without loss.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, NullArray, StringArray,
    StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};
use geoshard_core::Scanner;
use indexmap::IndexMap;
use serde_json::value::RawValue;

use crate::json_format::{Member, scan};

/// Past these, an object is more likely a map or a tree than a record, and stays JSON text.
const MOST_MEMBERS: usize = 256;
const DEEPEST: usize = 16;

/// Up to this many names are quicker to compare with each other than to hash.
const FEW_MEMBERS: usize = 32;

#[derive(Default)]
pub(super) enum JsonColumn {
    #[default]
    Null,
    Boolean,
    /// `wide` if one is too large for a float to hold exactly.
    Integer {
        wide: bool,
    },
    Float,
    /// Strings, and as their JSON any values that no other type holds.
    Text,
    /// Values that have no type in common, also as text.
    Mixed,
    List(Box<Self>),
    Struct(IndexMap<String, Self>),
}

/// Of two members with one name, the last stands where the first did.
pub(super) fn members(object: &str) -> Option<Vec<Member<'_>>> {
    let mut found = Vec::new();
    let is_repeated =
        |found: &[Member<'_>], at: usize| found[..at].iter().any(|(name, _)| *name == found[at].0);
    if scan(object, &mut found, false).is_ok()
        && found.len() <= FEW_MEMBERS
        && !(1..found.len()).any(|at| is_repeated(&found, at))
    {
        return Some(found);
    }
    // Unlike the scanner, this takes any depth.
    let members: IndexMap<String, &RawValue> = serde_json::from_str(object).ok()?;
    Some(members.into_iter().map(|(name, value)| (name.into(), value.get())).collect())
}

fn items(array: &str) -> Vec<&str> {
    let items: Vec<&RawValue> = serde_json::from_str(array).unwrap_or_default();
    items.into_iter().map(RawValue::get).collect()
}

/// A string's value, and any other value's JSON.
#[inline]
pub(super) fn unquoted(json: &str) -> Cow<'_, str> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if inner.bytes().fold(false, |any, byte| any | (byte == b'\\')) => {
            serde_json::from_str::<String>(json).map_or(json.into(), Cow::Owned)
        }
        inner => inner.unwrap_or(json).into(),
    }
}

impl JsonColumn {
    /// Widens the type to take one more value, which is JSON.
    #[inline]
    pub(super) fn admit(&mut self, value: &str, depth: usize) {
        match (&*self, value.as_bytes()[0]) {
            (Self::Mixed, _) | (_, b'n') | (Self::Text, b'"') | (Self::Boolean, b't' | b'f') => {}
            (_, b't' | b'f') => self.widen(Self::Boolean),
            (_, b'[' | b'{') if depth < DEEPEST => self.admit_nested(value, depth),
            (_, b'"' | b'[' | b'{') => self.widen(Self::Text),
            (own, _) => match (own, Self::of_number(value)) {
                (Self::Float, Self::Float)
                | (Self::Float | Self::Integer { .. }, Self::Integer { wide: false }) => {}
                (_, kind) => self.widen(kind),
            },
        }
    }

    #[inline]
    fn of_number(text: &str) -> Self {
        let after_digits = text.bytes().skip(1).find(|byte| !byte.is_ascii_digit());
        let has_exponent = || text.bytes().fold(false, |any, byte| any | (byte > b'9'));
        match after_digits {
            // Such short spellings are in range, whatever their digits.
            None if text.len() <= 15 => Self::Integer { wide: false },
            Some(_) if text.len() <= 300 && !has_exponent() => Self::Float,
            None => text.parse().map_or(Self::Text, |number: i64| Self::Integer {
                wide: number.unsigned_abs() > 1 << 53,
            }),
            Some(_) if text.parse().is_ok_and(f64::is_finite) => Self::Float,
            Some(_) => Self::Text,
        }
    }

    fn admit_nested(&mut self, value: &str, depth: usize) {
        match (&*self, value.starts_with('[')) {
            (Self::List(_), true) | (Self::Struct(_), false) => {}
            (_, true) => self.widen(Self::List(Box::default())),
            (_, false) => self.widen(Self::Struct(IndexMap::new())),
        }
        match self {
            Self::List(item) => {
                items(value).into_iter().for_each(|value| item.admit(value, depth + 1));
            }
            Self::Struct(columns) => match members(value).filter(|_| columns.len() <= MOST_MEMBERS)
            {
                Some(members) => {
                    members.into_iter().for_each(|(name, value)| match columns.get_mut(&*name) {
                        Some(column) => column.admit(value, depth + 1),
                        None => {
                            columns.entry(name.into_owned()).or_default().admit(value, depth + 1)
                        }
                    })
                }
                None => *self = Self::Text,
            },
            _ => {}
        }
    }

    /// Widens the type to take the values of another too.
    pub(super) fn widen(&mut self, other: Self) {
        *self = match (std::mem::take(self), other) {
            (Self::Null, kind) | (kind, Self::Null) => kind,
            (Self::Integer { wide: a }, Self::Integer { wide: b }) => {
                Self::Integer { wide: a || b }
            }
            (Self::Integer { wide: false }, Self::Float)
            | (Self::Float, Self::Integer { wide: false }) => Self::Float,
            (Self::List(mut item), Self::List(other)) => {
                item.widen(*other);
                Self::List(item)
            }
            (Self::Struct(mut columns), Self::Struct(others)) => {
                for (name, other) in others {
                    columns.entry(name).or_default().widen(other);
                }
                if columns.len() <= MOST_MEMBERS { Self::Struct(columns) } else { Self::Mixed }
            }
            (own, kind) if std::mem::discriminant(&own) == std::mem::discriminant(&kind) => own,
            _ => Self::Mixed,
        };
    }

    pub(super) fn is_mixed(&self) -> bool {
        match self {
            Self::List(item) => item.is_mixed(),
            Self::Struct(columns) => columns.values().any(Self::is_mixed),
            other => matches!(other, Self::Mixed),
        }
    }

    pub(super) fn data_type(&self) -> DataType {
        self.build(&[]).data_type().clone()
    }

    /// An array of values that were all admitted, from their [`unquoted`] text.
    pub(super) fn typed(&self, texts: &StringArray) -> ArrayRef {
        let (each, nulls) = ((0..texts.len()).map(|row| texts.value(row)), texts.nulls().cloned());
        match self {
            Self::Integer { .. } => {
                let numbers = each.map(|text| text.parse().unwrap_or(0));
                Arc::new(Int64Array::new(numbers.collect(), nulls))
            }
            Self::Float => {
                let numbers = each.map(|text| Scanner::new(text).number().unwrap_or(0.0));
                Arc::new(Float64Array::new(numbers.collect(), nulls))
            }
            _ if self.data_type() == DataType::Utf8 => Arc::new(texts.clone()),
            _ => self.build(&Vec::from_iter(texts)),
        }
    }

    /// An array of values that were all admitted, from their JSON.
    pub(super) fn build(&self, values: &[Option<&str>]) -> ArrayRef {
        let texts = || values.iter().map(|value| value.filter(|value| *value != "null"));
        let nulls = || Some(NullBuffer::from_iter(texts().map(|value| value.is_some())));
        match self {
            Self::Null => Arc::new(NullArray::new(values.len())),
            Self::Boolean => {
                Arc::new(BooleanArray::from_iter(texts().map(|text| text?.parse().ok())))
            }
            Self::Integer { .. } => {
                Arc::new(Int64Array::from_iter(texts().map(|text| text?.parse::<i64>().ok())))
            }
            Self::Float => {
                Arc::new(Float64Array::from_iter(texts().map(|text| text?.parse::<f64>().ok())))
            }
            Self::List(item) => {
                let lists = Vec::from_iter(texts().map(|text| text.map(items).unwrap_or_default()));
                let inner = item.build(&Vec::from_iter(lists.iter().flatten().copied().map(Some)));
                let field = Arc::new(Field::new_list_field(inner.data_type().clone(), true));
                let offsets = OffsetBuffer::from_lengths(lists.iter().map(Vec::len));
                Arc::new(ListArray::new(field, offsets, inner, nulls()))
            }
            // Parquet has no struct without members.
            Self::Struct(columns) if (1..=MOST_MEMBERS).contains(&columns.len()) => {
                let mut inner = vec![vec![None; values.len()]; columns.len()];
                for (row, object) in texts().enumerate() {
                    for (name, value) in object.and_then(members).unwrap_or_default() {
                        columns.get_index_of(&*name).inspect(|&at| inner[at][row] = Some(value));
                    }
                }
                let arrays =
                    columns.values().zip(&inner).map(|(column, values)| column.build(values));
                let arrays = Vec::from_iter(arrays);
                let fields = columns
                    .keys()
                    .zip(&arrays)
                    .map(|(name, array)| Field::new(name, array.data_type().clone(), true));
                Arc::new(StructArray::new(fields.collect(), arrays, nulls()))
            }
            Self::Text | Self::Mixed | Self::Struct(_) => {
                Arc::new(StringArray::from_iter(texts().map(|text| text.map(unquoted))))
            }
        }
    }
}
