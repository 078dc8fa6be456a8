//! A live topic's load, hot cells and lag, at intervals.

use std::ffi::OsStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use geoshard_stream::{TopicError, View, WatchOptions, Watcher};

use super::TopicOptions;
use crate::{JobError, Observer, Result};

const USUAL_INTERVAL: Duration = Duration::from_secs(1);
/// How often a wait asks whether it is cancelled.
const TICK: Duration = Duration::from_millis(20);

/// The options of [`watch`]. What is not given has the default of [`WatchOptions`].
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct MonitorOptions {
    /// How to reach the topic.
    pub topics: TopicOptions,
    /// The group whose lag is wanted. It is not joined.
    pub group: Option<String>,
    /// The time from one view to the next. The default is a second.
    pub interval: Option<Duration>,
    /// Loads and hot cells are of this much of the newest traffic.
    pub window: Option<Duration>,
    /// Warn of a partition that is over this many times the mean by more than chance.
    pub max_imbalance: Option<f64>,
    /// A partition is stalled when messages have waited this long with no commit.
    pub stalled_after: Option<Duration>,
    /// Give one view and end. Any failure is then an error.
    pub once: bool,
    /// Go on after any failure, and not only after a broker has not answered.
    pub keep_going: bool,
}

/// What watching gives.
#[derive(Debug)]
#[non_exhaustive]
pub enum Reading {
    /// The topic as watching began. It has no rates yet.
    Baseline(View),
    /// The topic after one more interval.
    View(View),
    /// The topic could not be read this time. Watching goes on.
    Failed(TopicError),
}

/// Watches a topic for a caller that asks for each reading.
pub struct Monitor {
    watcher: Watcher,
    options: MonitorOptions,
    baseline: Option<View>,
    /// When the last reading began. It is `None` once there are no more.
    last: Option<Instant>,
}

impl Monitor {
    /// Reads the topic for its baseline.
    ///
    /// # Errors
    /// If the options are wrong, or the topic is missing or cannot be reached.
    pub fn open(address: impl AsRef<OsStr>, options: &MonitorOptions) -> Result<Self> {
        if options.stalled_after.is_some() && options.group.is_none() {
            return Err(JobError::option("`stalled_after=` needs `group=`"));
        }
        let usual = WatchOptions::default();
        let mut watcher =
            options.topics.topic(address)?.watcher(&crate::options!(WatchOptions {
                group: options.group.clone(),
                window: options.window.unwrap_or(usual.window),
                max_imbalance: options.max_imbalance.unwrap_or(usual.max_imbalance),
                stalled_after: options.stalled_after.unwrap_or(usual.stalled_after),
            }))?;
        let last = Some(Instant::now());
        let baseline = Some(watcher.look()?);
        Ok(Self { watcher, options: options.clone(), baseline, last })
    }

    /// The baseline, and then a reading at each interval. It gives `None` at the end, or when cancelled.
    ///
    /// # Errors
    /// If the topic fails in a way that watching does not outlast.
    pub fn read(&mut self, observer: &Arc<dyn Observer>) -> Result<Option<Reading>> {
        let MonitorOptions { once, keep_going, interval, .. } = self.options;
        let is_stopped = || observer.is_cancelled() && !once;
        let Some(last) = self.last.filter(|_| !is_stopped()) else { return Ok(None) };
        if let Some(view) = self.baseline.take() {
            return Ok(Some(Reading::Baseline(view)));
        }
        let interval = interval.unwrap_or(USUAL_INTERVAL);
        while last.elapsed() < interval && !observer.is_cancelled() {
            std::thread::sleep(interval.min(TICK));
        }
        if is_stopped() {
            return Ok(None);
        }
        self.last = (!once).then(Instant::now);
        match self.watcher.look() {
            Ok(view) => Ok(Some(Reading::View(view))),
            // A monitor outlives the outage that it is there to report.
            Err(error)
                if !once && (keep_going || matches!(error, TopicError::Unavailable { .. })) =>
            {
                Ok(Some(Reading::Failed(error)))
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// Hands each reading of a topic to `show`, until it is cancelled. It writes nothing, and joins no group.
///
/// # Errors
/// Those of [`Monitor`], and those of `show`.
pub fn watch<E: From<JobError>>(
    address: impl AsRef<OsStr>,
    options: &MonitorOptions,
    mut show: impl FnMut(Reading) -> Result<(), E>,
    observer: &Arc<dyn Observer>,
) -> Result<(), E> {
    let mut monitor = Monitor::open(address, options)?;
    while let Some(reading) = monitor.read(observer)? {
        show(reading)?;
    }
    Ok(())
}
