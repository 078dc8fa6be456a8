//! Whether a server can keep a topic.

use std::collections::BTreeMap;

use redis::{FromRedisValue, InfoDict, Value};

use super::Redis;
use crate::TopicError;
use crate::backend::ACCEPT_RISK;
use crate::error::Result;

impl Redis {
    /// The guard of a new topic. In a cluster every primary must pass, since slots move.
    pub(super) fn check_durable(&self) -> Result<()> {
        let refuse = |why: String| Err(TopicError::Refused(format!("{why}. {ACCEPT_RISK}")));
        let mut ask = redis::cmd("INFO");
        ask.arg(&["memory", "persistence", "replication"]);
        let answer = self.retry(|connection| match connection.run::<Value>(&ask) {
            // A managed service may have taken the command away altogether.
            Err(error) if matches!(error.code(), Some("NOPERM" | "ERR")) => Ok(Value::Nil),
            other => other,
        })?;
        let nodes = match &answer {
            Value::Nil => None,
            Value::Map(_) | Value::Array(_) => BTreeMap::from_redis_value_ref(&answer).ok(),
            one => {
                InfoDict::from_redis_value_ref(one).ok().map(|one| [(String::new(), one)].into())
            }
        };
        let Some(nodes) = nodes else {
            return refuse(format!(
                "cannot tell whether the server of {self} keeps its data, since this user lacks the right to run INFO (+info)"
            ));
        };
        for (node, info) in nodes {
            if let Some(fault) = fault(&info) {
                let server = if node.is_empty() { "its server" } else { &node };
                return refuse(format!("{self} was not created, since {server} {fault}"));
            }
        }
        Ok(())
    }
}

fn fault(info: &InfoDict) -> Option<String> {
    let is_set = |name| info.get::<u64>(name).is_some_and(|value| value > 0);
    let policy: String = info.get("maxmemory_policy").unwrap_or_default();
    if policy.starts_with("allkeys-") {
        Some(format!(
            "has maxmemory-policy {policy}, and would evict whole streams: set it to noeviction"
        ))
    } else if !is_set("aof_enabled") && !is_set("connected_slaves") && !is_set("master_port") {
        Some(
            "has neither a log nor a replica, so a restart would lose events: set appendonly yes"
                .into(),
        )
    } else {
        None
    }
}
