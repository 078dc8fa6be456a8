//! The real binary, as users run it.

mod chunks;
mod compare;
mod contract;
mod corpus;
mod crs;
mod formats;
mod iceberg;
mod inputs;
mod key;
mod lake;
mod messages;
mod misreads;
mod normalize;
mod plan;
mod records;
mod schemas;
mod services;
mod strategies;
mod support;
mod territory;
mod topic;
