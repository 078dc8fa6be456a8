//! Blocking requests to the small JSON APIs that geoshard speaks.

mod oauth;

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
pub use oauth::ClientCredentials;

/// One request. Its errors never repeat its URL or its headers.
#[derive(Clone)]
#[cfg_attr(not(feature = "cloud"), expect(dead_code, reason = "it cannot be sent"))]
pub struct Request {
    method: &'static str,
    url: String,
    headers: Vec<(&'static str, String)>,
    body: Vec<u8>,
}

impl Request {
    /// A GET.
    pub fn get(url: impl Into<String>) -> Self {
        Self { method: "GET", url: url.into(), headers: Vec::new(), body: Vec::new() }
    }

    /// A POST of a body with this media type.
    pub fn post(url: impl Into<String>, media_type: &str, body: Vec<u8>) -> Self {
        Self { method: "POST", body, ..Self::get(url) }.header("Content-Type", media_type)
    }

    /// With one more header.
    #[must_use]
    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// `login` is `USER:PASSWORD`.
    #[must_use]
    pub fn basic_auth(self, login: &[u8]) -> Self {
        self.header("Authorization", format!("Basic {}", BASE64_STANDARD.encode(login)))
    }

    /// The text as one segment of a path, or one value of a form.
    pub fn escaped(text: &str) -> String {
        use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
        const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        utf8_percent_encode(text, RESERVED).to_string()
    }

    /// The status and the body of the answer.
    ///
    /// # Errors
    /// If none comes. Its kind is `InvalidInput` or `Unsupported` where trying again cannot help.
    #[cfg(feature = "cloud")]
    pub fn send(self) -> io::Result<(u16, Vec<u8>)> {
        use std::time::Duration;

        use crate::location::remote::{install_tls, wait_for};
        use crate::location::web::failure;

        const LARGEST_ANSWER: usize = 256 << 20;

        install_tls();
        let client = reqwest::Client::builder()
            .user_agent(concat!("geoshard/", env!("CARGO_PKG_VERSION")))
            .https_only(self.url.starts_with("https:"))
            .timeout(Duration::from_secs(30));
        let method = self.method.parse().map_err(io::Error::other)?;
        let request = client.build().map_err(failure)?.request(method, self.url).body(self.body);
        let request =
            self.headers.into_iter().fold(request, |all, (name, own)| all.header(name, own));
        wait_for(async move {
            let mut answer = request.send().await.map_err(|error| match error.is_builder() {
                true => io::Error::new(io::ErrorKind::InvalidInput, failure(error)),
                false => failure(error),
            })?;
            let mut body = Vec::new();
            while let Some(piece) = answer.chunk().await.map_err(failure)? {
                body.extend_from_slice(&piece);
                if body.len() > LARGEST_ANSWER {
                    return Err(io::Error::other("the answer is over the limit of 256 MiB"));
                }
            }
            Ok((answer.status().as_u16(), body))
        })?
    }

    /// This build has no HTTP.
    ///
    /// # Errors
    /// Always.
    #[cfg(not(feature = "cloud"))]
    pub fn send(self) -> io::Result<(u16, Vec<u8>)> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "this build lacks the feature `cloud`"))
    }
}
