//! Object detection, with a model in RF-DETR's or DETR's format.

mod resample;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use ort::session::Session;
use ort::value::{Outlet, Tensor};

use crate::{Error, Result, runtime};

const MASK: &str = "pixel_mask";
const LONGEST_INPUT: usize = 4096;
/// How DETR's own preprocessing sizes a picture, for a model that takes any size.
const SHORT_SIDE: f32 = 800.0;
const LONG_SIDE: f32 = 1333.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    RfDetr,
    Detr,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detection {
    /// Left, top, right and bottom, in the picture's pixels.
    pub corners: [f32; 4],
    pub class: usize,
    pub score: f32,
}

impl Format {
    /// The names of the boxes and of the logits.
    fn outputs(self) -> [&'static str; 2] {
        match self {
            Self::RfDetr => ["dets", "labels"],
            Self::Detr => ["pred_boxes", "logits"],
        }
    }

    /// A query's likeliest class and its score, if that is high enough.
    fn judge(self, logits: &[f32]) -> Option<(usize, f32)> {
        let best = |logits: &[f32]| logits.iter().copied().enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
        match self {
            // Which slot is unused depends on the checkpoint. It is never trained to fire, so all can be read.
            Self::RfDetr => {
                let (class, logit) = best(logits)?;
                Some((class, (1.0 + (-logit).exp()).recip())).filter(|(_, score)| *score > 0.35)
            }
            // The last class is "no object".
            Self::Detr => {
                let (class, logit) = best(logits.split_last()?.1)?;
                let score = logits.iter().map(|other| (other - logit).exp()).sum::<f32>().recip();
                (score > 0.5).then_some((class, score))
            }
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::RfDetr { "RF-DETR" } else { "DETR" })
    }
}

pub struct Detector {
    session: Session,
    format: Format,
    input: String,
    /// Height and width, where the model fixes them.
    size: Option<[usize; 2]>,
}

impl Detector {
    pub fn file(folder: &Path) -> PathBuf {
        folder.join("detector.onnx")
    }

    pub fn open(folder: &Path) -> Result<Self> {
        Self::load(&Self::file(folder), folder)
    }

    /// Tries a copy of `source`, which replaces the installed detector only if it works.
    pub fn install(source: &Path, folder: &Path) -> Result<Format> {
        let mut draft = tempfile::Builder::new().suffix(".onnx").tempfile_in(folder).map_err(Error::at(folder))?;
        io::copy(&mut File::open(source).map_err(Error::at(source))?, &mut draft).map_err(Error::at(folder))?;
        let mut detector = Self::load(draft.path(), folder)?;
        detector.detect(&[128; 64 * 64 * 3], 64)?;
        draft.as_file().sync_all().map_err(Error::at(folder))?;
        draft.persist(Self::file(folder)).map_err(|error| Error::at(folder)(error.error))?;
        Ok(detector.format)
    }

    fn load(file: &Path, folder: &Path) -> Result<Self> {
        let runtime = runtime::load(folder)?;
        // From memory, so that it can refer to no other file.
        let weights = fs::read(file).map_err(Error::at(file))?;
        let mut builder = Session::builder(&runtime.environment).map_err(Error::inference)?;
        let session = builder.commit_from_memory(&weights).map_err(unfit)?;
        let has = |name: &&str| session.outputs().iter().any(|output| output.name() == *name);
        let format = [Format::RfDetr, Format::Detr].into_iter().find(|format| format.outputs().iter().all(has));
        let format = format.ok_or_else(|| unfit("its outputs are not dets and labels, or logits and pred_boxes"))?;
        let input = session.inputs().iter().find(|input| matches!(shape(input), [_, 3 | -1, _, _]));
        let input = input.ok_or_else(|| unfit("it has no input of the shape [1, 3, height, width]"))?;
        let (input, size) = (input.name().to_owned(), fixed_size(input)?);
        Ok(Self { session, format, input, size })
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// `rgb` is rows of `width` pixels, three bytes each. The best come first.
    pub fn detect(&mut self, rgb: &[u8], width: usize) -> Result<Vec<Detection>> {
        let Some(height) = rgb.len().checked_div(3 * width).filter(|height| *height > 0) else { return Ok(Vec::new()) };
        let size = self.size.unwrap_or_else(|| fitted([height, width]));
        let planes = resample::planes(rgb, [height, width], size, self.format == Format::Detr);
        let pixels = Tensor::from_array(([1, 3, size[0], size[1]], planes)).map_err(Error::inference)?;
        let mut inputs = ort::inputs! { self.input.clone() => pixels };
        if let Some(mask) = self.session.inputs().iter().find(|input| input.name() == MASK) {
            let [rows, columns] = fixed_size(mask)?.unwrap_or(size);
            let ones = Tensor::from_array(([1, rows, columns], vec![1_i64; rows * columns]));
            inputs.push((MASK.into(), ones.map_err(Error::inference)?.into()));
        }
        let outputs = self.session.run(inputs).map_err(unfit)?;
        let [boxes, logits] = self.format.outputs().map(|name| {
            let output = outputs.get(name).ok_or_else(|| unfit(format!("it gave no {name}")))?;
            output.try_extract_tensor::<f32>().map_err(unfit)
        });
        let ((box_shape, boxes), (logit_shape, logits)) = (boxes?, logits?);
        let classes = match (&box_shape[..], &logit_shape[..]) {
            (&[1, boxes, 4], &[1, queries, classes @ (1..)]) if boxes == queries => classes as usize,
            _ => return Err(unfit("its outputs are not of the shapes [1, queries, 4] and [1, queries, classes]")),
        };
        let (width, height) = (width as f32, height as f32);
        let queries = boxes.as_chunks::<4>().0.iter().zip(logits.chunks_exact(classes));
        let detections = queries.filter_map(|(&[x, y, w, h], logits)| {
            let (class, score) = self.format.judge(logits)?;
            let (w, h) = (w / 2.0, h / 2.0);
            let corners = [(x - w) * width, (y - h) * height, (x + w) * width, (y + h) * height];
            corners.iter().all(|corner| corner.is_finite()).then_some(Detection { corners, class, score })
        });
        let mut detections: Vec<_> = detections.collect();
        detections.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(detections)
    }
}

fn shape(outlet: &Outlet) -> &[i64] {
    outlet.dtype().tensor_shape().map_or(&[], |shape| &shape[..])
}

fn fixed_size(input: &Outlet) -> Result<Option<[usize; 2]>> {
    let &[.., height @ (1..), width @ (1..)] = shape(input) else { return Ok(None) };
    if height.max(width) as usize > LONGEST_INPUT {
        return Err(unfit(format!("its input is over {LONGEST_INPUT} pixels long")));
    }
    Ok(Some([height as usize, width as usize]))
}

fn fitted(size: [usize; 2]) -> [usize; 2] {
    let [height, width] = size.map(|side| side as f32);
    let scale = (SHORT_SIDE / height.min(width)).min(LONG_SIDE / height.max(width));
    // Rounded down as DETR does, but not for a float's error.
    [height, width].map(|side| ((side * scale + 0.01) as usize).max(1))
}

fn unfit(why: impl ToString) -> Error {
    Error::UnfitDetector(why.to_string().trim().trim_end_matches('.').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_detr_has_a_class_for_no_object() {
        assert_eq!(Format::Detr.judge(&[2.0, 1.0, 5.0]), None);
        assert_eq!(Format::Detr.judge(&[-200.0, 300.0, 0.0]), Some((1, 1.0)));
        assert_eq!(Format::RfDetr.judge(&[-3.0, 0.0]), Some((1, 0.5)));
        assert_eq!(Format::RfDetr.judge(&[-3.0, -1.0]), None);
        assert_eq!(Format::RfDetr.judge(&[f32::NAN]), None);
    }

    #[test]
    fn a_free_size_is_800_by_at_most_1333() {
        assert_eq!([[480, 640], [720, 1280], [1, 1568]].map(fitted), [[800, 1066], [749, 1333], [1, 1333]]);
    }
}
