//! A layout's keys as a partition spec. Cells are no part of it: the bounds of the covering do their work.

use arrow_array::temporal_conversions::timestamp_s_to_datetime;
use arrow_schema::DataType;
use chrono::Datelike;
use geoshard_io::TableSchema;
use geoshard_io::iceberg::{Metadata, Spec, SpecField};

use super::columns::NumberedColumns;
use super::metrics::Extremes;
use super::value::Value;
use crate::LakeError;
use crate::column::Column;
use crate::error::Result;
use crate::manifest::{Layout, Level, Partition};
use crate::names::is_plain_key;
use crate::period::{Hours, Period};

/// Ids of partition fields start after it.
pub(super) const BEFORE_FIRST_ID: i32 = 999;

#[derive(Clone)]
pub(super) struct Key<'a> {
    level: Level<'a>,
    column: Column,
    source_id: i32,
    period: Option<Period>,
}

pub(super) fn keys_of<'a>(
    layout: &'a Layout,
    schema: &TableSchema,
    columns: &NumberedColumns,
) -> Vec<Key<'a>> {
    let key = |level: Level<'a>| {
        let column = Column::find(schema.declared.fields(), level.column?).ok()?;
        let shortest =
            if column.data_type == DataType::Date32 { Period::Day } else { Period::Hour };
        let period = level.key.and_then(|key| key.period()).map(|period| period.max(shortest));
        Some(Key { level, source_id: columns.at(&column.path)?.id, column, period })
    };
    let mut keys: Vec<Key<'a>> = Vec::new();
    // A column may have only one period, and the shortest tells the others.
    for key in layout.levels().filter_map(key) {
        match keys
            .iter_mut()
            .find(|own| own.source_id == key.source_id && own.period.and(key.period).is_some())
        {
            Some(own) if key.period < own.period => *own = key,
            Some(_) => {}
            None => keys.push(key),
        }
    }
    keys
}

/// The spec with these keys, which is added if the table has never had it.
pub(super) fn spec_for(keys: &[Key<'_>], metadata: &mut Metadata) -> Spec {
    let known =
        Vec::from_iter(metadata.partition_specs.iter().flat_map(|spec| spec.fields.clone()));
    let field = |key: &Key<'_>| {
        let transform = key.period.map_or("identity", Period::name).to_owned();
        let same =
            known.iter().rfind(|own| own.source_id == key.source_id && own.transform == transform);
        same.cloned().unwrap_or_else(|| {
            metadata.last_partition_id += 1;
            let is_column = key.period.is_none() && is_plain_key(&key.column.name);
            let (name, field_id) = (
                if is_column { &*key.column.name } else { key.level.name },
                metadata.last_partition_id,
            );
            let name = if known.iter().any(|own| own.name == name) {
                format!("{name}_{field_id}")
            } else {
                name.to_owned()
            };
            SpecField { source_id: key.source_id, field_id, name, transform }
        })
    };
    let (fields, specs) = (Vec::from_iter(keys.iter().map(field)), &mut metadata.partition_specs);
    specs.iter().find(|spec| spec.fields == fields).cloned().unwrap_or_else(|| {
        let spec_id = specs.iter().map(|spec| spec.spec_id + 1).max().unwrap_or(0);
        specs.push_mut(Spec { spec_id, fields }).clone()
    })
}

pub(super) fn without_periods<'a>(keys: &[Key<'a>]) -> Vec<Key<'a>> {
    keys.iter().filter(|key| key.period.is_none()).cloned().collect()
}

/// A file's values of the keys, and whether they leave out the periods. DuckDB takes a time before 1970 for one of
/// the next period, and so would miss its rows. Such a file is ruled out by the bounds of its column instead.
pub(super) fn values_of(
    keys: &[Key<'_>],
    partition: &Partition,
    extremes: &Extremes,
) -> Result<(Vec<Option<Value>>, bool)> {
    let of = |keys: &[Key<'_>]| {
        keys.iter().map(|key| key.value(partition, extremes)).collect::<Result<Vec<_>>>()
    };
    let all = of(keys)?;
    let is_early = |(key, value): (&Key<'_>, &Option<Value>)| {
        key.period.is_some() && matches!(value, Some(Value::Integer(..0)))
    };
    match keys.iter().zip(&all).any(is_early) {
        true => Ok((of(&without_periods(keys))?, true)),
        false => Ok((all, false)),
    }
}

impl Key<'_> {
    /// That of a file in this partition.
    fn value(&self, partition: &Partition, extremes: &Extremes) -> Result<Option<Value>> {
        let Some(text) = self.level.value_of(partition) else { return Ok(None) };
        let value = match (&self.column.data_type, self.period) {
            // Statistics cut text short, and leave out NaN.
            (DataType::Utf8, _) => Some(Value::Bytes(text.as_bytes().to_vec())),
            (DataType::Float32, _) => {
                text.parse::<f32>().ok().map(|number| Value::Real(number.into()))
            }
            (DataType::Float64, _) => text.parse().ok().map(Value::Real),
            (kind, period) => extremes.get(&self.source_id).and_then(|ends| {
                let [least, greatest] =
                    ends.clone().map(|end| match (end, period.zip(Hours::of(kind))) {
                        (Value::Integer(time), Some((period, hours))) => {
                            count_of(period, hours.at(time as i64))
                        }
                        (end, _) => Some(end),
                    });
                least.filter(|least| Some(least) == greatest.as_ref())
            }),
        };
        let refusal = || {
            LakeError::Refused(format!(
                "Iceberg has no partition for {text:?} in column {:?}",
                self.column.name
            ))
        };
        value.map(Some).ok_or_else(refusal)
    }
}

/// How many of these periods lie between 1970 and an hour.
fn count_of(period: Period, hour: i64) -> Option<Value> {
    let time = timestamp_s_to_datetime(hour.checked_mul(3600)?)?;
    let count = match period {
        Period::Hour => hour.try_into().ok()?,
        Period::Day => hour.div_euclid(24).try_into().ok()?,
        Period::Month => (time.year() - 1970) * 12 + time.month0() as i32,
        Period::Year => time.year() - 1970,
    };
    Some(Value::Integer(count.into()))
}
