//! Carrying a plan out, a batch at a time.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use superagent_core::boundary::HEAD_BYTES;
use superagent_core::{Code, Result, ToolError};
use superagent_host::bulk::{self, Action, Change, Flow, Placing, SMALL_BYTES, Shape, Watch};

use super::job::Job;
use super::keeper::Keeper;
use super::plan::Item;

const BATCH_BYTES: u64 = 2 << 20;
const BATCH_ITEMS: usize = 500;

pub(super) struct Carrier {
    pub job: Arc<Job>,
    /// `None` in a folder that is no project.
    pub keeper: Option<Keeper>,
    pub spool_folder: PathBuf,
}

/// How many of `items` go together. A large file goes alone.
fn batch_length(items: &[Item]) -> usize {
    let mut bytes = 0;
    let fits = |item: &&Item| {
        bytes += item.bytes().max(item.lost_bytes().unwrap_or_default());
        item.bytes() <= SMALL_BYTES && bytes <= BATCH_BYTES
    };
    items.iter().take(BATCH_ITEMS).take_while(fits).count().max(1)
}

fn placing(item: &Item) -> Option<Placing> {
    match item.after {
        Some(Shape::File { mode, .. }) if item.same_content.is_none() => {
            Some(Placing { mode, replaces: item.before.is_some() })
        }
        _ => None,
    }
}

impl Carrier {
    pub async fn run(&mut self, mut items: &[Item]) -> Result<()> {
        while !items.is_empty() {
            if self.job.stop.is_cancelled() {
                return Err(bulk::cancelled());
            }
            let (batch, rest) = items.split_at(batch_length(items));
            match placing(&batch[0]) {
                Some(placing) if batch[0].bytes() > SMALL_BYTES => self.stream(&batch[0], placing).await?,
                _ => self.send(batch).await?,
            }
            items = rest;
        }
        Ok(())
    }

    async fn prepare(&mut self, batch: &[Item], new: Vec<Arc<[u8]>>) -> Result<()> {
        let Some(keeper) = &mut self.keeper else { return Ok(()) };
        keeper.prepare(&self.job.ends, batch, new).await
    }

    async fn send(&mut self, batch: &[Item]) -> Result<()> {
        let job = Arc::clone(&self.job);
        let files = batch.iter().filter(|item| placing(item).is_some());
        let files: Vec<_> = files.map(|item| (item.source.clone(), item.bytes())).collect();
        let contents = if files.is_empty() { Vec::new() } else { job.ends.from.bulk.read(files).await? };
        let contents: Vec<Arc<[u8]>> = contents.into_iter().map(Arc::from).collect();
        self.prepare(batch, contents.clone()).await?;

        let (mut contents, mut changes, mut hashes) = (contents.into_iter(), Vec::new(), Vec::new());
        for item in batch {
            let mut hash = item.same_content.clone();
            let action = match (placing(item), &item.after) {
                (Some(placing), _) => {
                    let content = contents.next().ok_or_else(|| ToolError::internal("a file was not read"))?;
                    job.ends.to.boundary().judge_head(&item.path, &content[..content.len().min(HEAD_BYTES)])?;
                    Action::Write { hash: hash.insert(bulk::sha256(&content)).clone(), content, placing }
                }
                (_, Some(Shape::File { mode, .. })) => Action::SetMode(*mode),
                (_, Some(Shape::Folder { mode })) => Action::MakeFolder { mode: *mode },
                (_, Some(Shape::Link(target))) => Action::Link(target.clone()),
                _ if matches!(item.before, Some(Shape::Folder { .. })) => Action::RemoveFolder,
                _ => Action::Remove,
            };
            changes.push(Change { path: item.path.clone(), action });
            hashes.push(hash);
        }
        if job.stop.is_cancelled() {
            return Err(bulk::cancelled());
        }
        let (done, outcome) = job.ends.to.bulk.apply(changes).await;
        job.bytes.fetch_add(batch.iter().take(done).map(Item::bytes).sum(), Ordering::Relaxed);
        self.settle(batch, hashes, done, outcome)
    }

    async fn stream(&mut self, item: &Item, placing: Placing) -> Result<()> {
        let (job, batch) = (Arc::clone(&self.job), std::slice::from_ref(item));
        let (from, to) = (&job.ends.from, &job.ends.to);
        self.prepare(batch, Vec::new()).await?;
        let is_relayed = from.machine.is_some() && to.machine.is_some();
        let (watched, start, moved) = (Arc::clone(&job), job.bytes.load(Ordering::Relaxed), AtomicU64::new(0));
        let advanced = move |bytes| {
            // A relayed file passes twice.
            let moved = moved.fetch_add(bytes, Ordering::Relaxed) + bytes;
            watched.bytes.store(start + moved / (1 + u64::from(is_relayed)), Ordering::Relaxed);
        };
        let judges = vec![(from.boundary().clone(), item.source.clone()), (to.boundary().clone(), item.path.clone())];
        let watch = Watch { judges, advanced: Arc::new(advanced), stop: job.stop.clone() };
        let mut flow = Flow::new(from.bulk.stream(&item.source).await?, &item.source, item.bytes(), watch);
        if is_relayed {
            flow = flow.spooled(&self.spool_folder).await?;
        }
        let outcome = to.bulk.store(&item.path, placing, &mut flow).await;
        self.settle(batch, vec![Some(flow.hash())], usize::from(outcome.is_ok()), outcome)
    }

    /// Undo passes over a step that was never made, so one whose fate is unknown is recorded too.
    fn settle(&mut self, batch: &[Item], hashes: Vec<Option<String>>, done: usize, outcome: Result<()>) -> Result<()> {
        let is_unknown = outcome.as_ref().is_err_and(|error| error.code == Code::OutcomeUnknown);
        let reached = if is_unknown { batch.len() } else { done };
        if let Some(keeper) = &mut self.keeper {
            batch.iter().zip(hashes).take(reached).for_each(|(item, hash)| keeper.note(item, hash));
        }
        self.job.progress.send_modify(|progress| {
            progress.done += done;
            progress.unknown = reached - done;
        });
        outcome
    }
}
