//! What a file says of its CRS, in any of the spellings that formats have.

use geoshard_core::check_geojson_crs;
use serde_json::Value;

use super::definition::Definition;
use super::projjson::{self, text};
use super::{Crs, tables, wkt};
use crate::notes::excerpt;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Declared {
    /// For messages.
    name: String,
    /// As the table has it.
    code: Option<String>,
    /// Its datum is not known, and was taken for a modern one.
    is_assumed: bool,
}

impl Declared {
    /// From a code, a URN, a URL or WKT.
    pub(crate) fn named(text: &str) -> Self {
        let text = text.trim();
        if text.contains(['[', '(']) && text.contains('"') {
            return Self::defined(&wkt::parse(text));
        }
        let upper =
            text.to_ascii_uppercase().replace("SRID", "EPSG").replace("WGS 84 (CRS84)", "CRS84");
        let number = upper
            .rsplit([':', '/', '#', '='])
            .next()
            .and_then(|last| last.trim().parse::<u32>().ok());
        let code = match number {
            _ if check_geojson_crs(&Value::from(&*upper).to_string()).is_ok() => {
                Some("4326".to_owned())
            }
            // Web Mercator has had several.
            Some(3785 | 102_100 | 102_113 | 900_913) => Some("3857".to_owned()),
            Some(number) if upper.contains("ESRI") || number > 50_000 => {
                Some(format!("ESRI:{number}"))
            }
            Some(number) if upper.contains("EPSG") => Some(number.to_string()),
            _ => None,
        };
        let known = code
            .as_ref()
            .map(|code| if code.contains(':') { code.clone() } else { format!("EPSG:{code}") });
        Self { name: known.unwrap_or_else(|| excerpt(text)), code, is_assumed: false }
    }

    /// By its id, or by its numbers where it has none that the table knows.
    fn defined(definition: &Definition) -> Self {
        let by_id = definition.id.as_deref().map(Self::named);
        if by_id.as_ref().is_none_or(|named| named.system().is_none())
            && let Some(found) = definition.identify()
        {
            let authority = if found.code.contains(':') { "" } else { "EPSG:" };
            let named = Self::named(&format!("{authority}{}", found.code));
            return Self { is_assumed: found.is_assumed, ..named };
        }
        by_id.unwrap_or_else(|| match definition.datum.is_empty() {
            true => Self::named(&definition.name.replace(['[', '('], " ")),
            false => Self { name: excerpt(&definition.name), code: None, is_assumed: false },
        })
    }

    /// From PROJJSON, a `crs` member of GeoJSON, or a string or number in their place.
    pub(crate) fn in_json(crs: &Value) -> Self {
        match (crs, &crs["properties"]["name"], &crs["properties"]["code"]) {
            (Value::String(name), ..) | (_, Value::String(name), _) => Self::named(name),
            (code @ Value::Number(_), ..) | (.., code @ (Value::Number(_) | Value::String(_))) => {
                Self::named(&format!("EPSG:{}", text(code)))
            }
            _ => Self::defined(&projjson::parse(crs)),
        }
    }

    /// From a code and a definition. A compound system's code is not known, but its text names the horizontal part.
    pub(crate) fn first_known(names: [Option<&str>; 2]) -> Option<Self> {
        let found = Vec::from_iter(names.into_iter().flatten().map(Self::named));
        found.iter().find(|one| one.resolve().is_ok()).or(found.first()).cloned()
    }

    fn system(&self) -> Option<tables::System> {
        tables::systems(|code, _| Some(code) == self.code.as_deref()).next()
    }

    pub(crate) fn resolve(&self) -> Result<Crs, String> {
        self.system().and_then(|system| Crs::prepare(self.name.clone(), &system)).ok_or_else(|| {
            let remedy = if self.code.is_some() { "" } else { "give its code with `crs=`, or " };
            format!(
                "the CRS {} is not one that geoshard can reproject to within 5 m: {remedy}reproject the data to EPSG:4326 with PROJ",
                self.name
            )
        })
    }

    /// The CRS to reproject from, unless that is WGS 84. `given` stands in for one that is missing,
    /// unknown or assumed, and for WGS 84, which many writers declare without looking.
    pub(crate) fn settle(
        declared: Option<&Self>,
        given: Option<&Crs>,
    ) -> Result<Option<Crs>, String> {
        let declared = declared.filter(|own| !(own.is_assumed && given.is_some()));
        let crs = match (declared.map(Self::resolve), given) {
            (Some(Ok(own)), Some(given)) if !own.is_twin_of(given) && !own.is_wgs84() => {
                return Err(format!(
                    "it declares the CRS {own}, which conflicts with `crs={given}`"
                ));
            }
            (_, Some(given)) => Some(given.clone()),
            (own, None) => own.transpose()?,
        };
        Ok(crs.filter(|crs| !crs.is_wgs84()))
    }
}
