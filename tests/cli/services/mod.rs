//! The relay and the sink, on directories.

mod misfits;
mod relay;
mod sink;

use std::process::Child;

use serde_json::Value;

use crate::support::{Folder, eventually, json_lines};

const DEBEZIUM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/debezium");

/// A topic to which `send` adds as another producer would.
fn with_raw_topic() -> Folder {
    let here = Folder::new();
    here.run("produce - --to raw --partitions 2").ok();
    here
}

fn send(here: &Folder, partition: u32, lines: &[Value]) {
    let name = format!("raw/partition-{partition:04}.jsonl");
    let file = std::fs::File::options().append(true).open(here.path(&name)).unwrap();
    let text = String::from_iter(lines.iter().map(|line| format!("{line}\n")));
    std::io::Write::write_all(&mut &file, text.as_bytes()).unwrap();
}

fn rows(here: &Folder) -> Vec<Value> {
    let features = json_lines(&here.run("lake read lake").out);
    let mut rows = Vec::from_iter(features.iter().map(|row| row["properties"].clone()));
    rows.sort_by_key(|row| row["id"].as_u64());
    rows
}

struct Sink(Child);

impl Sink {
    fn start(here: &Folder, flags: &str) -> Self {
        let mut command = here.command(&format!(
            "lake write raw --to lake --append --follow --commit-every 20ms {flags}"
        ));
        Self(command.stderr(std::fs::File::create(here.path("log")).unwrap()).spawn().unwrap())
    }

    /// Until its group has no lag.
    fn catch_up(&mut self, here: &Folder) {
        eventually(|| {
            assert!(self.0.try_wait().unwrap().is_none(), "{}", here.read("log"));
            here.run("watch raw --group geoshard-lake-lake --once --json --interval 10ms").json()["lag"]
                == 0
        });
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}
