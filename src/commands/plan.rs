mod chosen;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use geoshard_core::{Assign, LearnOptions, Observation, Plan, Sample};

use geoshard_stream::{SendingOrder, Topic};

use crate::exit::{Outcome, safe, tell, usage};
use crate::files;
use crate::input::{Counts, InputFlags};
use crate::learning::observe;
use crate::plan_flags::{KeyFlags, LearnFlags, check_plan_output, plan_at};
use crate::plan_table::PlanTable;
use crate::report::{Page, ReportFlags};
use crate::strategy_flags::StrategyFlags;

const USUALLY_RECENT: u64 = 1_000_000;
/// They are held in memory, to be put in time order.
const MOST_RECENT: u64 = 20_000_000;

/// Learn a balanced plan from a sample, and report on it beside the default hash
#[derive(clap::Args)]
#[command(after_help = "\
Give the sample in time order, so that drift can be measured. Of a topic it takes the newest events.

With no --strategy it learns ranges of cells. --assign hash learns a resolution for a hash, and
--strategy hash learns nothing.

Examples:
  geoshard plan sample.geojsonl --partitions 12 -o plan.json
  geoshard plan sample.geojsonl --partitions 64 --salt --json -o plan.json
  geoshard plan sample.geojsonl --assign hash --rate 50000 --capacity 5000 -o plan.json
  geoshard plan orders.csv --strategy range --key-field tenant,time --report plan.html -o plan.json
  geoshard plan kafka://localhost:9092/events --from plan.json --partitions 13 -o next.json")]
pub struct Args {
    #[command(flatten)]
    pub input: InputFlags,

    /// Save the plan here, or with - print it. With no -o there is only the report
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Move as little load as possible from this plan file, or this topic's plan. Its grid, resolution and partitions are the defaults
    #[arg(long, value_name = "OLD_PLAN", conflicts_with = "ranges_per_partition")]
    from: Option<OsString>,

    /// Of a topic, learn from about this many of the newest messages [default: 1000000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=MOST_RECENT))]
    last: Option<u64>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    pub keys: KeyFlags,

    #[command(flatten)]
    strategy: StrategyFlags,

    #[command(flatten)]
    report: ReportFlags,

    #[command(flatten)]
    learn: LearnFlags,
}

impl Args {
    fn file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != Path::new("-"))
    }
}

/// A plan, with its report as JSON and as a table.
pub struct Made {
    pub plan: Plan,
    pub report: String,
    table: String,
    pub counts: Counts,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let prints_plan = args.output.is_some() && args.file().is_none();
    if prints_plan && args.json {
        return Err(usage("-o - and --json both print to standard output"));
    }
    let Made { plan, report, table, counts } = make(args)?;
    args.file().map_or(Ok(()), |path| files::replace(path, plan.to_json().as_bytes()))?;
    if prints_plan {
        tell(table);
        files::print(plan.to_json().as_bytes())?;
    } else {
        files::print(if args.json { report + "\n" } else { safe(&table) }.as_bytes())?;
    }
    if args.output.is_none() && !args.json {
        tell("The plan is not saved: -o FILE would save it.".to_owned());
    }
    Ok(counts.outcome())
}

pub fn make(args: &Args) -> Result<Made> {
    args.file().map_or(Ok(()), |path| check_plan_output("-o", path, args.input.path()))?;
    let used = args.report.apart_from(&[
        args.file(),
        args.from.as_deref().map(Path::new),
        args.input.path(),
    ])?;
    let old =
        args.from.as_deref().map(|address| plan_at(&args.input.topics, address)).transpose()?;
    let key = args.strategy.key()?;
    let is_of_cells = match args.strategy.is_given() {
        true => args.strategy.must_learn() && key.is_none(),
        false => old.as_ref().is_none_or(|old| old.field_key().is_none()),
    };
    if !is_of_cells {
        return chosen::make(args, old, &used);
    }
    let mut options = args.learn.options(&args.keys)?;
    match &mut options.assign {
        _ if !args.strategy.is_given() => {}
        Assign::Range(_) if old.is_some() => {}
        Assign::Range(range) => range.ranges_per_partition = range.ranges_per_partition.or(Some(1)),
        _ => return Err(usage("--strategy range does not go with --assign hash")),
    }
    options.plan = old.as_ref().map_or(options.plan, |old| options.plan.or_those_of(old));
    let mut sample = Sample::new(options).map_err(usage)?;
    let (name, counts) = match args.input.topic()? {
        Some(topic) => {
            let (topic, last) = (topic.current()?, args.last.unwrap_or(USUALLY_RECENT));
            (
                topic.to_string(),
                observe_recent(&args.input, &topic, last, &used, &mut sample, &options)?,
            )
        }
        None if args.last.is_some() => return Err(usage("--last needs a topic as the input")),
        None => {
            let (reader, rejects) = (args.input.open()?, &mut args.input.rejects(&used)?);
            (
                reader.name().to_owned(),
                observe(&args.input, reader, &mut sample, &options, Some(rejects))?,
            )
        }
    };
    let learned =
        old.as_ref().map_or_else(|| sample.learn(), |old| sample.learn_from(old)).context(name)?;

    args.report.write(|| Page::of_plan(&learned))?;
    let (report, table) =
        (serde_json::to_string_pretty(&learned.report)?, PlanTable(&learned).to_string());
    Ok(Made { plan: learned.plan, report, table, counts })
}

/// Adds a topic's newest records to the sample, in the order that they were sent.
fn observe_recent(
    input: &InputFlags,
    topic: &Topic,
    last: u64,
    used: &[Option<&Path>],
    sample: &mut Sample,
    options: &LearnOptions,
) -> Result<Counts> {
    let (order, mut all) = (Arc::new(Mutex::new(SendingOrder::default())), Vec::new());
    let noted = order.clone();
    let reader = input.topics.reader_of_last(topic, Some(last), move |message| {
        noted.lock().unwrap_or_else(PoisonError::into_inner).add(message);
    })?;
    let counts = input.pass_unparsed(
        reader.converting(&input.format.options()),
        Some(&mut input.rejects(used)?),
        |raw, position, seen: &mut Vec<_>| {
            raw.parse().map(|record| seen.push((position, Observation::of(&record, options))))
        },
        |seen, _| {
            all.extend(seen);
            Ok(())
        },
    )?;
    order.lock().unwrap_or_else(PoisonError::into_inner).sort(&mut all);
    all.into_iter().for_each(|(_, observation)| sample.add(observation));
    Ok(counts)
}
