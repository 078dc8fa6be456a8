//! What the writer would make of some rows, for those who predict a lake without writing it.

use arrow_array::RecordBatch;
use geoshard_core::{Cell, Grid, LonLat};
use geoshard_io::{Bounds, Table};
use parquet::errors::ParquetError;
use parquet::schema::types::ColumnDescPtr;

use super::cuts::{FLOOR_MARGIN, SIZE_MARGIN};
use super::encoder::{Encoded, Encoder, Extent, GROUP_BYTES, trim};
use super::options::DEFAULTS;
use super::sort::NOWHERE;
use super::{GeoParquet, layout};
use crate::error::{During, Result};
use crate::manifest::{Layout, Settings};

/// Encodes row groups with all of a table's columns, and the covering after them.
pub(crate) struct Trial {
    encoder: Encoder,
    layout: Layout,
    extents: Vec<Extent>,
}

pub(crate) struct Measured {
    /// For each leaf.
    pub(crate) bytes_per_row: Vec<f64>,
    /// For each leaf, in one row group.
    pub(crate) pages: Vec<f64>,
    /// The bytes of a footer with no row group, and those that each adds.
    pub(crate) footer: f64,
    pub(crate) group_footer: f64,
    /// Whether some column has several pages. With one each, indexes would only repeat the footer.
    pub(crate) needs_page_indexes: bool,
}

/// How a partition is cut: into files, and each of those into row groups.
pub(crate) struct Shape {
    pub(crate) files: usize,
    pub(crate) groups: usize,
}

/// Where a row with this box comes in the default grid's order.
pub(crate) fn position_of(bounds: Option<Bounds>) -> u64 {
    let point = bounds.map(Bounds::center).and_then(|(lon, lat)| LonLat::new(lon, lat).ok());
    point
        .and_then(|point| Grid::S2.cell(point, *Grid::S2.resolutions().end()).ok())
        .map_or(NOWHERE, Cell::position)
}

impl Shape {
    /// `weight` and `bytes` are those of a row, in memory and in a file.
    pub(crate) fn of(
        layout: &crate::Layout,
        rows: f64,
        weight: f64,
        bytes: f64,
        median_rows: f64,
    ) -> Self {
        let (bytes, room) = (rows * bytes, layout.max_file_size as f64);
        let by_size = if bytes > room { bytes / (SIZE_MARGIN * room) } else { 1.0 };
        let affordable = (bytes / (FLOOR_MARGIN * DEFAULTS.min_file_size as f64)).floor();
        let files = by_size.max(affordable.min(rows / (DEFAULTS.skew_limit * median_rows))).ceil();
        let groups = (rows / layout.row_group_rows as f64).max(rows * weight / GROUP_BYTES as f64);
        Self { files: files as usize, groups: (groups / files).ceil() as usize }
    }
}

impl Trial {
    pub(crate) fn new(table: &Table, geoparquet: GeoParquet) -> Result<Self> {
        let settings = Settings { geoparquet, ..DEFAULTS };
        let layout = layout::unpartitioned(table, settings)?;
        let extents = vec![Extent::default(); table.geometry_columns().len()];
        Ok(Self { encoder: Encoder::new(table, &layout, settings)?, layout, extents })
    }

    pub(crate) fn leaves(&self) -> &[ColumnDescPtr] {
        self.encoder.leaves()
    }

    /// Each batch is a row group. There is at least one row.
    pub(crate) fn measure(&self, groups: &[RecordBatch]) -> Result<Measured> {
        let mut needs_page_indexes = false;
        let mut encoded = groups
            .iter()
            .map(|rows| self.encoder.encode(rows, None))
            .collect::<Result<Vec<_>>>()?;
        let (count, leaves) = (groups.len() as f64, self.leaves().len());
        let (mut bytes_per_row, mut pages) = (vec![0.0; leaves], vec![0.0; leaves]);
        for group in &encoded {
            for (leaf, chunk) in group.chunks.iter().map(|chunk| chunk.close()).enumerate() {
                let data_pages =
                    chunk.offset_index.as_ref().map_or(1, |index| index.page_locations().len());
                needs_page_indexes |= data_pages > 1;
                bytes_per_row[leaf] += chunk.bytes_written as f64 / group.rows as f64 / count;
                pages[leaf] += (data_pages as f64
                    + f64::from(chunk.metadata.dictionary_page_offset().is_some()))
                    / count;
            }
        }
        let mut chunks = encoded.iter_mut().flat_map(|group| &mut group.chunks);
        chunks
            .try_for_each(|chunk| trim(chunk, needs_page_indexes))
            .during("encode", "a footer")?;
        let footer = self.footer(Vec::new()).during("encode", "a footer")?;
        let group_footer = (self.footer(encoded).during("encode", "a footer")? - footer) / count;
        Ok(Measured { bytes_per_row, pages, footer, group_footer, needs_page_indexes })
    }

    fn footer(&self, groups: Vec<Encoded>) -> Result<f64, ParquetError> {
        let mut writer = self.encoder.start_file(Vec::new())?;
        for group in groups {
            let mut row_group = writer.next_row_group()?;
            group
                .chunks
                .into_iter()
                .try_for_each(|chunk| chunk.append_to_row_group(&mut row_group))?;
            row_group.close()?;
        }
        self.encoder
            .file_metadata(&self.extents, &self.layout)
            .into_iter()
            .for_each(|pair| writer.append_key_value_metadata(pair));
        let file = writer.into_inner()?;
        let length = file
            .strip_suffix(b"PAR1")
            .and_then(<[u8]>::last_chunk)
            .map_or(0, |length| u32::from_le_bytes(*length));
        Ok(f64::from(length) + 8.0)
    }
}
