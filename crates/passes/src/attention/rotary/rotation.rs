//! Finding a rotation by what each feature of the result is: `x[a]*cos - x[b]*sin` and `x[b]*cos + x[a]*sin`.

use rustc_hash::FxHashMap;
use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::ValueId;

use super::lanes::{Lane, Tail};
use super::tables::Tables;

/// How many nodes a lane is followed through.
const MOST_STEPS: usize = 10;

/// A lane, or its negation.
#[derive(Clone, Copy, PartialEq)]
struct Signed<'a> {
    lane: Lane<'a>,
    is_negated: bool,
}

/// A lane and all those that it is a copy of, the nearest first.
type Copies<'a> = Vec<Signed<'a>>;

/// One of the two products in a rotated feature.
struct Addend<'a> {
    is_negated: bool,
    factors: [Copies<'a>; 2],
}

/// Follows lanes back through the nodes that move or negate them, and leave the leading axes as they are.
#[derive(Default)]
struct LaneTracer<'a> {
    steps: FxHashMap<(ValueId, usize), Vec<Signed<'a>>>,
}

impl<'a> LaneTracer<'a> {
    fn copies(&mut self, lane: Lane<'a>) -> Copies<'a> {
        let earlier = |own: &Signed<'a>| {
            let tail = own.lane.tail;
            let sources =
                self.steps.entry((tail.value.id(), tail.axes)).or_insert_with(|| step_back(tail).unwrap_or_default());
            sources
                .get(own.lane.index)
                .map(|source| Signed { lane: source.lane, is_negated: source.is_negated ^ own.is_negated })
        };
        std::iter::successors(Some(Signed { lane, is_negated: false }), earlier).take(MOST_STEPS).collect()
    }

    /// The copies of the two operands of the node that computes a lane.
    fn operands(&mut self, lane: Lane<'a>, node: NodeRef<'a>) -> Option<[Copies<'a>; 2]> {
        let [a, b] = node.operands()?.map(|operand| Some(self.copies(*lane.tail.repeating(operand)?.get(lane.index)?)));
        Some([a?, b?])
    }

    /// The two products whose sum a lane is.
    fn addends(&mut self, copies: &Copies<'a>) -> Option<[Addend<'a>; 2]> {
        let sum = copies.last()?;
        let node = sum.lane.tail.value.producer().filter(|node| matches!(node.kind(), "Add" | "Sub"))?;
        let [first, second] = self.operands(sum.lane, node)?;
        let mut addend = |copies: Copies<'a>, is_subtracted: bool| {
            let product = copies.last()?;
            let factors = self.operands(product.lane, product.lane.tail.value.made_by("Mul")?)?;
            Some(Addend { is_negated: sum.is_negated ^ product.is_negated ^ is_subtracted, factors })
        };
        Some([addend(first, false)?, addend(second, node.kind() == "Sub")?])
    }
}

fn step_back(tail: Tail<'_>) -> Option<Vec<Signed<'_>>> {
    let node = tail.value.producer()?;
    let signed = |lanes: Vec<_>, is_negated| lanes.into_iter().map(|lane| Signed { lane, is_negated }).collect();
    let sources: Vec<Signed> = match node.kind() {
        "Neg" => signed(tail.repeating(node.input(0)?)?, true),
        "Mul" => node.either_order(|x, signs| {
            let stored = signs.constant().filter(|tensor| Some(tensor.len()) <= tail.width())?;
            let of_signs = tail.repeating(signs).filter(|lanes| lanes[0].tail.width() == Some(stored.len()))?;
            let numbers = stored.to_vec::<f64>().filter(|numbers| numbers.iter().all(|number| number.abs() == 1.0))?;
            let source = |(lane, sign): (_, Lane)| Signed { lane, is_negated: numbers[sign.index] < 0.0 };
            Some(tail.repeating(x)?.into_iter().zip(of_signs).map(source).collect())
        })?,
        _ if keeps_rows(node, tail) => signed(tail.sources()?, false),
        _ => return None,
    };
    sources.iter().all(|source| source.lane.tail.leading() == tail.leading()).then_some(sources)
}

/// Equal leading dims do not tell that: a Transpose, a Gather or a reversing Slice may permute the rows.
fn keeps_rows(node: NodeRef, tail: Tail) -> bool {
    let leading = tail.leading().map_or(usize::MAX, <[_]>::len);
    match node.kind() {
        "Transpose" => false,
        "Gather" => node.call().axis(0).is_ok_and(|axis| axis >= leading),
        "Slice" => {
            node.call().slices().is_ok_and(|all| all.iter().all(|slice| slice.axis >= leading || slice.is_whole()))
        }
        _ => true,
    }
}

/// The lanes of a table that belong to the pairs, in order.
pub(super) struct Table<'a> {
    pub(super) tail: Tail<'a>,
    pub(super) indices: Vec<usize>,
    pub(super) negated: Vec<bool>,
}

pub(super) struct Rotation<'a> {
    pub(super) input: ValueRef<'a>,
    pub(super) pairs: usize,
    pub(super) is_interleaved: bool,
    pub(super) cosines: Table<'a>,
    pub(super) sines: Table<'a>,
}

impl<'a> Rotation<'a> {
    /// The rotation of the last axis whose result is `output`.
    pub(super) fn giving(output: ValueRef<'a>, tables: &mut Tables) -> Option<Self> {
        let mut follower = LaneTracer::default();
        let copies: Vec<Copies> =
            Tail { value: output, axes: 1 }.lanes()?.into_iter().map(|lane| follower.copies(lane)).collect();
        let sums: Vec<[Addend; 2]> = copies.iter().map_while(|copies| follower.addends(copies)).collect();
        let factors = sums.first()?.iter().flat_map(|addend| &addend.factors).flatten();
        let mut inputs =
            factors.map(|copy| copy.lane.tail).filter(|tail| tail.axes == 1 && tail.value.same_shape(output));
        inputs.find_map(|input| {
            let is_passed =
                |index: usize| copies[index].contains(&Signed { lane: Lane { tail: input, index }, is_negated: false });
            let rotated = (0..copies.len()).rfind(|&index| !is_passed(index))? + 1;
            let sums = sums.get(..rotated).filter(|_| rotated % 2 == 0)?;
            [false, true].into_iter().find_map(|is_interleaved| Self::of(input, sums, is_interleaved, tables))
        })
    }

    fn of(input: Tail<'a>, sums: &[[Addend<'a>; 2]], is_interleaved: bool, tables: &mut Tables) -> Option<Self> {
        // What the feature `of` is multiplied by in the feature `within` of the result.
        let coefficient = |within: usize, of: usize| {
            let wanted = Lane { tail: input, index: of };
            let mut sides = sums[within].iter().flat_map(|addend| [(addend, 0), (addend, 1)]);
            sides.find_map(|(addend, side)| {
                let feature = addend.factors[side].iter().find(|copy| copy.lane == wanted)?;
                let table = addend.factors[1 - side].iter().rfind(|copy| copy.lane.tail.axes == 1)?;
                let is_table = addend.factors[1 - side].iter().all(|copy| copy.lane.tail != input);
                is_table.then_some(Signed {
                    lane: table.lane,
                    is_negated: addend.is_negated ^ feature.is_negated ^ table.is_negated,
                })
            })
        };
        let mut agree = |a: Signed, b: Signed, are_opposite: bool| {
            let [first, second] = [a, b].map(|signed| tables.class(signed.lane));
            let differ = a.is_negated ^ first.is_negated ^ b.is_negated ^ second.is_negated;
            a.lane.tail == b.lane.tail && first.id == second.id && differ == are_opposite
        };
        let pairs = sums.len() / 2;
        let mut cosines = Vec::new();
        let mut sines = Vec::new();
        for pair in 0..pairs {
            let [real, imaginary] = if is_interleaved { [2 * pair, 2 * pair + 1] } else { [pair, pairs + pair] };
            let cosine = coefficient(real, real)?;
            let sine = coefficient(imaginary, real)?;
            if !agree(cosine, coefficient(imaginary, imaginary)?, false)
                || !agree(sine, coefficient(real, imaginary)?, true)
            {
                return input.value.producer()?.decline("the two features of a pair may turn by different angles");
            }
            cosines.push(cosine);
            sines.push(sine);
        }
        Some(Self {
            input: input.value,
            pairs,
            is_interleaved,
            cosines: Table::of(&cosines)?,
            sines: Table::of(&sines)?,
        })
    }
}

impl<'a> Table<'a> {
    fn of(lanes: &[Signed<'a>]) -> Option<Self> {
        let tail = lanes.first()?.lane.tail;
        let indices = lanes.iter().map(|signed| signed.lane.index).collect();
        let negated = lanes.iter().map(|signed| signed.is_negated).collect();
        lanes.iter().all(|signed| signed.lane.tail == tail).then_some(Self { tail, indices, negated })
    }
}
