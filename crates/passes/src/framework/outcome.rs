use std::any::Any;

use rustc_hash::FxHashSet;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};
use surgec_ir::GraphId;

use super::examples::{Collector, Examples};

/// The name of a report's field, and how to see a product as its content.
type Field = (&'static str, fn(&dyn Any) -> Content<'_>);
type Content<'a> = Box<dyn erased_serde::Serialize + 'a>;

/// The fields of two objects as one object.
#[derive(Serialize)]
struct Merged<'a> {
    #[serde(flatten)]
    earlier: Content<'a>,
    #[serde(flatten)]
    later: Content<'a>,
}

fn is_object(content: &Content) -> bool {
    let mut first_byte = [0];
    // The encoding ends with an error once that byte is written.
    let _full = serde_json::to_writer(&mut first_byte[..], content);
    first_byte == *b"{"
}

struct Fields<'a>(Vec<(&'static str, Content<'a>)>);

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, content)| (name, content)))
    }
}

/// What the passes of a run leave behind besides the model.
#[derive(Default)]
pub struct Outcome {
    /// One that is part of the report has its field's name, and is encoded on demand.
    products: Vec<(Box<dyn Any>, Option<Field>)>,
    remarks: Vec<String>,
    pub(crate) rewrites: u64,
    pub(crate) last_rewrite: Option<String>,
    pub(crate) rules_by_graph: FxHashSet<(GraphId, &'static str)>,
    /// Only a run for an HTML report has one.
    pub(crate) collector: Option<Collector>,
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
        self.store(product, Some((field, |product| Box::new(product.downcast_ref::<T>()))));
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
        serde_json::from_value(serde_json::to_value(self.fields())?)
    }

    /// Like [`Outcome::report_fields`], but encoded only while they are written.
    #[doc(hidden)]
    pub fn fields(&self) -> impl Serialize + '_ {
        let mut fields: Vec<(&'static str, Content)> = Vec::new();
        for (product, field) in &self.products {
            let Some((name, content_of)) = *field else { continue };
            let later = content_of(product.as_ref());
            let Some(position) = fields.iter().position(|(own, _)| *own == name) else {
                fields.push((name, later));
                continue;
            };
            let (_, earlier) = fields.remove(position);
            let can_merge = is_object(&earlier) && is_object(&later);
            let content: Content = if can_merge { Box::new(Merged { earlier, later }) } else { later };
            fields.insert(position, (name, content));
        }
        Fields(fields)
    }

    /// The first rewrite of each rule, if the manager was [asked](crate::Manager::keeping_examples) for them.
    #[doc(hidden)]
    pub fn examples(&self) -> Option<&Examples> {
        self.collector.as_ref().map(|collector| &collector.examples)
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
