//! What was last known of each row of a table, by its key, within a bound.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64;

/// About 70 MB.
const MOST_ROWS: usize = 3_500_000;

#[derive(Default)]
pub(crate) struct RowMemory<T> {
    rows: HashMap<u64, T>,
    /// Whether a row that it lacks has never been met.
    pub(crate) is_complete: bool,
}

impl<T: Copy> RowMemory<T> {
    pub(crate) fn get(&self, key: &[u8]) -> Option<T> {
        self.rows.get(&xxh3_64(key)).copied()
    }

    pub(crate) fn set(&mut self, key: &[u8], value: T) {
        if self.rows.len() >= MOST_ROWS {
            self.forget(false);
        }
        self.rows.insert(xxh3_64(key), value);
    }

    pub(crate) fn remove(&mut self, key: &[u8]) {
        self.rows.remove(&xxh3_64(key));
    }

    pub(crate) fn forget(&mut self, is_complete: bool) {
        self.rows.clear();
        self.is_complete = is_complete;
    }
}
