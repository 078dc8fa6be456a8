//! A consumer group. Living members share out the partitions by rank, and each holds its own by a lease.
//!
//! A committed offset is the Redis group's last delivered id, so `XINFO GROUPS` shows it. Everything after it
//! is pending, and a new owner starts there.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use redis::Cmd;

use super::Redis;
use super::entry::{after, parse_id, spell_id};
use super::server::{Script, script};
use crate::backend::{CommittedOffset, Position, commits_from_json, commits_to_json, random_id};
use crate::error::Result;

static LEASE: Script = script!("lease.lua");

const LEASE_MS: u64 = 10_000;
const RENEW_EVERY: Duration = Duration::from_millis(500);

pub(super) struct Group {
    topic: Redis,
    pub(super) name: String,
    members_key: String,
    streams: Vec<String>,
    member: String,
    /// The token of each lease that is held.
    leases: BTreeMap<u32, String>,
    takings: u64,
    renewed: Option<Instant>,
}

/// What the group has stored for one partition.
pub(super) struct Committed {
    pub(super) commit: Option<CommittedOffset>,
    /// Whether the committed offset has its count of entries. It has not if another client set it.
    pub(super) is_counted: bool,
    /// How far the stream is known to have reached. This outlives the stream, and the group with it.
    pub(super) reached: Option<Position>,
}

impl Committed {
    pub(super) fn none() -> Self {
        Self { commit: None, is_counted: true, reached: None }
    }
}

#[derive(Default)]
pub(super) struct Changes {
    pub(super) gained: Vec<(u32, Committed)>,
    /// They are another member's, or are due to be. [`Group::release`] gives them up.
    pub(super) lost: Vec<u32>,
}

impl Group {
    pub(super) fn new(topic: &Redis, name: &str, streams: Vec<String>) -> Result<Self> {
        Ok(Self {
            topic: topic.clone(),
            name: name.to_owned(),
            members_key: topic.key(format!("members:{name}")),
            streams,
            member: format!("{:016x}", random_id()?),
            leases: BTreeMap::new(),
            takings: 0,
            renewed: None,
        })
    }

    /// Renews the leases if that is due. A consumer that was held up learns here, before it delivers
    /// anything more, that it has been fenced off.
    pub(super) fn renew(&mut self) -> Result<Option<Changes>> {
        if self.renewed.is_some_and(|at| at.elapsed() < RENEW_EVERY) {
            return Ok(None);
        }
        let renewals = self.leases.iter().map(|(&n, token)| self.lease("renew", n, token));
        let calls = renewals.chain([self.heartbeat(LEASE_MS)]);
        let mut answers = self.run(calls)?;
        let living = answers.pop().flatten().unwrap_or_default();
        let rank = living.iter().position(|member| *member == self.member);
        let is_due = |partition: u32| rank == Some(partition as usize % living.len().max(1));
        let mut changes = Changes::default();
        for (&partition, renewed) in self.leases.keys().zip(answers) {
            changes.lost.extend((renewed.is_none() || !is_due(partition)).then_some(partition));
        }
        self.takings += 1;
        let token = format!("{}-{}", self.member, self.takings);
        let is_wanted =
            |partition: &u32| is_due(*partition) && !self.leases.contains_key(partition);
        let wanted = Vec::from_iter((0..self.streams.len() as u32).filter(is_wanted));
        let taken =
            self.run(wanted.iter().map(|&partition| self.lease("take", partition, &token)))?;
        for (partition, stored) in wanted.into_iter().zip(taken) {
            if let Some(stored) = stored {
                self.leases.insert(partition, token.clone());
                changes.gained.push((partition, self.parse(&stored)?));
            }
        }
        self.renewed = Some(Instant::now());
        Ok(Some(changes))
    }

    pub(super) fn release(&mut self, partitions: &[u32]) -> Result<()> {
        let held = partitions.iter().filter_map(|partition| self.leases.remove_entry(partition));
        let held = Vec::from_iter(held);
        self.run(held.iter().map(|(partition, token)| self.lease("release", *partition, token)))
            .map(drop)
    }

    pub(super) fn committed(&self) -> Result<Vec<Committed>> {
        let looks =
            (0..self.streams.len() as u32).map(|partition| self.lease("look", partition, ""));
        self.run(looks)?.into_iter().map(|stored| self.parse(&stored.unwrap_or_default())).collect()
    }

    /// Says whether all were stored.
    pub(super) fn commit(&self, commits: &[(u32, CommittedOffset)]) -> Result<bool> {
        let answers = self.run(commits.iter().filter_map(|(partition, commit)| {
            let mut call = self.lease("commit", *partition, self.leases.get(partition)?);
            let resume = commit.resume();
            call.arg(spell_id(resume.cursor.saturating_sub(1))).arg(resume.offset);
            call.arg(commits_to_json(commit));
            Some(call)
        }))?;
        Ok(answers.iter().flatten().count() == commits.len())
    }

    /// An answer is `None` where another member holds the lease.
    fn run(&self, calls: impl Iterator<Item = Cmd>) -> Result<Vec<Option<Vec<String>>>> {
        self.topic.run_calls(&LEASE, calls)
    }

    fn parse(&self, stored: &[String]) -> Result<Committed> {
        let parse_ours = |ours: &String| {
            let whose = format!("group {}", self.name);
            (!ours.is_empty())
                .then(|| commits_from_json::<CommittedOffset>(ours.as_bytes(), &whose))
                .transpose()
        };
        let [last, count, ours, pending] = stored else {
            let ours = stored.first().map_or(Ok(None), parse_ours)?;
            return Ok(Committed { reached: ours.map(|ours| ours.next), ..Committed::none() });
        };
        let cursor = after(parse_id(last).unwrap_or(0));
        let uncounted =
            |at: Position| Committed { commit: Some(at.into()), is_counted: false, reached: None };
        Ok(match (parse_id(pending).filter(|&first| first < cursor), parse_ours(ours)?) {
            (Some(cursor), _) => uncounted(Position::uncounted(cursor)),
            (_, Some(ours)) if ours.resume().cursor.max(1) == cursor.max(1) => {
                Committed { reached: Some(ours.next), commit: Some(ours), is_counted: true }
            }
            // Someone has moved the group with XGROUP SETID.
            _ => uncounted(Position { cursor, offset: count.parse().unwrap_or(0) }),
        })
    }

    fn heartbeat(&self, lease_ms: u64) -> Cmd {
        super::leases::heartbeat(&self.members_key, &self.member, lease_ms)
    }

    fn lease(&self, action: &str, partition: u32, token: &str) -> Cmd {
        let stream = &self.streams[partition as usize];
        // The braces put it in the stream's hash slot.
        let state = format!("{{{stream}}}:group:{}", self.name);
        let mut command = LEASE.call(&[stream, &state]);
        command.arg(action).arg(&self.name).arg(token).arg(LEASE_MS);
        command
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if self.renewed.is_none() && self.leases.is_empty() {
            return;
        }
        let releases =
            self.leases.iter().map(|(&partition, token)| self.lease("release", partition, token));
        self.topic.run_if_connected(&Vec::from_iter(releases.chain([self.heartbeat(0)])));
    }
}
