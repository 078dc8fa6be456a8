//! Writing, reading, watching and migrating topics.

mod access;
mod claims;
mod consume;
pub mod dead_letters;
pub mod migrate;
mod watch;

pub use access::TopicOptions;
pub use consume::{ConsumeOptions, Consumed, Destination, Subscription, consume};
pub use watch::{Monitor, MonitorOptions, Reading, watch};
