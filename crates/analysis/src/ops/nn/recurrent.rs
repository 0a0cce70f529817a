//! RNN, GRU and LSTM.

use ndarray::{ArrayView2, s};
use surgec_ir::{Array, Dim};

use super::activation::GateFunction;
use super::kernel::{Real, index_below, on_floats, operand_or_zeros, optional, result, scratch, sizes};
use super::product::{matrix, matrix_mut};
use crate::fact::Datum;
use crate::operator::{Call, Cost, Eval, Infer, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::{choice, common_elem, dims, expect_shape};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    let row = |kind, inputs, outputs| {
        let row = Operator::new(kind, shape).inputs(3..=inputs).outputs(0..=outputs);
        row.traits(Traits::FALLIBLE | Traits::PRODUCT | Traits::RECURRENT)
            .bf16_since(22)
            .eval(on_floats!(run))
            .cost(cost)
    };
    vec![row("RNN", 6, 2), row("GRU", 6, 2), row("LSTM", 8, 3)]
}

const BIAS: usize = 3;
const LENGTHS: usize = 4;
const INITIAL_HIDDEN: usize = 5;
const INITIAL_CELL: usize = 6;
const PEEPHOLES: usize = 7;

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Plain,
    Gru,
    Lstm,
}

impl Cell {
    fn of(call: &Call) -> Self {
        match call.kind() {
            "GRU" => Self::Gru,
            "LSTM" => Self::Lstm,
            _ => Self::Plain,
        }
    }

    fn gates(self) -> usize {
        match self {
            Self::Plain => 1,
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }

    fn default_activations(self) -> &'static [&'static str] {
        match self {
            Self::Plain => &["Tanh"],
            Self::Gru => &["Sigmoid", "Tanh"],
            Self::Lstm => &["Sigmoid", "Tanh", "Tanh"],
        }
    }
}

/// For each direction, whether it runs backward.
fn directions(call: &Call) -> OpResult<&'static [bool]> {
    choice(call, "direction", &[("forward", &[false][..]), ("reverse", &[true]), ("bidirectional", &[false, true])])
}

fn shape(cx: &mut Infer) -> OpResult {
    common_elem(cx, (0..=PEEPHOLES).filter(|&index| index != LENGTHS))?;
    let batch_first = cx.flag("layout");
    let directions = Dim::from(directions(cx)?.len());
    let ([first, second, features], [_, _, hidden]) = (dims(cx, 0)?, dims(cx, 2)?);
    let (steps, batch) = if batch_first { (second, first) } else { (first, second) };
    let hidden = cx.int("hidden_size").map_or(hidden, Dim::from);
    require!(!hidden.at_most(0), "its hidden size must be positive");
    let gates = hidden * Cell::of(cx).gates();
    let state = if batch_first { [batch, directions, hidden] } else { [directions, batch, hidden] };
    expect_shape(cx, 1, &[directions, gates, features])?;
    expect_shape(cx, 2, &[directions, gates, hidden])?;
    expect_shape(cx, BIAS, &[directions, gates * 2])?;
    expect_shape(cx, LENGTHS, &[batch])?;
    expect_shape(cx, INITIAL_HIDDEN, &state)?;
    expect_shape(cx, INITIAL_CELL, &state)?;
    expect_shape(cx, PEEPHOLES, &[directions, hidden * 3])?;
    cx.set_shape(0, if batch_first { [batch, steps, directions, hidden] } else { [steps, directions, batch, hidden] });
    (1..3).for_each(|index| cx.set_shape(index, state));
    Ok(())
}

fn cost(call: &Call) -> OpResult<Cost> {
    let ([first, second, _], [_, _, features]) = (call.shape_of_rank(0)?, call.shape_of_rank(1)?);
    let [directions, gates, hidden] = call.shape_of_rank(2)?;
    let gate_values = first * second * directions * gates;
    // Each gate value takes a bias, an activation, and about one operation to reach the state.
    Ok(Cost::macs(gate_values * (features + hidden)) + Cost::flops(gate_values * 3))
}

/// One direction of a layer.
struct DirectedLayer<'a, T> {
    hidden: usize,
    /// The recurrent weights, with a column for each gate value.
    weights: ArrayView2<'a, T>,
    bias: &'a [T],
    peepholes: Option<&'a [T]>,
    activations: &'a [GateFunction],
    clip: Option<T>,
    linear_before_reset: bool,
    input_forget: bool,
}

impl<T: Real> DirectedLayer<'_, T> {
    fn activate(&self, which: usize, x: T) -> T {
        self.activations[which].apply(self.clip.map_or(x, |clip| x.min(clip).max(-clip)))
    }

    /// The recurrent term of some gates, for each item of the batch.
    fn recur(&self, state: &[T], gates: std::ops::Range<usize>) -> OpResult<Vec<T>> {
        let batch = state.len() / self.hidden;
        let columns = gates.start * self.hidden..gates.end * self.hidden;
        let mut terms = self.bias[columns.clone()].repeat(batch);
        let sums = matrix_mut(&mut terms, 0, batch, columns.len())?;
        T::add_product(matrix(state, 0, batch, self.hidden)?, self.weights.slice(s![.., columns]), sums);
        Ok(terms)
    }

    fn plain_step(&self, inputs: &[T], state: &mut [T]) -> OpResult {
        let terms = self.recur(state, 0..1)?;
        state.iter_mut().zip(inputs.iter().zip(terms)).for_each(|(h, (&x, term))| *h = self.activate(0, x + term));
        Ok(())
    }

    fn gru_step(&self, inputs: &[T], state: &mut [T]) -> OpResult {
        let n = self.hidden;
        let terms = self.recur(state, 0..2)?;
        let input = |at: usize, gate: usize| inputs[(at / n * 3 + gate) * n + at % n];
        let gate = |at: usize, gate: usize| self.activate(0, input(at, gate) + terms[(at / n * 2 + gate) * n + at % n]);
        let reset =
            |values: &[T]| values.iter().enumerate().map(|(at, &value)| value * gate(at, 1)).collect::<Vec<_>>();
        let recalled =
            if self.linear_before_reset { reset(&self.recur(state, 2..3)?) } else { self.recur(&reset(state), 2..3)? };
        for (at, h) in state.iter_mut().enumerate() {
            let update = gate(at, 0);
            *h = (T::one() - update) * self.activate(1, input(at, 2) + recalled[at]) + update * *h;
        }
        Ok(())
    }

    fn lstm_step(&self, inputs: &[T], state: &mut [T], memory: &mut [T]) -> OpResult {
        let n = self.hidden;
        let terms = self.recur(state, 0..4)?;
        for (at, (h, c)) in state.iter_mut().zip(memory).enumerate() {
            let first = at / n * 4 * n;
            let unit = at % n;
            let sum = |gate: usize| inputs[first + gate * n + unit] + terms[first + gate * n + unit];
            let gate = |gate: usize, c: T| {
                self.activate(0, self.peepholes.map_or(sum(gate), |weights| sum(gate) + weights[gate * n + unit] * c))
            };
            let input = gate(0, *c);
            let forget = if self.input_forget { T::one() - input } else { gate(2, *c) };
            *c = forget * *c + input * self.activate(1, sum(3));
            *h = gate(1, *c) * self.activations[2].apply(*c);
        }
        Ok(())
    }
}

/// An input of rank 3 with the batch as its second axis.
fn batch_second(cx: &Eval, index: usize) -> OpResult<Array> {
    Ok(cx.array(index)?.transposed(if cx.flag("layout") { &[1, 0, 2] } else { &[0, 1, 2] })?)
}

/// An output whose values are laid out as `shape`, in which the batch is the last axis but one.
fn laid_out<T: Real>(cx: &Eval, index: usize, shape: &[usize], values: Vec<T>) -> OpResult<Datum> {
    if !cx.flag("layout") || !cx.has_output(index) {
        return result(cx, index, values);
    }
    let order: &[usize] = if shape.len() == 4 { &[2, 0, 1, 3] } else { &[1, 0, 2] };
    Ok(Array::from_values(cx.output_elem(index)?, shape, values)?.transposed(order)?.into())
}

fn run<T: Real>(cx: &mut Eval) -> Outputs {
    let cell = Cell::of(cx);
    let directions = directions(cx)?;
    let x = batch_second(cx, 0)?;
    let [steps, batch, features] = sizes(x.shape())?;
    let [_, gates, hidden] = sizes(cx.array(2)?.shape())?;
    let x = x.values::<T>()?;
    let w = cx.array(1)?.values::<T>()?;
    let r = cx.array(2)?.values::<T>()?;
    let bias = operand_or_zeros(cx, BIAS, &[directions.len(), 2, gates])?;
    let peepholes = optional(cx, PEEPHOLES)?;
    let activations = GateFunction::list(cx, cell.default_activations(), directions.len())?;
    let lengths = match optional::<i64>(cx, LENGTHS)? {
        Some(lengths) => lengths.iter().map(|&length| index_below(length, steps + 1)).collect::<OpResult<_>>()?,
        None => vec![steps; batch],
    };
    let y_shape = [steps, directions.len(), batch, hidden];
    let state_shape = [directions.len(), batch, hidden];
    let mut initial = |index| match cx.has_input(index) {
        true => Ok(batch_second(cx, index)?.values::<T>()?.into_owned()),
        false => scratch(cx, &state_shape),
    };
    let (mut states, mut memories) = (initial(INITIAL_HIDDEN)?, initial(INITIAL_CELL)?);
    // An empty sequence ends in zeros, not in the initial state.
    let (mut last_states, mut last_memories) = (vec![T::zero(); states.len()], vec![T::zero(); states.len()]);
    let mut y = scratch::<T>(cx, &y_shape)?;
    for (direction, &backward) in directions.iter().enumerate() {
        let (input_bias, state_bias) = bias[direction * 2 * gates..][..2 * gates].split_at(gates);
        cx.reserve(&[steps, batch, gates])?;
        let mut projected = input_bias.repeat(steps * batch);
        T::add_product(
            matrix(&x, 0, steps * batch, features)?,
            matrix(&w, direction, gates, features)?.t(),
            matrix_mut(&mut projected, 0, steps * batch, gates)?,
        );
        let layer = DirectedLayer {
            hidden,
            weights: matrix(&r, direction, gates, hidden)?.reversed_axes(),
            bias: state_bias,
            peepholes: peepholes.as_ref().map(|weights| &weights[direction * 3 * hidden..]),
            activations: &activations[direction * cell.default_activations().len()..],
            clip: cx.float("clip").map(T::of),
            linear_before_reset: cx.flag("linear_before_reset"),
            input_forget: cx.flag("input_forget"),
        };
        let own = direction * batch * hidden..(direction + 1) * batch * hidden;
        let mut inputs = vec![T::zero(); batch * gates];
        for step in 0..steps {
            let running = lengths.iter().enumerate().filter(|&(_, &length)| step < length);
            let times = running.map(|(item, length)| (item, if backward { length - 1 - step } else { step }));
            for (item, time) in times.clone() {
                inputs[item * gates..][..gates].copy_from_slice(&projected[(time * batch + item) * gates..][..gates]);
            }
            match cell {
                Cell::Plain => layer.plain_step(&inputs, &mut states[own.clone()]),
                Cell::Gru => layer.gru_step(&inputs, &mut states[own.clone()]),
                Cell::Lstm => layer.lstm_step(&inputs, &mut states[own.clone()], &mut memories[own.clone()]),
            }?;
            for (item, time) in times {
                let units = own.start + item * hidden..own.start + (item + 1) * hidden;
                y[time * states.len()..][units.clone()].copy_from_slice(&states[units.clone()]);
                last_states[units.clone()].copy_from_slice(&states[units.clone()]);
                last_memories[units.clone()].copy_from_slice(&memories[units]);
            }
        }
    }
    let outputs = [(&y_shape[..], y), (&state_shape, last_states), (&state_shape, last_memories)];
    outputs.into_iter().enumerate().map(|(index, (shape, values))| laid_out(cx, index, shape, values)).collect()
}
