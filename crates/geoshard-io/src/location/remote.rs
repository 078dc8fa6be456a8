use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use futures_util::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path as Key;
use object_store::{
    Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, UpdateVersion,
};
use tokio::runtime::{Builder, Runtime};

use super::{Backend, Listed, Location, Version, aws_profile, replaced};
use crate::ReadError;

/// One request moves this much, which bounds both its memory and its time.
const PIECE_BYTES: u64 = 8 << 20;

type Store = Arc<dyn ObjectStore>;

#[derive(Clone)]
pub(super) struct Remote {
    store: Store,
    bucket_url: String,
    /// As the store spells it. `Key::from` would escape it again.
    key: String,
    /// The stamp that every answer must have.
    pinned: Option<String>,
}

pub(super) fn stamp_of(object: &ObjectMeta) -> String {
    object.e_tag.clone().unwrap_or_else(|| object.last_modified.to_string())
}

pub(crate) fn install_tls() {
    // It fails only where the program has chosen a provider already.
    #[allow(
        deprecated,
        reason = "ring needs no cmake; a program may install another provider first"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

pub(super) fn retry() -> RetryConfig {
    RetryConfig { max_retries: 6, retry_timeout: Duration::from_secs(60), ..RetryConfig::default() }
}

impl Remote {
    pub(super) fn connect(scheme: &str, rest: &str) -> Result<Self, ReadError> {
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        // Until the URL is known to hold no password, messages show only its scheme.
        let refuse =
            |reason: &dyn ToString| ReadError::damaged(format!("{scheme}://…"), reason.to_string());
        if bucket.contains(':') || rest.contains('?') {
            return Err(refuse(&"credentials and endpoints go in the environment, not in the URL"));
        }
        install_tls();
        let (bucket_url, retry) = (format!("{scheme}://{bucket}"), retry());
        macro_rules! build {
            ($builder:ty) => {
                Arc::new(
                    <$builder>::from_env()
                        .with_url(&bucket_url)
                        .with_retry(retry)
                        .build()
                        .map_err(|error| refuse(&error))?,
                )
            };
        }
        let store: Arc<dyn ObjectStore> = match scheme {
            "s3" | "s3a" => {
                aws_profile::check().map_err(|reason| refuse(&reason))?;
                build!(AmazonS3Builder)
            }
            "gs" => build!(GoogleCloudStorageBuilder),
            "az" | "abfs" | "abfss" => build!(MicrosoftAzureBuilder),
            _ => {
                return Err(refuse(
                    &"a location is a path, or an s3://, gs://, az:// or https:// URL",
                ));
            }
        };
        Ok(Self::new(store, bucket_url, key))
    }

    pub(super) fn new(store: Arc<dyn ObjectStore>, bucket_url: String, key: &str) -> Self {
        Self { store, bucket_url, key: key.trim_end_matches('/').to_owned(), pinned: None }
    }

    fn at(&self, key: String) -> Location {
        Location::on(Self { key, pinned: None, ..self.clone() })
    }

    pub(super) fn get(&self, range: Option<Range<u64>>) -> io::Result<(Vec<u8>, ObjectMeta)> {
        let answer = self.request(|store, key| async move {
            let answer = store.get_opts(&key, GetOptions::new().with_range(range)).await?;
            let object = answer.meta.clone();
            Ok((Vec::from(answer.bytes().await?), object))
        });
        let Some(pinned) = &self.pinned else { return answer };
        let now = match &answer {
            Ok((_, object)) => Some(stamp_of(object)),
            // A range may lie past the end of what has replaced the object.
            Err(_) => self.head().ok().as_ref().map(stamp_of),
        };
        // Azure quotes an ETag in a header, and not in a listing.
        match now.is_some_and(|now| now.trim_matches('"') != pinned.trim_matches('"')) {
            true => Err(replaced()),
            false => answer,
        }
    }

    fn head(&self) -> io::Result<ObjectMeta> {
        self.request(|store, key| async move { store.head(&key).await })
    }

    /// The caller's thread only waits, so it may be one of another runtime's.
    fn request<T: Send + 'static, F>(&self, send: impl FnOnce(Store, Key) -> F) -> io::Result<T>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let key = Key::parse(&self.key).map_err(io::Error::other)?;
        Ok(wait_for(send(self.store.clone(), key))??)
    }
}

pub(crate) fn wait_for<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> io::Result<T> {
    // It is never dropped, which inside another runtime would panic. A forked child has lost its
    // thread, and so starts one of its own.
    static RUNTIME: Mutex<Option<(u32, &Runtime)>> = Mutex::new(None);
    let mut shared = RUNTIME.lock().unwrap_or_else(PoisonError::into_inner);
    let runtime = match *shared {
        Some((process, runtime)) if process == std::process::id() => runtime,
        _ => {
            let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
            shared.insert((std::process::id(), Box::leak(runtime.into()))).1
        }
    };
    drop(shared);
    let (answer, answered) = mpsc::sync_channel(1);
    runtime.spawn(async move { answer.send(work.await).ok() });
    answered.recv().map_err(|_| io::Error::other("the request panicked"))
}

impl Backend for Remote {
    fn local_path(&self) -> Option<&std::path::Path> {
        None
    }

    fn join(&self, relative: &str) -> Location {
        self.at(format!("{}/{relative}", self.key).trim_start_matches('/').to_owned())
    }

    fn may_be_folder(&self) -> bool {
        self.pinned.is_none() && !self.bucket_url.starts_with("http")
    }

    fn with_ending(&self, ending: &str) -> Option<Location> {
        Some(self.at(format!("{}.{ending}", self.key.rsplit_once('.')?.0)))
    }

    fn pinned(&self, stamp: &str) -> Option<Location> {
        Some(Location::on(Self { pinned: Some(stamp.to_owned()), ..self.clone() }))
    }

    fn list(&self) -> io::Result<Vec<Listed>> {
        let mut objects: Vec<ObjectMeta> =
            self.request(|store, key| async move { store.list(Some(&key)).try_collect().await })?;
        if objects.is_empty() && !self.key.is_empty() {
            match self.head() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                // Some stores show a folder as an empty object.
                found => objects.extend(Some(found?).filter(|object| object.size > 0)),
            }
        }
        let listed = |object: ObjectMeta| Listed {
            path: object
                .location
                .as_ref()
                .get(self.key.len()..)
                .unwrap_or_default()
                .trim_start_matches('/')
                .to_owned(),
            size: object.size,
            stamp: stamp_of(&object),
        };
        Ok(objects.into_iter().map(listed).filter(|file| file.size > 0).collect())
    }

    fn read(&self, range: Option<Range<u64>>) -> io::Result<Vec<u8>> {
        Ok(self.get(range)?.0)
    }

    fn read_versioned(&self) -> io::Result<(Vec<u8>, Version)> {
        let (bytes, object) = self.get(None)?;
        Ok((bytes, Version { e_tag: object.e_tag, id: object.version }))
    }

    fn write_if(&self, bytes: &[u8], current: Option<&Version>) -> io::Result<bool> {
        let mode = current.cloned().map_or(PutMode::Create, |Version { e_tag, id }| {
            PutMode::Update(UpdateVersion { e_tag, version: id })
        });
        let payload = bytes.to_vec().into();
        let put =
            |store: Store, key| async move { Ok(store.put_opts(&key, payload, mode.into()).await) };
        match self.request(put)? {
            Ok(_) => Ok(true),
            Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(false),
            Err(error @ (Error::NotImplemented { .. } | Error::NotSupported { .. })) => {
                Err(io::Error::new(io::ErrorKind::Unsupported, error))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn open(&self, range: Option<Range<u64>>) -> io::Result<File> {
        let Some(range) = range else {
            let object = self.head()?;
            let pinned = self.pinned.clone().or(Some(stamp_of(&object)));
            return Self { pinned, ..self.clone() }.open(Some(0..object.size));
        };
        let mut file = tempfile::tempfile()?;
        file.seek(SeekFrom::Start(range.start))?;
        for start in range.clone().step_by(PIECE_BYTES as usize) {
            file.write_all(&self.read(Some(start..range.end.min(start + PIECE_BYTES)))?)?;
        }
        file.rewind().map(|()| file)
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let payload = bytes.to_vec().into();
        self.request(|store, key| async move { store.put(&key, payload).await }).map(drop)
    }

    fn move_in(&self, path: &std::path::Path) -> io::Result<()> {
        let mut file = File::open(path)?;
        let size = file.metadata()?.len();
        if size <= PIECE_BYTES {
            self.write(&std::fs::read(path)?)?;
            return std::fs::remove_file(path);
        }
        // S3 takes at most 10,000 parts.
        let piece_bytes = PIECE_BYTES.max(size.div_ceil(10_000));
        let mut upload =
            self.request(|store, key| async move { store.put_multipart(&key).await })?;
        let sent: io::Result<()> = (0..size.div_ceil(piece_bytes)).try_for_each(|_| {
            let mut piece = Vec::new();
            Read::take(&mut file, piece_bytes).read_to_end(&mut piece)?;
            Ok(wait_for(upload.put_part(piece.into()))??)
        });
        wait_for(async move {
            let completed = match sent {
                Ok(()) => upload.complete().await.map_err(io::Error::from),
                Err(error) => Err(error),
            };
            if completed.is_err() {
                // The first error is the one to report.
                let _ = upload.abort().await;
            }
            completed
        })??;
        std::fs::remove_file(path)
    }

    fn copy_from(&self, other: &Location) -> io::Result<()> {
        let url = other.to_string();
        let key = url
            .strip_prefix(&format!("{}/", self.bucket_url))
            .ok_or(io::ErrorKind::CrossesDevices)?;
        let from = Key::parse(key).map_err(io::Error::other)?;
        self.request(|store, key| async move { store.copy(&from, &key).await })
    }

    fn remove(&self) -> io::Result<()> {
        self.request(|store, key| async move { store.delete(&key).await })
    }
}

impl std::fmt::Display for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.bucket_url, self.key)
    }
}
