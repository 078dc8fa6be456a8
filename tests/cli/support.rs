use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

pub const TOWNS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/towns.geojsonl");
pub const BINARY: &str = env!("CARGO_BIN_EXE_geoshard");
pub const SAN_FRANCISCO: &str = r#"{"type":"Point","coordinates":[-122.4194,37.7749]}"#;

/// A scratch folder to run commands in. It starts with the example as `towns`.
pub struct Folder(tempfile::TempDir);

#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        std::fs::copy(TOWNS, folder.path("towns")).unwrap();
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// `geoshard` with these arguments, which are split at spaces, and with all three streams piped.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.piped(BINARY);
        command.args(arguments.split_whitespace());
        command
    }

    fn piped(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &str) -> Run {
        self.feed(arguments, "")
    }

    pub fn feed(&self, arguments: &str, input: impl AsRef<[u8]>) -> Run {
        finish(self.command(arguments), input.as_ref())
    }

    /// Runs a bash script in which `$0` is the binary.
    pub fn shell(&self, script: &str) -> Run {
        let mut command = self.piped("bash");
        command.args(["-c", script, BINARY]);
        finish(command, b"")
    }
}

pub fn finish(mut command: Command, input: &[u8]) -> Run {
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // A command that refuses its arguments never reads.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run {
        status: output.status.code().unwrap_or(-1),
        out: text(output.stdout),
        err: text(output.stderr),
    }
}

impl Run {
    /// The output of a run that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "{}", self.err);
        self.out
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn fails(self, status: i32, message: &str) -> Self {
        assert!(
            self.status == status && self.err.contains(message),
            "{}: {}",
            self.status,
            self.err
        );
        self
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A path in the folder of public test files.
pub fn shared(name: &str) -> PathBuf {
    PathBuf::from(
        std::env::var("GEOSHARD_SHARED").expect("set GEOSHARD_SHARED: see CONTRIBUTING.md"),
    )
    .join(name)
}

/// Polls until something that another process does has happened.
#[track_caller]
pub fn eventually(mut happened: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if happened() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    panic!("it did not happen");
}

/// A Feature with this many squares in a row, of which the first is the largest.
pub fn islands(count: usize) -> String {
    let square = |n: usize| {
        let (west, east) = (n as f64, n as f64 + if n == 0 { 0.75 } else { 0.5 });
        format!("[[[{west:.2},0.00],[{east},0.00],[{east},1e0],[{west:.2},1e0],[{west:.2},0.00]]]")
    };
    let parts = (0..count).map(square).collect::<Vec<_>>().join(",");
    format!(
        r#"{{"type":"Feature","geometry":{{"type":"MultiPolygon","coordinates":[{parts}]}},"properties":{{"n":{count}}}}}"#
    )
}

/// A geometry of one part.
pub fn road(vertices: usize) -> String {
    let line =
        (0..vertices).map(|n| format!("[{},{}]", n as f64 / 1024.0, n % 2)).collect::<Vec<_>>();
    format!(r#"{{"type":"LineString","coordinates":[{}]}}"#, line.join(","))
}

/// One of the inputs that the test data's `bench/setup` writes.
pub fn shared_workload(name: &str) -> PathBuf {
    PathBuf::from(
        std::env::var("GEOSHARD_WORKLOADS").expect("set GEOSHARD_WORKLOADS: see CONTRIBUTING.md"),
    )
    .join(name)
}
