//! What the JSON values of a column have been, from which its type is guessed.

use arrow_schema::{DataType, Fields};
use indexmap::IndexMap;

use crate::json_format::{items, members, unquoted};
use crate::schema::{Column, Content, MOST_MEMBERS, Origin, Twins};
use crate::spelling::{Numbers, Times, is_missing};

/// Past this, a value is more likely a tree than a record, and stays JSON text.
const DEEPEST: usize = 16;

#[derive(Default)]
pub(super) enum JsonColumn {
    #[default]
    Null,
    /// Strings such as `"NA"`, among nulls, booleans, numbers or times.
    Missing(Box<Self>),
    Boolean,
    Number(Numbers),
    /// Strings that are all dates or times.
    Time(Times),
    /// Other strings, and as their JSON any values that are nested too deep.
    Text,
    /// Values that have no type in common, also as text.
    Mixed,
    List(Box<Self>),
    Struct(Box<Members>),
    /// Objects with too many names for a struct.
    Objects,
}

/// The members of some objects. Each is where its name first appeared.
#[derive(Default)]
pub(super) struct Members {
    pub(super) columns: IndexMap<String, JsonColumn>,
    pub(super) twins: Twins,
}

impl Members {
    /// Makes room for the values of later objects.
    pub(super) fn widen(&mut self, later: Self) {
        self.twins.append(later.twins);
        for (name, column) in later.columns {
            if !self.columns.contains_key(&name) {
                self.twins.add_name(&name);
            }
            self.columns.entry(name).or_default().widen(column);
        }
    }

    pub(super) fn guesses(&self) -> impl Iterator<Item = Column> {
        self.columns.iter().map(|(name, column)| Column {
            may_join_twin: self.twins.may_join(name),
            ..column.guess(name)
        })
    }
}

impl JsonColumn {
    /// Widens the type to take one more value, which is JSON.
    #[inline]
    pub(super) fn admit(&mut self, value: &str, depth: usize) {
        match (&mut *self, value.as_bytes()[0]) {
            (Self::Mixed, _) | (_, b'n') | (Self::Text, b'"') | (Self::Boolean, b't' | b'f') => {}
            (Self::Number(numbers), b'-' | b'0'..=b'9') => numbers.add(value),
            (Self::Missing(_), b'"') if is_missing(&unquoted(value)) => {}
            (_, b'"') if is_missing(&unquoted(value)) => self.widen(Self::Missing(Box::default())),
            (Self::Time(times), b'"') => {
                match Times::of(&unquoted(value)).and_then(|later| times.union(later)) {
                    Some(both) => *times = both,
                    None => *self = Self::Text,
                }
            }
            (_, b't' | b'f') => self.widen(Self::Boolean),
            (_, b'"') => self.widen(Times::of(&unquoted(value)).map_or(Self::Text, Self::Time)),
            (_, b'[' | b'{') if depth < DEEPEST => self.admit_nested(value, depth),
            (_, b'[' | b'{') => self.widen(Self::Text),
            _ => {
                let mut numbers = Numbers::default();
                numbers.add(value);
                self.widen(Self::Number(numbers));
            }
        }
    }

    fn admit_nested(&mut self, value: &str, depth: usize) {
        match (&*self, value.starts_with('[')) {
            (Self::List(_), true) | (Self::Struct(_) | Self::Objects, false) => {}
            (_, true) => self.widen(Self::List(Box::default())),
            (_, false) => self.widen(Self::Struct(Box::default())),
        }
        match self {
            Self::List(item) => match items(value) {
                Some(items) => items.into_iter().for_each(|value| item.admit(value, depth + 1)),
                None => *self = Self::Mixed,
            },
            Self::Struct(known) => {
                let Some(members) = members(value) else { return *self = Self::Mixed };
                for (name, value) in &members {
                    let at = known.columns.get_index_of(&**name).unwrap_or_else(|| {
                        known.twins.add_name(name);
                        known.columns.insert_full(name.to_string(), Self::Null).0
                    });
                    known.columns[at].admit(value, depth + 1);
                }
                known.twins.add_object(members.iter().map(|(name, _)| &**name));
                if known.columns.len() > MOST_MEMBERS {
                    *self = Self::Objects;
                }
            }
            _ => {}
        }
    }

    /// Widens the type to take the values of another too.
    pub(super) fn widen(&mut self, other: Self) {
        *self = match (std::mem::take(self), other) {
            (Self::Null, kind) | (kind, Self::Null) => kind,
            (Self::Missing(mut own), other) | (other, Self::Missing(mut own)) => {
                own.widen(if let Self::Missing(inner) = other { *inner } else { other });
                match *own {
                    Self::Null | Self::Boolean | Self::Number(_) | Self::Time(_) => {
                        Self::Missing(own)
                    }
                    Self::Text => Self::Text,
                    _ => Self::Mixed,
                }
            }
            (Self::Number(own), Self::Number(other)) => Self::Number(own.union(other)),
            (Self::Time(own), Self::Time(other)) => own.union(other).map_or(Self::Text, Self::Time),
            (Self::Time(_) | Self::Text, Self::Time(_) | Self::Text) => Self::Text,
            (Self::List(mut item), Self::List(other)) => {
                item.widen(*other);
                Self::List(item)
            }
            (Self::Struct(mut own), Self::Struct(other)) => {
                own.widen(*other);
                if own.columns.len() <= MOST_MEMBERS { Self::Struct(own) } else { Self::Objects }
            }
            (Self::Struct(_) | Self::Objects, Self::Struct(_) | Self::Objects) => Self::Objects,
            (Self::Boolean, Self::Boolean) => Self::Boolean,
            _ => Self::Mixed,
        };
    }

    pub(super) fn is_mixed(&self) -> bool {
        match self {
            Self::List(item) => item.is_mixed(),
            Self::Struct(members) => members.columns.values().any(Self::is_mixed),
            other => matches!(other, Self::Mixed),
        }
    }

    pub(super) fn guess(&self, name: &str) -> Column {
        let text = |content| Column::of_text(name, content, Origin::Json);
        let nested = |container, children| Column {
            children,
            ..Column::guess(name, container, Origin::Json)
        };
        match self {
            Self::Null => text(Content::Nulls),
            Self::Missing(others) if matches!(**others, Self::Null) => text(Content::Missing),
            Self::Missing(others) => Column { is_respelled: true, ..others.guess(name) },
            Self::Boolean => Column::guess(name, DataType::Boolean, Origin::Json),
            Self::Number(numbers) => Column::of_numbers(name, *numbers, Origin::Json),
            Self::Time(times) => Column::of_times(name, *times, Origin::Json),
            Self::Text => text(Content::Typed),
            Self::Mixed => Column { is_respelled: true, ..text(Content::Typed) },
            Self::List(item) => {
                nested(DataType::new_list(DataType::Null, true), vec![item.guess("item")])
            }
            Self::Struct(members) if members.columns.is_empty() => text(Content::EmptyObjects),
            Self::Struct(members) => {
                nested(DataType::Struct(Fields::empty()), members.guesses().collect())
            }
            Self::Objects => text(Content::Objects),
        }
    }
}
