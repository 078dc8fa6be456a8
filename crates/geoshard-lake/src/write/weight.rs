//! About how many bytes each row takes in memory, whatever its columns.

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;

/// Parquet's writer holds levels and an index for each item of a list, which for small items is most of the memory.
const ITEM_BYTES: usize = 8;

pub(crate) fn of_rows(batch: &RecordBatch) -> Vec<u32> {
    let mut weights = vec![0; batch.num_rows()];
    batch.columns().iter().for_each(|column| add(column, &mut weights));
    weights
}

pub(crate) fn of_values(array: &dyn Array) -> Vec<u32> {
    let mut weights = vec![0; array.len()];
    add(array, &mut weights);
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
        let bytes = before(end.as_usize()) - before(start.as_usize()) + size_of::<O>();
        *weight = weight.saturating_add(as_weight(bytes));
    }
}

fn add_lists<O: ArrowNativeType>(offsets: &[O], items: &dyn Array, weights: &mut [u32]) {
    if let Some(width) = items.data_type().primitive_width() {
        return add_spans(offsets, |at| at * (width + ITEM_BYTES), weights);
    }
    // A slice of a batch still has the items of all its rows.
    let [first, end] = [0, offsets.len() - 1].map(|at| offsets[at].as_usize());
    let mut item_weights = vec![0; end - first];
    add(&items.slice(first, end - first), &mut item_weights);
    for (weight, [start, end]) in weights.iter_mut().zip(offsets.array_windows()) {
        let own = &item_weights[start.as_usize() - first..end.as_usize() - first];
        let bytes = own.iter().map(|&item| item as usize + ITEM_BYTES).sum::<usize>();
        *weight = weight.saturating_add(as_weight(bytes + size_of::<O>()));
    }
}

fn as_weight(bytes: usize) -> u32 {
    bytes.try_into().unwrap_or(u32::MAX)
}
