use surgec::{NodeRef, Operand, Pass, Patch, Rule};

surgec::options! {
    pub struct ExpandPowers {
        /// The highest exponent to expand.
        up_to: u8 = 3,
    }
}

impl Pass for ExpandPowers {
    const NAME: &'static str = "expand-powers";
    const DESCRIPTION: &'static str = "Turns small whole powers into products";

    fn rules(&self) -> Vec<Rule<'_>> {
        let rule = Rule::new("power-to-product", "Pow(x, n) = x * ... * x", |node| self.expand(node));
        vec![rule.on(&["Pow"]).rounding()]
    }
}

impl ExpandPowers {
    fn expand(&self, node: NodeRef) -> Option<Patch> {
        let [x, exponent] = node.operands()?;
        let n = exponent.uniform().filter(|n| n.fract() == 0.0 && *n >= 2.0)?;
        node.require(n <= f64::from(self.up_to), "the exponent is above `up_to`")?;
        node.require(x.same_shape(node.output(0)?), "the exponent may broadcast the base")?;
        let mut patch = Patch::new(node);
        let product = (1..n as u8).fold(Operand::from(x), |product, _| patch.op("Mul", (product, x)));
        patch.finish(product)
    }
}
