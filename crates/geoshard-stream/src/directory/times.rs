//! When a directory's messages were sent, to a second. They have no times of their own, so that the same
//! input gives the same lines.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use crate::backend::{Stamp, now_ms};

/// Each line has the time in milliseconds, the run and the sequence number of one message.
pub(super) const TIMES: &str = ".times";

const STEP_MS: u64 = 1000;

/// Notes the first message of each second in which a producer sends any.
#[derive(Default)]
pub(super) struct Marks {
    next_ms: u64,
    lines: String,
}

impl Marks {
    pub(super) fn note(&mut self, delivery: impl FnOnce() -> Option<(u64, u64)>) {
        let now = now_ms();
        if now >= self.next_ms
            && let Some((run, sequence)) = delivery()
        {
            // Threads number messages in another order than they are sent in, so a run's first mark covers it all.
            let sequence = if self.next_ms == 0 { 0 } else { sequence };
            // The newline comes first, so that a line that a kill has cut spoils no other.
            self.lines += &format!("\n{now} {run} {sequence} .");
            self.next_ms = now + STEP_MS;
        }
    }

    pub(super) fn save(&mut self, topic: &Path) -> io::Result<()> {
        if self.lines.is_empty() {
            return Ok(());
        }
        let mut file = File::options().create(true).append(true).open(topic.join(TIMES))?;
        file.write_all(std::mem::take(&mut self.lines).as_bytes())
    }
}

/// The stamp of the first message from this time on. `None` if the topic has no times, as from 0.1.0.
pub(super) fn stamp_at(topic: &Path, time_ms: u64) -> io::Result<Option<Stamp>> {
    let text = match fs::read_to_string(topic.join(TIMES)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => text?,
    };
    let stamp_if_later = |line: &str| {
        let numbers: Option<Vec<u64>> =
            line.strip_suffix(" .")?.split(' ').map(|number| number.parse().ok()).collect();
        let [time, run, sequence] = numbers?.try_into().ok()?;
        (time >= time_ms).then(|| Stamp::from(run) << 64 | Stamp::from(sequence))
    };
    Ok(Some(text.lines().find_map(stamp_if_later).unwrap_or(Stamp::MAX)))
}
