//! Advising on, writing, querying and checking lakes.
