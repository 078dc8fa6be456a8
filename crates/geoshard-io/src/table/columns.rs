//! One list of columns for files that may each have their own, and for the lake that they are added to.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_schema::{DataType, Schema};

use super::batches::Batches;
use super::matching::{self, Entry};
use super::pandas::Pandas;
use super::sources::Source;
use super::{Purpose, TableSchema, twins};
use crate::schema::{Clash, Column, Content, Marks, Merger, Origin, convert, group, plain};
use crate::spelling::Spellings;
use crate::{ColumnType, GeometryColumn, ReadError};

/// For each of a source's columns, the name of the table's column that it goes to.
pub(super) type Targets = Vec<Option<Arc<str>>>;

pub(super) struct Unified {
    pub(super) schema: TableSchema,
    /// By the source's index.
    pub(super) targets: Vec<Targets>,
    pub(super) notes: Vec<String>,
}

/// What one input or the lake has under a name.
#[derive(Clone, Copy)]
struct Part<'a> {
    /// With the column's index there. The lake has none.
    source: Option<(&'a Source, usize)>,
    column: &'a Column,
}

/// Merges the columns of a table one by one.
struct Unifier<'a> {
    purpose: Purpose,
    /// The user's types that no column has matched so far.
    unused: Vec<&'a ColumnType>,
    notes: Vec<String>,
}

pub(super) fn unify(
    all: &[Source],
    kept: &[usize],
    lake: Option<&TableSchema>,
    reserved: &[&str],
    purpose: Purpose,
) -> Result<Unified, ReadError> {
    let sources = Vec::from_iter(kept.iter().map(|&index| &all[index]));
    let primary = match lake {
        Some(lake) => lake.geometries.first(),
        None => matching::primary_geometry(&sources),
    };
    let primary = primary.ok_or_else(|| ReadError::damaged("the table", "it has no input"))?;
    let of_lake = lake.map(TableSchema::columns);
    let mut lists = matching::lists(of_lake.as_deref(), &sources, &primary.name);
    matching::set_aside(&mut lists, reserved);
    let first_source = usize::from(lake.is_some());

    let mut unused = Vec::from_iter(sources.iter().flat_map(|source| source.chosen_types()));
    unused.dedup();
    let mut unifier = Unifier { purpose, unused, notes: Vec::new() };
    let (mut columns, mut targets) = (Vec::new(), vec![Targets::new(); all.len()]);
    for members in groups(&lists, purpose == Purpose::Records && lake.is_none()) {
        let name: Arc<str> = lists[members[0].0][members[0].1].name.as_ref().into();
        let parts = members.iter().map(|&(list, at)| {
            let Entry { column, index, .. } = lists[list][at];
            let source = list.checked_sub(first_source).map(|source| {
                let own = &mut targets[kept[source]];
                own.resize(own.len().max(index + 1), None);
                own[index] = Some(name.clone());
                (sources[source], index)
            });
            Part { source, column }
        });
        let is_everywhere = members.chunk_by(|a, b| a.0 == b.0).count() == lists.len();
        columns.push(unifier.column(&name, &Vec::from_iter(parts), is_everywhere)?);
    }
    if lake.is_none() {
        unifier.check_all_used(&sources, &columns)?;
    }

    let bound = Vec::from_iter(kept.iter().map(|&index| (&all[index], &targets[index])));
    let geometries = geometries(primary, lake, &bound, &columns)?;
    let fields = Vec::from_iter(columns.iter().map(Column::to_field));
    let pandas = Pandas::merged(lake.map(|lake| &*lake.declared), &bound, &fields);
    let mut metadata = HashMap::from_iter(Marks::of(&columns).for_schema());
    metadata.extend(pandas.to_json().map(|json| (Pandas::KEY.to_owned(), json)));
    let declared = Schema::new_with_metadata(fields, metadata).into();
    Ok(Unified { schema: TableSchema { declared, geometries }, targets, notes: unifier.notes })
}

/// The entries of the lists that are one column.
fn groups(lists: &[Vec<Entry<'_>>], case_counts: bool) -> Vec<Vec<(usize, usize)>> {
    let names = lists.iter().map(|list| {
        Vec::from_iter(list.iter().map(|entry| (&*entry.name, entry.column.may_join_twin)))
    });
    let mut names = Vec::from_iter(names);
    // A record keeps its own spelling. One list with every spelling keeps them all apart.
    if case_counts {
        let spellings =
            HashSet::<_>::from_iter(names.iter().flatten().map(|(name, _)| (*name, false)));
        names.push(spellings.into_iter().collect());
    }
    let mut groups = group(&names);
    groups.iter_mut().for_each(|members| members.retain(|(list, _)| *list < lists.len()));
    // Columns from directories come last, whichever file has them first.
    groups.sort_by_key(|members| members.iter().all(|&(list, at)| lists[list][at].is_added));
    groups
}

impl Unifier<'_> {
    fn column(
        &mut self,
        name: &str,
        parts: &[Part<'_>],
        is_everywhere: bool,
    ) -> Result<Column, ReadError> {
        let has_lake = parts[0].source.is_none();
        let mut own =
            Vec::from_iter(parts.iter().map(|part| self.with_chosen_types(name, part, has_lake)));
        let merge = |own: &[Option<Column>]| {
            let columns =
                parts.iter().zip(own).map(|(part, own)| own.as_ref().unwrap_or(part.column));
            let mut merger = Merger::default();
            (merger.merge(&Vec::from_iter(columns), is_everywhere, name), merger)
        };
        let (mut merged, mut merger) = merge(&own);
        if merger.wants_values && self.purpose == Purpose::Table {
            for (part, own) in parts.iter().zip(&mut own) {
                if let Some((source, index)) = part.source {
                    measure(source, index, own.get_or_insert_with(|| part.column.clone()))?;
                }
            }
            (merged, merger) = merge(&own);
        }
        let is_chosen = own.iter().flatten().any(|own| own.origin == Origin::Chosen);
        let inputs = Vec::from_iter(parts.iter().filter_map(|part| part.source));
        if inputs.len() > 1
            && !is_chosen
            && merged.as_ref().is_ok_and(twins::are_possible)
            && let Some([first, second]) = twins::among(&inputs, &mut Spellings::default())?
        {
            self.notes.push(format!("Column {name:?} is taken for text, since the inputs have both {first} and {second}."));
            for (part, own) in
                parts.iter().zip(&mut own).filter(|(part, _)| part.column.origin == Origin::Csv)
            {
                *own = Some(Column::of_text(part.column.name(), Content::Typed, Origin::Csv));
            }
            (merged, merger) = merge(&own);
        }
        let mut merged = merged.map_err(|clash| explain(&clash, name, parts))?;
        merged.field.set_name(name);
        let is_other = |own: &Column| own.origin == Origin::Chosen && !own.data_type().is_string();
        if has_lake && merged.data_type().is_string() && own.iter().flatten().any(is_other) {
            self.notes.push(format!(
                "Column {name:?} is text in the lake, which an append does not undo. To convert it, write the lake from itself with `overwrite=` and `type=`."
            ));
        }
        self.notes.extend(merger.mixed.iter().filter(|_| !has_lake).map(|path| {
            format!("Column {path:?} has several types among the inputs, and becomes text.")
        }));
        self.notes.extend(merger.too_fine.iter().map(|path| {
            format!(
                "Column {path:?} is text, since its times have nanoseconds, which Spark cannot read. \
                 With `type=`, TIMESTAMP or TIMESTAMPTZ cuts them, and outside Iceberg TIMESTAMP_NS or TIMESTAMPTZ_NS keeps them."
            )
        }));
        Ok(merged)
    }

    /// The part's column, if the user or a schema has chosen a type for it or for something in it.
    fn with_chosen_types(&mut self, name: &str, part: &Part<'_>, has_lake: bool) -> Option<Column> {
        let (source, _) = part.source.filter(|_| self.purpose == Purpose::Table)?;
        let is_geometry = source.geometries.iter().any(|own| own.name == part.column.name());
        let mut chosen = None;
        let declared = source.declared_types().iter().filter(|_| !has_lake);
        for wanted in declared.chain(source.chosen_types()).filter(|_| !is_geometry) {
            let mut column = chosen.clone().unwrap_or_else(|| part.column.clone());
            if column.choose_type(name, &wanted.path, &wanted.data_type) {
                self.unused.retain(|other| *other != wanted);
                chosen = Some(column);
            }
        }
        chosen
    }

    fn check_all_used(&self, sources: &[&Source], columns: &[Column]) -> Result<(), ReadError> {
        // A topic's new messages may all lack a field that others have.
        let is_evidence =
            |source: &&Source| source.rows() > 0 && source.location.parsed().is_none();
        let has_rows = sources.iter().any(is_evidence);
        let Some(ColumnType { path, .. }) =
            self.unused.first().filter(|_| has_rows && self.purpose == Purpose::Table)
        else {
            return Ok(());
        };
        let others = columns.iter().filter(|column| *column.data_type() != DataType::Binary);
        let names = Vec::from_iter(others.map(Column::name)).join(", ");
        let reason = format!("`type=` names {path:?}, which no input has; the columns are {names}");
        Err(ReadError::damaged(&sources[0].name, reason))
    }
}

/// Reads all of one column of a source.
fn measure(source: &Source, index: usize, column: &mut Column) -> Result<(), ReadError> {
    let alone = Merger::default().merge(&[column], true, "").ok();
    let Some(alone) = alone.filter(|_| column.origin != Origin::Chosen) else { return Ok(()) };
    let data_type = plain(alone.to_field().data_type());
    column.start_measuring();
    let stored = source.column(index);
    for batch in Batches::whole(source, &|name| name == stored.name())? {
        let values = source.values(index, &batch?, &data_type);
        let measured =
            values.and_then(|values| column.measure(&convert(&values, &data_type)?, None));
        measured.map_err(|error| source.fault_in(stored.name(), error))?;
    }
    Ok(())
}

fn explain(clash: &Clash, name: &str, parts: &[Part<'_>]) -> ReadError {
    let Clash { path, types: [first, other], could_be_text } = clash;
    let place =
        |part: &Part<'_>| part.source.map_or("the lake".into(), |(own, _)| own.name.clone());
    let clashes = |part: &&Part<'_>| {
        let merged = Merger::default().merge(&[parts[0].column, part.column], true, name);
        merged.is_err_and(|own| own.types == clash.types)
    };
    let culprit = parts[1..].iter().find(clashes).unwrap_or(&parts[parts.len() - 1]);
    let advice = match could_be_text {
        true => "choose its type with `type=`, where VARCHAR holds both",
        false => "rename or convert one of them",
    };
    let reason =
        format!("column {path:?} is {other} here, but {first} in {}: {advice}", place(&parts[0]));
    ReadError::damaged(place(culprit), reason)
}

/// The table's columns of geometries, with only the meaning that every input's have.
fn geometries(
    primary: &GeometryColumn,
    lake: Option<&TableSchema>,
    sources: &[(&Source, &Targets)],
    columns: &[Column],
) -> Result<Vec<GeometryColumn>, ReadError> {
    let mut all = lake.map_or_else(|| vec![primary.clone()], |lake| lake.geometries.clone());
    let of_lake = lake.map_or(0, |lake| lake.geometries.len());
    for (source, targets) in sources {
        if lake.is_none() || !matching::has_made_way(source) {
            matching::check_primary(source, primary)?;
        }
        for own in &source.geometries {
            let Some(name) = source.target_of(&own.name, targets) else { continue };
            match all.iter().position(|known| *known.name == **name) {
                Some(at) if all[at].foreign_crs() != own.foreign_crs() => {
                    let reason = format!("column {name:?} has another CRS than in the others");
                    return Err(ReadError::damaged(&source.name, reason));
                }
                Some(at) => all[at].meaning.retain(|key, value| {
                    own.meaning.get(key) == Some(value) || (at < of_lake && key != "orientation")
                }),
                None => all.push(GeometryColumn { name: name.to_string(), ..own.clone() }),
            }
        }
    }
    // Where a lake has the column as plain bytes, it stays that.
    let is_geometry = |(at, geometry): &(usize, GeometryColumn)| {
        let is_bytes = |field: &arrow_schema::Field| *field.data_type() == DataType::Binary;
        let stored = lake.and_then(|lake| lake.declared.field_with_name(&geometry.name).ok());
        let column = columns.iter().find(|column| column.name() == geometry.name);
        *at < of_lake.max(1)
            || (column.is_some_and(|column| is_bytes(&column.field))
                && !stored.is_some_and(is_bytes))
    };
    let as_wkb =
        |(_, column)| GeometryColumn { encoding: "WKB".to_owned(), covering: None, ..column };
    Ok(all.into_iter().enumerate().filter(is_geometry).map(as_wkb).collect())
}
