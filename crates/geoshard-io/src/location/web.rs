//! One file at an `https://` or `http://` URL. It is read in ranges, or fetched once where its server has none.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use object_store::ClientOptions;
use object_store::http::HttpBuilder;
use reqwest::{StatusCode, Url};
use sha2::{Digest, Sha256};

use super::remote::{Remote, install_tls, retry, stamp_of, wait_for};
use super::{Backend, Listed, Location, Version};
use crate::ReadError;

pub(super) struct Web {
    url: Url,
    /// The version that the first request found, which all later ones read.
    found: Mutex<Option<(Location, Listed)>>,
}

impl Web {
    pub(super) fn new(scheme: &str, rest: &str) -> Result<Self, ReadError> {
        let refuse =
            |reason: &dyn ToString| ReadError::damaged(format!("{scheme}://…"), reason.to_string());
        let url = Url::parse(&format!("{scheme}://{rest}")).map_err(|error| refuse(&error))?;
        match url.username().is_empty() && url.password().is_none() {
            true => Ok(Self { url, found: Mutex::default() }),
            false => {
                Err(refuse(&"a URL with a user or a password is not read: download the file first"))
            }
        }
    }

    fn at(&self, path: &str) -> Location {
        let mut url = self.url.clone();
        url.set_path(path);
        Location::on(Self { url, found: Mutex::default() })
    }

    fn found(&self) -> io::Result<(Location, Listed)> {
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        match &*found {
            Some(found) => Ok(found.clone()),
            None => {
                Ok(found.insert(self.connect().map_err(|error| self.without_query(error))?).clone())
            }
        }
    }

    /// A signed URL is good for GET alone, so this sends no HEAD.
    fn connect(&self) -> io::Result<(Location, Listed)> {
        install_tls();
        let options = ClientOptions::new().with_allow_http(self.url.scheme() == "http");
        let store = HttpBuilder::new()
            .with_url(self.url.as_str())
            .with_client_options(options)
            .with_retry(retry());
        let remote = Remote::new(Arc::new(store.build()?), self.to_string(), "");
        match remote.get(Some(0..1)) {
            // With neither header, nothing would show that two ranges are of one version.
            Ok((_, object)) if object.e_tag.is_some() || object.last_modified.timestamp() > 0 => {
                let mut listed =
                    Listed { path: String::new(), size: object.size, stamp: stamp_of(&object) };
                let pinned = Location::on(remote).pinned(&listed);
                listed.stamp += &format!(" {}", object.size);
                Ok((pinned, listed))
            }
            _ => self.download(),
        }
    }

    /// `object_store` takes no answer without a length, and that is how portals send their exports.
    fn download(&self) -> io::Result<(Location, Listed)> {
        let client = reqwest::Client::builder()
            .user_agent(concat!("geoshard/", env!("CARGO_PKG_VERSION")))
            .https_only(self.url.scheme() == "https")
            .read_timeout(Duration::from_secs(120))
            .connect_timeout(Duration::from_secs(10));
        let request = client.build().map_err(failure)?.get(self.url.clone());
        let answer = wait_for(async move { request.send().await })?.map_err(failure)?;
        let kind = match answer.status() {
            StatusCode::OK => {
                let copy = Location::spooled(
                    self.to_string(),
                    &mut Body(Some(answer), io::Cursor::default()),
                )?;
                return copy.0.list().map(|mut listed| (copy.clone(), listed.remove(0)));
            }
            StatusCode::NOT_FOUND => io::ErrorKind::NotFound,
            _ => io::ErrorKind::Other,
        };
        Err(io::Error::new(kind, format!("the server says {}", answer.status())))
    }

    /// A query may hold a signature or a key.
    fn without_query(&self, error: io::Error) -> io::Error {
        match self.url.query().filter(|query| !query.is_empty()) {
            Some(query) => io::Error::new(error.kind(), error.to_string().replace(query, "…")),
            None => error,
        }
    }
}

/// The first cause says the most, such as that a certificate is unknown.
pub(crate) fn failure(error: reqwest::Error) -> io::Error {
    let error = error.without_url();
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    io::Error::other(format!("{error}: {}", causes.last().unwrap_or(&error)))
}

/// An answer, and the piece of it that is being read.
struct Body(Option<reqwest::Response>, io::Cursor<Vec<u8>>);

impl Read for Body {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.1.position() == self.1.get_ref().len() as u64
            && let Some(mut answer) = self.0.take()
        {
            let (piece, answer) = wait_for(async move { (answer.chunk().await, answer) })?;
            if let Some(piece) = piece.map_err(failure)? {
                *self = Self(Some(answer), io::Cursor::new(piece.into()));
            }
        }
        self.1.read(into)
    }
}

impl Backend for Web {
    fn local_path(&self) -> Option<&Path> {
        None
    }

    fn join(&self, relative: &str) -> Location {
        self.at(&format!("{}/{relative}", self.url.path().trim_end_matches('/')))
    }

    fn address(&self) -> Option<String> {
        let digest = Sha256::digest(self.url.query()?);
        Some(
            digest[..8]
                .iter()
                .fold(format!("{self}?"), |address, byte| format!("{address}{byte:02x}")),
        )
    }

    fn with_ending(&self, ending: &str) -> Option<Location> {
        Some(self.at(&format!("{}.{ending}", self.url.path().rsplit_once('.')?.0)))
    }

    fn list(&self) -> io::Result<Vec<Listed>> {
        match self.found() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            found => Ok(vec![found?.1]),
        }
    }

    fn read(&self, range: Option<Range<u64>>) -> io::Result<Vec<u8>> {
        self.found()?.0.0.read(range).map_err(|error| self.without_query(error))
    }

    fn write_if(&self, _: &[u8], _: Option<&Version>) -> io::Result<bool> {
        Err(io::Error::other("a file on the web can only be read"))
    }

    fn open(&self, range: Option<Range<u64>>) -> io::Result<File> {
        let (file, listed) = self.found()?;
        file.0.open(range.or(Some(0..listed.size))).map_err(|error| self.without_query(error))
    }
}

impl std::fmt::Display for Web {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }
}
