//! Batches that are all or nothing, moving and deleting, checkpoints and undo.

mod background;
mod helpers;
mod history;
mod journal;
mod relocate;
mod snapshots;

use super::PLACE;
