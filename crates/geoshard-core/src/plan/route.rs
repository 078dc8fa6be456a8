use std::fmt;
use std::sync::Arc;

use crate::Cell;

/// Where a record goes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Route {
    pub(super) key: Key,
    pub(super) partition: u32,
}

impl Route {
    /// One with no key.
    #[doc(hidden)]
    pub fn keyless(partition: u32) -> Self {
        Self { key: Key(Spelling::None), partition }
    }

    /// Records with equal keys keep their order.
    #[inline]
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// From 0 to one less than the plan's partitions.
    #[inline]
    pub fn partition(&self) -> u32 {
        self.partition
    }
}

/// Two cells of 30 digits, their separator, and a salt with its own.
const LONGEST_KEY: usize = 30 + 1 + 30 + 4;

/// A partition key: an area's name, some fields' values, `CELL`, or `CELL/FINER` in a refined cell. A salted key ends
/// in `#SALT`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key(Spelling);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Spelling {
    Cell(CellKey),
    Name(Arc<str>),
    None,
}

/// The key of a cell, held in place so that routing allocates nothing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct CellKey {
    cell: Cell,
    text: [u8; LONGEST_KEY],
    length: u8,
}

impl CellKey {
    #[inline]
    pub(crate) fn new(cell: Cell) -> Self {
        let mut text = [0; LONGEST_KEY];
        let length = cell.spell(&mut text) as u8;
        Self { cell, text, length }
    }

    pub(crate) fn refined(mut self, finer: Cell) -> Self {
        self.push(b"/");
        self.length += finer.spell(&mut self.text[self.length.into()..]) as u8;
        self
    }

    pub(crate) fn salted(mut self, salt: usize) -> Self {
        self.push(b"#");
        self.push(itoa::Buffer::new().format(salt).as_bytes());
        self
    }

    fn push(&mut self, bytes: &[u8]) {
        self.text[self.length.into()..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len() as u8;
    }

    #[inline]
    pub(crate) fn key(self) -> Key {
        Key(Spelling::Cell(self))
    }
}

impl Key {
    pub(crate) fn named(name: Arc<str>) -> Self {
        Self(Spelling::Name(name))
    }

    /// The cell that the key starts with. It is `None` for a key that is not a cell.
    pub fn cell(&self) -> Option<Cell> {
        match &self.0 {
            Spelling::Cell(key) => Some(key.cell),
            _ => None,
        }
    }

    /// False under a plan that has no key. Its text is then empty.
    #[inline]
    pub fn is_some(&self) -> bool {
        self.0 != Spelling::None
    }

    /// The key as it is hashed and sent.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        match &self.0 {
            Spelling::Cell(key) => &key.text[..key.length.into()],
            Spelling::Name(name) => name.as_bytes(),
            Spelling::None => b"",
        }
    }

    /// The key as text.
    pub fn as_str(&self) -> &str {
        str::from_utf8(self.as_bytes()).unwrap_or_default()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
