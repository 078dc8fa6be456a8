//! A column's values as numbers in the order that statistics and conditions give them.

use arrow_array::RecordBatch;
use arrow_schema::DataType;
use foldhash::HashMap;

use super::scalar::{Kind, Scalar, Values};
use crate::column::Column;
use crate::error::{During, Result};

/// Whether engines prune by the least and greatest of such values.
pub(crate) fn is_ordered(data_type: &DataType) -> bool {
    Kind::of(data_type).is_some_and(|kind| kind != Kind::Bytes)
}

/// A number for each row of each batch. Nulls and NaN come last. Integers that differ only past their
/// 53rd bit may share one.
pub(crate) fn sort_keys(column: &Column, batches: &[RecordBatch]) -> Result<Vec<Vec<f64>>> {
    let values = batches.iter().map(|batch| Values::of(column, batch));
    let values = values.collect::<Result<Vec<_>, _>>().during("compare", &column.name)?;
    let (mut texts, mut keys) = (HashMap::<&[u8], usize>::default(), Vec::new());
    for (values, batch) in values.iter().zip(batches) {
        keys.push(Vec::from_iter((0..batch.num_rows()).map(|row| match values.get(row) {
            Some(Scalar::Exact(value, _)) => value as f64,
            // The sum turns -0 into 0.
            Some(Scalar::Real(value)) if !value.is_nan() => value + 0.0,
            Some(Scalar::Bytes(text)) => {
                let next = texts.len();
                *texts.entry(text).or_insert(next) as f64
            }
            _ => f64::INFINITY,
        })));
    }
    if !texts.is_empty() {
        // So far each text has the number that it was met as.
        let (mut ranks, mut sorted) = (vec![0.0; texts.len()], Vec::from_iter(texts));
        sorted.sort_unstable();
        sorted.iter().enumerate().for_each(|(rank, (_, met))| ranks[*met] = rank as f64);
        let numbered = keys.iter_mut().flatten().filter(|key| key.is_finite());
        numbered.for_each(|key| *key = ranks[*key as usize]);
    }
    Ok(keys)
}
