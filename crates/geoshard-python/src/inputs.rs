//! `compare` and `normalize`, which each read one input. They also give the count of records left out.

use std::path::PathBuf;

use geoshard_jobs::options;
use geoshard_jobs::plans::{self, ComparisonOptions};
use geoshard_jobs::records::{self, NormalizeOptions};
use pyo3::prelude::*;

use crate::error::Result;
use crate::keywords::Keywords;
use crate::observer::observed;

#[pyfunction]
pub fn compare(py: Python<'_>, source: PathBuf, keywords: Keywords<'_>) -> Result<(String, u64)> {
    let input = keywords.input(source)?;
    let options = options!(ComparisonOptions {
        keys: keywords.keys()?,
        seed: keywords.get("seed")?,
        key_fields: keywords.list("key_field")?,
        tuning: keywords.tuning()?,
        order_by: keywords.get("order_by")?,
        group_by: keywords.get("group_by")?,
        scan_by: keywords.get("scan_by")?,
        sample: keywords.get("sample")?,
        radius_km: keywords.get("radius")?,
        output: keywords.path("output")?,
        map: keywords.map()?,
    });
    let compared = observed(py, move |observer| plans::compare(&input, &options, observer))?;
    Ok((serde_json::to_string(&compared.comparison)?, compared.counts.left_out()))
}

/// Gives the counts of records that were read, changed and left out.
#[pyfunction]
pub fn normalize(
    py: Python<'_>,
    source: PathBuf,
    output: PathBuf,
    keywords: Keywords<'_>,
) -> Result<(u64, u64, u64)> {
    let input = keywords.input(source)?;
    let options = options!(NormalizeOptions {
        repair: keywords.flag("repair")?,
        split_antimeridian: keywords.flag("split_antimeridian")?,
    });
    let done = observed(py, move |observer| {
        records::normalize_to_file(&input, &options, &output, observer)
    })?;
    Ok((done.counts.records, done.changed, done.counts.left_out()))
}
