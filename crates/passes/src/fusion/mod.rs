//! Spelled-out patterns become their standard operator, where the model's opset has it.

mod clip;
mod elementwise;
mod formula;
mod gates;
mod keras;
mod norms;
mod operands;
mod reductions;
mod whole;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::framework::{Pass, Registry, Rule};
pub(crate) use whole::RuntimePatterns;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<FusePatterns>();
}

#[derive(Default, Deserialize, JsonSchema)]
struct FusePatterns;

impl Pass for FusePatterns {
    const NAME: &'static str = "fuse-patterns";
    const DESCRIPTION: &'static str = "Replaces spelled-out norms, activations and reductions by their operator";

    fn rules(&self) -> Vec<Rule<'_>> {
        let rounding = [norm_rules(), activation_rules(), reduction_rules()].into_iter().flatten();
        exact_rules().into_iter().chain(rounding.map(Rule::rounding)).collect()
    }
}

fn exact_rules() -> Vec<Rule<'static>> {
    vec![
        Rule::new("clamp-chain", "Min(Max(x, a), b) = Clip(x, a, b), also with Relu and Clip", clip::clamp_chain)
            .on(&["Min", "Max", "Relu", "Clip"]),
        Rule::new("leaky-relu", "Max(x, a*x) = Where(x > 0, x, a*x) = LeakyRelu(x)", elementwise::leaky_relu)
            .on(&["Max", "Where"]),
        Rule::new("or-equal", "Or(a < b, a == b) = a <= b", elementwise::or_equal).on(&["Or"]),
    ]
}

fn norm_rules() -> Vec<Rule<'static>> {
    let rules = [
        Rule::new(
            "instance-norm",
            "(x - mean)/sqrt(var + e) over an image or a signal = InstanceNormalization",
            norms::instance_norm,
        ),
        Rule::new("layer-norm", "(x - mean)/sqrt(var + e)*g + b = LayerNormalization (opset 17)", norms::layer_norm),
        Rule::new("rms-norm", "x/sqrt(mean(x^2) + e)*g = RMSNormalization (opset 23)", norms::rms_norm),
    ];
    rules.map(|rule| rule.on(&["Sqrt", "Pow"])).into()
}

fn activation_rules() -> Vec<Rule<'static>> {
    vec![
        Rule::new("gelu", "x/2 * (1 + Erf(x/sqrt 2)) = Gelu(x), also by Tanh (opset 20)", gates::gelu)
            .on(&["Erf", "Tanh"]),
        Rule::new("swish", "x * Sigmoid(a*x) = Swish(x) (opset 24 only)", gates::swish).on(&["Sigmoid"]),
        Rule::new("mish", "x * Tanh(Softplus(x)) = Mish(x) (opset 18)", gates::mish).on(&["Tanh"]),
        Rule::new("hard-swish", "x * Clip(x + 3, 0, 6)/6 = HardSwish(x) (opset 14)", gates::hard_swish)
            .on(&["Clip", "HardSigmoid"]),
        Rule::new("hard-sigmoid", "Clip(a*x + b, 0, c)/c = HardSigmoid(x)", gates::hard_sigmoid)
            .on(&["Clip", "HardSigmoid"]),
        Rule::new("prelu", "Relu(x) - a*Relu(-x) = PRelu(x, a)", keras::prelu).on(&["Add", "Sub"]),
        Rule::new("softplus", "Log(1 + Exp(x)) = Softplus(x)", elementwise::softplus).on(&["Log"]),
        Rule::new("sigmoid", "1/(1 + Exp(-x)) = Sigmoid(x)", elementwise::sigmoid).on(&["Div", "Reciprocal"]),
        Rule::new("softsign", "x/(1 + Abs(x)) = Softsign(x)", elementwise::softsign).on(&["Div"]),
        Rule::new("reciprocal-operand", "x * (1/y) = x/y, and x/(1/y) = x*y", elementwise::reciprocal_operand)
            .on(&["Mul", "Div"]),
    ]
}

fn reduction_rules() -> Vec<Rule<'static>> {
    use reductions::*;
    vec![
        Rule::new(
            "reduce-of-elementwise",
            "ReduceSum(x^2) = ReduceSumSquare(x); also L1, LogSumExp",
            reduce_of_elementwise,
        )
        .on(&["ReduceSum", "ReduceLogSum"]),
        Rule::new(
            "elementwise-of-reduce",
            "Sqrt(ReduceSumSquare(x)) = ReduceL2(x); also LogSum",
            elementwise_of_reduce,
        )
        .on(&["Sqrt", "Pow", "Log"]),
        Rule::new(
            "centred-variance",
            "mean(d^2) - mean(d)^2 = mean(d^2), for d = x - mean(x)",
            keras::centred_variance,
        )
        .on(&["Sub"]),
        Rule::new("reduce-mean", "ReduceSum(x)/count = ReduceMean(x)", mean).on(&["Div", "Mul"]),
        Rule::new("reduce-twice", "Reduce(Reduce(x, a), b) = Reduce(x, a and b)", reduce_twice).on(&[
            "ReduceSum",
            "ReduceMean",
            "ReduceMax",
            "ReduceMin",
            "ReduceProd",
        ]),
        Rule::new("global-average-pool", "ReduceMean over an image = GlobalAveragePool", global_average_pool)
            .on(&["ReduceMean"]),
        Rule::new("softmax", "Exp(x)/ReduceSum(Exp(x)) = Softmax(x)", softmax).on(&["Div"]),
        Rule::new("log-softmax", "Log(Softmax(x)) = x - ReduceLogSumExp(x) = LogSoftmax(x)", log_softmax)
            .on(&["Log", "Sub"]),
        Rule::new("softmax-of-shifted", "Softmax(x - ReduceMax(x)) = Softmax(x)", softmax_of_shifted)
            .on(&["Softmax", "LogSoftmax"]),
    ]
}
