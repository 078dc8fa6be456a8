//! Workflows that read an input and write lines: keying, normalizing, chunking and assembling.
//!
//! Each flushes its output after every batch, so it can stand in a pipeline.

mod assemble;
mod chunk;
mod key;
mod normalize;

pub use assemble::assemble;
pub use chunk::{ChunkOptions, chunk};
pub use key::{KeyFormat, KeyOptions, key};
pub use normalize::{NormalizeOptions, Normalized, normalize, normalize_to_file};
