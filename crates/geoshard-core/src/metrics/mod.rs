//! The figures by which a plan is judged, whether on a sample or on a live topic.
//!
//! ```
//! use geoshard_core::metrics::{chance_imbalance, imbalance, is_hot};
//!
//! assert_eq!(imbalance(&[4000, 2000, 1000, 1000]), Some(2.0));
//! assert!(chance_imbalance(8000, 4) < 1.04);
//! assert!(is_hot(4000, 8000, 4, 1.1));
//! ```

mod balance;
mod neighbours;
mod shares;
mod stretches;

pub(crate) use balance::{chance_excess, expected_imbalance, highest_deviate, loads};
pub use balance::{chance_imbalance, imbalance, is_hot};
pub(crate) use neighbours::Neighbours;
pub(crate) use shares::{mean, moved, share};
pub(crate) use stretches::{ChiSquare, Stretches, stretch_count};
