//! How far each of a lake's sources has been read.

use std::collections::{BTreeMap, HashSet};

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::StoredSchema;

/// Only the latest are kept, since only those are run again.
const BATCH_IDS: usize = 10_000;

const LEAST_ROWS: usize = 8;

/// Where to go on reading each topic, by its identity. The values are the stream crate's.
pub type Offsets = BTreeMap<String, serde_json::Value>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sources {
    /// Oldest first. A file that has grown has one for each time that it was read.
    pub(crate) files: Vec<Receipt>,
    pub(crate) topics: Offsets,
    pub(crate) batches: Vec<String>,
    /// The sets of a sink's dead letters whose messages were passed over, and have not landed since.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) letters: Vec<String>,
    /// From version 1: a digest of the path, size and stamp of each file that was appended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) appended: Vec<String>,
    /// Whether the lake has rows from version 1, which did not record every source.
    #[serde(default, rename = "partial", skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_partial: bool,
    /// Of such a lake, the least hashes of its rows before any was removed, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) sample: Vec<Digest<u64>>,
    /// The lake's earlier schemas under which rows had other hashes, oldest first. During a write it has the
    /// lake's last one too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) schemas: Vec<StoredSchema>,
    /// The columns that a write was last told to make geometries from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) geometry_from: Vec<String>,
    /// By a topic's address, how its messages last became rows. The values are the jobs crate's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) topic_options: BTreeMap<String, serde_json::Value>,
}

/// A file whose rows the lake has taken.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Receipt {
    /// Its real path or its URL. A pipe has none.
    pub(crate) path: Option<String>,
    /// An object's ETag, which saves fetching it again.
    pub(crate) stamp: Option<String>,
    pub(crate) bytes: u64,
    /// Of its Hive keys, any files that are read with it, and its bytes.
    pub(crate) content: Digest<u128>,
    /// Of its first bytes, by which a longer file finds the receipts that it may start with.
    pub(crate) head: Digest<u64>,
    #[serde(flatten)]
    pub(crate) rows: RowDigests,
    pub(crate) rejected: u64,
    pub(crate) last_rejected: Digest<u64>,
    /// The contents of the files that had left its directory, and whose rows it or its neighbours then held.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) succeeds: Vec<Digest<u128>>,
}

/// What tells that a file starts with the same rows, though it was saved afresh.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RowDigests {
    pub(crate) rows: u64,
    pub(crate) first_row: Digest<u64>,
    pub(crate) last_row: Digest<u64>,
    /// The sum of each row's hash.
    pub(crate) all_rows: Digest<u64>,
    /// The least of those hashes, in order. A file that shares many of its rows is likely to have one.
    pub(crate) least_rows: Vec<Digest<u64>>,
}

/// It is stored in hexadecimal, since many readers of JSON round large numbers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Digest<T>(pub(crate) T);

impl<T: std::fmt::LowerHex> Serialize for Digest<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:x}", self.0))
    }
}

impl<'de, T: TryFrom<u128>> Deserialize<'de> for Digest<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = u128::from_str_radix(&String::deserialize(deserializer)?, 16).ok();
        number
            .and_then(|number| number.try_into().ok())
            .map(Self)
            .ok_or(D::Error::custom("a digest is damaged"))
    }
}

fn least(hashes: impl Iterator<Item = u64>) -> Vec<Digest<u64>> {
    let mut least = [u64::MAX; LEAST_ROWS];
    for hash in hashes {
        if hash < least[LEAST_ROWS - 1] && !least.contains(&hash) {
            least[LEAST_ROWS - 1] = hash;
            least.sort_unstable();
        }
    }
    least.into_iter().take_while(|&hash| hash < u64::MAX).map(Digest).collect()
}

impl RowDigests {
    pub(crate) fn of(hashes: &[u64]) -> Self {
        let or_zero = |hash: Option<&u64>| Digest(hash.copied().unwrap_or(0));
        Self {
            rows: hashes.len() as u64,
            first_row: or_zero(hashes.first()),
            last_row: or_zero(hashes.last()),
            all_rows: Digest(hashes.iter().copied().fold(0, u64::wrapping_add)),
            least_rows: least(hashes.iter().copied()),
        }
    }

    /// In any order.
    pub(crate) fn has_same_rows(&self, other: &Self) -> bool {
        (self.rows, self.all_rows) == (other.rows, other.all_rows)
    }

    pub(crate) fn followed_by(self, later: Self) -> Self {
        match (self.rows, later.rows) {
            (0, _) => later,
            (_, 0) => self,
            _ => Self {
                rows: self.rows + later.rows,
                last_row: later.last_row,
                all_rows: Digest(self.all_rows.0.wrapping_add(later.all_rows.0)),
                least_rows: least(
                    self.least_rows.iter().chain(&later.least_rows).map(|hash| hash.0),
                ),
                ..self
            },
        }
    }
}

impl Sources {
    pub(crate) fn add_batch(&mut self, id: &str) {
        self.batches.push(id.to_owned());
        self.batches.drain(..self.batches.len().saturating_sub(BATCH_IDS));
    }

    /// Says whether it had all that have `landed`.
    pub(crate) fn change_letters<'a>(
        &mut self,
        landed: &[String],
        new: impl IntoIterator<Item = &'a String>,
    ) -> bool {
        let count = self.letters.extract_if(.., |id| landed.contains(id)).count();
        self.letters.extend(new.into_iter().cloned());
        self.letters.drain(..self.letters.len().saturating_sub(BATCH_IDS));
        count == landed.len()
    }

    /// Takes over the record of a lake whose rows are all copied.
    pub(crate) fn inherit(&mut self, other: &Self) {
        self.files.extend_from_slice(&other.files);
        self.topics.extend(other.topics.clone());
        other.batches.iter().for_each(|id| self.add_batch(id));
        self.change_letters(&[], &other.letters);
        self.appended.extend_from_slice(&other.appended);
        self.is_partial |= other.is_partial;
        if self.sample.is_empty() {
            self.sample.clone_from(&other.sample);
        }
        self.schemas.extend_from_slice(&other.schemas);
        self.geometry_from.clone_from(&other.geometry_from);
        self.topic_options.extend(other.topic_options.clone());
    }

    /// With what one append added to `before`, unless that went on from an input that this record lacks.
    pub(crate) fn with_picked(&self, before: &Self, after: &Self) -> Option<Self> {
        let added = after.files.strip_prefix(&before.files[..])?;
        let goes_on_from = |lacking: &Receipt| {
            let is_same = |own: &Receipt| {
                own.rows.first_row == lacking.rows.first_row
                    || (own.path.is_some() && own.path == lacking.path)
            };
            added.iter().any(is_same)
        };
        if before.files.iter().any(|own| goes_on_from(own) && !self.files.contains(own)) {
            return None;
        }
        let before = Self { files: self.files.clone(), ..before.clone() };
        Self { files: [&self.files, added].concat(), ..after.clone() }.rebased(&before, self)
    }

    /// `theirs` with what this record has added to `base`, unless both may have read the same rows.
    pub(crate) fn rebased(&self, base: &Self, theirs: &Self) -> Option<Self> {
        let own_files = self.files.strip_prefix(&base.files[..])?;
        let their_files = theirs.files.strip_prefix(&base.files[..])?;
        let may_overlap = |own: &Receipt| {
            their_files.iter().any(|their| own.rows.first_row == their.rows.first_row)
        };
        if own_files.iter().any(may_overlap) {
            return None;
        }
        let mut merged = theirs.clone();
        merged.files.extend_from_slice(own_files);
        let [own_letters, base_letters] =
            [self, base].map(|one| HashSet::<&String>::from_iter(&one.letters));
        let landed =
            Vec::from_iter(base.letters.iter().filter(|id| !own_letters.contains(id)).cloned());
        if !merged
            .change_letters(&landed, self.letters.iter().filter(|id| !base_letters.contains(id)))
        {
            return None;
        }
        let changed = self
            .topic_options
            .iter()
            .filter(|(topic, own)| base.topic_options.get(*topic) != Some(own));
        merged.topic_options.extend(changed.map(|(topic, own)| (topic.clone(), own.clone())));
        merged
            .schemas
            .extend(self.schemas.iter().filter(|own| !theirs.schemas.contains(own)).cloned());
        for (topic, offsets) in
            self.topics.iter().filter(|(topic, own)| base.topics.get(*topic) != Some(own))
        {
            if merged.topics.insert(topic.clone(), offsets.clone()).as_ref()
                != base.topics.get(topic)
            {
                return None;
            }
        }
        match self.batches.last().filter(|_| self.batches != base.batches) {
            Some(id) if theirs.batches.contains(id) => return None,
            Some(id) => merged.add_batch(id),
            None => {}
        }
        Some(merged)
    }
}
