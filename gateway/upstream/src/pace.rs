//! Limits the time spent on what nobody asked for.

use std::time::Duration;

/// A message's fixed cost, as a number of bytes.
const OVERHEAD: usize = 256;
const BYTES_PER_PAUSE: usize = 64 << 10;
const PAUSE: Duration = Duration::from_millis(10);

/// About 20,000 messages or 6 MB a second. While the reader rests, a full pipe holds the writer back.
#[derive(Default)]
pub struct Pace(usize);

impl Pace {
    pub async fn spend(&mut self, bytes: usize) {
        self.0 += bytes + OVERHEAD;
        while self.0 >= BYTES_PER_PAUSE {
            self.0 -= BYTES_PER_PAUSE;
            tokio::time::sleep(PAUSE).await;
        }
    }
}
