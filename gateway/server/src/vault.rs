//! Credentials that must be replayed, such as a tunnel's key, and so can't be kept as hashes.

use std::io::Write;
use std::path::Path;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::hmac;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, StateDir};

/// Keeps values as encrypted files, under a key derived from the state folder's secret.
pub struct Vault(RandomizedNonceKey);

impl Vault {
    pub fn of(state: &StateDir) -> Result<Self, Error> {
        let key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &state.secret()?), b"vault");
        RandomizedNonceKey::new(&AES_256_GCM, key.as_ref())
            .map(Self)
            .map_err(|_| Error::DamagedKey(state.path().into()))
    }

    /// Replaces the file in one step. Its mode is 0600.
    pub fn save(&self, path: &Path, value: &impl Serialize) -> Result<(), Error> {
        let save = || {
            let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
            draft.write_all(&self.seal(value)?)?;
            draft.as_file().sync_all()?;
            draft.persist(path).map(drop).map_err(|failed| failed.error)
        };
        save().map_err(Error::at(path))
    }

    /// `None` if there is no such file.
    pub fn load<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>, Error> {
        let bytes = match std::fs::read(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(Error::at(path))?,
        };
        self.open(bytes).map(Some).ok_or_else(|| Error::Undecryptable(path.into()))
    }

    /// For a column of the store.
    pub fn seal_text(&self, value: &impl Serialize) -> std::io::Result<String> {
        Ok(data_encoding::BASE64.encode(&self.seal(value)?))
    }

    pub fn open_text<T: DeserializeOwned>(&self, sealed: &str) -> Option<T> {
        self.open(data_encoding::BASE64.decode(sealed.as_bytes()).ok()?)
    }

    fn seal(&self, value: &impl Serialize) -> std::io::Result<Vec<u8>> {
        let mut bytes = serde_json::to_vec(value)?;
        let nonce = self.0.seal_in_place_append_tag(Aad::empty(), &mut bytes).map_err(std::io::Error::other)?;
        Ok([&nonce.as_ref()[..], &bytes].concat())
    }

    fn open<T: DeserializeOwned>(&self, mut bytes: Vec<u8>) -> Option<T> {
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        serde_json::from_slice(self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed).ok()?)
            .ok()
    }
}
