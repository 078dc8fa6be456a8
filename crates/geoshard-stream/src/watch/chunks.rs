//! Chunk groups that have begun and not ended, from their headers alone.

use std::collections::HashMap;

use crate::wire::{Header, Wire};

const MOST_FOLLOWED: usize = 10_000;
/// The longest delivery id has 37 bytes. Other programs can write anything.
const LONGEST_ID: usize = 64;

#[derive(Default)]
pub(super) struct OpenChunks {
    /// The highest index that each has had, and how many of its chunks have come.
    groups: HashMap<Vec<u8>, (u32, u32)>,
    /// Reading began in the middle of the topic, so perhaps in the middle of a group.
    is_midway: bool,
}

impl OpenChunks {
    pub(super) fn starting_midway(is_midway: bool) -> Self {
        Self { is_midway, ..Self::default() }
    }

    pub(super) fn add(&mut self, wire: &Wire<'_>) {
        let Some(((index, total), id)) = wire.chunk().zip(wire.header(Header::DeliveryId)) else {
            return;
        };
        let id = &id[..id.len().min(LONGEST_ID)];
        let has_room = self.groups.len() < MOST_FOLLOWED;
        let come = match self.groups.get(id) {
            Some(&(highest, _)) if index <= highest => return,
            Some((_, come)) => come + 1,
            None if has_room && (index == 0 || !self.is_midway) => 1,
            None => return,
        };
        match come < total {
            true => self.groups.insert(id.to_vec(), (index, come)),
            false => self.groups.remove(id),
        };
    }

    pub(super) fn count(&self) -> usize {
        self.groups.len()
    }
}
