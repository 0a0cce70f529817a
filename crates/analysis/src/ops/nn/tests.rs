//! What ONNX's own operator tests miss: symbolic dims, costs, old opsets and malformed nodes.

use surgec_ir::{Array, AttrValue, Dim, ElemType};

use crate::fact::Fact;
use crate::operator::OpError;
use crate::ops::probe::{named, node};

/// Dims, each a number or a name.
fn dims(text: &str) -> Vec<Dim> {
    text.split(' ').map(|dim| dim.parse::<i64>().map_or_else(|_| named(dim), Dim::from)).collect()
}

fn tensor(shape: &str) -> Fact {
    Fact::tensor(ElemType::F32, dims(shape))
}

fn floats(shape: &[usize], values: &[f32]) -> Array {
    Array::new(shape, values.to_vec())
}

fn counting(shape: &[usize]) -> Array {
    Array::new(shape, (0..shape.iter().product()).map(|value: usize| value as f32).collect())
}

#[test]
fn convolutions_have_symbolic_shapes_and_macs() {
    let (n, h) = (named("n"), named("h"));
    let conv = node("Conv", 17).with("strides", [2]).with("pads", [1, 1]).with("group", 2);
    let inputs = [tensor("n 4 h"), tensor("6 2 3")];
    assert_eq!(conv.shape(&inputs), [n, 6.into(), h.ceil_div(2)]);
    assert_eq!(conv.macs(&inputs), n * h.ceil_div(2) * 36);
    let transposed = node("ConvTranspose", 17).with("strides", [2]).with("pads", [1, 1]);
    let inputs = [tensor("n 4 h"), tensor("4 5 4")];
    assert_eq!(transposed.shape(&inputs), [n, 5.into(), h * 2]);
    assert_eq!(transposed.macs(&inputs), n * h * 80);
}

#[test]
fn automatic_pads_resolve_only_where_they_are_certain() {
    let same = |mode: &str, stride| node("Conv", 17).with("auto_pad", mode).with("strides", [stride]);
    assert_eq!(same("SAME_UPPER", 1).pads(&[tensor("1 1 h"), tensor("1 1 4")]), Some(vec![1, 2]));
    assert_eq!(same("SAME_LOWER", 2).pads(&[tensor("1 1 8"), tensor("1 1 3")]), Some(vec![1, 0]));
    assert_eq!(same("SAME_UPPER", 2).pads(&[tensor("1 1 h"), tensor("1 1 1")]), Some(vec![0, 0]));
    assert_eq!(same("SAME_UPPER", 2).pads(&[tensor("1 1 h"), tensor("1 1 3")]), None);
    assert_eq!(same("SAME_UPPER", 4).pads(&[tensor("1 1 12"), tensor("1 1 1")]), None);
}

#[test]
fn the_last_window_of_a_pool_starts_inside() {
    for (kernel, stride, pad) in [(3, 2, 0), (3, 2, 1), (2, 2, 1), (1, 3, 0), (3, 3, 1)] {
        let pool = node("MaxPool", 12).with("kernel_shape", [kernel]).with("strides", [stride]);
        let formula = pool.with("pads", [pad, pad]).with("ceil_mode", 1).shape(&[tensor("1 1 h")])[2];
        for size in kernel..20 {
            let starts = (0..size + pad).step_by(stride as usize);
            let windows = starts.filter(|start| start - stride + kernel < size + 2 * pad).count();
            assert_eq!(formula.evaluate(&|_| Some(size)), Some(windows as i64), "{kernel} {stride} {pad} on {size}");
        }
    }
}

#[test]
fn resize_is_symbolic_only_where_the_product_is_exact() {
    let scales = Fact::of_constant(&Array::vector(&[1.0f32, 2.0, 0.5, 0.7]).into());
    let shape = node("Resize", 10).shape(&[tensor("n c h w"), scales.clone()]);
    assert_eq!(shape[..3], [named("n"), named("c") * 2, named("h").floor_div(2)]);
    assert!(!shape[3].is_known());
    assert_eq!(node("Resize", 10).shape(&[tensor("1 1 5 10"), scales]), dims("1 2 2 7"));
}

#[test]
fn products_count_their_macs() {
    let (b, s) = (named("b"), named("s"));
    assert_eq!(node("MatMul", 13).macs(&[tensor("b 1 s k"), tensor("3 8 5")]), b * s * 120);
    assert_eq!(node("Gemm", 13).with("transA", 1).macs(&[tensor("8 b"), tensor("8 5")]), b * 40);
    assert_eq!(
        node("Einsum", 12).with("equation", "bik,bjk->bij").macs(&[tensor("b s 4"), tensor("b 3 4")]),
        b * s * 12
    );
    assert_eq!(node("Einsum", 12).with("equation", "i,j->ij").macs(&[tensor("s"), tensor("b")]), 0);
    assert_eq!(node("LSTM", 14).macs(&[tensor("s b 3"), tensor("1 8 3"), tensor("1 8 2")]), s * b * 40);
    let heads = tensor("b 2 s 4");
    assert_eq!(node("Attention", 23).macs(&[heads.clone(), heads.clone(), heads]), b * s * s * 16);
}

#[test]
fn old_opsets_keep_their_meaning() {
    let row = counting(&[4]);
    let upsample = node("Upsample", 7).with("scales", AttrValue::Floats(vec![1.5])).with("mode", "nearest");
    assert_eq!(upsample.run(std::slice::from_ref(&row)).unwrap(), [0.0, 0.0, 1.0, 2.0, 2.0, 3.0]);
    let linear = node("Resize", 10).with("mode", "linear");
    assert_eq!(linear.run(&[counting(&[2]), floats(&[1], &[2.0])]).unwrap(), [0.0, 0.5, 1.0, 1.0]);
    assert_eq!(node("Resize", 10).run(&[row, floats(&[1], &[0.75])]).unwrap(), [0.0, 2.0, 3.0]);

    let per_group = [floats(&[1, 4], &[0.0, 2.0, 5.0, 1.0]), floats(&[2], &[2.0, 3.0]), floats(&[2], &[0.0, 10.0])];
    let group_norm = |opset| node("GroupNormalization", opset).with("num_groups", 2).with("epsilon", 0.0f32);
    assert_eq!(group_norm(18).run(&per_group).unwrap(), [-2.0, 2.0, 13.0, 7.0]);
    assert!(group_norm(21).run(&per_group).is_err());

    let each = |values: [f32; 2]| floats(&[1, 2], &values);
    let inputs = [floats(&[1, 1, 2], &[3.0, 5.0]), each([1.0, 2.0]), each([0.0, 1.0]), each([1.0; 2]), each([4.0; 2])];
    let batch_norm = node("BatchNormalization", 7).with("spatial", 0).with("epsilon", 0.0f32);
    assert_eq!(batch_norm.run(&inputs).unwrap(), [1.0, 5.0]);
}

#[test]
fn a_mask_of_one_key_broadcasts_only_in_opset_23() {
    let query = floats(&[1, 1, 1, 1], &[0.0]);
    let keys = floats(&[1, 1, 2, 1], &[2.0, 4.0]);
    let inputs = [query, keys.clone(), keys, floats(&[1, 1], &[0.0])];
    assert_eq!(node("Attention", 23).run(&inputs).unwrap(), [3.0]);
    assert_eq!(node("Attention", 24).run(&inputs).unwrap(), [2.0]);
}

#[test]
fn an_activation_with_contested_defaults_needs_its_parameters() {
    let inputs = [floats(&[1, 1, 1], &[2.0]), floats(&[1, 3, 1], &[0.0, 0.0, 1.0]), floats(&[1, 3, 1], &[0.0; 3])];
    let gru = |name: &str| node("GRU", 14).with("activations", AttrValue::Texts(vec!["Sigmoid".into(), name.into()]));
    for name in ["Affine", "ScaledTanh", "ThresholdedRelu"] {
        assert!(matches!(gru(name).run(&inputs), Err(OpError::Unsupported(_))), "{name}");
    }
    let affine = gru("Affine").with("activation_alpha", AttrValue::Floats(vec![3.0]));
    assert_eq!(affine.with("activation_beta", AttrValue::Floats(vec![1.0])).run(&inputs).unwrap(), [3.5]);
}

#[test]
fn nearest_resize_sees_a_tie_through_rounding() {
    let nothing = floats(&[0], &[]);
    let sizes = Array::vector(&[19i64]);
    assert_eq!(node("Resize", 11).run(&[counting(&[14]), nothing.clone(), nothing, sizes]).unwrap()[9], 6.0);
}

#[test]
fn a_convolution_is_the_same_across_tiles() {
    let channels = 512;
    let length = 400;
    let x = Array::new(&[1, channels, length], (0..channels * length).map(|at| (at % length) as f32).collect());
    let w = Array::new(&[1, channels, 3], vec![1.0f32; channels * 3]);
    let sums = (0..length).map(|at| ((at.saturating_sub(1)..length.min(at + 2)).sum::<usize>() * channels) as f64);
    assert_eq!(node("Conv", 17).with("pads", [1, 1]).run(&[x, w]).unwrap(), sums.collect::<Vec<_>>());
}

#[test]
fn integer_products_are_exact() {
    let (row, column) = (Array::new(&[1, 1001], vec![255u8; 1001]), Array::new(&[1001, 1], vec![255u8; 1001]));
    assert_eq!(node("MatMulInteger", 10).run(&[row, column]).unwrap(), [65_090_025.0]);
    let a = Array::vector(&[1i64 << 60, 1, -(1 << 60)]);
    let b = Array::vector(&[3i64, 7, 3]);
    assert_eq!(node("MatMul", 13).run(&[a, b]).unwrap(), [7.0]);
    assert_eq!(node("MatMul", 13).run(&[floats(&[2, 0], &[]), floats(&[0, 1], &[])]).unwrap(), [0.0, 0.0]);
}

#[test]
fn malformed_nodes_are_refused_with_the_cause() {
    let conv = [tensor("1 4 8"), tensor("2 4 3")];
    let refusals = [
        (node("Conv", 17).with("strides", [0]).refusal(&conv), "`strides` is [0]"),
        (node("Conv", 17).with("pads", [1]).refusal(&conv), "`pads` has 1 entries, not 2"),
        (node("Conv", 17).with("group", 2).refusal(&conv), "has 4 channels, but its weights take 8"),
        (node("Conv", 17).with("dilations", [4]).refusal(&conv), "kernel does not fit"),
        (node("Conv", 17).with("kernel_shape", [5]).refusal(&conv), "`kernel_shape` is [5]"),
        (node("MaxPool", 17).refusal(&conv[..1]), "`kernel_shape` is missing"),
        (node("MatMul", 17).refusal(&conv), "rows of 8 elements by columns of 4"),
        (node("Einsum", 17).with("equation", "abc,ab->a").refusal(&conv), "does not fit an input of rank 3"),
        (node("Resize", 19).refusal(&conv[..1]), "neither scales nor sizes"),
    ];
    for (message, cause) in refusals {
        assert!(message.contains(cause), "{message:?} does not say {cause:?}");
    }
}

#[test]
fn a_huge_window_is_over_budget() {
    let pool = node("MaxPool", 17).with("kernel_shape", [1 << 40]).with("pads", [1 << 39, 1 << 39]);
    assert!(matches!(pool.run(&[counting(&[1, 1, 2])]), Err(OpError::OverBudget)));
}

/// Doubles take the general path, which shares no code with the fast kernels. Small integers make both exact.
#[test]
fn the_fast_windows_agree_with_the_general_ones() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut compared = 0;
    for _ in 0..400 {
        let axes = random.usize(1..=3);
        let mut list = |count: usize, range: std::ops::RangeInclusive<i64>| -> Vec<i64> {
            (0..count).map(|_| random.i64(range.clone())).collect()
        };
        let image = list(axes, 1..=[900, 30, 8][axes - 1]);
        let kernel = list(axes, 1..=3);
        let strides = list(axes, 1..=3);
        let dilations = list(axes, 1..=3);
        let pads = list(2 * axes, 0..=2);
        let [batch, groups, channels, filters] = [2, 3, 2, 6].map(|most| random.i64(1..=most));
        let mut integers = |shape: Vec<i64>| {
            let shape: Vec<usize> = shape.into_iter().map(|size| size as usize).collect();
            Array::new(&shape, (0..shape.iter().product()).map(|_: usize| f32::from(random.i8(-4..=4))).collect())
        };
        let inputs = [
            integers([&[batch, groups * channels], &image[..]].concat()),
            integers([&[groups * filters, channels], &kernel[..]].concat()),
            integers(vec![groups * filters]),
        ];
        for (kind, inputs) in [("Conv", &inputs[..]), ("MaxPool", &inputs[..1])] {
            let probe = node(kind, 19).with("group", groups).with("kernel_shape", kernel.clone());
            let probe = probe.with("strides", strides.clone()).with("dilations", dilations.clone());
            let probe = probe.with("pads", pads.clone());
            let doubles: Vec<Array> = inputs.iter().map(|input| input.cast(ElemType::F64).unwrap()).collect();
            let fast = probe.run(inputs).ok();
            let general = probe.run(&doubles).ok();
            assert!(fast == general, "{kind} of {image:?} by {kernel:?}, {strides:?}, {dilations:?}, {pads:?}");
            compared += usize::from(fast.is_some());
        }
    }
    assert!(compared > 400, "only {compared} windows were valid");
}
