//! The plans that a comparison sets side by side.

use super::field_ranges::Keys;
use super::{Comparer, Sampled};
use crate::learn::{self, tally};
use crate::metrics::{chance_imbalance, imbalance};
use crate::plan::CellKey;
use crate::{FieldKey, Grid, Observation, Plan, PlanError, PlanOptions, RangeOptions, Spread};

/// A hash counts as even within this, beyond chance.
const EVEN: f64 = 1.1;
/// Enough to choose a resolution by.
const MOST_SEARCHED: usize = 50_000;

pub(super) fn observations(sample: &[&Sampled]) -> Vec<Observation> {
    sample.iter().map(|sampled| Observation::at(sampled.anchor, 0)).collect()
}

pub(super) fn all(
    comparer: &Comparer,
    training: &[&Sampled],
) -> Result<Vec<(String, Plan)>, PlanError> {
    let Comparer { options, extractor, keyless, .. } = comparer;
    let (cells, partitions, observed) =
        (&extractor.hashed[0], comparer.partitions(), observations(training));
    let mut plans = Vec::from_iter(
        keyless
            .iter()
            .map(|(plan, _)| plan)
            .chain([cells])
            .map(|plan| (plan.strategy().to_string(), plan.clone())),
    );
    let one_each = RangeOptions { ranges_per_partition: Some(1), ..RangeOptions::default() };
    plans.push(("range".to_owned(), learn::ranges(cells, None, one_each, &observed)));
    for grid in [Grid::H3, Grid::S2, Grid::Quadkey, Grid::Geohash] {
        let resolution = Some(best_resolution(comparer, grid, training));
        plans.push((
            grid.to_string(),
            Plan::new(PlanOptions { grid: Some(grid), resolution, ..options.plan })?,
        ));
    }
    plans.push((
        "learned".to_owned(),
        learn::ranges(cells, None, RangeOptions::default(), &observed),
    ));

    let salted = options.scan_by.as_ref().filter(|_| partitions >= 4);
    let salted = salted
        .map(|name| FieldKey::new(vec![name.clone()], Spread::Salt((partitions / 2).min(16))))
        .transpose()?;
    for key in options.keys.iter().chain(salted.iter().filter(|key| !options.keys.contains(key))) {
        let name = key.names.join(",");
        let hashed = extractor.hashed.iter().find(|plan| plan.field_key() == Some(key));
        plans.extend(hashed.map(|plan| (format!("hash:{name}"), plan.clone())));
        let remedy = match key.spread {
            Spread::None => "",
            Spread::Salt(_) => "+salt",
            Spread::Reverse => "+reverse",
            Spread::Hash => "+hash",
        };
        plans.push((
            format!("range:{name}{remedy}"),
            Keys::of(extractor, key, training).cut(options.bare(), partitions)?,
        ));
    }
    Ok(plans)
}

/// The coarsest that hashes evenly, since that keeps the most neighbours. If none does, the coarsest
/// that comes near the best.
fn best_resolution(comparer: &Comparer, grid: Grid, sample: &[&Sampled]) -> u8 {
    let (plan, hash) = (&comparer.extractor.hashed[0], comparer.options.hash());
    let points = Vec::from_iter(
        sample.iter().step_by(sample.len().div_ceil(MOST_SEARCHED)).map(|sampled| sampled.anchor),
    );
    let even = EVEN * chance_imbalance(points.len() as u64, plan.partitions());
    let mut tried = Vec::new();
    for resolution in *grid.resolutions().start()..=grid.metre_resolution() {
        let mut loads = vec![0; plan.partitions() as usize];
        for (cell, count) in tally(points.iter().map(|&point| grid.encode(point, resolution))) {
            loads[plan.hash_partition(hash, &CellKey::new(cell).key()) as usize] += count as u64;
        }
        let reached = imbalance(&loads).unwrap_or(1.0);
        if reached <= even {
            return resolution;
        }
        tried.push((resolution, reached));
    }
    let least = tried.iter().map(|(_, reached)| *reached).fold(f64::INFINITY, f64::min);
    tried
        .iter()
        .find(|(_, reached)| *reached <= EVEN * least)
        .map_or(grid.default_resolution(), |(resolution, _)| *resolution)
}
