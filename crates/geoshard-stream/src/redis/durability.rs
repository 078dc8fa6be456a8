//! Whether a server can keep a topic.

use std::collections::BTreeMap;

use redis::{FromRedisValue, InfoDict, Value};

use super::Redis;
use crate::error::{Hazard, Refusal, Result};

impl Redis {
    /// The guard of a new topic. In a cluster every primary must pass, since slots move.
    pub(super) fn check_durable(&self) -> Result<()> {
        let refuse = |hazard| Err(Refusal::Guard { topic: self.to_string(), hazard }.into());
        let Some(servers) = self.servers()? else { return refuse(Hazard::InfoDenied) };
        servers.into_iter().find_map(|(node, info)| hazard(node, &info)).map_or(Ok(()), refuse)
    }

    /// For a topic that exists, which goes on working.
    pub(super) fn note_if_info_is_denied(&self) -> Result<Option<String>> {
        Ok(self.servers()?.is_none().then(|| format!(
            "this user may not run INFO, so an event in {self} is acknowledged before it is known to be in the log, or on a replica that is not answering: grant +info"
        )))
    }

    /// What each primary says of itself, by its address in a cluster. It is `None` if this user may not ask.
    fn servers(&self) -> Result<Option<BTreeMap<String, InfoDict>>> {
        let mut ask = redis::cmd("INFO");
        ask.arg(&["memory", "persistence", "replication"]);
        let answer = self.retry(|connection| match connection.run::<Value>(&ask) {
            // A managed service may have taken the command away altogether.
            Err(error) if matches!(error.code(), Some("NOPERM" | "ERR")) => Ok(Value::Nil),
            other => other,
        })?;
        Ok(match &answer {
            Value::Nil => None,
            Value::Map(_) | Value::Array(_) => BTreeMap::from_redis_value_ref(&answer).ok(),
            one => {
                InfoDict::from_redis_value_ref(one).ok().map(|one| [(String::new(), one)].into())
            }
        })
    }
}

fn hazard(node: String, info: &InfoDict) -> Option<Hazard> {
    let is_set = |name| info.get::<u64>(name).is_some_and(|value| value > 0);
    let (policy, node) =
        (info.get::<String>("maxmemory_policy"), Some(node).filter(|node| !node.is_empty()));
    let has_copy = is_set("aof_enabled") || is_set("connected_slaves") || is_set("master_port");
    match policy.filter(|policy| policy.starts_with("allkeys-")) {
        Some(policy) => Some(Hazard::Eviction { node, policy }),
        None => (!has_copy).then_some(Hazard::NoPersistence { node }),
    }
}
