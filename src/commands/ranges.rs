use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use geoshard_jobs::options;
use geoshard_jobs::plans::{self, Range, RangeChange, RangesOptions};
use geoshard_jobs::routing::plan_at;

use crate::exit::{Outcome, tell};
use crate::output::{print, print_report};
use crate::terminal::Terminal;
use crate::topic_flags::TopicInputFlags;

/// List a plan's ranges, split or merge them, or name the partitions that a scan must read
#[derive(clap::Args)]
#[command(after_help = "\
A live topic takes a changed plan through `geoshard migrate`.

Examples:
  geoshard ranges plan.json
  geoshard ranges plan.json --scan 1000 2500
  geoshard ranges plan.json --split 1800 -o next.json
  geoshard ranges plan.json --merge 3 4 -o next.json")]
pub struct Args {
    /// A plan file, or a topic
    plan: OsString,

    /// Print the partitions that a scan between these keys or cells must read, both included
    #[arg(long, num_args = 2, value_names = ["FROM", "TO"], allow_hyphen_values = true, action = clap::ArgAction::Set, conflicts_with_all = ["split", "merge", "output"])]
    scan: Vec<String>,

    /// Split the range that holds this key or cell; the rest of it goes to an idle or a new partition
    #[arg(long, value_name = "KEY", allow_hyphen_values = true, group = "change")]
    split: Option<String>,

    /// Give two neighbouring partitions' keys to the lower
    #[arg(long, num_args = 2, value_names = ["P", "Q"], action = clap::ArgAction::Set, group = "change")]
    merge: Vec<u32>,

    /// Save the changed plan here
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Print the answer as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    topics: TopicInputFlags,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let (old, observer) = (plan_at(&args.plan, &args.topics.job()?)?, Terminal::observer());
    if let [from, to] = &args.scan[..] {
        let scan = plans::scan(&old, from, to, &observer)?;
        return show(args, &scan, scan.partitions.iter().map(u32::to_string));
    }
    let change = match (&args.split, &args.merge[..]) {
        (Some(key), _) => Some(RangeChange::Split(key.clone())),
        (_, &[one, other]) => Some(RangeChange::Merge(one, other)),
        _ => None,
    };
    let options = options!(RangesOptions { change, output: args.output.clone() });
    let listed = plans::ranges(&old, &options, &observer)?;
    if args.output.is_none() && listed.plan.id() != old.id() {
        tell("The plan is not saved: -o FILE would save it.".to_owned());
    }
    let line = |Range { from, partition, .. }: &Range| {
        let from = from.as_ref().map_or("the start".to_owned(), |from| format!("{from:?}"));
        format!("partition {partition:<4} from {from}")
    };
    show(args, &listed, listed.ranges.iter().map(line))
}

fn show(
    args: &Args,
    answer: &impl serde::Serialize,
    lines: impl Iterator<Item = String>,
) -> Result<Outcome> {
    match args.json {
        // It holds keys, which must not be respelled as a message is.
        true => print((serde_json::to_string_pretty(answer)? + "\n").as_bytes())?,
        false => print_report(&(Vec::from_iter(lines).join("\n") + "\n"))?,
    }
    Ok(Outcome::Done)
}
