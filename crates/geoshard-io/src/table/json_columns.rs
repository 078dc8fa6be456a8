//! The Arrow type that holds every JSON value of a column without loss.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, NullArray, StringArray,
    StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};
use indexmap::IndexMap;
use serde_json::value::RawValue;

/// Past these, an object is more likely a map or a tree than a record, and stays JSON text.
const MOST_MEMBERS: usize = 256;
const DEEPEST: usize = 16;

pub(super) type Members<'a> = IndexMap<String, &'a RawValue>;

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

pub(super) fn members(value: &RawValue) -> Option<Members<'_>> {
    serde_json::from_str(value.get()).ok()
}

fn items(value: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(value.get()).ok()
}

impl JsonColumn {
    /// Widens the type to take one more value.
    pub(super) fn admit(&mut self, value: &RawValue, depth: usize) {
        let text = value.get();
        let kind = match text.as_bytes()[0] {
            b'n' => return,
            b't' | b'f' => Self::Boolean,
            b'[' if depth < DEEPEST => Self::List(Box::default()),
            b'{' if depth < DEEPEST => Self::Struct(IndexMap::new()),
            b'"' | b'[' | b'{' => Self::Text,
            _ if text.contains(['.', 'e', 'E']) && text.parse().is_ok_and(f64::is_finite) => {
                Self::Float
            }
            _ => text.parse().map_or(Self::Text, |number: i64| Self::Integer {
                wide: number.unsigned_abs() > 1 << 53,
            }),
        };
        *self = match (std::mem::take(self), kind) {
            (Self::Integer { wide: a }, Self::Integer { wide: b }) => {
                Self::Integer { wide: a || b }
            }
            (Self::Integer { wide: false }, Self::Float)
            | (Self::Float, Self::Integer { wide: false }) => Self::Float,
            (Self::Null, kind) => kind,
            (own, kind) if std::mem::discriminant(&own) == std::mem::discriminant(&kind) => own,
            _ => Self::Mixed,
        };
        match self {
            Self::List(item) => {
                items(value).into_iter().flatten().for_each(|value| item.admit(value, depth + 1))
            }
            Self::Struct(columns) => match members(value).filter(|_| columns.len() <= MOST_MEMBERS)
            {
                Some(members) => members.into_iter().for_each(|(name, value)| {
                    columns.entry(name).or_default().admit(value, depth + 1)
                }),
                None => *self = Self::Text,
            },
            _ => {}
        }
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

    /// An array of values that were all admitted.
    pub(super) fn build(&self, values: &[Option<&RawValue>]) -> ArrayRef {
        let present = || values.iter().map(|value| value.filter(|value| value.get() != "null"));
        let texts = || present().map(|value| value.map(RawValue::get));
        let nulls = || Some(NullBuffer::from_iter(present().map(|value| value.is_some())));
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
                let lists: Vec<Vec<&RawValue>> =
                    present().map(|value| value.and_then(items).unwrap_or_default()).collect();
                let inner = item.build(&Vec::from_iter(lists.iter().flatten().copied().map(Some)));
                let field = Arc::new(Field::new_list_field(inner.data_type().clone(), true));
                Arc::new(ListArray::new(
                    field,
                    OffsetBuffer::from_lengths(lists.iter().map(Vec::len)),
                    inner,
                    nulls(),
                ))
            }
            // Parquet has no struct without members.
            Self::Struct(columns) if (1..=MOST_MEMBERS).contains(&columns.len()) => {
                let objects: Vec<Members<'_>> =
                    present().map(|value| value.and_then(members).unwrap_or_default()).collect();
                let arrays: Vec<ArrayRef> = columns
                    .iter()
                    .map(|(name, column)| column.build_member(name, objects.iter()))
                    .collect();
                let fields = columns
                    .keys()
                    .zip(&arrays)
                    .map(|(name, array)| Field::new(name, array.data_type().clone(), true));
                Arc::new(StructArray::new(fields.collect(), arrays, nulls()))
            }
            Self::Text | Self::Mixed | Self::Struct(_) => {
                let unquoted = |text: &str| {
                    serde_json::from_str::<String>(text).unwrap_or_else(|_| text.to_owned())
                };
                Arc::new(StringArray::from_iter(texts().map(|text| text.map(unquoted))))
            }
        }
    }

    pub(super) fn build_member<'a>(
        &self,
        name: &str,
        objects: impl Iterator<Item = &'a Members<'a>>,
    ) -> ArrayRef {
        self.build(&Vec::from_iter(objects.map(|object| object.get(name).copied())))
    }
}
