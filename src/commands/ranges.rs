use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use geoshard_core::Plan;
use serde_json::json;

use crate::exit::{Outcome, tell, usage};
use crate::files;
use crate::plan_flags::{check_plan_output, plan_at};
use crate::topic_input::TopicInputFlags;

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
    #[arg(short, long, value_name = "FILE", requires = "change")]
    output: Option<PathBuf>,

    /// Print the answer as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    topics: TopicInputFlags,
}

/// All text comes after every number, so a mistyped number would pass for the last key.
fn tell_if_unlike(plan: &Plan, key: &str) {
    let is_number = |text: &str| text.parse::<f64>().is_ok_and(f64::is_finite);
    let bounds = Vec::from_iter(plan.bounds().into_iter().filter_map(|(from, _)| from));
    let has_numbers = !bounds.is_empty() && bounds.iter().all(|bound| is_number(bound));
    if plan.field_key().is_some() && has_numbers && !is_number(key) {
        tell(format!(
            "note: the bounds are numbers, and {key:?} is text, which comes after them all"
        ));
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let old = plan_at(&args.topics, &args.plan)?;
    args.scan.iter().chain(&args.split).for_each(|key| tell_if_unlike(&old, key));
    let (answer, lines) = if let [from, to] = &args.scan[..] {
        let partitions = old.scan(from, to).map_err(usage)?;
        (json!({"partitions": partitions}), Vec::from_iter(partitions.iter().map(u32::to_string)))
    } else {
        let plan = match (&args.split, &args.merge[..]) {
            (Some(at), _) => old.split(at).map_err(usage)?,
            (_, &[one, other]) => old.merge(one, other).map_err(usage)?,
            _ => old.clone(),
        };
        let bounds = plan.bounds();
        if bounds.is_empty() {
            return Err(usage(format!(
                "the plan has no ranges: its strategy is {}",
                plan.strategy()
            )));
        }
        if let Some(path) = &args.output {
            check_plan_output("-o", path, None)?;
            files::replace(path, plan.to_json().as_bytes())?;
        } else if plan.id() != old.id() {
            tell("The plan is not saved: -o FILE would save it.".to_owned());
        }
        let ranges = Vec::from_iter(
            bounds.iter().map(|(from, partition)| json!({"from": from, "partition": partition})),
        );
        let line = |(from, partition): &(Option<String>, u32)| {
            format!(
                "partition {partition:<4} from {}",
                from.as_ref().map_or("the start".to_owned(), |from| format!("{from:?}"))
            )
        };
        (
            json!({"plan_id": plan.id().as_str(), "ranges": ranges}),
            bounds.iter().map(line).collect(),
        )
    };
    match args.json {
        true => files::print_json(&answer)?,
        false => files::print_report(&(lines.join("\n") + "\n"))?,
    }
    Ok(Outcome::Done)
}
