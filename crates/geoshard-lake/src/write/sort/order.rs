//! Sorting rows without moving them.

/// The indices of `rows` in the order of their keys, of which no two are equal.
///
/// Each row becomes one word: the leading bits in which the first parts of the keys differ, and then
/// its index. Words sort several times faster than rows, and only rows with the same bits need their keys again.
pub(in crate::write) fn order_by<T>(
    rows: &[T],
    key: impl Fn(&T) -> (u128, u64),
) -> impl ExactSizeIterator<Item = usize> {
    let leading = || rows.iter().map(|row| key(row).0);
    let (low, high) =
        leading().fold((u128::MAX, 0), |(low, high), own| (low.min(own), high.max(own)));
    let index_bits = usize::BITS - rows.len().leading_zeros();
    let dropped =
        (u128::BITS - high.saturating_sub(low).leading_zeros() + index_bits).saturating_sub(64);
    let index = move |word: u64| (word & !(u64::MAX << index_bits)) as usize;

    let word = |(index, own): (usize, u128)| {
        (((own - low) >> dropped) as u64) << index_bits | index as u64
    };
    let mut words = Vec::from_iter(leading().enumerate().map(word));
    words.sort_unstable();
    for tied in words.chunk_by_mut(|a, b| (a ^ b) >> index_bits == 0).filter(|tied| tied.len() > 1)
    {
        tied.sort_unstable_by_key(|&word| key(&rows[index(word)]));
    }
    words.into_iter().map(index)
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_equals_a_sort_by_the_whole_key() {
        let mut rng = fastrand::Rng::with_seed(1);
        for count in 0..500 {
            // Keys that differ in only a few bits, anywhere, tie in their leading bits and in their first part.
            let varying = (0..rng.u8(..12)).fold(0, |bits, _| bits | 1 << rng.u8(..128));
            let base = rng.u128(..);
            let mut rows =
                Vec::from_iter((0..count).map(|last| (base ^ (rng.u128(..) & varying), last)));
            rng.shuffle(&mut rows);
            let ordered =
                Vec::from_iter(super::order_by(&rows, |row| *row).map(|index| rows[index]));
            rows.sort();
            assert_eq!(ordered, rows);
        }
    }
}
