//! The flags that draw a report on a map.

use std::path::{Path, PathBuf};

use anyhow::Result;
use geoshard_jobs::map::MapOptions;
pub use geoshard_jobs::map::Page;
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

    pub fn apart_from<'a>(&'a self, used: &[Option<&'a Path>]) -> Result<Vec<Option<&'a Path>>> {
        self.job().apart_from(used)?;
        Ok([used, &[self.report.as_deref(), self.geojson.as_deref()]].concat())
    }

    pub fn write(&self, page: impl FnOnce() -> Page) -> Result<()> {
        Ok(self.job().write(page)?)
    }
}
