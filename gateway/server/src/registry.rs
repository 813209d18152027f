//! The tools on projects and grants. Discovering is not registering, and registering is not granting.

mod access;
mod discovery;
mod health;
mod import;
mod pin;
mod projects;
mod registering;
mod remote;
mod roots;
mod workspace;
mod worktrees;

pub(crate) use self::remote::{parse_target, readable_on};
pub use self::roots::expand_home;
pub(crate) use self::roots::{holds_sockets, is_inside_git, is_too_wide, resolve_folder};
pub(crate) use self::workspace::Overview;
use crate::catalog::Entry;

pub(crate) fn tools() -> Vec<Entry> {
    vec![
        Entry::of::<workspace::GetWorkspace>(),
        Entry::of::<workspace::SwitchWorkspace>(),
        Entry::of::<health::CheckProjectHealth>(),
        Entry::of::<projects::ListProjects>(),
        Entry::of::<projects::GetProject>(),
        Entry::of::<discovery::DiscoverProjects>(),
        Entry::of::<registering::RegisterProject>(),
        Entry::of::<registering::UpdateProject>(),
        Entry::of::<projects::RemoveProject>(),
        Entry::of::<pin::PinRemotes>(),
        Entry::of::<worktrees::ManageWorktrees>(),
        Entry::of::<import::ImportDiscoveredProject>(),
        Entry::of::<import::SyncProjects>(),
        Entry::of::<access::ListProjectAccess>(),
        Entry::of::<access::GrantProjectAccess>(),
        Entry::of::<access::RequestProjectAccess>(),
        Entry::of::<access::RevokeProjectAccess>(),
    ]
}
