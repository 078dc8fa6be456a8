//! Numbers, dates and times as CSV and JSON spell them.

mod missing;
mod numbers;
mod style;
mod times;
mod twins;

pub use missing::is_missing;
pub(crate) use numbers::{Digits, Numbers, scaled};
pub(crate) use style::{Style, padded};
pub(crate) use times::{Moment, Times};
pub(crate) use twins::Spellings;
