//! Keys that are made from a record's own fields, and their order.

use std::borrow::Cow;

use super::PlanError;
use crate::hash::sha256_prefix;
use crate::limits::{MAX_KEY_BYTES, MAX_KEY_FIELDS, MAX_SALTS};
use crate::{Record, Rejection, RejectionKind};

/// The fields that make a key. With several, their values are joined by `|`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FieldKey {
    pub(crate) names: Vec<String>,
    pub(crate) spread: Spread,
}

/// A remedy for a key that only grows, such as a time, and so piles onto the last range.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Spread {
    /// The key as it is.
    #[default]
    None,
    /// A hash of the key, modulo this, comes first. A scan becomes as many scans.
    Salt(u32),
    /// The key's characters in reverse. There are no scans.
    Reverse,
    /// A hash of the key. There are no scans.
    Hash,
}

impl FieldKey {
    /// # Errors
    /// If there are no names or too many, or the number of salts is out of range.
    pub fn new(names: Vec<String>, spread: Spread) -> Result<Self, PlanError> {
        let fault = match spread {
            _ if !(1..=MAX_KEY_FIELDS).contains(&names.len())
                || names.iter().any(String::is_empty) =>
            {
                format!("a key has 1 to {MAX_KEY_FIELDS} fields, each with a name")
            }
            Spread::Salt(salts) if !(2..=MAX_SALTS).contains(&salts) => {
                format!("a key has 2 to {MAX_SALTS} salts")
            }
            _ => return Ok(Self { names, spread }),
        };
        Err(PlanError::Option(fault))
    }

    /// The names of its fields, in order.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Its remedy for a sequential key.
    pub fn spread(&self) -> Spread {
        self.spread
    }

    pub(crate) fn value<'a>(record: &Record<'a>, name: &str) -> Result<Cow<'a, str>, Rejection> {
        let value = record.field(name)?;
        let too_long = || {
            Rejection::new(
                RejectionKind::Limit,
                format!("the field {name:?} is over a key's limit of {MAX_KEY_BYTES} bytes"),
            )
        };
        Some(value).filter(|value| value.len() <= MAX_KEY_BYTES).ok_or_else(too_long)
    }

    /// What the values become once they are spread.
    pub(crate) fn parts<'a>(&self, mut values: Vec<Cow<'a, str>>) -> Vec<Cow<'a, str>> {
        let digest =
            |values: &[Cow<'_, str>]| sha256_prefix(join(values, values.len() > 1).as_bytes());
        match self.spread {
            Spread::None => {}
            Spread::Salt(salts) => {
                values.insert(0, (digest(&values) % u64::from(salts)).to_string().into())
            }
            Spread::Reverse => {
                values = vec![join(&values, values.len() > 1).chars().rev().collect()]
            }
            Spread::Hash => values = vec![format!("{:016x}", digest(&values)).into()],
        }
        values
    }

    /// The record's values of these fields as one text, as a key spells them.
    ///
    /// # Errors
    /// If it lacks one.
    #[doc(hidden)]
    pub fn joined<'a>(record: &Record<'a>, paths: &[String]) -> Result<Cow<'a, str>, Rejection> {
        match paths {
            [only] => record.field(only),
            _ => {
                let values = paths.iter().map(|path| record.field(path));
                Ok(join(&values.collect::<Result<Vec<_>, _>>()?, true).into())
            }
        }
    }

    pub(crate) fn can_scan(&self) -> bool {
        matches!(self.spread, Spread::None | Spread::Salt(_))
    }

    fn is_composite(&self) -> bool {
        matches!(self.spread, Spread::Salt(_)) || (self.names.len() > 1 && self.can_scan())
    }

    /// The text of a key, or of the start of one.
    pub(crate) fn spell(&self, parts: &[impl AsRef<str>]) -> String {
        join(parts, self.is_composite())
    }

    /// Undoes [`spell`](Self::spell).
    pub(crate) fn parse(&self, text: &str) -> Vec<String> {
        let (mut parts, mut part, mut characters) = (Vec::new(), String::new(), text.chars());
        while let Some(character) = characters.next() {
            match character {
                '|' if self.is_composite() => parts.push(std::mem::take(&mut part)),
                '\\' if self.is_composite() => part.extend(characters.next()),
                other => part.push(other),
            }
        }
        parts.push(part);
        parts
    }

    /// Bytes that sort as the key does: part by part, with numbers as numbers and before any text.
    pub(crate) fn order(&self, parts: &[impl AsRef<str>]) -> Vec<u8> {
        let mut out = Vec::with_capacity(32);
        for part in parts.iter().map(AsRef::as_ref) {
            if !(self.can_scan() && order_number(part, &mut out).is_some()) {
                out.push(4);
                // No byte of UTF-8 is 255, so all can move up to leave 0 for the end.
                out.extend(part.bytes().map(|byte| byte + 1).chain([0]));
            }
        }
        out
    }
}

fn join(parts: &[impl AsRef<str>], is_composite: bool) -> String {
    let mut text = String::new();
    for (index, part) in parts.iter().enumerate() {
        text.extend((index > 0).then_some('|'));
        for character in part.as_ref().chars() {
            text.extend((is_composite && matches!(character, '|' | '\\')).then_some('\\'));
            text.push(character);
        }
    }
    text
}

/// Exact at any length. Zeros may lead, or `01234` would come after `99501`.
fn order_number(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    let is_digits =
        |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    let is_number = is_digits(whole) && is_digits(fraction);
    let exponent = exponent.parse::<i16>().ok().filter(|_| is_number)?;
    let digits = [whole, fraction].concat();
    let significant = digits.trim_start_matches('0');
    let power =
        i32::from(exponent) + whole.len() as i32 - (digits.len() - significant.len()) as i32;
    let (tag, flip) = match significant {
        "" => {
            out.push(2);
            return Some(());
        }
        _ if unsigned.len() < text.len() => (1, 255),
        _ => (3, 0),
    };
    let magnitude = (power ^ i32::MIN)
        .to_be_bytes()
        .into_iter()
        .chain(significant.trim_end_matches('0').bytes())
        .chain([0]);
    out.push(tag);
    out.extend(magnitude.map(|byte| byte ^ flip));
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_order_as_numbers_and_then_text_as_text() {
        let key = FieldKey::new(vec!["a".into(), "b".into()], Spread::None).unwrap();
        let rising = [
            "-1e3",
            "-10.5",
            "-10",
            "-9",
            "-0.01",
            "0",
            "0|a",
            "1e-7",
            "0.5",
            "007",
            "9",
            "9|2",
            "9|10",
            "10",
            "9007199254740992",
            "9007199254740993",
            "1E+30",
            "",
            "a",
            "a|1",
            r"a\|",
            "é",
        ];
        let orders = rising.map(|text| key.order(&key.parse(text)));
        assert!(orders.is_sorted_by(|a, b| a < b));
        assert_eq!(rising.map(|text| key.spell(&key.parse(text))), rising);
        assert_eq!(key.order(&["1.50", "-0"]), key.order(&["15e-1", "0.0"]));
    }
}
