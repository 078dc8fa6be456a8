//! Each of geoshard's workflows as a function, with typed options, a report and an [`Observer`].
//!
//! The `geoshard` command and the Python package are both built on these, and add only their own ways to
//! spell options and show reports. A message names an option as `` `lon_column=` ``, or with its value.

mod areas;
mod error;
pub mod files;
mod formats;
pub mod map;
mod observer;
mod rejects;
pub mod routing;
mod service;
mod source;
pub mod territory;
pub mod units;

pub mod lake;

pub mod plans;
pub mod records;

pub mod topics;

pub use areas::AreaOptions;
pub use error::{JobError, Result};
pub use formats::{JsonRecords, format_at};
pub use observer::{Notice, Observer};
pub use service::ServiceStatus;
pub use source::{Counts, InputOptions, RunOptions};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct LibraryPage;

/// A struct's default with some fields set, for the options that may gain more.
#[doc(hidden)]
#[macro_export]
macro_rules! options {
    ($kind:ty { $($field:ident $(: $value:expr)?),* $(,)? }) => {{
        let mut options = <$kind>::default();
        $(options.$field = $crate::options!(@value $field $($value)?);)*
        options
    }};
    (@value $field:ident) => { $field };
    (@value $field:ident $value:expr) => { $value };
}
