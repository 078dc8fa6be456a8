//! Changing a record's geometry on request: cutting it at the antimeridian, and making it valid.

mod antimeridian;
mod repair;

use geo::Area;
use geo_types::{Coord, Geometry as Shape};
use geoshard_core::{Geometry, Record, Rejection, RejectionKind};
use rstar::RTree;
use rstar::primitives::GeomWithData;

use crate::Wkb;
use crate::geometry::{Parts, with_geometry};
use crate::wkb::{from_geojson, writing};

/// Which changes may be made to a geometry. With none, it only puts records through validation.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Normalizer {
    /// Make invalid polygons valid.
    pub repair: bool,
    /// Take an edge of over 180° the short way round, and cut its shape at the antimeridian.
    pub split_antimeridian: bool,
}

impl Normalizer {
    /// Appends the record as one line that passes validation, and gives what was changed, as a phrase.
    ///
    /// # Errors
    /// If it does not pass validation, even after the changes that are allowed.
    pub fn write_line(self, record: &[u8], out: &mut Vec<u8>) -> Result<Option<String>, Rejection> {
        let checked = Record::parse(record);
        let may_change = match &checked {
            Ok(record) => {
                self.split_antimeridian
                    && record.geometry().bbox()[2] - record.geometry().bbox()[0] > 180.0
            }
            Err(fault) if fault.kind() == RejectionKind::OutOfRange => self.split_antimeridian,
            Err(fault) => fault.kind() == RejectionKind::Invalid,
        };
        let changed = may_change
            .then(|| self.change(record, checked.as_ref().err()))
            .flatten()
            .transpose()?;
        let again = changed.as_ref().map(|(bytes, _)| Record::parse(bytes));
        let line = again.unwrap_or(checked)?.line();
        // Validation lets a Feature leave out its type, but other readers do not.
        let untyped =
            (!line.starts_with("{\"type\"")).then(|| Parts::of(line.as_bytes())).flatten();
        let opening = untyped.map_or("{", |parts| parts.opening());
        out.extend_from_slice(opening.as_bytes());
        out.extend_from_slice(&line.as_bytes()[1..]);
        out.push(b'\n');
        Ok(changed.map(|(_, change)| change))
    }

    /// It is `None` if there is nothing that it may change.
    fn change(
        self,
        record: &[u8],
        fault: Option<&Rejection>,
    ) -> Option<Result<(Vec<u8>, String), Rejection>> {
        let (parts, mut bytes, mut heights) = (Parts::of(record)?, Vec::new(), Vec::new());
        from_geojson::write(&parts.geometry, &mut bytes)?;
        let wkb = Wkb::parse(&bytes)?;
        let (mut shape, mut changes) = (wkb.to_shape(), Vec::new());
        let mut fault = fault.cloned();
        let unwrapped = antimeridian::unwrap(&shape);
        if let Some((unwrapped, fault)) =
            unwrapped.as_ref().zip(fault.as_ref()).filter(|_| !self.split_antimeridian)
        {
            // A repair would take its long edges as they are, round the far side of the Earth.
            if antimeridian::check(unwrapped).is_ok() || !self.repair {
                let reason = format!(
                    "{fault}; it seems to cross the antimeridian, so give `split_antimeridian=`"
                );
                return Some(Err(Rejection::new(fault.kind(), reason)));
            }
            changes.push(
                "its edges of over 180° were kept, which `split_antimeridian=` would cut"
                    .to_owned(),
            );
        } else if let Some(unwrapped) = unwrapped {
            // The cut would repair it too, so it is judged first.
            fault = antimeridian::check(&unwrapped).err();
            if let Some(fault) = fault.as_ref().filter(|_| !self.repair) {
                return Some(Err(fault.clone()));
            }
            shape = antimeridian::cut(&shape)?;
            changes.push("cut at the antimeridian".to_owned());
        }
        if let Some(fault) =
            fault.filter(|fault| self.repair && fault.kind() == RejectionKind::Invalid)
        {
            if Geometry::try_from(shape.clone()).is_err() {
                shape = repair::valid(&shape)?;
            }
            let (parts, area) = (repair::count_parts(&shape), shape.unsigned_area());
            if parts == 0 {
                let reason = format!("{fault}, and nothing of it is left after repair");
                return Some(Err(Rejection::new(RejectionKind::Invalid, reason)));
            }
            let plural = if parts == 1 { "" } else { "s" };
            changes.push(format!(
                "repaired ({fault}); it now has {parts} part{plural}, of {area:.3e} square degrees"
            ));
        }
        wkb.add_heights(&mut heights);
        (!changes.is_empty())
            .then(|| Ok((with_geometry(parts, &to_wkb(&shape, heights)), changes.join(", and "))))
    }
}

/// A new vertex takes the height of the nearest old one.
fn to_wkb(shape: &Shape, heights: Vec<(Coord, f64)>) -> Vec<u8> {
    let wrapped = |at: Coord| [at.x.rem_euclid(360.0), at.y];
    let known = RTree::bulk_load(
        heights.into_iter().map(|(at, height)| GeomWithData::new(wrapped(at), height)).collect(),
    );
    let height =
        |at: Coord| known.nearest_neighbor(wrapped(at)).map_or(f64::NAN, |nearest| nearest.data);
    let mut bytes = Vec::new();
    writing::write_shape(shape, (known.size() > 0).then_some(&height), &mut bytes);
    bytes
}
