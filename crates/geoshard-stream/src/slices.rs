//! A JSON document of any size, as messages of a bounded size. Dead letters, migrations, and
//! plans on Kafka are stored this way.

use std::collections::{BTreeMap, HashMap};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::TopicError;
use crate::backend::{Log, LogReader, random_id};
use crate::error::{Cause, Result, later_version};

const VERSION: u64 = 1;

/// A document that fits one message is that message, so that any client can read it.
#[derive(Serialize)]
struct Whole<'a, T> {
    v: u64,
    id: &'a str,
    #[serde(flatten)]
    document: &'a T,
}

#[derive(Serialize, Deserialize)]
struct Slice {
    v: u64,
    id: String,
    #[serde(default)]
    slice: usize,
    slices: Option<usize>,
    #[serde(default)]
    base64: String,
}

/// Stores each document under a new id.
pub(crate) fn append<T: Serialize>(log: &dyn Log, documents: &[T]) -> Result<()> {
    let batch = random_id()?;
    log.append(&|limit| {
        let numbered = documents.iter().enumerate();
        numbered
            .flat_map(|(n, document)| cut(&format!("{batch:016x}-{n}"), document, limit))
            .collect()
    })
}

fn cut(id: &str, document: &impl Serialize, limit: usize) -> Vec<Vec<u8>> {
    let whole = serde_json::to_vec(&Whole { v: VERSION, id, document }).expect("it is plain data");
    if whole.len() <= limit {
        return vec![whole];
    }
    let pieces = whole.chunks((limit.saturating_sub(128) / 4 * 3).max(3));
    let slices = Some(pieces.len());
    let slice = |(slice, piece)| {
        let base64 = BASE64_STANDARD.encode(piece);
        serde_json::to_vec(&Slice { v: VERSION, id: id.to_owned(), slice, slices, base64 })
    };
    pieces.enumerate().map(slice).collect::<Result<_, _>>().expect("it is plain data")
}

/// Visits each whole document with its id. One whose writer died midway was never acknowledged,
/// and is passed over, as are other programs' messages.
pub(crate) fn read<T: DeserializeOwned, E: From<TopicError>>(
    log: &dyn Log,
    mut visit: impl FnMut(String, T) -> Result<(), E>,
) -> Result<(), E> {
    let mut joiner = Joiner::default();
    LogReader::default().read_on(log, |value| {
        joiner.add(log, value)?.map_or(Ok(()), |(id, document)| visit(id, document))
    })
}

/// The slices of documents that are not whole yet.
#[derive(Default)]
pub(crate) struct Joiner(HashMap<String, BTreeMap<usize, Vec<u8>>>);

impl Joiner {
    /// Gives the document that this message of `log` completes, with its id.
    pub(crate) fn add<T: DeserializeOwned>(
        &mut self,
        log: &dyn Log,
        value: &[u8],
    ) -> Result<Option<(String, T)>> {
        let Ok(Slice { v, id, slice, slices, base64 }) = serde_json::from_slice(value) else {
            return Ok(None);
        };
        if v != VERSION {
            return Err(later_version(format!("{id} in {log}"), v).into());
        }
        let damaged = |error: Cause| TopicError::damaged(format!("{id} in {log}"), error);
        let document = match slices {
            None => serde_json::from_slice(value),
            Some(total) => {
                let pieces = self.0.entry(id.clone()).or_default();
                pieces
                    .insert(slice, BASE64_STANDARD.decode(base64).map_err(|e| damaged(e.into()))?);
                if pieces.len() < total {
                    return Ok(None);
                }
                let pieces = self.0.remove(&id).unwrap_or_default();
                serde_json::from_slice(&Vec::from_iter(pieces.into_values()).concat())
            }
        };
        let document = document.map_err(|error| damaged(error.into()))?;
        Ok(Some((id, document)))
    }
}
