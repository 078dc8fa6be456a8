//! librdkafka's settings: our defaults, then the user's, then those that the promises rest on.

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;

use crate::error::{Result, WrongOption};
use crate::{BrokerOptions, TokenSource, TopicError};

type Pairs = &'static [(&'static str, &'static str)];

#[derive(Clone, Copy)]
pub(super) enum Role {
    Admin,
    Producer,
    Consumer,
}

const DEFAULTS: Pairs = &[
    ("client.id", "geoshard"),
    ("allow.auto.create.topics", "false"),
    ("reconnect.backoff.max.ms", "1000"),
];

const PRODUCER_DEFAULTS: Pairs = &[("queue.buffering.max.kbytes", "32768")];

const PRODUCER_FIXED: Pairs = &[
    ("enable.idempotence", "true"),
    ("delivery.report.only.error", "false"),
    // A message that timed out alone would leave a gap, and later ones would overtake it.
    ("message.timeout.ms", "0"),
];

const CONSUMER_DEFAULTS: Pairs = &[
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "1000"),
    ("fetch.wait.max.ms", "50"),
    ("fetch.queue.backoff.ms", "10"),
    ("queued.max.messages.kbytes", "16384"),
    // Each waiting message takes some 400 bytes beside its own.
    ("queued.min.messages", "20000"),
];

/// A fetch is parsed whole, however full the queue is.
const FETCH_BYTES: usize = 4_000_000;

const CONSUMER_FIXED: Pairs = &[
    // The user's choice is for a new group alone. Here it would also skip what a trim has left.
    ("auto.offset.reset", "earliest"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "true"),
    ("group.protocol", "classic"),
    ("partition.assignment.strategy", "cooperative-sticky"),
];

/// The address and `--group` give these, so a file that is shared with kcat may hold others.
const IGNORED: [&str; 3] = ["bootstrap.servers", "metadata.broker.list", "group.id"];

#[derive(Clone)]
pub(super) struct Settings {
    servers: String,
    users: Vec<(String, String)>,
    /// The user's `message.timeout.ms`, which then bounds a stall.
    pub(super) delivery_timeout_ms: Option<u64>,
    /// The user's `auto.offset.reset` has a group with no offsets start at the end.
    pub(super) starts_at_end: bool,
    pub(super) tokens: Option<TokenSource>,
    /// Of SASL, which go with each token.
    pub(super) extensions: String,
}

impl Settings {
    pub(super) fn new(servers: &str, options: &BrokerOptions) -> Result<Self> {
        let mut settings = Self {
            servers: servers.to_owned(),
            users: Vec::new(),
            delivery_timeout_ms: None,
            starts_at_end: false,
            tokens: options.tokens.clone(),
            extensions: String::new(),
        };
        for (name, value) in &options.kafka {
            // This build of librdkafka does not know it.
            if name == "sasl.oauthbearer.extensions" {
                settings.extensions.clone_from(value);
                continue;
            }
            let name =
                name.strip_prefix("topic.").filter(|_| !is_known(name, value)).unwrap_or(name);
            check(name, value)?;
            let fixed = PRODUCER_FIXED.iter().chain(CONSUMER_FIXED).find(|(ours, _)| *ours == name);
            match (name, fixed) {
                ("message.timeout.ms" | "delivery.timeout.ms", _) => {
                    settings.delivery_timeout_ms = value.parse().ok().filter(|&time| time > 0);
                }
                ("auto.offset.reset", _) => {
                    let value = value.to_ascii_lowercase();
                    settings.starts_at_end = matches!(&*value, "latest" | "largest" | "end");
                }
                (_, Some((_, ours))) if !ours.eq_ignore_ascii_case(value) => {
                    return Err(
                        WrongOption::FixedSetting { name: name.to_owned(), value: ours }.into()
                    );
                }
                ("transactional.id", _) => {
                    return Err(WrongOption::Transactions.into());
                }
                _ if IGNORED.contains(&name) => {}
                _ => settings.users.push((name.to_owned(), value.clone())),
            }
        }
        Ok(settings)
    }

    /// For a topic that a migration leads to, which one process reads beside the old one.
    pub(super) fn followed_to(&self, topic: &str) -> Self {
        let mut settings = self.clone();
        // A group that skipped to the end would lose what came before it crossed.
        settings.starts_at_end = false;
        // Two members with one name would fence each other off.
        for (_, value) in settings.users.iter_mut().filter(|(name, _)| name == "group.instance.id")
        {
            *value = format!("{value}.{topic}");
        }
        settings
    }

    pub(super) fn number(&self, name: &str) -> Option<usize> {
        self.users.iter().rfind(|(given, _)| given == name)?.1.parse().ok()
    }

    pub(super) fn config(&self, role: Role) -> ClientConfig {
        let (defaults, fixed): (Pairs, Pairs) = match role {
            Role::Admin => (&[], &[]),
            Role::Producer => (PRODUCER_DEFAULTS, PRODUCER_FIXED),
            Role::Consumer => (CONSUMER_DEFAULTS, CONSUMER_FIXED),
        };
        let users = self.users.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.servers);
        for (name, value) in
            DEFAULTS.iter().chain(defaults).copied().chain(users).chain(fixed.iter().copied())
        {
            config.set(name, value);
        }
        // librdkafka refuses a smaller one.
        if self.number("fetch.max.bytes").is_none() && matches!(role, Role::Consumer) {
            let least = self.number("message.max.bytes").unwrap_or(0);
            config.set("fetch.max.bytes", FETCH_BYTES.max(least).to_string());
        }
        if config.get("debug").is_some() {
            config.set_log_level(RDKafkaLogLevel::Debug);
        }
        config
    }
}

fn is_known(name: &str, value: &str) -> bool {
    ClientConfig::new().set(name, value).create_native_config().is_ok()
}

fn check(name: &str, value: &str) -> Result<()> {
    let made = ClientConfig::new().set(name, value).create_native_config();
    made.map(drop).map_err(|mut error| {
        // A password may have been given to the wrong setting.
        if let KafkaError::ClientConfig(_, reason, ..) = &mut error
            && reason.contains(" value \"")
        {
            *reason = format!("{name:?} has a value that librdkafka does not take");
        }
        bad_setting(error)
    })
}

/// rdkafka's own message ends with the value, which may be a password.
pub(super) fn bad_setting(error: KafkaError) -> TopicError {
    let reason = match error {
        KafkaError::ClientConfig(_, reason, ..) | KafkaError::ClientCreation(reason) => reason,
        _ => "it holds a NUL character".to_owned(),
    };
    WrongOption::KafkaSetting { reason }.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_names_the_setting_and_not_its_value() {
        for name in [
            "security.protocol",
            "debug",
            "queue.buffering.max.ms",
            "enable.ssl.certificate.verification",
            "acks",
        ] {
            let error = check(name, "hunter2").unwrap_err().to_string();
            assert!(error.contains(name) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_consumer_takes_a_producers_large_messages_setting() {
        let kafka = vec![("message.max.bytes".to_owned(), "20000000".to_owned())];
        let settings =
            Settings::new("127.0.0.1:1", &BrokerOptions { kafka, ..Default::default() }).unwrap();
        assert_eq!(settings.config(Role::Consumer).get("fetch.max.bytes"), Some("20000000"));
    }
}
