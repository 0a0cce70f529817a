//! The pieces of attention. Queries, keys and values are `[batch, heads, positions, size]`.

use surgec_ir::ElemType;

use super::Term;
use crate::operator::OpResult;
use crate::require;

/// How attention turns the products of queries and keys into scores.
#[derive(Clone, Copy, Default)]
pub struct Scores<'a> {
    /// The factor of the products; `1 / sqrt(size)` if left out.
    pub scale: Option<f32>,
    /// The bound that tanh puts on them; 0 for none.
    pub softcap: f32,
    /// What is added then.
    pub bias: Option<Term<'a>>,
    /// Which keys each query sees.
    pub visible: Option<Term<'a>>,
    /// Whether the others get the least finite score, not minus infinity. A query that sees none then weighs all alike.
    pub hides_finitely: bool,
    /// Whether a query may see no key at all, and then gets zeros.
    pub may_be_blind: bool,
}

impl<'a> Term<'a> {
    /// `[batch, positions, heads * size]` by head. A value of rank 4 is that already.
    pub fn split_heads(self, heads: i64) -> OpResult<Self> {
        if self.rank()? == 4 {
            return Ok(self);
        }
        let width = self.dim(2)?.as_int();
        require!(
            self.rank()? == 3 && heads > 0 && width.is_none_or(|width| width % heads == 0),
            "it has no {heads} heads"
        );
        Ok(self.reshape(&[0, 0, heads, width.map_or(-1, |width| width / heads)]).transpose(&[0, 2, 1, 3]))
    }

    /// The inverse of [`Term::split_heads`].
    pub fn merge_heads(self) -> OpResult<Self> {
        let width = (self.dim(1)? * self.dim(3)?).as_int().unwrap_or(-1);
        Ok(self.transpose(&[0, 2, 1, 3]).reshape(&[0, 0, width]))
    }

    /// Keys or values with each head repeated for the query heads that share it.
    fn shared_by(self, queries: Self) -> OpResult<Self> {
        if self.dim(1)? == queries.dim(1)? {
            return Ok(self);
        }
        let own = self.fixed(1)?;
        let heads = queries.fixed(1)?;
        let e = self.expansion;
        require!(own > 0 && heads % own == 0, "{heads} heads cannot share {own}");
        let repeated = self.unsqueeze(&[2]).binary("Expand", e.vector(&[1, 1, heads / own, 1, 1]));
        Ok(repeated.binary("Reshape", e.vector(&[0, heads]).concat(&[self.size(2), self.size(3)], 0)))
    }

    /// Attention of these queries. They are scaled before the product, which is the form that TensorRT fuses.
    pub fn attend(self, keys: Self, values: Self, how: Scores<'a>) -> OpResult<Self> {
        let scale = match how.scale {
            Some(scale) => scale.into(),
            None => (self.fixed(3)? as f64).sqrt().recip(),
        };
        let mut scores = self.scaled(scale).binary("MatMul", keys.shared_by(self)?.transpose(&[0, 1, 3, 2]));
        if how.softcap > 0.0 {
            scores = (scores / f64::from(how.softcap)).unary("Tanh") * f64::from(how.softcap);
        }
        scores = scores.plus(how.bias);
        let hidden = if how.hides_finitely { scores.least_finite() } else { f64::NEG_INFINITY };
        scores = how.visible.map_or(scores, |visible| scores.where_(visible, hidden));
        let result = scores.apply("Softmax", &[], &[("axis", (-1).into())]).binary("MatMul", values.shared_by(self)?);
        // A second reader of the scores, or a node between the Softmax and the product, would undo TensorRT's fusion.
        if !how.may_be_blind {
            return Ok(result);
        }
        let bias = how.bias.unwrap_or_else(|| scores.number(0.0));
        let mask = how.visible.map_or(bias, |visible| bias.where_(visible, f64::NEG_INFINITY));
        let best = if mask.rank()? == 0 { mask } else { mask.reduce("ReduceMax", &[-1], true) };
        Ok(result.where_(best.binary("Greater", f64::NEG_INFINITY), 0.0))
    }

    /// The most negative number of the value's type that FP32 has too.
    pub fn least_finite(self) -> f64 {
        match self.elem() {
            ElemType::F16 => half::f16::MIN.into(),
            ElemType::BF16 => half::bf16::MIN.into(),
            _ => f32::MIN.into(),
        }
    }

    /// Whether each of these keys is at most `back` before and `ahead` after each query. `first` is the place of the
    /// first query among the keys; it broadcasts to `[batch, 1, 1, 1]`.
    pub fn in_reach(self, queries: Self, first: Option<Self>, back: Option<i64>, ahead: Option<i64>) -> Option<Self> {
        back.or(ahead)?;
        let distance = self.size(2).count_up() - queries.size(2).count_up().unsqueeze(&[1]).plus(first);
        let before = back.map(|back| distance.binary("Greater", -1.0 - back as f64));
        let after = ahead.map(|ahead| distance.binary("Less", ahead as f64 + 1.0));
        before.into_iter().chain(after).reduce(|a, b| a.binary("And", b))
    }

    /// The rotary embedding of the first features of each head. `cos` and `sin` are `[batch, positions, pairs]`.
    pub fn rotated(self, cos: Self, sin: Self, interleaved: bool) -> OpResult<Self> {
        let pairs = cos.fixed(-1)?;
        let size = self.fixed(3)?;
        require!(pairs > 0 && pairs <= size / 2, "{pairs} pairs do not fit a head of {size}");
        let cos = cos.unsqueeze(&[1]);
        let sin = sin.unsqueeze(&[1]);
        let end = 2 * pairs;
        let [a, b] = [0, 1].map(|half| match interleaved {
            true => self.strided(3, half, end, 2),
            false => self.slice(3, half * pairs, (half + 1) * pairs),
        });
        let real = a * cos - b * sin;
        let imaginary = a * sin + b * cos;
        let turned = match interleaved {
            true => real.unsqueeze(&[4]).concat(&[imaginary.unsqueeze(&[4])], 4).reshape(&[0, 0, 0, end]),
            false => real.concat(&[imaginary], 3),
        };
        Ok(if end < size { turned.concat(&[self.slice(3, end, size)], 3) } else { turned })
    }
}
