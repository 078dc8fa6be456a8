//! Writing, reading, watching and migrating topics.

mod produce;

mod access;
mod claims;
mod consume;
pub mod dead_letters;
pub mod migrate;
pub(crate) mod resume;
pub(crate) mod rows;
mod watch;

pub use produce::{
    ProduceJob, ProduceOptions, Produced, SendOptions, Written, open_producer, produce,
};

pub use access::{SideSettings, TopicOptions};
pub use consume::{ConsumeOptions, Consumed, Destination, Subscription, consume};
pub use watch::{Monitor, MonitorOptions, Reading, watch};
