//! Keying records, and learning and comparing plans.

pub mod columns;
