//! A plan that is keyed by fields, or that needs no learning.

use std::path::Path;

use anyhow::{Context, Result};
use geoshard_core::{CompareOptions, Comparer, Plan, Strategy};
use serde_json::json;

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
    let moved = old.as_ref().and_then(|old| comparer.moved(old, &plan));
    let (rival_name, rival) = old.map_or(("default hash", default_hash), |old| ("old plan", old));
    let all = comparer
        .compare_only(&[(OURS.to_owned(), plan.clone()), (rival_name.to_owned(), rival)])
        .context(name)?;
    let (ours, notes) = (&all.strategies[0], all.strategies[0].warnings());
    let report = json!({
        "plan_id": plan.id().as_str(),
        "records": all.records,
        "sampled": all.sampled,
        "radius_km": all.radius_km,
        "chance_imbalance": all.chance_imbalance,
        "plan": ours,
        rival_name.replace(' ', "_"): all.strategies[1],
        "moved": moved,
        "notes": notes,
    });

    let heading =
        format!("Plan {}: {}, keyed by {}", plan.id(), plan.strategy(), plan.describe_key());
    let moved =
        moved.map(|moved| format!("{} of the load moves.", geoshard_jobs::units::percent(moved)));
    let notes = Vec::from_iter(moved.into_iter().chain(notes));
    args.report.write(|| Page::of_comparison(&all, &heading, [OURS, rival_name], &notes))?;
    let notes = String::from_iter(notes.iter().map(|note| format!("\n{note}\n")));
    let table = format!("{heading}\n{}{notes}", compare_table::table(&all));
    Ok(Made { plan, report: serde_json::to_string_pretty(&report)?, table, counts })
}
