use std::sync::{Arc, Mutex, PoisonError};

/// A feed may never end, and each of its records may give cause for another.
const MOST_NOTES: usize = 100;

/// What a user should know that comes to light only while an input is read.
#[derive(Debug, Clone, Default)]
pub struct LateNotes(Arc<Mutex<Vec<String>>>);

impl LateNotes {
    /// The sentences so far, each once.
    pub fn all(&self) -> Vec<String> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn add(&self, note: String) {
        let mut notes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if notes.len() < MOST_NOTES && !notes.contains(&note) {
            notes.push(note);
        }
    }
}

/// The start of a user's text, escaped and short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    let start: String = text.chars().take(60).collect();
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}
