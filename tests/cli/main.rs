//! The real binary, as users run it.

mod chunks;
mod contract;
mod corpus;
mod key;
mod lake;
mod plan;
mod support;
mod topic;
