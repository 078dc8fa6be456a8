//! A set of living members, by the server's clock: a topic's producers, or a group's consumers.

use std::time::Duration;

use redis::Cmd;

use super::Redis;
use super::server::{Script, script};
use crate::backend::Leases;
use crate::error::Result;

static MEMBERS: Script = script!("members.lua");

pub(super) struct Members {
    pub(super) topic: Redis,
    pub(super) key: String,
}

/// Its answer is the living members, in order.
pub(super) fn heartbeat(key: &str, member: &str, lease_ms: u64) -> Cmd {
    let mut command = MEMBERS.call(&[key]);
    command.arg(member).arg(lease_ms);
    command
}

impl Leases for Members {
    fn hold(&mut self, holder: &str, term: Duration) -> Result<()> {
        self.topic.run(&heartbeat(&self.key, holder, term.as_millis() as u64))
    }

    fn living(&mut self) -> Result<Vec<String>> {
        self.topic.run(&heartbeat(&self.key, "", 0))
    }
}
