//! The real binary, as users run it.

mod chunks;
mod contract;
mod corpus;
mod formats;
mod key;
mod lake;
mod normalize;
mod plan;
mod support;
mod topic;
