//! The rules of a migration, with no I/O and no clock. `docs/migration.md` says why they are safe.

mod delivery;
mod fencing;
mod history;
mod mark;
#[cfg(test)]
mod simulation;

pub(crate) use delivery::{DeliveryRule, Verdict};
pub(crate) use fencing::{Fencing, LostFence, Request};
pub use history::Phase;
pub(crate) use history::{Entry, History, Migration};
pub(crate) use mark::{Copy, Mark};
