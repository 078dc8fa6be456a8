use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use geoshard_core::Areas;
use geoshard_io::Location;

use crate::values::{kilometres, location};

#[derive(clap::Args)]
#[command(next_help_heading = "Areas")]
pub struct AreaFlags {
    /// Use the area that holds each anchor, from the polygons in this file
    #[arg(long, value_name = "FILE", requires = "area_field", value_parser = location())]
    areas: Option<Location>,

    /// The column of --areas that names each area
    #[arg(long, value_name = "NAME", requires = "areas")]
    area_field: Option<String>,

    /// Give what lies outside every area the nearest one within this distance
    #[arg(long, value_name = "KM", requires = "areas", value_parser = kilometres)]
    snap: Option<f64>,
}

impl AreaFlags {
    pub fn job(&self) -> Option<geoshard_jobs::AreaOptions> {
        let mut areas =
            geoshard_jobs::AreaOptions::new(self.areas.clone()?, self.area_field.clone()?);
        areas.snap_km = self.snap.unwrap_or(0.0);
        Some(areas)
    }

    pub fn path(&self) -> Option<&Path> {
        self.areas.as_ref()?.local_path()
    }

    pub fn read(&self) -> Result<Option<Arc<Areas>>> {
        let (Some(file), Some(field)) = (&self.areas, &self.area_field) else { return Ok(None) };
        Ok(Some(geoshard_io::read_areas(file, field, self.snap.unwrap_or(0.0))?.into()))
    }
}
