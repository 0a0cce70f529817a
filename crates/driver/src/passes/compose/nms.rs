//! `append-nms`: from a detector's candidates to its final boxes.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use surgec_analysis::Fact;
use surgec_ir::{Dim, ElemType, Module, Text};
use surgec_passes::surgery::{Guest, Place, compose, find_tensors};
use surgec_passes::{Context, Effect, Pass, PipelineError};

/// TensorRT's TopK takes no more.
const MOST_DETECTIONS: u32 = 3840;

/// From `corners` and `class_scores` to the outputs, with a fixed number of rows for each image. The rows of an image
/// are the best of what NonMaxSuppression selects in it, followed by zeros.
const STANDARD: &str = "
    by_class = Transpose<perm = [0, 2, 1]>(class_scores)
    [nms] selected = NonMaxSuppression(corners, by_class, most, iou_threshold, score_threshold)
    selected_scores = GatherND(by_class, selected)
    box_indices = Gather<axis = 1>(selected, image_and_box)
    selected_boxes = GatherND(corners, box_indices)
    selected_classes = Gather<axis = 1>(selected, one)
    selected_images = Gather<axis = 1>(selected, zero)

    corners_shape = Shape(corners)
    image_count = Gather(corners_shape, zero)
    images = Range(zero, image_count, one)
    image_column = Unsqueeze(images, second_axis)
    is_own = Equal(image_column, selected_images)
    own_scores = Where(is_own, selected_scores, no_score)
    padded_scores = Pad(own_scores, more_columns, no_score)
    best_scores, best = TopK(padded_scores, most)
    is_found = Greater(best_scores, no_score)

    found = Cast<to = 6>(is_found)
    num_detections = ReduceSum(found, second_axis)
    selected_count = Shape(selected_scores)
    rows = Where(is_found, best, selected_count)
    padded_boxes = Pad(selected_boxes, one_more_row)
    detection_boxes = Gather(padded_boxes, rows)
    detection_scores = Where(is_found, best_scores, nothing)
    padded_classes = Concat<axis = 0>(selected_classes, no_class)
    classes = Gather(padded_classes, rows)
    detection_classes = Cast<to = 6>(classes)";

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct AppendNms {
    /// The tensor in which each candidate has 4 coordinates and then its scores. By default the model's only output.
    head: Option<String>,
    /// The axis of `head` along which those lie, 1 or 2. If left out, the one of fixed and smaller size.
    feature_axis: Option<usize>,
    /// The first score of `head` multiplies the others, as in YOLOv5.
    objectness: bool,
    /// In the place of `head`: a tensor `[batch, candidates, 4]`.
    boxes: Option<String>,
    /// With `boxes`: a tensor `[batch, candidates, classes]`.
    scores: Option<String>,
    /// Whether the coordinates are the centre, width and height, or two corners.
    box_format: BoxFormat,
    /// A box goes if it overlaps a better one of its class by more than this share of their union.
    iou_threshold: f32,
    /// A box needs a score above this.
    score_threshold: f32,
    /// The rows of each output for one image.
    max_detections: u32,
    /// Standard operators, or TensorRT's plugin EfficientNMS_TRT.
    form: Form,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "lowercase")]
enum BoxFormat {
    #[serde(alias = "centre")]
    Center,
    Corners,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "lowercase")]
enum Form {
    Standard,
    Tensorrt,
}

impl Default for AppendNms {
    fn default() -> Self {
        Self {
            head: None,
            feature_axis: None,
            objectness: false,
            boxes: None,
            scores: None,
            box_format: BoxFormat::Center,
            iou_threshold: 0.45,
            score_threshold: 0.25,
            max_detections: 100,
            form: Form::Standard,
        }
    }
}

/// The start of the graph, which gives `coordinates` and `class_scores` as floats, each with a row for each candidate.
struct Candidates {
    /// The graph's inputs, each with the tensor that it reads.
    connect: BTreeMap<String, String>,
    /// Those inputs with their types.
    inputs: String,
    nodes: String,
}

impl Pass for AppendNms {
    const NAME: &'static str = "append-nms";
    const DESCRIPTION: &'static str = "Turns a detector's candidates into its final boxes, by non-maximum suppression";

    fn effect(&self) -> Effect {
        Effect::Meaning
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        let has_pair = self.boxes.is_some() == self.scores.is_some() && (self.boxes.is_none() || self.head.is_none());
        PipelineError::require(has_pair, "either `head`, or both `boxes` and `scores`")?;
        PipelineError::require((0.0..=1.0).contains(&self.iou_threshold), "an `iou_threshold` from 0 to 1")?;
        PipelineError::require(self.score_threshold.is_finite(), "a finite `score_threshold`")?;
        let limit = format!("`max_detections` from 1 to {MOST_DETECTIONS}");
        PipelineError::require((1..=MOST_DETECTIONS).contains(&self.max_detections), &limit)?;
        PipelineError::require(matches!(self.feature_axis, None | Some(1 | 2)), "a `feature_axis` of 1 or 2")?;

        let facts = cx.facts();
        let module = cx.module();
        let fact_of = |name: &str| -> Result<&Fact> { Ok(&facts[find_tensors(module, &[name])?[0]]) };
        let candidates = match self.boxes.as_deref().zip(self.scores.as_deref()) {
            Some((boxes, scores)) => separate([boxes, scores], [fact_of(boxes)?, fact_of(scores)?])?,
            None => {
                let head = self.head.clone().map_or_else(|| only_output(module), Ok)?;
                self.joined(&head, fact_of(&head)?).with_context(|| format!("the head `{}`", Text::from(&*head)))?
            }
        };
        let graph = surgec_frontend_onnx::parse(&self.text(&candidates))?;
        let guest = Guest { module: &graph, label: "nms", raises_opset: false };
        compose(cx, Self::NAME, guest, Place::After { connect: &candidates.connect, keep: &[] })
    }
}

fn only_output(module: &Module) -> Result<String> {
    match module[module.main()].outputs() {
        [only] => Ok(only.name.to_str().into_owned()),
        all => bail!("the model has {} outputs, so give `head`, or `boxes` and `scores`", all.len()),
    }
}

/// The element type and the last two dims of a tensor of three axes of floats.
fn table(fact: &Fact) -> Result<(ElemType, [Dim; 2])> {
    match (fact.elem(), fact.shape()) {
        (Some(elem), Some(&[_, rows, columns])) if elem.is_float() => Ok((elem, [rows, columns])),
        _ => bail!("it is {fact}, and must have three axes of floats"),
    }
}

fn separate([boxes, scores]: [&str; 2], facts: [&Fact; 2]) -> Result<Candidates> {
    let (box_elem, [box_count, coordinates]) = table(facts[0]).context("`boxes`")?;
    let (score_elem, [score_count, _]) = table(facts[1]).context("`scores`")?;
    ensure!(!coordinates.differs_from(4), "`boxes` is {}, and must end in 4 coordinates", facts[0]);
    ensure!(!box_count.differs_from(score_count), "{} and {} have other numbers of candidates", facts[0], facts[1]);
    Ok(Candidates {
        connect: [("raw_boxes".into(), boxes.into()), ("raw_scores".into(), scores.into())].into(),
        inputs: format!("{box_elem}[batch,?,4] raw_boxes, {score_elem}[batch,?,?] raw_scores"),
        nodes: "coordinates = Cast<to = 1>(raw_boxes) class_scores = Cast<to = 1>(raw_scores)".into(),
    })
}

impl AppendNms {
    fn joined(&self, head: &str, fact: &Fact) -> Result<Candidates> {
        let (elem, dims) = table(fact)?;
        let axis = match (self.feature_axis, dims.map(Dim::as_int)) {
            (Some(axis), _) => axis,
            (None, [Some(second), Some(third)]) if second != third => {
                if second < third {
                    1
                } else {
                    2
                }
            }
            (None, [Some(_), None]) => 1,
            (None, [None, Some(_)]) => 2,
            _ => bail!("{fact} does not show where the features are, so give `feature_axis`"),
        };
        let least = 5 + i64::from(self.objectness);
        ensure!(!dims[axis - 1].at_most(least - 1), "it is {fact}, and needs at least {least} features on axis {axis}");
        let rows = if axis == 1 { "Transpose<perm = [0, 2, 1]>" } else { "Identity" };
        let scores = match self.objectness {
            false => "class_scores = Slice(candidates, at_4, at_end, last_axis)",
            true => {
                "objectness = Slice(candidates, at_4, at_5, last_axis)
                 shares = Slice(candidates, at_5, at_end, last_axis)
                 class_scores = Mul(objectness, shares)"
            }
        };
        Ok(Candidates {
            connect: [("raw_head".into(), head.into())].into(),
            inputs: format!("{elem}[batch,?,?] raw_head"),
            nodes: format!(
                "floats = Cast<to = 1>(raw_head)
                 candidates = {rows}(floats)
                 coordinates = Slice(candidates, at_0, at_4, last_axis)
                 {scores}"
            ),
        })
    }

    fn text(&self, Candidates { inputs, nodes, .. }: &Candidates) -> String {
        let &Self { max_detections: most, iou_threshold, score_threshold, .. } = self;
        let corners = match self.box_format {
            BoxFormat::Corners => "corners = Identity(coordinates)",
            BoxFormat::Center => {
                "centres = Slice(coordinates, at_0, at_2, last_axis)
                 sides = Slice(coordinates, at_2, at_4, last_axis)
                 half_sides = Mul(sides, half)
                 near = Sub(centres, half_sides)
                 far = Add(centres, half_sides)
                 corners = Concat<axis = 2>(near, far)"
            }
        };
        let suppression = match self.form {
            Form::Standard => STANDARD.to_owned(),
            Form::Tensorrt => format!(
                r#"[nms] num_detections, detection_boxes, detection_scores, detection_classes = TRT.EfficientNMS_TRT<
                    plugin_version = "1", background_class = -1, box_coding = 0, score_activation = 0,
                    max_output_boxes = {most}, iou_threshold: float = {iou_threshold:?},
                    score_threshold: float = {score_threshold:?}>(corners, class_scores)"#
            ),
        };
        format!(
            r#"<ir_version: 8, opset_import: ["": 13, "TRT": 1]>
            nms ({inputs}) => (int32[batch,1] num_detections, float[batch,{most},4] detection_boxes,
                               float[batch,{most}] detection_scores, int32[batch,{most}] detection_classes)
            <int64[1] at_0 = {{0}}, int64[1] at_2 = {{2}}, int64[1] at_4 = {{4}}, int64[1] at_5 = {{5}},
             int64[1] at_end = {{{end}}}, int64[1] second_axis = {{1}}, int64[1] last_axis = {{2}},
             int64 zero = {{0}}, int64 one = {{1}}, int64[2] image_and_box = {{0, 2}}, int64[1] no_class = {{0}},
             int64[1] most = {{{most}}}, int64[4] more_columns = {{0, 0, 0, {most}}}, int64[4] one_more_row = {{0, 0, 1, 0}},
             float half = {{0.5}}, float nothing = {{0}}, float no_score = {{{lowest:?}}},
             float[1] iou_threshold = {{{iou_threshold:?}}}, float[1] score_threshold = {{{score_threshold:?}}}>
            {{ {nodes} {corners} {suppression} }}"#,
            end = i64::MAX,
            lowest = f32::MIN,
        )
    }
}
