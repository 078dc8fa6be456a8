//! Moving a live topic's traffic to another topic, with another plan.

mod journal;
mod operator;
mod protocol;
mod status;
mod strays;

pub(crate) use journal::{Journal, LONGEST_CHAIN};
pub use operator::Migrator;
pub use protocol::Phase;
pub(crate) use protocol::{
    Copy, DeliveryRule, Entry, Fencing, History, LostFence, Mark, Migration, Request, Verdict,
};
pub(crate) use status::has_crossed;
pub use status::{GroupStatus, MigrationStatus, ProducerStatus};
pub use strays::{StraySource, Strays};
pub(crate) use strays::{only_in_new, unread_alone};
