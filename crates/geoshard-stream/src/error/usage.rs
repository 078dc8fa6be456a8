//! Addresses and options that are wrong.

use std::path::PathBuf;

use geoshard_core::{BorderError, GridError};

const KINDS: &str = "give a directory, kafka://host:port/name or redis://host:port/name";

/// Why an address names no topic. None repeats the address, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NotATopic {
    #[error("{address:?} is not a topic: {KINDS}")]
    NoAddress { address: String },
    #[error("{scheme}:// is not a kind of topic: {KINDS}")]
    UnknownScheme { scheme: String },
    #[error("this build lacks {scheme}:// topics")]
    NotBuilt { scheme: String },
    #[error("a broker's address has two slashes after its colon: {KINDS}")]
    OneSlash,
    /// `rule` is the one that it breaks.
    #[error("{rule}")]
    Malformed { rule: &'static str },
    #[error("there is no topic at {topic}")]
    Missing { topic: String },
    #[error("{topic} has been deleted")]
    Deleted { topic: String },
    #[error("{topic} has lost its plan, but not its events: produce to it once with that plan")]
    PlanLost { topic: String },
    #[error("{topic} has partitions 0 to {}, not {wanted}", partitions - 1)]
    NoPartition { topic: String, partitions: u32, wanted: u32 },
    #[error("{} is a file, and a topic is a directory", path.display())]
    File { path: PathBuf },
    #[error("{} is not a topic, and is not empty: a topic has plan.json and partition-0000.jsonl", path.display())]
    OtherFiles { path: PathBuf },
    #[error("{topic} is another program's stream, and a topic of that name would hide it")]
    PlainStream { topic: String },
}

/// An option that is wrong or missing, whatever the data.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WrongOption {
    #[error(
        "`bbox=` can place none of the messages, so nothing was committed. {message}: {source}"
    )]
    NothingPlaced { message: String, source: geoshard_core::Rejection },
    #[error("a broker's timeout is above 0 and at most a day")]
    Timeout,
    #[error("a message needs at least {least} bytes, not {given}")]
    MessageSize { least: usize, given: usize },
    #[error("`cover=`: {0}")]
    Cover(#[source] GridError),
    #[error("`halo=`: {0}")]
    Halo(#[source] BorderError),
    #[error("{topic} has a halo, which its new topic must keep, but {source}")]
    HaloLost { topic: String, source: BorderError },
    #[error(
        "the imbalance is the fullest partition over the mean, so its limit is 1 or more, such as 1.1, and not {given}"
    )]
    Imbalance { given: f64 },
    #[error("a group's name has 1 to {longest} bytes, and no control character")]
    GroupName { longest: usize },
    #[error("a group shares out the partitions itself, so none can be chosen")]
    GroupWithPartitions,
    #[error(
        "a group reads on from its committed offsets, so it cannot take only the newest messages"
    )]
    GroupWithLast,
    #[error(
        "this directory has no times for its messages, as one that 0.1.0 wrote, so `since=` cannot find them: `last=` takes a number of the newest"
    )]
    SinceWithoutTimes,
    #[error(
        "a checkpoint covers whole events of all partitions, so `resume_from=` goes with none of `group=`, `partitions=`, `last=`, `parts=` and `with_halo=`"
    )]
    PartialCheckpoint,
    #[error("there is no claim store")]
    NoClaimStore,
    #[error("{message}: {}", crate::claims::NO_STORE)]
    ClaimWithoutStore { message: String },
    /// It has only librdkafka's reason, since that library's error ends with the value, which may be a password.
    #[error("a Kafka setting is wrong: {reason}")]
    KafkaSetting { reason: String },
    #[error("the Kafka setting {name} must stay {value}, since order and delivery rest on it")]
    FixedSetting { name: String, value: &'static str },
    #[error("geoshard uses no Kafka transactions: leave out transactional.id")]
    Transactions,
    #[error(
        "a migration stays on one broker, so {topic} and {other} must differ only in their names"
    )]
    OtherBroker { topic: String, other: String },
    #[error("{topic} cannot migrate to itself: name a new topic")]
    SameTopic { topic: String },
    #[error("the path {} is not UTF-8", path.display())]
    PathNotUtf8 { path: PathBuf },
    #[error("{message} was sent by this very run: the input and the target are the same topic")]
    RelayLoop { message: String },
    #[error("an envelope is too large for this topic: make it with the producer's keyer")]
    ForeignEnvelope,
}
