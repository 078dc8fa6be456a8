//! A consumer group. Living members share out the partitions by rank, and each holds its own by a lease.
//!
//! A place is the Redis group's last delivered id, so `XINFO GROUPS` shows it. Everything after it
//! is pending, and a new owner starts there.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use redis::Cmd;

use super::entry::{after, parse_id, spell_id};
use super::{Redis, Server, script};
use crate::backend::{Place, Position, places_from_json, places_to_json, random_id};
use crate::error::Result;

const LEASE_MS: u64 = 10_000;
const RENEW_EVERY: Duration = Duration::from_millis(500);

pub(super) struct Group {
    server: Server,
    name: String,
    members_key: String,
    streams: Vec<String>,
    member: String,
    /// The token of each lease that is held.
    leases: BTreeMap<u32, String>,
    takings: u64,
    renewed: Option<Instant>,
}

/// A place, and whether its count of entries is known. It is not if another client set the place.
pub(super) type Found = (Option<Place>, bool);

#[derive(Default)]
pub(super) struct Changes {
    pub(super) gained: Vec<(u32, Found)>,
    /// They are another member's, or are due to be. [`Group::release`] gives them up.
    pub(super) lost: Vec<u32>,
}

impl Group {
    pub(super) fn new(topic: &Redis, name: &str, streams: Vec<String>) -> Result<Self> {
        Ok(Self {
            server: Server::new(topic),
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
        let living: Vec<String> = self.server.run(&self.heartbeat(LEASE_MS))?;
        let rank = living.iter().position(|member| *member == self.member);
        let mut changes = Changes::default();
        for partition in 0..self.streams.len() as u32 {
            let is_due = rank == Some(partition as usize % living.len().max(1));
            if let Some(token) = self.leases.get(&partition) {
                let renewed: Option<Vec<String>> =
                    self.server.run(&self.lease("renew", partition, token))?;
                changes.lost.extend((renewed.is_none() || !is_due).then_some(partition));
            } else if is_due {
                self.takings += 1;
                let token = format!("{}-{}", self.member, self.takings);
                if let Some(stored) = self
                    .server
                    .run::<Option<Vec<String>>>(&self.lease("take", partition, &token))?
                {
                    self.leases.insert(partition, token);
                    changes.gained.push((partition, self.place_of(&stored)?));
                }
            }
        }
        self.renewed = Some(Instant::now());
        Ok(Some(changes))
    }

    pub(super) fn release(&mut self, partition: u32) -> Result<()> {
        let token = self.leases.remove(&partition);
        token.map_or(Ok(()), |token| self.server.run(&self.lease("release", partition, &token)))
    }

    pub(super) fn look(&mut self, partition: u32) -> Result<Found> {
        let stored: Vec<String> = self.server.run(&self.lease("look", partition, ""))?;
        self.place_of(&stored)
    }

    pub(super) fn commit(&mut self, partition: u32, place: &Place) -> Result<bool> {
        let Some(token) = self.leases.get(&partition) else { return Ok(false) };
        let (mut command, resume) = (self.lease("commit", partition, token), place.resume());
        command
            .arg(spell_id(resume.cursor.saturating_sub(1)))
            .arg(resume.offset)
            .arg(places_to_json(place));
        Ok(self.server.run::<Option<Vec<String>>>(&command)?.is_some())
    }

    fn place_of(&self, stored: &[String]) -> Result<Found> {
        let [last, count, ours, pending] = stored else { return Ok((None, true)) };
        let whose = format!("group {}", self.name);
        let ours = (!ours.is_empty())
            .then(|| places_from_json::<Place>(ours.as_bytes(), &whose))
            .transpose()?;
        let cursor = after(parse_id(last).unwrap_or(0));
        Ok(match (parse_id(pending).filter(|&first| first < cursor), ours) {
            (Some(cursor), _) => (Some(Position { cursor, offset: 0 }.into()), false),
            (_, Some(ours)) if ours.resume().cursor.max(1) == cursor.max(1) => (Some(ours), true),
            // Someone has moved the group with XGROUP SETID.
            _ => (Some(Position { cursor, offset: count.parse().unwrap_or(0) }.into()), false),
        })
    }

    fn heartbeat(&self, lease_ms: u64) -> Cmd {
        super::leases::heartbeat(&self.members_key, &self.member, lease_ms)
    }

    fn lease(&self, action: &str, partition: u32, token: &str) -> Cmd {
        let stream = &self.streams[partition as usize];
        // The braces put it in the stream's hash slot.
        let state = format!("{{{stream}}}:group:{}", self.name);
        let mut command = script(include_str!("lease.lua"), &[stream, &state]);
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
        for command in Vec::from_iter(releases.chain([self.heartbeat(0)])) {
            self.server.run_if_connected(&command);
        }
    }
}
