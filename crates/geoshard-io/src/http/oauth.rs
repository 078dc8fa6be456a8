//! OAuth 2's grant of client credentials.

use std::io;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::Request;
use crate::notes::excerpt;

/// For a server that does not say how long its tokens last.
const USUAL_LIFETIME: f64 = 300.0;

/// Fetches access tokens, and keeps each for most of its life. Threads can share one.
pub struct ClientCredentials {
    request: Request,
    token: Mutex<Option<Token>>,
}

#[derive(Clone)]
struct Token {
    text: String,
    renew_at: SystemTime,
    expires_at: SystemTime,
}

impl ClientCredentials {
    /// Nothing is contacted yet.
    pub fn new(endpoint: &str, client_id: &str, secret: &str, scope: Option<&str>) -> Self {
        let scope = scope.map(|scope| format!("&scope={}", Request::escaped(scope)));
        let form = format!("grant_type=client_credentials{}", scope.unwrap_or_default());
        let request = Request::post(endpoint, "application/x-www-form-urlencoded", form.into());
        let login = format!("{client_id}:{secret}");
        Self { request: request.basic_auth(login.as_bytes()), token: Mutex::default() }
    }

    /// With the secret in the form, where Iceberg's catalogs look for it.
    pub(crate) fn in_form(endpoint: &str, client_id: &str, secret: &str, scope: &str) -> Self {
        let [id, secret, scope] = [client_id, secret, scope].map(Request::escaped);
        let form = format!(
            "grant_type=client_credentials&client_id={id}&client_secret={secret}&scope={scope}"
        );
        let request = Request::post(endpoint, "application/x-www-form-urlencoded", form.into());
        Self { request, token: Mutex::default() }
    }

    /// A token, and when it expires.
    ///
    /// # Errors
    /// If none can be had. Its kind is `PermissionDenied` if the server refuses.
    pub fn token(&self) -> io::Result<(String, SystemTime)> {
        let (mut held, now) =
            (self.token.lock().unwrap_or_else(PoisonError::into_inner), SystemTime::now());
        let token = match held.clone() {
            Some(token) if now < token.renew_at => token,
            // The old one still serves while the server is down.
            Some(old) if now < old.expires_at => self.fetch(now).unwrap_or(Token {
                renew_at: old.expires_at.min(now + Duration::from_secs(5)),
                ..old
            }),
            _ => self.fetch(now)?,
        };
        let token = held.insert(token);
        Ok((token.text.clone(), token.expires_at))
    }

    fn fetch(&self, now: SystemTime) -> io::Result<Token> {
        let (status, body) = self.request.clone().send().map_err(|cause| {
            io::Error::new(cause.kind(), format!("the token endpoint gave no answer: {cause}"))
        })?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let Some(text) = answer["access_token"].as_str().filter(|_| status == 200) else {
            let is_passing = status == 429 || status >= 500;
            let error = answer["error"].as_str().map(|error| format!(", {}", excerpt(error)));
            return Err(io::Error::new(
                if is_passing { io::ErrorKind::Other } else { io::ErrorKind::PermissionDenied },
                format!(
                    "the token endpoint gave no token: status {status}{}",
                    error.unwrap_or_default()
                ),
            ));
        };
        let seconds = answer["expires_in"].to_string().trim_matches('"').parse::<u32>();
        let lifetime = Duration::from_secs_f64(seconds.map_or(USUAL_LIFETIME, f64::from));
        Ok(Token {
            text: text.to_owned(),
            renew_at: now + lifetime * 3 / 4,
            expires_at: now + lifetime,
        })
    }
}
