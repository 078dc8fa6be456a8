//! Small files of shapes that are read whole: areas, and the region of a query.

use arrow_array::cast::AsArray;
use geo_types::{Geometry as Shape, Polygon};
use geoshard_core::{Areas, Rejection};

use crate::geometry::unparseable;
use crate::rows::as_text;
use crate::table::{ColumnPath, Purpose};
use crate::{Bounds, Edges, Input, ReadError, Rejected, Table, Wkb};

/// The name of an area whose field is null or empty.
const UNNAMED: &str = "unknown";

/// A shape that is left out would change other answers without a trace, so any bad record fails.
fn open(file: &Input) -> Result<Table, ReadError> {
    let fail = &mut |rejected: &[Rejected]| match rejected.first() {
        Some(first) => Err(std::io::Error::other(format!("{}: {}", first.place, first.rejection))),
        None => Ok(()),
    };
    // A command's options are for its main input.
    Table::open_for(Purpose::Records, std::slice::from_ref(file), fail).map_err(|error| match error
    {
        ReadError::Damaged { name, reason } if reason.contains("=`") => ReadError::damaged(
            name,
            format!("{reason}. Give that to `geoshard normalize`, and use its output here"),
        ),
        other => other,
    })
}

/// Calls `visit` with each geometry that is not null, its edges, and the text of one column beside it.
fn for_each_shape(
    table: &Table,
    column: Option<&ColumnPath>,
    mut visit: impl FnMut(Wkb<'_>, Edges, Option<&str>) -> Result<(), Rejection>,
) -> Result<(), ReadError> {
    for rows in table.read(0..table.parts()) {
        let rows = rows?;
        let texts = column
            .map(|path| as_text(&path.values(table.schema().fields(), rows.batch.columns())?))
            .transpose();
        let texts = texts.map_err(|error| ReadError::damaged(&rows.file, error))?;
        let mut texts = texts.iter().flat_map(|texts| texts.as_string::<i32>());
        for (row, bytes) in (rows.offset + 1..)
            .zip(rows.batch[&table.geometry_columns()[0].name].as_binary::<i32>())
        {
            let (text, Some(bytes)) = (texts.next().flatten(), bytes) else { continue };
            let wkb = Wkb::parse(bytes).ok_or_else(|| unparseable("the geometry is not WKB"));
            wkb.and_then(|wkb| visit(wkb, rows.edges, text))
                .map_err(|fault| ReadError::damaged(&rows.file, format!("row {row}: {fault}")))?;
        }
    }
    Ok(())
}

/// Reads the polygons of a file as areas, named by one of its columns, or by a path such as `names.en`.
/// See [`Areas::new`].
///
/// # Errors
/// If any of it cannot be read, it lacks the column, or it has no polygon.
pub fn read_areas(file: impl Into<Input>, field: &str, snap_km: f64) -> Result<Areas, ReadError> {
    let file = &file.into();
    let table = open(file)?;
    let fields = table.schema().fields();
    let column = match table.column(field) {
        Ok(index) => ColumnPath::whole(&fields[index]),
        Err(reason) => ColumnPath::find(fields, field)
            .filter(|path| !path.is_whole())
            .ok_or_else(|| ReadError::damaged(file, reason))?,
    };
    let mut shapes = Vec::new();
    for_each_shape(&table, Some(&column), |wkb, edges, name| {
        let planar = edges.to_planar(&wkb)?;
        let wkb = planar.as_deref().and_then(Wkb::parse).unwrap_or(wkb);
        let polygons: Vec<Polygon> =
            pieces(wkb.to_shape()).into_iter().filter_map(|piece| piece.try_into().ok()).collect();
        if !polygons.is_empty() {
            shapes.push((
                name.filter(|name| !name.is_empty()).unwrap_or(UNNAMED).to_owned(),
                polygons.into_iter().collect(),
            ));
        }
        Ok(())
    })?;
    Areas::new(&column.name(), shapes, snap_km).map_err(|error| ReadError::damaged(file, error))
}

/// The box round each point, line and polygon of a file.
///
/// # Errors
/// If any of it cannot be read.
pub fn read_region(file: impl Into<Input>) -> Result<Vec<Bounds>, ReadError> {
    let (table, mut boxes) = (open(&file.into())?, Vec::new());
    for_each_shape(&table, None, |wkb, edges, _| {
        boxes.extend(edges.boxes(&wkb));
        Ok(())
    })?;
    Ok(boxes)
}

fn pieces(shape: Shape) -> Vec<Shape> {
    match shape {
        Shape::MultiPolygon(polygons) => polygons.into_iter().map(Shape::Polygon).collect(),
        Shape::GeometryCollection(members) => members.into_iter().flat_map(pieces).collect(),
        other => vec![other],
    }
}
