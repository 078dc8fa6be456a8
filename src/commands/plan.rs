use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use geoshard_jobs::options;
use geoshard_jobs::plans::{self, OldPlan, PlanReport, PlanningOptions};

use crate::exit::{Outcome, tell, usage};
use crate::input_flags::InputFlags;
use crate::plan_flags::{KeyFlags, LearnFlags};
use crate::plan_table::PlanTable;
use crate::report::ReportFlags;
use crate::strategy_flags::StrategyFlags;
use crate::terminal::Terminal;
use crate::values::duration;
use crate::{compare_table, output};

/// Learn a balanced plan from a sample, and report on it beside the default hash
#[derive(clap::Args)]
#[command(after_help = "\
Give the sample in time order, so that each stretch of time can be made even. If load comes in cycles, give two
or more of them. Of a topic it takes the newest events.

With no --strategy it learns ranges of cells. --assign hash learns a resolution for a hash, and
--strategy hash learns nothing.

Examples:
  geoshard plan sample.geojsonl --partitions 12 -o plan.json
  geoshard plan sample.geojsonl --partitions 64 --salt --json -o plan.json
  geoshard plan sample.geojsonl --assign hash --rate 50000 --capacity 5000 -o plan.json
  geoshard plan orders.csv --strategy range --key-field tenant,time --report plan.html -o plan.json
  geoshard plan kafka://localhost:9092/events --since 2d -o plan.json
  geoshard plan kafka://localhost:9092/events --from plan.json --partitions 13 -o next.json")]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,

    /// Save the plan here, or with - print it. With no -o there is only the report
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Move as little load as possible from this plan file, or this topic's plan. Its grid, resolution and partitions are the defaults
    #[arg(long, value_name = "OLD_PLAN")]
    from: Option<OsString>,

    /// Of a topic, learn from about this many of the newest messages [default: 1000000, or all of --since]
    #[arg(long, value_name = "N")]
    last: Option<u64>,

    /// Of a topic on a broker, learn from the messages that were sent within this time, such as 10m or 2d
    #[arg(long, value_name = "TIME", value_parser = duration)]
    since: Option<Duration>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    /// Report the share of extra messages that `produce --halo` would send, such as for 500m
    #[arg(long, value_name = "DISTANCE", value_parser = crate::values::metres)]
    halo: Option<f64>,

    #[command(flatten)]
    keys: KeyFlags,

    #[command(flatten)]
    strategy: StrategyFlags,

    #[command(flatten)]
    report: ReportFlags,

    #[command(flatten)]
    learn: LearnFlags,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let prints_plan = args.output.as_deref() == Some(Path::new("-"));
    if prints_plan && args.json {
        return Err(usage("-o - and --json both print to standard output"));
    }
    let options = options!(PlanningOptions {
        keys: args.keys.options(),
        seed: args.keys.seed,
        strategy: args.strategy.job(),
        learning: args.learn.job(),
        from: args.from.clone().map(OldPlan::At),
        last: args.last,
        since: args.since,
        output: args.output.clone().filter(|_| !prints_plan),
        map: args.report.job(),
        halo_m: args.halo,
    });
    let planned = plans::learn(&args.input.job()?, &options, &Terminal::observer())?;
    let halo = planned.halo.map(|cost| format!("\n{cost}\n")).unwrap_or_default();
    if prints_plan {
        tell(table(&planned.report) + &halo);
        output::print(planned.plan.to_json().as_bytes())?;
    } else if args.json {
        output::print_json(&planned)?;
    } else {
        output::print_report(&(table(&planned.report) + &halo))?;
    }
    if args.output.is_none() && !args.json {
        tell("The plan is not saved: -o FILE would save it.".to_owned());
    }
    Ok(Outcome::with_problems(planned.counts.left_out()))
}

fn table(report: &PlanReport) -> String {
    match report {
        PlanReport::Cells(learned) => PlanTable(learned).to_string(),
        PlanReport::Measured(measured) => {
            let table = compare_table::table(measured.comparison());
            let remarks =
                String::from_iter(measured.remarks().iter().map(|one| format!("\n{one}\n")));
            format!("{}\n{table}{remarks}", measured.title())
        }
    }
}
