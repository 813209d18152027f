//! From a picture to a model's input.

/// ImageNet's, which both formats were trained with.
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// A normalised plane for each colour, resized bilinearly. Sizes are height and width.
/// DETR shrinks with antialiasing and RF-DETR without.
pub fn planes(rgb: &[u8], from: [usize; 2], to: [usize; 2], antialias: bool) -> Vec<f32> {
    let [rows, columns] = [0, 1].map(|axis| taps(from[axis], to[axis], antialias));
    let mut planes = Vec::with_capacity(3 * to[0] * to[1]);
    let mut line = vec![0.0; from[1]];
    for channel in 0..3 {
        for row in &rows {
            line.fill(0.0);
            for &(y, weight) in row {
                let source = rgb[3 * y * from[1] + channel..].iter().step_by(3);
                line.iter_mut().zip(source).for_each(|(sum, value)| *sum += weight * f32::from(*value));
            }
            planes.extend(columns.iter().map(|column| {
                let value: f32 = column.iter().map(|&(x, weight)| weight * line[x]).sum();
                (value / 255.0 - MEAN[channel]) / DEVIATION[channel]
            }));
        }
    }
    planes
}

/// For each new place along an axis, the old places that it is made of, and their weights.
fn taps(from: usize, to: usize, antialias: bool) -> Vec<Vec<(usize, f32)>> {
    let step = from as f32 / to as f32;
    let reach = if antialias { step.max(1.0) } else { 1.0 };
    let around = |place: usize| {
        let centre = (place as f32 + 0.5) * step;
        let near = (centre - reach) as usize..((centre + reach).ceil() as usize).min(from);
        let weight = |old: usize| (1.0 - (old as f32 + 0.5 - centre).abs() / reach).max(0.0);
        let total: f32 = near.clone().map(weight).sum();
        near.map(|old| (old, weight(old) / total)).filter(|(_, weight)| *weight > 0.0).collect()
    };
    (0..to).map(around).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn antialiasing_takes_in_what_plain_bilinear_skips() {
        assert_eq!(taps(4, 1, false), [[(1, 0.5), (2, 0.5)]]);
        assert_eq!(taps(4, 1, true)[0].len(), 4);
        assert_eq!(taps(2, 4, true)[..2], [vec![(0, 1.0)], vec![(0, 0.75), (1, 0.25)]]);
    }
}
