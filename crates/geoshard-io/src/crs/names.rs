//! What a file says of its CRS, in any of the spellings that formats have.

use geoshard_core::check_geojson_crs;
use serde_json::Value;

use super::{Crs, prj, tables};
use crate::notes::excerpt;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Declared {
    /// For messages.
    name: String,
    /// As the table has it.
    code: Option<String>,
}

impl Declared {
    /// From a code, a URN, a URL or WKT.
    pub(crate) fn named(text: &str) -> Self {
        let text = text.trim();
        if text.contains(['[', '(']) && text.contains('"') {
            let (name, code) = prj::identify(text);
            return code
                .map_or(Self { name: excerpt(&name), code: None }, |code| Self::named(&code));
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
        Self { name: known.unwrap_or_else(|| excerpt(text)), code }
    }

    /// From PROJJSON, a `crs` member of GeoJSON, or a string or number in their place.
    pub(crate) fn in_json(crs: &Value) -> Self {
        let (id, properties) = (crs.get("id").unwrap_or(&crs["ids"][0]), &crs["properties"]);
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        // A height is left as it is, so only the horizontal part counts.
        let inner = crs
            .get("source_crs")
            .or(crs["components"].get(0).filter(|first| !first["id"].is_null() || id.is_null()));
        match (crs, &properties["name"], &properties["code"], inner) {
            (.., Some(inner)) => Self::in_json(inner),
            (Value::String(name), ..) | (_, Value::String(name), ..) => Self::named(name),
            (code @ Value::Number(_), ..)
            | (_, _, code @ (Value::Number(_) | Value::String(_)), _) => {
                Self::named(&format!("EPSG:{}", text(code)))
            }
            _ if id["authority"].is_string() => {
                Self::named(&format!("{}:{}", text(&id["authority"]), text(&id["code"])))
            }
            _ => Self::named(&text(crs.get("name").unwrap_or(crs)).replace(['[', '('], " ")),
        }
    }

    /// From a code and a definition. A compound system's code is not known, but its text names the horizontal part.
    pub(crate) fn first_known(names: [Option<&str>; 2]) -> Option<Self> {
        let found = Vec::from_iter(names.into_iter().flatten().map(Self::named));
        found.iter().find(|one| one.resolve().is_ok()).or(found.first()).cloned()
    }

    pub(crate) fn resolve(&self) -> Result<Crs, String> {
        let system = tables::systems(|code, _| Some(code) == self.code.as_deref()).next();
        system.and_then(|system| Crs::prepare(self.name.clone(), &system)).ok_or_else(|| {
            let remedy = if self.code.is_some() { "" } else { "give its code with `crs=`, or " };
            format!(
                "the CRS {} is not one that geoshard can reproject to within 5 m: {remedy}reproject the data to EPSG:4326 with PROJ",
                self.name
            )
        })
    }

    /// The CRS to reproject from, unless that is WGS 84. `given` stands in for one that is missing
    /// or unknown, and for WGS 84, which many writers declare without looking.
    pub(crate) fn settle(
        declared: Option<&Self>,
        given: Option<&Crs>,
    ) -> Result<Option<Crs>, String> {
        let crs = match (declared.map(Self::resolve), given) {
            (Some(Ok(own)), Some(given)) if own != *given && !own.is_wgs84() => {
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
