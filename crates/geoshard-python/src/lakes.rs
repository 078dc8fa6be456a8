//! The lake's workflows. A report leaves as the JSON text that the command prints.

use std::path::PathBuf;

use geoshard_io::Location;
use geoshard_jobs::lake::{
    self, AdviseOptions, CheckOptions, ConditionOptions, Engine, GeoParquet, LayoutOptions,
    LogOptions, ScanOptions, SizeOptions, WriteOptions,
};
use geoshard_jobs::{options, units};
use pyo3::prelude::*;
use serde_json::to_string;

use crate::error::Result;
use crate::keywords::{Keywords, misuse};
use crate::observer::observed;

/// Also gives the count of rejected records.
#[pyfunction]
pub fn advise(
    py: Python<'_>,
    logs: Vec<PathBuf>,
    data: Vec<PathBuf>,
    keywords: Keywords<'_>,
) -> Result<(String, u64)> {
    let options = options!(AdviseOptions {
        log: log_options(&keywords)?,
        data: data.into_iter().map(location).collect::<Result<_>>()?,
        read: keywords.read()?,
        run: keywords.run()?,
        output: keywords.path("output")?,
        map: keywords.map()?,
    });
    let report = observed(py, move |observer| lake::advise(&logs, &options, observer))?;
    Ok((to_string(&report.advice)?, report.rejected))
}

#[pyfunction]
pub fn write(
    py: Python<'_>,
    inputs: Vec<PathBuf>,
    lake: PathBuf,
    keywords: Keywords<'_>,
) -> Result<String> {
    let (lake, options) = (location(lake)?, write_options(&keywords)?);
    Ok(to_string(&observed(py, move |observer| lake::write(&inputs, &lake, &options, observer))?)?)
}

#[pyfunction]
pub fn condition(
    py: Python<'_>,
    lake: PathBuf,
    region: Vec<PathBuf>,
    keywords: Keywords<'_>,
) -> Result<String> {
    let lake = location(lake)?;
    let options = options!(ConditionOptions {
        bbox: keywords.with("bbox", units::window)?,
        region: region.into_iter().map(location).collect::<Result<_>>()?,
    });
    observed(py, move |observer| lake::condition(&lake, &options, observer))
}

#[pyfunction]
pub fn scan(
    py: Python<'_>,
    lake: PathBuf,
    logs: Vec<PathBuf>,
    keywords: Keywords<'_>,
) -> Result<String> {
    let lake = location(lake)?;
    let options = options!(ScanOptions {
        log: log_options(&keywords)?,
        max_bytes: keywords.with("max_bytes", units::size)?,
        fit: keywords.flag("fit")?,
        no_fit: keywords.flag("no_fit")?,
    });
    Ok(to_string(&observed(py, move |observer| lake::scan(&lake, &logs, &options, observer))?)?)
}

#[pyfunction]
pub fn check(py: Python<'_>, lake: PathBuf, keywords: Keywords<'_>) -> Result<String> {
    let lake = location(lake)?;
    let options = options!(CheckOptions { sizes: size_options(&keywords)?, map: keywords.map()? });
    Ok(to_string(&observed(py, move |observer| lake::check(&lake, &options, observer))?)?)
}

pub fn location(address: PathBuf) -> Result<Location> {
    Location::parse(address).map_err(misuse)
}

pub fn write_options(keywords: &Keywords<'_>) -> Result<WriteOptions> {
    Ok(options!(WriteOptions {
        overwrite: keywords.flag("overwrite")?,
        append: keywords.flag("append")?,
        again: keywords.flag("again")?,
        dry_run: keywords.flag("dry_run")?,
        layout: layout_options(keywords)?,
        memory: keywords.with("memory", units::size)?,
        read: keywords.read()?,
        topics: keywords.topics()?,
        run: keywords.run()?,
    }))
}

fn layout_options(keywords: &Keywords<'_>) -> Result<LayoutOptions> {
    let versions = [("1.1", GeoParquet::V1_1), ("2.0", GeoParquet::V2_0)];
    Ok(options!(LayoutOptions {
        file: keywords.path("layout")?,
        by: keywords.get("by")?,
        areas: keywords.areas()?,
        by_cell: keywords.flag("by_cell")?,
        resolution: keywords.get("resolution")?,
        grid: keywords.named("grid")?,
        no_cluster: keywords.flag("no_cluster")?,
        sizes: size_options(keywords)?,
        max_rows: keywords.get("max_rows")?,
        row_group_rows: keywords.get("row_group_rows")?,
        geoparquet: keywords.choice("geoparquet", &versions)?,
        plain_encoding: keywords.flag("plain_encoding")?,
        no_page_indexes: keywords.flag("no_page_indexes")?,
    }))
}

fn size_options(keywords: &Keywords<'_>) -> Result<SizeOptions> {
    Ok(options!(SizeOptions {
        max_file_size: keywords.with("max_file_size", units::size)?,
        min_file_size: keywords.with("min_file_size", units::size)?,
        skew_limit: keywords.get("skew_limit")?,
    }))
}

fn log_options(keywords: &Keywords<'_>) -> Result<LogOptions> {
    let engines = [Engine::DuckDb, Engine::Sedona, Engine::Generic].map(|one| (one.name(), one));
    // As with the flags, one text may list several names.
    let columns = |name| -> Result<Vec<String>> {
        Ok(keywords.list(name)?.iter().flat_map(|all| all.split(',')).map(String::from).collect())
    };
    Ok(options!(LogOptions {
        engine: keywords.choice("engine", &engines)?.unwrap_or_default(),
        tables: keywords.list("table")?,
        query_field: keywords.get("query_field")?,
        area_columns: columns("area_column")?,
        class_columns: columns("class_column")?,
        spatial_columns: columns("spatial_column")?,
        name_columns: columns("name_column")?,
        date_columns: columns("date_column")?,
    }))
}
