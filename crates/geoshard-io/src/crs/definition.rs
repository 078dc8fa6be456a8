//! Which system a definition describes. Many have no code, so they are known by their datum and numbers.

use super::tables::{self, System};

/// GRS 80's and WGS 84's, to the digits that they share.
const MODERN_INVERSE_FLATTENING: f64 = 298.257;

/// A horizontal system, as WKT or PROJJSON spells it out.
#[derive(Default)]
pub(super) struct Definition {
    pub(super) name: String,
    /// Its authority and code.
    pub(super) id: Option<String>,
    pub(super) datum: String,
    pub(super) inverse_flattening: f64,
    /// The metres in x, y and z by which it says that its datum lies from WGS 84.
    pub(super) shift: Vec<f64>,
    /// The projection's, if there is one.
    pub(super) method: String,
    /// The projection's parameters, the ellipsoid's `radius`, the prime `meridian` and the axes' `unit`.
    pub(super) numbers: Vec<(String, f64)>,
    pub(super) faces_west: bool,
}

/// A system of the table that a definition stands for.
pub(super) struct Identified {
    pub(super) code: &'static str,
    /// The table lacks its datum, which was taken for a modern one.
    pub(super) is_assumed: bool,
}

fn words(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase()
}

/// Equal to `datum_key` in `scripts/crs_table.py`.
fn datum_key(name: &str) -> String {
    let key = words(name.strip_prefix("D_").unwrap_or(name));
    key.strip_suffix("ensemble").unwrap_or(&key).to_owned()
}

impl Definition {
    pub(super) fn identify(&self) -> Option<Identified> {
        if self.is_web_mercator() {
            return Some(Identified { code: "3857", is_assumed: false });
        }
        let (print, datums) = (self.fingerprint(), tables::datums_named(&datum_key(&self.datum)));
        let mut found = Vec::from_iter(tables::systems(|_, prints| prints.contains(&print)));
        // A national grid on a shifted datum, such as Greece's, may have the numbers of another country's.
        let is_shifted_grid = |system: &System| {
            !["proj=utm", "proj=longlat"].iter().any(|kind| system.projection.starts_with(kind))
                && !tables::is_like_wgs84(system.datum)
        };
        let is_assumed =
            datums.is_empty() && self.seems_geocentric() && !found.iter().any(is_shifted_grid);
        found.retain(|system| {
            datums.contains(&system.datum) || (is_assumed && tables::is_like_wgs84(system.datum))
        });
        // Twins differ only in their areas. The widest takes what any of them would.
        let size = |system: &System| {
            (system.area.width() * (system.area.north - system.area.south)) as i64
        };
        let rank =
            |system: &System| (system.datum != "4326", system.code.contains(':'), -size(system));
        Some(Identified { code: found.into_iter().min_by_key(rank)?.code, is_assumed })
    }

    /// Countries keep renaming their satellite datums, and GDAL calls one `unknown` if it has only the
    /// ellipsoid. PROJ does not shift those either.
    fn seems_geocentric(&self) -> bool {
        let name = words(&self.datum);
        let shift_in_name = name.split_once("towgs84").map_or("", |(_, numbers)| numbers);
        (self.inverse_flattening - MODERN_INVERSE_FLATTENING).abs() < 0.001
            && self.shift.iter().all(|metres| metres.abs() < 2.5)
            && shift_in_name.chars().all(|digit| digit == '0')
    }

    /// Older writers give it the numbers of Mercator on the ellipsoid, which is up to 21 km away. Only its name tells.
    fn is_web_mercator(&self) -> bool {
        let (name, method) = (words(&self.name), words(&self.method));
        let is_usual = |(name, value): &(String, f64)| match &*words(name) {
            "radius" | "semiminor" => *value == 6_378_137.0,
            "unit" | "scalefactor" | "scalefactoratnaturalorigin" => *value == 1.0,
            _ => *value == 0.0,
        };
        let names = ["pseudomercator", "webmercator", "popularvisualisation", "google"];
        names.iter().any(|own| name.contains(own))
            && (method.starts_with("mercator") || method.ends_with("pseudomercator"))
            && self.numbers.iter().all(is_usual)
    }

    /// Equal to `fingerprint` in `scripts/crs_table.py`.
    fn fingerprint(&self) -> String {
        let mut parts = vec![words(&self.method).replace("gausskruger", "transversemercator")];
        parts.extend(self.faces_west.then(|| "west".to_owned()));
        for (name, value) in &self.numbers {
            let name = words(name);
            // A cone's two parallels may come in either order.
            let name = if name.contains("standardparallel") { "parallel" } else { &name };
            let (scale, usual) = match name {
                _ if name == "radius" || name.contains("easting") || name.contains("northing") => {
                    (1.0, 0)
                }
                _ if name.starts_with("scalefactor") => (1e9, 1_000_000_000),
                "unit" => (1e9, 0),
                _ => (1e6, 0),
            };
            let rounded = (value * scale + 0.5).floor() as i64;
            parts.extend((rounded != usual).then(|| format!("{name}={rounded}")));
        }
        parts.sort();
        format!("{:08x}", crc32fast::hash(parts.join(" ").as_bytes()))
    }
}
