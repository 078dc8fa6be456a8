//! The SQL condition that prunes a lake for a window.
//!
//! Partitions are chosen by the true bounds of their files, never by the cells that they are named
//! after. So a long road is found from any window that it passes through.

use std::collections::{BTreeMap, BTreeSet};

use geoshard_core::Window;
use geoshard_io::{Bounds, Listed, Location};

use crate::error::Result;
use crate::manifest::{DataFile, Manifest};
use crate::{LakeError, inventory, snapshot};

const SIDES: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];

/// Plain names that some engine would read as SQL.
const RESERVED: &str = "all and any array as asc between both by case cast check collate column constraint create cross \
    current default desc describe distinct do else end except exists false fetch for foreign from full grant group having \
    in inner intersect interval into is join lateral leading left like limit natural not null offset on only or order outer \
    over partition pivot primary qualify range references right row rows select set show some table then to trailing true \
    union unique user using values when where window with";

/// A condition on partition keys and the covering that keeps every row whose box meets a window.
///
/// It holds for the lake as it is now. It is `FALSE` where no file can match.
///
/// # Errors
/// If the lake cannot be read, or is not in WGS 84.
pub fn condition(lake: &Location, windows: &[Window]) -> Result<String> {
    let boxes: Vec<Bounds> =
        windows.iter().flat_map(|window| window.boxes()).map(Bounds::from).collect();
    let (lake, manifest) = snapshot::as_it_is(lake)?;
    if inventory::is_emptied(&lake, &manifest)? {
        return Ok("FALSE".to_owned());
    }
    let (files, _) = inventory::list(&lake)?;
    let manifest = if files[0].path.is_empty() { None } else { manifest? };
    let (bounds, covering) = file_bounds(&lake, &files, manifest)?;
    // An Iceberg table gains files that its readers rule out by themselves.
    if lake.is_snapshot() {
        let terms =
            covering.map(|covering| box_terms(&covering, &boxes)).filter(|terms| !terms.is_empty());
        return Ok(terms.map_or("TRUE".to_owned(), |terms| terms.join(" AND ")));
    }
    let is_needed = |bounds: &Option<Bounds>| {
        bounds.is_some_and(|bounds| boxes.iter().any(|window| window.intersects(bounds)))
    };
    let needed: Vec<&Listed> = files
        .iter()
        .zip(&bounds)
        .filter(|(_, bounds)| is_needed(bounds))
        .map(|(file, _)| file)
        .collect();
    let Some(first) = needed.first() else { return Ok("FALSE".to_owned()) };

    let keys: Vec<BTreeMap<String, Option<String>>> =
        needed.iter().map(|file| file.hive_keys().into_iter().collect()).collect();
    // Readers differ on nulls and escapes, so a key that has one is left out. That only prunes less.
    let escaped = needed.iter().any(|file| file.path.contains('%'));
    let mut terms = Vec::new();
    for (key, _) in first.hive_keys().iter().filter(|_| !escaped) {
        let values = keys.iter().map(|keys| {
            let value = keys.get(key)?.as_deref();
            value.filter(|value| !value.contains('\\') && !value.eq_ignore_ascii_case("null"))
        });
        let values = values.collect::<Option<BTreeSet<&str>>>();
        terms.extend(values.map(|values| is_one_of(&identifier(key), &Vec::from_iter(values))));
    }
    terms.extend(covering.iter().flat_map(|covering| box_terms(covering, &boxes)));
    Ok(if terms.is_empty() { "TRUE".to_owned() } else { terms.join(" AND ") })
}

type Covering = [Vec<String>; 4];

/// Each file's bounds, or `None` where it has no geometry, and the covering that all files share.
fn file_bounds(
    lake: &Location,
    files: &[Listed],
    manifest: Option<Manifest>,
) -> Result<(Vec<Option<Bounds>>, Option<Covering>)> {
    // Another engine's files may lack the covering.
    if let Some(manifest) = manifest.filter(|own| !own.files.iter().any(DataFile::is_foreign)) {
        let recorded: BTreeMap<_, _> = manifest
            .files
            .iter()
            .map(|file| ((file.path.as_str(), file.bytes), file.bbox))
            .collect();
        if let Some(bounds) = files
            .iter()
            .map(|file| recorded.get(&(file.path.as_str(), file.size)).copied())
            .collect()
        {
            return Ok((
                bounds,
                Some(SIDES.map(|side| vec![manifest.layout.keys.bbox.clone(), side.to_owned()])),
            ));
        }
    }
    let facts = inventory::read_all(lake, files).into_iter().collect::<Result<Vec<_>, _>>()?;
    if let Some(crs) = facts.iter().find_map(|file| file.geometry.as_ref()?.foreign_crs()) {
        return Err(LakeError::Refused(format!("{lake} is in {crs}, and a window is in WGS 84")));
    }
    // A declared bbox can be wrong, so only statistics rule a file out.
    let everywhere =
        Bounds::from([f64::NEG_INFINITY, f64::NEG_INFINITY, f64::INFINITY, f64::INFINITY]);
    let bounds = facts.iter().map(|file| {
        if file.has_statistics() && !file.has_wrapped_box() {
            file.measured_bounds()
        } else {
            Some(everywhere)
        }
    });
    let mut coverings = facts.iter().map(|file| {
        file.geometry
            .as_ref()?
            .covering
            .as_ref()
            .filter(|_| file.covering_exists && !file.has_wrapped_box())
    });
    let shared =
        coverings.next().flatten().filter(|first| coverings.all(|other| other == Some(first)));
    Ok((bounds.collect(), shared.cloned()))
}

/// Tests against one box round all the windows, which goes the short way round the Earth.
fn box_terms(covering: &Covering, boxes: &[Bounds]) -> Vec<String> {
    let [xmin, ymin, xmax, ymax] = covering
        .each_ref()
        .map(|path| path.iter().map(|name| identifier(name)).collect::<Vec<_>>().join("."));
    let Some(all) = boxes.iter().copied().reduce(Bounds::union) else { return Vec::new() };
    let mut by_west = boxes.to_vec();
    by_west.sort_by(|a, b| a.xmin.total_cmp(&b.xmin));
    let gaps = by_west.iter().scan(f64::NEG_INFINITY, |reached, next| {
        Some((std::mem::replace(reached, reached.max(next.xmax)), next.xmin))
    });
    let widest = gaps.skip(1).max_by(|a, b| (a.1 - a.0).total_cmp(&(b.1 - b.0)));
    let mut terms =
        match widest.filter(|(from, to)| to - from > (360.0 - (all.xmax - all.xmin)).max(0.0)) {
            Some((east, west)) => {
                vec![format!("({xmin} <= {} OR {xmax} >= {})", at_least(east), at_most(west))]
            }
            None if all.xmin.is_infinite() => Vec::new(),
            None => vec![
                format!("{xmin} <= {}", at_least(all.xmax)),
                format!("{xmax} >= {}", at_most(all.xmin)),
            ],
        };
    terms.extend([
        format!("{ymin} <= {}", at_least(all.ymax)),
        format!("{ymax} >= {}", at_most(all.ymin)),
    ]);
    terms
}

/// Engines may round a literal to the covering's 32 bits, and not always to the nearest. So one
/// that is not exact there is moved two steps outward, which is at most 4 m.
fn at_least(value: f64) -> f64 {
    let single = value as f32;
    if f64::from(single) == value {
        value
    } else {
        single.next_up().next_up().to_string().parse().unwrap_or(value)
    }
}

fn at_most(value: f64) -> f64 {
    0.0 - at_least(-value)
}

pub(crate) fn identifier(name: &str) -> String {
    let plain = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !RESERVED.split(' ').any(|word| word == name);
    if plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// The SQL for a column having one of some values, which stay text.
pub(crate) fn is_one_of(column: &str, values: &[&str]) -> String {
    let literals =
        Vec::from_iter(values.iter().map(|value| format!("'{}'", value.replace('\'', "''"))));
    match &literals[..] {
        [] => "FALSE".to_owned(),
        [value] => format!("{column} = {value}"),
        _ => format!("{column} IN ({})", literals.join(", ")),
    }
}
