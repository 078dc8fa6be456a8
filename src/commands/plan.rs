use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use geoshard_core::{LearnOptions, Observation, Plan, Sample};
use geoshard_io::Reader;
use geoshard_stream::{SendingOrder, Topic};

use crate::exit::{Outcome, tell, usage};
use crate::files::{self, keep_apart};
use crate::input::{Counts, InputFlags};
use crate::plan_flags::{KeyFlags, LearnFlags, read_plan};
use crate::plan_table::PlanTable;
use crate::rejects::Rejects;

const USUALLY_RECENT: u64 = 1_000_000;
/// They are held in memory, to be put in time order.
const MOST_RECENT: u64 = 20_000_000;

/// Learn a balanced plan from a sample, and report on it beside the default hash
#[derive(clap::Args)]
#[command(after_help = "\
Give the sample in time order, so that drift can be measured. Of a topic it takes the newest events.

Examples:
  geoshard plan sample.geojsonl --partitions 12 -o plan.json
  geoshard plan sample.geojsonl --partitions 64 --salt --json -o plan.json
  geoshard plan sample.geojsonl --assign hash --rate 50000 --capacity 5000 -o plan.json
  geoshard plan kafka://localhost:9092/events --from plan.json --partitions 13 -o next.json")]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,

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
    keys: KeyFlags,

    #[command(flatten)]
    learn: LearnFlags,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let mut options = args.learn.options(&args.keys)?;
    let old = args.from.as_deref().map(|address| old_plan(&args.input, address)).transpose()?;
    options.plan = old.as_ref().map_or(options.plan, |old| options.plan.or_those_of(old));
    let mut sample = Sample::new(options).map_err(usage)?;
    let file = args.output.as_deref().filter(|path| *path != Path::new("-"));
    let plan_to_stdout = args.output.is_some() && file.is_none();
    if plan_to_stdout && args.json {
        return Err(usage("-o - and --json both print to standard output"));
    }
    if let Some(path) = file {
        args.input.path().map_or(Ok(()), |input| keep_apart("-o", path, input))?;
        if path.ends_with("plan.json") && path.with_file_name("partition-0000.jsonl").exists() {
            return Err(usage(
                "-o would replace a topic's plan, so its keys would move and lose their order",
            ));
        }
        ensure!(
            files::folder_of(path).is_dir(),
            "cannot write {}: its folder does not exist",
            path.display()
        );
    }
    let used = [file, args.from.as_deref().map(Path::new)];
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

    if let Some(path) = file {
        files::replace(path, learned.plan.to_json().as_bytes())?;
    }
    let table = PlanTable(&learned).to_string();
    if plan_to_stdout {
        tell(table);
        files::print(learned.plan.to_json().as_bytes())?;
    } else if args.json {
        files::print_json(&learned.report)?;
    } else {
        files::print(table.as_bytes())?;
    }
    if args.output.is_none() && !args.json {
        tell("The plan is not saved: -o FILE would save it.".to_owned());
    }
    Ok(counts.outcome())
}

fn old_plan(input: &InputFlags, address: &OsStr) -> Result<Plan> {
    let Some(topic) = input.topics.topic(address)? else { return read_plan(Path::new(address)) };
    topic.current()?.stored_plan()?.with_context(|| format!("{topic} has no plan"))
}

/// Adds an input's records to the sample, in their order.
pub fn observe(
    input: &InputFlags,
    reader: Reader,
    sample: &mut Sample,
    options: &LearnOptions,
    rejects: Option<&mut Rejects>,
) -> Result<Counts> {
    input.pass(
        reader,
        rejects,
        |record, seen: &mut Vec<Observation>| {
            seen.push(Observation::of(record, options));
            Ok(())
        },
        |seen, _| {
            seen.into_iter().for_each(|observation| sample.add(observation));
            Ok(())
        },
    )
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
