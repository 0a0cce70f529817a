//! Conditions that take code to check. A target names them under `requires`.

use serde::Deserialize;
use surgec_ir::{Attributes, Dim, ValueId};

use super::forms::FORMS;
use super::nesting::NESTING;
use super::placement::PLACEMENT;
use crate::operator::normal_axis;
use crate::suggest::did_you_mean;
use crate::view::NodeRef;

#[derive(Clone, Copy, Debug)]
pub(super) struct Requirement {
    pub(super) name: &'static str,
    /// Why the requirement does not hold, if it does not.
    pub(super) breach: fn(NodeRef, &Attributes) -> Option<String>,
}

const ALL: &[Requirement] = &[
    Requirement { name: "equal-branch-shapes", breach: unequal_branches },
    Requirement { name: "stable-loop-shapes", breach: changing_carried_shape },
    Requirement { name: "counted-scan-outputs", breach: uncounted_scan_output },
    Requirement { name: "symmetric-pads", breach: asymmetric_pads },
    Requirement { name: "same-activations-both-ways", breach: different_activations },
    Requirement { name: "static-axis", breach: dynamic_axis },
    Requirement { name: "axes-or-static-shape", breach: dynamic_without_axes },
    Requirement { name: "inner-axes-resized", breach: outer_axis_resized },
    Requirement { name: "real-signal", breach: complex_signal },
    Requirement { name: "mask-or-causal", breach: causal_with_mask },
    Requirement { name: "equal-key-and-value-shapes", breach: unequal_key_and_value },
    Requirement { name: "fmod-for-floats", breach: floats_without_fmod },
    Requirement { name: "mask-spans-keys", breach: short_mask },
    Requirement { name: "no-vector-times-batch", breach: vector_times_batch },
    Requirement { name: "whole-bytes", breach: half_byte_left },
    Requirement { name: "whole-blocks", breach: partial_block },
];

impl<'de> Deserialize<'de> for Requirement {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        let all = || ALL.iter().chain(FORMS).chain(PLACEMENT).chain(NESTING);
        all().find(|known| known.name.eq_ignore_ascii_case(name.trim())).copied().ok_or_else(|| {
            let hint = did_you_mean(&name, all().map(|known| known.name));
            serde::de::Error::custom(format!("there is no requirement `{}`{hint}", name.escape_debug()))
        })
    }
}

fn contradiction(node: NodeRef, a: ValueId, b: ValueId) -> Option<String> {
    let facts = node.view().facts();
    facts[a].contradicts(&facts[b]).then(|| format!("{} and {}", facts[a], facts[b]))
}

fn unequal_branches(node: NodeRef, _: &Attributes) -> Option<String> {
    let outputs = |branch| Some(node.view().module()[node.body(branch)?].outputs());
    let mut pairs = outputs("then_branch")?.iter().zip(outputs("else_branch")?);
    let both = pairs.find_map(|(a, b)| contradiction(node, a.value(), b.value()))?;
    Some(format!("its branches give {both}, and must give one shape"))
}

fn changing_carried_shape(node: NodeRef, _: &Attributes) -> Option<String> {
    let body = &node.view().module()[node.body("body")?];
    let first = node.node().inputs().iter().skip(2);
    let mut carried = first.zip(body.inputs().iter().skip(2)).zip(body.outputs().iter().skip(1));
    let both = carried.find_map(|((first, given), next)| {
        contradiction(node, (*first)?, next.value()).or_else(|| contradiction(node, given.value, next.value()))
    })?;
    Some(format!("a carried value is {both} in turn, and must keep its shape"))
}

fn uncounted_scan_output(node: NodeRef, _: &Attributes) -> Option<String> {
    let carried = node.node().inputs().len().saturating_sub(2);
    (node.node().outputs().len() > carried && node.input(0).is_none())
        .then(|| "it has a scan output, which needs a trip count".into())
}

fn asymmetric_pads(_: NodeRef, attributes: &Attributes) -> Option<String> {
    let pads = attributes.ints("pads")?;
    let (begin, end) = pads.split_at(pads.len() / 2);
    (begin != end).then(|| "its pads must be the same at both ends of an axis".into())
}

fn different_activations(_: NodeRef, attributes: &Attributes) -> Option<String> {
    fn halves_differ<T: PartialEq>(list: Option<&[T]>) -> bool {
        list.is_some_and(|list| list[..list.len() / 2] != list[list.len() / 2..])
    }
    let differ = halves_differ(attributes.texts("activations"))
        || ["activation_alpha", "activation_beta"].iter().any(|name| halves_differ(attributes.floats(name)));
    (differ && attributes.text("direction") == Some("bidirectional"))
        .then(|| "both directions must have the same activations".into())
}

fn dynamic_axis(node: NodeRef, attributes: &Attributes) -> Option<String> {
    let shape = node.input(0)?.shape()?;
    let axis =
        normal_axis(attributes.int("axis").unwrap_or(if node.opset() < 13 { 1 } else { -1 }), shape.len()).ok()?;
    shape[axis].as_int().is_none().then(|| format!("axis {axis} must have a fixed size"))
}

fn dynamic_without_axes(node: NodeRef, attributes: &Attributes) -> Option<String> {
    let dynamic = node.input(0)?.fact().sizes().is_none();
    (dynamic && node.input(1).is_none() && attributes.attr("axes").is_none())
        .then(|| "without `axes`, its input must have a fixed shape".into())
}

fn outer_axis_resized(node: NodeRef, attributes: &Attributes) -> Option<String> {
    let mode = attributes.text("mode").unwrap_or("nearest");
    let inner = if mode == "cubic" { 2 } else { 3 };
    let (before, after) = (node.input(0)?.shape()?, node.output(0)?.shape()?);
    let mut outer = before.iter().zip(after).take(before.len().saturating_sub(inner));
    (mode != "nearest" && outer.any(|(a, &b)| a.differs_from(b)))
        .then(|| format!("in its mode, only the last {inner} axes can be resized"))
}

fn complex_signal(node: NodeRef, _: &Attributes) -> Option<String> {
    matches!(node.input(0)?.shape()?, [_, _, last] if *last == Dim::from(2)).then(|| "its signal must be real".into())
}

fn causal_with_mask(node: NodeRef, attributes: &Attributes) -> Option<String> {
    (attributes.flag("is_causal") && node.input(3).is_some()).then(|| "it cannot be causal and have a mask".into())
}

fn unequal_key_and_value(node: NodeRef, _: &Attributes) -> Option<String> {
    let both = contradiction(node, node.input(1)?.id(), node.input(2)?.id())?;
    Some(format!("its key and value are {both}, and must have one shape"))
}

fn floats_without_fmod(node: NodeRef, attributes: &Attributes) -> Option<String> {
    (node.input(0)?.elem()?.is_float() && !attributes.flag("fmod")).then(|| "on floats, `fmod` must be 1".into())
}

fn short_mask(node: NodeRef, _: &Attributes) -> Option<String> {
    let (mask, keys) = (*node.input(3)?.shape()?.last()?, *node.input(1)?.shape()?.iter().nth_back(1)?);
    (node.input(4).is_none() && mask.differs_from(1) && mask.differs_from(keys))
        .then(|| "its mask must cover all keys".into())
}

fn vector_times_batch(node: NodeRef, _: &Attributes) -> Option<String> {
    (node.input(0)?.rank()? == 1 && node.input(1)?.rank()? > 2)
        .then(|| "it cannot multiply a vector by a batch of matrices".into())
}

fn half_byte_left(node: NodeRef, _: &Attributes) -> Option<String> {
    let is_packed =
        [node.input(0)?, node.output(0)?].iter().any(|value| value.elem().is_some_and(|elem| elem.bits() == 4));
    (is_packed && node.input(0)?.fact().count()?.as_int()? % 2 == 1)
        .then(|| "a tensor of 4-bit elements must have an even number of them".into())
}

fn partial_block(node: NodeRef, attributes: &Attributes) -> Option<String> {
    let (block, shape) = (attributes.int("block_size").filter(|&block| block > 0)?, node.input(0)?.shape()?);
    let length = shape[normal_axis(attributes.int("axis").unwrap_or(1), shape.len()).ok()?].as_int()?;
    (length % block != 0).then(|| format!("its axis of {length} must divide into blocks of {block}"))
}
