//! What tags say of an element's shape and class.

use super::pbf::Tags;

/// The main tag is the first of these that an element has. What a place is for comes before what it is built as.
const CLASSES: [&str; 28] = [
    "amenity",
    "shop",
    "tourism",
    "leisure",
    "office",
    "craft",
    "healthcare",
    "emergency",
    "historic",
    "highway",
    "railway",
    "aeroway",
    "aerialway",
    "waterway",
    "public_transport",
    "power",
    "military",
    "building",
    "man_made",
    "place",
    "natural",
    "landuse",
    "boundary",
    "barrier",
    "route",
    "piste:type",
    "building:part",
    "entrance",
];

pub(super) fn value<'a>(tags: &Tags<'a>, wanted: &str) -> Option<&'a str> {
    tags.iter().find(|(key, _)| *key == wanted).map(|(_, value)| *value)
}

/// The class, and the main tag's value. Every class can be a directory's name, so that a lake can have it as its key.
pub(super) fn class<'a>(tags: &Tags<'a>) -> (&'a str, Option<&'a str>) {
    match main(tags) {
        Some(("piste:type", value)) => ("piste_type", Some(value)),
        Some(("building:part", value)) => ("building_part", Some(value)),
        Some((key, value)) => (key, Some(value)),
        None => ("other", None),
    }
}

fn main<'a>(tags: &Tags<'a>) -> Option<(&'a str, &'a str)> {
    let rank = |key: &str| CLASSES.iter().position(|class| *class == key);
    let ranked = tags
        .iter()
        .filter(|(_, value)| *value != "no")
        .filter_map(|tag| Some((rank(tag.0)?, *tag)));
    ranked.min().map(|(_, tag)| tag)
}

/// Whether a closed way is a surface, and not a loop such as a roundabout or a fence.
pub(super) fn is_area(tags: &Tags<'_>) -> bool {
    let says_so = |&(key, value): &(&str, &str)| match key {
        _ if value == "no" => false,
        "area" | "area:highway" | "amenity" | "boundary" | "building" | "building:part"
        | "craft" | "golf" | "healthcare" | "historic" | "indoor" | "landcover" | "landuse"
        | "military" | "office" | "place" | "public_transport" | "ruins" | "shop" | "tourism"
        | "water" => true,
        "leisure" => !matches!(value, "slipway" | "track"),
        "natural" => {
            !matches!(value, "arete" | "cliff" | "coastline" | "ridge" | "tree_row" | "valley")
        }
        "man_made" => !matches!(value, "cutline" | "dyke" | "embankment" | "pipeline"),
        "aeroway" => !matches!(value, "runway" | "taxilane" | "taxiway"),
        "highway" => matches!(value, "elevator" | "escape" | "platform" | "rest_area" | "services"),
        "railway" => matches!(value, "platform" | "roundhouse" | "station" | "turntable"),
        "waterway" => matches!(value, "boatyard" | "dam" | "dock" | "riverbank"),
        "power" => matches!(value, "generator" | "plant" | "substation" | "transformer"),
        "aerialway" => value == "station",
        _ => false,
    };
    value(tags, "area") != Some("no") && tags.iter().any(says_so)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_class_is_a_plain_word() {
        for key in super::CLASSES.into_iter().chain(["source"]) {
            let (class, _) = super::class(&[(key, "yes")]);
            assert!(class.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'), "{class}");
        }
    }
}
