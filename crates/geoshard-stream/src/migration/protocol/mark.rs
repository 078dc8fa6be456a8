//! The `migration` header: a mark for each migration that the event's producer has been through.

use std::fmt;

/// `ID:FENCE`, with `:old` or `:new` after it on the two copies of one event.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Mark<'a> {
    pub(crate) migration: &'a str,
    /// What the producer sent before it switched topics lies behind this fence.
    pub(crate) fence: usize,
    pub(crate) copy: Copy,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Copy {
    Old,
    New,
    /// The event was not written to the old topic.
    Only,
}

impl<'a> Mark<'a> {
    /// What is no mark is passed over, so such a message is delivered like any other.
    pub(crate) fn all_in(header: Option<&'a [u8]>) -> impl Iterator<Item = Self> {
        let text = header.and_then(|header| str::from_utf8(header).ok());
        text.into_iter().flat_map(|text| text.split(',')).filter_map(|mark| {
            let mut fields = mark.split(':');
            let (migration, fence) = (fields.next()?, fields.next()?.parse().ok()?);
            let copy = match fields.next() {
                Some("old") => Copy::Old,
                Some("new") => Copy::New,
                Some(_) => return None,
                None => Copy::Only,
            };
            Some(Self { migration, fence, copy })
        })
    }

    /// The header that has this mark after those of `earlier`.
    pub(crate) fn after(self, earlier: &str) -> String {
        format!("{earlier}{}{self}", if earlier.is_empty() { "" } else { "," })
    }
}

impl fmt::Display for Mark<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let copy = match self.copy {
            Copy::Old => ":old",
            Copy::New => ":new",
            Copy::Only => "",
        };
        write!(f, "{}:{}{copy}", self.migration, self.fence)
    }
}
