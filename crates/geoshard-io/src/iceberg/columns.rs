//! A file's columns as its table has them now. They are matched by id, since any may have been renamed or dropped.

use std::collections::{HashMap, HashSet};

use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::{Field, GEO, Metadata};

/// It starts the name of a column that a file has, and its table does not.
pub(crate) const HIDDEN: &str = "\0";

pub(crate) struct Columns {
    by_id: HashMap<i32, Field>,
    /// Those that have a value, and not a null, in a file that lacks them.
    implied: Vec<i32>,
    /// The table's `geo` metadata.
    pub(crate) geo: Option<String>,
}

fn refusal(reason: String) -> ParquetError {
    ParquetError::External(
        format!("{reason}: write it again with the table's engine, as rewrite_data_files does")
            .into(),
    )
}

impl Columns {
    pub(super) fn of(metadata: &Metadata) -> Self {
        let by_id = Field::index(metadata.fields());
        let has_default =
            |field: &&Field| field.rest.get("initial-default").is_some_and(|own| !own.is_null());
        let keys = metadata.partition_specs.first().into_iter().flat_map(|spec| &spec.fields);
        let keys = keys.filter(|key| key.transform == "identity").map(|key| key.source_id);
        let implied = by_id.values().filter(has_default).map(|field| field.id).chain(keys);
        let implied = implied.filter(|id| by_id.contains_key(id)).collect();
        Self { by_id, implied, geo: metadata.properties.get(GEO).cloned() }
    }

    /// `stored` with the table's names, and without ids, which mean nothing elsewhere.
    pub(crate) fn renamed(&self, stored: &SchemaDescriptor) -> Result<SchemaDescriptor> {
        let (root, mut met) = (stored.root_schema(), HashSet::new());
        let columns = root.get_fields().iter().enumerate().map(|(at, column)| {
            let info = column.get_basic_info();
            // A file that was imported as it was has no ids, and goes by its names.
            let by_name = || {
                self.by_id.values().filter(|own| own.name == column.name()).min_by_key(|own| own.id)
            };
            match if info.has_id() { self.by_id.get(&info.id()) } else { by_name() } {
                Some(field) => {
                    met.insert(field.id);
                    self.node(column, &field.name, Some(&mut met))
                }
                None => self.node(column, &format!("{HIDDEN}{at}"), None),
            }
        });
        let columns = columns.collect::<Result<_>>()?;
        if let Some(id) = self.implied.iter().find(|id| !met.contains(id)) {
            return Err(refusal(format!(
                "only the table's metadata has its values of {:?}",
                self.by_id[id].name
            )));
        }
        Ok(SchemaDescriptor::new(
            Type::group_type_builder(root.name()).with_fields(columns).build()?.into(),
        ))
    }

    /// `met` collects the ids under it, unless it is hidden.
    fn node(&self, node: &Type, name: &str, mut met: Option<&mut HashSet<i32>>) -> Result<TypePtr> {
        let info = node.get_basic_info();
        let (logical, converted) = (info.logical_type_ref().cloned(), info.converted_type());
        let built = match *node {
            Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => {
                let leaf = Type::primitive_type_builder(name, physical_type)
                    .with_repetition(info.repetition());
                let leaf =
                    leaf.with_length(type_length).with_scale(scale).with_precision(precision);
                leaf.with_logical_type(logical).with_converted_type(converted).build()
            }
            Type::GroupType { ref fields, .. } => {
                let children = fields.iter().map(|child| {
                    let own = child.get_basic_info();
                    let Some(met) = met.as_deref_mut() else {
                        return self.node(child, child.name(), None);
                    };
                    let name = match own.has_id().then(|| self.by_id.get(&own.id())) {
                        Some(None) => {
                            return Err(refusal(format!(
                                "it has {name}.{}, which was dropped",
                                child.name()
                            )));
                        }
                        Some(Some(field)) => {
                            met.insert(field.id);
                            &field.name
                        }
                        None => child.name(),
                    };
                    self.node(child, name, Some(met))
                });
                let group = Type::group_type_builder(name).with_repetition(info.repetition());
                let group = group.with_fields(children.collect::<Result<_>>()?);
                group.with_logical_type(logical).with_converted_type(converted).build()
            }
        };
        Ok(built?.into())
    }
}
