mod output;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use geoshard_core::Window;
use geoshard_stream::{ConsumerOptions, Polled, Problem, Topic};
use output::Output;

use crate::exit::{Outcome, counted, tell, usage};
use crate::files;
use crate::rejects::Rejects;
use crate::signals::Stop;
use crate::topic_flags::{AssemblyFlags, BrokerFlags, ClaimFlags};
use crate::topic_input::report;
use crate::values::window;

const PRINTED_AT_ONCE: usize = 128 << 10;

/// Print a topic's original records, each partition in order
#[derive(clap::Args)]
#[command(after_help = "\
It waits for more until SIGINT or SIGTERM. Only a directory that is read with no group ends by itself.

Examples:
  geoshard consume topic --partition 3
  geoshard consume kafka://localhost:9092/events --group mapper
  geoshard consume redis://localhost:6379/events --group nightly --until-end --envelope --coarsen 4
  geoshard consume topic --bbox 5.9,45.8,10.5,47.8 --parts")]
pub struct Args {
    /// A directory, kafka://host:port/name or redis://host:port/name
    topic: OsString,

    /// Share the partitions with this group's other members, and keep its place
    #[arg(long, value_name = "NAME")]
    group: Option<String>,

    /// Stop where the topic ends now
    #[arg(long)]
    until_end: bool,

    /// Wait for more, also on a directory with no group
    #[arg(long, conflicts_with = "until_end")]
    follow: bool,

    /// Read only these partitions
    #[arg(long, value_name = "N", value_delimiter = ',', conflicts_with = "group")]
    partition: Vec<u32>,

    /// Print each record inside its routing fields
    #[arg(long)]
    envelope: bool,

    /// Print envelopes, with their keys rolled up to this resolution
    #[arg(long, value_name = "RES")]
    coarsen: Option<u8>,

    /// Print only events whose box meets this window; a west that is east of the east crosses the antimeridian
    #[arg(long, value_name = "W,S,E,N", allow_hyphen_values = true, value_parser = window)]
    bbox: Option<Window>,

    /// Print a large event's chunks as they arrive, and not the whole
    #[arg(long)]
    parts: bool,

    /// Keep each dead letter of this run in this file too, as JSON lines
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,

    #[command(flatten)]
    assembly: AssemblyFlags,

    #[command(flatten)]
    claims: ClaimFlags,

    #[command(flatten)]
    broker: BrokerFlags,
}

impl Args {
    pub fn topic(&self) -> Result<Topic> {
        self.broker.topic(&self.topic)
    }

    pub fn options(&self) -> ConsumerOptions {
        let is_plain_read = Path::new(&self.topic).is_dir() && self.group.is_none() && !self.follow;
        let mut options = ConsumerOptions::default();
        options.group = self.group.clone();
        options.until_end = self.until_end || is_plain_read;
        options.partitions = self.partition.clone();
        options.parts = self.parts;
        options.window = self.bbox;
        options.assembly = self.assembly.options(&self.claims);
        options
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let topic = args.topic()?;
    args.coarsen.map_or(Ok(()), |resolution| check_coarser(&topic, resolution))?;
    files::keep_outside_topic(args.rejects.as_deref(), &args.topic)?;
    let mut consumer = topic.consumer(&args.options())?;
    let mut rejects = Rejects::create(args.rejects.as_deref(), &[args.broker.path()])?;
    let stop = Stop::on_signals()?;
    let (mut out, mut losses) = (Output::default(), 0);
    let ended = loop {
        let polled = match consumer.poll() {
            Ok(polled) => polled,
            Err(error) => break Err(error),
        };
        let (mut is_due, is_last) = (false, stop.is_asked() || matches!(polled, Polled::End));
        match polled {
            Polled::Message(message) if args.envelope || args.coarsen.is_some() => {
                message.write_json_line(args.coarsen, &mut out.buffer);
            }
            Polled::Message(message) => message.write_line(&mut out.buffer),
            Polled::Problem(problem) => {
                losses += report(&problem);
                if let Problem::DeadLetter(letter) = &problem {
                    rejects.keep(letter)?;
                }
            }
            Polled::CommitDue => is_due = true,
            _ => out.flush()?,
        }
        match args.group {
            Some(_) if is_last => out.commit_last(&mut consumer, &stop)?,
            Some(_) if is_due => out.commit(&mut consumer, &stop)?,
            _ if out.buffer.len() >= PRINTED_AT_ONCE => out.flush()?,
            _ => {}
        }
        if is_last {
            break Ok(());
        }
    };
    out.flush()?;
    ended?;
    if stop.is_asked() && args.options().until_end {
        tell("note: a signal came before the end of the topic".to_owned());
    }
    if consumer.placeless() > 0 {
        tell(format!(
            "note: --bbox left out {} with no valid geometry",
            counted(consumer.placeless(), "message")
        ));
    }
    Ok(Outcome::with_problems(losses))
}

fn check_coarser(topic: &Topic, resolution: u8) -> Result<()> {
    let Some(plan) = topic.current()?.stored_plan()? else { return Ok(()) };
    let allowed = *plan.grid().resolutions().start()..=plan.resolution();
    match plan.has_cells() {
        false => Err(usage(format!(
            "--coarsen needs cells, and {topic} is keyed by {}",
            plan.describe_key()
        ))),
        true if allowed.contains(&resolution) => Ok(()),
        true => Err(usage(format!(
            "--coarsen takes {} to {}, the resolution of the keys of {topic}",
            allowed.start(),
            allowed.end()
        ))),
    }
}
