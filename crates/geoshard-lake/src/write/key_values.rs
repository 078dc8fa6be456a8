//! The values that a batch's rows have for time keys and for several keys.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, LargeStringArray, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType};

use crate::column::Column;
use crate::error::{During, Result};
use crate::period::{Hours, Period};

/// A key's column in the rows that are read.
pub(super) struct KeyColumn {
    pub(super) column: Column,
    pub(super) period: Option<Period>,
    /// The type that its values will have in the lake.
    pub(super) stored_type: DataType,
}

pub(super) struct KeyValues {
    values: Values,
    nulls: Option<NullBuffer>,
}

enum Values {
    Texts(LargeStringArray),
    Times(Int64Array, Hours, Period),
}

impl KeyColumn {
    fn stored(&self, batch: &RecordBatch) -> Result<(ArrayRef, Option<NullBuffer>), ArrowError> {
        let (values, nulls) = self.column.values(batch);
        Ok((cast(values, &self.stored_type)?, nulls))
    }

    /// Its values as text, and the rows in which it is null.
    pub(super) fn texts(
        &self,
        batch: &RecordBatch,
    ) -> Result<(LargeStringArray, Option<NullBuffer>)> {
        let texts = self.stored(batch).and_then(|(values, nulls)| {
            Ok((cast(&values, &DataType::LargeUtf8)?.as_string().clone(), nulls))
        });
        texts.during("partition by", &self.column.name)
    }

    pub(super) fn values(&self, batch: &RecordBatch) -> Result<KeyValues> {
        let Some((period, hours)) = self.period.zip(Hours::of(&self.stored_type)) else {
            let (texts, nulls) = self.texts(batch)?;
            return Ok(KeyValues { values: Values::Texts(texts), nulls });
        };
        let times = self.stored(batch).and_then(|(values, nulls)| {
            let times = cast(&values, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
            Ok(KeyValues { values: Values::Times(times, hours, period), nulls })
        });
        times.during("partition by", &self.column.name)
    }
}

impl KeyValues {
    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Adds bytes that rows share only if they share the value. They are quicker to make than its text.
    #[inline]
    pub(super) fn identify(&self, row: usize, bytes: &mut Vec<u8>) {
        bytes.push(self.is_null(row).into());
        match &self.values {
            _ if self.is_null(row) => {}
            Values::Texts(texts) => {
                bytes.extend_from_slice(texts.value(row).as_bytes());
                // No UTF-8 has this byte.
                bytes.push(0xff);
            }
            Values::Times(times, hours, period) => {
                let hour = hours.at(times.value(row));
                let step = if *period == Period::Hour { hour } else { hour.div_euclid(24) };
                bytes.extend_from_slice(&step.to_le_bytes());
            }
        }
    }

    pub(super) fn spell(&self, row: usize) -> Option<String> {
        (!self.is_null(row)).then(|| match &self.values {
            Values::Texts(texts) => texts.value(row).to_owned(),
            Values::Times(times, hours, period) => period.spell(hours.at(times.value(row))),
        })
    }
}
