//! Operator table, shape inference, interpreter and cost analyses of surgec.
//!
//! One [`Operator`] row holds all that is known of an operator. [`Facts`] runs the rows' shape rules over a module,
//! the [`Interpreter`] runs their evaluators, and [`NodeRef`] and [`ValueRef`] read a graph together with its facts.
//!
//! This crate is internal: any release may change it. Only what the `surgec` crate re-exports and documents is stable.

mod cost;
mod evaluate;
mod fact;
mod infer;
mod kv_cache;
mod memory;
mod operator;
mod ops;
mod recent;
mod sizes;
mod suggest;
mod target;
mod version;
mod view;

pub use cost::{Amount, Figure, FusionGroup, Meter, Traffic, Weight, Work, bytes_of};
pub use evaluate::{CompareOptions, Comparison, LayerError, Mismatch, UnreachedBody, compare};
pub use evaluate::{Difference, Disturbance, Metric, Sensitivity, rounding_tolerance};
pub use evaluate::{Feed, Interpreter, Lockstep, Observer, RunError, Session, describe_feed};
pub use evaluate::{Sample, SampleCount, SampleError, Samples};
pub use fact::{Container, Datum, Fact};
pub use infer::{Facts, SymbolNames, SymbolSource, is_anonymous_dim, parse_formula};
pub use kv_cache::{CacheEntry, cache_entries};
pub use memory::{Activation, Arena, Buffer, Liveness, leaner_order};
pub use operator::{Budget, Call, Cost, Eval, Infer, OpError, OpResult, Operator, Operators, Traits, normal_axis};
pub use operator::{Expand, Expanded, Expansion, IntoTerm, Scores, Step, Term};
pub use operator::{FloatForms, Magnitude, Numerics};
pub use operator::{MovedAttribute, moved_attributes};
pub use ops::{AxisSlice, Window, standard_operators};
pub use sizes::{SizeSolver, Sizes};
pub use suggest::did_you_mean;
pub use target::QuantizationRules;
pub use target::{ENDLESS_TRIPS, Gate};
pub use target::{OperatorNames, Port, Refusal, RefusalKind, SizeFlow, Target, TargetError};
pub use version::check_version;
pub use view::{NodeRef, ValueRef, View};
