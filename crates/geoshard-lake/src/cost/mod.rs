//! What an engine reads of a lake for a query. The lake may be real, or only a candidate.
//!
//! ```text
//! footers or a sample → model;  a query's filter → plan for an engine;  model and plan → cost
//! ```

mod engine;
mod footers;
mod key_values;
mod model;
mod ordered;
mod plan;
mod replay;
mod table_path;
mod tables;

pub use engine::Engine;
pub(crate) use engine::Obstacle;
pub(crate) use footers::model_of;
pub(crate) use key_values::passes;
pub(crate) use model::{
    Column, Domain, EMPTY, File, Group, Model, NULL_KEY, OPEN, Schema, Span, hull,
};
pub(crate) use plan::{Plan, Probes};
pub(crate) use replay::Cost;
