//! A set of living members, by the server's clock: a topic's producers, or a group's consumers.

use std::time::Duration;

use redis::Cmd;

use super::{Redis, Server, script};
use crate::backend::Leases;
use crate::error::Result;

pub(super) struct Members {
    server: Server,
    key: String,
}

impl Members {
    pub(super) fn new(topic: &Redis, key: String) -> Self {
        Self { server: Server::new(topic), key }
    }
}

/// Its answer is the living members, in order.
pub(super) fn heartbeat(key: &str, member: &str, lease_ms: u64) -> Cmd {
    let mut command = script(include_str!("members.lua"), &[key]);
    command.arg(member).arg(lease_ms);
    command
}

impl Leases for Members {
    fn hold(&mut self, holder: &str, term: Duration) -> Result<()> {
        self.server.run(&heartbeat(&self.key, holder, term.as_millis() as u64))
    }

    fn living(&mut self) -> Result<Vec<String>> {
        self.server.run(&heartbeat(&self.key, "", 0))
    }
}
