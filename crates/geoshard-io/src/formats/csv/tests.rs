use fastrand::Rng;

use super::splitter::Splitter;
use super::types::Seen;
use super::*;

const CELLS: [&str; 18] = [
    "9.5",
    "47",
    "-0.125",
    "1",
    " 2 ",
    "3",
    "",
    "Zürich\u{a0}",
    "lon",
    "\"8,5\"",
    "\"\"",
    "\"a \"\"b\"\"\"",
    "\"two\r\nlines\"",
    "\"Joe\" bar",
    "5\" pipe",
    "\"open",
    "\u{feff}name",
    "a name that is long enough to fill all of a window of sixty-four bytes, or more",
];

fn file(random: &mut Rng) -> String {
    let mut text = "A title\r\nname,lon,lat\r\n".to_owned();
    for _ in 0..random.usize(..12) {
        let (count, kinds) = (random.choice([3, 3, 3, 3, 0, 2, 4]).unwrap(), random.usize(5..=18));
        text += &Vec::from_iter((0..count).map(|_| CELLS[random.usize(..kinds)])).join(",");
        text += random.choice(["\n", "\n", "\r\n", "\r", ""]).unwrap();
    }
    text
}

/// Each row with its line, its bytes, and its cells or its fault.
fn rows(text: &str, block_bytes: usize, is_fast: bool) -> Vec<String> {
    let options = ReadOptions::default();
    let (mut blocks, header) =
        Blocks::open(Box::new(io::Cursor::new(text.to_owned())), &options).unwrap();
    let (mut block, mut rows) = (Vec::new(), Vec::new());
    blocks.block_bytes = block_bytes;
    while let Some(line) = blocks.read(&mut block).unwrap() {
        let text = str::from_utf8(&block).unwrap();
        let visit = |Row { line, span, cells, coordinates, fault, .. }: Row<'_>| {
            rows.push(format!("{line} {:?} {cells:?} {coordinates:?} {fault:?}", &text[span]));
        };
        let splitter = is_fast.then(|| Splitter::new(text, b','));
        header.for_each_row_with(splitter, &block, line, &options, visit).unwrap();
    }
    rows
}

#[test]
fn rows_are_the_same_on_the_fast_path_and_in_blocks_of_any_size() {
    let mut random = Rng::with_seed(15);
    for _ in 0..1500 {
        let text = file(&mut random);
        let plain = rows(&text, 1 << 16, false);
        assert_eq!(rows(&text, 1 << 16, true), plain, "{text:?}");
        assert_eq!(rows(&text, random.usize(1..40), true), plain, "{text:?}");
    }
}

#[test]
fn the_fast_path_takes_quotes_round_whole_cells_only() {
    let split = |text| {
        let mut cells = Vec::new();
        Splitter::new(text, b',').split(0, &mut cells).map(|end| (cells, end))
    };
    assert_eq!(split("a, b ,\"c,d\",\r\n"), Some((vec!["a", "b", "c,d", ""], 12)));
    for other in ["a,b", "\"a\"b\n", "a\"b\n", "\"a\nb\"\n", "\"a\"\"b\"\n"] {
        assert_eq!(split(other), None, "{other:?}");
    }
}

#[test]
fn a_column_is_typed_the_same_on_the_fast_path_and_in_two_blocks() {
    let mut random = Rng::with_seed(16);
    let pieces = [
        "0",
        "1",
        "12",
        "345",
        "345",
        "90071992547409",
        ".",
        ".",
        ",",
        "-",
        "e+1",
        "true",
        "2026-01-05",
        " 10:00Z",
        "NA",
        " 200",
    ];
    for _ in 0..20_000 {
        let mut cell =
            || String::from_iter((0..random.usize(..4)).map(|_| pieces[random.usize(..16)]));
        let cells = [cell(), cell(), cell()];
        let [mut plain, mut first, mut second] = [Seen::default(); 3];
        cells.iter().for_each(|cell| plain.add_any(cell));
        first.add(&cells[0]);
        cells[1..].iter().for_each(|cell| second.add(cell));
        first.append(second);
        assert_eq!(first, plain, "{cells:?}");
    }
}
