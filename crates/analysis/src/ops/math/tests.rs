//! What ONNX's operator tests miss: symbolic contents, old opsets and malformed nodes.

use surgec_ir::{Array, AttrValue, Dim, ElemType};

use crate::fact::Fact;
use crate::operator::{Budget, OpError, OpResult};
use crate::ops::probe::{Probe, named, node};

fn probe(kind: &str, opset: i64, list: &[(&str, AttrValue)]) -> Probe {
    list.iter().fold(node(kind, opset), |node, (name, value)| node.with(name, value.clone()))
}

fn run(kind: &str, opset: i64, list: &[(&str, AttrValue)], inputs: &[Array]) -> OpResult<Array> {
    probe(kind, opset, list).apply(inputs, Budget::new(1 << 12, 1 << 24))
}

fn infer_with(kind: &str, list: &[(&str, AttrValue)], inputs: &[&Fact]) -> OpResult<Fact> {
    let inputs: Vec<Fact> = inputs.iter().copied().cloned().collect();
    probe(kind, 29, list).infer(&inputs, |call| call.output(0).unwrap().clone())
}

fn infer(kind: &str, inputs: &[&Fact]) -> Fact {
    infer_with(kind, &[], inputs).unwrap()
}

fn cast(input: &Fact, to: ElemType) -> Fact {
    infer_with("Cast", &[("to", to.code().into())], &[input]).unwrap()
}

fn sizes(entries: &[Dim]) -> Fact {
    Fact { contents: Some(entries.into()), ..Fact::tensor(ElemType::I64, [entries.len().into()]) }
}

fn constant<T: surgec_ir::Element>(value: T) -> Fact {
    Fact::of_constant(&Array::scalar(value).into())
}

fn at(formula: Dim, n: i64) -> i64 {
    formula.evaluate(&|_| Some(n)).unwrap()
}

#[test]
fn integer_formulas_agree_with_the_evaluator() {
    let operands = [named("n"), named("n") - 5, Dim::from(3) - named("n") * 2, 3.into(), (-3).into(), named("n") + 1];
    for kind in ["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Equal", "Less", "GreaterOrEqual"] {
        let mut compared = 0;
        for (a, b, fmod) in operands.iter().flat_map(|&a| operands.iter().flat_map(move |&b| [(a, b, 0i64), (a, b, 1)]))
        {
            let list = [("fmod", fmod.into())];
            let result = infer_with(kind, &list, &[&sizes(&[a]), &sizes(&[b])]).unwrap();
            let Some(&[formula]) = result.contents() else { continue };
            for n in 0..12 {
                if let Ok(wanted) = run(kind, 29, &list, &[a, b].map(|operand| Array::scalar(at(operand, n)))) {
                    assert_eq!(at(formula, n), wanted.values::<i64>().unwrap()[0], "{kind}({a}, {b}) at {n}");
                    compared += 1;
                }
            }
        }
        assert!(compared > 100, "{kind} is hardly followed");
    }
}

#[test]
fn the_target_of_an_expand_is_understood() {
    let target = sizes(&[named("n"), (-1).into(), Dim::UNKNOWN]);
    let kept = infer("Equal", &[&target, &constant(-1i64)]);
    let chosen = infer("Where", &[&kept, &constant(1i64), &target]);
    assert_eq!(chosen.contents().unwrap()[..2], [named("n"), Dim::ONE]);
    assert!(!chosen.contents().unwrap()[2].is_known());
    assert_eq!(infer("ReduceProd", &[&sizes(&[named("n"), 3.into()])]).contents().unwrap(), [named("n") * 3]);
}

#[test]
fn a_cast_keeps_only_what_fits() {
    let size = sizes(&[named("n")]);
    assert_eq!(cast(&size, ElemType::I32).contents().unwrap(), [named("n")]);
    assert_eq!(cast(&sizes(&[named("n") + 1]), ElemType::Bool).contents().unwrap(), [Dim::ONE]);
    for to in [ElemType::I16, ElemType::U8, ElemType::Bool, ElemType::F16] {
        assert_eq!(cast(&size, to).contents(), None, "{to}");
    }
    let wrapped = infer("Mul", &[&cast(&size, ElemType::I32), &constant(1i32 << 30)]);
    assert_eq!(cast(&wrapped, ElemType::I64).contents(), None);
    assert_eq!(cast(&sizes(&[named("n") * named("m")]), ElemType::F32).contents(), None);
}

#[test]
fn a_formula_must_fit_where_sizes_differ_too() {
    let scaled = |factor: i64| sizes(&[(named("n") - named("m")) * factor]);
    assert_eq!(cast(&scaled(3), ElemType::F32).contents(), scaled(3).contents());
    assert_eq!(cast(&scaled(1 << 30), ElemType::I32).contents(), None);
    assert_eq!(cast(&scaled((1 << 24) + 1), ElemType::F32).contents(), None);
    let wrapped = infer("Add", &[&cast(&sizes(&[named("n")]), ElemType::I32), &constant(i32::MAX)]);
    assert_eq!(cast(&wrapped, ElemType::F64).contents(), None);
}

#[test]
fn sizes_pass_through_floats_only_where_that_is_exact() {
    let size = cast(&sizes(&[named("n")]), ElemType::F32);
    let whole = |fact: &Fact| cast(fact, ElemType::I64).contents().map(|entries| entries[0]);
    let sevenths = infer("Div", &[&size, &constant(7f32)]);
    assert_eq!(sevenths.contents(), None);
    assert_eq!(whole(&infer("Ceil", &[&sevenths])), Some(named("n").ceil_div(7)));
    assert_eq!(whole(&infer("Mul", &[&size, &constant(1.5f32)])), Some((named("n") * 3).floor_div(2)));
    assert_eq!(whole(&infer("Mul", &[&sevenths, &constant(7f32)])), None);
    assert_eq!(whole(&infer("Mul", &[&size, &constant(0.1f32)])), None);
}

#[test]
fn both_operands_broadcast() {
    let a = Array::new(&[2, 1, 2], vec![1i32, 2, 3, 4]);
    let b = Array::new(&[2, 1], vec![10i32, 20]);
    assert_eq!(run("Add", 14, &[], &[a, b]).unwrap(), Array::new(&[2, 2, 2], vec![11i32, 12, 21, 22, 13, 14, 23, 24]));
}

#[test]
fn a_slope_may_stretch_the_data() {
    let [data, slope] = [named("c"), 5.into()].map(|size| Fact::tensor(ElemType::F32, [size]));
    assert_eq!(infer("PRelu", &[&data, &slope]).shape().unwrap(), [5]);
}

#[test]
fn old_opsets_keep_their_meaning() {
    let zeros = [Array::zeros(ElemType::F32, &[1, 2, 2])];
    assert_eq!(run("Softmax", 11, &[], &zeros).unwrap(), Array::new(&[1, 2, 2], vec![0.25f32; 4]));
    assert_eq!(run("Softmax", 13, &[], &zeros).unwrap(), Array::new(&[1, 2, 2], vec![0.5f32; 4]));
    let values = [Array::vector(&[-2f32, 5.0, 1.0])];
    assert_eq!(run("Clip", 7, &[("max", 2f32.into())], &values).unwrap(), Array::vector(&[-2f32, 2.0, 1.0]));
    assert_eq!(run("TopK", 9, &[("k", 2i64.into())], &values).unwrap(), Array::vector(&[5f32, 1.0]));
}

#[test]
fn undefined_results_are_refused() {
    assert!(run("Div", 14, &[], &[Array::scalar(1i32), Array::scalar(0i32)]).is_err());
    assert!(run("Pow", 15, &[], &[Array::scalar(2i32), Array::scalar(31i32)]).is_err());
    assert!(run("Cast", 13, &[("to", ElemType::U8.code().into())], &[Array::scalar(256f32)]).is_err());
    assert!(run("Cast", 21, &[("to", ElemType::U4.code().into())], &[Array::scalar(-1f32)]).is_err());
    assert!(run("ReduceLogSum", 13, &[], &[Array::vector(&[0i32])]).is_err());
    assert!(run("ArgMax", 13, &[], &[Array::vector(&[1.0, f32::NAN])]).is_err());
    let training = [Array::vector(&[1f32]), Array::scalar(0.5f32), Array::of_bools(&[], [true])];
    assert!(matches!(run("Dropout", 13, &[], &training), Err(OpError::Unsupported(_))));
}

#[test]
fn floats_become_strings_as_in_onnx_runtime() {
    let floats = [Array::vector(&[0.1f64, -100.0, 1e8, 1.5e-5, f64::NEG_INFINITY, f64::NAN])];
    let printed = run("Cast", 13, &[("to", ElemType::String.code().into())], &floats).unwrap();
    assert_eq!(printed.as_texts().unwrap(), ["0.1", "-100", "1e+08", "1.5e-05", "-INF", "NaN"]);
}

#[test]
fn the_inverse_transform_restores_a_signal() {
    for length in [1, 12, 16] {
        let signal = Array::new(&[length, 1], (0..length).map(|at| (at * at % 7) as f64).collect());
        let spectrum = run("DFT", 20, &[], std::slice::from_ref(&signal)).unwrap();
        let restored = run("DFT", 20, &[("inverse", 1i64.into())], &[spectrum]).unwrap();
        for (got, wanted) in restored.values::<f64>().unwrap().chunks(2).zip(signal.values::<f64>().unwrap().iter()) {
            assert!((got[0] - wanted).abs() < 1e-12 && got[1].abs() < 1e-12, "{got:?} at length {length}");
        }
    }
}

/// Whatever a node holds, its evaluator either refuses it or gives the shape that the shape rule promised.
#[test]
fn malformed_nodes_never_panic() {
    const NUMBERS: [i64; 10] = [0, 1, 1, 2, 3, -1, -2, 7, i64::MAX, i64::MIN];
    const ELEMS: [ElemType; 7] =
        [ElemType::F32, ElemType::I64, ElemType::I64, ElemType::U8, ElemType::U64, ElemType::Bool, ElemType::String];
    let ints = "axis keepdims to k bits radix group_size block_size onesided inverse sample_size fmod maxsplit periodic \
                min_gram_length max_gram_length max_skip_count noop_with_empty_axes ignore_index output_dtype";
    let random = &mut fastrand::Rng::with_seed(1);
    let number = |random: &mut fastrand::Rng| NUMBERS[random.usize(..NUMBERS.len())];
    for row in super::rows().iter().flat_map(|row| std::iter::repeat_n(row, 400)) {
        let mut list = vec![("direction", "LEFT".into()), ("mode", "TFIDF".into()), ("format", "gguf:q4_0".into())];
        list.extend(ints.split(' ').map(|name| (name, number(random).into())));
        list.retain(|(_, value)| !matches!(value, AttrValue::Int(_)) || random.bool());
        for name in ["axes", "shape", "ngram_counts", "ngram_indexes", "pool_int64s"] {
            list.push((name, AttrValue::Ints((0..random.usize(..3)).map(|_| number(random)).collect())));
        }
        let usual = ELEMS[random.usize(..ELEMS.len())];
        let input = |random: &mut fastrand::Rng| {
            let shape: Vec<usize> = (0..random.usize(..6).saturating_sub(2)).map(|_| random.usize(..4)).collect();
            let elem = if random.bool() { usual } else { ELEMS[random.usize(..ELEMS.len())] };
            let values = (0..shape.iter().product()).map(|_: usize| number(random)).collect();
            Array::from_values(elem, &shape, values).unwrap_or_else(|_| Array::zeros(elem, &shape))
        };
        let count = random.usize(*row.inputs.start()..=(*row.inputs.end()).min(5));
        let inputs: Vec<Array> = (0..count).map(|_| input(random)).collect();
        let facts: Vec<Fact> = inputs.iter().map(|input| Fact::of_constant(&input.clone().into())).collect();
        let symbolic: Vec<Fact> = facts.iter().map(|fact| Fact { constant: None, ..fact.clone() }).collect();
        let promised = infer_with(row.kind, &list, &symbolic.iter().collect::<Vec<_>>());
        if let (Ok(result), Ok(promised)) = (run(row.kind, 29, &list, &inputs), promised) {
            let got = Fact::of_constant(&result.into());
            let entries = promised.contents().unwrap_or_default().iter().zip(got.contents().unwrap_or_default());
            let wrong = got.contradicts(&promised) || entries.into_iter().any(|(a, &b)| a.differs_from(b));
            assert!(!wrong, "{} of {facts:?} gives {got:?}, not {promised:?}", row.kind);
        }
    }
}
