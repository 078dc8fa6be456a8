//! What is known of a column's values without reading them.

use std::ops::Range;

use arrow_schema::DataType;
use geoshard_io::Footer;
use parquet::file::statistics::Statistics;

use super::Outcomes;
use super::scalar::{Kind, Literal, NANOS_A_SECOND, Scalar};
use crate::column::Column;

pub(crate) struct Span {
    /// At or below the least value, and at or above the greatest. `None` if all are null.
    pub(super) extremes: Option<(Literal, Literal)>,
    pub(super) has_nulls: bool,
}

impl Span {
    /// Of a column that has this value throughout, as a directory says.
    pub(crate) fn of_value(column: &Column, value: Option<&str>) -> Option<Self> {
        let Some(text) = value else { return Some(Self { extremes: None, has_nulls: true }) };
        let value = Kind::of(&column.data_type).filter(|kind| *kind != Kind::Bytes)?.parse(text)?;
        Some(Self { extremes: Some((value.clone(), value)), has_nulls: false })
    }

    /// Of a date or a timestamp that lies within these seconds since 1970, as a time key says.
    pub(crate) fn of_seconds(column: &Column, seconds: Range<i64>) -> Option<Self> {
        let Kind::Instant(unit) = Kind::of(&column.data_type)? else { return None };
        let [start, end] = [seconds.start, seconds.end].map(|at| i128::from(at) * NANOS_A_SECOND);
        let extremes = [start, end - 1].map(|nanos| Literal::Exact(nanos.div_euclid(unit), false));
        Some(Self { extremes: Some(extremes.into()), has_nulls: false })
    }

    /// `possible` says of values between two extremes whether a test may be true, and whether it may be false.
    pub(super) fn judge(
        span: Option<Self>,
        possible: impl Fn(Scalar<'_>, Scalar<'_>) -> [bool; 2],
    ) -> Outcomes {
        let Some(Self { extremes, has_nulls }) = span else { return Outcomes::ANY };
        let [may_be_true, may_be_false] = extremes
            .map_or([false; 2], |(least, greatest)| possible(least.scalar(), greatest.scalar()));
        Outcomes { may_be_true, may_be_false, may_be_null: has_nulls }
    }
}

/// From a row group's statistics, where they are in the column's own order and units.
pub(crate) fn group_span(footer: &Footer, group: usize, column: &Column) -> Option<Span> {
    let stored = Column::find(footer.schema().fields(), &column.name).ok()?;
    let kind =
        Kind::of(&column.data_type).filter(|kind| Kind::of(&stored.data_type) == Some(*kind))?;
    let group = footer.parquet().row_group(group);
    let chunk = group.columns().iter().find(|chunk| chunk.column_path().parts() == stored.path)?;
    let statistics = chunk.statistics()?;
    let nulls = statistics.null_count_opt();
    if nulls == Some(group.num_rows() as u64) {
        return Some(Span { extremes: None, has_nulls: true });
    }
    // Parquet has no type of its own for these, and writers differ on what they store.
    if stored.data_type.is_unsigned_integer() || stored.data_type == DataType::Date64 {
        return None;
    }
    let exact = |value: i64| Literal::Exact(value.into(), false);
    // The extremes leave NaN out.
    let real = |least: f64, greatest: f64| {
        let greatest = if statistics.nan_count_opt() == Some(0) { greatest } else { f64::NAN };
        (!least.is_nan()).then_some((Literal::Real(least), Literal::Real(greatest)))
    };
    let extremes = match (statistics, kind) {
        (Statistics::Boolean(own), Kind::Boolean) => {
            (exact((*own.min_opt()?).into()), exact((*own.max_opt()?).into()))
        }
        (Statistics::Int32(own), Kind::Exact(_) | Kind::Instant(_) | Kind::Time(_)) => {
            (exact((*own.min_opt()?).into()), exact((*own.max_opt()?).into()))
        }
        (Statistics::Int64(own), Kind::Exact(_) | Kind::Instant(_) | Kind::Time(_)) => {
            (exact(*own.min_opt()?), exact(*own.max_opt()?))
        }
        (Statistics::Float(own), Kind::Float) => {
            real((*own.min_opt()?).into(), (*own.max_opt()?).into())?
        }
        (Statistics::Double(own), Kind::Double) => real(*own.min_opt()?, *own.max_opt()?)?,
        (Statistics::ByteArray(own), Kind::Text) if !statistics.is_min_max_deprecated() => (
            Literal::Bytes(own.min_opt()?.data().into()),
            Literal::Bytes(own.max_opt()?.data().into()),
        ),
        _ => return None,
    };
    Some(Span { extremes: Some(extremes), has_nulls: nulls != Some(0) })
}
