//! The paths of planned files.

use crate::manifest::{By, Manifest};
use crate::names::{ALL, NO_PLACE};

/// The first level of a partition's paths.
fn prefix(manifest: &Manifest, entry: usize) -> String {
    let key = manifest.layout.keys.partition.as_ref();
    key.map(|key| format!("{key}={}/", manifest.partitions[entry].name)).unwrap_or_default()
}

pub(super) fn has_files(manifest: &Manifest, entry: usize) -> bool {
    let prefix = prefix(manifest, entry);
    manifest.files.iter().any(|file| file.path.starts_with(&prefix))
}

/// Gives each file's path with no extension, and records in the manifest which partitions are split.
/// A file is its partition's index there and its cell. Those of a partition are together, and in order.
pub(in crate::write) fn name_files(
    manifest: &mut Manifest,
    files: &[(usize, &str)],
) -> Vec<String> {
    if manifest.files.is_empty()
        && manifest.layout.partitioning != By::AdaptiveCell
        && files.iter().all(|(_, cell)| *cell == ALL)
    {
        manifest.layout.keys.cell = None;
    }
    let mut stems = Vec::new();
    for partition in files.chunk_by(|a, b| a.0 == b.0) {
        let (entry, generation) = (partition[0].0, manifest.generation);
        let (prefix, is_new) = (prefix(manifest, entry), !has_files(manifest, entry));
        for folder in partition.chunk_by(|a, b| a.1 == b.1) {
            let (cell, key) = (folder[0].1, manifest.layout.keys.cell.as_ref());
            let level = key.map(|key| format!("{key}={cell}/")).unwrap_or_default();
            stems.extend(
                (0..folder.len())
                    .map(|number| format!("{prefix}{level}part-{generation:04}-{number:04}")),
            );
            if is_new && cell != ALL && cell != NO_PLACE {
                manifest.partitions[entry].cells.push(cell.to_owned());
            }
        }
    }
    stems
}
