use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anyhow::{Context, Result};
use geoshard_jobs::options;
use geoshard_jobs::plans::{self, ComparisonOptions};
use geoshard_jobs::routing::plan_at;

use crate::exit::{Outcome, tell};
use crate::input_flags::InputFlags;
use crate::plan_flags::KeyFlags;
use crate::report::ReportFlags;
use crate::strategy_flags::TuningFlags;
use crate::terminal::Terminal;
use crate::{compare_table, output};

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
    let options = options!(ComparisonOptions {
        keys: args.keys.options(),
        seed: args.keys.seed,
        key_fields: args.key_field.clone(),
        tuning: args.tuning.job(),
        order_by: args.order_by.clone(),
        group_by: args.group_by.clone(),
        scan_by: args.scan_by.clone(),
        sample: args.sample,
        radius_km: args.radius,
        output: args.output.clone(),
        map: args.report.job(),
    });
    let compared = plans::compare(&args.input.job()?, &options, &Terminal::observer())?;
    let all = &compared.comparison;
    match args.json {
        true => output::print_json(all)?,
        false => {
            let advice = all.recommendation.reason.replace(". ", ".\n");
            output::print_report(&format!("{}\n{advice}\n", compare_table::table(all)))?;
        }
    }
    if let Some(path) = &args.output {
        tell(format!("Saved the plan. Apply it with --plan {}", path.display()));
    }
    Ok(Outcome::with_problems(compared.counts.left_out()))
}

fn join(args: &Args, other: &OsStr) -> Result<Outcome> {
    let input = args.input.job()?;
    let hint = "two arguments must both be plans; to compare strategies, give one input";
    let load = |address| plan_at(address, &input.topics).context(hint);
    let answer = plans::joinability(&load(&*input.address)?, &load(other)?);
    match &answer.reason {
        _ if args.json => output::print_json(&answer)?,
        Some(fault) => output::print_report(&format!("They cannot be joined partition by partition: {fault}.\n"))?,
        None => output::print(b"They can be joined partition by partition: equal keys are on partitions of one number.\n")?,
    }
    Ok(Outcome::with_problems((!answer.joinable).into()))
}
