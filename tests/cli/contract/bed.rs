//! A fresh topic's address on each kind of broker, and a way to write to it as another client would.

use std::io::{BufRead, BufReader, Write};
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::RDKafkaRespErr;
use redis::ConnectionLike;

use crate::support::{Folder, Run, eventually};

pub const PARTITIONS: i32 = 4;

/// In a command, `TOPIC`, `OTHER` and `THIRD` stand for topics that do not exist yet, or are empty.
pub struct Bed {
    pub here: Folder,
    pub mock: Option<MockCluster<'static, DefaultProducerContext>>,
    prefix: String,
    name: String,
}

impl Bed {
    pub fn directory() -> Self {
        Self::at(String::new())
    }

    /// The mock cannot create topics.
    pub fn mock() -> Self {
        let mock = MockCluster::new(1).unwrap();
        let bed = Self::at(format!("kafka://{}/", mock.bootstrap_servers()));
        for name in [bed.name.clone(), format!("{}-other", bed.name)] {
            for (suffix, partitions) in
                [("", PARTITIONS), (".geoshard", 1), (".geoshard.leases", 1), (".dead-letters", 1)]
            {
                mock.create_topic(&format!("{name}{suffix}"), partitions, 1).unwrap();
            }
            // Otherwise a producer's lease could take an error that a test meant for its events.
            let denied = RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
            mock.topic_error(&format!("{name}.geoshard.leases"), denied).unwrap();
        }
        Self { mock: Some(mock), ..bed }
    }

    pub fn kafka() -> Self {
        Self::at(format!("kafka://127.0.0.1:{}/", port(19092)))
    }

    pub fn redis() -> Self {
        Self::at(format!("redis://127.0.0.1:{}/", port(16379)))
    }

    pub fn redis_cluster() -> Self {
        Self::at(format!("rediss://:test-password@127.0.0.1:{}/", port(17001)))
    }

    fn at(prefix: String) -> Self {
        Self { here: Folder::new(), mock: None, prefix, name: format!("t{:x}", fastrand::u64(..)) }
    }

    fn expand(&self, arguments: &str) -> String {
        let topic = format!("{}{}", self.prefix, self.name);
        // The mock holds each rebalance for nearly a whole session.
        let is_member = self.mock.is_some() && arguments.contains("--group");
        let brisk =
            if is_member { " -X session.timeout.ms=4000 -X heartbeat.interval.ms=200" } else { "" };
        arguments
            .replace("TOPIC", &topic)
            .replace("OTHER", &format!("{topic}-other"))
            .replace("THIRD", &format!("{topic}-third"))
            + brisk
    }

    pub fn run(&self, arguments: &str) -> Run {
        self.feed(arguments, "")
    }

    pub fn feed(&self, arguments: &str, input: impl AsRef<[u8]>) -> Run {
        self.here.feed(&self.expand(arguments), input)
    }

    /// Runs `geoshard` with these arguments, which may go on into a pipe.
    pub fn pipe(&self, arguments: &str, reader: &str) -> Run {
        self.here
            .shell(&format!("set -o pipefail; $0 {} | {{ {reader}; }}", self.expand(arguments)))
    }

    /// Makes `TOPIC`, with this input.
    pub fn create(&self, input: &str) {
        self.feed(&format!("produce - --to TOPIC --partitions {PARTITIONS}"), input).ok();
    }

    pub fn start(&self, arguments: &str) -> Running {
        Running::new(self.here.command(&self.expand(arguments)).spawn().unwrap())
    }

    /// Appends to partition 0 of `TOPIC`. With a `chunk` header it looks like one of ours.
    pub fn inject(&self, chunk: Option<(&str, &str)>, value: &str) {
        let headers = chunk.map_or(vec![], |(group, label)| {
            vec![("geoshard", "1"), ("delivery_id", group), ("chunk", label)]
        });
        if let Some(servers) = self.prefix.strip_prefix("kafka://") {
            let mut config = ClientConfig::new();
            let producer: BaseProducer =
                config.set("bootstrap.servers", servers.trim_end_matches('/')).create().unwrap();
            producer.client().fetch_metadata(Some(&self.name), Duration::from_secs(60)).unwrap();
            let add =
                |all: OwnedHeaders, (key, value)| all.insert(Header { key, value: Some(value) });
            let headers = headers.into_iter().fold(OwnedHeaders::new(), add);
            let record =
                BaseRecord::<str, _>::to(&self.name).partition(0).payload(value).headers(headers);
            producer.send(record).unwrap();
            producer.flush(Duration::from_secs(60)).unwrap();
        } else if self.prefix.is_empty() {
            let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis();
            let line = chunk.map_or(value.to_owned(), |(group, label)| {
                format!(r#"{{"v":1,"plan_id":"","delivery_id":"{group}","chunk":"{label}","time_ms":{now},"value":{value}}}"#)
            });
            let path = self.here.path(&format!("{}/partition-0000.jsonl", self.name));
            writeln!(std::fs::File::options().append(true).open(path).unwrap(), "{line}").unwrap();
        } else {
            let mut connection: Box<dyn ConnectionLike> = match self.prefix.starts_with("rediss") {
                true => Box::new(
                    redis::cluster::ClusterClient::new([&*self.prefix])
                        .unwrap()
                        .get_connection()
                        .unwrap(),
                ),
                false => {
                    Box::new(redis::Client::open(&*self.prefix).unwrap().get_connection().unwrap())
                }
            };
            let mut add = redis::cmd("XADD");
            add.arg(format!("{}:0", self.name)).arg("*").arg(headers).arg(("value", value));
            add.exec(&mut *connection).unwrap();
        }
    }
}

fn port(usual: u16) -> u16 {
    usual + std::env::var("GEOSHARD_PORT_SHIFT").map_or(0, |shift| shift.parse().unwrap())
}

/// A command that runs on while a test watches its output. It is killed when dropped.
pub struct Running {
    child: Child,
    out: Arc<Mutex<Vec<String>>>,
    err: Arc<Mutex<Vec<String>>>,
}

impl Running {
    pub fn new(mut child: Child) -> Self {
        fn collect(stream: impl std::io::Read + Send + 'static) -> Arc<Mutex<Vec<String>>> {
            let lines = Arc::<Mutex<Vec<String>>>::default();
            let shared = lines.clone();
            std::thread::spawn(move || {
                BufReader::new(stream)
                    .lines()
                    .for_each(|line| shared.lock().unwrap().push(line.unwrap()))
            });
            lines
        }
        let (out, err) =
            (collect(child.stdout.take().unwrap()), collect(child.stderr.take().unwrap()));
        Self { child, out, err }
    }

    pub fn write(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn lines(&self) -> Vec<String> {
        self.out.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn prints(&self, count: usize) -> Vec<String> {
        eventually(|| self.out.lock().unwrap().len() >= count);
        self.lines()
    }

    #[track_caller]
    pub fn tells(&self, text: &str) {
        eventually(|| self.err.lock().unwrap().iter().any(|line| line.contains(text)));
    }

    pub fn signal(&self, signal: &str) {
        let kill = format!("kill -{signal} {}", self.child.id());
        assert!(std::process::Command::new("bash").args(["-c", &kill]).status().unwrap().success());
    }

    /// Sends a signal, and gives the exit status.
    pub fn end(&mut self, signal: &str) -> Option<i32> {
        self.signal(signal);
        self.status()
    }

    /// Waits, with its input still open.
    pub fn status(&mut self) -> Option<i32> {
        eventually(|| self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
