//! How a producer finds where to write: the requests that it makes when it starts, and whenever the
//! phase has changed. The real producer and the simulation both do just what this asks.

use super::{Copy, Entry, History, Mark, Migration, Phase};
use crate::backend::Cursor;

/// What the producer is to do next, about the oldest topic that it still writes to.
#[derive(Debug, PartialEq)]
pub(crate) enum Request {
    /// Wait until all that was sent is acknowledged, and read the journal.
    Flush,
    /// Ask where the topic ends, and pass that to [`Fencing::noted`].
    NoteEnds,
    /// Append this to the journal, and read the journal.
    Append(Entry),
    /// The migration has finished. From now on, the topic is the one that it leads to.
    MoveOn(Migration),
    /// Write with these marks, until [`Fencing::is_outdated`].
    Write {
        marks: String,
        /// The migration whose new topic takes each event first, with the marks for that copy.
        copy: Option<(Migration, String)>,
    },
}

/// The fence that was just appended is not in the journal.
#[derive(Debug)]
pub(crate) struct LostFence;

#[derive(Default)]
pub(crate) struct Fencing {
    state: State,
    /// The marks of the migrations that have finished.
    behind: String,
    /// What the journal said when the producer last began to write.
    followed: Option<(String, Phase)>,
    /// The producer's id, if it has written to this topic.
    writer: Option<u64>,
}

#[derive(Default)]
enum State {
    #[default]
    Writing,
    Flushed,
    Noting(Migration),
    Noted(Migration, Vec<Cursor>),
    Appended(Migration, Vec<Cursor>),
}

impl Fencing {
    pub(crate) fn followed(&self) -> Option<(String, Phase)> {
        self.followed.clone()
    }

    pub(crate) fn is_outdated(&self, history: &History) -> bool {
        history.phase() != self.followed
    }

    /// Starts from the beginning, whatever became of the last attempt. `writer` is the producer's id,
    /// if it has been writing.
    pub(crate) fn begin(&mut self, writer: Option<u64>) {
        (self.state, self.writer) = (State::Writing, writer);
    }

    pub(crate) fn noted(&mut self, ends: Vec<Cursor>) {
        if let State::Noting(live) = std::mem::take(&mut self.state) {
            self.state = State::Noted(live, ends);
        }
    }

    /// `history` is the journal as it was last read. The last request must have been carried out.
    pub(crate) fn next(&mut self, history: &History) -> Result<Request, LostFence> {
        let (live, ends) = match std::mem::replace(&mut self.state, State::Flushed) {
            State::Writing => return Ok(Request::Flush),
            State::Flushed | State::Noting(_) => {
                let Some(live) = history.live() else { return Ok(self.write(history, None)) };
                self.state = State::Noting(live.clone());
                return Ok(Request::NoteEnds);
            }
            // A new producer needs a fence too, since it may be an earlier one started again.
            State::Noted(live, ends)
                if self.writer.is_some() || live.fence_over(&ends).is_none() =>
            {
                let producer = self.writer.take().map(|id| format!("{id:016x}"));
                let entry = Entry::Fence { id: live.id.clone(), producer, ends: ends.clone() };
                self.state = State::Appended(live, ends);
                return Ok(Request::Append(entry));
            }
            State::Noted(live, ends) | State::Appended(live, ends) => (live, ends),
        };
        let now = history.live().filter(|now| (&now.id, now.phase) == (&live.id, live.phase));
        let Some(now) = now else { return self.next(history) };
        let fence = now.fence_over(&ends).ok_or(LostFence)?;
        if live.phase == Phase::DualWrite {
            return Ok(self.write(history, Some((live, fence))));
        }
        self.behind = Mark { migration: &live.id, fence, copy: Copy::Only }.after(&self.behind);
        Ok(Request::MoveOn(live))
    }

    fn write(&mut self, history: &History, fenced: Option<(Migration, usize)>) -> Request {
        (self.state, self.followed) = (State::Writing, history.phase());
        let Some((live, fence)) = fenced else {
            return Request::Write { marks: self.behind.clone(), copy: None };
        };
        let marks = |copy| Mark { migration: &live.id, fence, copy }.after(&self.behind);
        let (marks, new) = (marks(Copy::Old), marks(Copy::New));
        Request::Write { marks, copy: Some((live, new)) }
    }
}
