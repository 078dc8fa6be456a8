//! A plan that is keyed by fields, or that needs no learning.

use std::path::Path;

use anyhow::{Context, Result};
use geoshard_core::{CompareOptions, Comparer, Plan, Strategy};

use super::{Args, Made};
use crate::exit::usage;
use crate::report::Page;
use crate::{compare_table, learning};

const OURS: &str = "this plan";

pub fn make(args: &Args, old: Option<Plan>, used: &[Option<&Path>]) -> Result<Made> {
    if args.learn.shapes_cells() || args.last.is_some() {
        return Err(usage(
            "--assign, --salt, --max-imbalance, --ranges-per-partition, --rate and --last are for learning a plan of cells",
        ));
    }
    let (flags, mut asked) = (&args.strategy, args.keys.options());
    asked.partitions =
        asked.partitions.or(old.as_ref().filter(|_| !flags.has_bounds()).map(Plan::partitions));
    let old_key = old.as_ref().and_then(Plan::field_key).cloned();
    let key = if flags.is_given() { flags.key()? } else { old_key.clone() };
    // With no flags, the old plan's strategy and key carry over.
    let fixed = match (&old, &key) {
        _ if flags.must_learn() => None,
        (Some(old), _) if !flags.is_given() && old.strategy() == Strategy::Range => None,
        (Some(old), Some(key)) if !flags.is_given() => {
            asked.hash = asked.hash.or(old.hash());
            Some(Plan::by_field_hash(asked, key.clone()).map_err(usage)?)
        }
        _ => Some(flags.plan(asked, None)?),
    };
    if fixed.is_none() {
        learning::check_for_ranges(asked, true)?;
    }

    let mut options = CompareOptions::default();
    options.plan.partitions = fixed.as_ref().map(Plan::partitions).or(asked.partitions);
    options.plan.anchor = asked.anchor;
    options.keys = key.iter().chain(&old_key).cloned().collect();
    (options.seed, options.radius_km) = (args.keys.seed.unwrap_or(0), args.learn.radius);
    options.batch_bytes = flags.batch_bytes();
    options.sample_size = args.learn.sample.unwrap_or(options.sample_size);
    let default_hash = Plan::new(options.plan).map_err(usage)?;
    let mut comparer = Comparer::new(options).map_err(usage)?;
    let reader = args.input.open()?;
    let name = reader.name().to_owned();
    let counts =
        learning::sight(&args.input, reader, &mut comparer, Some(&mut args.input.rejects(used)?))?;
    let plan = match fixed {
        Some(plan) => plan,
        None => comparer
            .learn_ranges(&key.context("ranges need a key")?, old.as_ref())
            .context(name.clone())?,
    };
    let rival = old.map_or(("default hash", default_hash), |old| ("old plan", old));
    let all = comparer
        .compare_only(&[(OURS.to_owned(), plan.clone()), (rival.0.to_owned(), rival.1)])
        .context(name)?;
    let heading =
        format!("Plan {}: {}, keyed by {}", plan.id(), plan.strategy(), plan.describe_key());
    args.report.write(|| Page::of_comparison(&all, OURS, rival.0, &heading))?;
    let table = format!("{heading}\n{}", compare_table::table(&all));
    Ok(Made { plan, report: serde_json::to_string_pretty(&all)?, table, counts })
}
