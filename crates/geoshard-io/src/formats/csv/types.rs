//! The type of a column, from all of its cells. What a number would not give back stays text.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray};
use arrow_schema::DataType;

use crate::geometry::{number, ungrouped};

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
    text: bool,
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
    #[inline]
    pub(super) fn add(&mut self, cell: &str) {
        if !self.text && self.add_plain_number(cell.as_bytes()).is_none() {
            self.add_any(cell);
        }
    }

    /// The fast path, for digits with at most one point among them that are too few to be out of range.
    #[inline]
    fn add_plain_number(&mut self, cell: &[u8]) -> Option<()> {
        let unsigned = cell.strip_prefix(b"-").unwrap_or(cell);
        let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (whole, rest) = unsigned.split_at(whole);
        match (whole, rest) {
            ([] | [b'0', _, ..], _) => return None,
            _ if whole.len() > 15 => return None,
            (_, []) => self.integer = true,
            (_, [b'.', fraction @ ..]) if is_digits(fraction) => {
                self.point = self.point.max(Fractions::of(whole, rest));
            }
            _ => return None,
        }
        Some(())
    }

    /// Gives what adding the cells of `later` would. Nothing counts after the first text.
    pub(super) fn append(&mut self, later: Self) {
        if !self.text {
            *self = Self {
                integer: self.integer || later.integer,
                wide: self.wide || later.wide,
                exponent: self.exponent || later.exponent,
                point: self.point.max(later.point),
                comma: self.comma.max(later.comma),
                boolean: self.boolean || later.boolean,
                text: later.text,
            };
        }
    }

    pub(super) fn add_any(&mut self, cell: &str) {
        // With no fraction, marks between groups of digits are as likely a telephone number's.
        let plain = (!self.text)
            .then(|| ungrouped(cell))
            .flatten()
            .filter(|plain| plain.contains([',', '.']));
        let cell = plain.as_deref().unwrap_or(cell);
        let unsigned = cell.strip_prefix(['-', '−']).unwrap_or(cell);
        let (whole, rest) =
            unsigned.split_at(unsigned.bytes().take_while(u8::is_ascii_digit).count());
        let is_code = whole.is_empty() || (whole.len() > 1 && whole.starts_with('0'));
        let is_double =
            || !is_code && rest.matches([',', '.']).count() <= 1 && double(cell).is_some();
        let fraction = Fractions::of(whole.as_bytes(), rest.as_bytes());
        match rest.as_bytes() {
            _ if cell.is_empty() || self.text => {}
            [] if !is_code => match cell.parse::<i64>() {
                Ok(number) => {
                    (self.integer, self.wide) = (true, self.wide || number.unsigned_abs() > 1 << 53)
                }
                Err(_) => self.text = true,
            },
            [b',', b'0'..=b'9', ..] if is_double() => self.comma = self.comma.max(fraction),
            [b'.', b'0'..=b'9', ..] if is_double() => self.point = self.point.max(fraction),
            // 12E3 may be a code, but no code has a signed exponent.
            [b'e' | b'E', b'+' | b'-', ..] if is_double() => self.exponent = true,
            _ if boolean(cell).is_some() => self.boolean = true,
            _ => self.text = true,
        }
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
        !(self.is_numeric() || self.boolean || self.text)
    }

    fn is_numeric(self) -> bool {
        self.integer || self.exponent || self.point.max(self.comma) != Fractions::None
    }

    /// `decimal_comma` is the habit of the file.
    pub(super) fn settle(self, decimal_comma: bool) -> Type {
        let (own, other) =
            if decimal_comma { (self.comma, self.point) } else { (self.point, self.comma) };
        match (own, other) {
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
            Self::Integer => {
                Arc::new(Int64Array::from_iter(cells.map(|cell| cell?.parse::<i64>().ok())))
            }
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
    number(cell).filter(|number| number.is_finite())
}
