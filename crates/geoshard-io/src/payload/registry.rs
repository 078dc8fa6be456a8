//! A client of Confluent's schema registry, which only reads.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use geoshard_core::{Rejection, RejectionKind, login_in};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::{ProtobufSchema, Schema};
use crate::Request;
use crate::avro::AvroSchema;
use crate::geometry::unparseable;

const MOST_REMEMBERED: usize = 10_000;
const MOST_REFERENCES: usize = 1000;

/// A schema that was not found is asked for again after this long, since a replica may lag.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// A message waits for so many more attempts. But junk has ids too, so only one does in a while.
const MORE_ATTEMPTS: usize = 3;
const WAIT_EVERY: Duration = Duration::from_secs(60);

const NOT_FOUND: &str = "is not in the schema registry";

pub(super) struct Registry {
    /// With no user or password.
    url: String,
    login: Option<Vec<u8>>,
    known: RwLock<HashMap<SchemaId, Fetched>>,
    last_waited: Mutex<Option<Instant>>,
}

type Fetched = Result<Arc<Schema>, (Instant, Rejection)>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum SchemaId {
    Number(u32),
    Guid(u128),
}

#[derive(Deserialize)]
struct Registered {
    schema: String,
    #[serde(rename = "schemaType")]
    kind: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

impl SchemaId {
    /// Takes it off the start of a value, or of the header that has it.
    #[inline]
    pub(super) fn take(frame: &mut &[u8]) -> Option<Self> {
        match frame.split_off_first()? {
            0 => Some(Self::Number(u32::from_be_bytes(frame.split_off(..4)?.try_into().ok()?))),
            1 => Some(Self::Guid(u128::from_be_bytes(frame.split_off(..16)?.try_into().ok()?))),
            _ => None,
        }
    }

    fn path(self) -> String {
        match self {
            Self::Number(id) => format!("schemas/ids/{id}"),
            Self::Guid(guid) => {
                let digits = format!("{guid:032x}");
                let parts = [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]);
                format!("schemas/guids/{}", parts.join("-"))
            }
        }
    }
}

impl Registry {
    pub(super) fn at(url: &str) -> Result<Self, String> {
        if !url.starts_with("http://") && !url.starts_with("https://") {
            return Err("a schema registry's URL starts with http:// or https://".to_owned());
        }
        let (url, login) = match login_in(url) {
            Some(login) => (
                url.replacen(&format!("{login}@"), "", 1),
                Some(percent_decode_str(login).collect()),
            ),
            None => {
                (url.to_owned(), std::env::var("GEOSHARD_SCHEMA_REGISTRY_AUTH").ok().map(Vec::from))
            }
        };
        Ok(Self {
            url: url.trim_end_matches('/').to_owned(),
            login,
            known: RwLock::default(),
            last_waited: Mutex::default(),
        })
    }

    pub(super) fn fetched(&self) -> Vec<Arc<Schema>> {
        self.known
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .values()
            .flatten()
            .cloned()
            .collect()
    }

    #[inline]
    pub(super) fn schema(&self, id: SchemaId) -> Result<Arc<Schema>, Rejection> {
        match self.known.read().unwrap_or_else(PoisonError::into_inner).get(&id) {
            Some(Ok(schema)) => return Ok(schema.clone()),
            Some(Err((at, fault))) if at.elapsed() < ASK_AGAIN_AFTER => return Err(fault.clone()),
            _ => {}
        }
        let fetched = self.fetch_patiently(id).map(Arc::new);
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        if known.len() >= MOST_REMEMBERED {
            known.clear();
        }
        if fetched.as_ref().err().is_none_or(Rejection::blames_record) {
            known.insert(id, fetched.clone().map_err(|fault| (Instant::now(), fault)));
        }
        fetched
    }

    #[cold]
    fn fetch_patiently(&self, id: SchemaId) -> Result<Schema, Rejection> {
        let is_missing = |fetched: &Result<_, Rejection>| {
            fetched.as_ref().is_err_and(|fault| fault.to_string().ends_with(NOT_FOUND))
        };
        // Other threads wait too, and then find what this one did.
        let mut last_waited = self.last_waited.lock().unwrap_or_else(PoisonError::into_inner);
        let mut fetched = self.fetch(id);
        if is_missing(&fetched) && last_waited.is_none_or(|at| at.elapsed() > WAIT_EVERY) {
            for _ in 0..MORE_ATTEMPTS {
                std::thread::sleep(ASK_AGAIN_AFTER);
                fetched = self.fetch(id);
                if !is_missing(&fetched) {
                    return fetched;
                }
            }
            *last_waited = Some(Instant::now());
        }
        fetched
    }

    fn fetch(&self, id: SchemaId) -> Result<Schema, Rejection> {
        let (own, mut texts) = (self.get(&id.path())?, Vec::new());
        let parsed = match own.kind.as_deref().unwrap_or("AVRO") {
            "JSON" => Ok(Schema::Json),
            "AVRO" => {
                self.add_references(&own, &mut texts, &mut Vec::new())?;
                let texts = texts.iter().map(|(_, text)| &**text).chain([&*own.schema]);
                AvroSchema::parse(texts).map(Schema::Avro)
            }
            "PROTOBUF" => {
                self.add_references(&own, &mut texts, &mut Vec::new())?;
                let texts = HashMap::<_, _>::from_iter(texts);
                ProtobufSchema::compile(&own.schema, &|name| texts.get(name).cloned())
                    .map(Schema::Protobuf)
            }
            other => Err(format!("its type is {other:?}")),
        };
        parsed.map_err(|reason| {
            unparseable(format!("{}/{} cannot be used: {reason}", self.url, id.path()))
        })
    }

    /// Adds the name and the text of each schema that one refers to, after those that it needs itself.
    fn add_references(
        &self,
        schema: &Registered,
        texts: &mut Vec<(String, String)>,
        seen: &mut Vec<String>,
    ) -> Result<(), Rejection> {
        for Reference { name, subject, version } in schema.references.iter().flatten() {
            if !seen.contains(name) && seen.len() < MOST_REFERENCES {
                seen.push(name.clone());
                // Messages outlive the deletion of their subject.
                let subject = Request::escaped(subject);
                let found =
                    self.get(&format!("subjects/{subject}/versions/{version}?deleted=true"))?;
                self.add_references(&found, texts, seen)?;
                texts.push((name.clone(), found.schema));
            }
        }
        Ok(())
    }

    fn get(&self, path: &str) -> Result<Registered, Rejection> {
        let url = format!("{}/{path}", self.url);
        let request = Request::get(&url)
            .header("Accept", "application/vnd.schemaregistry.v1+json, application/json");
        let request = self.login.iter().fold(request, |request, login| request.basic_auth(login));
        let (kind, reason) = match request.send() {
            Ok((200, body)) => match serde_json::from_slice(&body) {
                Ok(found) => return Ok(found),
                Err(error) => (RejectionKind::Schema, format!("is no registry's answer: {error}")),
            },
            Ok((404, _)) => (RejectionKind::Unparseable, NOT_FOUND.to_owned()),
            Ok((status @ (401 | 403), _)) => (
                RejectionKind::Schema,
                format!(
                    "is refused with status {status}: set GEOSHARD_SCHEMA_REGISTRY_AUTH to the right USER:PASSWORD"
                ),
            ),
            Ok((status @ (408 | 429 | 500..), _)) => {
                (RejectionKind::Unavailable, format!("fails with status {status}"))
            }
            Ok((status, _)) => (RejectionKind::Schema, format!("is refused with status {status}")),
            Err(cause)
                if matches!(cause.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) =>
            {
                (RejectionKind::Schema, format!("cannot be asked for: {cause}"))
            }
            Err(cause) => (RejectionKind::Unavailable, format!("got no answer: {cause}")),
        };
        Err(Rejection::new(kind, format!("{url} {reason}")))
    }
}
