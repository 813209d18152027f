//! What a host offers programs. It is found out by trying, once for each connection.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use bstr::ByteSlice;
use superagent_core::{Result, text};

use super::{OWN_FOLDER, SYSTEM_PATH, reply};
use crate::sandbox::{self, toolchains};
use crate::ssh::link::within;
use crate::ssh::{Facts, Remote, Script};

/// The three layers that a program runs in, each in a user namespace of its own.
const PROBE: &str = r#"
printf '%s\0' "$(cd -P ~ && pwd)" "$(uname -m)" "$(id -u)" "$(bwrap --help 2>&1 | grep -e --add-seccomp-fd)"
if command -v bwrap >/dev/null; then
  bwrap --unshare-user --unshare-net --dev-bind / / \
    bwrap --unshare-user --unshare-pid --unshare-ipc --unshare-uts --die-with-parent --ro-bind / / --proc /proc --dev /dev \
    bwrap --unshare-user --new-session --cap-drop ALL --dev-bind / / true </dev/null 2>&1
else
  echo bubblewrap is not installed; false
fi
m probed $?
"#;

pub(super) type Cache = tokio::sync::Mutex<Option<(Arc<Facts>, Arc<Setup>)>>;

pub(super) struct Setup {
    pub home: PathBuf,
    /// The gateway's folder on the host.
    pub own: PathBuf,
    pub user_id: String,
    pub variables: HashMap<&'static str, String>,
    /// Why there is no sandbox, if there is none.
    pub lacks: Option<String>,
    /// Empty where the host can't take ours.
    pub filters: Vec<Vec<u8>>,
}

impl Remote {
    pub(super) async fn setup(&self) -> Result<Arc<Setup>> {
        let facts = self.link.facts(&self.patience).await?;
        let mut cache = within(&self.patience, async { Ok(self.link.programs.setup.lock().await) }).await?;
        // A refusal is not kept, so that installing bubblewrap takes effect at once.
        let serves = |setup: &Setup| setup.lacks.is_none() || self.permit.project().allowances.no_sandbox;
        if let Some((_, setup)) = cache.as_ref().filter(|(then, setup)| Arc::ptr_eq(then, &facts) && serves(setup)) {
            return Ok(Arc::clone(setup));
        }
        let setup = Arc::new(self.probe(&facts).await?);
        *cache = Some((facts, Arc::clone(&setup)));
        Ok(setup)
    }

    async fn probe(&self, facts: &Facts) -> Result<Setup> {
        let values: String = toolchains::variables().map(|name| format!(" \"${name}\"")).collect();
        let script = Script::new(&format!("printf '%s\\0'{values}\nexport PATH={SYSTEM_PATH}{PROBE}"));
        let mut session = self.link.session(&self.patience).await?;
        let probed = within(&self.patience, async {
            session.input.run_last(&script).await?;
            reply(&mut session.output, "probed").await
        });
        let probed = probed.await?;
        let mut fields = probed.bytes.split_str("\0").map(|field| field.to_str_lossy().into_owned());
        let variables = toolchains::variables().zip(&mut fields).filter(|(_, value)| !value.is_empty()).collect();
        let [home, machine, user_id, takes_filters, said] = [(); 5].map(|()| fields.next().unwrap_or_default());
        let home = if home.starts_with('/') { home.into() } else { facts.home.clone() };
        let takes_filters = !takes_filters.is_empty() && machine == std::env::consts::ARCH;
        Ok(Setup {
            own: home.join(OWN_FOLDER),
            home,
            user_id,
            variables,
            lacks: (probed.words != "0").then(|| text::one_line(&text::abridge(said.trim(), 200))),
            filters: if takes_filters { sandbox::system_call_filters() } else { Vec::new() },
        })
    }
}
