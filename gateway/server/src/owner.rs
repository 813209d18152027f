//! The owner's tools. The gate admits them for the owner's connection alone, and only the owner's
//! socket and the command's own process make calls as that connection.

mod activity;
mod checkouts;
mod connections;
mod console;
mod files;
mod oversight;
mod restart;
mod server;
mod services;
mod settings;
mod undo;
mod upstreams;

pub use self::files::SPOOL_FOLDER;
pub(crate) use self::settings::resolve;

use crate::catalog::Entry;

pub(crate) use self::services::Profiles;

pub(crate) fn tools() -> Vec<Entry> {
    let own = vec![
        Entry::of::<server::Status>(),
        Entry::of::<server::Doctor>(),
        Entry::of::<server::ListCatalog>(),
        Entry::of::<settings::SetMode>(),
        Entry::of::<settings::SetExposure>(),
        Entry::of::<settings::Block>(),
        Entry::of::<settings::AllowInProject>(),
        Entry::of::<connections::IssueCode>(),
        Entry::of::<connections::CreateToken>(),
        Entry::of::<connections::ListConnections>(),
        Entry::of::<connections::SetGrant>(),
        Entry::of::<connections::RevokeGrant>(),
        Entry::of::<services::GrantService>(),
        Entry::of::<services::RevokeService>(),
        Entry::of::<connections::TrustConnection>(),
        Entry::of::<connections::RevokeConnection>(),
        Entry::of::<oversight::ListApprovals>(),
        Entry::of::<oversight::AnswerApproval>(),
        Entry::of::<activity::ReadAudit>(),
        Entry::of::<activity::Summary>(),
        Entry::of::<activity::SetRetention>(),
        Entry::of::<activity::ShowCommand>(),
        Entry::of::<console::ConsoleLink>(),
        Entry::of::<console::Pause>(),
        Entry::of::<files::ListFolder>(),
        Entry::of::<undo::Undo>(),
        Entry::of::<files::ReadBytes>(),
        Entry::of::<files::WriteBytes>(),
        Entry::of::<files::Matches>(),
        Entry::of::<checkouts::FindCheckout>(),
        Entry::of::<crate::Invitation>(),
        Entry::of::<server::ShowSetup>(),
        Entry::of::<server::RefreshTunnel>(),
        Entry::of::<server::Stop>(),
        Entry::of::<restart::CoreStatus>(),
        Entry::of::<restart::Restart>(),
    ];
    own.into_iter().chain(upstreams::tools()).collect()
}
