//! The owner's list of the transfers that would end with this process.

use super::Transfers;

impl Transfers {
    /// Each one's id, connection and ends.
    pub fn roster(&self) -> Vec<[String; 3]> {
        self.running().iter().map(|job| [job.id.clone(), job.connection.clone(), job.ends.heading()]).collect()
    }
}
