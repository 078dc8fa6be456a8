//! The page of `--report`, and the shapes of `--geojson`.

mod pages;
mod shapes;

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use crate::files;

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

#[derive(Serialize)]
pub struct Page {
    title: String,
    notes: Vec<String>,
    /// The map opens on the first.
    views: Vec<View>,
    /// It stands beside every view.
    chart: Option<Chart>,
}

#[derive(Serialize)]
struct View {
    name: String,
    facts: Vec<(String, String)>,
    features: Vec<Value>,
    chart: Option<Chart>,
}

#[derive(Serialize)]
struct Chart {
    title: String,
    /// Charts of loads share one scale, and show their mean.
    is_load: bool,
    bars: Vec<Bar>,
}

#[derive(Serialize)]
struct Bar {
    label: String,
    value: f64,
    text: String,
    /// The `partition` of the shapes that have its colour.
    partition: Value,
}

impl ReportFlags {
    /// Refuses to write over the files that the run uses, and gives those with its own.
    pub fn apart_from<'a>(&'a self, used: &[Option<&'a Path>]) -> Result<Vec<Option<&'a Path>>> {
        let mut used = used.to_vec();
        for (flag, path) in
            [("--report", self.report.as_deref()), ("--geojson", self.geojson.as_deref())]
        {
            path.map_or(Ok(()), |path| files::check_output(flag, path, &used))?;
            used.push(path);
        }
        Ok(used)
    }

    pub fn write(&self, page: impl FnOnce() -> Page) -> Result<()> {
        if self.report.is_none() && self.geojson.is_none() {
            return Ok(());
        }
        let page = page();
        if let Some(path) = &self.geojson {
            let features = page.views.first().map_or(&[][..], |view| &view.features);
            files::replace(
                path,
                &serde_json::to_vec(&json!({"type": "FeatureCollection", "features": features}))?,
            )?;
        }
        self.report.as_ref().map_or(Ok(()), |path| files::replace(path, html(&page)?.as_bytes()))
    }
}

fn html(page: &Page) -> Result<String> {
    // With no `<`, users' text cannot end the element that holds it.
    let data = serde_json::to_string(page)?.replace('<', "\\u003c");
    Ok(format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        land = include_str!("land.json"),
        map = include_str!("map.js"),
        panel = include_str!("panel.js"),
        data = data
    ))
}
