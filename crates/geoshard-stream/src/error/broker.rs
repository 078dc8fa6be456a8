//! What a broker refuses, fails to do in time, or holds in a form that cannot be read.

use std::time::Duration;

use geoshard_core::PlanId;

use super::Cause;

/// The broker did not do its part in time.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Unavailable {
    /// `source` is the latest reason that a connection failed.
    #[error("{topic} did not answer within {} s{}", waited.as_secs_f64(), source.as_ref().map_or(String::new(), |cause| format!(": {cause}")))]
    NoAnswer { topic: String, waited: Duration, source: Option<Cause> },
    #[error("{topic} cannot be logged in to: {source}")]
    NoToken { topic: String, source: Cause },
    #[error("{topic} stayed full for {} s: {source}", waited.as_secs_f64())]
    Full { topic: String, waited: Duration, source: Cause },
    #[error("{topic}: its server did not write its log within {} s", waited.as_secs_f64())]
    NotLogged { topic: String, waited: Duration },
    #[error("{topic}: its replicas did not confirm the events within {} s", waited.as_secs_f64())]
    NotReplicated { topic: String, waited: Duration },
}

/// The broker said no, or a guard did.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    #[error("{topic}: {source}")]
    Request { topic: String, source: Cause },
    #[error("cannot connect to {topic}: {source}{advice}")]
    Connection { topic: String, source: Cause, advice: &'static str },
    #[error("{topic} does not exist, and this user lacks the right Create on it")]
    Create { topic: String },
    #[error(
        "{topic} is compacted, so it would keep only the last event of each cell: set its cleanup.policy to delete"
    )]
    Compacted { topic: String },
    #[error("{topic} is migrating, and its journal cannot be read: {source}")]
    Journal { topic: String, source: Cause },
    /// [`BrokerOptions::accept_risk`](crate::BrokerOptions::accept_risk) overrides it.
    #[error("{topic} {hazard}. `accept_risk=` goes ahead all the same")]
    Guard {
        topic: String,
        #[source]
        hazard: Hazard,
    },
}

/// Why a broker cannot be trusted with a topic. It displays as what follows the topic's name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Hazard {
    #[error(
        "may be compacted or expire, which cannot be told, since this user lacks the right DescribeConfigs on it. Nor could a migration copy its settings, so that would keep events for ever"
    )]
    DescribeConfigsDenied,
    #[error(
        "holds messages but no plan, and it takes the right Read on it to tell which plan routed them ({source})"
    )]
    ReadDenied { source: Cause },
    #[error(
        "will lose its messages, and could not be repaired ({source}): set {settings} on it, or grant this user the right AlterConfigs"
    )]
    Expires { settings: String, source: Cause },
    #[error(
        "has a replication factor of {replicas}, and its topic of {wanted}, so a lost broker could take it: raise it"
    )]
    FewerReplicas { replicas: usize, wanted: usize },
    #[error(
        "was not created, since it cannot be told whether its server keeps its data: this user lacks the right to run INFO (+info)"
    )]
    InfoDenied,
    #[error(
        "was not created, since {} has maxmemory-policy {policy}, and would evict whole streams: set it to noeviction",
        server(node)
    )]
    Eviction { node: Option<String>, policy: String },
    #[error(
        "was not created, since {} has neither a log nor a replica, so a restart would lose events: set appendonly yes",
        server(node)
    )]
    NoPersistence { node: Option<String> },
}

/// What is stored cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Unreadable {
    #[error("{what} is damaged: {source}")]
    Damaged { what: String, source: Cause },
    #[error("{what}: {source}")]
    Plan { what: String, source: geoshard_core::PlanError },
    #[error(
        "{what} has format version {version}, which this release cannot read: upgrade geoshard"
    )]
    LaterVersion { what: String, version: String },
    #[error("the {what} of {topic} cannot be read back")]
    NotReadBack { topic: String, what: &'static str },
    #[error(
        "{topic} holds records of plan {routed_by}, but its plan.json is plan {stored}: put the first one back"
    )]
    PlanReplaced { topic: String, routed_by: String, stored: PlanId },
}

fn server(node: &Option<String>) -> &str {
    node.as_deref().unwrap_or("its server")
}
