use std::any::Any;

use rustc_hash::FxHashSet;
use serde::Serialize;
use serde_json::{Map, Value};
use surgec_ir::GraphId;

/// The name of a report's field, and how to encode a product as it.
type Field = (&'static str, fn(&dyn Any) -> serde_json::Result<Value>);

/// What the passes of a run leave behind besides the model.
#[derive(Default)]
pub struct Outcome {
    /// One that is part of the report has its field's name, and is encoded on demand.
    products: Vec<(Box<dyn Any>, Option<Field>)>,
    remarks: Vec<String>,
    pub(crate) rewrites: u64,
    pub(crate) last_rewrite: Option<String>,
    pub(crate) rules_by_graph: FxHashSet<(GraphId, &'static str)>,
}

impl Outcome {
    fn store<T: Any>(&mut self, product: T, field: Option<Field>) {
        let name = |field: Option<Field>| field.map(|(name, _)| name);
        self.products.retain(|(old, old_field)| !old.is::<T>() || name(*old_field) != name(field));
        self.products.push((Box::new(product), field));
    }

    /// Keeps a result for later passes and the driver. It replaces an earlier one of its type.
    pub fn publish<T: Any>(&mut self, product: T) {
        self.store(product, None);
    }

    /// Like [`Outcome::publish`], and makes the result a field of the report. It replaces an earlier one of its type in
    /// that field, and is merged with objects of other types there.
    pub fn report<T: Any + Serialize>(&mut self, field: &'static str, product: T) {
        self.store(product, Some((field, |product| serde_json::to_value(product.downcast_ref::<T>()))));
    }

    /// The latest result of this type.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.products.iter().rev().find_map(|(product, _)| product.downcast_ref())
    }

    /// Tells the user something, once, after the table of passes.
    pub fn remark(&mut self, text: impl Into<String>) {
        let text = text.into();
        if !self.remarks.contains(&text) {
            self.remarks.push(text);
        }
    }

    /// What the passes have to tell the user.
    pub fn remarks(&self) -> &[String] {
        &self.remarks
    }

    /// The fields that passes have added to the report.
    #[doc(hidden)]
    pub fn report_fields(&self) -> serde_json::Result<Map<String, Value>> {
        let mut fields = Map::new();
        for (product, (name, encode)) in self.products.iter().filter_map(|(product, field)| Some((product, (*field)?)))
        {
            match (fields.entry(name).or_insert(Value::Null), encode(product.as_ref())?) {
                (Value::Object(old), Value::Object(new)) => old.extend(new),
                (old, new) => *old = new,
            }
        }
        Ok(fields)
    }

    /// How many rewrites were made.
    #[doc(hidden)]
    pub fn rewrites(&self) -> u64 {
        self.rewrites
    }

    /// Each rule that the rewriter applied, with each graph in which it did, in no order.
    #[doc(hidden)]
    pub fn rules_by_graph(&self) -> impl Iterator<Item = (GraphId, &'static str)> {
        self.rules_by_graph.iter().copied()
    }

    /// The rule and node of the rewrite that reached [`Settings::rewrite_limit`](crate::Settings::rewrite_limit).
    #[doc(hidden)]
    pub fn last_rewrite(&self) -> Option<&str> {
        self.last_rewrite.as_deref()
    }
}
