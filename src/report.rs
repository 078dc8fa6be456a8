//! The flags that draw a report on a map.

use std::path::PathBuf;

use geoshard_jobs::map::MapOptions;
use geoshard_jobs::options;

#[derive(clap::Args)]
#[command(next_help_heading = "Map")]
pub struct ReportFlags {
    /// Write a page with a map, which needs no network
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,

    /// Write the shapes that the map opens on, for QGIS or kepler.gl
    #[arg(long, value_name = "FILE")]
    geojson: Option<PathBuf>,
}

impl ReportFlags {
    pub fn job(&self) -> MapOptions {
        options!(MapOptions { report: self.report.clone(), geojson: self.geojson.clone() })
    }
}
