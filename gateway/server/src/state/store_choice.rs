//! Which control store a state folder uses.
//!
//! The folder remembers it. So every process that shares the folder obeys the same grants, however it was
//! started, and none has to be handed the database's password.

use std::fmt;
use std::fs::File;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use data_encoding::HEXLOWER;
use superagent_auth::sha256;
use superagent_store::{Address, Store};

use super::StateDir;
use crate::{Error, Vault};

/// Processes that start together each hold the folder for a moment.
const SWITCH_ATTEMPTS: usize = 20;
const SWITCH_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StoreChoice {
    /// The state folder's own file.
    Sqlite,
    Postgres(Box<Address>),
}

impl StoreChoice {
    fn is_same_store(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Postgres(one), Self::Postgres(other)) => one.is_same_store(other),
            _ => self == other,
        }
    }
}

impl FromStr for StoreChoice {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self, Error> {
        let typed = typed.trim_start_matches('\u{feff}').trim();
        Ok(if typed.eq_ignore_ascii_case("sqlite") { Self::Sqlite } else { Self::Postgres(Box::new(typed.parse()?)) })
    }
}

impl fmt::Display for StoreChoice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Sqlite => out.write_str("sqlite"),
            Self::Postgres(address) => address.fmt(out),
        }
    }
}

/// While a process holds one, the folder can't change to another store.
pub(crate) struct StoreHold(File);

impl StateDir {
    pub fn store_choice(&self) -> Result<StoreChoice, Error> {
        let path = self.choice_file();
        if !path.try_exists().map_err(Error::at(&path))? {
            return Ok(StoreChoice::Sqlite);
        }
        Vault::of(self)?.load::<String>(&path)?.map_or(Ok(StoreChoice::Sqlite), |url| url.parse())
    }

    /// Makes `wanted` the folder's store, once it has been opened.
    pub async fn choose_store(&self, wanted: &StoreChoice) -> Result<(), Error> {
        if self.store_choice().is_ok_and(|chosen| chosen == *wanted) {
            return Ok(());
        }
        self.open_chosen(wanted).await?;
        for _ in 0..SWITCH_ATTEMPTS {
            // Another password for the same store harms no running process.
            let hold = self.hold_store()?;
            if self.store_choice().is_ok_and(|chosen| chosen.is_same_store(wanted)) || hold.0.try_lock().is_ok() {
                return self.remember(wanted);
            }
            drop(hold);
            tokio::time::sleep(SWITCH_PAUSE).await;
        }
        Err(Error::StoreInUse(self.store_choice()?.to_string()))
    }

    /// Gives the number of rows of each table. The folder goes on using the store that it did.
    pub async fn copy_store(
        &self,
        from: &StoreChoice,
        to: &StoreChoice,
        replace: bool,
    ) -> Result<Vec<(&'static str, usize)>, Error> {
        let refuse = |why: String| Err(superagent_core::Code::InvalidArguments.because(why).into());
        if from.is_same_store(to) {
            return refuse(format!("Both stores are {from}. Name two."));
        }
        let source = self.open_chosen(from).await?;
        if source.is_empty().await? {
            return refuse(format!("The store {from} is empty. Name the one to copy first, and then where to."));
        }
        let target = self.open_chosen(to).await?;
        if target.is_also(&source, &format!("copy-{}", superagent_auth::random_id::<8>()?)).await? {
            return refuse(format!("{from} and {to} are one store. Name two."));
        }
        if !replace && !target.is_empty().await? {
            let why = format!("The store {to} is not empty. Pass --replace to delete all that it holds.");
            return Err(superagent_core::Code::AlreadyExists.because(why).into());
        }
        let rows = source.copy_to(&target).await?;
        target.set_key_mark(&self.key_mark()?).await?;
        target.checkpoint().await?;
        Ok(rows)
    }

    pub(crate) async fn open_store(&self) -> Result<(Store, StoreHold), Error> {
        let hold = self.hold_store()?;
        Ok((self.open_chosen(&self.store_choice()?).await?, hold))
    }

    async fn open_chosen(&self, choice: &StoreChoice) -> Result<Store, Error> {
        let StoreChoice::Postgres(address) = choice else { return Ok(Store::open(&self.store()).await?) };
        let store = Store::connect(address).await?;
        // A replica that lacks the key is not given a new one, which could only be wrong.
        let has_key = self.secret_file().exists();
        if !has_key && store.key_mark().await?.is_some() || !store.claim_key_mark(&self.key_mark()?).await? {
            return Err(Error::OtherKey { store: address.to_string(), key: self.secret_file() });
        }
        Ok(store)
    }

    /// Tells one secret from another, and gives neither away.
    fn key_mark(&self) -> Result<String, Error> {
        Ok(sha256(&format!("key mark {}", HEXLOWER.encode(&self.secret()?))))
    }

    fn hold_store(&self) -> Result<StoreHold, Error> {
        let path = self.0.join("store.lock");
        let file = File::options().read(true).append(true).create(true).open(&path);
        file.and_then(|file| file.lock_shared().map(|()| StoreHold(file))).map_err(Error::at(&path))
    }

    fn remember(&self, choice: &StoreChoice) -> Result<(), Error> {
        let path = self.choice_file();
        match choice {
            StoreChoice::Postgres(address) => Vault::of(self)?.save(&path, &address.secret_url()),
            StoreChoice::Sqlite if path.exists() => std::fs::remove_file(&path).map_err(Error::at(&path)),
            StoreChoice::Sqlite => Ok(()),
        }
    }

    fn choice_file(&self) -> PathBuf {
        self.0.join("store.url")
    }
}
