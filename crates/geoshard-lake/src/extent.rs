use geoshard_io::Bounds;

/// Where one file of a lake lies, for a map.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct FileExtent {
    /// Its path, or for a file that is only predicted, its number.
    pub name: String,
    /// Its directory, or its partition's value.
    pub partition: String,
    /// How many rows it has.
    pub rows: u64,
    /// Its size.
    pub bytes: u64,
    /// The box round its rows.
    pub bounds: Bounds,
}
