//! A SQL condition on a lake's rows, evaluated exactly. A row for which it is null does not match.
//!
//! The same condition is asked of a file's directory and of a row group's statistics, to pass over
//! those in which it cannot hold.

mod order;
mod parse;
mod scalar;
mod statistics;

use std::cmp::Ordering;
use std::collections::BTreeSet;

use arrow_array::RecordBatch;
pub(crate) use order::{is_ordered, sort_keys};
use scalar::{Kind, Literal, Scalar};
pub(crate) use statistics::{Span, group_span};

use crate::column::Column;
use crate::error::{During, Result};

pub(crate) enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
    /// `None` is SQL's null.
    Constant(Option<bool>),
    IsNull(Column),
    /// Whether the value is less than, equal to or greater than the literal, as far as each is allowed.
    Compare(Column, Orderings, Literal),
    /// The literals are in order.
    In(Column, Vec<Literal>),
    CompareColumns(Column, Orderings, Column),
}

#[derive(Clone, Copy)]
pub(crate) struct Orderings([bool; 3]);

impl Orderings {
    fn allow(self, ordering: Ordering) -> bool {
        self.0[(ordering as i8 + 1) as usize]
    }

    fn reversed(self) -> Self {
        Self([self.0[2], self.0[1], self.0[0]])
    }
}

/// What a condition may be for some rows.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) struct Outcomes {
    pub(crate) may_be_true: bool,
    may_be_false: bool,
    may_be_null: bool,
}

impl Outcomes {
    const ANY: Self = Self { may_be_true: true, may_be_false: true, may_be_null: true };

    fn only(value: Option<bool>) -> Self {
        Self {
            may_be_true: value == Some(true),
            may_be_false: value == Some(false),
            may_be_null: value.is_none(),
        }
    }

    pub(crate) fn is_certain(self) -> bool {
        self == Self::only(Some(true))
    }

    fn not(self) -> Self {
        Self { may_be_true: self.may_be_false, may_be_false: self.may_be_true, ..self }
    }

    fn and(self, other: Self) -> Self {
        Self {
            may_be_true: self.may_be_true && other.may_be_true,
            may_be_false: self.may_be_false || other.may_be_false,
            may_be_null: self.may_be_null || other.may_be_null,
        }
    }
}

fn and(a: Option<bool>, b: Option<bool>) -> Option<bool> {
    if a == Some(false) || b == Some(false) { Some(false) } else { a.and(b) }
}

fn not(value: Option<bool>) -> Option<bool> {
    value.map(|value| !value)
}

impl Filter {
    /// The names of the table's columns that it reads.
    pub(crate) fn roots(&self) -> BTreeSet<&str> {
        match self {
            Self::All(terms) | Self::Any(terms) => terms.iter().flat_map(Self::roots).collect(),
            Self::Not(term) => term.roots(),
            Self::Constant(_) => BTreeSet::new(),
            Self::IsNull(column) | Self::Compare(column, ..) | Self::In(column, _) => {
                [&*column.path[0]].into()
            }
            Self::CompareColumns(left, _, right) => [&*left.path[0], &*right.path[0]].into(),
        }
    }

    /// For each row, whether it is true.
    pub(crate) fn matches(&self, batch: &RecordBatch) -> Result<Vec<bool>> {
        Ok(self.evaluate(batch)?.into_iter().map(|value| value == Some(true)).collect())
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<Vec<Option<bool>>> {
        let rows = batch.num_rows();
        let each = |column: &Column, test: &dyn Fn(Scalar<'_>) -> bool| {
            let values = scalar::Values::of(column, batch).during("compare", &column.name)?;
            Ok((0..rows).map(|row| values.get(row).map(test)).collect())
        };
        match self {
            Self::All(terms) | Self::Any(terms) => {
                // `a OR b` is `NOT (NOT a AND NOT b)`, also with nulls.
                let flip = |value| if matches!(self, Self::Any(_)) { not(value) } else { value };
                let mut all = vec![Some(true); rows];
                for term in terms {
                    all.iter_mut()
                        .zip(term.evaluate(batch)?)
                        .for_each(|(all, own)| *all = and(*all, flip(own)));
                }
                Ok(all.into_iter().map(flip).collect())
            }
            Self::Not(term) => Ok(term.evaluate(batch)?.into_iter().map(not).collect()),
            Self::Constant(value) => Ok(vec![*value; rows]),
            Self::IsNull(column) => {
                let (_, nulls) = column.values(batch);
                Ok((0..rows)
                    .map(|row| Some(nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))))
                    .collect())
            }
            Self::Compare(column, allowed, literal) => {
                each(column, &|value| allowed.allow(value.compare(literal.scalar())))
            }
            Self::In(column, literals) => each(column, &|value| {
                literals.binary_search_by(|literal| literal.scalar().compare(value)).is_ok()
            }),
            Self::CompareColumns(left, allowed, right) => {
                let [left, right] = [left, right].map(|column| {
                    scalar::Values::of(column, batch).during("compare", &column.name)
                });
                let (left, right) = (left?, right?);
                Ok((0..rows)
                    .map(|row| Some(allowed.allow(left.get(row)?.compare(right.get(row)?))))
                    .collect())
            }
        }
    }

    /// What it may be for rows of which `span_of` knows some columns.
    pub(crate) fn outcomes(&self, span_of: &dyn Fn(&Column) -> Option<Span>) -> Outcomes {
        let always = Outcomes::only(Some(true));
        match self {
            Self::All(terms) => {
                terms.iter().map(|term| term.outcomes(span_of)).fold(always, Outcomes::and)
            }
            Self::Any(terms) => {
                let each = Vec::from_iter(terms.iter().map(|term| term.outcomes(span_of)));
                let any = each.iter().map(|own| own.not()).fold(always, Outcomes::and).not();
                if each.iter().any(|own| own.is_certain()) { always } else { any }
            }
            Self::Not(term) => term.outcomes(span_of).not(),
            Self::Constant(value) => Outcomes::only(*value),
            Self::IsNull(column) => span_of(column).map_or(Outcomes::ANY, |span| Outcomes {
                may_be_true: span.has_nulls,
                may_be_false: span.extremes.is_some(),
                may_be_null: false,
            }),
            Self::Compare(column, allowed, literal) => {
                Span::judge(span_of(column), |least, greatest| {
                    let possible =
                        least.compare(literal.scalar())..=greatest.compare(literal.scalar());
                    let possible = [Ordering::Less, Ordering::Equal, Ordering::Greater]
                        .into_iter()
                        .filter(|one| possible.contains(one));
                    [true, false].map(|wanted| {
                        possible.clone().any(|ordering| allowed.allow(ordering) == wanted)
                    })
                })
            }
            Self::In(column, literals) => Span::judge(span_of(column), |least, greatest| {
                let first =
                    literals.partition_point(|literal| literal.scalar().compare(least).is_lt());
                let has_one = literals
                    .get(first)
                    .is_some_and(|literal| literal.scalar().compare(greatest).is_le());
                [has_one, !has_one || least.compare(greatest).is_ne()]
            }),
            Self::CompareColumns(..) => Outcomes::ANY,
        }
    }
}

/// How a column's values are compared, or why they cannot be.
fn kind_of(column: &Column) -> Result<Kind, String> {
    Kind::of(&column.data_type).ok_or_else(|| {
        format!(
            "column {:?} is {}, which only IS NULL can test",
            column.name,
            geoshard_io::sql_type(&column.data_type)
        )
    })
}
