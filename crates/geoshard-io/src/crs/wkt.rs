//! The definition in a WKT text: version 2, or version 1 as GDAL or Esri writes it.

use super::definition::Definition;

/// A keyword's bracket, with its depth and the plain values at its start.
struct Node<'a> {
    keyword: String,
    depth: usize,
    values: Vec<&'a str>,
}

fn nodes(text: &str) -> Vec<Node<'_>> {
    let (mut nodes, mut open) = (Vec::<Node<'_>>::new(), Vec::new());
    let (mut start, mut is_quoted) = (0, false);
    for (at, character) in text.char_indices() {
        is_quoted ^= character == '"';
        if is_quoted || !"[](),".contains(character) {
            continue;
        }
        let word = text[std::mem::replace(&mut start, at + 1)..at].trim().trim_matches('"');
        if "[(".contains(character) {
            nodes.push(Node {
                keyword: word.to_ascii_uppercase(),
                depth: open.len(),
                values: Vec::new(),
            });
            open.push(nodes.len() - 1);
        } else if let Some(&inside) = open.last() {
            nodes[inside].values.push(word);
            open.pop_if(|_| character != ',');
        }
    }
    nodes
}

impl Node<'_> {
    fn is(&self, keywords: &[&str]) -> bool {
        keywords.contains(&&*self.keyword)
    }

    fn name(&self) -> String {
        self.values.first().copied().unwrap_or_default().to_owned()
    }

    /// What is no number matches no system.
    fn number(&self, at: usize) -> f64 {
        self.values.get(at).and_then(|value| value.parse().ok()).unwrap_or(f64::INFINITY)
    }
}

const UNITS: &[&str] = &["UNIT", "LENGTHUNIT", "ANGLEUNIT", "SCALEUNIT"];

/// The nodes within the one at an index.
fn within<'a>(nodes: &'a [Node<'a>], at: usize) -> &'a [Node<'a>] {
    let rest = &nodes[at + 1..];
    &rest[..rest.iter().position(|node| node.depth <= nodes[at].depth).unwrap_or(rest.len())]
}

fn own_unit<'a>(nodes: &'a [Node<'a>], at: usize) -> Option<&'a Node<'a>> {
    within(nodes, at).iter().find(|node| node.depth == nodes[at].depth + 1 && node.is(UNITS))
}

/// The value of the node at an index. Where it has a unit of its own, as in version 2, that is made metres or degrees.
fn measure(nodes: &[Node<'_>], at: usize) -> f64 {
    let value = nodes[at].number(1);
    match own_unit(nodes, at) {
        Some(unit) if unit.is(&["ANGLEUNIT"]) => (value * unit.number(1)).to_degrees(),
        Some(unit) => value * unit.number(1),
        None => value,
    }
}

/// Of a compound or bound system, the first horizontal one counts.
pub(super) fn parse(text: &str) -> Definition {
    const SYSTEMS: &[&str] = &[
        "PROJCS",
        "GEOGCS",
        "PROJCRS",
        "GEOGCRS",
        "GEODCRS",
        "PROJECTEDCRS",
        "GEOGRAPHICCRS",
        "GEODETICCRS",
    ];
    let all = nodes(text);
    let Some(first) = all.iter().position(|node| node.is(SYSTEMS)) else {
        return Definition { name: text.to_owned(), ..Definition::default() };
    };
    let (root, inside) = (&all[first], within(&all, first));
    let mut found = Definition { name: root.name(), ..Definition::default() };
    let mut unit = None;
    for (at, node) in inside.iter().enumerate() {
        let is_own = node.depth == root.depth + 1;
        match &*node.keyword {
            "ID" | "AUTHORITY" if is_own && found.id.is_none() => {
                found.id = node.values.get(1).map(|code| format!("{}:{code}", node.name()));
            }
            "DATUM" | "ENSEMBLE" => found.datum = node.name(),
            "SPHEROID" | "ELLIPSOID" => {
                found.numbers.push(("radius".to_owned(), measure(inside, at)));
                found.inverse_flattening = node.number(2);
            }
            "TOWGS84" => found.shift.extend((0..3).map(|axis| node.number(axis))),
            "PRIMEM" => found.numbers.push(("meridian".to_owned(), measure(inside, at))),
            "PROJECTION" | "METHOD" => found.method = node.name(),
            "PARAMETER" => found.numbers.push((node.name(), measure(inside, at))),
            "AXIS" if is_own => {
                found.faces_west |=
                    node.values.get(1).is_some_and(|way| way.eq_ignore_ascii_case("west"));
                unit = unit.or(own_unit(inside, at));
            }
            _ if is_own && node.is(UNITS) => unit = unit.or(Some(node)),
            _ => {}
        }
    }
    found.numbers.extend(unit.map(|unit| ("unit".to_owned(), unit.number(1))));
    if let Some(at) = all.iter().position(|node| node.is(&["ABRIDGEDTRANSFORMATION"])) {
        let parameters = within(&all, at).iter().filter(|node| node.is(&["PARAMETER"]));
        found.shift.extend(parameters.take(3).map(|node| node.number(1)));
    }
    found
}
