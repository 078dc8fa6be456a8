//! The types that a schema declares for a table's columns, which their values' JSON may not show.

use arrow_schema::{DataType, TimeUnit};

use super::schema::{AvroSchema, Meaning, Type};
use crate::ColumnType;
use crate::payload::{DEEPEST_DECLARED, MOST_DECLARED};

impl AvroSchema {
    /// Adds those of the scalars in its records.
    pub(crate) fn declare(&self, found: &mut Vec<ColumnType>) {
        self.declare_at(self.root, "", found);
    }

    fn declare_at(&self, at: usize, path: &str, found: &mut Vec<ColumnType>) {
        let data_type = match &self.types[at] {
            Type::Record(fields)
                if path.matches('.').count() < DEEPEST_DECLARED && found.len() < MOST_DECLARED =>
            {
                return fields.iter().for_each(|(name, at)| {
                    self.declare_at(*at, &format!("{path}.{}", name.plain), found)
                });
            }
            Type::Union(branches) => {
                match Vec::from_iter(
                    branches.iter().filter(|at| !matches!(self.types[**at], Type::Null)),
                )[..]
                {
                    [only] => return self.declare_at(*only, path, found),
                    ref all if all.iter().any(|at| matches!(self.types[**at], Type::String)) => {
                        DataType::Utf8
                    }
                    _ => return,
                }
            }
            Type::Boolean => DataType::Boolean,
            Type::Integer(Meaning::Number) => DataType::Int64,
            Type::Integer(Meaning::Date) => DataType::Date32,
            Type::Integer(Meaning::Time(..=1_000_000)) => DataType::Time64(TimeUnit::Microsecond),
            Type::Integer(Meaning::Timestamp { ticks: ..=1_000_000, is_utc }) => {
                DataType::Timestamp(TimeUnit::Microsecond, is_utc.then(|| "UTC".into()))
            }
            Type::Float | Type::Double => DataType::Float64,
            Type::Bytes(_, Some((precision @ 1..=38, scale))) if scale <= precision => {
                DataType::Decimal128(*precision as u8, *scale as i8)
            }
            Type::Bytes(..) | Type::String | Type::Enum(_) | Type::Integer(_) => DataType::Utf8,
            _ => return,
        };
        found.extend(
            path.strip_prefix('.').map(|path| ColumnType { path: path.to_owned(), data_type }),
        );
    }
}
