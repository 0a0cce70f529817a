//! What an input stands for, from what the graph does with it.

use rustc_hash::FxHashSet;
use surgec_ir::{Dim, ElemType};

use crate::operator::Traits;
use crate::view::{NodeRef, ValueRef};

/// How many values the search follows an input through.
const MAX_FOLLOWED: usize = 256;
/// A larger constant is a limit that no input comes near.
const LARGEST_CHOICE: f64 = 1e15;

pub(super) enum Role {
    /// It indexes axes of these sizes.
    Index(Vec<Dim>),
    /// One number that conditions ask about. These values give each answer.
    Selector(Vec<i64>),
    /// It becomes the angle of a rotary embedding.
    Positions,
    Pixels,
    /// It is a boolean, or becomes a boolean or a float.
    Mask,
    /// A float that is compared or rounded, perhaps far from where ordinary floats lie.
    Deciding,
    Other,
}

#[derive(Default)]
struct Uses {
    indexed: Vec<Dim>,
    choices: Vec<i64>,
    is_rotated: bool,
    is_mask: bool,
}

pub(super) fn of(input: ValueRef) -> Role {
    if input.elem().is_some_and(ElemType::is_float) {
        return if reaches_decision(input) { Role::Deciding } else { Role::Other };
    }
    let is_single = input.fact().count().is_some_and(|count| count == 1);
    let mut uses = Uses::default();
    follow(input, |user, value| uses.note(user, value));
    match input.elem() {
        Some(ElemType::Bool) if is_single => Role::Selector(vec![0, 1]),
        Some(ElemType::Bool) => Role::Mask,
        _ if !uses.indexed.is_empty() => Role::Index(uses.indexed),
        _ if is_single && !uses.choices.is_empty() => Role::Selector(uses.choices),
        Some(ElemType::U8) => Role::Pixels,
        _ if uses.is_rotated => Role::Positions,
        _ if uses.is_mask => Role::Mask,
        _ => Role::Other,
    }
}

/// Shows `visit` each reader of a value, and goes on to the results of those for which it returns true.
fn follow<'a>(start: ValueRef<'a>, mut visit: impl FnMut(NodeRef<'a>, ValueRef<'a>) -> bool) {
    let mut pending = vec![start];
    let mut seen = FxHashSet::default();
    while let Some(value) = pending.pop().filter(|_| seen.len() < MAX_FOLLOWED) {
        for user in value.users().take(MAX_FOLLOWED).filter(|&user| visit(user, value)) {
            pending.extend(user.outputs().filter(|output| seen.insert(output.id())));
        }
    }
}

fn keeps_values(user: NodeRef, value: ValueRef) -> bool {
    let copies = user.is(Traits::RESHAPES | Traits::SELECTS) && user.input(0) == Some(value);
    copies || matches!(user.kind(), "Cast" | "Concat")
}

/// Whether a float reaches a sine or cosine through nothing but products and copies.
fn becomes_angle(float: ValueRef) -> bool {
    let mut found = false;
    follow(float, |user, value| {
        found |= matches!(user.kind(), "Sin" | "Cos");
        keeps_values(user, value) || matches!(user.kind(), "Mul" | "MatMul" | "Einsum")
    });
    found
}

fn reaches_decision(float: ValueRef) -> bool {
    let mut found = false;
    follow(float, |user, _| {
        let makes_integers =
            user.kind() == "Cast" && user.output(0).and_then(ValueRef::elem).is_some_and(ElemType::is_int);
        found |= makes_integers || user.is(Traits::DISCONTINUOUS);
        !found && !user.is(Traits::SHAPE_ONLY)
    });
    found
}

impl Uses {
    /// Says whether the user's results still hold the input's values.
    fn note(&mut self, user: NodeRef, value: ValueRef) -> bool {
        let is_first = user.input(0) == Some(value);
        let constant = || user.inputs().find_map(ValueRef::uniform).filter(|number| number.abs() < LARGEST_CHOICE);
        match user.kind() {
            "Gather" | "GatherElements" | "ScatterElements" | "com.microsoft::GatherBlockQuantized" if !is_first => {
                let axis = user.call().axis(0).ok();
                self.indexed.extend(axis.and_then(|axis| user.input(0)?.shape()?.get(axis).copied()));
            }
            "Equal" => {
                self.choices.extend(constant().map(|number| number as i64));
                self.is_mask |= constant().is_some_and(|number| number == 0.0 || number == 1.0);
            }
            "Greater" | "GreaterOrEqual" | "Less" | "LessOrEqual" => {
                let around = |number: f64| [1, -1, 0].map(|step| number as i64 + step);
                // A count or a length must not be negative.
                self.choices.extend(constant().into_iter().flat_map(around).filter(|&choice| choice >= 0));
            }
            "Sub" if !is_first && constant() == Some(1.0) => self.is_mask = true,
            "RotaryEmbedding" | "com.microsoft::RotaryEmbedding" => self.is_rotated = true,
            "Cast" if !user.output(0).and_then(ValueRef::elem).is_some_and(ElemType::is_int) => {
                self.is_rotated |= user.output(0).is_some_and(becomes_angle);
                self.is_mask = true;
            }
            _ => return keeps_values(user, value),
        }
        false
    }
}
