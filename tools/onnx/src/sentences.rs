//! Sentence embeddings.

use std::path::Path;

use ort::session::Session;
use ort::value::Tensor;

use crate::model::{Model, Part, Pinned};
use crate::wordpiece::Vocabulary;
use crate::{Error, Result, runtime};

pub const DIMENSIONS: usize = 384;
/// What a text has beyond this is ignored. It bounds the time that one text takes.
const MAX_TOKENS: usize = 96;

pub type Vector = [f32; DIMENSIONS];

// The 8-bit weights rank as well as the full ones, in half the time.
const WEIGHTS: Part = Part {
    name: "model.onnx",
    download: Pinned {
        path: "onnx/model_quantized.onnx",
        bytes: 22_972_370,
        sha256: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    },
    alternatives: &[Pinned {
        path: "onnx/model.onnx",
        bytes: 90_387_606,
        sha256: "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
    }],
};

const TOKENIZER: Part = Part {
    name: "tokenizer.json",
    download: Pinned {
        path: "tokenizer.json",
        bytes: 711_661,
        sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    },
    alternatives: &[],
};

pub static SENTENCE_MODEL: Model = Model {
    repository: "Xenova/all-MiniLM-L6-v2",
    revision: "751bff37182d3f1213fa05d7196b954e230abad9",
    setup: "superagent setup search",
    parts: &[TOKENIZER, WEIGHTS],
};

pub struct Encoder {
    session: Session,
    vocabulary: Vocabulary,
    checksum: &'static str,
}

impl Encoder {
    /// `threads` includes the calling one.
    pub fn open(folder: &Path, threads: usize) -> Result<Self> {
        if !SENTENCE_MODEL.is_present(folder) {
            return Err(Error::NoModel(&SENTENCE_MODEL));
        }
        let runtime = runtime::load(folder)?;
        let (tokenizer, _) = SENTENCE_MODEL.read(folder, &TOKENIZER)?;
        let vocabulary = Vocabulary::parse(&tokenizer).ok_or(Error::DamagedModel(&SENTENCE_MODEL))?;
        let (weights, checksum) = SENTENCE_MODEL.read(folder, &WEIGHTS)?;
        let builder = Session::builder(&runtime.environment).map_err(Error::inference)?;
        let builder = builder.with_intra_threads(threads).map_err(Error::inference)?;
        let mut builder = builder.with_intra_op_spinning(false).map_err(Error::inference)?;
        Ok(Self { session: builder.commit_from_memory(&weights).map_err(Error::inference)?, vocabulary, checksum })
    }

    /// Of the weights. Vectors compare only if this is the same.
    pub fn checksum(&self) -> &'static str {
        self.checksum
    }

    /// The mean of the tokens' vectors, at length 1.
    pub fn embed(&mut self, text: &str) -> Result<Vector> {
        Ok(self.embed_with_tokens(text)?.0)
    }

    /// As [`Self::embed`], with each token's vector at length 1.
    pub fn embed_with_tokens(&mut self, text: &str) -> Result<(Vector, Vec<Vector>)> {
        let ids = self.vocabulary.encode(text, MAX_TOKENS);
        let count = ids.len();
        let row = |values: Vec<i64>| Tensor::from_array(([1, count], values)).map_err(Error::inference);
        let inputs = ort::inputs! {
            "input_ids" => row(ids)?,
            "attention_mask" => row(vec![1; count])?,
            "token_type_ids" => row(vec![0; count])?,
        };
        let outputs = self.session.run(inputs).map_err(Error::inference)?;
        let states = outputs.get("last_hidden_state").ok_or_else(|| Error::inference("it gave no output"))?;
        let (_, states) = states.try_extract_tensor::<f32>().map_err(Error::inference)?;

        let (tokens, mut sum) = (states.as_chunks::<DIMENSIONS>().0, [0.0; DIMENSIONS]);
        for token in tokens {
            sum.iter_mut().zip(token).for_each(|(sum, value)| *sum += value);
        }
        let between_marks = tokens.iter().take(count - 1).skip(1);
        Ok((unit(sum), between_marks.copied().map(unit).collect()))
    }
}

/// The same direction, at length 1.
pub fn unit(vector: Vector) -> Vector {
    let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt().max(f32::EPSILON);
    vector.map(|value| value / length)
}
