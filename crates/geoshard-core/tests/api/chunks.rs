use std::time::Duration;

use geoshard_core::{Chunk, Claim, DeliveryId, Reassembler, Record, RejectionKind, Split, Window};

const NOW: Duration = Duration::ZERO;

fn square(x: f64, y: f64) -> String {
    let ring = |inset: f64| {
        let (w, s, e, n) = (x + inset, y + inset, x + 0.5 - inset, y + 0.5 - inset);
        format!("[[{w},{s}],[{e:e},{s}],[{e},{n}],[{w},{n},7.50],[{w},{s}]]")
    };
    format!("[{},{}]", ring(0.0), ring(0.1))
}

fn random_record(rng: &mut fastrand::Rng) -> String {
    let kind = rng.usize(0..4);
    let parts = (0..rng.usize(20..90)).map(|n| {
        let (x, y) = (n as f64 - 50.0, rng.f64() * 80.0);
        match kind {
            0 => format!("[{x},{y}]"),
            1 => format!("[[{x},{y}],[-0.0,1e-300]]"),
            2 => square(x, y),
            _ => format!(r#"{{"coordinates":{},"note":"],[","type":"Polygon"}}"#, square(x, y)),
        }
    });
    let parts = parts.collect::<Vec<_>>().join([",", " , "][rng.usize(0..2)]);
    let name = ["MultiPoint", "MultiLineString", "MultiPolygon", "GeometryCollection"][kind];
    let member = if kind == 3 { "geometries" } else { "coordinates" };
    let geometry = format!(r#"{{ "{member}": [ {parts} ],"type":"{name}"}}"#);
    let padding = "é".repeat(rng.usize(0..500));
    match rng.bool() {
        true => geometry,
        false => format!(
            r#"{{"coordinates":[["]"]],"geometry":{geometry},"properties":{{"geometry":[1],"p":"{padding}"}}}}"#
        ),
    }
}

fn split(text: &str, budget: usize) -> Vec<String> {
    let split = Split::new(&Record::parse(text.as_bytes()).unwrap(), budget).unwrap();
    split.chunks(DeliveryId::new(u64::MAX, u64::MAX)).collect()
}

fn add(reassembler: &mut Reassembler, line: &str, now: Duration) -> Result<Option<String>, String> {
    let chunk = Chunk::parse(line.as_bytes()).map_err(|fault| fault.to_string())?.unwrap();
    reassembler.add(&chunk, (), now).map_err(|unfinished| unfinished.rejection.to_string())
}

fn squares(count: usize) -> String {
    let parts: Vec<String> = (0..count).map(|n| square(n as f64, 0.0)).collect();
    format!(r#"{{"type":"MultiPolygon","coordinates":[{}]}}"#, parts.join(","))
}

#[test]
fn any_order_and_any_redelivery_give_the_same_bytes_once() {
    let mut rng = fastrand::Rng::with_seed(4);
    for _ in 0..300 {
        let (text, budget) = (random_record(&mut rng), rng.usize(1900..4000));
        let mut lines = split(&text, budget);
        for line in &lines {
            assert!(line.len() <= budget);
            let own_box = Record::parse(line.as_bytes()).unwrap().geometry().bbox();
            assert_eq!(Chunk::parse(line.as_bytes()).unwrap().unwrap().bbox(), Some(own_box));
        }
        lines.extend_from_within(..rng.usize(0..=lines.len()));
        rng.shuffle(&mut lines);
        let mut reassembler = Reassembler::default();
        let wholes = lines.iter().filter_map(|line| add(&mut reassembler, line, NOW).unwrap());
        assert_eq!(wholes.collect::<Vec<_>>(), [text]);
        assert_eq!((reassembler.held_bytes(), reassembler.open_groups().count()), (0, 0));
    }
}

#[test]
fn the_longest_label_fits_at_every_budget() {
    let point = "[-1.2345678901234567e-100,-1.2345678901234567e-100]";
    let padding = "x".repeat(400);
    let text = format!(
        r#"{{"p":"{padding}","type":"MultiPoint","coordinates":[{}]}}"#,
        vec![point; 200].join(",")
    );
    for budget in 730..900 {
        assert!(split(&text, budget).iter().all(|line| line.len() <= budget), "{budget}");
    }
}

#[test]
fn contradictions_are_refused_and_the_group_still_completes() {
    let (text, mut reassembler) = (squares(9), Reassembler::default());
    let lines = split(&text, 600);
    assert_eq!(lines.len(), 3);
    assert_eq!(add(&mut reassembler, &lines[0], NOW), Ok(None));
    for completed in [false, true] {
        for (line, message) in [
            (lines[1].replace("\"index\":1", "\"index\":3"), "out of range"),
            (lines[1].replace("\"total\":3", "\"total\":4"), "changes its total"),
            (lines[1].replace("\"total\":3", "\"total\":4000000000"), "at most"),
            (lines[1].replace("\"index\":1", "\"index\":0"), "two contents"),
            (lines[1].replace("\"v\":1", "\"v\":3"), "format version 3"),
        ] {
            assert!(add(&mut reassembler, &line, NOW).unwrap_err().contains(message), "{message}");
        }
        add(&mut reassembler, &lines[1], NOW).unwrap();
        assert_eq!(add(&mut reassembler, &lines[2], NOW), Ok((!completed).then(|| text.clone())));
    }
}

#[test]
fn a_completed_group_is_remembered_for_ten_minutes() {
    let (lines, mut reassembler) = (split(&squares(9), 600), Reassembler::default());
    lines.iter().for_each(|line| drop(add(&mut reassembler, line, NOW)));
    for (seconds, open) in [(600, 0), (601, 1)] {
        add(&mut reassembler, &lines[1], Duration::from_secs(seconds)).unwrap();
        assert_eq!(reassembler.open_groups().count(), open);
    }
    let group = reassembler.open_groups().next().unwrap().0.to_owned();
    let unfinished = reassembler.give_up(&group, "expired").unwrap();
    assert!(unfinished.rejection.to_string().ends_with("missing indices: 0, 2"));
    assert_eq!(unfinished.fragments, [lines[1].clone()]);
}

#[test]
fn valid_chunks_that_overlap_are_refused_as_a_whole() {
    let (lines, mut reassembler) = (split(&squares(4), 600), Reassembler::default());
    add(&mut reassembler, &lines[0], NOW).unwrap();
    let twin = lines[0].replace("\"index\":0", "\"index\":1");
    assert!(add(&mut reassembler, &twin, NOW).unwrap_err().contains("invalid geometry"));
}

#[test]
fn a_part_over_the_budget_is_named() {
    let long = (0..100).map(|n| format!("[{n},1]")).collect::<Vec<_>>().join(",");
    let text = format!(r#"{{"type":"MultiLineString","coordinates":[[[0,0],[1,1]],[{long}]]}}"#);
    let fault = Split::new(&Record::parse(text.as_bytes()).unwrap(), 600).unwrap_err();
    assert_eq!(fault.kind(), RejectionKind::TooLarge);
    assert!(fault.to_string().starts_with("part 1 of 2 has 691 bytes"), "{fault}");
}

#[test]
fn a_pointer_names_only_a_digest() {
    let claim = Claim::new(b"abc", [0.0; 4]);
    assert!(claim.file_name().starts_with("ba7816bf8f01cfea"));
    assert_eq!(Claim::parse(claim.to_string().as_bytes()), Ok(Some(claim.clone())));
    assert!(claim.verify(b"abc").is_ok() && claim.verify(b"abd").is_err());
    assert!(Claim::parse(claim.to_string().replace("ba7816", "../../").as_bytes()).is_err());
}

#[test]
fn a_window_may_cross_the_antimeridian() {
    let window = Window::new(170.0, -10.0, -170.0, 10.0).unwrap();
    let meets = |lon: f64| window.meets([lon, 0.0, lon, 0.0]);
    assert!(meets(175.0) && meets(-170.0) && meets(180.000_000_000_000_06) && !meets(0.0));
}
