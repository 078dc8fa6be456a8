//! Turns geometries into partition keys that keep load even and neighbours together.
//!
//! This crate does no I/O, so it can sit inside any producer.
//!
//! # Key a record
//!
//! ```
//! use geoshard_core::{Plan, Record};
//!
//! let record = Record::parse(br#"{"type":"Point","coordinates":[-122.4194,37.7749]}"#)?;
//! let route = Plan::default().route(&record)?;
//! assert_eq!((route.key().as_str(), route.partition()), ("86283082fffffff", 3));
//! # Ok::<(), geoshard_core::Rejection>(())
//! ```
//!
//! # Other tasks
//!
//! - Learn a balanced plan: [`Sample`]. Store it: [`Plan::to_json`] and [`Plan::from_json`].
//! - Key records of another encoding: [`RecordFormat`]. Key a bare geometry: [`Geometry`] and [`Plan::route_anchor`].
//! - Key by a field, or by nothing: [`FieldKey`] and [`Keyless`]. See which suits a stream: [`Comparer`].
//! - Measure how even some loads are: [`metrics`].
//! - Key by country or district: [`Areas`] and [`Plan::by_area`].
//! - Roll a key up: [`Cell::coarsen`]. List the cells that a geometry touches: [`Cover`].
//! - Find where a partition is: [`Borders`]. Find the partitions near an anchor: [`Halo`].
//! - Carry a large record in small messages: [`Split`] and [`Reassembler`].

mod areas;
mod borders;
mod change;
mod chunk;
mod compare;
mod cover;
mod geojson;
mod geometry;
mod grid;
mod hash;
mod learn;
pub mod limits;
mod lonlat;
pub mod metrics;
mod names;
mod plan;
mod printable;
mod record;
mod rejection;
mod sphere;
mod territory;
mod window;

pub use areas::{Areas, NO_AREA};
pub use borders::{BorderError, Borders, Halo};
pub use change::{Change, ChangeKind};
pub use chunk::{Chunk, Claim, DeliveryId, Reassembler, Split, Unfinished};
pub use compare::{
    CompareOptions, Compared, Comparer, Comparison, Extracted, HeaviestKey, KeyExtractor,
    Recommendation,
};
pub use cover::Cover;
// For geoshard's other crates, which are built with this one. They may change in any release.
#[doc(hidden)]
pub use geojson::{Scanner, check_geojson_crs, field_text, json_at, json_line, text_of};
pub use geometry::{Anchor, Geometry};
pub use grid::{Cell, Grid, GridError};
pub use hash::KeyHash;
pub use learn::{
    Assign, Cut, Figures, Forecast, HashOptions, HeldOut, HotCell, LearnOptions, Learned,
    Observation, Patch, RangeOptions, Report, Sample,
};
pub use lonlat::LonLat;
pub use names::UnknownName;
pub use plan::{
    FieldKey, Key, Keyless, KeylessPartitioner, Plan, PlanError, PlanId, PlanOptions, Route,
    Spread, Strategy,
};
#[doc(hidden)]
pub use printable::{login_in, printable};
pub use record::{GeoJson, Payload, Record, RecordContent, RecordFormat};
pub use rejection::{Rejection, RejectionKind};
pub use territory::{Territory, TerritoryOptions};
pub use window::Window;
