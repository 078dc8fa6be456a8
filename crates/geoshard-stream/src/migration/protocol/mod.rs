//! The rules of a migration, with no I/O and no clock. `docs/migration.md` says why they are safe.

mod fencing;
mod gate;
mod history;
mod mark;
#[cfg(test)]
mod simulation;

pub(crate) use fencing::{Fencing, LostFence, Request};
pub(crate) use gate::{Gate, Verdict};
pub use history::Phase;
pub(crate) use history::{Entry, History, Migration};
pub(crate) use mark::{Copy, Mark};
