use std::fmt;

use crate::Cell;

/// Where a record goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Route {
    pub(super) key: Key,
    pub(super) partition: u32,
}

impl Route {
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

/// A partition key: `CELL`, or `CELL/FINER` in a refined cell, with `#SALT` after a salted one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    cell: Cell,
    text: [u8; LONGEST_KEY],
    length: u8,
}

impl Key {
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

    /// The cell that the key starts with. It is `None` for a key that is not a cell.
    pub fn cell(&self) -> Option<Cell> {
        Some(self.cell)
    }

    /// The key as it is hashed and sent.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.text[..self.length.into()]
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
