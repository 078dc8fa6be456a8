//! A report as a page with a map, and the map's shapes as GeoJSON.

mod pages;
mod shapes;
mod territories;

use std::path::{Path, PathBuf};

pub use pages::label;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{JobError, Result, files};

/// The files to draw a report in. With neither, nothing is drawn.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct MapOptions {
    /// An HTML page with a map, which needs no network.
    pub report: Option<PathBuf>,
    /// The shapes that the map opens on.
    pub geojson: Option<PathBuf>,
}

/// What a map shows.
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

impl MapOptions {
    /// Checks its files before any work, and gives them after those that the run `used` already.
    ///
    /// # Errors
    /// If one would overwrite a file that the run uses, or has no folder to go in.
    pub fn apart_from<'a>(&'a self, used: &[Option<&'a Path>]) -> Result<Vec<Option<&'a Path>>> {
        let mut used = used.to_vec();
        for (option, path) in
            [("report", self.report.as_deref()), ("geojson", self.geojson.as_deref())]
        {
            path.map_or(Ok(()), |path| files::check_output(option, path, &used))?;
            used.push(path);
        }
        Ok(used)
    }

    /// Whether any file is asked for.
    pub fn is_given(&self) -> bool {
        self.report.is_some() || self.geojson.is_some()
    }

    /// Writes its files. The page is made only if there is one.
    ///
    /// # Errors
    /// If a file cannot be written.
    pub fn write(&self, page: impl FnOnce() -> Page) -> Result<()> {
        if !self.is_given() {
            return Ok(());
        }
        let page = page();
        if let Some(path) = &self.geojson {
            let features = page.views.first().map_or(&[][..], |view| &view.features);
            let shapes = json!({"type": "FeatureCollection", "features": features});
            files::replace(path, shapes.to_string().as_bytes())?;
        }
        let Some(path) = &self.report else { return Ok(()) };
        let html = html(&page).map_err(|error| JobError::writing(path)(error.into()))?;
        files::replace(path, html.as_bytes())
    }
}

fn html(page: &Page) -> serde_json::Result<String> {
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
