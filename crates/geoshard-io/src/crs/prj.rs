//! Which system a WKT text describes. Esri's has no code, so it is known by its datum and numbers.

use super::tables;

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

/// Its name, and a code that stands for it if there is one.
pub(super) fn identify(text: &str) -> (String, Option<String>) {
    let all = nodes(text);
    // Of a compound or bound system, the first horizontal one counts.
    let is_system = |node: &Node<'_>| {
        matches!(&*node.keyword, "PROJCS" | "GEOGCS" | "PROJCRS" | "GEOGCRS" | "GEODCRS")
    };
    let Some(first) = all.iter().position(is_system) else { return (text.to_owned(), None) };
    let (root, rest) = (&all[first], &all[first + 1..]);
    let inside =
        &rest[..rest.iter().position(|node| node.depth <= root.depth).unwrap_or(rest.len())];
    let id = inside
        .iter()
        .find(|node| node.depth == root.depth + 1 && matches!(&*node.keyword, "ID" | "AUTHORITY"));
    let name = root.values.first().copied().unwrap_or_default();
    let by_numbers = || {
        let print = fingerprint(inside)?;
        let found = tables::systems(|_, prints| prints.contains(&print));
        // Twins differ only in their areas. The widest takes what any of them would.
        let size = |system: &tables::System| {
            (system.area.width() * (system.area.north - system.area.south)) as i64
        };
        let code = found.min_by_key(|system| (system.code.contains(':'), -size(system)))?.code;
        Some(if code.contains(':') { code.to_owned() } else { format!("EPSG:{code}") })
    };
    let code = id.and_then(|id| Some(format!("{}:{}", id.values.first()?, id.values.get(1)?)));
    (name.to_owned(), code.or_else(by_numbers))
}

fn words(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase()
}

/// Equal to `fingerprint` in `scripts/crs_table.py`.
fn fingerprint(nodes: &[Node<'_>]) -> Option<String> {
    let of = |keyword: &'static str| nodes.iter().filter(move |node| node.keyword == keyword);
    let name = |node: &Node<'_>| words(node.values.first().unwrap_or(&""));
    let mut parts = Vec::from_iter(of("DATUM").chain(of("PROJECTION")).map(name));
    let numbers = of("PRIMEM").map(|node| ("meridian".to_owned(), node));
    let numbers = numbers.chain([("unit".to_owned(), of("UNIT").next_back()?)]);
    for (name, node) in numbers.chain(of("PARAMETER").map(|node| (name(node), node))) {
        let (scale, usual) = match &*name {
            "scalefactor" => (1e9, 1_000_000_000),
            "unit" => (1e9, 0),
            _ if name.starts_with("false") => (1.0, 0),
            _ => (1e6, 0),
        };
        let rounded = (node.values.get(1)?.parse::<f64>().ok()? * scale + 0.5).floor() as i64;
        parts.extend((rounded != usual).then(|| format!("{name}={rounded}")));
    }
    parts.sort();
    Some(format!("{:08x}", crc32fast::hash(parts.join(" ").as_bytes())))
}
