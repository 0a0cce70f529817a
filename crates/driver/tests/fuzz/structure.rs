//! Mutations that mostly leave a model loadable, but wrong in its ranks, attributes, arities, types or numbers.

use fastrand::Rng;
use surgec_frontend_onnx::proto::{
    AttributeProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto, SparseTensorProto, TensorProto, TypeProto,
    ValueInfoProto,
};

use crate::seeds::Seeds;
use crate::values;
use crate::wire::{DIM, ELEM_TYPE, Kind, Message, SHAPE, Value};

/// Changes a message, perhaps with a piece of another model. `None` if it found nothing to change.
type Mutation = fn(&mut Message, &Message, &mut Rng) -> Option<()>;

/// Each mutation, what it applies to, and how many times it is in the draw.
const MUTATIONS: [(Mutation, Kind, usize); 13] = [
    (rewire, Kind::Graph, 5),
    (insert_node, Kind::Graph, 3),
    (change_interface, Kind::Graph, 2),
    (freeze_inputs, Kind::Graph, 3),
    (make_sparse, Kind::Graph, 1),
    (change_node, Kind::Node, 4),
    (change_attribute, Kind::Attribute, 5),
    (change_element, Kind::Tensor, 4),
    (replace_tensor, Kind::Tensor, 4),
    (change_shape, Kind::Shape, 5),
    (change_type, Kind::TensorType, 2),
    (change_opset, Kind::Opset, 2),
    (change_ir_version, Kind::Model, 1),
];

/// The fields of a dim.
const DIM_VALUE: u32 = 1;
const DIM_PARAM: u32 = 2;

pub(crate) fn model(seeds: &Seeds, rng: &mut Rng) -> Message {
    let (mut model, donor) = (seeds.model(rng).clone(), seeds.model(rng));
    let draw: Vec<_> = MUTATIONS.iter().flat_map(|entry| std::iter::repeat_n(entry, entry.2)).collect();
    for _ in 0..[1, 2, 3, 5, 12][rng.usize(..5)] {
        let (mutate, kind, _) = draw[rng.usize(..draw.len())];
        model.any_mut(Some(*kind), rng).and_then(|message| mutate(message, donor, rng));
    }
    model
}

/// A name that the node at `place` can read without making a cycle.
fn name_before(graph: &Message, place: usize, rng: &mut Rng) -> Option<Value> {
    let inputs = graph.children(GraphProto::INPUT).flat_map(|input| input.all(ValueInfoProto::NAME));
    let constants = graph.children(GraphProto::INITIALIZER).flat_map(|tensor| tensor.all(TensorProto::NAME));
    let earlier = graph.fields[..place].iter().filter_map(|(_, value)| match value {
        Value::Message(node) if node.kind == Kind::Node => Some(node.all(NodeProto::OUTPUT)),
        _ => None,
    });
    rng.choice(inputs.chain(constants).chain(earlier.flatten()).collect::<Vec<_>>()).cloned()
}

fn fresh_name(rng: &mut Rng) -> Value {
    Value::Bytes(format!("v{}", rng.u32(..)).into())
}

fn rewire(graph: &mut Message, _: &Message, rng: &mut Rng) -> Option<()> {
    let place = graph.place_of(GraphProto::NODE, rng)?;
    let name = if rng.u8(..8) == 0 { Value::Bytes(Vec::new()) } else { name_before(graph, place, rng)? };
    graph.child_mut(place)?.edit_list(NodeProto::INPUT, name, rng);
    Some(())
}

/// Puts a node of another model, or a second of this one's, in front of one input of a node.
fn insert_node(graph: &mut Message, donor: &Message, rng: &mut Rng) -> Option<()> {
    let mut node = if rng.bool() { donor } else { &*graph }.any(Some(Kind::Node), rng)?.clone();
    let (place, result) = (graph.place_of(GraphProto::NODE, rng)?, fresh_name(rng));
    for (field, value) in &mut node.fields {
        match *field {
            NodeProto::INPUT => *value = name_before(graph, place, rng)?,
            NodeProto::OUTPUT => *value = fresh_name(rng),
            _ => {}
        }
    }
    let (input, output) = (node.place_of(NodeProto::INPUT, rng)?, node.place_of(NodeProto::OUTPUT, rng)?);
    let user = graph.child_mut(place)?;
    let operand = user.place_of(NodeProto::INPUT, rng)?;
    node.fields[input].1 = std::mem::replace(&mut user.fields[operand].1, result.clone());
    node.fields[output].1 = result;
    graph.fields.insert(place, (GraphProto::NODE, Value::Message(node)));
    Some(())
}

fn change_interface(graph: &mut Message, _: &Message, rng: &mut Rng) -> Option<()> {
    let declare = |name| Value::Message(Message::new(Kind::ValueInfo, [(ValueInfoProto::NAME, name)]));
    match rng.u8(..4) {
        0 => graph.edit_list(GraphProto::INPUT, declare(fresh_name(rng)), rng),
        _ => graph.edit_list(GraphProto::OUTPUT, declare(name_before(graph, graph.fields.len(), rng)?), rng),
    }
    Some(())
}

/// Turns inputs into constants, so that evaluators run.
fn freeze_inputs(graph: &mut Message, _: &Message, rng: &mut Rng) -> Option<()> {
    let frozen = |input: &Message, rng: &mut Rng| {
        let declared = input.children(ValueInfoProto::TYPE).next()?.children(TypeProto::TENSOR_TYPE).next()?;
        let dims = declared.children(SHAPE).next()?.children(DIM);
        let shape: Vec<i64> = dims.map(|dim| dim.ints(DIM_VALUE).next().unwrap_or(2)).collect();
        Some(values::tensor(
            input.all(ValueInfoProto::NAME).next().cloned(),
            declared.ints(ELEM_TYPE).next()?,
            &shape,
            rng,
        ))
    };
    let all = rng.bool();
    for entry in &mut graph.fields {
        if let (GraphProto::INPUT, Value::Message(input)) = entry
            && (all || rng.bool())
            && let Some(tensor) = frozen(input, rng)
        {
            *entry = (GraphProto::INITIALIZER, Value::Message(tensor));
        }
    }
    Some(())
}

/// Replaces a constant by a sparse one, which can claim any size.
fn make_sparse(graph: &mut Message, _: &Message, rng: &mut Rng) -> Option<()> {
    let place = graph.place_of(GraphProto::INITIALIZER, rng)?;
    let dense = graph.child_mut(place)?;
    let (name, elem) = (dense.all(TensorProto::NAME).next().cloned(), dense.ints(TensorProto::DATA_TYPE).next()?);
    let mut indices = values::tensor(None, 7, &[1], rng);
    indices.set(TensorProto::RAW_DATA, Value::Bytes(vec![0; 8]));
    let dims = dense.ints(TensorProto::DIMS).map(|size| (SparseTensorProto::DIMS, Value::Int(size)));
    let mut sparse = Message::new(Kind::Sparse, dims);
    if rng.bool() {
        sparse.edit_list(SparseTensorProto::DIMS, Value::Int(values::int(rng)), rng);
    }
    sparse.set(SparseTensorProto::VALUES, Value::Message(values::tensor(name, elem, &[1], rng)));
    sparse.set(SparseTensorProto::INDICES, Value::Message(indices));
    graph.fields[place] = (GraphProto::SPARSE_INITIALIZER, Value::Message(sparse));
    Some(())
}

fn change_node(node: &mut Message, donor: &Message, rng: &mut Rng) -> Option<()> {
    match rng.u8(..6) {
        0 | 1 => {
            node.set(NodeProto::OP_TYPE, donor.any(Some(Kind::Node), rng)?.all(NodeProto::OP_TYPE).next()?.clone())
        }
        2 => node.fields.push((NodeProto::OUTPUT, fresh_name(rng))),
        3 => node.fields.insert(0, (NodeProto::OUTPUT, Value::Bytes(Vec::new()))),
        _ => node.edit_list(NodeProto::ATTRIBUTE, Value::Message(donor.any(Some(Kind::Attribute), rng)?.clone()), rng),
    }
    Some(())
}

fn change_attribute(attribute: &mut Message, donor: &Message, rng: &mut Rng) -> Option<()> {
    match attribute.ints(AttributeProto::TYPE).next().filter(|_| rng.u8(..8) > 0) {
        Some(1) => attribute.set(AttributeProto::F, Value::Float(values::float(rng))),
        Some(2) => attribute.set(AttributeProto::I, Value::Int(values::int(rng))),
        Some(6) => attribute.edit_list(AttributeProto::FLOATS, Value::Float(values::float(rng)), rng),
        Some(7) => attribute.edit_list(AttributeProto::INTS, Value::Int(values::int(rng)), rng),
        _ => {
            let name = attribute.all(AttributeProto::NAME).next()?.clone();
            *attribute = donor.any(Some(Kind::Attribute), rng)?.clone();
            attribute.set(AttributeProto::NAME, name);
        }
    }
    Some(())
}

fn change_element(tensor: &mut Message, _: &Message, rng: &mut Rng) -> Option<()> {
    let element = values::element(tensor.ints(TensorProto::DATA_TYPE).next()?, rng);
    let place = tensor.place_of(TensorProto::RAW_DATA, rng)?;
    let Value::Bytes(data) = &mut tensor.fields[place].1 else { return None };
    rng.choice(data.chunks_exact_mut(element.len())).map(|old| old.copy_from_slice(&element))
}

fn replace_tensor(tensor: &mut Message, _: &Message, rng: &mut Rng) -> Option<()> {
    let (mut elem, mut shape) =
        (tensor.ints(TensorProto::DATA_TYPE).next()?, tensor.ints(TensorProto::DIMS).collect::<Vec<_>>());
    match rng.u8(..4) {
        0 => elem = values::elem(rng),
        1 => shape.insert(rng.usize(..=shape.len()), rng.i64(0..3)),
        _ => shape = values::small_shape(rng),
    }
    if shape.contains(&0) && rng.bool() {
        shape.push(values::int(rng));
    }
    let name = tensor.all(TensorProto::NAME).next().cloned();
    *tensor = values::tensor(name, elem, &shape, rng);
    Some(())
}

fn change_shape(shape: &mut Message, _: &Message, rng: &mut Rng) -> Option<()> {
    let field = match rng.u8(..6) {
        0 => None,
        1 => Some((DIM_PARAM, Value::Bytes(rng.choice(["N", "M", "N + 1", "N//0", "-1", "max"])?.into()))),
        _ => Some((DIM_VALUE, Value::Int(values::int(rng)))),
    };
    shape.edit_list(DIM, Value::Message(Message::new(Kind::Dim, field)), rng);
    Some(())
}

fn change_type(declared: &mut Message, _: &Message, rng: &mut Rng) -> Option<()> {
    match rng.u8(..4) {
        0 => declared.clear(SHAPE),
        1 => declared.set(SHAPE, Value::Message(Message::new(Kind::Shape, []))),
        _ => declared.set(ELEM_TYPE, Value::Int(values::elem(rng))),
    }
    Some(())
}

fn change_opset(opset: &mut Message, _: &Message, rng: &mut Rng) -> Option<()> {
    let version = if rng.u8(..16) == 0 { values::int(rng) } else { rng.i64(7..30) };
    opset.set(OperatorSetIdProto::VERSION, Value::Int(version));
    Some(())
}

fn change_ir_version(model: &mut Message, _: &Message, rng: &mut Rng) -> Option<()> {
    model.set(ModelProto::IR_VERSION, Value::Int(rng.choice([3, 3, 4, 10, 99])?));
    Some(())
}
