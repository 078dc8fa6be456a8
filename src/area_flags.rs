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
}
