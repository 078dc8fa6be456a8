//! Reading several streams in one round trip, and noticing one that has started again.

use std::collections::BTreeMap;

use super::Redis;
use super::entry::{Entry, after, parse_id, spell_id};
use super::server::{Script, script};
use crate::backend::{Cursor, Position, Span};
use crate::error::Result;

static READ: Script = script!("read.lua");
static BACK: Script = script!("back.lua");

/// Some entries of a stream, and all that it held at that moment.
pub(super) struct Block {
    pub(super) partition: u32,
    pub(super) span: Span,
    pub(super) entries: Vec<Entry>,
}

pub(super) struct Streams {
    topic: Redis,
    pub(super) names: Vec<String>,
    /// What each held when it was last seen.
    seen: Vec<Span>,
    /// The streams that no longer hold that, each with what it held before.
    restarted: BTreeMap<u32, Span>,
}

/// Whether a stream that once reached `known` has been deleted, evicted or rolled back since.
///
/// Ids come from the clock, so a new stream's are usually higher than the old one's. Its counts give it away.
pub(super) fn has_restarted(known: Position, now: &Span) -> bool {
    now.end.cursor < known.cursor
        || now.end.offset < known.offset
        || (now.first.cursor >= known.cursor && now.first.offset < known.offset)
}

impl Streams {
    pub(super) fn new(topic: &Redis, names: Vec<String>) -> Self {
        let seen = vec![Span::default(); names.len()];
        Self { topic: topic.clone(), names, seen, restarted: BTreeMap::new() }
    }

    pub(super) fn seen(&self, partition: u32) -> Span {
        self.seen[partition as usize]
    }

    /// What the stream held before it started again, if it has since this was last asked.
    pub(super) fn take_restart(&mut self, partition: u32) -> Option<Span> {
        self.restarted.remove(&partition)
    }

    /// Reads about `bytes` of each partition, from its cursor on.
    pub(super) fn read(&mut self, starts: &[(u32, Cursor)], bytes: usize) -> Result<Vec<Block>> {
        let calls = starts.iter().map(|&(partition, from)| {
            let mut call = READ.call(&[&self.names[partition as usize]]);
            call.arg(spell_id(from)).arg(bytes);
            call
        });
        let answers: Vec<(u64, u64, String, String, Vec<Entry>)> =
            self.topic.run_calls(&READ, calls)?;
        let mut blocks = Vec::new();
        for (&(partition, _), (added, length, first, last, entries)) in starts.iter().zip(answers) {
            let end = Position { cursor: after(parse_id(&last).unwrap_or(0)), offset: added };
            let cursor = parse_id(&first).filter(|_| length > 0).unwrap_or(end.cursor);
            let span =
                Span { first: Position { cursor, offset: added.saturating_sub(length) }, end };
            let before = std::mem::replace(&mut self.seen[partition as usize], span);
            if has_restarted(before.end, &span) {
                self.restarted.entry(partition).or_insert(before);
            }
            blocks.push(Block { partition, span, entries });
        }
        Ok(blocks)
    }

    pub(super) fn spans(&mut self) -> Result<Vec<Span>> {
        let all = Vec::from_iter((0..self.names.len() as u32).map(|partition| (partition, 0)));
        Ok(self.read(&all, 0)?.into_iter().map(|block| block.span).collect())
    }

    /// The count of at most `most` entries from `floor` up to `before`, and the first one's id.
    pub(super) fn back(
        &self,
        partition: u32,
        before: Cursor,
        floor: Cursor,
        most: u64,
    ) -> Result<Option<(u64, Cursor)>> {
        let mut command = BACK.call(&[&self.names[partition as usize]]);
        command.arg(spell_id(before.saturating_sub(1))).arg(spell_id(floor)).arg(most);
        let (count, first): (u64, String) = self.topic.run(&command)?;
        Ok(parse_id(&first).filter(|_| count > 0).map(|first| (count, first)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A stream of ids from a clock, which takes entries, is trimmed, and sometimes starts again.
    #[test]
    fn a_restart_is_told_from_appends_and_trims() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let (mut clock, mut ids) = (0, Vec::<Cursor>::new());
            let mut grow = |ids: &mut Vec<Cursor>, count| {
                ids.extend((0..count).map(|_| (clock += 2, clock).1));
            };
            let span = |ids: &[Cursor], trimmed: usize| {
                let cursor = ids.last().map_or(0, |&id| after(id));
                let end = Position { cursor, offset: ids.len() as u64 };
                let cursor = ids.get(trimmed).copied().unwrap_or(end.cursor);
                Span { first: Position { cursor, offset: trimmed as u64 }, end }
            };
            grow(&mut ids, rng.usize(1..20));
            let (known, restarts) = (span(&ids, 0).end, rng.bool());
            ids.retain(|_| !restarts);
            grow(&mut ids, rng.usize(..40));
            // A new stream that is trimmed past the old one's length looks like the old one, trimmed.
            let most = if restarts { ids.len().min(known.offset as usize - 1) } else { ids.len() };
            assert_eq!(has_restarted(known, &span(&ids, rng.usize(..=most))), restarts);
        }
    }
}
