//! Which exception an error becomes.

use std::io;

use geoshard_core::{Rejection, printable};
use geoshard_io::ReadError;
use geoshard_lake::LakeError;
use geoshard_stream::TopicError;
use pyo3::prelude::*;

pub type Result<T> = std::result::Result<T, Failure>;

/// Any error, on its way to Python.
pub struct Failure(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

/// The name that dead letters have for it.
pub fn kind_of(rejection: &Rejection) -> String {
    let name = serde_json::to_value(rejection.kind()).unwrap_or_default();
    name.as_str().unwrap_or_default().to_owned()
}

fn rejection_in(error: &anyhow::Error) -> Option<&Rejection> {
    match error.downcast_ref() {
        Some(TopicError::Rejected(rejection)) => Some(rejection),
        _ => error.downcast_ref(),
    }
}

fn is_missing_file(error: &anyhow::Error) -> bool {
    let cause = match (error.downcast_ref(), error.downcast_ref()) {
        (Some(ReadError::Io { cause, .. }), _)
        | (_, Some(LakeError::Read(ReadError::Io { cause, .. }))) => Some(cause),
        _ => error.downcast_ref::<io::Error>(),
    };
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::NotFound)
}

impl From<Failure> for PyErr {
    fn from(Failure(error): Failure) -> Self {
        let error = match error.downcast::<Self>() {
            Ok(raised) => return raised,
            Err(error) => error,
        };
        Python::attach(|py| {
            let (errors, text) = (py.import("geoshard._errors")?, printable(&format!("{error:#}")));
            let exception = match rejection_in(&error) {
                Some(rejection) => errors.call_method1("rejected", (text, kind_of(rejection))),
                None if geoshard::embed::is_usage(&error) => {
                    errors.call_method1("misused", (text,))
                }
                None if is_missing_file(&error) => errors.call_method1("missing", (text,)),
                None => errors.call_method1("failed", (text,)),
            };
            exception.map(Self::from_value)
        })
        .unwrap_or_else(|unforeseen| unforeseen)
    }
}
