//! What one measurement of a topic finds.

use serde::Serialize;

use crate::Phase;

/// A topic at one moment.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct View {
    /// The topic that the figures are of. It is the new one once a migration has led there.
    pub topic: String,
    /// The group that the lag is of.
    pub group: Option<String>,
    /// The phase of the latest migration from the topic that was named.
    pub migration: Phase,
    /// Where that leads.
    pub migrating_to: Option<String>,
    /// Messages a second, over the last ten seconds or so of watching.
    pub rate: f64,
    /// The messages that the group has not committed.
    pub lag: Option<u64>,
    /// The part of that which is not in these partitions, but in a topic that has migrated here.
    pub old_topic_lag: u64,
    /// The events in the window, which the loads and hot cells are of.
    pub events: u64,
    /// The halo copies in the window. They are messages, so they count in rates and lags, but they are no events.
    pub halo_copies: u64,
    /// The fullest partition over the mean, if there is any event.
    pub imbalance: Option<f64>,
    /// What placing as many events at random would give.
    pub chance_imbalance: Option<f64>,
    /// Whether any partition is hot.
    pub skewed: bool,
    /// Each partition, in order.
    pub partitions: Vec<PartitionView>,
    /// The keys with the most events, the hottest first.
    pub hottest: Vec<BusyCell>,
    /// Events of which some chunks have come, and some have not.
    pub unfinished_chunk_groups: u64,
    /// The dead letters that are not dismissed.
    pub dead_letters: u64,
    /// What needs attention.
    pub warnings: Vec<Warning>,
}

/// One partition at one moment.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PartitionView {
    /// Its number.
    pub partition: u32,
    /// Messages a second.
    pub rate: f64,
    /// Its events in the window.
    pub events: u64,
    /// Whether it has more of them than the limit and chance explain.
    pub hot: bool,
    /// The messages that the group has not committed.
    pub lag: Option<u64>,
    /// How the group is doing on it.
    pub state: PartitionState,
}

/// How a partition is being read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PartitionState {
    /// Nothing is coming, and nothing is waiting.
    Quiet,
    /// Messages are coming or waiting, but no more than ten seconds' worth.
    Flowing,
    /// More are waiting.
    Behind,
    /// Messages have long been waiting, and the group has committed none.
    Stalled,
}

/// One busy key.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct BusyCell {
    /// The key.
    pub key: String,
    /// Its partition.
    pub partition: u32,
    /// Its share of the window's events. It is low by at most 0.001.
    pub share: f64,
    /// That share of the topic's rate, less its halo copies.
    pub rate: f64,
    /// The longitude of its middle, if the key is a cell.
    pub lon: Option<f64>,
    /// The latitude of its middle.
    pub lat: Option<f64>,
}

/// Something that needs attention.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Warning {
    /// What it is.
    pub kind: WarningKind,
    /// Where.
    pub partitions: Vec<u32>,
    /// The cause and the remedy, in sentences.
    pub message: String,
}

/// What a [`Warning`] is of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WarningKind {
    /// A partition is hot, mostly from a few cells.
    HotCell,
    /// A partition is hot, from many cells.
    Skew,
    /// The group is behind on partitions that are not hot.
    SlowConsumer,
    /// The group commits nothing where messages wait.
    Stalled,
    /// The group has no committed offset in the topic.
    UnknownGroup,
}
