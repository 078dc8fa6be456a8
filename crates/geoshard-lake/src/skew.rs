use serde::Serialize;

/// The size of one partition of a lake.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PartitionSize {
    /// Its directory, from the lake's.
    pub path: String,
    /// How many rows it has.
    pub rows: u64,
    /// The size of its files.
    pub bytes: u64,
    /// How many files it has.
    pub files: u64,
}

/// How uneven some partitions are, in rows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Skew {
    /// The largest over the median.
    pub ratio: f64,
    /// The rows of the largest.
    pub largest_rows: u64,
    /// The middle count of rows, or the mean of the middle two.
    pub median_rows: f64,
}

impl Skew {
    pub(crate) fn of(rows: impl Iterator<Item = u64>) -> Self {
        let mut rows: Vec<u64> = rows.filter(|&rows| rows > 0).collect();
        rows.sort_unstable();
        let Some(&largest_rows) = rows.last() else {
            return Self { ratio: 1.0, largest_rows: 0, median_rows: 0.0 };
        };
        let median_rows = (rows[(rows.len() - 1) / 2] + rows[rows.len() / 2]) as f64 / 2.0;
        Self { ratio: largest_rows as f64 / median_rows, largest_rows, median_rows }
    }
}

/// Sums files, given as path, rows and bytes, by their first `depth` directories. The largest is first.
pub(crate) fn partitions<'a>(
    files: impl Iterator<Item = (&'a str, u64, u64)>,
    depth: usize,
) -> Vec<PartitionSize> {
    let mut sums = std::collections::BTreeMap::new();
    for (path, rows, bytes) in files {
        let folder = &path[..path.match_indices('/').take(depth).last().map_or(0, |(end, _)| end)];
        let sum = sums.entry(folder).or_insert_with(|| PartitionSize {
            path: folder.to_owned(),
            rows: 0,
            bytes: 0,
            files: 0,
        });
        (sum.rows, sum.bytes, sum.files) = (sum.rows + rows, sum.bytes + bytes, sum.files + 1);
    }
    let mut sums: Vec<PartitionSize> = sums.into_values().collect();
    sums.sort_by_key(|sum| std::cmp::Reverse(sum.rows));
    sums
}
