use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use geoshard_core::{LearnOptions, Learned, Observation, Sample};
use geoshard_io::Reader;

use crate::exit::{Outcome, tell, usage};
use crate::files::{self, keep_apart};
use crate::input::{Counts, InputFlags};
use crate::plan_flags::{KeyFlags, LearnFlags};
use crate::plan_table::PlanTable;
use crate::rejects::Rejects;

/// Learn a balanced plan from a sample, and report on it beside the default hash
#[derive(clap::Args)]
#[command(after_help = "\
Give the sample in time order, so that drift can be measured.

Examples:
  geoshard plan sample.geojsonl --partitions 12 -o plan.json
  geoshard plan sample.geojsonl --partitions 64 --salt --json -o plan.json
  geoshard plan sample.geojsonl --assign hash --rate 50000 --capacity 5000 -o plan.json")]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,

    /// Save the plan here, or with - print it. With no -o there is only the report
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    keys: KeyFlags,

    #[command(flatten)]
    learn: LearnFlags,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let options = args.learn.options(&args.keys, &args.input)?;
    let sample = Sample::new(options).map_err(usage)?;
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
    let reader = args.input.open()?;
    let mut rejects = args.input.rejects(&[file])?;
    let (learned, counts) = learn(&args.input, reader, sample, &options, Some(&mut rejects))?;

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

pub fn learn(
    input: &InputFlags,
    reader: Reader,
    mut sample: Sample,
    options: &LearnOptions,
    rejects: Option<&mut Rejects>,
) -> Result<(Learned, Counts)> {
    let name = reader.name().to_owned();
    let counts = input.pass(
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
    )?;
    Ok((sample.learn().context(name)?, counts))
}
