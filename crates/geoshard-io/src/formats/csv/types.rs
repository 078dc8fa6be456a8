//! The type of a column, from all of its cells. What a number would not give back stays text.
//!
//! A record has only the types of JSON. A table also has dates, timestamps and decimals.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray};
use arrow_schema::DataType;

use crate::geometry::{number, plain_number, ungrouped};
use crate::non_finite::INFINITY;
use crate::schema::{Column, Content, Origin};
use crate::spelling::{Digits, Numbers, Times, is_missing};

/// Which spellings a column has had.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Seen {
    integer: bool,
    /// An integer that a float cannot hold.
    wide: bool,
    exponent: bool,
    point: Fractions,
    comma: Fractions,
    boolean: bool,
    /// A boolean that is not in lower case.
    capitals: bool,
    /// A word for a missing number, such as `NA`.
    missing: bool,
    text: bool,
    digits: Digits,
    /// An integer that 64 bits do not hold. For a record it is text, so later cells count only for their digits.
    huge: bool,
    /// A number that the standard library does not parse.
    local: bool,
    /// Only while every cell is a date or a time.
    times: Option<Times>,
    stops_at_a_point: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Fractions {
    #[default]
    None,
    /// Each could as well be thousands, as 1,234 could.
    Doubtful,
    Certain,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Type {
    Boolean,
    Integer,
    Double,
    Text,
    /// Text, since its separators could be decimal or mark thousands.
    Ambiguous,
}

impl Seen {
    /// For coordinates, which are doubles whatever their digits. So no number is tested for its length.
    pub(super) fn of_coordinates() -> Self {
        Self { digits: Digits { is_long: true, ..Digits::default() }, ..Self::default() }
    }

    /// Of coordinates only the decimal mark counts. Between commas, one certain point settles that.
    pub(super) fn of_coordinates_between_commas() -> Self {
        Self { stops_at_a_point: true, ..Self::of_coordinates() }
    }

    #[inline]
    pub(super) fn add(&mut self, cell: &str) {
        let is_usual = !self.huge && self.times.is_none();
        let is_settled = self.text || (self.stops_at_a_point && self.point == Fractions::Certain);
        if !is_settled && (!is_usual || self.add_plain_number(cell).is_none()) {
            self.add_any(cell);
        }
    }

    /// The fast path, for digits with at most one point among them that are in range.
    #[inline]
    fn add_plain_number(&mut self, cell: &str) -> Option<()> {
        let unsigned = cell.strip_prefix('-').unwrap_or(cell).as_bytes();
        let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (whole, rest) = unsigned.split_at(whole);
        match (whole, rest) {
            ([] | [b'0', _, ..], _) => return None,
            (_, []) if whole.len() > 15 => {
                self.wide |= cell.parse::<i64>().ok()?.unsigned_abs() > 1 << 53;
                self.integer = true;
            }
            _ if whole.len() > 15 => return None,
            (_, []) => self.integer = true,
            (_, [b'.', fraction @ ..]) if is_digits(fraction) => {
                self.point = self.point.max(Fractions::of(whole, rest));
            }
            _ => return None,
        }
        self.digits.add_plain(whole, rest.get(1..).unwrap_or_default(), cell);
        Some(())
    }

    /// Gives what adding the cells of `later` would. Nothing counts after the first text.
    pub(super) fn append(&mut self, later: Self) {
        self.missing |= later.missing && !self.text;
        if self.text || later.is_empty() {
            return;
        }
        if let Some(times) = self.times {
            self.times = later.times.and_then(|later| times.union(later));
            self.text = self.times.is_none();
        } else if later.times.is_some() && !self.is_empty() {
            self.text = true;
        } else if self.huge {
            self.text = later.text || later.boolean || later.local;
            self.digits = self.digits.union(later.digits);
        } else {
            *self = Self {
                integer: self.integer || later.integer,
                wide: self.wide || later.wide,
                exponent: self.exponent || later.exponent,
                point: self.point.max(later.point),
                comma: self.comma.max(later.comma),
                boolean: self.boolean || later.boolean,
                capitals: self.capitals || later.capitals,
                missing: self.missing,
                digits: self.digits.union(later.digits),
                local: self.local || later.local,
                stops_at_a_point: self.stops_at_a_point,
                ..later
            };
        }
        if self.text {
            (self.digits, self.huge, self.times, self.missing) = Default::default();
        }
    }

    #[inline]
    pub(super) fn add_any(&mut self, cell: &str) {
        match self.times.and_then(|times| times.union(Times::of(cell)?)) {
            Some(times) => self.times = Some(times),
            None if cell.is_empty() || self.text => {}
            None if is_missing(cell) => self.missing = true,
            None => self.append(Self::of(cell)),
        }
    }

    /// Of one cell, which is not empty.
    fn of(cell: &str) -> Self {
        let mut seen = Self { times: Times::of(cell), ..Self::default() };
        if seen.times.is_some() {
            return seen;
        }
        if is_infinite(cell) {
            return Self { exponent: true, digits: Digits::of(INFINITY), ..seen };
        }
        let as_written = cell;
        // With no fraction, commas or points between groups of digits may be those of an address.
        let plain = ungrouped(cell)
            .filter(|plain| plain.contains([',', '.']) || !cell.contains([',', '.']));
        let cell = plain.as_deref().unwrap_or(cell);
        let unsigned = cell.strip_prefix(['-', '−']).unwrap_or(cell);
        let (whole, rest) =
            unsigned.split_at(unsigned.bytes().take_while(u8::is_ascii_digit).count());
        let is_code = whole.is_empty() || (whole.len() > 1 && whole.starts_with('0'));
        let is_double =
            || !is_code && rest.matches([',', '.']).count() <= 1 && double(cell).is_some();
        let fraction = Fractions::of(whole.as_bytes(), rest.as_bytes());
        match rest.as_bytes() {
            [] if !is_code => match cell.parse::<i64>() {
                // As 612 345 678, it is as likely a telephone number.
                Ok(_) if plain.is_some() && whole.len() > 8 && whole.len().is_multiple_of(3) => {
                    seen.text = true
                }
                Ok(number) => (seen.integer, seen.wide) = (true, number.unsigned_abs() > 1 << 53),
                Err(_) if as_written.is_ascii() && plain.is_none() => seen.huge = true,
                Err(_) => seen.text = true,
            },
            [b',', b'0'..=b'9', ..] if is_double() => seen.comma = fraction,
            [b'.', b'0'..=b'9', ..] if is_double() => seen.point = fraction,
            // 12E3 may be a code, but no code has a signed exponent.
            [b'e' | b'E', b'+' | b'-', ..] if is_double() => seen.exponent = true,
            _ if boolean(cell).is_some() => {
                (seen.boolean, seen.capitals) = (true, cell.contains(char::is_uppercase))
            }
            _ => seen.text = true,
        }
        if seen.is_numeric() || seen.huge {
            let plain = plain_number(as_written);
            (seen.digits, seen.local) = (Digits::of(&plain), plain != as_written);
        }
        seen
    }

    /// Whether its fractions have a decimal comma, if it has any.
    pub(super) fn has_decimal_comma(self) -> Option<bool> {
        (self.point != self.comma).then_some(self.comma > self.point)
    }

    /// Whether each of its fractions could as well be thousands.
    pub(super) fn is_doubtful(self) -> bool {
        self.point.max(self.comma) == Fractions::Doubtful
    }

    pub(super) fn is_empty(self) -> bool {
        !(self.is_numeric() || self.boolean || self.text || self.huge || self.times.is_some())
    }

    fn is_numeric(self) -> bool {
        self.integer || self.exponent || self.point.max(self.comma) != Fractions::None
    }

    pub(super) fn is_blank(self) -> bool {
        self.is_empty() && !self.missing
    }

    /// Whether two of its cells might be one number in two spellings.
    pub(super) fn may_have_twins(self) -> bool {
        self.digits.style.may_have_twins()
    }

    pub(super) fn make_text(&mut self) {
        self.append(Self { text: true, ..Self::default() });
    }

    /// Its column in a table.
    pub(super) fn guess(self, name: &str, decimal_comma: bool) -> Column {
        let column = self.guess_type(name, decimal_comma);
        Column { is_respelled: self.missing || self.local || self.capitals, ..column }
    }

    fn guess_type(self, name: &str, decimal_comma: bool) -> Column {
        if let Some(times) = self.times {
            return Column::of_times(name, times, Origin::Csv);
        }
        let has_fraction = self.digits.scale > 0;
        // A decimal holds the large integers that a record has as text.
        let kind = Self { wide: false, huge: false, integer: self.integer || self.huge, ..self };
        match kind.settle(decimal_comma) {
            _ if self.is_blank() => Column::of_text(name, Content::Nulls, Origin::Csv),
            _ if self.is_empty() => Column::of_text(name, Content::Missing, Origin::Csv),
            Type::Boolean => Column::guess(name, DataType::Boolean, Origin::Csv),
            kind @ (Type::Integer | Type::Double)
                if !(self.huge && has_fraction && decimal_comma) =>
            {
                let has_fraction = has_fraction || kind == Type::Double;
                let numbers = Numbers { digits: self.digits, has_fraction, has_huge: self.huge };
                Column {
                    has_local_numbers: self.local,
                    ..Column::of_numbers(name, numbers, Origin::Csv)
                }
            }
            _ => Column::of_text(name, Content::Typed, Origin::Csv),
        }
    }

    /// Its type in a record. `decimal_comma` is the habit of the file.
    pub(super) fn settle(self, decimal_comma: bool) -> Type {
        let (own, other) =
            if decimal_comma { (self.comma, self.point) } else { (self.point, self.comma) };
        match (own, other) {
            _ if self.huge || self.times.is_some() => Type::Text,
            _ if self.text || self.is_empty() || (self.boolean && self.is_numeric()) => Type::Text,
            _ if self.boolean => Type::Boolean,
            (Fractions::None, Fractions::None) if !self.exponent => Type::Integer,
            _ if self.wide => Type::Text,
            (_, Fractions::None) => Type::Double,
            (Fractions::None, Fractions::Certain) if decimal_comma => Type::Double,
            _ => Type::Ambiguous,
        }
    }
}

impl Fractions {
    /// `rest` starts with the comma or point.
    #[inline]
    fn of(whole: &[u8], rest: &[u8]) -> Self {
        let could_be_thousands = rest.len() == 4 && whole.len() <= 3 && whole != b"0";
        if could_be_thousands { Self::Doubtful } else { Self::Certain }
    }
}

impl Type {
    pub(super) fn data_type(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Integer => DataType::Int64,
            Self::Double => DataType::Float64,
            Self::Text | Self::Ambiguous => DataType::Utf8,
        }
    }

    pub(super) fn array(self, texts: &StringArray) -> ArrayRef {
        let cells = texts.iter();
        match self {
            Self::Boolean => Arc::new(BooleanArray::from_iter(cells.map(|cell| boolean(cell?)))),
            Self::Integer => Arc::new(Int64Array::from_iter(
                cells.map(|cell| plain_number(cell?).parse::<i64>().ok()),
            )),
            Self::Double => Arc::new(Float64Array::from_iter(cells.map(|cell| double(cell?)))),
            Self::Text | Self::Ambiguous => Arc::new(texts.clone()),
        }
    }
}

#[inline]
fn is_digits(bytes: &[u8]) -> bool {
    !bytes.is_empty() && bytes.iter().all(u8::is_ascii_digit)
}

fn boolean(cell: &str) -> Option<bool> {
    [true, false]
        .into_iter()
        .find(|&value| cell.eq_ignore_ascii_case(if value { "true" } else { "false" }))
}

fn double(cell: &str) -> Option<f64> {
    number(cell).filter(|number| number.is_finite() || is_infinite(cell))
}

/// As pandas, R and databases write it.
fn is_infinite(cell: &str) -> bool {
    matches!(cell.strip_prefix('-').unwrap_or(cell), "inf" | "Inf" | "Infinity")
}
