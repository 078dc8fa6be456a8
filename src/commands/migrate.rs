use std::ffi::OsString;
use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use geoshard_jobs::options;
use geoshard_jobs::routing::GivenPlan;
use geoshard_jobs::topics::migrate::{self, StepOptions};
use geoshard_stream::{MigrationStatus, Phase, Topic};

use crate::exit::{Outcome, counted, tell};
use crate::output::{print_json, print_report};
use crate::terminal::Terminal;
use crate::topic_flags::{BrokerFlags, RiskFlags};

/// Move a live topic's producers and consumers to a new topic with another plan, in order
#[derive(clap::Subcommand)]
#[command(after_help = "\
Producers and consumers follow by themselves. Every step can be run again.

Examples:
  geoshard migrate start kafka://localhost:9092/events --to kafka://localhost:9092/events-2 --plan plan.json
  geoshard migrate status kafka://localhost:9092/events
  geoshard migrate finish kafka://localhost:9092/events")]
pub enum Command {
    /// Create the new topic, and have producers write each event to both
    Start {
        #[command(flatten)]
        old: Old,

        /// The new topic, on the same broker
        #[arg(long, value_name = "TOPIC")]
        to: OsString,

        /// Its plan, from `geoshard plan`
        #[arg(long, value_name = "FILE")]
        plan: PathBuf,
    },
    /// Show the phase, and which producer or group is holding things up
    Status {
        #[command(flatten)]
        old: Old,
    },
    /// Have producers write to the new topic alone, once every group has crossed
    Finish {
        #[command(flatten)]
        old: Old,

        /// Finish whatever is in the way. Other clients of the old topic get no more events
        #[arg(long)]
        force: bool,
    },
    /// Have producers write to the old topic alone again, unless a group has crossed
    Abort {
        #[command(flatten)]
        old: Old,

        /// Abort even if other clients already read or write the new topic
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args)]
pub struct Old {
    /// The topic to migrate from, or one that has migrated to it
    #[arg(value_name = "OLD")]
    topic: OsString,

    /// Print the status as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    broker: BrokerFlags,

    #[command(flatten)]
    risk: RiskFlags,
}

pub fn run(command: &Command) -> Result<Outcome> {
    let (Command::Start { old, .. }
    | Command::Status { old }
    | Command::Finish { old, .. }
    | Command::Abort { old, .. }) = command;
    let mut topics = old.broker.job()?;
    topics.broker.accept_risk = old.risk.accept_risk;
    let topic = topics.topic(&old.topic)?;
    match command {
        Command::Start { to, plan, .. } => start(&topic, &topics.topic(to)?, plan.clone())?,
        Command::Status { .. } if old.json => {}
        Command::Status { .. } => print_report(&table(&migrate::status(&topic)?)?)?,
        &Command::Finish { force, .. } => tell(format!(
            "Finished: producers now write to {} alone. `geoshard migrate status {topic}` says when the old topic can be deleted.",
            migrate::finish(&topic, options!(StepOptions { force }))?.current
        )),
        &Command::Abort { force, .. } => tell(format!(
            "Aborted: producers write to {} alone again.",
            migrate::abort(&topic, options!(StepOptions { force }))?.current
        )),
    }
    if old.json {
        print_json(&migrate::status(&topic)?)?;
    }
    Ok(Outcome::Done)
}

fn start(old: &Topic, new: &Topic, plan: PathBuf) -> Result<()> {
    let plan = GivenPlan::File(plan).load()?;
    let started = migrate::start(old, new, &plan, &Terminal::observer())?;
    tell(match started.has_finished {
        false => format!(
            "Started: producers now write to {} and to {new} ({}, plan {}). Follow it with `geoshard migrate status {old}`.",
            started.from,
            counted(plan.partitions().into(), "partition"),
            plan.id()
        ),
        true => format!("This migration to {new} has already finished."),
    });
    Ok(())
}

fn table(status: &MigrationStatus) -> Result<String> {
    let MigrationStatus { topic, strays, .. } = status;
    let Some((to, plan)) = status.to.as_ref().zip(status.plan_id.as_ref()) else {
        return Ok(match status.blockers.first() {
            Some(blocker) => format!("Phase: unknown, since {blocker}.\n"),
            None => format!("Phase: none. No migration of {topic} was started.\n"),
        });
    };
    let phase = match status.phase {
        Phase::Aborted if !status.blockers.is_empty() => {
            return Ok(format!(
                "Phase: aborted. Keep the new topic: {}.\n",
                status.blockers.join("; ")
            ));
        }
        Phase::Aborted => {
            return Ok(format!(
                "Phase: aborted. {topic} has every event, and {to} can be deleted.\n"
            ));
        }
        Phase::Finished => "finished",
        _ => "dual write",
    };
    let mut out = format!("Phase: {phase}\n");
    status.earlier.iter().try_for_each(|earlier| writeln!(out, "After: {earlier}"))?;
    writeln!(out, "From:  {topic}\nTo:    {to}, plan {plan}\n")?;
    for one in &status.producers {
        let state = if one.switched { "writes to both" } else { "has not switched" };
        writeln!(out, "Producer {} (process {} on {}): {state}", one.id, one.pid, one.host)?;
    }
    for one in &status.groups {
        let state = if one.crossed { "crossed" } else { "has not crossed" };
        writeln!(out, "Group {:?}: {state}, with a lag of {} in the old topic", one.name, one.lag)?;
    }
    let scope = if strays.partial { ", among its newest messages" } else { "" };
    writeln!(out, "Events that reached the old topic alone{scope}: {}", strays.count)?;
    for one in &strays.sources {
        let who =
            one.producer.as_ref().map_or("other clients".to_owned(), |id| format!("producer {id}"));
        let since = if one.switched { ", before it switched" } else { "" };
        writeln!(out, "  {} from {who}, the last {:.0} s ago{since}", one.count, one.seconds_ago)?;
    }
    let verdict = match (status.phase, status.blockers.is_empty()) {
        (Phase::Finished, true) => {
            "No group or producer that the broker shows needs the old topic's events any more.\n\
             It cannot show a reader that has no group, such as Spark. Once those have moved, the events can be deleted."
        }
        (Phase::Finished, false) => "Keep the old topic for now:",
        (_, true) => {
            "Ready to finish, once any reader that has no group, such as Spark, has moved."
        }
        (_, false) => "Holding up the finish:",
    };
    writeln!(out, "\n{verdict}")?;
    status.blockers.iter().try_for_each(|blocker| writeln!(out, "  {blocker}"))?;
    Ok(out)
}
