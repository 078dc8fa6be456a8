//! Tables whose own log says which of their files count. A listing also finds their deleted and unfinished rows.

use std::path::{self, Path};

use crate::{Listed, Location, ReadError};

const DELTA: &str = "a Delta table";
const HUDI: &str = "a Hudi table";
pub(crate) const ICEBERG: &str = "an Iceberg table";
const SPARK_SINK: &str = "the folder of a Spark streaming sink";

/// The folder that each keeps its log in. Iceberg's has a common name, and is known by its files.
const LOGS: [(&str, &str); 3] =
    [("_delta_log", DELTA), (".hoodie", HUDI), ("_spark_metadata", SPARK_SINK)];

/// Fails if a directory is a Delta, Iceberg or Hudi table or a Spark sink's folder, holds one, or on disk lies in one.
/// `listed` is its [listing](Location::list). A single file passes.
///
/// # Errors
/// [`ReadError::OtherTable`].
pub fn refuse_other_table(location: &Location, listed: &[Listed]) -> Result<(), ReadError> {
    if matches!(listed, [file] if file.path.is_empty()) {
        return Ok(());
    }
    let below = listed.iter().find_map(|file| table_of_log(&file.path));
    let below = below.map(|(root, format)| (location.join(root).to_string(), format));
    match below.or_else(|| enclosing_table(location)) {
        Some((root, format)) => {
            Err(ReadError::OtherTable { name: location.to_string(), root, format })
        }
        None => Ok(()),
    }
}

/// The path and the format of the table whose log has this file, unless that table is hidden.
fn table_of_log(path: &str) -> Option<(&str, &'static str)> {
    let (folders, name) = path.rsplit_once('/')?;
    let mut start = 0;
    for folder in folders.split('/') {
        let is_last = start + folder.len() == folders.len();
        let format = LOGS.iter().find(|(log, _)| *log == folder).map(|(_, format)| *format);
        let is_iceberg = is_last && folder == "metadata" && is_iceberg_metadata(name);
        if let Some(format) = format.or(is_iceberg.then_some(ICEBERG)) {
            return Some((&path[..start.saturating_sub(1)], format));
        }
        if Listed::new(folder.to_owned(), 0).is_hidden() {
            return None;
        }
        start += folder.len() + 1;
    }
    None
}

fn is_iceberg_metadata(name: &str) -> bool {
    name.strip_suffix(".gz").unwrap_or(name).ends_with(".metadata.json")
}

/// The path and the format of a table on disk that has this file or directory among its data.
pub(crate) fn enclosing_table(location: &Location) -> Option<(String, &'static str)> {
    let path = location.local_path()?;
    let path = path.canonicalize().or_else(|_| path::absolute(path)).ok()?;
    path.ancestors().find_map(|root| {
        let first_step = path.strip_prefix(root).ok()?.iter().next();
        let is_data = |format: &&str| match (*format, first_step.and_then(|step| step.to_str())) {
            (_, None) => true,
            (ICEBERG, Some(step)) => step == "data" || step.contains('='),
            (SPARK_SINK, Some(step)) => step.contains('=') || root.join(step).is_file(),
            _ => true,
        };
        Some((root.display().to_string(), format_at(root).filter(is_data)?))
    })
}

fn format_at(root: &Path) -> Option<&'static str> {
    let by_log = LOGS.iter().find(|(log, _)| root.join(log).is_dir()).map(|(_, format)| *format);
    by_log.or_else(|| {
        let mut names = root.join("metadata").read_dir().ok()?.flatten();
        names
            .any(|file| is_iceberg_metadata(&file.file_name().to_string_lossy()))
            .then_some(ICEBERG)
    })
}
