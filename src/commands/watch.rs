mod metrics;
mod table;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use geoshard_stream::{TopicError, View, WatchOptions};
use metrics::Metrics;

use crate::exit::{Outcome, safe, tell};
use crate::files::{print, print_json, print_report};
use crate::signals::Stop;
use crate::topic_flags::BrokerFlags;
use crate::values::duration;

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

    /// The time from one look to the next
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "1s")]
    interval: Duration,

    /// Loads and hot cells are of this much of the newest traffic, or of 10,000 events if that is more [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    window: Option<Duration>,

    /// Warn of a partition that is over this many times the mean by more than chance [default: 1.1]
    #[arg(long, value_name = "RATIO")]
    max_imbalance: Option<f64>,

    /// Call a partition stalled when messages have waited this long with no commit [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = duration, requires = "group")]
    stalled_after: Option<Duration>,

    #[command(flatten)]
    broker: BrokerFlags,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let mut options = WatchOptions::default();
    options.group = args.group.clone();
    options.window = args.window.unwrap_or(options.window);
    options.max_imbalance = args.max_imbalance.unwrap_or(options.max_imbalance);
    options.stalled_after = args.stalled_after.unwrap_or(options.stalled_after);
    let topic = args.broker.topic(&args.topic)?;
    let mut watcher = topic.watcher(&options)?;
    let (stop, mut looked) = (Stop::on_signals()?, Instant::now());
    let first = watcher.look()?;
    let metrics = args.listen.map(|address| Metrics::serve(address, &topic, &first)).transpose()?;
    loop {
        while looked.elapsed() < args.interval && !stop.is_asked() {
            std::thread::sleep(args.interval.min(Duration::from_millis(20)));
        }
        if stop.is_asked() && !args.once {
            return Ok(Outcome::Done);
        }
        looked = Instant::now();
        let view = watcher.look();
        metrics.iter().for_each(|metrics| metrics.update(view.as_ref().ok()));
        match view {
            Ok(view) => show(args, &view)?,
            // A monitor outlives the outage that it is there to report.
            Err(error)
                if !args.once
                    && (metrics.is_some() || matches!(error, TopicError::Unavailable(_))) =>
            {
                tell(format!("warning: {error}"));
            }
            Err(error) => return Err(error.into()),
        }
        if args.once {
            return Ok(Outcome::Done);
        }
    }
}

fn show(args: &Args, view: &View) -> Result<()> {
    const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";
    match (args.json, args.once) {
        (true, true) => print_json(view),
        (true, false) => print((serde_json::to_string(view)? + "\n").as_bytes()),
        _ if args.listen.is_some() => Ok(()),
        (_, true) => print_report(&table::of(view)?),
        _ if io::stdout().is_terminal() => {
            print(format!("{CLEAR_SCREEN}{}", safe(&table::of(view)?)).as_bytes())
        }
        _ => print_report(&format!("{}\n", table::of(view)?)),
    }
}
