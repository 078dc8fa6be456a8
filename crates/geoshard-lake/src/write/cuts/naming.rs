//! The paths of planned files.

use std::collections::BTreeMap;

use super::start_of;
use crate::error::{During, Result};
use crate::manifest::Manifest;
use crate::names::{ALL, NO_PLACE};

/// Gives each file's path with no extension, and records in the manifest which partitions are split.
/// A file is its partition's index there and its cell. `names` gives each a name that no other has had.
pub(in crate::write) fn name_files(
    manifest: &mut Manifest,
    files: &[(usize, &str)],
    mut names: impl FnMut() -> String,
) -> Result<Vec<String>> {
    let layout = &manifest.layout;
    let grid = layout.grid.parse().during("read", "the lake's grid")?;
    let mut stems = Vec::new();
    for files in files.chunk_by(|a, b| a.0 == b.0) {
        let partition = &mut manifest.partitions[files[0].0];
        let level = |cell: &str| {
            layout.keys.cell.as_ref().map(|key| format!("{key}={cell}/")).unwrap_or_default()
        };
        let prefix = layout.folder_of(partition);
        stems.extend(files.iter().map(|(_, cell)| format!("{prefix}{}{}", level(cell), names())));

        let ranges =
            files.iter().map(|(_, cell)| *cell).filter(|cell| ![ALL, NO_PLACE].contains(cell));
        let cells = partition.cells.iter().map(String::as_str).chain(ranges);
        let cells: Result<BTreeMap<_, _>> =
            cells.map(|name| Ok((start_of(grid, name)?, name))).collect();
        partition.cells = cells?.into_values().map(str::to_owned).collect();
        partition.is_uncut = false;
    }
    Ok(stems)
}
