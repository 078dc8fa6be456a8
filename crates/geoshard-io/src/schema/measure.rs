//! Learning from a column's values whether they fit a narrower type than the one that it declares.

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_cast::cast;
use arrow_schema::ArrowError;
use arrow_schema::DataType::*;

use super::cast::{ticks, to_text};
use super::column::{Column, Measured, Origin};
use super::forms::{decimal_size, scale_of_unit};
use super::names::position;
use crate::spelling::Digits;

impl Measured {
    fn add_integers(&mut self, integers: impl Iterator<Item = i128>) {
        let ranges = integers.map(|integer| (integer, integer)).chain(self.range);
        self.range = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        for end in self.range.iter().flat_map(|(least, most)| [least, most]) {
            self.digits = self.digits.union(Digits::of(&end.to_string()));
        }
    }

    /// `are_spelled` is whether the digits are known from text.
    fn add_leaves(&mut self, array: &ArrayRef, are_spelled: bool) -> Result<(), ArrowError> {
        let data_type = array.data_type();
        if let Some(unsigned) = array.as_primitive_opt::<UInt64Type>() {
            self.add_integers(unsigned.iter().flatten().map(i128::from));
        } else if data_type.is_integer() {
            let signed = cast(array, &Int64)?;
            self.add_integers(signed.as_primitive::<Int64Type>().iter().flatten().map(i128::from));
        } else if decimal_size(data_type).is_some_and(|(_, scale)| scale == 0) {
            let texts = to_text(array)?;
            // A number of over 38 digits fits nothing that it could be compared with.
            self.add_integers(texts.iter().flatten().map(|text| text.parse().unwrap_or(i128::MAX)));
        } else if data_type.is_numeric() && !are_spelled {
            let texts = to_text(array)?;
            self.digits = texts.iter().flatten().map(Digits::of).fold(self.digits, Digits::union);
            self.digits.is_long &= !data_type.is_floating();
        } else if let Some(scale) = scale_of_unit(data_type) {
            for tick in ticks(array)?.iter().flatten() {
                while tick % 10i64.pow((scale - self.digits.scale).into()) != 0 {
                    self.digits.scale += 3;
                }
            }
        }
        Ok(())
    }
}

impl Column {
    /// From here on it has only the values that it is [given](Self::measure). A type that the user chose stands
    /// whatever the values.
    pub(crate) fn start_measuring(&mut self) {
        if self.origin != Origin::Chosen {
            self.measured = Some(Measured::default());
            self.children.iter_mut().for_each(Self::start_measuring);
        }
    }

    /// Adds values, which have the plain type that it would have alone.
    pub(crate) fn measure(
        &mut self,
        array: &ArrayRef,
        parent_nulls: Option<&NullBuffer>,
    ) -> Result<(), ArrowError> {
        let Some(measured) = &mut self.measured else { return Ok(()) };
        let nulls = NullBuffer::union(array.logical_nulls().as_ref(), parent_nulls);
        let count = |nulls: Option<&NullBuffer>| nulls.map_or(0, NullBuffer::null_count);
        measured.has_values |= count(nulls.as_ref()) < array.len();
        measured.has_nulls |= count(nulls.as_ref()) > count(parent_nulls);
        match (array.data_type(), &mut self.children[..]) {
            (Struct(fields), members) => members.iter_mut().try_for_each(|member| {
                let values = position(fields, member.name()).map(|at| array.as_struct().column(at));
                values.map_or(Ok(()), |values| member.measure(values, nulls.as_ref()))
            }),
            (Map(..), [key, value]) => {
                key.measure(array.as_map().keys(), None)?;
                value.measure(array.as_map().values(), None)
            }
            (List(own) | LargeList(own) | FixedSizeList(own, _), [item]) => {
                let lists = cast(array, &LargeList((**own).clone().with_nullable(true).into()))?;
                let lists = lists.as_list::<i64>();
                let rows = (0..lists.len()).filter(|&row| lists.is_valid(row));
                measured.add_integers(rows.map(|row| lists.value_length(row).into()));
                item.measure(lists.values(), None)
            }
            (_, []) => measured.add_leaves(array, self.spelled.is_some()),
            // It became text, so nothing is known of what it holds.
            (_, children) => {
                children.iter_mut().for_each(|child| child.measured = None);
                Ok(())
            }
        }
    }
}
