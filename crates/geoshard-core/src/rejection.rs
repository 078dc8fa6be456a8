use std::fmt;

/// Why one record cannot be keyed. It displays the cause, the coordinate and a likely fix.
#[derive(Debug, Clone, PartialEq)]
// Boxed so that a `Result` on the hot path stays small.
pub struct Rejection(Box<(RejectionKind, String)>);

/// The class of a [`Rejection`], for programs that sort or count them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RejectionKind {
    /// The bytes are not a record of their format.
    Unparseable,
    /// The geometry is null or has no coordinates.
    Empty,
    /// A coordinate is NaN or infinite.
    NotFinite,
    /// A coordinate is not a longitude and a latitude.
    OutOfRange,
    /// The geometry breaks an OGC validity rule.
    Invalid,
    /// The record declares a CRS other than WGS 84.
    Crs,
    /// A field that the options name is missing or unusable.
    Field,
    /// The record is past a stated limit.
    Limit,
    /// The record does not fit a message, and cannot be chunked so that it does.
    TooLarge,
    /// A chunk or a pointer is damaged, or contradicts another.
    Chunk,
    /// Some of the record's chunks did not come.
    Expired,
    /// The broker would not take the message.
    Refused,
    /// Its schema cannot be had with these options. The record may well be sound.
    Schema,
    /// Its schema registry does not answer. The record may well be sound.
    Unavailable,
}

impl Rejection {
    /// A rejection that displays as `reason`.
    #[cold]
    pub fn new(kind: RejectionKind, reason: impl Into<String>) -> Self {
        Self(Box::new((kind, reason.into())))
    }

    /// The class of the fault.
    pub fn kind(&self) -> RejectionKind {
        self.0.0
    }

    /// Whether the record itself is at fault. If not, reading must stop, and not go past it.
    pub fn blames_record(&self) -> bool {
        !matches!(self.kind(), RejectionKind::Schema | RejectionKind::Unavailable)
    }

    #[cold]
    pub(crate) fn unparseable(reason: impl Into<String>) -> Self {
        Self::new(RejectionKind::Unparseable, reason)
    }

    #[cold]
    pub(crate) fn invalid(rule: &str, at: geo_types::Coord) -> Self {
        let reason = format!("invalid geometry: {rule} at {}", spell(at.x, at.y));
        Self::new(RejectionKind::Invalid, reason)
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl std::error::Error for Rejection {}

/// A coordinate for a message. Huge and tiny numbers take an exponent, not 300 digits.
pub(crate) fn spell(x: f64, y: f64) -> String {
    let short = |value: f64| format!("{value:?}").trim_end_matches(".0").to_owned();
    format!("({}, {})", short(x), short(y))
}

/// The start of a user's text, escaped and short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    const LONGEST: usize = 60;
    let start: String = text.chars().take(LONGEST).collect();
    let cut = if start.len() < text.len() { "…" } else { "" };
    format!("{start:?}{cut}")
}
