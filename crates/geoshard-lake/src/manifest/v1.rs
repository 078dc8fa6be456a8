//! Reading a manifest of version 1.

use serde::Deserialize;

use super::{DataFile, Layout, Manifest, Partition, Sources};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    format: String,
    #[serde(rename = "version")]
    _version: u64,
    layout: Layout,
    generation: u64,
    appended: Vec<String>,
    strays: Vec<String>,
    partitions: Vec<Partition>,
    files: Vec<DataFile>,
}

pub(super) fn parse(bytes: &[u8]) -> serde_json::Result<Manifest> {
    let Stored { format, layout, generation, appended, strays, partitions, mut files, .. } =
        serde_json::from_slice(bytes)?;
    files.iter_mut().for_each(|file| file.loose = file.commit() != "part-0000");
    let sources = Sources { appended, is_partial: !files.is_empty(), ..Sources::default() };
    Ok(Manifest {
        format,
        generation,
        sources,
        strays,
        partitions,
        files: files.into(),
        ..Manifest::new(layout)
    })
}
