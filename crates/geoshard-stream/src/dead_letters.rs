use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use geoshard_core::{Chunk, Rejection, RejectionKind};
use serde::{Deserialize, Serialize};

use crate::backend::Log;
use crate::carried::Carried;
use crate::error::Result;
use crate::keyer::Sending;
use crate::{
    Assembled, Assembler, AssemblyOptions, DeadLetter, Envelopes, Keyer, Producer, TopicError,
    slices,
};

/// A topic's dead letters. They are only ever appended to: a later entry dismisses earlier ones.
pub struct DeadLetters(pub(crate) Arc<dyn Log>);

#[derive(Serialize, Deserialize)]
struct Dismissal {
    #[serde(default)]
    dismissed: Vec<String>,
    /// Whether a sink did it. A lake that is restored or copied may need them again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    landed: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Entry {
    Letter(DeadLetter),
    Other {},
}

/// What a replay did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Replayed {
    /// The letters whose records were produced, and which are now dismissed.
    pub replayed: u64,
    /// The letters that stay.
    pub remaining: u64,
}

impl DeadLetters {
    /// Visits each letter that is not dismissed, with its id, oldest first.
    ///
    /// # Errors
    /// If they cannot be read, or `visit` fails.
    pub fn for_each<E: From<TopicError>>(
        &self,
        visit: impl FnMut(&str, DeadLetter) -> Result<(), E>,
    ) -> Result<(), E> {
        self.read(false, visit)
    }

    /// As [`for_each`](Self::for_each), and `with_landed` also those that a sink has dismissed.
    ///
    /// # Errors
    /// The same.
    #[doc(hidden)]
    pub fn read<E: From<TopicError>>(
        &self,
        with_landed: bool,
        mut visit: impl FnMut(&str, DeadLetter) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut passed = HashSet::new();
        slices::read(&*self.0, |_, entry: Dismissal| {
            passed.extend(entry.dismissed.into_iter().filter(|_| !(with_landed && entry.landed)));
            Ok::<(), E>(())
        })?;
        slices::read(&*self.0, |id, entry| match entry {
            // A writer that lost its connection may have stored one twice.
            Entry::Letter(letter) if passed.insert(id.clone()) => visit(&id, letter),
            _ => Ok(()),
        })
    }

    /// Leaves these letters out of later lists and replays.
    ///
    /// # Errors
    /// If that cannot be stored.
    pub fn dismiss(&self, ids: &[String]) -> Result<()> {
        self.dismiss_as(ids, false)
    }

    /// As [`dismiss`](Self::dismiss), which says whether a sink has `landed` them.
    ///
    /// # Errors
    /// The same.
    #[doc(hidden)]
    pub fn dismiss_as(&self, ids: &[String], landed: bool) -> Result<()> {
        let entries = Vec::from_iter(
            ids.chunks(1000).map(|ids| Dismissal { dismissed: ids.to_vec(), landed }),
        );
        if entries.is_empty() { Ok(()) } else { slices::append(&*self.0, &entries) }
    }

    /// Produces each letter's record again, and dismisses the letter once that is acknowledged.
    /// Fragments in different letters are joined. `stays` is told why a letter cannot be replayed.
    ///
    /// # Errors
    /// If the letters cannot be read, or the producer fails.
    pub fn replay(
        &self,
        producer: &mut Producer,
        keyer: &Keyer,
        mut stays: impl FnMut(&str, &Rejection),
    ) -> Result<Replayed> {
        let claim_store = keyer.chunker.as_ref().and_then(|chunker| chunker.store.clone());
        let mut assembler = Assembler::new(AssemblyOptions { claim_store, ..Default::default() });
        // A record is named by its chunks' group, or else by its letter.
        let (mut letters, mut sent) = (HashMap::new(), HashSet::new());
        self.for_each(|id, letter| {
            if letter.row.is_some() {
                let reason = "it is in the topic already, and only a sink's lake lacks it: start that sink with a `type=` that it fits";
                letters.insert(id.to_owned(), String::new());
                stays(id, &Rejection::new(RejectionKind::Field, reason));
                return Ok(());
            }
            let carried = letter.carried();
            for message in letter.messages() {
                let chunk = Chunk::parse(&message).ok().flatten();
                let name = chunk.map_or_else(|| id.to_owned(), |chunk| chunk.group().to_owned());
                letters.insert(id.to_owned(), name.clone());
                let record = match assembler.add(&message, id.to_owned(), Duration::ZERO)? {
                    Assembled::Passed => Ok(message),
                    Assembled::Whole(whole) => Ok(whole.into()),
                    Assembled::Taken => continue,
                    Assembled::Rejected(rejection) => Err(rejection),
                    Assembled::Failed(unfinished) => Err(unfinished.rejection),
                };
                let mut envelopes = Envelopes::default();
                let sending = |record: &[u8], envelopes: &mut Envelopes| {
                    let sending = Sending::new(record, Carried::of(&carried));
                    keyer
                        .refuse_change(&sending)
                        .and_then(|()| keyer.add_sending(sending, envelopes))
                };
                match record.and_then(|record| sending(&record, &mut envelopes)) {
                    Err(rejection) if !rejection.blames_record() => return Err(rejection.into()),
                    Ok(()) => {
                        producer.send(&envelopes)?;
                        sent.insert(name);
                    }
                    Err(rejection) => {
                        letters.insert(id.to_owned(), String::new());
                        stays(id, &rejection);
                    }
                }
            }
            while let Some(unfinished) = assembler.evict() {
                stays(&unfinished.origin, &unfinished.rejection);
            }
            Ok::<(), TopicError>(())
        })?;
        while let Some(unfinished) = assembler.finish() {
            stays(&unfinished.origin, &unfinished.rejection);
        }
        producer.flush()?;
        let count = letters.len() as u64;
        letters.retain(|_, name| sent.contains(name));
        let replayed = letters.len() as u64;
        self.dismiss(&Vec::from_iter(letters.into_keys()))?;
        Ok(Replayed { replayed, remaining: count - replayed })
    }

    /// Stores letters, and waits until they are durable.
    ///
    /// # Errors
    /// If they cannot be stored.
    pub fn add(&self, letters: &[DeadLetter]) -> Result<()> {
        slices::append(&*self.0, letters)
    }
}
