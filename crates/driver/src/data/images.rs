//! PNG and JPEG images as the input of a model.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, ValueEnum};
use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder};
use surgec_analysis::{Feed, did_you_mean};
use surgec_ir::{Array, DeclaredDim, ElemType, Extent, Module, Text};

use crate::cli::Pins;

/// No batch of images has more elements than this.
const MAX_ELEMENTS: usize = 1 << 28;

/// How images become an input. Each element is `(pixel - mean) * scale`, where a pixel is 0 to 255.
#[derive(Args, Clone, Default, PartialEq)]
pub(crate) struct ImageArgs {
    /// Resize images to this [default: the input's size or, if that is dynamic, each image's own]
    #[arg(long = "image-size", value_name = "HEIGHTxWIDTH", value_parser = size)]
    pub(crate) size: Option<Size>,
    /// How an image of other proportions gets that size [default: stretch]
    #[arg(long = "image-fit", value_enum, ignore_case = true)]
    pub(crate) fit: Option<Fit>,
    /// Where the input has its channels [default: the axis of size 3 or 1]
    #[arg(long = "image-layout", value_enum, ignore_case = true)]
    pub(crate) layout: Option<ImageLayout>,
    /// The order of the channels [default: rgb, or gray for one channel]
    #[arg(long = "image-channels", value_enum, ignore_case = true)]
    pub(crate) channels: Option<ChannelOrder>,
    /// What to subtract from pixels of 0 to 255: one number, or one for each channel [default: 0]
    #[arg(long = "image-mean", value_name = "A[,B,C]", value_parser = number, value_delimiter = ',')]
    pub(crate) mean: Vec<f32>,
    /// What to multiply by after that; 1/58.4 is a number too [default: 1/255 for floats, 1 for integers]
    #[arg(long = "image-scale", value_name = "A[,B,C]", value_parser = number, value_delimiter = ',')]
    pub(crate) scale: Vec<f32>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Size {
    height: u32,
    width: u32,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Fit {
    Stretch,
    /// Keep the proportions, and cut off both ends of the longer side
    Crop,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum ImageLayout {
    #[value(alias = "chw")]
    Nchw,
    #[value(alias = "hwc")]
    Nhwc,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum ChannelOrder {
    Rgb,
    Bgr,
    #[value(alias = "grey")]
    Gray,
}

fn size(text: &str) -> Result<Size, &'static str> {
    let side = |side: &str| side.trim().parse().ok().filter(|&side| side > 0);
    let (height, width) = text.split_once(['x', 'X', ',']).unwrap_or((text, text));
    side(height).zip(side(width)).map(|(height, width)| Size { height, width }).ok_or("write it as 224x224")
}

fn number(text: &str) -> Result<f32, &'static str> {
    let (numerator, denominator) = text.split_once('/').unwrap_or((text, "1"));
    let parsed = numerator.trim().parse::<f32>().ok().zip(denominator.trim().parse::<f32>().ok());
    parsed.map(|(numerator, denominator)| numerator / denominator).filter(|n| n.is_finite()).ok_or("give a number")
}

/// Reads images for one input.
pub(super) struct ImageReader {
    input: Text,
    elem: ElemType,
    has_batch_axis: bool,
    batch: usize,
    layout: ImageLayout,
    /// For each channel of the input, that of the decoded image.
    channels: &'static [usize],
    height: Option<u32>,
    width: Option<u32>,
    fit: Fit,
    mean: Vec<f32>,
    scale: Vec<f32>,
}

/// An input's sizes, as far as the model or the user fixes them.
fn known_sizes(name: &Text, declared: &[DeclaredDim], pins: &Pins) -> Vec<Option<usize>> {
    if let Some((_, shape)) = pins.input_shape.iter().find(|(own, _)| name == own.as_str()) {
        return shape.iter().map(|&size| usize::try_from(size).ok()).collect();
    }
    let size = |dim: &DeclaredDim| match &dim.extent {
        Extent::Fixed(size) => Some(*size),
        Extent::Named(name) => pins.dim.iter().find(|(own, _)| name == own.as_str()).map(|(_, size)| *size),
        _ => None,
    };
    declared.iter().map(|dim| usize::try_from(size(dim)?).ok()).collect()
}

/// The name, type and sizes of the one input among `names` that can take images.
fn find_input(module: &Module, names: &[Text], pins: &Pins) -> Result<(Text, ElemType, Vec<Option<usize>>)> {
    let inputs = || module[module.main()].inputs().iter().map(|input| &module[input.value]);
    if let Some(wrong) = names.iter().find(|name| inputs().all(|input| input.name() != *name)) {
        bail!(
            "there is no input `{wrong}`{}",
            did_you_mean(&wrong.to_str(), inputs().map(|input| input.name().to_str()))
        );
    }
    let typed = inputs().filter(|input| names.contains(input.name())).filter_map(|input| {
        let declared = input.declared()?;
        let sizes = known_sizes(input.name(), declared.shape().unwrap_or_default(), pins);
        Some((input.name().clone(), declared.elem()?, sizes))
    });
    let of_rank = |rank| typed.clone().filter(|(_, _, sizes)| sizes.len() == rank).collect::<Vec<_>>();
    let mut candidates = Some(of_rank(4)).filter(|batches| !batches.is_empty()).unwrap_or_else(|| of_rank(3));
    ensure!(candidates.len() < 2, "several inputs could take images: name one, as in {}=FOLDER", candidates[0].0);
    candidates.pop().context("an input that takes images has 3 or 4 axes, and there is none")
}

fn per_channel(flag: &str, given: &[f32], default: f32, channels: usize) -> Result<Vec<f32>> {
    match given {
        [] => Ok(vec![default; channels]),
        [one] => Ok(vec![*one; channels]),
        _ if given.len() == channels => Ok(given.into()),
        _ => bail!("{flag} has {} numbers, for {channels} channels", given.len()),
    }
}

impl ImageReader {
    pub(super) fn new(args: &ImageArgs, pins: &Pins, module: &Module, names: &[Text]) -> Result<Self> {
        let (input, elem, sizes) = find_input(module, names, pins)?;
        let has_batch_axis = sizes.len() == 4;
        let batch = if has_batch_axis { sizes[0].unwrap_or(1).max(1) } else { 1 };
        let [first, second, third] = [3, 2, 1].map(|from_end| sizes[sizes.len() - from_end]);
        let layout = match (args.layout, matches!(first, Some(1 | 3)), matches!(third, Some(1 | 3))) {
            (Some(layout), ..) => layout,
            (None, true, false) => ImageLayout::Nchw,
            (None, false, true) => ImageLayout::Nhwc,
            _ => bail!("the shape of `{input}` does not show where 3 colours or 1 would go: give --image-layout"),
        };
        let (colours, height, width) = match layout {
            ImageLayout::Nchw => (first, second, third),
            ImageLayout::Nhwc => (third, first, second),
        };
        let channels: &[usize] = match (args.channels, colours) {
            (Some(ChannelOrder::Gray), _) | (None, Some(1)) => &[0],
            (Some(ChannelOrder::Bgr), _) => &[2, 1, 0],
            _ => &[0, 1, 2],
        };
        if let Some(colours) = colours.filter(|&colours| colours != channels.len()) {
            bail!("`{input}` has {colours} channels, and the images would have {}", channels.len());
        }
        let side = |known: Option<usize>| known.map(|side| u32::try_from(side).unwrap_or(u32::MAX));
        let reader = Self {
            input,
            elem,
            has_batch_axis,
            batch,
            layout,
            channels,
            height: args.size.map(|size| size.height).or(side(height)),
            width: args.size.map(|size| size.width).or(side(width)),
            fit: args.fit.unwrap_or(Fit::Stretch),
            mean: per_channel("--image-mean", &args.mean, 0.0, channels.len())?,
            scale: per_channel(
                "--image-scale",
                &args.scale,
                if elem.is_float() { 1.0 / 255.0 } else { 1.0 },
                channels.len(),
            )?,
        };
        reader.check_size(Size { height: reader.height.unwrap_or(1), width: reader.width.unwrap_or(1) })?;
        Ok(reader)
    }

    fn check_size(&self, Size { height, width }: Size) -> Result<()> {
        let elements = surgec_ir::element_count(&[self.batch, self.channels.len(), height as usize, width as usize]);
        let fits = elements.is_some_and(|elements| (1..=MAX_ELEMENTS).contains(&elements));
        ensure!(fits, "a batch of {} images of {height}x{width} is empty or over {MAX_ELEMENTS} elements", self.batch);
        Ok(())
    }

    /// The images of each sample. If they do not fill the last batch, the first ones come again.
    pub(super) fn batches(&self, paths: &[PathBuf]) -> Vec<Vec<PathBuf>> {
        let batch =
            |first: usize| (first..first + self.batch).map(|index| paths[index % paths.len()].clone()).collect();
        (0..paths.len()).step_by(self.batch).map(batch).collect()
    }

    pub(super) fn read(&self, paths: &[PathBuf]) -> Result<Feed> {
        let mut values = Vec::new();
        let mut batch_size = None;
        for path in paths {
            let image = decode(path).with_context(|| path.display().to_string())?;
            let size = *batch_size.get_or_insert_with(|| self.size_for(&image));
            self.check_size(size).with_context(|| path.display().to_string())?;
            let resized = match self.fit {
                Fit::Stretch => image.resize_exact(size.width, size.height, FilterType::Triangle),
                Fit::Crop => image.resize_to_fill(size.width, size.height, FilterType::Triangle),
            };
            values.extend(self.elements(&resized));
        }
        let size = batch_size.context("there is no image")?;
        let mut array =
            Array::new(&[self.batch, size.height as usize, size.width as usize, self.channels.len()], values);
        if self.layout == ImageLayout::Nchw {
            array = array.transposed(&[0, 3, 1, 2])?;
        }
        if !self.has_batch_axis {
            array = array.reshaped(&array.shape()[1..])?;
        }
        Ok(vec![(self.input.clone(), array.into())])
    }

    /// A side that is left open keeps the image's proportions.
    fn size_for(&self, image: &DynamicImage) -> Size {
        let ratio = f64::from(image.width()) / f64::from(image.height());
        let side = |exact: f64| (exact.round() as u32).max(1);
        let height = self.height.or(self.width.map(|width| side(f64::from(width) / ratio))).unwrap_or(image.height());
        Size { height, width: self.width.unwrap_or(side(f64::from(height) * ratio)) }
    }

    /// With the channels last.
    fn elements(&self, image: &DynamicImage) -> Vec<f32> {
        let pixels = if self.channels.len() == 1 { image.to_luma8().into_raw() } else { image.to_rgb8().into_raw() };
        let element = |pixel: &[u8], channel: usize| {
            let value = (f32::from(pixel[self.channels[channel]]) - self.mean[channel]) * self.scale[channel];
            if self.elem.is_float() { value } else { value.round() }
        };
        let count = self.channels.len();
        pixels.chunks(count).flat_map(|pixel| (0..count).map(|channel| element(pixel, channel))).collect()
    }
}

/// The image upright, as a viewer shows it.
fn decode(path: &Path) -> Result<DynamicImage> {
    let mut decoder = image::ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes()).map_err(|_| anyhow!("it has over 512 MiB of pixels"))?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}
