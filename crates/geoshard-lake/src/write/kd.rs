//! Where to cut rows on the way down to row groups.

/// About how many rows a cut is chosen from.
pub(crate) const PROBES: usize = 512;

/// The least share of the row groups that each side of a cut gets.
const LEAST_SHARE: f64 = 0.2;

/// A cut is judged by how far this share of the rows stretches on each side of it.
const BAND: f64 = 0.05;

/// The axis to cut `groups` row groups across, and how many of them lie below the cut.
///
/// A window on a cut reads both sides. So it goes where rows are sparse, between towns and not
/// through them. `probes` are the coordinates of some of the rows.
pub(crate) fn sparsest_cut(probes: &[[f64; 2]], groups: usize) -> (usize, usize) {
    let least = if groups > 3 { (groups as f64 * LEAST_SHARE).ceil() as usize } else { 1 };
    let (reach, mut best) = ((probes.len() as f64 * BAND).ceil() as usize, (0.0, (0, groups / 2)));
    for axis in (0..2).filter(|_| !probes.is_empty()) {
        let mut sorted = Vec::from_iter(probes.iter().map(|probe| probe[axis]));
        sorted.sort_unstable_by(f64::total_cmp);
        for below in (least..=groups - least).step_by(groups.div_ceil(32)) {
            let (at, share) = (sorted.len() * below / groups, below as f64 / groups as f64);
            let width =
                sorted[(at + reach).min(sorted.len() - 1)] - sorted[at.saturating_sub(reach)];
            // An uneven cut gets less done, so more must follow.
            let merit = width * -(share * share.ln() + (1.0 - share) * (1.0 - share).ln());
            if merit > best.0 {
                best = (merit, (axis, below));
            }
        }
    }
    best.1
}

/// Parts rows that lie on both sides of the antimeridian into east and west. A row group with some
/// of each would have a box round the Earth, which most windows meet. Other rows stay in one part.
pub(crate) fn part_at_antimeridian<T>(
    rows: &mut [T],
    longitude: impl Fn(&T) -> Option<f64>,
) -> [&mut [T]; 2] {
    let longitudes = rows.iter().filter_map(&longitude);
    let (west, east) = longitudes.fold((f64::NAN, f64::NAN), |(west, east), lon| {
        if lon < 0.0 { (west.max(lon), east) } else { (west, east.min(lon)) }
    });
    let mut eastern = rows.len();
    if east - west > 180.0 {
        let is_western = |row: &T| longitude(row).is_some_and(|lon| lon < 0.0);
        rows.sort_unstable_by_key(is_western);
        eastern = rows.partition_point(|row| !is_western(row));
    }
    rows.split_at_mut(eastern).into()
}
