//! The detector: loaded on first use, and again once another is installed.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use image::RgbImage;
use superagent_core::Output;
use superagent_core::gate::Patience;
use superagent_onnx::{Detection, Detector};
use tokio::sync::Mutex;

pub struct Eyes {
    models: PathBuf,
    loaded: Arc<Mutex<Option<(SystemTime, Detector)>>>,
}

impl Eyes {
    pub fn new(models: PathBuf) -> Self {
        Self { models, loaded: Arc::default() }
    }

    /// Nothing, if no detector is installed.
    pub(super) async fn detect(&self, picture: Arc<RgbImage>, patience: &Patience) -> Result<Vec<Detection>, String> {
        let found = self.with(patience, move |detector| detector.detect(&picture, picture.width() as usize));
        Ok(found.await?.unwrap_or_default())
    }

    pub(super) async fn status(&self, patience: &Patience) -> Output {
        let (detector, more) = match self.with(patience, |detector| Ok(detector.format())).await {
            Ok(Some(format)) => {
                let text = format!("Boxes come from the page's geometry and from a detector in {format}'s format.");
                return Output::text(text).with("detector", format.to_string());
            }
            Ok(None) => ("none", "For a canvas, the owner can run: superagent setup vision FILE".to_owned()),
            Err(problem) => ("broken", problem),
        };
        Output::text(format!("Boxes come from the page's geometry alone. {more}")).with("detector", detector)
    }

    async fn with<T: Send + 'static>(
        &self,
        patience: &Patience,
        work: impl FnOnce(&mut Detector) -> superagent_onnx::Result<T> + Send + 'static,
    ) -> Result<Option<T>, String> {
        let models = self.models.clone();
        let run = async {
            // The thread keeps the lock, so runs that nobody waits for any more don't pile up.
            let mut loaded = self.loaded.clone().lock_owned().await;
            tokio::task::spawn_blocking(move || {
                let installed = Detector::file(&models).metadata().and_then(|file| file.modified()).ok();
                let kept = loaded.take().filter(|(version, _)| Some(*version) == installed);
                let Some(version) = installed else { return Ok(None) };
                let current = kept.map_or_else(|| Detector::open(&models).map(|opened| (version, opened)), Ok)?;
                work(&mut loaded.insert(current).1).map(Some)
            })
            .await
        };
        let in_time = tokio::time::timeout_at(patience.deadline.into(), run);
        match patience.cancelled.run_until_cancelled(in_time).await {
            Some(Ok(Ok(done))) => done.map_err(|error| {
                tracing::warn!("{error}");
                error.for_detector_clients().to_owned()
            }),
            Some(Ok(Err(_))) => Err("The detector failed. The gateway's log has the cause.".to_owned()),
            _ => Err("The detector took too long. Try again, or have the owner install a smaller one.".to_owned()),
        }
    }
}
