//! Leaves out of a footer what its other fields already say. Every query reads the whole footer.

use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::errors::ParquetError;
use parquet::file::statistics::{Statistics, ValueStatistics};

pub(in crate::write) fn trim(
    chunk: &mut ArrowColumnChunk,
    keeps_indexes: bool,
) -> Result<(), ParquetError> {
    if !keeps_indexes {
        (chunk.close_mut().column_index, chunk.close_mut().offset_index) = (None, None);
    }
    let metadata = &mut chunk.close_mut().metadata;
    let mut trimmed = metadata.clone().into_builder();
    // These counts tell a reader whether a dictionary holds every value.
    let is_in_list = metadata.column_descr().max_rep_level() > 0;
    if is_in_list || metadata.dictionary_page_offset().is_none() {
        trimmed = trimmed.clear_page_encoding_stats();
    }
    trimmed = match is_in_list {
        // No engine prunes on the items of a list or a map.
        true => trimmed.clear_statistics(),
        // The count of nulls says as much.
        false => trimmed.set_definition_level_histogram(None),
    };
    let statistics = match metadata.statistics().filter(|_| !is_in_list) {
        Some(Statistics::Int32(own)) => Some(Statistics::Int32(once(own))),
        Some(Statistics::Int64(own)) => Some(Statistics::Int64(once(own))),
        Some(Statistics::Float(own)) => Some(Statistics::Float(once(own))),
        Some(Statistics::Double(own)) => Some(Statistics::Double(once(own))),
        _ => None,
    };
    if let Some(statistics) = statistics {
        trimmed = trimmed.set_statistics(statistics);
    }
    *metadata = trimmed.build()?;
    Ok(())
}

/// Without a second copy of the extremes in the fields that Parquet has deprecated.
fn once<T: Clone>(statistics: &ValueStatistics<T>) -> ValueStatistics<T> {
    statistics.clone().with_backwards_compatible_min_max(false)
}
