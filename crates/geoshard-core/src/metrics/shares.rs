//! Means and shares. Each is `None` if there is nothing to take it of.

pub(crate) fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

pub(crate) fn share(holds: impl Iterator<Item = bool>) -> Option<f64> {
    mean(holds.map(|holds| u8::from(holds).into()))
}

/// The share of records that change partition, from each one's partitions before and after.
pub(crate) fn moved(partitions: impl Iterator<Item = [u32; 2]>) -> Option<f64> {
    share(partitions.map(|[before, after]| before != after))
}
