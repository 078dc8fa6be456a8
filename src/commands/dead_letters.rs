use std::ffi::OsString;

use anyhow::{Context, Result, ensure};
use geoshard_core::json_line;
use geoshard_stream::{DeadLetter, Topic};
use serde::Serialize;

use crate::exit::{Outcome, counted, tell};
use crate::files::{print, print_json};
use crate::plan_flags::EnvelopeFlags;
use crate::topic_flags::{BrokerFlags, ClaimFlags, MessageFlags};

/// List, replay or dismiss what a topic's producers rejected and its consumer groups gave up
#[derive(clap::Subcommand)]
#[command(after_help = "\
Examples:
  geoshard dead-letters list kafka://localhost:9092/events
  geoshard dead-letters replay kafka://localhost:9092/events --claim-store s3://bucket/claims
  geoshard dead-letters list topic --records | ./mend | geoshard produce - --to topic
  geoshard dead-letters dismiss topic --all")]
pub enum Command {
    /// Print each dead letter as a JSON line, with its id, source, reason and bytes
    List {
        #[command(flatten)]
        target: Target,

        /// Print only the records, or the fragments, to mend and produce again
        #[arg(long)]
        records: bool,

        /// Print JSON lines, as it does by default
        #[arg(long, conflicts_with = "records")]
        json: bool,
    },
    /// Produce each dead letter's record again, and dismiss those that are acknowledged
    Replay {
        #[command(flatten)]
        target: Target,

        /// Print the summary as JSON
        #[arg(long)]
        json: bool,

        #[command(flatten)]
        envelopes: EnvelopeFlags,

        #[command(flatten)]
        messages: MessageFlags,

        #[command(flatten)]
        claims: ClaimFlags,
    },
    /// Leave dead letters out of later lists and replays
    Dismiss {
        #[command(flatten)]
        target: Target,

        /// The letters, by the ids that the list gives
        #[arg(value_name = "ID", required_unless_present = "all")]
        ids: Vec<String>,

        /// Every letter
        #[arg(long, conflicts_with = "ids")]
        all: bool,
    },
}

#[derive(clap::Args)]
pub struct Target {
    /// The topic that the records were meant for
    topic: OsString,

    #[command(flatten)]
    broker: BrokerFlags,
}

#[derive(Serialize)]
struct Listed<'a> {
    id: &'a str,
    #[serde(flatten)]
    letter: &'a DeadLetter,
}

pub fn run(command: &Command) -> Result<Outcome> {
    let (Command::List { target, .. }
    | Command::Replay { target, .. }
    | Command::Dismiss { target, .. }) = command;
    let topic = target.broker.topic(&target.topic)?;
    let has_letters = std::path::Path::new(&target.topic).join("dead-letters").is_dir();
    let current = topic.current()?;
    ensure!(current.partitions()?.is_some() || has_letters, "there is no topic at {topic}");
    match command {
        Command::List { records, .. } => list(&topic, *records),
        Command::Dismiss { ids, .. } => dismiss(&topic, ids),
        Command::Replay { json, envelopes, messages, claims, .. } => {
            let plan = current
                .stored_plan()?
                .with_context(|| format!("{topic} has no plan to replay under"))?;
            let mut producer = topic.producer(&plan, &messages.options(claims))?;
            let keyer = envelopes.configure(producer.keyer())?;
            let stays =
                |id: &str, rejection: &_| tell(format!("still rejected: {id}: {rejection}"));
            let done = topic.dead_letters().replay(&mut producer, &keyer, stays)?;
            let remaining = done.remaining + producer.refused();
            match json {
                true => print_json(
                    &serde_json::json!({ "replayed": done.replayed, "remaining": remaining }),
                )?,
                false => tell(format!(
                    "Replayed {}; {remaining} left",
                    counted(done.replayed, "dead letter")
                )),
            }
            Ok(Outcome::with_problems(remaining))
        }
    }
}

fn list(topic: &Topic, only_records: bool) -> Result<Outcome> {
    topic.dead_letters().for_each(|id, letter| {
        let mut line = match only_records {
            true => {
                let bytes = letter.bytes();
                json_line(&bytes).map_or_else(|_| bytes.to_vec(), |line| line.as_bytes().to_vec())
            }
            false => serde_json::to_vec(&Listed { id, letter: &letter })?,
        };
        line.push(b'\n');
        print(&line)
    })?;
    Ok(Outcome::Done)
}

/// With no ids, all of them.
fn dismiss(topic: &Topic, wanted: &[String]) -> Result<Outcome> {
    let (letters, mut ids) = (topic.dead_letters(), Vec::new());
    letters.for_each(|id, _| {
        ids.extend(
            (wanted.is_empty() || wanted.iter().any(|one| one == id)).then(|| id.to_owned()),
        );
        anyhow::Ok(())
    })?;
    let unknown = wanted.iter().find(|one| !ids.contains(one));
    ensure!(
        unknown.is_none(),
        "{topic} has no dead letter {:?}",
        unknown.unwrap_or(&String::new())
    );
    letters.dismiss(&ids)?;
    tell(format!("Dismissed {}", counted(ids.len() as u64, "dead letter")));
    Ok(Outcome::Done)
}
