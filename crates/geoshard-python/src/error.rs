//! Which exception an error becomes.

use std::error::Error;
use std::io;

use geoshard_core::{Rejection, printable};
use geoshard_io::ReadError;
use geoshard_jobs::JobError;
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

/// The error and its causes, with a workflow's taken apart.
fn causes(error: &anyhow::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    error.chain().flat_map(|cause| {
        let inner: Option<&(dyn Error + 'static)> = match cause.downcast_ref() {
            Some(JobError::Read(error) | JobError::Lake(LakeError::Read(error))) => Some(error),
            Some(JobError::Lake(error)) => Some(error),
            Some(JobError::Topic(error)) => Some(error),
            _ => None,
        };
        [cause].into_iter().chain(inner)
    })
}

fn rejection_in(error: &anyhow::Error) -> Option<&Rejection> {
    causes(error).find_map(|cause| match cause.downcast_ref() {
        Some(TopicError::Rejected(rejection)) => Some(rejection),
        _ => cause.downcast_ref(),
    })
}

fn is_option(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(JobError::is_option)
        || error.downcast_ref().is_some_and(TopicError::is_option)
        || matches!(error.downcast_ref(), Some(LakeError::Option(_)))
}

fn is_missing_file(error: &anyhow::Error) -> bool {
    causes(error).any(|cause| {
        let cause = match (cause.downcast_ref(), cause.downcast_ref()) {
            (Some(ReadError::Io { cause, .. }), _)
            | (_, Some(LakeError::Read(ReadError::Io { cause, .. }))) => Some(cause),
            _ => error.downcast_ref::<io::Error>(),
        };
        cause.is_some_and(|cause| cause.kind() == io::ErrorKind::NotFound)
    })
}

impl From<Failure> for PyErr {
    fn from(Failure(error): Failure) -> Self {
        let error = match error.downcast::<Self>() {
            Ok(raised) => return raised,
            Err(error) => error,
        };
        Python::attach(|py| {
            let (errors, text) = (py.import("geoshard._errors")?, printable(&error.to_string()));
            let exception = match rejection_in(&error) {
                Some(rejection) => errors.call_method1("RejectedError", (text, kind_of(rejection))),
                None if is_option(&error) => errors.call_method1("OptionError", (text,)),
                None if is_missing_file(&error) => errors.call_method1("MissingFileError", (text,)),
                None => errors.call_method1("Error", (text,)),
            };
            exception.map(Self::from_value)
        })
        .unwrap_or_else(|unforeseen| unforeseen)
    }
}
