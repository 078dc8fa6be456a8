//! A column as one input has it: its type, and what is known of its values.

use std::sync::Arc;

use arrow_schema::DataType::{self, *};
use arrow_schema::{Field, FieldRef};

use super::forms::plain;
use super::names::is_same_name;
use crate::spelling::{Digits, Numbers, Times};

/// Also a member of a struct, the item of a list, and the key or the value of a map.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Column {
    /// Of a nested type, only the container counts. What it holds is in `children`.
    pub(crate) field: Field,
    pub(crate) children: Vec<Column>,
    pub(crate) origin: Origin,
    pub(crate) content: Content,
    pub(crate) role: Role,
    /// The digits of its values, if they came from text. Of a time, only the scale counts.
    pub(crate) spelled: Option<Digits>,
    pub(crate) measured: Option<Measured>,
    /// Whether no record has both it and its name in another case, so that the two can be one column.
    pub(crate) may_join_twin: bool,
    /// Whether its type has lost some value's spelling, such as `NA`, `TRUE` or `1,5`, which no style tells.
    pub(crate) is_respelled: bool,
    /// Whether its numbers are text with decimal commas, or with marks between thousands.
    pub(crate) has_local_numbers: bool,
    /// Whether it is Parquet's INT96, which does not say if it is local. Spark means an instant by it.
    pub(crate) is_int96: bool,
}

/// Where a column's type comes from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// The stored schema of the lake that rows are added to.
    Lake,
    /// A file that geoshard wrote, and may be writing again.
    Written,
    /// Any other file that declares its types.
    Declared,
    /// The user.
    Chosen,
    /// A guess from cells, or from the names of directories.
    Csv,
    /// A guess from JSON.
    Json,
}

/// What a column of text stands for.
#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Content {
    /// Values of its own type.
    #[default]
    Typed,
    /// Nulls alone, so it has no type yet. Not every reader takes Parquet's type for that.
    Nulls,
    /// Words for a missing number alone, such as `NA`. They are text until numbers, times or booleans come.
    Missing,
    /// `{}` alone. Parquet has no struct without members.
    EmptyObjects,
    /// JSON objects with too many names for a struct.
    Objects,
}

/// What a column was in GeoJSON, where a Feature and its properties may each have an `id`.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    #[default]
    Unknown,
    Property,
    /// The Feature's own member of this name.
    Member(String),
}

/// What reading all of a column's values has shown.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Measured {
    pub(super) has_values: bool,
    /// Other than where its parent is null.
    pub(super) has_nulls: bool,
    pub(super) digits: Digits,
    /// The least and the greatest integer, or length of a list.
    pub(super) range: Option<(i128, i128)>,
}

impl Origin {
    pub(super) fn is_guess(self) -> bool {
        matches!(self, Self::Csv | Self::Json)
    }
}

/// The fields one level down.
pub(super) fn children_of(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        Struct(members) => members,
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => {
            std::slice::from_ref(item)
        }
        FixedSizeList(item, _) => std::slice::from_ref(item),
        Map(entries, _) => children_of(entries.data_type()),
        _ => &[],
    }
}

impl Column {
    pub(crate) fn new(field: &Field, origin: Origin) -> Self {
        let field = match field.data_type() {
            encoded @ (Dictionary(..) | RunEndEncoded(..)) if plain(encoded).is_nested() => {
                field.clone().with_data_type(plain(encoded))
            }
            _ => field.clone(),
        };
        let children = children_of(field.data_type()).iter();
        Self {
            children: children.map(|child| Self::new(child, origin)).collect(),
            field,
            origin,
            content: Content::Typed,
            role: Role::Unknown,
            spelled: None,
            measured: None,
            may_join_twin: false,
            is_respelled: false,
            has_local_numbers: false,
            is_int96: false,
        }
    }

    pub(crate) fn guess(name: &str, data_type: DataType, origin: Origin) -> Self {
        Self::new(&Field::new(name, data_type, true), origin)
    }

    pub(crate) fn of_text(name: &str, content: Content, origin: Origin) -> Self {
        Self { content, ..Self::guess(name, Utf8, origin) }
    }

    pub(crate) fn of_numbers(name: &str, numbers: Numbers, origin: Origin) -> Self {
        Self { spelled: Some(numbers.digits), ..Self::guess(name, numbers.data_type(), origin) }
    }

    pub(crate) fn of_times(name: &str, times: Times, origin: Origin) -> Self {
        let spelled = Some(Digits { scale: times.scale, ..Digits::default() });
        Self { spelled, ..Self::guess(name, times.data_type(), origin) }
    }

    pub(crate) fn name(&self) -> &str {
        self.field.name()
    }

    pub(crate) fn data_type(&self) -> &DataType {
        self.field.data_type()
    }

    /// The decimals that give its values back as they were written, if any do.
    pub(crate) fn padding(&self) -> Option<usize> {
        self.spelled.unwrap_or_default().style.padding().filter(|_| !self.is_respelled)
    }

    /// Whether it is known to have only nulls.
    pub(super) fn is_empty(&self) -> bool {
        self.content == Content::Nulls
            || self.data_type().is_null()
            || self.measured.is_some_and(|measured| !measured.has_values)
    }

    pub(super) fn may_have_nulls(&self) -> bool {
        self.field.is_nullable() && self.measured.is_none_or(|measured| measured.has_nulls)
    }

    pub(super) fn digits(&self) -> Option<Digits> {
        self.spelled.or(self.measured.map(|measured| measured.digits))
    }

    /// Its field, with the types of its children.
    pub(crate) fn to_field(&self) -> Field {
        let children = Vec::from_iter(self.children.iter().map(|child| Arc::new(child.to_field())));
        let data_type = match (self.data_type(), &children[..]) {
            (Struct(_), _) => Struct(children.into()),
            (List(_), [item]) => List(item.clone()),
            (LargeList(_), [item]) => LargeList(item.clone()),
            (ListView(_), [item]) => ListView(item.clone()),
            (LargeListView(_), [item]) => LargeListView(item.clone()),
            (FixedSizeList(_, size), [item]) => FixedSizeList(item.clone(), *size),
            (Map(entries, sorted), _) => {
                Map((**entries).clone().with_data_type(Struct(children.into())).into(), *sorted)
            }
            (leaf, _) => leaf.clone(),
        };
        self.field.clone().with_data_type(data_type)
    }

    /// With only the guesses that JSON has types for: a time is text, and so is an integer that a number would change.
    pub(crate) fn in_record(&self) -> Self {
        let mut column = Self { may_join_twin: false, ..self.clone() };
        column.for_each_leaf(&mut |leaf| {
            let Some(digits) = leaf.spelled.take() else { return };
            let is_number = match leaf.data_type() {
                Int64 => true,
                Float64 => !digits.is_long || digits.whole <= 15,
                _ => false,
            };
            if !is_number {
                leaf.field.set_data_type(Utf8);
            }
        });
        column
    }

    /// Calls `visit` with each column in it that holds no other, in the order of Parquet's.
    pub(crate) fn for_each_leaf(&mut self, visit: &mut impl FnMut(&mut Self)) {
        match self.children.is_empty() {
            true => visit(self),
            false => self.children.iter_mut().for_each(|child| child.for_each_leaf(visit)),
        }
    }

    /// Gives what lies at `path` the user's type, and says whether anything does. `name` is what the path calls
    /// this column. A path goes through a list to its items without a step.
    pub(crate) fn choose_type(&mut self, name: &str, path: &str, data_type: &DataType) -> bool {
        if is_same_name(name, path) {
            let chosen = Self::guess(self.name(), data_type.clone(), Origin::Chosen);
            *self = Self { role: self.role.clone(), may_join_twin: self.may_join_twin, ..chosen };
            return true;
        }
        let mut steps = path.match_indices('.').map(|(dot, _)| (&path[..dot], &path[dot + 1..]));
        let Some((_, rest)) = steps.find(|(step, _)| is_same_name(name, step)) else {
            return false;
        };
        let is_struct = matches!(self.data_type(), Struct(_));
        let found = self.children.iter_mut().map(|child| match is_struct {
            true => child.choose_type(&String::from(child.name()), rest, data_type),
            false => child.choose_type(name, path, data_type),
        });
        found.filter(|is_found| *is_found).count() > 0
    }
}
