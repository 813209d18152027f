//! Logs in with key files and ssh-agent. Nothing here can prompt.

use std::path::Path;
use std::sync::Arc;

use russh::client::Handle;
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Certificate, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey, decode_secret_key};

use super::route::Hop;
use super::{Failure, HostCheck, Stage, text};

const MAX_AGENT_KEYS: usize = 64;

pub(super) async fn log_in(handle: &mut Handle<HostCheck>, hop: &Hop) -> Result<(), Failure> {
    let mut login = Login { handle, hop, refused: Vec::new(), remarks: Vec::new() };
    let files: Vec<_> = hop.keys.iter().map(|path| login.load(path)).collect();
    // A server allows few tries, so keys that were named for this host go before the agent's others.
    let (before, after) = files.split_at(if hop.keys_are_defaults { 0 } else { files.len() });
    let accepted = login.with_files(before).await || login.with_agent(&files).await || login.with_files(after).await;
    if accepted { Ok(()) } else { Err(login.failure(&files)) }
}

#[derive(Default)]
struct KeyFile {
    /// Without its folder, since clients read the messages.
    name: String,
    private: Option<Arc<PrivateKey>>,
    public: Option<KeyData>,
    certificate: Option<Certificate>,
    is_encrypted: bool,
}

struct Login<'a> {
    handle: &'a mut Handle<HostCheck>,
    hop: &'a Hop,
    refused: Vec<KeyData>,
    remarks: Vec<String>,
}

impl Login<'_> {
    fn load(&mut self, path: &Path) -> KeyFile {
        let beside = |suffix: &str| {
            let mut name = path.as_os_str().to_owned();
            name.push(suffix);
            text::read(name.as_ref()).unwrap_or_default().trim().replace("\r\n", "\n")
        };
        let text = beside("");
        let sealed = PrivateKey::from_openssh(&text).ok();
        let is_encrypted = sealed.as_ref().map_or_else(|| text.contains("ENCRYPTED"), PrivateKey::is_encrypted);
        let private = decode_secret_key(&text, None).ok().filter(|key| !key.is_encrypted());
        let public = private.as_ref().or(sealed.as_ref()).map(|key| key.public_key().clone());
        let public =
            public.or_else(|| [&text, &beside(".pub")].iter().find_map(|text| PublicKey::from_openssh(text).ok()));
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if public.is_none() && !is_encrypted && !self.hop.keys_are_defaults {
            self.remarks.push(format!("The key file {name} is missing, unreadable or not a key."));
        }
        KeyFile {
            name,
            private: private.map(Arc::new),
            public: public.map(|key| key.key_data().clone()),
            certificate: Certificate::from_openssh(&beside("-cert.pub")).ok(),
            is_encrypted,
        }
    }

    /// RSA signs with SHA-2 or not at all.
    async fn hash_for(&mut self, key: &KeyData) -> Option<HashAlg> {
        if !key.is_rsa() {
            return None;
        }
        self.handle.best_supported_rsa_hash().await.ok().flatten().flatten().or(Some(HashAlg::Sha256))
    }

    async fn with_files(&mut self, files: &[KeyFile]) -> bool {
        for file in files {
            let (Some(private), Some(public)) = (&file.private, &file.public) else { continue };
            let key = PrivateKeyWithHashAlg::new(private.clone(), self.hash_for(public).await);
            if let Some(certificate) = file.certificate.clone() {
                let answer = self.handle.authenticate_openssh_cert(&self.hop.user, key.clone(), certificate).await;
                if answer.is_ok_and(|answer| answer.success()) {
                    return true;
                }
            }
            if self.refused.contains(public) {
                continue;
            }
            if self.handle.authenticate_publickey(&self.hop.user, key).await.is_ok_and(|answer| answer.success()) {
                return true;
            }
            self.refused.push(public.clone());
        }
        false
    }

    async fn with_agent(&mut self, files: &[KeyFile]) -> bool {
        let Some(socket) = &self.hop.agent else { return false };
        let Ok(mut agent) = AgentClient::connect_uds(socket).await else {
            self.remarks.push("ssh-agent doesn't answer.".into());
            return false;
        };
        if let Some(binding) = self.handle.agent_session_binding() {
            // Only keys that are limited to certain hosts need this, and not every agent knows it.
            agent.bind_session(binding, false).await.ok();
        }
        let is_named =
            |held: &AgentIdentity| files.iter().any(|file| file.public.as_ref() == Some(held.public_key().key_data()));
        let mut identities = agent.request_identities().await.unwrap_or_default();
        identities.retain(|held| !self.hop.keys_only || is_named(held));
        identities.sort_by_key(|held| !is_named(held));
        for held in identities.into_iter().take(MAX_AGENT_KEYS) {
            let public = held.public_key().key_data().clone();
            let (user, hash) = (self.hop.user.clone(), self.hash_for(&public).await);
            let answer = match held {
                AgentIdentity::PublicKey { .. } if self.refused.contains(&public) => continue,
                AgentIdentity::PublicKey { key, .. } => {
                    self.refused.push(public);
                    self.handle.authenticate_publickey_with(user, key, hash, &mut agent).await
                }
                AgentIdentity::Certificate { certificate, .. } => {
                    self.handle.authenticate_certificate_with(user, certificate, hash, &mut agent).await
                }
            };
            if answer.is_ok_and(|answer| answer.success()) {
                return true;
            }
        }
        false
    }

    fn failure(self, files: &[KeyFile]) -> Failure {
        let Self { hop, refused, remarks, handle } = self;
        let outcome = if refused.is_empty() { "there is no key to offer" } else { "it accepted none of the keys" };
        let mut what = vec![format!("Logging in to {hop} as {} failed: {outcome}.", hop.user)];
        what.extend(remarks);
        let untried = |file: &&KeyFile| file.public.as_ref().is_none_or(|key| !refused.contains(key));
        let next = match files.iter().filter(untried).find(|file| file.is_encrypted) {
            Some(file) => format!("The key {} has a passphrase: load it into ssh-agent with `ssh-add`.", file.name),
            None if handle.is_closed() && refused.len() > 1 => {
                "The host allows only a few tries: the owner names the right key with `?key=` or IdentityFile.".into()
            }
            None => "The owner names a key that the host accepts, with `?key=` or IdentityFile, or loads one into ssh-agent. Passwords are never used.".into(),
        };
        Stage::Login.failed(what.join(" "), next)
    }
}
