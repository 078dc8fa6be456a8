//! Asking the broker where partitions start and end, and reading and committing a group's offsets.

use std::time::Duration;

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use super::admin::shape_in;
use super::source::KafkaSource;
use crate::TopicError;
use crate::backend::{
    CommittedOffset, Position, Recent, Span, commits_from_json, commits_to_json, now_ms,
};
use crate::error::Result;

/// The broker's default for `offset.metadata.max.bytes`.
const METADATA_BYTES: usize = 4096;

pub(super) fn at(offset: u64) -> Position {
    Position { cursor: offset.into(), offset }
}

pub(super) fn number(offset: Offset) -> Option<u64> {
    offset.to_raw().and_then(|raw| raw.try_into().ok())
}

impl KafkaSource {
    pub(super) fn list(
        &self,
        entries: impl IntoIterator<Item = (u32, Offset)>,
    ) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for (partition, offset) in entries {
            list.add_partition(&self.topic.name, partition as i32).set_offset(offset)?;
        }
        Ok(list)
    }

    /// The first offset of each partition, or the one after its last, or the first from a time on.
    pub(super) fn bounds(&self, partitions: &[u32], which: Offset) -> Result<Vec<u64>> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let mut is_retry = false;
        self.ask(|wait| {
            let mut count = u32::MAX;
            if std::mem::replace(&mut is_retry, true) {
                // The leader may have changed, or the topic been made anew with fewer partitions.
                let metadata = self.consumer.fetch_metadata(Some(&self.topic.name), wait)?;
                count = shape_in(&metadata)?.map_or(count, |shape| shape.partitions);
            }
            let existing = partitions.iter().filter(|&&partition| partition < count);
            let asked = self.list(existing.map(|&partition| (partition, which)))?;
            if asked.count() == 0 {
                return Ok(vec![0; partitions.len()]);
            }
            let found = self.consumer.offsets_for_times(asked, wait)?;
            let not_yet = KafkaError::MetadataFetch(RDKafkaErrorCode::LeaderNotAvailable);
            let mut found = found.elements().into_iter();
            let offset = |partition| match (partition < count).then(|| found.next()).flatten() {
                None => Ok(0),
                Some(one) => one.error().and(match (which, one.offset()) {
                    (Offset::Offset(_), Offset::End) => Ok(u64::MAX),
                    (_, offset) => number(offset).ok_or(not_yet.clone()),
                }),
            };
            partitions.iter().copied().map(offset).collect()
        })
    }

    pub(super) fn spans_of(&self, partitions: &[u32]) -> Result<Vec<Span>> {
        let (firsts, ends) =
            (self.bounds(partitions, Offset::Beginning)?, self.bounds(partitions, Offset::End)?);
        let span = |(first, end)| Span { first: at(first), end: at(end) };
        Ok(firsts.into_iter().zip(ends).map(span).collect())
    }

    /// Says whether the group took them.
    pub(super) fn store(&self, commits: &[(u32, CommittedOffset)]) -> Result<bool> {
        use RDKafkaErrorCode::*;
        let stored = self.ask(|_| {
            let mut list = TopicPartitionList::new();
            for (partition, commit) in commits {
                let mut element = list.add_partition(&self.topic.name, *partition as i32);
                element.set_offset(Offset::Offset(commit.resume().offset as i64))?;
                // Without it, the next owner only delivers more again.
                let metadata =
                    Some(commits_to_json(commit)).filter(|text| text.len() <= METADATA_BYTES);
                metadata
                    .filter(|_| commit.is_shown || !commit.held.is_empty())
                    .inspect(|text| element.set_metadata(text));
            }
            match self.consumer.commit(&list, CommitMode::Sync) {
                // The last two mean a deleted topic, which must not get these offsets when it is back.
                Err(KafkaError::ConsumerCommit(
                    RebalanceInProgress
                    | IllegalGeneration
                    | UnknownMemberId
                    | AssignmentLost
                    | UnknownTopicOrPartition
                    | UnknownTopicId,
                )) => Ok(false),
                other => other.map(|()| true),
            }
        });
        // A commit waits behind a rebalance, which another member can drag out on a sound broker.
        let wait = Duration::from_secs(2);
        let answers = || self.consumer.fetch_watermarks(&self.topic.name, 0, wait).is_ok();
        match stored {
            Err(TopicError::Unavailable(_)) if answers() => Ok(false),
            other => other,
        }
    }

    pub(super) fn committed(&self, partitions: &[u32]) -> Result<Vec<Option<CommittedOffset>>> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let found = self.ask(|wait| {
            let asked =
                self.list(partitions.iter().map(|&partition| (partition, Offset::Invalid)))?;
            let found = self.consumer.committed_offsets(asked, wait)?;
            found.elements().iter().try_for_each(|one| one.error())?;
            Ok(found)
        })?;
        let commit = |offset: u64, metadata: &str| {
            let ours = metadata
                .starts_with("{\"v\":")
                .then(|| commits_from_json(metadata.as_bytes(), "the group"));
            let ours =
                ours.transpose()?.filter(|commit: &CommittedOffset| commit.resume() == at(offset));
            Ok(ours.unwrap_or(at(offset).into()))
        };
        let elements = found.elements();
        elements
            .iter()
            .map(|one| {
                number(one.offset()).map(|offset| commit(offset, one.metadata())).transpose()
            })
            .collect()
    }

    /// The first message of each span that is from `time_ms` or later.
    pub(super) fn starts_at(&self, spans: &[Span], time_ms: u64) -> Result<Vec<Position>> {
        let found =
            self.bounds(&Vec::from_iter(0..spans.len() as u32), Offset::Offset(time_ms as i64))?;
        Ok(found
            .into_iter()
            .zip(spans)
            .map(|(offset, span)| at(offset.min(span.end.offset)))
            .collect())
    }

    /// Searches for the latest time that has `count` messages after it.
    pub(super) fn newest(&self, spans: &[Span], count: u64) -> Result<Recent> {
        let mut starts = Vec::from_iter(spans.iter().map(|span| span.first));
        let (mut since, mut too_late) = (0, now_ms() + 1);
        while too_late - since > 1 {
            let time = since.midpoint(too_late);
            let found = self.starts_at(spans, time)?;
            let after = found.iter().zip(spans).map(|(start, span)| span.end.offset - start.offset);
            match after.sum::<u64>() >= count {
                true => (since, starts) = (time, found),
                false => too_late = time,
            }
        }
        // Other producers may give any number of messages one time.
        for (start, span) in starts.iter_mut().zip(spans) {
            *start = at(start.offset.max(span.end.offset.saturating_sub(count)));
        }
        Ok(Recent { starts, since: since.into() })
    }
}
