use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Result;
use geoshard_core::json_line;
use geoshard_jobs::topics::SendOptions;
use geoshard_jobs::topics::dead_letters::{self, DismissOptions, Listed};
use geoshard_jobs::{JobError, options};
use serde_json::json;

use crate::exit::{Outcome, counted, tell};
use crate::format_flags::ColumnFlags;
use crate::output::print_json;
use crate::plan_flags::EnvelopeFlags;
use crate::terminal::Terminal;
use crate::topic_flags::{BrokerFlags, ClaimFlags, MessageFlags, SchemaFlags};
use crate::wording::with_flags;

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
        columns: Box<ColumnFlags>,

        #[command(flatten)]
        messages: MessageFlags,

        #[command(flatten)]
        claims: ClaimFlags,

        #[command(flatten)]
        schemas: SchemaFlags,
    },
    /// Leave dead letters out of later lists and replays
    Dismiss {
        #[command(flatten)]
        target: Target,

        /// The letters, by the ids that the list gives
        #[arg(value_name = "ID")]
        ids: Vec<String>,

        /// Every letter
        #[arg(long)]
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

pub fn run(command: &Command) -> Result<Outcome> {
    let (Command::List { target, .. }
    | Command::Replay { target, .. }
    | Command::Dismiss { target, .. }) = command;
    let (topic, mut topics, observer) = (&target.topic, target.broker.job()?, Terminal::observer());
    match command {
        &Command::List { records, .. } => {
            let print = |listed| print(&listed, records).map_err(JobError::Output);
            dead_letters::list(topic, &topics, print, &observer)?;
        }
        Command::Dismiss { ids, all, .. } => {
            let ids = Some(ids.clone()).filter(|ids| !ids.is_empty());
            let count = dead_letters::dismiss(
                topic,
                &topics,
                &options!(DismissOptions { ids, all: *all }),
            )?;
            tell(format!("Dismissed {}", counted(count, "dead letter")));
        }
        Command::Replay { json, envelopes, columns, messages, claims, schemas, .. } => {
            topics.schemas = schemas.job()?;
            topics.claim_store.clone_from(&claims.claim_store);
            let options = options!(SendOptions {
                envelopes: envelopes.job(),
                max_message_bytes: messages.max_message_bytes,
            });
            let done =
                dead_letters::replay(topic, &topics, &columns.options(), &options, &observer)?;
            let replayed = counted(done.replayed, "dead letter");
            match json {
                true => print_json(&done)?,
                false => tell(format!("Replayed {replayed}; {} left", done.remaining)),
            }
            return Ok(Outcome::with_problems(done.remaining));
        }
    }
    Ok(Outcome::Done)
}

fn print(listed: &Listed, only_record: bool) -> io::Result<()> {
    let mut line = if only_record {
        let bytes = listed.letter.bytes();
        json_line(&bytes).map_or_else(|_| bytes.to_vec(), |line| line.as_bytes().to_vec())
    } else {
        // Only the reason gets flags, since the record's own text may look like an option.
        let member = |reason: &str| format!("\"reason\":{}", json!(reason));
        let reason = listed.letter.reason();
        serde_json::to_string(listed)?
            .replacen(&member(reason), &member(&with_flags(reason)), 1)
            .into()
    };
    line.push(b'\n');
    io::stdout().write_all(&line)
}
