//! What to read, and how.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::{InputFormat, Location, ReadError, ReadOptions};

/// A [`Location`] with the options to read its records by. A location alone has the default ones.
#[derive(Clone)]
pub struct Input {
    location: Location,
    options: Arc<ReadOptions>,
}

impl Location {
    /// The same file or directory, to be read with these options.
    pub fn read_as(self, options: ReadOptions) -> Input {
        Input { location: self, options: options.into() }
    }
}

impl Input {
    /// Itself, or for a pipe a temporary copy that keeps its name. A path of `-` is standard input.
    ///
    /// # Errors
    /// If the pipe cannot be read or copied.
    pub fn rereadable(&self) -> Result<Self, ReadError> {
        Ok(self.at(self.location.rereadable()?))
    }

    /// Another location, with the same options.
    pub(crate) fn at(&self, location: Location) -> Self {
        Self { location, options: self.options.clone() }
    }

    pub(crate) fn options(&self) -> &ReadOptions {
        &self.options
    }

    /// The format that the options or its name give.
    pub fn format(&self) -> Option<InputFormat> {
        self.options.format.or_else(|| InputFormat::of_name(&self.to_string()))
    }
}

impl Deref for Input {
    type Target = Location;

    fn deref(&self) -> &Location {
        &self.location
    }
}

impl From<Location> for Input {
    fn from(location: Location) -> Self {
        location.read_as(ReadOptions::default())
    }
}

impl<T: Clone + Into<Self>> From<&T> for Input {
    fn from(input: &T) -> Self {
        input.clone().into()
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.fmt(f)
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.fmt(f)
    }
}
