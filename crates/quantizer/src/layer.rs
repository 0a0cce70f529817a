//! The weight of a layer whose input is quantized too. Error feedback and bias correction can both lose, so each is
//! tried on patches that it was not fitted to.

use crate::distribution::ChannelErrors;
use crate::feedback::Feedback;
use crate::grid::Grid;
use crate::matrix::{Matrix, Noise};
use crate::moments::Moments;
use crate::patches::Patches;
use crate::rounding::{Format, Rounded, round};

/// What a layer multiplies, and how that is quantized.
pub struct LayerInput<'a> {
    /// What to fit to. Without it the weight is rounded to the nearest levels.
    pub moments: Option<&'a Moments>,
    /// What to judge on.
    pub held_back: &'a Patches,
    /// What each channel is divided by before it is quantized.
    pub factors: Option<&'a [f32]>,
    pub grid: Grid,
    /// What that grid does to each channel, if the channels were told apart.
    pub errors: Option<ChannelErrors>,
    /// Whether the layer has a bias that may change.
    pub has_bias: bool,
}

/// A quantized weight, which has taken on its input's factors.
pub struct FittedLayer {
    pub rounded: Rounded,
    /// What to add to the bias.
    pub shifts: Option<Vec<f32>>,
    pub has_feedback: bool,
    /// That of the layer's results on the held-back patches.
    pub noise: Noise,
}

/// Rounds a weight in the way that gives the least noise. No scale is less than its entry in `least_scales`.
pub fn fit_layer(mut weight: Matrix, format: Format, least_scales: &[f32], input: &LayerInput) -> FittedLayer {
    let mut patches = input.held_back.clone();
    let mut moments = input.moments.filter(|moments| moments.count > 0 && patches.count() > 0).cloned();
    if let Some(factors) = input.factors {
        weight.scale_channels(factors);
        patches.divide_channels(factors);
        moments.iter_mut().for_each(|moments| moments.divide_channels(factors));
    }
    let wanted = weight.apply(&patches);
    patches.round(input.grid);

    let by_row = |of_channels: Option<&Vec<f32>>| match of_channels {
        Some(values) => values.iter().flat_map(|&value| std::iter::repeat_n(value, weight.taps)).collect(),
        None => vec![0.0; weight.groups * weight.depth()],
    };
    let mean_errors: Vec<f32> = by_row(input.errors.as_ref().map(|errors| &errors.means));
    let correction = |rounded: &Matrix, moments: &Moments| -> Vec<f32> {
        let mean = moments.mean();
        let quantized_mean = mean.iter().zip(&mean_errors).map(|(mean, error)| mean + error).collect();
        let got = rounded.apply(&Patches::one(quantized_mean));
        weight.apply(&Patches::one(mean)).iter().zip(got).map(|(wanted, got)| wanted - got).collect()
    };
    let attempt = |feedback: Option<&Feedback>| {
        let rounded = round(&weight, format, feedback, least_scales);
        let dequantized = rounded.dequantized();
        let got = dequantized.apply(&patches);
        let noise = Noise::between(&wanted, &got, &[]);
        let plain = FittedLayer { rounded, shifts: None, has_feedback: feedback.is_some(), noise };
        let Some(moments) = moments.as_ref().filter(|_| input.has_bias) else { return plain };
        let shifts = correction(&dequantized, moments);
        let corrected = Noise::between(&wanted, &got, &shifts);
        if corrected.noise < noise.noise {
            FittedLayer { shifts: Some(shifts), noise: corrected, ..plain }
        } else {
            plain
        }
    };

    let nearest = attempt(None);
    let Some(moments) = &moments else { return nearest };
    let noises: Vec<f32> = by_row(input.errors.as_ref().map(|errors| &errors.powers));
    let fed_back = attempt(Some(&Feedback::with_noise(moments, &noises, input.has_bias)));

    if fed_back.noise.noise < nearest.noise.noise { fed_back } else { nearest }
}
