//! Numbers and tensors that tend to find faults.

use fastrand::Rng;
use surgec_frontend_onnx::proto::TensorProto;

use crate::wire::{Kind, Message, Value};

const HUGE: [i64; 10] = [
    i64::MAX,
    i64::MIN,
    i64::MAX - 1,
    i64::MIN + 1,
    1 << 62,
    1 << 40,
    1 << 32,
    1 << 31,
    i32::MAX as i64,
    i32::MIN as i64,
];
const FLOATS: [f32; 12] =
    [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 1e-40, 1e18, f32::MAX, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
const FLOAT: i64 = 1;
const INT64: i64 = 7;
const STRING: i64 = 8;

pub(crate) fn int(rng: &mut Rng) -> i64 {
    match rng.u8(..8) {
        0 | 1 => HUGE[rng.usize(..HUGE.len())],
        2 => rng.i64(-70..70),
        _ => rng.i64(-2..5),
    }
}

pub(crate) fn float(rng: &mut Rng) -> f32 {
    FLOATS[rng.usize(..FLOATS.len())]
}

/// The code of an element type.
pub(crate) fn elem(rng: &mut Rng) -> i64 {
    [FLOAT, INT64, rng.i64(1..14), rng.i64(0..30)][rng.usize(..4)]
}

pub(crate) fn small_shape(rng: &mut Rng) -> Vec<i64> {
    (0..[0, 1, 1, 2, 3, 4, 5][rng.usize(..7)]).map(|_| [0, 1, 1, 1, 2, 2, 3, 4][rng.usize(..8)]).collect()
}

/// The raw data of one element. Types below a byte get a whole one, which fits only a tensor of one element.
pub(crate) fn element(elem: i64, rng: &mut Rng) -> Vec<u8> {
    let low_bytes = |count: usize, rng: &mut Rng| int(rng).to_le_bytes()[..count].to_vec();
    match elem {
        FLOAT => float(rng).to_le_bytes().into(),
        11 => f64::from(float(rng)).to_le_bytes().into(),
        9 => vec![rng.u8(..2)],
        4 | 5 | 10 | 16 => low_bytes(2, rng),
        6 | 12 => low_bytes(4, rng),
        INT64 | 13 | 14 => low_bytes(8, rng),
        _ => low_bytes(1, rng),
    }
}

/// A tensor whose data fits its shape, unless that is large.
pub(crate) fn tensor(name: Option<Value>, elem: i64, shape: &[i64], rng: &mut Rng) -> Message {
    let dims = shape.iter().map(|&size| (TensorProto::DIMS, Value::Int(size)));
    let mut tensor = Message::new(Kind::Tensor, dims.chain(name.map(|name| (TensorProto::NAME, name))));
    tensor.set(TensorProto::DATA_TYPE, Value::Int(elem));
    let count = shape.iter().fold(1, |count: i64, &size| count.saturating_mul(size)).min(4096);
    let elements = (0..count).map(|_| element(elem, rng));
    match elem {
        STRING => tensor.fields.extend(elements.map(|text| (TensorProto::STRING_DATA, Value::Bytes(text)))),
        _ => tensor.set(TensorProto::RAW_DATA, Value::Bytes(elements.flatten().collect())),
    }
    tensor
}
