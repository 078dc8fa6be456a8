//! The sums of a sink's commits, and the notes that it has given.

use std::collections::HashSet;

use geoshard_lake::Written;

use crate::Notice;
use crate::service::Service;

/// What lasts through every start.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) total: Written,
    told: HashSet<String>,
}

impl Tally {
    pub(super) fn add(&mut self, written: &Written, service: &Service) {
        written.notes.iter().for_each(|note| self.tell(note, service));
        let total = &mut self.total;
        total.keys.clone_from(&written.keys);
        (total.rows, total.bytes, total.files) =
            (total.rows + written.rows, total.bytes + written.bytes, total.files + written.files);
        total.rows_removed += written.rows_removed;
        total.rows_rewritten += written.rows_rewritten;
        total.placeless += written.placeless;
    }

    /// Most notes would come with every commit, with other counts.
    pub(super) fn tell(&mut self, note: &str, service: &Service) {
        const MOST_REMEMBERED: usize = 10_000;
        if self.told.len() >= MOST_REMEMBERED {
            self.told.clear();
        }
        if self.told.insert(note.replace(|own: char| own.is_ascii_digit(), "")) {
            service.observer.notice(Notice::Note(note));
        }
    }
}
