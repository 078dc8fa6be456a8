//! Moving a live topic's traffic to another topic, with another plan.

mod journal;
mod operator;
mod protocol;
mod status;
mod strays;

pub(crate) use journal::Journal;
pub use operator::Migrator;
pub use protocol::Phase;
pub(crate) use protocol::{Copy, Entry, Gate, Mark, Migration, Verdict};
pub use status::{GroupStatus, MigrationStatus, ProducerStatus};
pub use strays::{StraySource, Strays};
