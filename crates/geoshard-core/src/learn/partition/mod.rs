//! Partitioning a weighted graph: multilevel bisection, as in METIS, and then moves across all borders.
//!
//! Nothing here knows of places or of time. Weights are whole numbers and chance is seeded, so a graph
//! is cut the same way on every run.

mod bisect;
mod coarsen;
mod graph;
mod level;
mod sides;

pub(super) use bisect::split;
pub(super) use graph::Graph;
pub(super) use level::level;

#[cfg(test)]
mod tests;
