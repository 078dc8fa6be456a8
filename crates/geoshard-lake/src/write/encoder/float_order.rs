//! Makes the statistics of float columns, the covering among them, visible to every reader.
//!
//! The parquet crate declares the newer IEEE 754 total order for floats, and has no setting for
//! it. A reader that does not know an order ignores the column's statistics, so pyarrow and GeoPandas
//! would prune nothing. The older order gives the same extremes for every number.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

/// Each column's order as compact Thrift: a union of empty structs.
const TYPE_DEFINED: [u8; 3] = [0x1c, 0, 0];
const TOTAL: [u8; 3] = [0x2c, 0, 0];

/// The orders are the footer's last field. After them come its end, its length and the magic.
const AFTER_ORDERS: usize = 1 + 4 + 4;

pub(super) fn declare_type_defined(mut file: &File, columns: usize) -> io::Result<()> {
    let mut orders = vec![TYPE_DEFINED; columns];
    let start = file.seek(SeekFrom::End(-((3 * columns + AFTER_ORDERS) as i64)))?;
    file.read_exact(orders.as_flattened_mut())?;
    if !orders.iter().all(|order| matches!(order, [0x1c | 0x2c | 0x3c, 0, 0])) {
        return Err(io::Error::other("the Parquet footer does not end with its column orders"));
    }
    orders.iter_mut().filter(|order| **order == TOTAL).for_each(|order| *order = TYPE_DEFINED);
    file.seek(SeekFrom::Start(start))?;
    file.write_all(orders.as_flattened())
}
