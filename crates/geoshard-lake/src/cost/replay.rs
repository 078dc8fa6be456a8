//! Walks a plan over a model, and adds up what is read.

use std::ops::{Add, Mul};

use super::model::{Group, Model, RUN, Span};
use super::plan::Plan;

/// Rows crowd together, and queries look where they are. So a window on a share of a box's area is
/// taken to hold that share to this power of its rows.
const CROWDING: f64 = 2.0 / 3.0;

const MOST_JUDGED: usize = 64;

#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    /// Those whose footers are read.
    pub(crate) files: f64,
    pub(crate) groups: f64,
    pub(crate) bytes: f64,
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            files: self.files + other.files,
            groups: self.groups + other.groups,
            bytes: self.bytes + other.bytes,
        }
    }
}

impl Mul<f64> for Cost {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self {
            files: self.files * factor,
            groups: self.groups * factor,
            bytes: self.bytes * factor,
        }
    }
}

impl Model {
    pub(crate) fn replay(&self, plan: &Plan) -> Cost {
        let (mut cost, mut rows, mut candidates) = (Cost::default(), 0.0, Vec::new());
        let has_enough = |rows: f64| plan.limit.is_some_and(|limit| rows >= limit);
        for (index, file) in
            self.files.iter().filter(|file| plan.listed.allows(&file.zone)).enumerate()
        {
            if file.bounds.as_ref().is_some_and(|bounds| !plan.statistics.allows(bounds)) {
                continue;
            }
            let is_wanted = plan.paths.allows(&file.zone) && !has_enough(rows);
            if is_wanted || plan.engine.opens_regardless(index == 0) {
                cost =
                    cost + Cost { files: 1.0, groups: 0.0, bytes: plan.engine.footer_bytes(file) };
            }
            if !is_wanted
                || (plan.first.is_empty() && plan.rest.is_empty())
                || !plan.statistics.allows(&file.zone)
            {
                continue;
            }
            let runs = file
                .groups
                .chunks(RUN)
                .zip(&file.runs)
                .filter(|(_, zone)| plan.statistics.allows(zone));
            for group in
                runs.flat_map(|(run, _)| run).filter(|group| plan.statistics.allows(&group.zone))
            {
                if has_enough(rows) {
                    break;
                }
                rows += group.rows;
                let touched = touched(group, plan);
                let bytes = |leaves: &[usize]| {
                    leaves.iter().map(|&leaf| f64::from(group.bytes[leaf])).sum::<f64>()
                        / group.count
                };
                let pruned = if plan.prunes_on_place { touched } else { group.count };
                let read = plan
                    .limit
                    .map_or(pruned, |limit| pruned.min((limit * group.count / group.rows).ceil()));
                cost = cost + Cost { files: 0.0, groups: read, bytes: read * bytes(&plan.first) };
                if plan.first.is_empty() {
                    cost.bytes += read * bytes(&plan.rest);
                } else if plan.rows.allows(&group.zone) {
                    candidates.push((group, read.min(touched) * bytes(&plan.rest)));
                }
            }
        }
        cost.bytes += late_bytes(&candidates, plan);
        cost
    }
}

/// The share of a span that lies in a window.
fn share([low, high]: Span, [from, to]: Span) -> f64 {
    let share = (high.min(to) - low.max(from)) / (high - low);
    if share.is_finite() && (high - low).is_finite() { share.clamp(0.0, 1.0) } else { 1.0 }
}

/// How many of the row groups that a group stands for meet the window, as if they made a grid.
fn touched(group: &Group, plan: &Plan) -> f64 {
    if group.count == 1.0 || !group.is_tiled {
        return group.count;
    }
    let across = group.count.sqrt();
    [0, 1]
        .map(|axis| (1.0 + across * share(group.extent()[axis], plan.window[axis])).min(across))
        .iter()
        .product()
}

/// Where a row's centre must be for its box to meet the window. The statistics of a box's two sides
/// differ by the size of the outermost rows, which is taken for that of all.
fn catchment(group: &Group, plan: &Plan) -> [Span; 2] {
    [0, 1].map(|axis| {
        let reach = plan.sides[axis].map_or(0.0, |[a, b]| {
            let ([a, b], apart) = ([group.zone[a], group.zone[b]], |a: f64, b: f64| (a - b).abs());
            apart(a[0], b[0]).midpoint(apart(a[1], b[1])) / 2.0
        });
        let ([from, to], reach) = (plan.window[axis], if reach.is_finite() { reach } else { 0.0 });
        [from - reach, to + reach]
    })
}

/// The other columns are read only of row groups in which some row passes. Footers do not say which
/// those are, so each of the `candidates` counts by its chance. The likeliest is taken to be one.
fn late_bytes(candidates: &[(&Group, f64)], plan: &Plan) -> f64 {
    // Where statistics show the value it is there. It is in about as many other groups.
    let shows = |group: &Group| {
        plan.rare.as_ref().is_none_or(|(column, values)| {
            group.zone[*column].iter().any(|end| values.contains(end))
        })
    };
    let shown = candidates.iter().filter(|(group, _)| shows(group)).count() as f64;
    let hidden_chance = ((shown + 1.0) / (candidates.len() as f64 - shown)).min(1.0);
    // Among very many, some show the mean chance well enough.
    let all_bytes: f64 = candidates.iter().map(|(_, bytes)| bytes).sum();
    let step = candidates.len().div_ceil(MOST_JUDGED).max(1);
    let candidates = Vec::from_iter(candidates.iter().step_by(step).copied());
    let judged_bytes: f64 = candidates.iter().map(|(_, bytes)| bytes).sum();
    let (mut total, mut likeliest) = (0.0, (-1.0, 0.0));
    let density = |group: &Group| {
        group.rows / group.extent().iter().map(|[low, high]| high - low).product::<f64>()
    };
    let densest =
        candidates.iter().map(|(group, _)| *group).max_by(|a, b| density(a).total_cmp(&density(b)));
    for (group, bytes) in &candidates {
        let window = catchment(group, plan);
        let area: f64 =
            [0, 1].map(|axis| share(group.extent()[axis], window[axis])).iter().product();
        let expected_rows = group.rows * area.powf(CROWDING);
        // Where a wide box lies over a far denser one, the rows there are the dense one's.
        let is_covered = densest.is_some_and(|densest| {
            let holds = |axis: usize| {
                let ([low, high], [from, to]) = (group.extent()[axis], window[axis]);
                densest.extent()[axis][0] <= low.max(from)
                    && high.min(to) <= densest.extent()[axis][1]
            };
            density(densest) > 2.0 * density(group) && holds(0) && holds(1)
        });
        let in_window = if is_covered { 0.0 } else { 1.0 - (-expected_rows).exp() };
        let chance = in_window * if shows(group) { 1.0 } else { hidden_chance };
        total += chance * bytes;
        if chance > likeliest.0 {
            likeliest = (chance, (1.0 - chance) * bytes);
        }
    }
    (total * all_bytes / judged_bytes.max(1.0) + likeliest.1).min(all_bytes)
}
