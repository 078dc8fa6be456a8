//! Debezium's change events: in their envelope, in Kafka Connect's round that, or flattened to the row.

use geoshard_core::ChangeKind;

use super::{Member, members};

/// What an envelope says. The rows are JSON objects.
#[derive(Clone, Copy)]
pub(crate) struct Envelope<'a> {
    pub(crate) kind: ChangeKind,
    pub(crate) before: Option<&'a str>,
    pub(crate) after: Option<&'a str>,
}

#[inline]
pub(super) fn get<'a>(members: &[Member<'a>], wanted: &str) -> Option<&'a str> {
    members.iter().find(|(name, _)| name == wanted).map(|(_, value)| *value)
}

/// The value inside `{"schema":…,"payload":…}`, which is how Kafka Connect's JSON has it by default.
#[inline]
pub(super) fn payload<'a>(members: &[Member<'a>]) -> Option<&'a str> {
    (members.len() == 2 && get(members, "schema").is_some()).then(|| get(members, "payload"))?
}

/// The WKB in base64 and the SRID, if the value is `{"wkb":…,"srid":…}`.
pub(crate) fn geometry(value: &str) -> Option<(&str, &str)> {
    let own = (value.starts_with('{') && value.contains("\"srid\"")).then(|| members(value))??;
    get(&own, "wkb").zip(get(&own, "srid"))
}

/// What happened to a row that has lost its envelope, if it shows that it had one.
pub(super) fn flattened(members: &[Member<'_>]) -> Option<ChangeKind> {
    match get(members, "__deleted") {
        Some("\"true\"" | "true") => Some(ChangeKind::Delete),
        Some(_) => Some(ChangeKind::Snapshot),
        None => members.iter().find_map(|(_, value)| geometry(value)).map(|_| ChangeKind::Snapshot),
    }
}

impl<'a> Envelope<'a> {
    #[inline]
    pub(crate) fn of(members: &[Member<'a>]) -> Option<Self> {
        let kind = match get(members, "op")? {
            "\"c\"" => ChangeKind::Create,
            "\"r\"" => ChangeKind::Snapshot,
            "\"u\"" => ChangeKind::Update,
            "\"d\"" => ChangeKind::Delete,
            "\"t\"" if get(members, "source").is_some() => ChangeKind::Truncate,
            _ => return None,
        };
        let [before, after] =
            ["before", "after"].map(|name| get(members, name).filter(|row| row.starts_with('{')));
        let has_row = ["before", "after"]
            .iter()
            .any(|name| get(members, name).is_some_and(|row| row.starts_with(['{', 'n'])));
        (has_row || kind == ChangeKind::Truncate).then_some(Self { kind, before, after })
    }

    /// The row that gives the event its position.
    pub(crate) fn row(self) -> Option<&'a str> {
        if self.kind == ChangeKind::Delete { self.before } else { self.after }
    }
}

/// A path in an envelope's row. A user may have spelled it from the envelope.
pub(super) fn in_row(path: &str) -> &str {
    let path = path.strip_prefix("payload.").unwrap_or(path);
    path.strip_prefix("after.").unwrap_or(path)
}
