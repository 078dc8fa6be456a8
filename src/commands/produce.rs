mod feed;

use std::ffi::{OsStr, OsString};

use anyhow::{Context, Result, bail};
use geoshard_core::{Learned, Plan, PlanError, Report, Sample};
use geoshard_io::{JsonConverter, LateNotes, Reader};
use geoshard_stream::{Consumer, ConsumerOptions, Keyer, Topic, TopicError};
use serde::Serialize;

use crate::exit::{Outcome, counted, tell, usage};
use crate::files;
use crate::input::InputFlags;
use crate::learning;
use crate::plan_flags::{LearnFlags, RouteFlags};
use crate::plan_table::PlanTable;
use crate::topic_flags::{AssemblyFlags, MessageFlags, RiskFlags};

/// Write records to the partitions of a topic
#[derive(clap::Args)]
#[command(
    mut_group("LearnFlags", |group| group.requires("balance")),
    after_help = "\
A new topic stores its plan. Later runs append under that plan, and need no options.

Examples:
  geoshard produce events.geojsonl --to topic --balance
  geoshard produce events.geojsonl --to kafka://localhost:9092/events --plan plan.json -F kcat.conf
  tail -f events.geojsonl | geoshard produce - --to redis://localhost:6379/events
  geoshard produce kafka://localhost:9092/raw --to kafka://localhost:9092/events --group keyer"
)]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,

    /// A directory, kafka://host:port/name or redis://host:port/name; it is created if it is missing
    #[arg(long, value_name = "TOPIC", help_heading = None::<&str>)]
    to: OsString,

    /// With a topic as input, keep this group's place in it, and wait for more
    #[arg(long, value_name = "NAME", help_heading = "Topics")]
    group: Option<String>,

    /// With --group, stop where the input ends now
    #[arg(long, help_heading = "Topics")]
    until_end: bool,

    #[command(flatten)]
    risk: RiskFlags,

    /// Learn a balanced plan from the input first
    #[arg(long, conflicts_with_all = ["plan", "areas", "strategy", "key_field", "bounds", "batch_bytes"])]
    balance: bool,

    /// Print the summary as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    route: RouteFlags,

    #[command(flatten)]
    learn: LearnFlags,

    #[command(flatten)]
    messages: MessageFlags,

    #[command(flatten)]
    assembly: AssemblyFlags,
}

impl Args {
    fn consumer_options(&self) -> ConsumerOptions {
        let mut options = ConsumerOptions::default();
        options.group = self.group.clone();
        options.until_end = self.until_end || self.group.is_none();
        options.assembly = self.assembly.options(&self.input.topics.claims);
        options
    }
}

enum Feed {
    Reader(Reader),
    Topic(Box<Consumer>),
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

pub fn run(args: &'static Args) -> Result<Outcome> {
    let (input, claims) = (&args.input, &args.input.topics.claims);
    let (topic, source) =
        (input.topics.broker.topic_at_risk(&args.to, &args.risk)?, input.topic()?);
    let current = topic.current()?;
    check_apart(args, &current, source.as_ref().map(Topic::current).transpose()?.as_ref())?;
    let stored = current.stored_plan()?;
    let is_new = stored.is_none();
    // Someone may have made the topic beforehand, with its partitions.
    let partitions = if is_new { topic.partitions()? } else { None };
    // A service restarts with the same command line, on an input that has grown.
    let (plan, reader, learned) = if args.balance && (is_new || args.group.is_none()) {
        let (learned, reader) = balance(args, partitions)?;
        (learned.plan.clone(), Some(reader), Some(learned))
    } else if is_new && args.route.must_learn() {
        let (plan, reader) = learning::ranges(input, &args.route, partitions)?;
        (plan, Some(reader), None)
    } else {
        (choose_plan(args, &topic, &current, stored, partitions)?, None, None)
    };
    // All that can be refused comes first, so that a mistake creates no topic.
    args.route.envelopes.configure(Keyer::new(plan.clone()))?;
    let feed = match &source {
        Some(source) => Feed::Topic(source.consumer(&args.consumer_options())?.into()),
        None => {
            Feed::Reader(args.route.envelopes.fit_batches(reader.map_or_else(|| input.open(), Ok)?))
        }
    };
    let rejects = input.rejects(&args.route.paths())?;
    let rejects = rejects.also_kept(format!("`geoshard dead-letters list {topic}` has them"));
    let mut options = args.messages.options(claims);
    options.seed = args.route.keys.seed;
    let mut producer = match topic.producer(&plan, &options) {
        Err(TopicError::Conflict(reason))
            if !is_new && (args.balance || args.route.plan_path().is_some()) =>
        {
            let flag = if args.balance { "--balance" } else { "--plan" };
            bail!(
                "{reason}. Leave out {flag} to append under the stored plan, or write to a new topic"
            )
        }
        other => other?,
    };
    producer.notes().iter().for_each(|note| tell(format!("note: {note}")));
    if let Some(learned) = learned.as_ref().filter(|_| !args.json) {
        tell(PlanTable(learned).to_string());
    }

    let keyer = args.route.envelopes.configure(producer.keyer())?;
    let fed = match feed {
        Feed::Reader(reader) => feed::from_reader(input, reader, rejects, keyer, &mut producer),
        Feed::Topic(consumer) => {
            let converter =
                JsonConverter::new("the topic", &input.format.options(), &LateNotes::default());
            feed::from_topic(
                *consumer,
                args.group.is_some(),
                &converter,
                rejects,
                &keyer,
                &mut producer,
            )
        }
    };
    // A broker that has just timed out is not waited for again.
    let is_down = fed
        .as_ref()
        .is_err_and(|error| matches!(error.downcast_ref(), Some(TopicError::Unavailable(_))));
    let flushed = if is_down { Ok(()) } else { producer.flush() };
    let (loads, refused) = (&producer.acknowledged(), producer.refused());
    let written = producer.destinations().map(|(topic, plan)| {
        format!("{topic}: {}, plan {}", counted(plan.partitions().into(), "partition"), plan.id())
    });
    let mut written = Vec::from_iter(written).join(", and to ");
    if producer.destinations().all(|(topic, _)| topic.to_string() != current.to_string()) {
        written = format!("{current} and, after its migration, to {written}");
    }
    let main = producer.destinations().next().map(|(topic, plan)| (topic.to_string(), *plan.id()));
    let (main, plan_id) = main.context("the producer has no topic")?;
    let produced: u64 = loads.iter().sum();
    if is_new && produced == 0 && !fed.as_ref().is_ok_and(|counts| counts.rejected == 0) {
        producer.remove_if_empty()?;
        if topic.stored_plan()?.is_none() {
            tell(format!(
                "note: {topic} took no record, so it keeps no plan: the next run chooses one"
            ));
        }
    }
    let mut counts = fed.and_then(|counts| Ok(flushed.map(|()| counts)?)).with_context(|| {
        format!("stopped after writing {} (acknowledged) to {topic}", counted(produced, "record"))
    })?;
    if refused > 0 {
        counts.rejected += refused;
        tell(format!(
            "The topic refused {}; `geoshard dead-letters list {topic}` has them",
            counted(refused, "message")
        ));
    }

    if args.json {
        files::print_json(&Summary {
            topic: main,
            plan_id: plan_id.as_str(),
            records: counts.records,
            produced,
            rejected: counts.rejected,
            loads,
            learned: learned.as_ref().map(|learned| &learned.report),
        })?;
    } else {
        tell(format!("Wrote {} to {written}", counted(produced, "record")));
    }
    Ok(counts.outcome())
}

fn check_apart(args: &Args, topic: &Topic, source: Option<&Topic>) -> Result<()> {
    files::keep_outside_topic(args.input.run.rejects_path(), &args.to)?;
    let is_same_folder = |a: &OsStr, b: &OsStr| same_file::is_same_file(a, b).unwrap_or(false);
    match source {
        None if args.group.is_some() => Err(usage("--group needs a topic as the input")),
        Some(source)
            if source.to_string() == topic.to_string()
                || is_same_folder(source.to_string().as_ref(), topic.to_string().as_ref())
                || args
                    .input
                    .path()
                    .is_some_and(|path| is_same_folder(path.as_os_str(), &args.to)) =>
        {
            Err(usage(
                "the input and --to are the same topic, so every event would come round again",
            ))
        }
        _ => Ok(()),
    }
}

/// Learns a plan in a first pass, and gives the reader for the second.
fn balance(args: &Args, partitions: Option<u32>) -> Result<(Learned, Reader)> {
    let mut options = args.learn.options(&args.route.keys)?;
    options.plan.partitions = options.plan.partitions.or(partitions);
    // A topic is read one partition after another, which would look like drift.
    options.in_time_order = args.input.topic()?.is_none();
    let mut sample = Sample::new(options).map_err(usage)?;
    let open = args.input.rereadable()?;
    let reader = open()?;
    let name = reader.name().to_owned();
    learning::observe(&args.input, reader, &mut sample, &options, None)?;
    let learned = sample.learn();
    // Rejections are reported in the second pass. If there is to be none, they are the explanation.
    if matches!(learned, Err(PlanError::EmptySample)) {
        let mut rejects = args.input.rejects(&[])?;
        args.input.pass(open()?, Some(&mut rejects), |_, (): &mut ()| Ok(()), |(), _| Ok(()))?;
    }
    Ok((learned.context(name)?, open()?))
}

/// The stored plan, unless `--plan` names one or there is none yet.
///
/// A service that was set up before a migration keeps its command line. So its flags may describe the
/// plan of the topic that it names, or that of the `current` one.
fn choose_plan(
    args: &Args,
    topic: &Topic,
    current: &Topic,
    stored: Option<Plan>,
    partitions: Option<u32>,
) -> Result<Plan> {
    let Some(stored) = stored.filter(|_| args.route.plan_path().is_none()) else {
        return args.route.plan(partitions);
    };
    let areas = args.route.areas()?;
    let agreed = |stored: Plan| {
        if let Some(conflict) = args.route.conflict(&stored)? {
            bail!("the options conflict with the stored plan of {current}: {conflict}");
        }
        if areas.as_ref().is_some_and(|areas| stored.areas() != Some(areas)) {
            bail!(
                "--areas conflicts with the stored plan of {current}: leave it out to append under that plan"
            );
        }
        Ok(stored)
    };
    if topic.to_string() == current.to_string() {
        return agreed(stored);
    }
    // --cover is a resolution of the plan's grid, so the old plan comes first.
    match topic.stored_plan().ok().flatten() {
        Some(old) => agreed(old).or_else(|_| agreed(stored)),
        None => agreed(stored).or_else(|_| args.route.plan(None)),
    }
}
