//! Keying records, and learning and comparing plans.
