//! Putting an append on top of a commit that came first.

use std::collections::{BTreeSet, HashMap};

use crate::manifest::{Manifest, Partition};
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
    let taken: Taken = theirs.partitions.iter().map(|partition| &partition.name).collect();
    let written: BTreeSet<usize> =
        added.iter().copied().filter_map(own.partition_finder()).collect();
    for partition in written.into_iter().map(|index| &own.partitions[index]) {
        match known.get(&partition.value) {
            Some(their) if *their == partition => {}
            None if !taken.has(&partition.name) => merged.partitions.push(partition.clone()),
            _ => return None,
        }
    }
    merged.files.add(added.into_iter().cloned().collect());
    Some(merged)
}
