//! Writes that would spoil a lake with no record rejected, most often since a flag was forgotten.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_schema::DataType;
use geoshard_io::{Table, TableSchema, Wkb};

use super::inputs::Taken;
use crate::column::Column;
use crate::commit::Writer;
use crate::degrees::{Coordinates, may_be_degrees};
use crate::error::Result;
use crate::write::{Ingested, Transaction};
use crate::{LakeError, WriteOptions};

fn is_in_degrees(writer: &Writer) -> bool {
    let files = writer.base().into_iter().flat_map(|base| base.files.iter());
    files.filter_map(|file| file.bbox).all(may_be_degrees)
}

fn refuse_if(is_refused: bool, reason: impl FnOnce() -> String) -> Result<()> {
    if is_refused { Err(LakeError::Refused(reason())) } else { Ok(()) }
}

/// Degrees are valid metres in most CRSs. So a wrong one on a lake's own rows may put them all in one spot for good.
pub(super) fn refuse_degrees(writer: &Writer) -> Result<()> {
    refuse_if(is_in_degrees(writer), || {
        format!(
            "{} is in degrees, so rewriting it with a projected `crs=` would lose its places: leave that out, or write to another place",
            writer.lake
        )
    })
}

/// A lake says that it is in WGS 84, and these are the coordinates of the rows that `source` would add.
pub(crate) fn refuse_metres(coordinates: Coordinates, source: &str) -> Result<()> {
    let Coordinates { degrees, others } = coordinates;
    refuse_if(coordinates.are_mostly_others(), || {
        format!(
            "{others} of the {} geometries of {source} are not in degrees of longitude and latitude: give their CRS with `crs=`, \
             or if they are degrees, put longitude first",
            degrees + others
        )
    })
}

/// The same for all the inputs, and for each file, since one in metres may hide among many in degrees.
pub(super) fn refuse_files_in_metres(ingested: &Ingested, taken: &[Taken]) -> Result<()> {
    for (&file, &own) in &ingested.coordinates {
        if own.others > 1 && taken[file].stands_alone() {
            refuse_metres(own, taken[file].name())?;
        }
    }
    refuse_metres(ingested.anomalies.coordinates, "the input")
}

/// For an input with the columns that the lake's geometries were made from, when no option names any.
pub(super) fn refuse_other_geometry(transaction: &Transaction, given: &Table) -> Result<()> {
    let names = &transaction.commit.next.sources.geometry_from;
    let columns: Result<Vec<_>, _> =
        names.iter().map(|name| Column::find(given.schema().fields(), name)).collect();
    let main = &given.geometry_columns()[0].name;
    let (options, is_other) = match columns.as_deref() {
        Ok([x, y]) => (
            format!("`lon_column={}` and `lat_column={}`", x.name, y.name),
            !has_points_of(given, [x, y])?,
        ),
        Ok([one]) => {
            let is_new = Column::find(transaction.schema()?.declared.fields(), &one.name).is_err();
            (format!("`geometry_column={}`", one.name), is_new && one.name != *main)
        }
        _ => return Ok(()),
    };
    refuse_if(is_other, || {
        format!(
            "the lake's geometries were made with {options}, and this input's would come from elsewhere: name its columns"
        )
    })
}

/// Columns that are new for a topic must give some record a position, or they are more likely misspelled.
pub(super) fn refuse_other_topic_columns(
    transaction: &Transaction,
    given: &Table,
    options: &WriteOptions,
) -> Result<()> {
    let stored = &transaction.commit.next.sources.topic_options;
    match options.topic_options.as_ref().and_then(|(topic, own)| Some((stored.get(topic)?, own))) {
        Some((stored, own)) if stored["format"] != own["format"] => {
            Ok(given.check_positions(None)?)
        }
        _ => Ok(()),
    }
}

/// Records with no position are kept, unless they have the columns that the lake's were named by.
pub(super) fn refuse_no_positions(
    transaction: &Transaction,
    given: &Table,
    lake: &TableSchema,
) -> Result<()> {
    let names = &transaction.commit.next.sources.geometry_from;
    let has = |path: &String| {
        given.column(path).is_ok() || given.column(path.split('.').next().unwrap_or(path)).is_ok()
    };
    let is_named = !names.is_empty() && names.iter().all(has);
    Ok(given.check_positions(Some(lake).filter(|_| !is_named))?)
}

/// Whether the first rows' geometries are the points of these columns, as far as those are degrees.
fn has_points_of(table: &Table, columns: [&Column; 2]) -> Result<bool> {
    let Some(rows) = table.read(0..table.parts()).next().transpose()? else { return Ok(true) };
    let [Ok(x), Ok(y)] =
        columns.map(|column| arrow_cast::cast(column.values(&rows.batch).0, &DataType::Float64))
    else {
        return Ok(true);
    };
    let pairs = x.as_primitive::<Float64Type>().iter().zip(y.as_primitive::<Float64Type>());
    let geometries = rows.batch[&*table.geometry_columns()[0].name].as_binary::<i32>();
    let differs = |x: Option<f64>, y: Option<f64>, bytes: Option<&[u8]>| {
        let (x, y, own) = (x?, y?, Wkb::parse(bytes?)?.bounds(false)?);
        // A change of datum moves a point by less than this.
        Some(x.abs() <= 180.0 && y.abs() <= 90.0 && (own.xmin - x).hypot(own.ymin - y) > 0.01)
    };
    Ok(!pairs.zip(geometries).any(|((x, y), bytes)| differs(x, y, bytes) == Some(true)))
}

/// A value that becomes text is spelled afresh. That breaks queries on times, and the matching of ids.
pub(super) fn refuse_respelling(
    lake: &TableSchema,
    widened: &TableSchema,
    options: &WriteOptions,
) -> Result<()> {
    let (before, after) = (lake.declared.fields(), widened.declared.fields());
    let ids =
        Vec::from_iter(options.upsert_by.iter().filter_map(|name| Column::find(before, name).ok()));
    for id in &ids {
        let now = before
            .iter()
            .zip(after)
            .find(|(old, new)| *old.name() == id.path[0] && old.name() != new.name());
        now.map_or(Ok(()), |(old, new)| {
            Err(LakeError::Refused(format!(
                "the input has a property {:?}, so the Features' own ids move to another column: give `upsert_by={}`",
                old.name(),
                new.name()
            )))
        })?;
    }
    let is_time = |column: &Column| matches!(column.data_type, DataType::Timestamp(..));
    let times =
        before.iter().filter_map(|field| Column::find(before, field.name()).ok()).filter(is_time);
    let inexact_ids =
        ids.into_iter().filter(|id| !id.data_type.is_integer() && !id.data_type.is_string());
    let respelled = widened
        .respelled_from(lake)
        .into_iter()
        .filter_map(|name| Column::find(before, &name).ok());
    let becomes_text = |column: &Column| {
        Column::find(after, &column.name).is_ok_and(|now| now.data_type.is_string())
    };
    match times
        .chain(inexact_ids)
        .filter(becomes_text)
        .chain(respelled)
        .next()
        .filter(|_| !options.allow_rewrite)
    {
        Some(Column { name, data_type, .. }) => {
            let kind = geoshard_io::sql_type(&data_type);
            Err(LakeError::Refused(format!(
                "column {name:?} is {kind} in the lake, and the input has values that are not. As text, the older ones would be spelled afresh. \
                 Give `type={name}={kind}` to find those values, or `allow_rewrite=` to make it text"
            )))
        }
        None => Ok(()),
    }
}
