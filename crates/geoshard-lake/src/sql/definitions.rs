//! The views and variables that a log's earlier statements have defined.

use std::collections::HashMap;

use sqlparser::ast::Query;

use super::filter::{Scan, TableName};
use super::relations::Views;

const MOST_VIEW_BYTES: usize = 48 << 20;
const MOST_VARIABLES: usize = 1000;

#[derive(Default)]
pub(crate) struct Definitions {
    pub(super) views: Views,
    pub(super) variables: Vec<String>,
    /// For each view, when it was last defined or read, and about what its tree takes in memory.
    uses: HashMap<String, (u64, usize)>,
    clock: u64,
    view_bytes: usize,
    forgot_views: bool,
}

impl Definitions {
    /// `length` is that of its text. False if the view is as it was.
    pub(crate) fn define_view(&mut self, name: String, query: Query, length: usize) -> bool {
        if self.view_bytes > MOST_VIEW_BYTES {
            self.forget_idle_views();
        }
        let bytes = 8000 + 100 * length;
        self.clock += 1;
        let earlier = self.uses.insert(name.clone(), (self.clock, bytes));
        self.view_bytes = self.view_bytes + bytes - earlier.map_or(0, |(_, bytes)| bytes);
        let is_new = self.views.get(&name) != Some(&query);
        self.views.insert(name, query);
        is_new
    }

    /// Some tools define a view of a new name for every query.
    fn forget_idle_views(&mut self) {
        let mut times = Vec::from_iter(self.uses.values().map(|(time, _)| *time));
        times.sort_unstable();
        let middle = times[(times.len() - 1) / 2];
        self.uses.retain(|_, (time, _)| *time > middle);
        self.views.retain(|name, _| self.uses.contains_key(name));
        self.view_bytes = self.uses.values().map(|(_, bytes)| bytes).sum();
        self.forgot_views = true;
    }

    pub(crate) fn note_use(&mut self, scans: &[Scan]) {
        for name in scans.iter().flat_map(|scan| &scan.names) {
            if let TableName::Dotted(parts) = name
                && let Some((time, _)) = parts.last().and_then(|last| self.uses.get_mut(last))
            {
                self.clock += 1;
                *time = self.clock;
            }
        }
    }

    pub(crate) fn forgot_views(&self) -> bool {
        self.forgot_views
    }

    pub(crate) fn declare(&mut self, names: Vec<String>) {
        self.variables.retain(|known| !names.contains(known));
        self.variables.extend(names);
        self.variables.drain(..self.variables.len().saturating_sub(MOST_VARIABLES));
    }

    pub(crate) fn forget_variables(&mut self) {
        self.variables.clear();
    }
}
