//! Strategies side by side on one input, and whether two plans can be joined.

use std::path::PathBuf;
use std::sync::Arc;

use geoshard_core::{CompareOptions, Comparer, Comparison, Plan, PlanOptions};
use serde::Serialize;

use super::save;
use crate::map::{MapOptions, Page};
use crate::routing::{Tuning, check_plan_output, learning};
use crate::source::Source;
use crate::{Counts, InputOptions, JobError, Observer, Result};

/// The options of [`compare`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ComparisonOptions {
    /// The grid, the resolution, the partitions, the hash and the anchor.
    pub keys: PlanOptions,
    /// Decides the sample, and the random and sticky strategies.
    pub seed: Option<u64>,
    /// Each is tried as a key. One with commas is a composite key.
    pub key_fields: Vec<String>,
    /// What refines the strategies.
    pub tuning: Tuning,
    /// The field whose records must stay in order.
    pub order_by: Option<String>,
    /// The field that consumers group by.
    pub group_by: Option<String>,
    /// The field whose ranges are scanned.
    pub scan_by: Option<String>,
    /// The most records to keep for learning and measuring. The default is 200,000.
    pub sample: Option<usize>,
    /// Records within this distance are neighbours. The default comes from the sample's density.
    pub radius_km: Option<f64>,
    /// A file to save the recommended plan in.
    pub output: Option<PathBuf>,
    /// The files to draw the comparison in.
    pub map: MapOptions,
}

/// What [`compare`] found.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ComparedStrategies {
    /// Each strategy's figures, and the recommendation.
    pub comparison: Comparison,
    /// The plan of the recommendation.
    pub recommended: Plan,
    /// The records that were read, and those that were left out.
    pub counts: Counts,
}

/// Whether equal keys are on partitions of one number under two plans.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Joinability {
    /// Whether they are.
    pub joinable: bool,
    /// Why not.
    pub reason: Option<String>,
}

impl ComparisonOptions {
    fn comparer(&self) -> Result<Comparer> {
        self.tuning.check(!self.key_fields.is_empty())?;
        let usual = CompareOptions::default();
        let keys = self.key_fields.iter().map(|names| self.tuning.key(names));
        let options = crate::options!(CompareOptions {
            plan: self.keys,
            seed: self.seed.unwrap_or(0),
            keys: keys.collect::<Result<_>>()?,
            order_by: self.order_by.clone(),
            group_by: self.group_by.clone(),
            scan_by: self.scan_by.clone(),
            batch_bytes: self.tuning.batch_bytes(),
            radius_km: self.radius_km,
            sample_size: self.sample.unwrap_or(usual.sample_size),
        });
        Comparer::new(options).map_err(JobError::option)
    }
}

/// Measures every strategy on an input, and recommends one. Give the records in the stream's order.
///
/// # Errors
/// If the options are wrong, the input fails or has no usable record, or a file cannot be written.
pub fn compare(
    input: &InputOptions,
    options: &ComparisonOptions,
    observer: &Arc<dyn Observer>,
) -> Result<ComparedStrategies> {
    let (mut comparer, output) = (options.comparer()?, options.output.as_deref());
    output.map_or(Ok(()), |path| check_plan_output(path, input.path()))?;
    let used = options.map.apart_from(&[output, input.path()])?;

    let source = Source::new(input, observer);
    let (reader, rejects) = (source.open()?, &mut source.rejects(&used)?);
    let name = reader.name().to_owned();
    let counts = learning::extract(&source, reader, &mut comparer, Some(rejects))?;
    let all = comparer.compare().map_err(JobError::plan(&name))?;
    let best = all.strategies.iter().find(|row| row.name == all.recommendation.name);
    let best = best.ok_or(JobError::NoPlan { name: format!("the recommendation for {name}") })?;
    output.map_or(Ok(()), |path| save(&best.plan, path))?;
    let title = format!("Strategies on {} partitions", all.partitions);
    let advice = std::slice::from_ref(&all.recommendation.reason);
    options.map.write(|| Page::of_comparison(&all, &title, [&best.name, "hash"], advice))?;
    Ok(ComparedStrategies { recommended: best.plan.clone(), comparison: all, counts })
}

/// Says whether topics with these plans can be joined partition by partition.
pub fn joinability(one: &Plan, other: &Plan) -> Joinability {
    let reason = one.check_joinable(other).err().map(|fault| fault.to_string());
    Joinability { joinable: reason.is_none(), reason }
}
