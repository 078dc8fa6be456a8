//! Writes Python's values as JSON, several times faster than `json.dumps`.

use geoshard_core::{Rejection, RejectionKind};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::error::Result;

/// Also ends a value that holds itself.
const MAX_DEPTH: usize = 128;

/// Writes a record. Its properties may be left out, where nothing reads them.
pub fn write(record: &Bound<'_, PyAny>, with_properties: bool, out: &mut Vec<u8>) -> Result<()> {
    Writer { out, with_properties }.value(record, 0, false)
}

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    with_properties: bool,
}

fn unparseable(reason: String) -> Rejection {
    Rejection::new(RejectionKind::Unparseable, reason)
}

pub fn text_of<'a>(text: &'a Bound<'_, PyString>) -> Result<&'a str> {
    Ok(text.to_str().map_err(|_| unparseable("a string holds half of a surrogate pair".into()))?)
}

impl Writer<'_> {
    fn value(&mut self, value: &Bound<'_, PyAny>, depth: usize, is_position: bool) -> Result<()> {
        if depth > MAX_DEPTH {
            let reason = format!("values are nested more than {MAX_DEPTH} deep");
            return Err(Rejection::new(RejectionKind::Limit, reason).into());
        }
        if let Ok(number) = value.cast::<PyFloat>() {
            let number = number.value();
            if is_position && !number.is_finite() {
                let reason = format!("a coordinate is {number}");
                return Err(Rejection::new(RejectionKind::NotFinite, reason).into());
            }
            // Elsewhere NaN becomes null, which is what pandas means by it.
            serde_json::to_writer(&mut self.out, &number)?;
        } else if let Ok(text) = value.cast::<PyString>() {
            serde_json::to_writer(&mut self.out, text_of(text)?)?;
        } else if let Ok(members) = value.cast::<PyDict>() {
            self.object(members, depth)?;
        } else if let Ok(items) = value.cast::<PyList>() {
            self.array(items.iter(), depth, is_position)?;
        } else if let Ok(items) = value.cast::<PyTuple>() {
            self.array(items.iter(), depth, is_position)?;
        } else if value.is_none() {
            self.out.extend_from_slice(b"null");
        } else if let Ok(truth) = value.cast::<PyBool>() {
            serde_json::to_writer(&mut self.out, &truth.is_true())?;
        } else if value.is_exact_instance_of::<PyInt>() {
            self.out.extend_from_slice(value.str()?.to_str()?.as_bytes());
        } else {
            let plain = value.py().import("geoshard._values")?.call_method1("plain", (value,))?;
            match plain.cast::<PyBytes>() {
                Ok(digits) => self.out.extend_from_slice(digits.as_bytes()),
                Err(_) => self.value(&plain, depth + 1, is_position)?,
            }
        }
        Ok(())
    }

    fn array<'py>(
        &mut self,
        items: impl Iterator<Item = Bound<'py, PyAny>>,
        depth: usize,
        is_position: bool,
    ) -> Result<()> {
        self.out.push(b'[');
        for item in items {
            self.value(&item, depth + 1, is_position)?;
            self.out.push(b',');
        }
        self.close(b']');
        Ok(())
    }

    fn object(&mut self, members: &Bound<'_, PyDict>, depth: usize) -> Result<()> {
        self.out.push(b'{');
        for (name, value) in members {
            let name = name.cast_into::<PyString>().or_else(|other| other.into_inner().str())?;
            let name = text_of(&name)?;
            if depth > 0 || self.with_properties || name != "properties" {
                serde_json::to_writer(&mut self.out, name)?;
                self.out.push(b':');
                self.value(&value, depth + 1, name == "coordinates")?;
                self.out.push(b',');
            }
        }
        self.close(b'}');
        Ok(())
    }

    fn close(&mut self, bracket: u8) {
        self.out.pop_if(|last| *last == b',');
        self.out.push(bracket);
    }
}
