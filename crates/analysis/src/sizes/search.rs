//! Meets demands one by one, each by the smallest move that keeps those before it.

use std::cell::Cell;
use std::cmp::Ordering;
use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_ir::{Dim, Symbol, limits};

use super::demand::{Condition, Demand, Priority};
use super::{SizeSolver, Sizes};

/// How many demands one search may evaluate while it tries moves.
const EVALUATIONS: usize = 1 << 20;
/// Running a shape rule counts as this many.
const RULE_EVALUATIONS: usize = 16;
/// How far around a promising size others are tried. It is the greatest divisor that can always be met.
const REACH: i64 = 512;
/// How many symbols of one demand may move together, and how many of them are looked at for that.
const TOGETHER: usize = 3;
const PARTNERS: usize = 6;
/// How many moves may follow from one demand, and how many choices are tried for each.
const CHAIN: usize = 256;
const CHOICES: usize = 6;
/// The cost of moving a symbol that others define, where that of any other is 1.
const DEFINED_WEIGHT: f64 = 1e-4;

/// New sizes for some symbols.
type SizeChange = Vec<(Symbol, i64)>;

pub(super) struct Search<'a> {
    solver: &'a SizeSolver<'a>,
    wished: &'a Sizes,
    sizes: Sizes,
    /// The symbols that are fixed, or have moved for the demand at hand.
    locked: FxHashSet<Symbol>,
    defined: FxHashSet<Symbol>,
    /// The demands that are met, by each of their symbols.
    kept: FxHashMap<Symbol, Vec<&'a Demand>>,
    evaluations_left: Cell<usize>,
}

impl<'a> Search<'a> {
    /// `wished` has every symbol, the fixed ones too.
    pub(super) fn new(solver: &'a SizeSolver<'a>, fixed: &Sizes, wished: &'a Sizes) -> Self {
        Self {
            solver,
            wished,
            sizes: wished.clone(),
            locked: fixed.keys().copied().collect(),
            defined: FxHashSet::default(),
            kept: FxHashMap::default(),
            evaluations_left: EVALUATIONS.into(),
        }
    }

    /// `demands` are in the order of their priority.
    pub(super) fn run(mut self, demands: &'a [Demand]) -> Option<Sizes> {
        for (&symbol, &wish) in self.wished {
            let range = self.range(symbol);
            if self.locked.contains(&symbol) && !range.contains(&wish) {
                return None;
            }
            self.sizes.insert(symbol, wish.clamp(*range.start(), *range.end()));
        }
        self.defined = demands.iter().filter_map(Demand::defined).collect();
        for demand in demands {
            if self.is_waived(demand) {
                continue;
            }
            if self.holds(demand) || self.meet(demand, &[], CHAIN) {
                for &symbol in &demand.symbols {
                    self.kept.entry(symbol).or_default().push(demand);
                }
            } else if demand.priority.is_needed() {
                return None;
            }
        }
        Some(self.sizes)
    }

    fn is_waived(&self, demand: &Demand) -> bool {
        let is_open = |symbol: &Symbol| !self.wished.contains_key(symbol);
        let is_empty = |symbol: &Symbol| self.wished.get(symbol) == Some(&0);
        match demand.condition {
            Condition::Runs(_) => false,
            _ if demand.symbols.iter().any(is_open) => true,
            _ => demand.priority == Priority::NotEmpty && demand.symbols.iter().any(is_empty),
        }
    }

    fn range(&self, symbol: Symbol) -> RangeInclusive<i64> {
        let widest = || Dim::from(symbol).ranges().next().map_or(0..=limits::DYNAMIC_DIM, |(_, range)| range);
        self.solver.ranges.get(&symbol).cloned().unwrap_or_else(widest)
    }

    fn side(&self, demand: &Demand) -> Ordering {
        let cost = if matches!(demand.condition, Condition::Runs(_)) { RULE_EVALUATIONS } else { 1 };
        self.evaluations_left.set(self.evaluations_left.get().saturating_sub(cost));
        demand.side(self.solver.view, &self.sizes)
    }

    fn holds(&self, demand: &Demand) -> bool {
        self.side(demand).is_eq()
    }

    fn is_spent(&self) -> bool {
        self.evaluations_left.get() == 0
    }

    fn kept_on(&self, symbol: Symbol) -> impl Iterator<Item = &'a Demand> {
        self.kept.get(&symbol).into_iter().flatten().copied()
    }

    /// Moves symbols so that `demand` holds, then others for what that breaks. `moved` are those of earlier steps of
    /// this chain. If it fails, the sizes are as before.
    fn meet(&mut self, demand: &Demand, moved: &[Symbol], chain: usize) -> bool {
        for choice in self.moves(demand).into_iter().take(CHOICES) {
            let before: SizeChange = choice.iter().map(|&(symbol, _)| (symbol, self.sizes[&symbol])).collect();
            // Locking them keeps `demand` itself from breaking further down the chain.
            let locked: Vec<Symbol> = demand.symbols.iter().copied().filter(|&own| self.locked.insert(own)).collect();
            self.sizes.extend(choice.iter().copied());
            let moved: Vec<Symbol> = moved.iter().copied().chain(choice.iter().map(|&(symbol, _)| symbol)).collect();
            let broken = moved.iter().flat_map(|&symbol| self.kept_on(symbol)).find(|kept| !self.holds(kept));
            let is_met = broken.is_none_or(|broken| chain > 0 && self.meet(broken, &moved, chain - 1));
            for symbol in &locked {
                self.locked.remove(symbol);
            }
            if is_met {
                return true;
            }
            self.sizes.extend(before);
        }
        false
    }

    /// The moves of as few symbols as possible that meet a demand, nearest first.
    fn moves(&mut self, demand: &Demand) -> Vec<SizeChange> {
        let is_free = |symbol: &Symbol| self.sizes.contains_key(symbol) && !self.locked.contains(symbol);
        let mut free: Vec<Symbol> = demand.symbols.iter().copied().filter(is_free).collect();
        // Among equal moves, the later input follows the earlier.
        free.sort_by_key(|symbol| std::cmp::Reverse(self.solver.symbols.iter().position(|own| own == symbol)));
        let mut moves = Vec::new();
        for &symbol in &free {
            moves.extend(self.sizes_that_meet(demand, symbol, REACH).into_iter().map(|size| vec![(symbol, size)]));
        }
        free.truncate(PARTNERS);
        // One symbol alone may have to go very far, as in `height*width = 1024`.
        let is_product = free.len() > 1 && !free.iter().any(|symbol| self.defined.contains(symbol));
        for count in 2..=TOGETHER.min(free.len()) {
            let is_far = |own: &SizeChange| self.distance(own) > 1.0;
            if moves.is_empty() || (count == 2 && is_product && moves.iter().all(is_far)) {
                self.joint_moves(demand, &free, count, &mut Vec::new(), &mut moves);
            }
        }
        moves.sort_by(|a, b| self.distance(a).total_cmp(&self.distance(b)));
        moves
    }

    /// Tries sizes for all but the last of each `count` of `free`, and solves for that one.
    fn joint_moves(
        &mut self,
        demand: &Demand,
        free: &[Symbol],
        count: usize,
        chosen: &mut SizeChange,
        moves: &mut Vec<SizeChange>,
    ) {
        for (index, &symbol) in free.iter().enumerate().take(free.len() + 1 - count) {
            if count == 1 {
                let sizes = self.sizes_that_meet(demand, symbol, 1);
                moves.extend(sizes.into_iter().map(|size| [&chosen[..], &[(symbol, size)]].concat()));
                continue;
            }
            let current = self.sizes[&symbol];
            let range = self.range(symbol);
            let small = 1..=if count == 2 && chosen.is_empty() { 64 } else { 4 };
            let near = (-4..=4).map(|step| current.saturating_add(step));
            let mut sizes: Vec<i64> = small.chain(near).chain((3..13).map(|power| 1 << power)).collect();
            sizes.sort_unstable();
            sizes.dedup();
            for size in sizes.into_iter().filter(|size| *size > 0 && range.contains(size)) {
                self.sizes.insert(symbol, size);
                chosen.push((symbol, size));
                self.joint_moves(demand, &free[index + 1..], count - 1, chosen, moves);
                chosen.pop();
            }
            self.sizes.insert(symbol, current);
        }
    }

    /// The nearest size above and below that meets the demand, and the kept ones that no later move could mend.
    fn sizes_that_meet(&mut self, demand: &Demand, symbol: Symbol, reach: i64) -> Vec<i64> {
        let current = self.sizes[&symbol];
        let range = self.range(symbol);
        let is_settled = |own: &Symbol| self.locked.contains(own) || demand.symbols.contains(own);
        let closed: Vec<&Demand> = self.kept_on(symbol).filter(|kept| kept.symbols.iter().all(is_settled)).collect();
        let mut found = Vec::new();
        for (step, end) in [(1, *range.end()), (-1, *range.start())] {
            let crossing = self.crossing(demand, symbol, current, end);
            let from = |start: i64| (0..=reach).map(move |distance| start.saturating_add(step * distance));
            let hints = demand.hints.iter().copied().filter(|hint| hint.cmp(&current) == step.cmp(&0));
            let mut sizes = from(current)
                .chain(crossing.into_iter().flat_map(from))
                .chain(hints)
                .filter(|size| range.contains(size));
            found.extend(sizes.find(|&size| {
                self.sizes.insert(symbol, size);
                !self.is_spent() && self.holds(demand) && closed.iter().all(|kept| self.holds(kept))
            }));
        }
        self.sizes.insert(symbol, current);
        found
    }

    /// A size on the way from `start` to `end` at which the demand first is met, or is missed on its other side.
    fn crossing(&mut self, demand: &Demand, symbol: Symbol, start: i64, end: i64) -> Option<i64> {
        if self.is_spent() {
            return None;
        }
        let mut side_at = |size: i64| {
            self.sizes.insert(symbol, size);
            self.side(demand)
        };
        let first = side_at(start);
        let toward = |power: u32| match end > start {
            true => start.saturating_add(1 << power).min(end),
            false => start.saturating_sub(1 << power).max(end),
        };
        let mut near = start;
        let mut steps = (0..31).map(toward);
        let mut far = loop {
            match steps.next().filter(|&next| next != near)? {
                next if side_at(next) == first => near = next,
                next => break next,
            }
        };
        while near.abs_diff(far) > 1 {
            let middle = near.midpoint(far);
            if side_at(middle) == first { near = middle } else { far = middle }
        }
        Some(far)
    }

    /// How much further from the wishes a move leads. Ratios count, and two small changes beat one large one.
    fn distance(&self, choice: &SizeChange) -> f64 {
        let each = choice.iter().map(|&(symbol, size)| {
            let scale = |size: i64| libm::log1p(size.unsigned_abs() as f64).copysign(size as f64);
            let from_wish = |size: i64| (scale(size) - scale(self.wished[&symbol])).powi(2);
            let weight = if self.defined.contains(&symbol) { DEFINED_WEIGHT } else { 1.0 };
            weight * (from_wish(size) - from_wish(self.sizes[&symbol]))
        });
        each.sum()
    }
}
