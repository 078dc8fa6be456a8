use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail};
use geoshard_core::{Learned, Plan, PlanError, Report, Sample};
use geoshard_io::Reader;
use geoshard_stream::{Envelopes, Topic, TopicError};
use serde::Serialize;

use crate::exit::{Outcome, counted, tell, usage};
use crate::files;
use crate::input::InputFlags;
use crate::plan_flags::{LearnFlags, RouteFlags};
use crate::plan_table::PlanTable;

/// Write records to the partitions of a topic
#[derive(clap::Args)]
#[command(
    mut_group("LearnFlags", |group| group.requires("balance")),
    after_help = "\
A new topic stores its plan. Later runs append under that plan, and need no options.

Examples:
  geoshard produce events.geojsonl --to topic --balance
  geoshard produce events.geojsonl --to topic --plan plan.json
  tail -f events.geojsonl | geoshard produce - --to topic"
)]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,

    /// The topic: a directory, which is created if it is missing
    #[arg(long, value_name = "TOPIC")]
    to: OsString,

    /// Learn a balanced plan from the input first
    #[arg(long, conflicts_with_all = ["plan", "areas"])]
    balance: bool,

    /// Print the summary as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    route: RouteFlags,

    #[command(flatten)]
    learn: LearnFlags,
}

#[derive(Serialize)]
struct Summary<'a> {
    topic: String,
    plan_id: &'a str,
    records: u64,
    produced: u64,
    rejected: u64,
    loads: &'a [u64],
    #[serde(skip_serializing_if = "Option::is_none")]
    learned: Option<&'a Report>,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let topic = Topic::at(&args.to).map_err(usage)?;
    let stored = topic.stored_plan()?;
    let is_new = stored.is_none();
    if let Some(rejects) = args.input.run.rejects_path()
        && same_file::is_same_file(files::folder_of(rejects), Path::new(&args.to)).unwrap_or(false)
    {
        return Err(usage("--rejects must lie outside the topic's directory"));
    }
    let (plan, reader, learned) = if args.balance {
        let (learned, reader) = balance(args)?;
        (learned.plan.clone(), reader, Some(learned))
    } else {
        (choose_plan(args, &topic, stored)?, args.input.open()?, None)
    };
    let keyer = args.route.keyer(plan.clone())?;
    let mut rejects = args.input.rejects(&args.route.paths())?;
    let mut producer = match topic.producer(&plan) {
        Err(TopicError::Conflict(reason)) => {
            let flag = if args.balance { "--balance" } else { "--plan" };
            bail!(
                "{reason}. Leave out {flag} to append under the stored plan, or write to a new topic"
            )
        }
        other => other?,
    };
    if let Some(learned) = learned.as_ref().filter(|_| !args.json) {
        tell(PlanTable(learned).to_string());
    }

    let passed = args.input.pass(
        args.route.fit_batches(reader),
        Some(&mut rejects),
        |record, envelopes: &mut Envelopes| keyer.add(record, envelopes),
        |envelopes, paused| {
            producer.send(&envelopes)?;
            Ok(if paused { producer.flush() } else { Ok(()) }?)
        },
    );
    let finished = producer.finish();
    let loads = &producer.acknowledged().to_vec();
    let produced: u64 = loads.iter().sum();
    if is_new && produced == 0 && !passed.as_ref().is_ok_and(|counts| counts.rejected == 0) {
        producer.remove_if_empty()?;
    }
    let counts = passed.and_then(|counts| Ok(finished.map(|()| counts)?)).with_context(|| {
        format!("stopped after writing {} to {topic}", counted(produced, "record"))
    })?;

    if args.json {
        files::print_json(&Summary {
            topic: topic.to_string(),
            plan_id: plan.id().as_str(),
            records: counts.records,
            produced,
            rejected: counts.rejected,
            loads,
            learned: learned.as_ref().map(|learned| &learned.report),
        })?;
    } else {
        tell(format!(
            "Wrote {} to {topic}: {}, plan {}",
            counted(produced, "record"),
            counted(plan.partitions().into(), "partition"),
            plan.id()
        ));
    }
    Ok(counts.outcome())
}

/// Learns a plan in a first pass, and gives the reader for the second.
fn balance(args: &Args) -> Result<(Learned, Reader)> {
    let options = args.learn.options(&args.route.keys)?;
    let sample = Sample::new(options).map_err(usage)?;
    let open = args.input.rereadable()?;
    let learned = super::plan::learn(&args.input, open()?, sample, &options, None);
    // Rejections are reported in the second pass. If there is to be none, they are the explanation.
    if learned.as_ref().is_err_and(|error| error.downcast_ref() == Some(&PlanError::EmptySample)) {
        let mut rejects = args.input.rejects(&[])?;
        args.input.pass(open()?, Some(&mut rejects), |_, (): &mut ()| Ok(()), |(), _| Ok(()))?;
    }
    Ok((learned?.0, open()?))
}

/// The stored plan, unless `--plan` names one or there is none yet.
fn choose_plan(args: &Args, topic: &Topic, stored: Option<Plan>) -> Result<Plan> {
    match stored {
        Some(stored) if args.route.plan_path().is_none() => {
            let agreed = stored.check_options(args.route.keys.options());
            agreed
                .with_context(|| format!("the options conflict with the stored plan of {topic}"))?;
            if args.route.areas()?.is_some_and(|areas| stored.areas() != Some(&areas)) {
                bail!(
                    "--areas conflicts with the stored plan of {topic}: leave it out to append under that plan"
                );
            }
            Ok(stored)
        }
        _ => args.route.plan(),
    }
}
