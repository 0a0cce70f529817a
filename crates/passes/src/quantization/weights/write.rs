//! The nodes that read a quantized weight. All readers of one weight share its tensors.

use anyhow::{Context, Result};
use surgec_ir::{Module, NewNode, NodeId, Tensor, Use, ValueId};

use super::round::RoundedWeight;
use super::weight::Weight;
use crate::quantization::edit::{add_before, add_quantized, replace_node};

const VENDOR_DOMAIN: &str = "com.microsoft";

/// The constants of one weight.
struct Constants {
    codes: ValueId,
    scales: ValueId,
    zeros: Option<ValueId>,
}

pub(super) fn write_weight(module: &mut Module, weight: &Weight, rounded: &RoundedWeight) -> Result<()> {
    let constants = Constants {
        codes: add_quantized(module, weight.value, rounded.codes.clone()),
        scales: module.add_constant("", rounded.scales.clone()),
        zeros: rounded.zeros.clone().map(|zeros| module.add_constant("", zeros)),
    };
    if !rounded.layout.is_packed {
        return write_dequantized(module, weight, rounded, &constants);
    }
    if module.info().opsets.get(VENDOR_DOMAIN).is_none() {
        module.set_opset(VENDOR_DOMAIN, 1);
    }
    for &product in &weight.products {
        write_packed_product(module, product, weight, rounded, &constants)?;
    }
    weight.lookups.iter().try_for_each(|&lookup| write_packed_lookup(module, lookup, weight, rounded, &constants))
}

/// Each reader gets a DequantizeLinear of its own, which a runtime can fuse with it.
fn write_dequantized(
    module: &mut Module,
    weight: &Weight,
    rounded: &RoundedWeight,
    constants: &Constants,
) -> Result<()> {
    let input_axis = usize::from(weight.is_transposed);
    for site in module[weight.value].uses().to_vec() {
        let Use::Node(reader, _) = site else { continue };
        let dequantize = NewNode::new("DequantizeLinear", [constants.codes, constants.scales]);
        let dequantize = match rounded.layout.block {
            Some(block) => dequantize.attr("axis", input_axis).attr("block_size", block),
            None => dequantize.attr("axis", 1 - input_axis),
        };
        let floats = add_before(module, reader, dequantize)?;
        module.set_use(site, floats)?;
    }
    Ok(())
}

/// The scales in the type that the reader computes in. The runtime does that Cast once, when it loads the model.
fn scales_for(module: &mut Module, reader: NodeId, weight: &Weight, scales: ValueId) -> Result<ValueId> {
    if module[scales].constant().is_some_and(|scales| scales.elem() == weight.elem) {
        return Ok(scales);
    }
    add_before(module, reader, NewNode::new("Cast", [scales]).attr("to", weight.elem))
}

fn write_packed_product(
    module: &mut Module,
    product: NodeId,
    weight: &Weight,
    rounded: &RoundedWeight,
    constants: &Constants,
) -> Result<()> {
    let scales = scales_for(module, product, weight, constants.scales)?;
    let inputs = [module[product].input(0), Some(constants.codes), Some(scales), constants.zeros];
    let packed = NewNode::new("com.microsoft::MatMulNBits", inputs)
        .named(module[product].name())
        .attr("K", weight.depth())
        .attr("N", weight.outputs())
        .attr("bits", rounded.layout.bits)
        .attr("block_size", rounded.layout.block.context("MatMulNBits needs blocks")?);
    let mut result = add_before(module, product, packed)?;
    if let Some(bias) = module[product].input(2) {
        result = add_before(module, product, NewNode::new("Add", [result, bias]))?;
    }
    replace_node(module, product, result)
}

fn write_packed_lookup(
    module: &mut Module,
    lookup: NodeId,
    weight: &Weight,
    rounded: &RoundedWeight,
    constants: &Constants,
) -> Result<()> {
    let row_bytes = rounded.codes.len() / weight.outputs();
    let shape = module.add_constant("", Tensor::vector(&[weight.outputs() as i64, row_bytes as i64]));
    let table = add_before(module, lookup, NewNode::new("Reshape", [constants.codes, shape]))?;
    let scales = scales_for(module, lookup, weight, constants.scales)?;
    let inputs = [Some(table), module[lookup].input(1), Some(scales), constants.zeros];
    let mut packed = NewNode::new("com.microsoft::GatherBlockQuantized", inputs)
        .named(module[lookup].name())
        .attr("block_size", rounded.layout.block.context("GatherBlockQuantized needs blocks")?);
    if rounded.layout.bits != 4 {
        packed = packed.attr("bits", rounded.layout.bits);
    }
    let rows = add_before(module, lookup, packed)?;
    replace_node(module, lookup, rows)
}
