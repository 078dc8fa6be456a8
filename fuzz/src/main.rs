//! Coverage-guided fuzzing of the parsers that are our own. `fuzz/run` builds it and picks a target.
#![no_main]

mod files;
// These two are private to their crate, and are run with no file round them.
#[path = "../../crates/geoshard-io/src/formats/osm/pbf.rs"]
#[expect(dead_code, reason = "only its parser is run")]
mod pbf;
#[path = "../../crates/geoshard-io/src/formats/osm/rings.rs"]
mod rings;

use std::sync::LazyLock;
use std::time::Duration;

use geoshard_core::{Anchor, DeliveryId, Geometry, LonLat, Plan, Record, Split, json_line};
use geoshard_stream::{
    Assembled, Assembler, AssemblyOptions, ConsumerOptions, Polled, ProducerOptions, Topic,
};

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match std::env::var("FUZZ_TARGET").as_deref() {
        Ok("scanner") => scanner,
        Ok("chunks") => chunks,
        Ok("envelopes") => envelopes,
        Ok("plans") => plans,
        Ok("osm") => osm,
        Ok("csv") => files::csv,
        Ok("json") => files::json,
        Ok("shapefile") => files::shapefile,
        Ok("flatgeobuf") => files::flatgeobuf,
        Ok("geometry") => files::geometry,
        other => panic!("there is no target {other:?}"),
    });

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));

fn scanner(bytes: &[u8]) {
    let line = json_line(bytes);
    let Ok(record) = Record::parse(bytes) else { return };
    let line = line.expect("a record is JSON");
    let again = Record::parse(line.as_bytes()).expect("its line is a record");
    assert_eq!((again.geometry(), again.content_id()), (record.geometry(), record.content_id()));
    let anchor = record.geometry().anchor(Anchor::default());
    assert!(LonLat::new(anchor.lon(), anchor.lat()).is_ok());
    let _ = (record.field("id"), Plan::default().route(&record).unwrap());
}

/// Any lines go to an assembler, and any record that can be cut comes back as it was.
fn chunks(bytes: &[u8]) {
    let mut assembler = Assembler::new(AssemblyOptions::default());
    for line in bytes.split(|&byte| byte == b'\n') {
        assembler.add(line, (), Duration::ZERO).expect("there is no claim store to fail");
        let Ok(record) = Record::parse(line) else { continue };
        let Ok(split) = Split::new(&record, 200 + line.len() / 2) else { continue };
        let mut own = Assembler::new(AssemblyOptions::default());
        let added = split
            .chunks(DeliveryId::new(1, 2))
            .map(|chunk| own.add(chunk.as_bytes(), (), Duration::ZERO));
        assert!(
            matches!(added.last(), Some(Ok(Assembled::Whole(whole))) if whole == record.line().as_bytes())
        );
    }
    while assembler.finish().is_some() {}
}

fn envelopes(bytes: &[u8]) {
    static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| {
        let folder = tempfile::tempdir().unwrap();
        Topic::at(folder.path())
            .unwrap()
            .producer(&Plan::default(), &ProducerOptions::default())
            .unwrap();
        folder
    });
    std::fs::write(FOLDER.path().join("partition-0000.jsonl"), [bytes, b"\n"].concat()).unwrap();
    let mut options = ConsumerOptions::default();
    (options.until_end, options.partitions) = (true, vec![0]);
    let mut consumer = Topic::at(FOLDER.path()).unwrap().consumer(&options).unwrap();
    loop {
        match consumer.poll().unwrap() {
            Polled::Message(message) => {
                let mut line = Vec::new();
                message.write_json_line(Some(2), &mut line);
                assert!(line.iter().filter(|&&byte| byte == b'\n').count() == 1);
            }
            Polled::End => break,
            _ => {}
        }
    }
}

fn plans(bytes: &[u8]) {
    let Some(plan) = str::from_utf8(bytes).ok().and_then(|text| Plan::from_json(text).ok()) else {
        return;
    };
    assert_eq!(
        Plan::from_json(&plan.to_json()).expect("what is written can be read").id(),
        plan.id()
    );
    for (lon, lat) in [(-180.0, -90.0), (180.0, 90.0), (0.0, 0.0), (9.52, 47.14), (-122.4, 37.8)] {
        let route = plan.route_anchor(LonLat::new(lon, lat).unwrap(), || 7);
        assert!(route.ok().is_none_or(|route| route.partition() < plan.partitions()));
    }
}

/// The bytes as a file, as a block, and as ways on a small grid, which must give valid polygons or none.
fn osm(bytes: &[u8]) {
    let _ = pbf::read_blob(&mut &*bytes, &mut Vec::new());
    let _ = (pbf::check_header(bytes), pbf::read_block(bytes, |_, _, _| Ok(())));
    let way = |way: &[u8]| {
        Vec::from_iter(way.iter().chain(way.first()).map(|&at| [at / 16, at % 16].map(i32::from)))
    };
    let ways = Vec::from_iter(bytes[..bytes.len().min(200)].split(|&byte| byte == 255).map(way));
    let Ok(polygons) = rings::assemble(&ways) else { return };
    let ring = |ring: &Vec<pbf::Spot>| ring.iter().map(|spot| spot.map(f64::from)).collect();
    let polygon = |rings: &rings::Rings| {
        geo_types::Polygon::new(ring(&rings[0]), rings[1..].iter().map(ring).collect())
    };
    Geometry::try_from(geo_types::Geometry::MultiPolygon(polygons.iter().map(polygon).collect()))
        .unwrap();
}
