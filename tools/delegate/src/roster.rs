//! The owner's list of the jobs that would end with this process.

use superagent_core::{Call, Result};

use crate::Delegates;
use crate::runs::Kind;

impl Delegates {
    /// Each one's id, connection and program.
    pub async fn roster(&self, call: &Call) -> Result<Vec<[String; 3]>> {
        if self.attended.is_empty() {
            return Ok(Vec::new());
        }
        let mut jobs = self.list(call, Kind::Job).await?;
        jobs.retain(|job| job.status.is_live());
        // A record doesn't say which process attends it.
        let doubt = if jobs.len() > self.attended.len() { " (unless another process runs it)" } else { "" };
        Ok(jobs.into_iter().map(|job| [job.id, job.connection, format!("{}{doubt}", job.order.label())]).collect())
    }
}
