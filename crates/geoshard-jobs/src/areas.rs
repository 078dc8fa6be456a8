use std::path::Path;
use std::sync::Arc;

use geoshard_core::Areas;
use geoshard_io::Location;

use crate::Result;

/// Polygons, such as countries, whose names are keys or partitions.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AreaOptions {
    /// Their file, of any format.
    pub file: Location,
    /// The column that names each.
    pub field: String,
    /// What lies outside every area gets the nearest one within this distance.
    pub snap_km: f64,
}

impl AreaOptions {
    /// With no snapping.
    pub fn new(file: Location, field: impl Into<String>) -> Self {
        Self { file, field: field.into(), snap_km: 0.0 }
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        self.file.local_path()
    }

    pub(crate) fn read(&self) -> Result<Arc<Areas>> {
        Ok(geoshard_io::read_areas(&self.file, &self.field, self.snap_km)?.into())
    }
}
