//! Avro's files, which Iceberg keeps its manifests in.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;

use super::datum::{Datum, put_long, put_sized, sized};
use super::schema::AvroSchema;
use super::to_json::{block, length, take};

const MAGIC: &[u8] = b"Obj\x01";
const LARGEST_BLOCK: usize = 1 << 30;

/// It only has to be unlikely in compressed bytes.
const SYNC: &[u8; 16] = b"\x9ageoshard\x03\xd1\x5e\xb7\x20\xfc\x88";

/// A whole file.
#[derive(Debug, Default, PartialEq)]
pub struct AvroFile {
    /// As JSON.
    pub schema: String,
    /// The entries of its header that are not Avro's own.
    pub metadata: BTreeMap<String, String>,
    /// Its values.
    pub rows: Vec<Datum>,
}

fn inflated(reader: impl Read) -> Result<Vec<u8>, String> {
    let mut plain = Vec::new();
    reader.take(LARGEST_BLOCK as u64).read_to_end(&mut plain).map_err(|error| error.to_string())?;
    Ok(plain)
}

fn decompressed(codec: &str, bytes: &[u8]) -> Result<Vec<u8>, String> {
    match codec {
        "null" => Ok(bytes.to_vec()),
        "deflate" => inflated(DeflateDecoder::new(bytes)),
        "zstandard" => inflated(zstd::Decoder::new(bytes).map_err(|error| error.to_string())?),
        // A checksum follows.
        "snappy" => snap::raw::Decoder::new()
            .decompress_vec(&bytes[..bytes.len().saturating_sub(4)])
            .map_err(|error| error.to_string()),
        other => Err(format!("it has the codec {other:?}, which is not read")),
    }
}

impl AvroFile {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let bytes = &mut bytes.strip_prefix(MAGIC).ok_or("it is not an Avro file")?;
        let mut file = Self::default();
        while let count @ 1.. = block(bytes)? {
            for _ in 0..count {
                let [key, value] = [sized(bytes)?, sized(bytes)?].map(String::from_utf8_lossy);
                file.metadata.insert(key.into(), value.into());
            }
        }
        file.schema = file.metadata.remove("avro.schema").unwrap_or_default();
        let (schema, sync) = (AvroSchema::parse([&*file.schema])?, take(bytes, SYNC.len())?);
        let codec = file.metadata.remove("avro.codec").unwrap_or("null".into());
        while !bytes.is_empty() {
            let (count, plain) = (length(bytes)?, decompressed(&codec, sized(bytes)?)?);
            if take(bytes, SYNC.len())? != sync || count > plain.len() {
                return Err("a block is damaged".into());
            }
            let plain = &mut &plain[..];
            for _ in 0..count {
                file.rows.push(schema.decode(schema.root, plain, 0)?);
            }
        }
        Ok(file)
    }

    /// # Errors
    /// If a row is not of its schema.
    pub fn to_bytes(&self) -> Result<Vec<u8>, String> {
        let (schema, mut out) = (AvroSchema::parse([&*self.schema])?, MAGIC.to_vec());
        put_long(self.metadata.len() as i64 + 2, &mut out);
        let metadata = self.metadata.iter().map(|(key, value)| [&**key, value]);
        for text in
            metadata.chain([["avro.schema", &self.schema], ["avro.codec", "deflate"]]).flatten()
        {
            put_sized(text.as_bytes(), &mut out);
        }
        out.push(0);
        out.extend(SYNC);
        for rows in self.rows.chunks(256) {
            let (mut plain, mut encoder) =
                (Vec::new(), DeflateEncoder::new(Vec::new(), Compression::new(3)));
            rows.iter().try_for_each(|row| schema.encode(schema.root, row, &mut plain))?;
            let compressed = encoder.write_all(&plain).and_then(|()| encoder.finish());
            put_long(rows.len() as i64, &mut out);
            put_sized(&compressed.map_err(|error| error.to_string())?, &mut out);
            out.extend(SYNC);
        }
        Ok(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_back_and_damage_is_an_error() {
        let schema = r#"{"type":"record","name":"r","fields":[{"name":"n","type":["null","long"]},
            {"name":"s","type":{"type":"array","items":"string"}},{"name":"d","type":"double"}]}"#;
        let mut random = fastrand::Rng::with_seed(21);
        let mut row = |_| {
            let number = Some(random.i64(..) >> random.u8(..64)).filter(|_| random.bool());
            let texts = vec![Datum::from("é"); random.usize(..3)];
            Datum::record([
                ("n", number.into()),
                ("s", Datum::Array(texts)),
                ("d", Datum::Double(random.f64())),
            ])
        };
        let rows = (0..300).map(&mut row).collect();
        let file =
            AvroFile { schema: schema.into(), metadata: [("a".into(), "b".into())].into(), rows };
        let bytes = file.to_bytes().unwrap();
        assert_eq!(AvroFile::parse(&bytes).unwrap(), file);
        for _ in 0..300 {
            let cut = AvroFile::parse(&bytes[..random.usize(..bytes.len())]);
            assert!(cut.is_err() || cut.is_ok_and(|cut| cut.rows.len().is_multiple_of(256)));
        }
    }
}
