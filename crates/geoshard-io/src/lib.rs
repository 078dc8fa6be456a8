//! Reads records from every input format that geoshard takes, in bounded memory.
//!
//! ```
//! use geoshard_io::{Batch, Reader};
//!
//! let text = r#"{"type":"FeatureCollection","features":[
//!     {"type":"Feature","properties":{},"geometry":{"type":"Point","coordinates":[9.5,47.1]}},
//!     {"type":"Feature","properties":{},"geometry":null}]}"#;
//! let mut reader = Reader::from_stream("example", text.as_bytes());
//! let mut batch = Batch::default();
//! let mut verdicts = Vec::new();
//! while reader.read_batch(&mut batch)? {
//!     verdicts.extend(batch.iter().map(|raw| (raw.place().to_string(), raw.parse().is_ok())));
//! }
//! assert_eq!(verdicts, [("line 2, feature 1".into(), true), ("line 3, feature 2".into(), false)]);
//! # Ok::<(), geoshard_io::ReadError>(())
//! ```
//!
//! [`Reader::process`] does the same on several threads, and keeps the order.

mod batch;
mod error;
mod geojson;
mod parallel;
mod reader;
mod text;

pub use batch::{Batch, Place, RawRecord};
pub use error::ReadError;
pub use reader::Reader;
pub use text::read_text;
