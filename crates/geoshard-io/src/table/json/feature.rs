//! One JSON record, taken apart into the values of a row.

use geoshard_core::{RecordFormat, Rejection, Scanner, check_geojson_crs};
use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use super::flat_geometry;
use crate::geometry::unparseable;
use crate::json_format::{Located, Member, members};
use crate::wkb::from_geojson;
use crate::{JsonConverter, Wkb};

/// A name may be among its members twice.
#[derive(Default)]
pub(super) struct Feature<'a> {
    /// Members of the Feature itself, such as `id`.
    pub(super) own: Vec<Member<'a>>,
    pub(super) properties: Vec<Member<'a>>,
    /// It is empty for a null geometry.
    pub(super) wkb: Vec<u8>,
    /// Whether the text was a plain object, and not GeoJSON.
    pub(super) was_plain: bool,
}

impl<'a> Feature<'a> {
    /// Takes GeoJSON in WGS 84 with any geometry that has its type's structure. Validation explains
    /// those that have not.
    pub(super) fn parse(bytes: &'a [u8], converter: &JsonConverter) -> Result<Self, Rejection> {
        Self::read(bytes).ok_or_else(|| {
            let unexplained = || unparseable("it is not a GeoJSON Feature or geometry");
            converter.format.parse(bytes).err().unwrap_or_else(unexplained)
        })
    }

    fn read(bytes: &'a [u8]) -> Option<Self> {
        let mut own: IndexMap<String, &'a RawValue> = serde_json::from_slice(bytes).ok()?;
        let geometry: Value = match own.get("type").map(|kind| kind.get()) {
            None | Some("\"Feature\"") => {
                serde_json::from_str(own.shift_remove("geometry")?.get()).ok()?
            }
            Some(_) => {
                own.retain(|name, _| !matches!(name.as_str(), "coordinates" | "geometries"));
                serde_json::from_slice(bytes).ok()?
            }
        };
        own.get("crs").map_or(Ok(()), |crs| check_geojson_crs(crs.get())).ok()?;
        geometry.get("crs").map_or(Ok(()), |crs| check_geojson_crs(&crs.to_string())).ok()?;
        let properties = match own.get("properties").map(|&properties| properties.get()) {
            None | Some("null") => Vec::new(),
            Some(object) => members(object)?,
        };
        let is_object = !own.contains_key("type") && !own.contains_key("properties");
        own.retain(|name, _| !matches!(name.as_str(), "type" | "properties" | "bbox" | "crs"));
        let mut wkb = Vec::new();
        write_value(&geometry, &mut wkb)?;
        let own = own.into_iter().map(|(name, value)| (name.into(), value.get())).collect();
        let mut feature = Self { own, properties, wkb, was_plain: false };
        feature.take_members_as_properties(is_object);
        Some(feature)
    }

    /// With no `type` and no `properties` it is a plain object but for its geometry, which may only be null.
    /// So its members go to the same columns as those of its neighbours.
    #[inline]
    fn take_members_as_properties(&mut self, is_object: bool) {
        if is_object {
            std::mem::swap(&mut self.own, &mut self.properties);
        }
    }

    /// The fast path, which reads a Feature or a plain object in one pass. It judges nothing: it gives
    /// `None` for a record that is at fault, and for GeoJSON that is a bare geometry or has a CRS.
    #[inline]
    pub(super) fn scan(&mut self, text: &'a str, converter: &JsonConverter) -> Option<()> {
        let (mut scanner, mut has_wkb, mut may_be_geojson) = (Scanner::new(text), false, false);
        self.own.clear();
        let scanned = scanner.members(|scanner| {
            let (name, first, start) = (scanner.name()?, scanner.peek(), scanner.offset());
            match &*name {
                "properties" if first == b'{' => {
                    self.properties.clear();
                    scanner.members(|scanner| {
                        self.properties.push((scanner.name()?, scanner.raw_value()?));
                        Ok(())
                    })?;
                }
                "geometry" => {
                    self.wkb.clear();
                    may_be_geojson = true;
                    has_wkb = flat_geometry::write(scanner, &mut self.wkb).is_some();
                    if !has_wkb {
                        scanner.pass_to(start);
                        scanner.skip_value()?;
                    }
                }
                other => {
                    may_be_geojson |= other == "type";
                    scanner.skip_value()?;
                }
            }
            self.own.push((name, &text[start..scanner.offset()]));
            Ok(())
        });
        scanned.and_then(|()| scanner.expect_end()).ok()?;
        self.was_plain = !(may_be_geojson && converter.format.is_geojson(&self.own));
        match self.was_plain {
            true => self.finish_plain(text, converter),
            false if converter.reprojects() => None,
            false => self.finish_feature(has_wkb),
        }
    }

    #[inline]
    fn finish_feature(&mut self, has_wkb: bool) -> Option<()> {
        let (mut kind, mut geometry, mut properties, mut crs) = (None, None, None, None);
        self.own.retain(|(name, value)| {
            match &**name {
                "type" => kind = Some(*value),
                "geometry" => geometry = Some(*value),
                "properties" => properties = Some(*value),
                "crs" => crs = Some(*value),
                other => return other != "bbox",
            }
            false
        });
        match properties {
            _ if crs.is_some() || kind.is_some_and(|kind| kind != "\"Feature\"") => return None,
            None | Some("null") => self.properties.clear(),
            Some(object) if object.starts_with('{') => {}
            Some(_) => return None,
        }
        self.take_members_as_properties(kind.is_none() && properties.is_none());
        if has_wkb { Some(()) } else { self.set_geometry(geometry?) }
    }

    #[inline]
    fn finish_plain(&mut self, text: &'a str, converter: &JsonConverter) -> Option<()> {
        std::mem::swap(&mut self.own, &mut self.properties);
        self.own.clear();
        self.wkb.clear();
        let located = converter.format.locate(text, &self.properties).ok()?;
        converter.format.write_wkb(&located, &self.properties, &mut self.wkb).ok()?;
        match located {
            Located::Coordinates(at) => {
                at.is_none_or(|at| at.x.is_finite() && at.y.is_finite()).then_some(())
            }
            Located::Geometry(_, member) => {
                member.inspect(|&at| drop(self.properties.remove(at)));
                // The row must hold what the record's Feature would, and GeoJSON cannot say all that WKB can.
                let (Some(wkb), mut json) = (Wkb::parse(&self.wkb), Vec::new()) else {
                    return self.wkb.is_empty().then_some(());
                };
                wkb.write_geojson(&mut json);
                self.set_geometry(str::from_utf8(&json).ok()?)
            }
        }
    }

    fn set_geometry(&mut self, json: &str) -> Option<()> {
        self.wkb.clear();
        flat_geometry::write(&mut Scanner::new(json), &mut self.wkb).or_else(|| {
            self.wkb.clear();
            let geometry = serde_json::from_str::<Value>(json).ok();
            write_value(&geometry.filter(|geometry| geometry.get("crs").is_none())?, &mut self.wkb)
        })
    }
}

fn write_value(geometry: &Value, out: &mut Vec<u8>) -> Option<()> {
    if geometry.is_null() { Some(()) } else { from_geojson::write(geometry, out) }
}
