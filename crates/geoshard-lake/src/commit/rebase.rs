//! Putting an append on top of a commit that came first.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use crate::manifest::{Level, Manifest, Partition};
use crate::names::Taken;

/// `theirs` with what `own` has added to `base`. `None` if the new files would not fit it, or if both
/// may have read the same rows.
pub(super) fn onto(theirs: &Manifest, base: &Manifest, own: &Manifest) -> Option<Manifest> {
    let same_columns = theirs.schema == base.schema || theirs.schema == own.schema;
    if theirs.layout != base.layout || own.layout != base.layout || !same_columns {
        return None;
    }
    let mut merged = theirs.clone();
    merged.schema.clone_from(&own.schema);
    merged.sources = own.sources.rebased(&base.sources, &theirs.sources)?;

    let added = own.files.beyond(&base.files);
    let known: HashMap<_, &Partition> =
        theirs.partitions.iter().map(|one| (&one.value, one)).collect();
    let levels = Vec::from_iter(theirs.layout.levels().map(|level| Names::at(level, theirs)));
    let written: BTreeSet<usize> =
        added.iter().copied().filter_map(own.partition_finder()).collect();
    for partition in written.into_iter().map(|index| &own.partitions[index]) {
        match known.get(&partition.value) {
            Some(their) if *their == partition => {}
            None if levels.iter().all(|names| names.allow(partition)) => {
                merged.partitions.push(partition.clone())
            }
            _ => return None,
        }
    }
    merged.files.add(added.into_iter().cloned().collect());
    Some(merged)
}

/// The names that a lake has given at one level of its directories.
struct Names<'a> {
    level: Level<'a>,
    by_value: HashMap<Option<Cow<'a, str>>, &'a str>,
    taken: Taken,
}

impl<'a> Names<'a> {
    fn at(level: Level<'a>, lake: &'a Manifest) -> Self {
        let named = lake.partitions.iter().map(|one| (level.value_of(one), level.name_of(one)));
        let by_value: HashMap<_, _> = named.collect();
        Self { level, taken: by_value.values().collect(), by_value }
    }

    /// Whether a new partition gives its value the same name, or a new value a free one.
    fn allow(&self, partition: &'a Partition) -> bool {
        let name = self.level.name_of(partition);
        let known = self.by_value.get(&self.level.value_of(partition));
        known.map_or(!self.taken.has(name), |known| *known == name)
    }
}
