use std::io::{BufRead, BufReader, Write};

use crate::support::{Folder, SAN_FRANCISCO, json_lines};

#[test]
fn the_envelope_has_the_route_the_id_and_the_untouched_record() {
    let here = Folder::new();
    assert_eq!(here.feed("key - --format tsv", SAN_FRANCISCO).ok(), "86283082fffffff\t3\n");
    // The id is the start of what `sha256sum` gives for the record.
    let expected = format!(
        r#"{{"v":1,"key":"86283082fffffff","partition":3,"scheme":"h3","resolution":6,"plan_id":"3b7d566dde21c1ee","id":"1f9e699fb0b6972681cadab2d415de71","value":{SAN_FRANCISCO}}}"#
    );
    assert_eq!(here.feed("key -", SAN_FRANCISCO).ok().trim_end(), expected);
}

#[test]
fn every_layout_encoding_and_thread_count_gives_the_same_output() {
    let here = Folder::new();
    let (towns, expected) = (here.read("towns"), here.run("key towns --threads 1").ok());
    assert_eq!(expected.lines().count(), 18_000);
    let joined = towns.trim_end().replace('\n', ",");
    let utf16: Vec<u8> =
        format!("\u{feff}{towns}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [
        towns.clone().into_bytes(),
        format!("\u{feff}{}", towns.replace('\n', "\r\n\r\n")).into_bytes(),
        towns.lines().flat_map(|line| ["\x1e", line, "\n"]).collect::<String>().into_bytes(),
        format!(r#"{{"type":"FeatureCollection","features":[{joined}]}}"#).into_bytes(),
        format!("[{}]", joined.replace(",\"geometry\"", ",\n  \"geometry\"")).into_bytes(),
        utf16,
    ] {
        here.write("variant", &bytes);
        assert!(here.run("key variant --threads 5").ok() == expected);
        assert!(here.feed("key - --threads 2", &bytes).ok() == expected);
    }
}

#[test]
fn bad_records_are_reported_and_kept_and_the_rest_go_on() {
    let here = Folder::new();
    let bow_tie = r#"{"type":"Polygon","coordinates":[[[0,0],[2,2],[2,0],[0,2],[0,0]]]}"#;
    here.write(
        "in",
        [SAN_FRANCISCO.as_bytes(), bow_tie.as_bytes(), b"{\"\xe9\":1}", SAN_FRANCISCO.as_bytes()]
            .join(&b'\n'),
    );
    let run = here.run("key in --format tsv --rejects bad");
    let run = run.fails(3, "in: line 2: invalid geometry: self-intersection at (1, 1)");
    assert_eq!(run.out.lines().count(), 2);
    let rejects = json_lines(&here.read("bad"));
    assert_eq!(
        (rejects[0]["record"].as_str(), rejects[0]["kind"].as_str()),
        (Some(bow_tie), Some("invalid"))
    );
    assert_eq!(
        (rejects[1]["record_base64"].as_str(), rejects[1]["line"].as_u64()),
        (Some("eyLpIjoxfQ=="), Some(3))
    );
}

#[test]
fn an_id_field_stays_text_and_must_be_there() {
    let record = r#"{"type":"Feature","properties":{"n":"a\"}\n"},"geometry":{"type":"Point","coordinates":[1,2]}}"#;
    let run = Folder::new().feed("key - --id-field n", format!("{record}\n{SAN_FRANCISCO}"));
    assert_eq!(
        json_lines(&run.fails(3, "line 2: the field \"n\" is missing").out)[0]["id"],
        "a\"}\n"
    );
}

#[test]
fn a_covering_is_added_and_leaves_the_key_alone() {
    let (here, line) =
        (Folder::new(), r#"{"type":"LineString","coordinates":[[-50,10],[-1,10],[10,10]]}"#);
    let (plain, covered) = (
        here.feed("key - --grid geohash", line).json(),
        here.feed("key - --grid geohash --cover 1", line).json(),
    );
    assert_eq!(covered["cover"], serde_json::json!(["d", "e", "s"]));
    assert_eq!(covered["key"], plain["key"]);
}

#[test]
fn wrong_usage_and_failure_have_their_own_status() {
    let here = Folder::new();
    here.run("key towns --resolution 16").fails(2, "h3 has resolutions 0 to 15");
    here.run("key towns --partitions 0").fails(2, "1 to 10000");
    here.run("key towns --cover 3 --format tsv").fails(2, "--cover");
    here.run("key towns --rejects ./towns").fails(2, "would overwrite");
    here.shell("$0 key - --rejects towns < towns").fails(2, "would overwrite");
    assert_eq!(here.read("towns").lines().count(), 18_000);
    here.run("key absent").fails(1, "cannot read absent");
    here.run("key towns --plan towns").fails(1, "towns: not a valid plan");
}

#[test]
fn a_slow_pipe_is_answered_at_once_and_a_closed_one_ends_quietly() {
    let here = Folder::new();
    let mut child = here.command("key - --format tsv").spawn().unwrap();
    let (mut stdin, mut lines) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for _ in 0..3 {
        writeln!(stdin, "{SAN_FRANCISCO}").unwrap();
        assert_eq!(lines.next().unwrap().unwrap(), "86283082fffffff\t3");
    }
    drop(stdin);
    assert!(child.wait().unwrap().success());
    let run = here.shell("set -o pipefail; $0 key towns | head -1");
    assert_eq!((run.status, run.err.as_str()), (0, ""));
}

#[test]
fn completions_name_the_flags() {
    assert!(Folder::new().run("completions bash").ok().contains("--max-imbalance"));
}
