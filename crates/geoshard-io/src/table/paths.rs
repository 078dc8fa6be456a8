//! A value inside a column, by a path such as `vehicle.position.longitude`.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt64Array};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, Field, Fields};
use arrow_select::take::take;

/// A column, and the steps from it to a value.
#[derive(Debug, Clone)]
pub(crate) struct ColumnPath {
    pub(super) column: String,
    steps: Vec<Step>,
    pub(super) data_type: DataType,
}

#[derive(Debug, Clone)]
enum Step {
    Member(String),
    /// Of a list, from 0.
    Index(usize),
    /// Of a map.
    Key(String),
}

type IsSame = fn(&str, &str) -> bool;

impl ColumnPath {
    pub(crate) fn whole(field: &Field) -> Self {
        let (column, data_type) = (field.name().clone(), field.data_type().clone());
        Self { column, steps: Vec::new(), data_type }
    }

    /// As in JSON, a name may itself hold dots, and then the longest wins. Case counts only where it decides.
    pub(crate) fn find(fields: &Fields, path: &str) -> Option<Self> {
        Self::among(fields, path, |a, b| a == b)
            .or_else(|| Self::among(fields, path, |a, b| a.to_lowercase() == b.to_lowercase()))
    }

    fn among(fields: &Fields, path: &str, is_same: IsSame) -> Option<Self> {
        let found = fields.iter().filter_map(|field| {
            let (step, rest) = path.split_at_checked(field.name().len())?;
            is_same(field.name(), step).then(|| Self::whole(field).descend(rest, is_same))?
        });
        found.max_by_key(|found| found.column.len())
    }

    /// `rest` is empty, or starts with a dot.
    fn descend(mut self, rest: &str, is_same: IsSame) -> Option<Self> {
        use DataType::*;
        let Some(path) = rest.strip_prefix('.') else { return rest.is_empty().then_some(self) };
        match self.data_type.clone() {
            Struct(fields) => {
                let inner = Self::among(&fields, path, is_same)?;
                self.steps.extend([Step::Member(inner.column)].into_iter().chain(inner.steps));
                Some(Self { data_type: inner.data_type, ..self })
            }
            List(item) | LargeList(item) | FixedSizeList(item, _) => {
                let (index, rest) = path.split_at(path.find('.').unwrap_or(path.len()));
                self.steps.push(Step::Index(index.parse().ok()?));
                Self { data_type: item.data_type().clone(), ..self }.descend(rest, is_same)
            }
            Map(entries, _) => {
                let Struct(pair) = entries.data_type() else { return None };
                self.steps.push(Step::Key(path.to_owned()));
                Some(Self { data_type: pair.last()?.data_type().clone(), ..self })
            }
            _ => None,
        }
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.steps.is_empty()
    }

    /// The path, in the case that the table has.
    pub(crate) fn name(&self) -> String {
        self.steps.iter().fold(self.column.clone(), |path, step| match step {
            Step::Member(name) | Step::Key(name) => format!("{path}.{name}"),
            Step::Index(index) => format!("{path}.{index}"),
        })
    }

    /// The value in each row, which is null where anything on the way to it is null or missing.
    pub(crate) fn values(
        &self,
        fields: &Fields,
        arrays: &[ArrayRef],
    ) -> Result<ArrayRef, ArrowError> {
        let missing = || ArrowError::SchemaError(format!("there is no column {:?}", self.name()));
        let (column, _) = fields.find(&self.column).ok_or_else(missing)?;
        self.steps.iter().try_fold(arrays[column].clone(), |array, step| {
            let (inner, positions) = step.positions(&array).ok_or_else(missing)?;
            let rows = positions.into_iter().enumerate();
            let positions = rows.map(|(row, at)| Some(at.filter(|_| array.is_valid(row))? as u64));
            take(&inner, &UInt64Array::from_iter(positions), None)
        })
    }
}

impl Step {
    /// The array one level down, and where each row's value is in it.
    fn positions(&self, array: &dyn Array) -> Option<(ArrayRef, Vec<Option<usize>>)> {
        Some(match self {
            Self::Member(name) => {
                let inner = array.as_struct_opt()?.column_by_name(name)?;
                (inner.clone(), (0..array.len()).map(Some).collect())
            }
            Self::Index(index) => {
                use DataType::*;
                let (List(item) | LargeList(item) | FixedSizeList(item, _)) = array.data_type()
                else {
                    return None;
                };
                let lists = cast(array, &LargeList(item.clone())).ok()?;
                let lists = lists.as_list::<i64>();
                let items =
                    lists.offsets().windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
                (lists.values().clone(), items.map(|mut items| items.nth(*index)).collect())
            }
            Self::Key(key) => {
                let maps = array.as_map_opt()?;
                let keys = cast(maps.keys(), &DataType::Utf8).ok()?;
                let is_wanted = |at: &usize| keys.as_string::<i32>().value(*at) == key;
                let items =
                    maps.offsets().windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
                (maps.values().clone(), items.map(|mut items| items.rfind(is_wanted)).collect())
            }
        })
    }
}
