//! Rows as one GeoParquet file, in the order in which they come.

use std::fs::File;

use arrow_array::RecordBatch;
use arrow_select::concat::concat_batches;
use geoshard_io::Table;
use parquet::errors::ParquetError;
use parquet::file::writer::SerializedFileWriter;

use super::encoder::{Encoded, Encoder, Extent, GROUP_BYTES, MOST_GROUPS};
use super::{DEFAULTS, GeoParquet, layout};
use crate::error::{During, Result};
use crate::manifest::{Layout, Settings};

pub(crate) struct Export {
    encoder: Encoder,
    layout: Layout,
    writer: SerializedFileWriter<File>,
    extents: Vec<Extent>,
    group_rows: usize,
    /// That of the partition, in a lake.
    value: Option<String>,
    /// The batches of the next row group.
    waiting: Vec<RecordBatch>,
}

impl Export {
    /// `file` is open for reading too.
    pub(crate) fn new(table: &Table, geoparquet: GeoParquet, file: File) -> Result<Self> {
        let settings = Settings { geoparquet, ..DEFAULTS };
        let mut layout = layout::unpartitioned(table, settings)?;
        layout.keys.cell = None;
        Self::in_lake(table, &layout, settings, None, file)
    }

    /// The same, for a file of the partition that has this value.
    pub(super) fn in_lake(
        table: &Table,
        layout: &Layout,
        settings: Settings,
        value: Option<String>,
        file: File,
    ) -> Result<Self> {
        let encoder = Encoder::new(table, layout, settings)?;
        Ok(Self {
            writer: encoder.start_file(file).during("write", "the output")?,
            encoder,
            layout: layout.clone(),
            extents: vec![Extent::default(); table.geometry_columns().len()],
            group_rows: settings.row_group_rows.max(2 * table.rows() as usize / MOST_GROUPS),
            value,
            waiting: Vec::new(),
        })
    }

    /// As [`write`](Self::write), but only a flush ends the row group.
    pub(super) fn push(&mut self, batch: RecordBatch) {
        self.waiting.push(batch);
    }

    pub(crate) fn write(&mut self, batch: RecordBatch) -> Result<()> {
        self.push(batch);
        let rows: usize = self.waiting.iter().map(RecordBatch::num_rows).sum();
        let bytes: usize = self.waiting.iter().map(RecordBatch::get_array_memory_size).sum();
        if rows >= self.group_rows || bytes as u64 >= GROUP_BYTES { self.flush() } else { Ok(()) }
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        let batches = std::mem::take(&mut self.waiting);
        let Some(first) = batches.first() else { return Ok(()) };
        let rows = concat_batches(first.schema_ref(), &batches).during("write", "the output")?;
        let group = self.encoder.encode(&rows, self.value.as_deref())?;
        self.append(group).during("write", "the output")
    }

    fn append(&mut self, group: Encoded) -> Result<(), ParquetError> {
        self.extents.iter_mut().zip(&group.extents).for_each(|(all, own)| all.add(own));
        let mut writer = self.writer.next_row_group()?;
        group.chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut writer))?;
        writer.close().map(drop)
    }

    /// Gives the file's size.
    pub(crate) fn finish(mut self) -> Result<u64> {
        self.flush()?;
        for pair in self.encoder.file_metadata(&self.extents, &self.layout) {
            self.writer.append_key_value_metadata(pair);
        }
        let file = self.encoder.finish(self.writer).during("write", "the output")?;
        Ok(file.metadata().during("write", "the output")?.len())
    }
}
