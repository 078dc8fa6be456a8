mod metrics;
mod table;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use geoshard_core::json_line;
use geoshard_jobs::options;
use geoshard_jobs::topics::{self, MonitorOptions, Reading};
use geoshard_stream::View;
use metrics::Metrics;

use crate::exit::{Outcome, safe, tell};
use crate::output::{print, print_json, print_report};
use crate::terminal::Terminal;
use crate::topic_flags::BrokerFlags;
use crate::values::duration;
use crate::wording::json_with_flags;

/// Show a live topic's load, hot cells and lag, without joining its group
#[derive(clap::Args)]
#[command(after_help = "\
It runs until SIGINT or SIGTERM. Warnings do not change the exit status.

Examples:
  geoshard watch kafka://localhost:9092/events --group mapper
  geoshard watch topic --group mapper --once --json
  geoshard watch redis://localhost:6379/events --group mapper --listen 127.0.0.1:9464")]
pub struct Args {
    /// A directory, kafka://host:port/name or redis://host:port/name
    topic: OsString,

    /// Show this group's lag
    #[arg(long, value_name = "NAME")]
    group: Option<String>,

    /// Watch for one interval, print the result and stop
    #[arg(long, conflicts_with = "listen")]
    once: bool,

    /// Print JSON: without --once, one line an interval
    #[arg(long)]
    json: bool,

    /// Serve Prometheus metrics at /metrics, and print no table
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,

    /// The time from one view to the next
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "1s")]
    interval: Duration,

    /// Loads and hot cells are of this much of the newest traffic, or of 10,000 events if that is more [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    window: Option<Duration>,

    /// Warn of a partition that is over this many times the mean by more than chance [default: 1.1]
    #[arg(long, value_name = "RATIO")]
    max_imbalance: Option<f64>,

    /// Call a partition stalled when messages have waited this long with no commit [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    stalled_after: Option<Duration>,

    #[command(flatten)]
    broker: BrokerFlags,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let options = options!(MonitorOptions {
        topics: args.broker.job()?,
        group: args.group.clone(),
        interval: Some(args.interval),
        window: args.window,
        max_imbalance: args.max_imbalance,
        stalled_after: args.stalled_after,
        once: args.once,
        keep_going: args.listen.is_some(),
    });
    let (topic, mut metrics) = (options.topics.topic(&args.topic)?, None);
    let take = |reading| {
        match reading {
            Reading::Baseline(view) => {
                metrics = args
                    .listen
                    .map(|address| Metrics::serve(address, &topic, &view))
                    .transpose()?;
            }
            Reading::View(view) => {
                metrics.iter().for_each(|metrics| metrics.update(Some(&view)));
                show(args, &view)?;
            }
            Reading::Failed(error) => {
                metrics.iter().for_each(|metrics| metrics.update(None));
                tell(format!("warning: {error}"));
            }
            _ => {}
        }
        anyhow::Ok(())
    };
    topics::watch(&args.topic, &options, take, &Terminal::until_signal_once_open())?;
    Ok(Outcome::Done)
}

fn show(args: &Args, view: &View) -> Result<()> {
    const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";
    match (args.json, args.once) {
        (true, true) => print_json(view),
        (true, false) => {
            let report = json_with_flags(&serde_json::to_string_pretty(view)?);
            print(format!("{}\n", json_line(report.trim_end().as_bytes())?).as_bytes())
        }
        _ if args.listen.is_some() => Ok(()),
        (_, true) => print_report(&table::of(view)?),
        _ if io::stdout().is_terminal() => {
            print(format!("{CLEAR_SCREEN}{}", safe(&table::of(view)?)).as_bytes())
        }
        _ => print_report(&format!("{}\n", table::of(view)?)),
    }
}
