//! Sets of partitions.

use std::slice;
use std::sync::Arc;

/// The partitions of a piece of ground. Lists are in order, and have two or more.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Owners {
    One(u32),
    /// A salted cell, whose every point can go to each of these.
    Salted(Arc<[u32]>),
    /// A border may run through it, between these.
    Among(Arc<[u32]>),
    /// Only its parts can tell.
    Any,
}

impl Owners {
    pub(super) fn salted(partitions: Vec<u32>) -> Self {
        Self::listing(partitions, Self::Salted)
    }

    pub(super) fn among(partitions: Vec<u32>) -> Self {
        Self::listing(partitions, Self::Among)
    }

    fn listing(mut partitions: Vec<u32>, several: fn(Arc<[u32]>) -> Self) -> Self {
        partitions.sort_unstable();
        partitions.dedup();
        match partitions[..] {
            [only] => Self::One(only),
            _ => several(partitions.into()),
        }
    }

    /// Whether all its points have the same partitions.
    #[inline]
    pub(crate) fn is_settled(&self) -> bool {
        matches!(self, Self::One(_) | Self::Salted(_))
    }

    /// It is empty where they are not known.
    #[inline]
    pub(crate) fn listed(&self) -> &[u32] {
        match self {
            Self::One(only) => slice::from_ref(only),
            Self::Salted(all) | Self::Among(all) => all,
            Self::Any => &[],
        }
    }
}

/// The partitions that a search has found, in order.
pub(super) struct Found {
    pub(super) partitions: Vec<u32>,
    /// With this many, there is nothing more to look for.
    enough: usize,
}

impl Found {
    pub(super) fn up_to(enough: u32) -> Self {
        Self { partitions: Vec::new(), enough: enough as usize }
    }

    pub(super) fn has_all(&self, owners: &Owners) -> bool {
        let is_found = |partition| self.partitions.binary_search(partition).is_ok();
        self.partitions.len() >= self.enough
            || (!matches!(owners, Owners::Any) && owners.listed().iter().all(is_found))
    }

    pub(super) fn add(&mut self, owners: &Owners) {
        for &partition in owners.listed() {
            if let Err(index) = self.partitions.binary_search(&partition) {
                self.partitions.insert(index, partition);
            }
        }
    }
}
