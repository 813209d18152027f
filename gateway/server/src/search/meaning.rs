//! What a query means, as the model reads it.

use std::path::Path;

use superagent_onnx::{DIMENSIONS, Encoder, Result, Vector};

/// Requests that ask for nothing in particular. A tool that resembles them would be a hit for every query.
const VAGUE: [&str; 3] = ["Can you help me?", "Please find this for me", "I need some information"];
/// Someone waits for a query, unlike for a tool's vector.
const THREADS: usize = 2;

pub(super) struct Meaning {
    pub whole: Vector,
    /// Each token's, in its context.
    pub tokens: Vec<Vector>,
    /// That of a request for nothing in particular.
    pub vague: Vector,
}

pub(super) struct Reader {
    encoder: Encoder,
    vague: Vector,
}

impl Reader {
    pub fn open(models: &Path) -> Result<Self> {
        let threads = std::thread::available_parallelism().map_or(1, |cores| THREADS.min(cores.get()));
        let mut encoder = Encoder::open(models, threads)?;
        let mut sum = [0.0; DIMENSIONS];
        for request in VAGUE {
            sum.iter_mut().zip(encoder.embed(request)?).for_each(|(sum, value)| *sum += value);
        }
        Ok(Self { encoder, vague: superagent_onnx::unit(sum) })
    }

    pub fn checksum(&self) -> &'static str {
        self.encoder.checksum()
    }

    pub fn read(&mut self, query: &str) -> Result<Meaning> {
        let (whole, tokens) = self.encoder.embed_with_tokens(query)?;
        Ok(Meaning { whole, tokens, vague: self.vague })
    }
}
