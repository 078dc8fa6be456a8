//! What a topic's stored state, or its other clients, rule out.

use std::fmt;

use geoshard_core::PlanId;

/// What the topic has stored rules this out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Conflict {
    #[error(
        "{topic} has plan {stored}, and the plan {wanted} conflicts with it: keys would move and lose their order"
    )]
    Plan { topic: String, stored: PlanId, wanted: PlanId },
    #[error(
        "{topic} has lost its plan, and its newest events were routed by plan {routed_by}, which conflicts with {wanted}: give that plan again, or write to a new topic"
    )]
    PlanLost { topic: String, routed_by: String, wanted: PlanId },
    #[error("{topic} no longer has plan {plan}: it was deleted while this producer ran")]
    PlanDeleted { topic: String, plan: PlanId },
    #[error("a record was routed by plan {routed_by}, but the topic has plan {stored}")]
    OtherRoute { routed_by: PlanId, stored: PlanId },
    #[error(
        "{topic} has {partitions} partitions, which conflicts with the {wanted} of the plan: a topic is never re-hashed in place. Give `partitions={partitions}`, or write to a new topic"
    )]
    Partitions { topic: String, partitions: u32, wanted: u32 },
    #[error(
        "{topic} has {partitions} partitions, which conflicts with the {wanted} of the plan: a topic is never re-hashed in place. Write to a new topic. If this one was made anew, delete {plan_topic}"
    )]
    FewerPartitions { topic: String, partitions: u32, wanted: u32, plan_topic: String },
    #[error(
        "{topic} has lost its journal, and may have migrated: write to the topic that it moved to. If it never did, give its plan again, and `accept_risk=`"
    )]
    JournalLost { topic: String },
    #[error(
        "{topic} makes its event ids from {}, which conflicts with {}: the same events would get other ids. Leave out `id_field=`, or write to a new topic. One that is made beforehand for a migration needs the `id_field=` of the old one",
        id_source(stored),
        id_source(wanted)
    )]
    IdFields { topic: String, stored: Vec<String>, wanted: Vec<String> },
    #[error(
        "{topic} has coverings at resolution {stored}, which conflicts with {wanted}: leave out `cover=`, or write to a new topic"
    )]
    Cover { topic: String, stored: u8, wanted: u8 },
    #[error(
        "{topic} has a halo of {stored} m, which conflicts with {wanted} m: leave out `halo=`, or create a new topic with it and migrate to that"
    )]
    Halo { topic: String, stored: f64, wanted: f64 },
    #[error(
        "{topic} was created with no halo, which conflicts with one of {wanted} m: its events have no copies. Create a new topic with `halo=`, and relay or migrate to that"
    )]
    NoHalo { topic: String, wanted: f64 },
    #[error(
        "{topic} has records of the format {stored}, which conflicts with {wanted}, and a topic has one format. Normalize these records first, or write to a new topic"
    )]
    Format { topic: String, stored: String, wanted: String },
    #[error("{}", Told(topic, conflict))]
    Migration { topic: String, conflict: MigrationConflict },
}

/// Why a step of a topic's migration cannot be taken.
#[derive(Debug)]
#[non_exhaustive]
pub enum MigrationConflict {
    /// The topic has no plan, so no geoshard producer would follow.
    NoPlan {
        to: String,
    },
    NotStarted,
    Aborted,
    /// Another is under way.
    UnderWay {
        to: String,
        plan: String,
    },
    Finished {
        to: String,
        plan: String,
    },
    /// It is too late to abort: this group has crossed, or with none, it has finished.
    TooLate {
        to: String,
        group: Option<String>,
    },
    /// The topic is itself the new topic of a migration that has not finished.
    StillArriving {
        from: String,
    },
    /// The topic was to be a migration's new one, and has itself been migrated.
    TargetMigrated,
    TargetNotEmpty,
    TargetClaimed,
    TargetGone,
    /// It leads through more topics than this, as a ring would.
    TooLong {
        limit: usize,
    },
}

/// Another client is in the way.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Busy {
    #[error("{topic} is locked by another producer, and takes one at a time")]
    Locked { topic: String },
    #[error("the migration of {topic} cannot finish yet:\n  {}", blockers.join("\n  "))]
    Finish { topic: String, blockers: Vec<String> },
    #[error("it is not safe to abort the migration of {topic}:\n  {}", blockers.join("\n  "))]
    Abort { topic: String, blockers: Vec<String> },
}

fn id_source(fields: &[String]) -> String {
    if fields.is_empty() { "the content".to_owned() } else { format!("{:?}", fields.join(",")) }
}

struct Told<'a>(&'a str, &'a MigrationConflict);

impl fmt::Display for Told<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use MigrationConflict::*;
        let Self(topic, conflict) = self;
        match conflict {
            NoPlan { to } => write!(
                f,
                "{topic} has no plan, so no geoshard producer writes to it: relay it to {to}, by producing from it with `group=NAME`"
            ),
            NotStarted => write!(f, "no migration of {topic} was started"),
            Aborted => write!(f, "the migration of {topic} was aborted"),
            UnderWay { to, plan } => write!(
                f,
                "{topic} is already migrating to {to}, with plan {plan}: finish or abort that first"
            ),
            Finished { to, plan } => {
                write!(f, "{topic} has already moved to {to}, with plan {plan}: name a new topic")
            }
            TooLate { to, group: Some(group) } => write!(
                f,
                "it is too late to abort: group {group:?} has crossed to {to}, and would miss events. \
                 To go back, finish, and migrate {to} to a third topic with the old plan"
            ),
            TooLate { to, .. } => {
                write!(f, "it is too late to abort: the migration of {topic} to {to} has finished")
            }
            StillArriving { from } => {
                write!(f, "{from} is still migrating to {topic}: finish that first")
            }
            TargetMigrated => write!(f, "{topic} has itself been migrated: migrate to a new topic"),
            TargetNotEmpty => write!(
                f,
                "{topic} already holds messages, which groups would take for new events: migrate to a new topic"
            ),
            TargetClaimed => {
                write!(f, "{topic} belongs to another topic's migration: migrate to a new topic")
            }
            TargetGone => write!(
                f,
                "a migration leads to {topic}, which has been deleted or has lost its plan"
            ),
            TooLong { limit } => write!(
                f,
                "the migrations through {topic} form a ring, or a chain of over {limit} topics"
            ),
        }
    }
}
