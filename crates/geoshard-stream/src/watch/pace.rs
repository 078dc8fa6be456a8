//! Rates, and whether a group keeps up. It is handed the time.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::PartitionState;
use crate::backend::{Cursor, Span, Unread};

/// Rates are over about this long. It is also more than a sound group leaves between its commits.
const STRETCH: Duration = Duration::from_secs(10);

/// A total lag under this may be one burst that has just come, so it must be seen to wait.
const FEW_MESSAGES: u64 = 100;

#[derive(Default)]
pub(super) struct Pace {
    total_lag: u64,
    /// How many messages each partition had taken, at each recent view.
    looks: VecDeque<(Instant, Vec<u64>)>,
    /// The group's committed offset where messages wait, and since when both have been so.
    waits: Vec<Option<(Cursor, Instant)>>,
}

impl Pace {
    pub(super) fn add(&mut self, now: Instant, spans: &[Span], unread: &[Unread]) {
        self.looks.push_back((now, spans.iter().map(|span| span.end.offset).collect()));
        while self.looks.len() > 2 && now - self.looks[1].0 >= STRETCH {
            self.looks.pop_front();
        }
        self.total_lag = unread.iter().map(|one| one.count).sum();
        self.waits.resize(unread.len(), None);
        for (wait, unread) in self.waits.iter_mut().zip(unread) {
            let same = wait.filter(|(commit, _)| *commit == unread.cursor());
            *wait = (unread.count > 0).then(|| same.unwrap_or((unread.cursor(), now)));
        }
    }

    pub(super) fn rates(&self) -> Vec<f64> {
        let count = self.looks.back().map_or(0, |(_, ends)| ends.len());
        (0..count).map(|partition| self.rate(partition)).collect()
    }

    fn rate(&self, partition: usize) -> f64 {
        let ((then, before), (now, after)) = (&self.looks[0], &self.looks[self.looks.len() - 1]);
        let taken = after[partition].saturating_sub(before[partition]);
        if taken == 0 { 0.0 } else { taken as f64 / (*now - *then).as_secs_f64() }
    }

    pub(super) fn state(
        &self,
        partition: usize,
        unread: Option<&Unread>,
        stalled_after: Duration,
    ) -> PartitionState {
        let (rate, lag) = (self.rate(partition), unread.map_or(0, |unread| unread.count));
        let (then, now) = (self.looks[0].0, self.looks[self.looks.len() - 1].0);
        let waited = self.waits.get(partition).copied().flatten().map(|(_, since)| now - since);
        let is_many = lag as f64 > rate * STRETCH.max(now - then).as_secs_f64() + 0.5;
        match waited {
            Some(waited) if waited >= stalled_after => PartitionState::Stalled,
            _ if is_many && (self.total_lag >= FEW_MESSAGES || waited >= Some(STRETCH)) => {
                PartitionState::Behind
            }
            _ if rate > 0.0 || lag > 0 => PartitionState::Flowing,
            _ => PartitionState::Quiet,
        }
    }
}

#[cfg(test)]
mod tests {
    use PartitionState::*;

    use super::*;
    use crate::backend::Position;

    /// The last state of one partition that is looked at each second, given its end and the group's committed offset.
    fn state_after(seconds: u64, at: impl Fn(u64) -> (u64, u64)) -> PartitionState {
        let (start, mut pace, mut unread) = (Instant::now(), Pace::default(), Unread::default());
        let position = |offset: u64| Position { cursor: offset.into(), offset };
        for second in 0..=seconds {
            let span = Span { first: position(0), end: position(at(second).0) };
            unread = span.after(Some(position(at(second).1).into()));
            pace.add(start + Duration::from_secs(second), &[span], std::slice::from_ref(&unread));
        }
        pace.state(0, Some(&unread), Duration::from_secs(30))
    }

    #[test]
    fn only_messages_that_wait_make_a_stall() {
        assert_eq!(state_after(600, |_| (0, 0)), Quiet);
        assert_eq!(state_after(600, |_| (50, 50)), Quiet);
        assert_eq!(state_after(600, |second| (50 + second / 600, 50)), Flowing);
        assert_eq!(state_after(600, |second| (second * 100 + 500, second * 100)), Flowing);
        assert_eq!(state_after(600, |second| (second * 100, second * 90)), Behind);
        assert_eq!(state_after(1, |_| (51, 50)), Flowing);
        assert_eq!(state_after(1, |_| (150, 50)), Behind);
        assert_eq!(state_after(29, |_| (51, 50)), Behind);
        assert_eq!(state_after(30, |_| (51, 50)), Stalled);
    }
}
