use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A feed may never end, and each of its records may give cause for another.
const MOST_NOTES: usize = 100;

/// What a user should know that comes to light only while an input is read.
#[derive(Debug, Clone, Default)]
pub struct LateNotes(Arc<Mutex<Vec<Note>>>);

#[derive(Debug, Clone)]
struct Note {
    /// Only the first note on a subject is kept.
    subject: String,
    text: String,
}

impl LateNotes {
    /// The sentences so far, each once.
    pub fn all(&self) -> Vec<String> {
        self.lock().iter().map(|note| note.text.clone()).collect()
    }

    pub(crate) fn add(&self, text: String) {
        self.add_first_on(text.clone(), text);
    }

    pub(crate) fn add_first_on(&self, subject: String, text: String) {
        let mut notes = self.lock();
        if notes.len() < MOST_NOTES && notes.iter().all(|note| note.subject != subject) {
            notes.push(Note { subject, text });
        }
    }

    pub(crate) fn append(&self, later: &Self) {
        let notes = later.lock().clone();
        notes.into_iter().for_each(|note| self.add_first_on(note.subject, note.text));
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Note>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The start of a user's text, escaped and short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    let start: String = text.chars().take(60).collect();
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}
