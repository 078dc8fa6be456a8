use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use geoshard_core::{CompareOptions, Comparer};
use serde_json::json;

use crate::exit::{Outcome, tell, usage};
use crate::input::InputFlags;
use crate::plan_flags::{KeyFlags, check_plan_output, plan_at};
use crate::report::{Page, ReportFlags};
use crate::strategy_flags::TuningFlags;
use crate::{compare_table, files, learning};

/// Set strategies and keys side by side on your records, or say whether two plans can be joined
#[derive(clap::Args)]
#[command(after_help = "\
Give the records in the order of the stream. For two plans, the exit status is 3 if they cannot be joined.

Examples:
  geoshard compare events.geojsonl --partitions 12 --report compare.html
  geoshard compare trips.csv --key-field tenant,time --order-by vehicle --scan-by time -o plan.json
  geoshard compare orders-plan.json payments-plan.json")]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,

    /// A second plan file or topic: say whether it can be joined with the first, partition by partition
    #[arg(value_name = "OTHER_PLAN", conflicts_with_all = ["output", "ReportFlags", "KeyFlags", "key_field", "order_by", "group_by", "scan_by"])]
    other: Option<OsString>,

    /// Try this property as a key, or with commas a composite key; may be repeated
    #[arg(long, value_name = "NAME")]
    key_field: Vec<String>,

    /// The field whose records must stay in order, such as a vehicle's id
    #[arg(long, value_name = "FIELD")]
    order_by: Option<String>,

    /// The field that consumers group by
    #[arg(long, value_name = "FIELD")]
    group_by: Option<String>,

    /// The field whose ranges are scanned
    #[arg(long, value_name = "FIELD")]
    scan_by: Option<String>,

    /// The most records to keep for learning and measuring [default: 200000]
    #[arg(long, value_name = "N")]
    sample: Option<usize>,

    /// Records within this distance are neighbours [default: from the sample's density]
    #[arg(long, value_name = "KM")]
    radius: Option<f64>,

    /// Save the recommendation as a plan
    #[arg(short, long, value_name = "FILE", visible_alias = "save")]
    output: Option<PathBuf>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    report: ReportFlags,

    #[command(flatten)]
    keys: KeyFlags,

    #[command(flatten)]
    tuning: TuningFlags,
}

pub fn run(args: &Args) -> Result<Outcome> {
    if let Some(other) = &args.other {
        return join(args, other);
    }
    let mut options = CompareOptions::default();
    (options.plan, options.seed) = (args.keys.options(), args.keys.seed.unwrap_or(0));
    options.keys =
        args.key_field.iter().map(|names| args.tuning.key(names)).collect::<Result<_>>()?;
    (options.order_by, options.group_by, options.scan_by) =
        (args.order_by.clone(), args.group_by.clone(), args.scan_by.clone());
    (options.batch_bytes, options.radius_km) = (args.tuning.batch_bytes(), args.radius);
    options.sample_size = args.sample.unwrap_or(options.sample_size);
    let mut comparer = Comparer::new(options).map_err(usage)?;
    let output = args.output.as_deref();
    output.map_or(Ok(()), |path| check_plan_output("-o", path, args.input.path()))?;
    let used = args.report.apart_from(&[output, args.input.path()])?;

    let reader = args.input.open()?;
    let name = reader.name().to_owned();
    let counts =
        learning::sight(&args.input, reader, &mut comparer, Some(&mut args.input.rejects(&used)?))?;
    let all = comparer.compare().context(name)?;
    let best = all
        .strategies
        .iter()
        .find(|row| row.name == all.recommendation.name)
        .context("no row is recommended")?;
    output.map_or(Ok(()), |path| files::replace(path, best.plan.to_json().as_bytes()))?;
    let title = format!("Strategies on {} partitions", all.partitions);
    let advice = std::slice::from_ref(&all.recommendation.reason);
    args.report.write(|| Page::of_comparison(&all, &title, [&best.name, "hash"], advice))?;
    match args.json {
        true => files::print_json(&all)?,
        false => {
            let advice = all.recommendation.reason.replace(". ", ".\n");
            files::print_report(&format!("{}\n{advice}\n", compare_table::table(&all)))?;
        }
    }
    output.inspect(|path| tell(format!("Saved the plan. Apply it with --plan {}", path.display())));
    Ok(counts.outcome())
}

fn join(args: &Args, other: &OsString) -> Result<Outcome> {
    let [one, other] =
        [args.input.address(), other].map(|address| plan_at(&args.input.topics, address));
    let hint = "two arguments must both be plans; to compare strategies, give one input";
    let fault = one
        .context(hint)?
        .check_joinable(&other.context(hint)?)
        .err()
        .map(|fault| fault.to_string());
    match &fault {
        _ if args.json => files::print_json(&json!({"joinable": fault.is_none(), "reason": fault}))?,
        Some(fault) => files::print_report(&format!("They cannot be joined partition by partition: {fault}.\n"))?,
        None => files::print(b"They can be joined partition by partition: equal keys are on partitions of one number.\n")?,
    }
    Ok(Outcome::with_problems(fault.is_some().into()))
}
