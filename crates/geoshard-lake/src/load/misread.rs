//! What is the same in a row as 0.1.0 read it and as it is read now.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray};
use geoshard_io::Wkb;

/// 0.1.0 took some Shapefiles in Web Mercator for Mercator, which moves a latitude by less than this.
pub(super) const LATITUDE_ERROR: f64 = 0.2;

/// How far a hash passes over what 0.1.0 read otherwise.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Leniency {
    #[default]
    None,
    /// Rows with one hash are the same row. Words for a missing value, and the nesting of rings, do not count.
    SameRow,
    /// They may be. Of text, only ASCII letters and digits count, since quotes and code pages were misread.
    Alike,
    /// Nor do latitudes count.
    AlikeInShapefile,
}

impl Leniency {
    pub(super) fn keeps_only_ascii(self) -> bool {
        matches!(self, Self::Alike | Self::AlikeInShapefile)
    }

    /// What counts of each geometry in a column of WKB.
    pub(super) fn of_geometries(self, column: &ArrayRef) -> ArrayRef {
        let reduced = |bytes: &[u8]| {
            let wkb = Wkb::parse(bytes)?;
            if self == Self::AlikeInShapefile {
                let bounds = wkb.bounds(false)?;
                return Some([bounds.xmin, bounds.xmax].map(f64::to_le_bytes).concat());
            }
            let mut rings = Some(wkb.rings()).filter(|rings| rings.len() > 1)?;
            rings.sort_unstable();
            Some(rings.concat())
        };
        let all = column.as_binary::<i32>().iter();
        let all = all.map(|bytes| bytes.map(|own| reduced(own).unwrap_or_else(|| own.to_vec())));
        Arc::new(BinaryArray::from_iter(all))
    }
}
