use crate::contract::Running;
use crate::support::{Folder, SAN_FRANCISCO, islands, json_lines, road, shared_workload};

#[test]
fn a_pipe_keeps_repeats_apart_and_drops_redelivery() {
    let here = Folder::new();
    let (a, b) = (islands(40), islands(41));
    let input = format!("{a}\n{b}\n{a}\n{{\"not\": \"spatial\"}}\n{a}\n");
    let chunks = here.feed("chunk - --budget 1000", &input).ok();
    assert!(chunks.lines().count() > 12 && chunks.lines().all(|line| line.len() < 1000));
    assert_eq!(here.feed("chunk - --budget 1000 --threads 1", &input).ok(), chunks);
    let twice = chunks.lines().flat_map(|line| vec![line; 1 + usize::from(line.contains("chunk"))]);
    assert_eq!(here.feed("assemble -", twice.collect::<Vec<_>>().join("\n")).ok(), input);
    assert_eq!(
        here.feed("key - --format tsv", &chunks).out.lines().count(),
        chunks.lines().count() - 1
    );
}

#[test]
fn a_group_expires_at_the_end_on_a_timer_or_past_the_cap() {
    let here = Folder::new();
    let chunks = here.feed("chunk - --budget 1000", islands(40)).ok();
    let first = chunks.lines().next().unwrap();
    let run = here.feed("assemble - --rejects kept", format!("{first}\n{SAN_FRANCISCO}"));
    assert_eq!(run.fails(3, "missing indices: 1, 2, 3").out.trim(), SAN_FRANCISCO);
    assert_eq!(json_lines(&here.read("kept"))[0]["fragments"][0], first);
    here.feed("assemble - --max-held-bytes 10", first).fails(3, "--max-held-bytes");

    let mut waiting =
        Running::new(here.command("assemble - --reassembly-timeout 100ms").spawn().unwrap());
    waiting.write(first);
    waiting.tells("expired with 1 of 4 chunks");
}

#[test]
fn one_large_part_needs_a_claim_store() {
    let (here, road) = (Folder::new(), road(500));
    here.feed("chunk - --budget 1000 --rejects kept", &road)
        .fails(3, "give --claim-store, raise --budget");
    assert_eq!(json_lines(&here.read("kept"))[0]["record"], road);
    let pointer = here.feed("chunk - --budget 1000 --claim-store store", &road).ok();
    assert_eq!(here.feed("assemble - --claim-store store", &pointer).ok().trim(), road);
    here.feed("assemble -", &pointer).fails(3, "--claim-store");
    here.feed("assemble - --claim-store .", &pointer).fails(3, "the claim store has no");
    here.feed("assemble - --claim-store absent", &pointer).fails(1, "cannot read the claim store");
    here.feed("chunk - --budget 1000 --claim-store towns", &road)
        .fails(1, "cannot write to the claim store");
}

#[test]
fn version_1_chunks_pointers_letters_and_places_open() {
    let here = Folder::new();
    here.shell(&format!("cp -r '{}'/tests/fixtures/chunks-v1/* .", env!("CARGO_MANIFEST_DIR")))
        .ok();
    let whole = format!("{}\n{}\n", islands(20), road(100));
    assert_eq!(here.run("assemble pipe.jsonl --claim-store claims").ok(), whole);
    assert_eq!(
        here.run("consume topic --claim-store claims").ok(),
        format!("{whole}{SAN_FRANCISCO}\n")
    );
    assert_eq!(here.run("consume topic --group Mapper --until-end").ok().trim(), SAN_FRANCISCO);
    assert_eq!(here.run("dead-letters list topic --records").ok(), "{\"kept\":true}\n");
}

#[test]
#[ignore = "needs GEOSHARD_WORKLOADS"]
fn real_coastlines_come_back_byte_for_byte_from_any_order() {
    let (here, source) = (Folder::new(), shared_workload("countries.geojsonl"));
    let run = here.run(&format!("chunk {} --budget 100KB --claim-store store", source.display()));
    let mut lines: Vec<&str> = run.out.lines().collect();
    assert!(lines.len() > 258 && lines.iter().all(|line| line.len() < 100_000), "{}", run.err);
    fastrand::Rng::with_seed(1).shuffle(&mut lines);
    let wholes = here.feed("assemble - --claim-store store", lines.join("\n")).ok();
    let original = std::fs::read_to_string(source).unwrap();
    assert!(wholes.lines().all(|whole| original.lines().any(|line| line == whole)));
    assert_eq!(wholes.lines().count() + run.err.matches("invalid geometry").count(), 258);
}

#[test]
fn chunks_that_another_program_rewrote_are_joined_or_refused() {
    let here = Folder::new();
    let chunks = here.feed("chunk - --budget 1000", islands(40)).ok();
    assert_eq!(here.feed("assemble -", chunks.replace("],[", "],\n  [")).ok().trim(), islands(40));
    let reordered = chunks.replace("{\"geoshard_chunk", "{\"a\":1,\"geoshard_chunk");
    assert_eq!(here.feed("assemble -", reordered).fails(3, "no longer the first member").out, "");
    let mention = r#"{"properties":{"geoshard_chunk":1}}"#;
    assert_eq!(here.feed("assemble -", mention).ok().trim(), mention);
}
