//! When a reader checks its topic, asks for a commit, and waits for messages.

use std::mem::take;
use std::time::{Duration, Instant};

/// The longest that a poll waits for a message.
const WAIT: Duration = Duration::from_millis(50);
const COMMIT_EVERY: Duration = Duration::from_secs(1);
/// How often the topic is checked for having been made anew, or given more partitions.
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// Reading the clock for each message would show in a profile.
const STEPS_A_TICK: u32 = 16;

pub(super) struct Timers {
    pub(super) checked: Instant,
    pub(super) committed: Instant,
    /// Other members are waiting for its next commit.
    pub(super) is_commit_awaited: bool,
    /// It has paused a partition since it was last idle.
    pub(super) has_just_paused: bool,
    /// The next poll of the broker may wait for a message.
    pub(super) may_wait: bool,
    until_tick: u32,
}

impl Timers {
    pub(super) fn new() -> Self {
        let (checked, committed) = (Instant::now(), Instant::now());
        let (is_commit_awaited, has_just_paused, may_wait, until_tick) = Default::default();
        Self { checked, committed, is_commit_awaited, has_just_paused, may_wait, until_tick }
    }

    /// Counts a step, and says whether it is time to read the clock.
    #[inline]
    pub(super) fn tick(&mut self) -> bool {
        let is_due = self.until_tick == 0;
        self.until_tick = if is_due { STEPS_A_TICK } else { self.until_tick - 1 };
        is_due
    }

    pub(super) fn is_check_due(&self) -> bool {
        self.checked.elapsed() >= CHECK_EVERY
    }

    pub(super) fn take_commit_due(&mut self) -> bool {
        take(&mut self.is_commit_awaited) || self.committed.elapsed() >= COMMIT_EVERY
    }

    #[inline]
    pub(super) fn take_wait(&mut self) -> Duration {
        if take(&mut self.may_wait) { WAIT } else { Duration::ZERO }
    }

    pub(super) fn on_idle(&mut self, has_group: bool) {
        self.until_tick = 0;
        // All that is left waits for a fence, and that for this commit.
        self.is_commit_awaited |= take(&mut self.has_just_paused) && has_group;
    }
}
