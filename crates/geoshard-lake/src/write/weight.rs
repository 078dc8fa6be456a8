//! About how many bytes each row takes in memory, whatever its columns.

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;

pub(crate) fn of_rows(batch: &RecordBatch) -> Vec<u32> {
    let mut weights = vec![0; batch.num_rows()];
    batch.columns().iter().for_each(|column| add(column, &mut weights));
    weights
}

fn add(array: &dyn Array, weights: &mut [u32]) {
    match array.data_type() {
        DataType::Utf8 => add_spans(array.as_string::<i32>().offsets(), |at| at, weights),
        DataType::LargeUtf8 => add_spans(array.as_string::<i64>().offsets(), |at| at, weights),
        DataType::Binary => add_spans(array.as_binary::<i32>().offsets(), |at| at, weights),
        DataType::LargeBinary => add_spans(array.as_binary::<i64>().offsets(), |at| at, weights),
        DataType::List(_) => {
            add_lists(array.as_list::<i32>().offsets(), array.as_list::<i32>().values(), weights)
        }
        DataType::LargeList(_) => {
            add_lists(array.as_list::<i64>().offsets(), array.as_list::<i64>().values(), weights)
        }
        DataType::Map(..) => add_lists(array.as_map().offsets(), array.as_map().entries(), weights),
        DataType::FixedSizeList(_, size) => {
            let offsets: Vec<i64> =
                (0..=weights.len() as i64).map(|row| row * i64::from(*size)).collect();
            add_lists(&offsets, array.as_fixed_size_list().values(), weights);
        }
        DataType::Struct(_) => {
            array.as_struct().columns().iter().for_each(|column| add(column, weights))
        }
        other => {
            let width = if let DataType::FixedSizeBinary(width) = other {
                *width as usize
            } else {
                other.primitive_width().unwrap_or(1)
            };
            weights.iter_mut().for_each(|weight| *weight = weight.saturating_add(width as u32));
        }
    }
}

/// `before` gives the bytes of all the items before an offset.
fn add_spans<O: ArrowNativeType>(
    offsets: &[O],
    before: impl Fn(usize) -> usize,
    weights: &mut [u32],
) {
    for (weight, [start, end]) in weights.iter_mut().zip(offsets.array_windows()) {
        *weight = weight.saturating_add(
            (before(end.as_usize()) - before(start.as_usize()) + size_of::<O>()) as u32,
        );
    }
}

fn add_lists<O: ArrowNativeType>(offsets: &[O], items: &dyn Array, weights: &mut [u32]) {
    let mut item_weights = vec![0; items.len()];
    add(items, &mut item_weights);
    let mut sums = vec![0; items.len() + 1];
    item_weights
        .iter()
        .enumerate()
        .for_each(|(item, &weight)| sums[item + 1] = sums[item] + weight as usize);
    add_spans(offsets, |at| sums[at], weights);
}
