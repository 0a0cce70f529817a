//! `preprocess-image`: from pixels as a camera or a decoder gives them to what the network was trained on.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use surgec_ir::{ElemType, Extent, Module, Type, ValueId};
use surgec_passes::surgery::{Guest, Place, compose, find_inputs};
use surgec_passes::{Context, Effect, Pass, PipelineError};

use super::elements;

const MOST_CHANNELS: i64 = 1024;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct PreprocessImage {
    /// The input that takes images. It may be left out if only one has four axes of floats.
    input: Option<String>,
    /// The name of the new input; the old one's if left out.
    name: Option<String>,
    /// The element type of the new input.
    #[serde(rename = "type")]
    elem: Pixels,
    /// The axes of the new input.
    layout: Layout,
    /// The axes of the old input. If left out, the channels are the axis of 1, 3 or 4 entries.
    model_layout: Option<Layout>,
    /// Swap the first and the third channel, as between BGR and RGB.
    swap_channels: bool,
    /// The model gets `(pixel * scale - mean) / std`.
    scale: f64,
    /// One number, or one for each channel in the model's order.
    mean: Vec<f64>,
    /// One number, or one for each channel in the model's order.
    std: Vec<f64>,
    /// Take images of any size, and stretch them in this way.
    resize: Option<Filter>,
    /// The height and width to stretch them to; the old input's if left out.
    size: Option<[u32; 2]>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "lowercase")]
enum Pixels {
    Uint8,
    Float16,
    Float,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "lowercase")]
enum Layout {
    #[serde(alias = "NCHW")]
    Nchw,
    #[serde(alias = "NHWC")]
    Nhwc,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "lowercase")]
enum Filter {
    Nearest,
    Linear,
    Cubic,
}

impl Default for PreprocessImage {
    fn default() -> Self {
        Self {
            input: None,
            name: None,
            elem: Pixels::Uint8,
            layout: Layout::Nhwc,
            model_layout: None,
            swap_channels: false,
            scale: 1.0 / 255.0,
            mean: vec![0.0],
            std: vec![1.0],
            resize: None,
            size: None,
        }
    }
}

/// The sizes of a batch of images.
struct Image {
    batch: Extent,
    channels: i64,
    height: Extent,
    width: Extent,
}

impl Image {
    fn in_layout(&self, layout: Layout) -> [Extent; 4] {
        let (batch, channels) = (self.batch.clone(), Extent::Fixed(self.channels));
        match layout {
            Layout::Nchw => [batch, channels, self.height.clone(), self.width.clone()],
            Layout::Nhwc => [batch, self.height.clone(), self.width.clone(), channels],
        }
    }
}

impl Pass for PreprocessImage {
    const NAME: &'static str = "preprocess-image";
    const DESCRIPTION: &'static str = "Makes an input take raw images: converts, resizes and normalizes them";

    fn effect(&self) -> Effect {
        Effect::Meaning
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        let is_usable = |number: &f64| (*number as f32).is_normal();
        let has_finite_mean = self.mean.iter().all(|mean| (*mean as f32).is_finite());
        PipelineError::require(
            self.std.iter().chain([&self.scale]).all(is_usable),
            "a `scale` and `std` other than 0",
        )?;
        PipelineError::require(has_finite_mean, "a finite `mean`")?;
        PipelineError::require(self.resize.is_some() || self.size.is_none(), "`resize` for `size`")?;
        let input = self.find_input(cx.module())?;
        let old_name = cx.module()[input].name().clone();
        let graph = self.graph(cx.module(), input).with_context(|| format!("the input `{old_name}`"))?;
        let connect = BTreeMap::from([(old_name.to_str().into_owned(), "prepared".to_owned())]);
        let guest = Guest { module: &graph, label: "preprocess", raises_opset: false };
        compose(cx, Self::NAME, guest, Place::Before { connect: &connect })
    }
}

impl PreprocessImage {
    fn find_input(&self, module: &Module) -> Result<ValueId> {
        if let Some(name) = &self.input {
            return Ok(find_inputs(module, &[name])?[0]);
        }
        let is_image = |declared: &Arc<Type>| {
            declared.elem().is_some_and(ElemType::is_float) && declared.shape().is_some_and(|dims| dims.len() == 4)
        };
        let fed = module[module.main()].inputs().iter().filter(|input| input.default.is_none());
        let images: Vec<ValueId> =
            fed.map(|own| own.value).filter(|&own| module[own].declared().is_some_and(is_image)).collect();
        match images[..] {
            [only] => Ok(only),
            _ => bail!("{} inputs have four axes of floats, so name one in `input`", images.len()),
        }
    }

    /// The layout and the sizes that the model wants.
    fn wanted(&self, declared: &Type) -> Result<(Layout, Image)> {
        let Some([batch, second, third, fourth]) = declared.shape() else {
            bail!("it is {declared}, which has no four axes")
        };
        let [batch, second, third, fourth] = [batch, second, third, fourth].map(|dim| dim.extent.clone());
        let is_channels = |extent: &Extent| matches!(extent, Extent::Fixed(1 | 3 | 4));
        let layout = match (self.model_layout, is_channels(&second), is_channels(&fourth)) {
            (Some(layout), ..) => layout,
            (None, true, false) => Layout::Nchw,
            (None, false, true) => Layout::Nhwc,
            _ => bail!("{declared} does not show where the channels are, so give `model_layout`"),
        };
        let (channels, height, width) =
            if layout == Layout::Nchw { (second, third, fourth) } else { (fourth, second, third) };
        let Extent::Fixed(channels @ 1..=MOST_CHANNELS) = channels else {
            bail!("it is {declared}, and needs a fixed number of channels, at most {MOST_CHANNELS}")
        };
        Ok((layout, Image { batch, channels, height, width }))
    }

    /// The graph from `pixels` to `prepared`. It ends with a factor and the order of the channels, since those two fold
    /// into a convolution whether it pads or not.
    fn graph(&self, module: &Module, input: ValueId) -> Result<Module> {
        let declared = module[input].declared().context("it has no type")?;
        let elem =
            declared.elem().filter(|elem| elem.is_float()).with_context(|| format!("it is {declared}, not floats"))?;
        let (model_layout, mut image) = self.wanted(declared)?;
        let channels = image.channels;
        let mut order: Vec<usize> = (0..channels as usize).collect();
        if self.swap_channels {
            ensure!(channels >= 3, "it has no third channel to swap with the first");
            order.swap(0, 2);
        }
        let for_each_channel = |numbers: &[f64], option: &str| match numbers {
            &[one] => Ok(vec![one; order.len()]),
            _ if numbers.len() == order.len() => Ok(order.iter().map(|&channel| numbers[channel]).collect()),
            _ => bail!("it has {channels} channels, and `{option}` has {} numbers", numbers.len()),
        };
        let offsets: Vec<f32> =
            for_each_channel(&self.mean, "mean")?.iter().map(|mean| (mean / self.scale) as f32).collect();
        let factors: Vec<f32> =
            for_each_channel(&self.std, "std")?.iter().map(|std| (self.scale / std) as f32).collect();
        ensure!(offsets.iter().chain(&factors).all(|number| number.is_finite()), "`scale`, `mean` and `std` overflow");

        let mut constants = vec![
            format!("float[{channels},1,1] offsets = {{{}}}", elements(&offsets)),
            format!("float[{channels},1,1] factors = {{{}}}", elements(&factors)),
            format!("int64[{channels}] order = {{{}}}", elements(&order)),
        ];
        // Each step is a name for its result, an operator, and the inputs after the first.
        let mut steps = vec![("floats", "Cast<to = 1>".to_owned(), "")];
        if self.layout == Layout::Nhwc {
            steps.push(("planes", "Transpose<perm = [0, 3, 1, 2]>".into(), ""));
        }
        if let Some(filter) = self.resize {
            constants.push(format!("int64[2] size = {{{}}}", elements(self.size_of(&image)?)));
            let mode = match filter {
                Filter::Nearest => {
                    r#"mode = "nearest", coordinate_transformation_mode = "asymmetric", nearest_mode = "floor""#
                }
                Filter::Linear => r#"mode = "linear""#,
                Filter::Cubic => r#"mode = "cubic""#,
            };
            steps.push(("resized", format!("Resize<axes = [2, 3], {mode}>"), r#", "", "", size"#));
            image.height = Extent::Named("image_height".into());
            image.width = Extent::Named("image_width".into());
        }
        let optional = [
            (offsets.iter().any(|&offset| offset != 0.0), "centred", "Sub".into(), ", offsets"),
            (factors.iter().any(|&factor| factor != 1.0), "scaled", "Mul".into(), ", factors"),
            (self.swap_channels, "swapped", "Gather<axis = 1>".into(), ", order"),
            (model_layout == Layout::Nhwc, "channels_last", "Transpose<perm = [0, 2, 3, 1]>".into(), ""),
            (elem != ElemType::F32, "converted", format!("Cast<to = {}>", elem.code()), ""),
        ];
        steps.extend(optional.into_iter().filter(|step| step.0).map(|(_, result, op, others)| (result, op, others)));

        let mut nodes = String::new();
        let mut last = "pixels";
        for (index, (result, op, others)) in steps.iter().enumerate() {
            let result = if index + 1 == steps.len() { "prepared" } else { result };
            nodes += &format!("[preprocess_{result}] {result} = {op}({last}{others})\n");
            last = result;
        }
        let mut graph = surgec_frontend_onnx::parse(&format!(
            r#"<ir_version: 8, opset_import: ["": 18]> preprocess (float[] pixels) => ({elem}[] prepared) <{}> {{ {nodes} }}"#,
            constants.join(", "),
        ))?;
        let pixels = graph[graph.main()].inputs()[0].value;
        graph.declare(pixels, Some(Arc::new(Type::tensor(self.elem.elem_type(), image.in_layout(self.layout)))));
        graph
            .rename_value(pixels, self.name.as_deref().map_or(module[input].name().clone(), |name| name.trim().into()));
        Ok(graph)
    }

    fn size_of(&self, image: &Image) -> Result<[i64; 2]> {
        match (self.size, &image.height, &image.width) {
            (Some(size @ [1..=u32::MAX, 1..=u32::MAX]), ..) => Ok(size.map(i64::from)),
            (Some(_), ..) => bail!("`size` cannot be 0"),
            (None, &Extent::Fixed(height @ 1..), &Extent::Fixed(width @ 1..)) => Ok([height, width]),
            _ => bail!("its height and width are not fixed, so give `size`"),
        }
    }
}

impl Pixels {
    fn elem_type(self) -> ElemType {
        match self {
            Self::Uint8 => ElemType::U8,
            Self::Float16 => ElemType::F16,
            Self::Float => ElemType::F32,
        }
    }
}
