//! The lake's workflows. A report leaves as the JSON text that the command prints.

use std::path::PathBuf;

use geoshard_io::Location;
use geoshard_jobs::lake::{
    self, AdviseOptions, CheckOptions, ConditionOptions, Engine, FollowOptions, GeoParquet,
    LakeFormat, LayoutOptions, LogOptions, ReadOptions, ScanOptions, SizeOptions, UpkeepOptions,
    WriteOptions,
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
pub fn compact(py: Python<'_>, lake: PathBuf, keywords: Keywords<'_>) -> Result<String> {
    let (lake, options) = (location(lake)?, upkeep_options(&keywords)?);
    Ok(to_string(&observed(py, move |observer| lake::compact(&lake, &options, observer))?)?)
}

#[pyfunction]
pub fn delete(
    py: Python<'_>,
    lake: PathBuf,
    condition: String,
    keywords: Keywords<'_>,
) -> Result<String> {
    let (lake, options) = (location(lake)?, upkeep_options(&keywords)?);
    Ok(to_string(&observed(py, move |observer| {
        lake::delete(&lake, &condition, &options, observer)
    })?)?)
}

#[pyfunction]
pub fn expire(py: Python<'_>, lake: PathBuf, keywords: Keywords<'_>) -> Result<String> {
    let (lake, dry_run) = (location(lake)?, keywords.flag("dry_run")?);
    let age =
        keywords.with("older_than", units::age)?.ok_or_else(|| misuse("give `older_than=`"))?;
    Ok(to_string(&observed(py, move |observer| lake::expire(&lake, age, dry_run, observer))?)?)
}

/// The one address that stands for both.
#[pyfunction]
pub fn in_catalog(url: &str, table: &str) -> Result<String> {
    Ok(Location::in_catalog(url, table).map_err(misuse)?.address())
}

#[pyfunction]
pub fn info(py: Python<'_>, lake: PathBuf) -> Result<String> {
    let lake = location(lake)?;
    Ok(to_string(&observed(py, move |_| lake::info(&lake))?)?)
}

/// Its keywords name an output, unless it is a dry run.
#[pyfunction]
pub fn read(py: Python<'_>, lake: PathBuf, keywords: Keywords<'_>) -> Result<String> {
    let lake = location(lake)?;
    let options = options!(ReadOptions {
        bbox: keywords.with("bbox", units::window)?,
        condition: keywords.get("where")?,
        output: keywords.path("output")?,
        dry_run: keywords.flag("dry_run")?,
    });
    let report =
        observed(py, move |observer| lake::read(&lake, &options, &mut std::io::sink(), observer))?;
    Ok(to_string(&report)?)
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
    let usual = FollowOptions::default();
    let follow = options!(FollowOptions {
        commit_every: keywords.with("commit_every", units::duration)?.unwrap_or(usual.commit_every),
        commit_size: keywords
            .with("commit_size", units::size_in_memory)?
            .unwrap_or(usual.commit_size),
        group: keywords.get("group")?,
        expire_older_than: keywords.with("expire_older_than", units::age)?,
    });
    let columns = split_names(keywords, "add_columns")?;
    Ok(options!(WriteOptions {
        follow: keywords.flag("follow")?.then_some(follow),
        add_columns: columns
            .iter()
            .map(|name| name.parse().map_err(misuse))
            .collect::<Result<_>>()?,
        overwrite: keywords.flag("overwrite")?,
        append: keywords.flag("append")?,
        again: keywords.flag("again")?,
        upsert_by: split_names(keywords, "upsert_by")?,
        replace_partitions: keywords.flag("replace_partitions")?,
        batch_id: keywords.get("batch_id")?,
        max_rejects: keywords.with("max_rejects", units::max_rejects)?,
        allow_rewrite: keywords.flag("allow_rewrite")?,
        no_readers: keywords.flag("no_readers")?,
        temporary: keywords.path("temporary")?,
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
    let formats = [("hive", LakeFormat::Hive), ("iceberg", LakeFormat::Iceberg)];
    Ok(options!(LayoutOptions {
        table_format: keywords.choice("table_format", &formats)?,
        iceberg_version: keywords.get("iceberg_version")?,
        file: keywords.path("layout")?,
        by: keywords.list("by")?,
        areas: keywords.areas()?,
        by_cell: keywords.flag("by_cell")?,
        resolution: keywords.get("resolution")?,
        grid: keywords.named("grid")?,
        no_cluster: keywords.flag("no_cluster")?,
        cluster_by: keywords.list("cluster_by")?,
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

/// As with the flags, one text may list several names.
fn split_names(keywords: &Keywords<'_>, name: &str) -> Result<Vec<String>> {
    Ok(keywords.list(name)?.iter().flat_map(|all| all.split(',')).map(String::from).collect())
}

fn upkeep_options(keywords: &Keywords<'_>) -> Result<UpkeepOptions> {
    Ok(options!(UpkeepOptions {
        no_readers: keywords.flag("no_readers")?,
        dry_run: keywords.flag("dry_run")?,
        memory: keywords.with("memory", units::size)?,
        threads: keywords.run()?.threads,
    }))
}

fn log_options(keywords: &Keywords<'_>) -> Result<LogOptions> {
    let engines = [Engine::DuckDb, Engine::DuckDb2, Engine::Sedona, Engine::Generic]
        .map(|one| (one.name(), one));
    let columns = |name| split_names(keywords, name);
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
