use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use geoshard_core::Window;
use geoshard_jobs::options;
use geoshard_jobs::topics::{self, ConsumeOptions, Subscription};

use crate::exit::Outcome;
use crate::format_flags::ColumnFlags;
use crate::pipe::StandardOutput;
use crate::terminal::Terminal;
use crate::topic_flags::AssemblyFlags;
use crate::topic_flags::TopicInputFlags;
use crate::values::window;

/// Print a topic's original records, each partition in order
#[derive(clap::Args)]
#[command(after_help = "\
It waits for more until SIGINT or SIGTERM. Only a directory that is read with no group ends by itself.

Examples:
  geoshard consume topic --partition 3
  geoshard consume kafka://localhost:9092/events --group mapper
  geoshard consume redis://localhost:6379/events --group nightly --until-end --envelope --coarsen 4
  geoshard consume topic --partition 3 --with-halo --envelope
  geoshard consume topic --bbox 5.9,45.8,10.5,47.8 --parts")]
pub struct Args {
    /// A directory, kafka://host:port/name or redis://host:port/name
    topic: OsString,

    /// Share the partitions with this group's other members, and commit its offsets
    #[arg(long, value_name = "NAME")]
    group: Option<String>,

    /// Stop where the topic ends now
    #[arg(long)]
    until_end: bool,

    /// Wait for more, also on a directory with no group
    #[arg(long)]
    follow: bool,

    /// Read only these partitions
    #[arg(long, value_name = "N", value_delimiter = ',')]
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

    /// Also print the copies of other partitions' events that `produce --halo` sent; envelopes mark them
    #[arg(long)]
    with_halo: bool,

    /// Keep each dead letter of this run in this file too, as JSON lines
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,

    #[command(flatten)]
    columns: ColumnFlags,

    #[command(flatten)]
    assembly: AssemblyFlags,

    #[command(flatten)]
    topics: TopicInputFlags,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let subscription = options!(Subscription {
        address: args.topic.clone(),
        topics: args.topics.job()?,
        group: args.group.clone(),
        until_end: args.until_end,
        follow: args.follow,
        partitions: args.partition.clone(),
        bbox: args.bbox,
        columns: args.columns.options(),
        parts: args.parts,
        with_halo: args.with_halo,
        assembly: args.assembly.job(),
    });
    let options = options!(ConsumeOptions {
        envelope: args.envelope,
        coarsen: args.coarsen,
        rejects: args.rejects.clone(),
    });
    let observer = Terminal::until_signal_once_open();
    let consumed = topics::consume(&subscription, &options, &mut StandardOutput, &observer)?;
    Ok(Outcome::with_problems(consumed.lost))
}
