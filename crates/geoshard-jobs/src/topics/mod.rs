//! Writing, reading, watching and migrating topics.

mod access;
mod claims;

pub use access::TopicOptions;
