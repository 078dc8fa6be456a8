use std::ffi::OsString;

use anyhow::Result;
use geoshard_stream::{Topic, TopicError};

use crate::exit::{Outcome, tell, usage};
use crate::files::print;

/// Print a topic's original records, each partition in order
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  geoshard consume topic > events.geojsonl
  geoshard consume topic --partition 3")]
pub struct Args {
    /// The topic's directory
    topic: OsString,

    /// Read only these partitions
    #[arg(long, value_name = "N", value_delimiter = ',')]
    partition: Vec<u32>,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let topic = Topic::at(&args.topic).map_err(usage)?;
    let mut consumer = if args.partition.is_empty() {
        topic.consumer()
    } else {
        topic.consumer_of(&args.partition)
    }?;
    let (mut out, mut outcome) = (Vec::new(), Outcome::Done);
    let ended = loop {
        match consumer.next_message() {
            Ok(Some(message)) => {
                out.extend_from_slice(message.value());
                out.push(b'\n');
            }
            Err(TopicError::Unreadable(reason)) => {
                tell(format!("skipped: {reason}"));
                outcome = Outcome::Problems;
            }
            ended => break ended.map(drop),
        }
        if out.len() >= 128 << 10 {
            print(&out)?;
            out.clear();
        }
    };
    print(&out)?;
    Ok(ended.map(|()| outcome)?)
}
