//! Where a target wants QuantizeLinear and DequantizeLinear, and in what form.

use serde::Deserialize;
use surgec_ir::ElemType;

/// A type that both operands of a product may be quantized to.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
enum OperandType {
    Int8,
    Fp8,
}

/// A target's `quantization`. The default is the plain symmetric form of the standard.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct QuantizationRules {
    types: Vec<OperandType>,
    /// The products that have quantized kernels.
    pub operators: Vec<String>,
    /// Whether activations are uint8 with any zero point, and not int8 around 0.
    pub asymmetric: bool,
    /// The largest magnitude of an 8-bit weight.
    pub weight_limit: u8,
    /// The products that run in integers only if their result is quantized too.
    pub quantized_outputs: Vec<String>,
    /// The operators that may stand between such a product and its QuantizeLinear.
    pub fused_activations: Vec<String>,
    /// Whether a convolution fuses with a residual sum only if the sum's other input is quantized.
    pub skip_inputs: bool,
    /// Whether a bias is stored as int32.
    pub integer_biases: bool,
    /// Whether a product that reads a Softmax is quantized.
    pub probabilities: bool,
    /// Whether Gather reads rows of an int8 table, which makes it worth quantizing embeddings.
    pub integer_tables: bool,
    /// Whether weights in blocks are read by ONNX Runtime's MatMulNBits, and not by DequantizeLinear.
    pub matmul_nbits: bool,
    /// The usual size of those blocks.
    pub block_size: usize,
    /// The widths of weights that may have blocks. Others get a scale for each output.
    pub block_bits: Vec<usize>,
}

impl Default for QuantizationRules {
    fn default() -> Self {
        Self {
            types: vec![OperandType::Int8, OperandType::Fp8],
            operators: ["Conv", "ConvTranspose", "Gemm", "MatMul"].map(String::from).into(),
            asymmetric: false,
            weight_limit: 127,
            quantized_outputs: Vec::new(),
            fused_activations: Vec::new(),
            skip_inputs: false,
            integer_biases: false,
            probabilities: true,
            integer_tables: false,
            matmul_nbits: false,
            block_size: 32,
            block_bits: vec![4, 8],
        }
    }
}

impl QuantizationRules {
    /// Whether both operands of a product may have this type.
    pub fn multiplies(&self, elem: ElemType) -> bool {
        self.types.iter().any(|own| match own {
            OperandType::Int8 => elem == ElemType::I8,
            OperandType::Fp8 => elem == ElemType::F8E4M3Fn,
        })
    }

    pub(super) fn check(&self) -> Result<(), &'static str> {
        if !(1..=127).contains(&self.weight_limit) {
            return Err("`weight_limit` must be from 1 to 127");
        }
        Ok(())
    }
}
