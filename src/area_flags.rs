use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use geoshard_core::Areas;
use geoshard_io::Location;

use crate::values::location;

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

fn kilometres(text: &str) -> Result<f64, &'static str> {
    let distance = text.trim_end_matches("km").trim().parse().ok();
    distance
        .filter(|km: &f64| *km >= 0.0 && km.is_finite())
        .ok_or("give a distance in kilometres, such as 5 or 0.5")
}

impl AreaFlags {
    pub fn path(&self) -> Option<&Path> {
        self.areas.as_ref()?.local_path()
    }

    pub fn read(&self) -> Result<Option<Arc<Areas>>> {
        let (Some(file), Some(field)) = (&self.areas, &self.area_field) else { return Ok(None) };
        Ok(Some(geoshard_io::read_areas(file, field, self.snap.unwrap_or(0.0))?.into()))
    }
}
