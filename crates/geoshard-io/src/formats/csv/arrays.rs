//! The rows of one block as Arrow arrays.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::{Float64Builder, StringBuilder};
use arrow_array::{ArrayRef, NullArray};
use arrow_schema::ArrowError;
use geoshard_core::Rejection;

use super::header::Header;
use super::rows::Row;
use crate::geometry::{GeometryBuilder, GeometrySource};

/// The text of the cells that the geometry does not come from.
pub(super) struct Cells(Vec<(usize, StringBuilder)>);

/// The cells that the geometry comes from, and where each row is.
pub(super) struct GeometryCells {
    source: GeometrySource,
    coordinates: [Float64Builder; 2],
    texts: StringBuilder,
    lines: Vec<(u64, Range<usize>)>,
    faults: Vec<(usize, Rejection)>,
}

pub(super) struct Geometries {
    pub(super) wkb: ArrayRef,
    /// The columns of x and y, each with its index in the header.
    pub(super) coordinates: Vec<(usize, ArrayRef)>,
    pub(super) lines: Vec<(u64, Range<usize>)>,
    pub(super) faults: Vec<(usize, Rejection)>,
}

impl Cells {
    pub(super) fn new(header: &Header) -> Self {
        let others = (0..header.names.len()).filter(|&at| !header.source.has(at));
        Self(others.map(|at| (at, StringBuilder::with_capacity(0, 0))).collect())
    }

    #[inline]
    pub(super) fn add(&mut self, row: &Row<'_>) {
        for (at, texts) in &mut self.0 {
            texts.append_option(row.cells.get(*at).filter(|cell| !cell.is_empty()));
        }
    }

    /// An array for each cell of the header, and then the geometries.
    pub(super) fn finish(
        self,
        header: &Header,
        coordinates: Vec<(usize, ArrayRef)>,
        wkb: ArrayRef,
    ) -> Vec<ArrayRef> {
        let unused: ArrayRef = Arc::new(NullArray::new(wkb.len()));
        let mut arrays = vec![unused; header.names.len()];
        self.0.into_iter().for_each(|(at, mut texts)| arrays[at] = Arc::new(texts.finish()));
        coordinates.into_iter().for_each(|(at, numbers)| arrays[at] = numbers);
        arrays.push(wkb);
        arrays
    }
}

impl GeometryCells {
    pub(super) fn new(header: &Header, block: &[u8]) -> Self {
        // Most files have a row a line.
        let rows = memchr::memchr_iter(b'\n', block).count() + 1;
        Self {
            source: header.source,
            coordinates: [(); 2].map(|()| Float64Builder::with_capacity(rows)),
            texts: StringBuilder::with_capacity(0, 0),
            lines: Vec::with_capacity(rows),
            faults: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn add(&mut self, row: Row<'_>) {
        match self.source {
            GeometrySource::Coordinates(..) => {
                self.coordinates[0].append_option(row.coordinates[0]);
                self.coordinates[1].append_option(row.coordinates[1]);
            }
            GeometrySource::Geometry(at) => self.texts.append_option(row.cells.get(at)),
        }
        if let Some(fault) = row.fault {
            self.faults.push((self.lines.len(), fault));
        }
        self.lines.push((row.line, row.span));
    }

    pub(super) fn finish(mut self, builder: &GeometryBuilder) -> Result<Geometries, ArrowError> {
        let (coordinates, (wkb, mut faults)) = match self.source {
            GeometrySource::Coordinates(x, y) => {
                let [xs, ys] =
                    self.coordinates.map(|mut numbers| Arc::new(numbers.finish()) as ArrayRef);
                let points = builder.points([("x", &xs), ("y", &ys)])?;
                (vec![(x, xs), (y, ys)], points)
            }
            GeometrySource::Geometry(_) => (Vec::new(), builder.geometries(&self.texts.finish())?),
        };
        // A row that had a fault already has a null geometry, and so gets no second one.
        faults.append(&mut self.faults);
        faults.sort_by_key(|(row, _)| *row);
        Ok(Geometries { wkb, coordinates, lines: self.lines, faults })
    }
}
