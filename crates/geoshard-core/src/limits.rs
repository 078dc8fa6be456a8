//! Stated limits. Each lies above real needs, and input past it is refused.

/// The largest record, in bytes.
pub const MAX_RECORD_BYTES: usize = 256 << 20;

/// The deepest nesting of arrays and objects in a record.
pub const MAX_DEPTH: usize = 128;

/// The most partitions in a plan.
pub const MAX_PARTITIONS: u32 = 10_000;

/// The most cells in one geometry's covering.
pub const MAX_COVER_CELLS: usize = 500_000;

/// The most keys that one salted cell is spread over.
pub const MAX_SALTS: u32 = 256;

/// The largest plan file, in bytes. Only the boundaries in a plan of areas come near it.
pub const MAX_PLAN_BYTES: usize = 1 << 30;

/// The most vertices in one set of areas.
pub const MAX_AREA_VERTICES: usize = 40_000_000;

/// The most chunks of one record.
pub const MAX_CHUNKS: u32 = 1_000_000;

/// The most fields in a key.
pub const MAX_KEY_FIELDS: usize = 8;

/// The longest value of a key's field, in bytes.
pub const MAX_KEY_BYTES: usize = 1000;

/// The widest halo, in metres.
pub const MAX_HALO_METRES: f64 = 1_000_000.0;

/// The most cells of a hash that one drawing of territories may have.
pub const MAX_TERRITORY_CELLS: usize = 100_000;
