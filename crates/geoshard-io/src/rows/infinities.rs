//! Infinite numbers and times as JSON. Arrow would write null for the first, and its own error for the second.

use std::sync::{Arc, LazyLock};

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_cast::cast;
use arrow_json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow_schema::{ArrowError, DataType, FieldRef};

use crate::non_finite::INFINITY;

pub(super) fn encoder_options() -> EncoderOptions {
    EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(Infinities))
}

#[derive(Debug)]
struct Infinities;

struct Mended<'a> {
    plain: NullableEncoder<'a>,
    /// The same values as doubles, or as counts of days or ticks.
    numbers: Arc<dyn Array>,
}

impl EncoderFactory for Infinities {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        static PLAIN: LazyLock<EncoderOptions> = LazyLock::new(EncoderOptions::default);
        let numbers = match array.data_type() {
            DataType::Float32 | DataType::Float64 => cast(array, &DataType::Float64)?,
            DataType::Date32 | DataType::Timestamp(..) => cast(array, &DataType::Int64)?,
            _ => return Ok(None),
        };
        let mended = Mended { plain: make_encoder(field, array, &PLAIN)?, numbers };
        Ok(Some(NullableEncoder::new(Box::new(mended), array.nulls().cloned())))
    }
}

impl Encoder for Mended<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let start = out.len();
        self.plain.encode(row, out);
        let mended = match &out[start..] {
            b"null" => match self
                .numbers
                .as_primitive_opt::<Float64Type>()
                .map(|numbers| numbers.value(row))
            {
                Some(f64::INFINITY) => INFINITY.to_owned(),
                Some(f64::NEG_INFINITY) => format!("-{INFINITY}"),
                _ => return,
            },
            // DuckDB and PostgreSQL store infinity as the largest count. Any other beyond the calendar stays a count.
            [b'"', b'E', ..] => match self.numbers.as_primitive::<Int64Type>().value(row) {
                0x7fff_ffff | i64::MAX => "\"infinity\"".to_owned(),
                -0x8000_0000..=-0x7fff_ffff | ..=-0x7fff_ffff_ffff_ffff => {
                    "\"-infinity\"".to_owned()
                }
                count => count.to_string(),
            },
            _ => return,
        };
        out.splice(start.., mended.into_bytes());
    }
}
