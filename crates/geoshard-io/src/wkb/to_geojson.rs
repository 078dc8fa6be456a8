use super::{Body, Path, Wkb};

impl Wkb<'_> {
    /// Appends the geometry as GeoJSON, with every digit. A measure is left out unless there is a Z.
    pub(crate) fn write_geojson(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(b"{\"type\":\"");
        out.extend_from_slice(self.kind.name().as_bytes());
        match &self.body {
            Body::Members(members) if self.kind.code == 7 => {
                out.extend_from_slice(b"\",\"geometries\":");
                write_list(out, members, Self::write_geojson);
            }
            _ => {
                out.extend_from_slice(b"\",\"coordinates\":");
                self.write_coordinates(out);
            }
        }
        out.push(b'}');
    }

    fn write_coordinates(&self, out: &mut Vec<u8>) {
        let kept = if self.kind.z { self.kind.dimensions() } else { 2 };
        let position = |path: Path<'_>, at: &[[u8; 8]], out: &mut Vec<u8>| {
            let values = at[..kept].iter().map(|&ordinate| path.decode(ordinate)).enumerate();
            // A missing height is NaN, which JSON cannot say.
            write_list(
                out,
                values.take_while(|(axis, value)| *axis < 2 || value.is_finite()),
                |(_, value), out| write_number(value, out),
            );
        };
        let line = |path: &Path<'_>, out: &mut Vec<u8>| {
            write_list(out, path.ordinates.chunks(path.dimensions), |at, out| {
                position(*path, at, out)
            });
        };
        let is_empty_point = |wkb: &Self| wkb.kind.code == 1 && wkb.point().is_none();
        match &self.body {
            _ if is_empty_point(self) => out.extend_from_slice(b"[]"),
            Body::Path(path) if self.kind.code == 1 => position(*path, path.ordinates, out),
            Body::Path(path) => line(path, out),
            Body::Rings(rings) => write_list(out, rings, line),
            Body::Members(members) => write_list(
                out,
                members.iter().filter(|member| !is_empty_point(member)),
                Self::write_coordinates,
            ),
        }
    }
}

fn write_list<T>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<Item = T>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(b'[');
    for item in items {
        write(item, out);
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.push(b']');
}

/// Python's spellings for what is not finite let validation name the cause.
fn write_number(value: f64, out: &mut Vec<u8>) {
    match value {
        f64::INFINITY => out.extend_from_slice(b"Infinity"),
        f64::NEG_INFINITY => out.extend_from_slice(b"-Infinity"),
        _ if value.is_nan() => out.extend_from_slice(b"NaN"),
        _ => serde_json::to_writer(out, &value).expect("a Vec takes every write"),
    }
}
