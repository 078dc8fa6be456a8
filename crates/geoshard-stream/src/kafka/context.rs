//! What librdkafka reports through callbacks, kept until it is asked for.

use std::io::{ErrorKind, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use rdkafka::ClientContext;
use rdkafka::client::Client;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::{Kafka, native};
use crate::TopicError;
use crate::error::{Refusal, Result, Unavailable};

const TOKEN_MARGIN: Duration = Duration::from_secs(1);

/// The latest reason that a connection failed. A request's own error says only that it timed out.
#[derive(Default)]
pub(super) struct LastError {
    /// With whether it is final.
    reason: Mutex<Option<(bool, String)>>,
    token: Mutex<Option<Token>>,
}

/// The OAuth token that a client has.
struct Token {
    text: String,
    expires_at: SystemTime,
    is_first: bool,
}

impl LastError {
    /// A wrong password or certificate, which waiting does not cure.
    pub(super) fn refusal(&self, topic: &Kafka) -> Option<TopicError> {
        let last_error = lock(&self.reason);
        let (_, reason) = last_error.as_ref().filter(|(is_final, _)| *is_final)?;
        Some(
            Refusal::Connection {
                topic: topic.to_string(),
                source: reason.clone().into(),
                advice: "",
            }
            .into(),
        )
    }

    /// Gives the client a new OAuth token, if there is one. librdkafka's own callback would ask only while
    /// the client is polled, which it is not during a request.
    pub(super) fn give_token(
        &self,
        topic: &Kafka,
        client: &Client<impl ClientContext>,
    ) -> Result<()> {
        let Some(source) = &topic.settings.tokens else { return Ok(()) };
        let no_token = |source| Unavailable::NoToken { topic: topic.to_string(), source }.into();
        let (text, expires_at) = source().map_err(|cause| match cause.kind() {
            ErrorKind::Other => no_token(cause.into()),
            _ => TopicError::refused(topic, cause),
        })?;
        let mut given = lock(&self.token);
        if given.as_ref().is_none_or(|own| own.text != text) {
            native::set_token(client, &text, expires_at, &topic.settings.extensions).map_err(
                |reason| match SystemTime::now() < expires_at {
                    true => TopicError::refused(topic, reason),
                    false => no_token(reason.into()),
                },
            )?;
            *given = Some(Token { text, expires_at, is_first: given.is_none() });
        }
        Ok(())
    }

    /// Whether a failed login may be due to a token that had expired. A failure is learnt of at the next
    /// poll, so it may be that of any earlier token.
    fn doubts_token(&self) -> bool {
        let soon = SystemTime::now() + TOKEN_MARGIN;
        lock(&self.token).as_ref().is_some_and(|own| !own.is_first || own.expires_at < soon)
    }

    pub(super) fn unavailable(&self, topic: &Kafka) -> TopicError {
        let source = lock(&self.reason).clone().map(|(_, reason)| reason.into());
        Unavailable::NoAnswer { topic: topic.to_string(), waited: topic.timeout, source }.into()
    }
}

impl ClientContext for LastError {
    fn error(&self, error: KafkaError, reason: &str) {
        let is_final = match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::AllBrokersDown | RDKafkaErrorCode::PartitionEOF) => return,
            // A broker that goes down during the handshake is reported under this code too.
            Some(RDKafkaErrorCode::Authentication) => {
                !reason.contains("handshake failed: Local:") && !self.doubts_token()
                // A broker answers so to a login that is renewed twice in a second.
                && !reason.contains("not valid in current SASL state")
            }
            code => code == Some(RDKafkaErrorCode::SSL) && reason.contains("certificate"),
        };
        *lock(&self.reason) = Some((is_final, reason.to_owned()));
    }

    /// Only the user's `debug` setting makes lines of this level.
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        if matches!(level, RDKafkaLogLevel::Debug) {
            let _ = writeln!(std::io::stderr(), "librdkafka: {facility} {line}");
        }
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether the same request may well succeed a moment later.
pub(super) fn is_retriable(error: &KafkaError) -> bool {
    match error {
        // `rdkafka_error_code` has no code for these two.
        KafkaError::AdminOp(code) => is_retriable_code(*code),
        KafkaError::Seek(reason) => reason.contains("Timed out"),
        other => other.rdkafka_error_code().is_some_and(is_retriable_code),
    }
}

fn is_retriable_code(code: RDKafkaErrorCode) -> bool {
    use RDKafkaErrorCode::*;
    matches!(
        code,
        BrokerTransportFailure
            | BrokerDestroy
            | DestroyBroker
            | UnknownBroker
            | UnknownTopic
            | UnknownTopicId
            | InconsistentTopicId
            | WaitCache
            | Outdated
            | Retry
            | Interrupted
            | Partial
            | RebootstrapRequired
            | PreferredLeaderNotAvailable
            | NotEnoughReplicas
            | NotEnoughReplicasAfterAppend
            | ThrottlingQuotaExceeded
            | AllBrokersDown
            | Resolve
            | SSL
            | OperationTimedOut
            | TimedOutQueue
            | RequestTimedOut
            | NetworkException
            | BrokerNotAvailable
            | LeaderNotAvailable
            | NotLeaderForPartition
            | OffsetNotAvailable
            | FencedLeaderEpoch
            | UnknownLeaderEpoch
            | ReplicaNotAvailable
            | KafkaStorageError
            | UnknownPartition
            | UnknownTopicOrPartition
            | NotController
            | NotCoordinator
            | CoordinatorNotAvailable
            | CoordinatorLoadInProgress
            | WaitingForCoordinator
            | UnstableOffsetCommit
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_connection_is_retried_whichever_request_met_it() {
        use KafkaError::*;
        use RDKafkaErrorCode::{
            BrokerTransportFailure, OperationTimedOut, TopicAuthorizationFailed,
        };
        for request in [AdminOp, ConsumerCommit, MessageConsumption, MetadataFetch, OffsetFetch] {
            assert!(is_retriable(&request(BrokerTransportFailure)));
            assert!(is_retriable(&request(OperationTimedOut)));
            assert!(!is_retriable(&request(TopicAuthorizationFailed)));
        }
        assert!(is_retriable(&Seek("Local: Timed out".into())));
    }
}
