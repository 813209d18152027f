//! The owner's list of the commands that would end with this process.

use superagent_core::text;

use super::Commands;

pub struct RunningCommand {
    pub id: String,
    pub connection: String,
    pub command: String,
    /// No call waits for it any more.
    pub is_background: bool,
}

impl Commands {
    pub fn roster(&self) -> Vec<RunningCommand> {
        let running = self.running().into_iter().map(|job| RunningCommand {
            id: job.id.clone(),
            connection: job.order.lease.connection.clone(),
            command: text::abridge(&job.order.command, 120),
            is_background: job.progress().handed_off || job.progress().has_outcome(),
        });
        running.collect()
    }
}
