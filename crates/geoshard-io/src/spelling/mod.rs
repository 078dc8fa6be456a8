//! Numbers, dates and times as CSV and JSON spell them.

mod numbers;
mod times;

pub(crate) use numbers::{Digits, Numbers, scaled};
pub(crate) use times::{Moment, Times};
