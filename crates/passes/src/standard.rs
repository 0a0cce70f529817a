use crate::framework::Registry;

/// The operators, and the passes of this crate. The `surgec` crate adds the passes that read files.
pub fn core_registry() -> Registry {
    let mut registry = Registry::new(surgec_analysis::standard_operators().clone());
    crate::cleanup::register(&mut registry);
    crate::control_flow::register(&mut registry);
    crate::layout::register(&mut registry);
    crate::legalize::register(&mut registry);
    crate::shape_arithmetic::register(&mut registry);
    crate::profiling::register(&mut registry);
    crate::shapes::register(&mut registry);
    crate::fusion::register(&mut registry);
    crate::attention::register(&mut registry);
    crate::weights::register(&mut registry);
    crate::precision::register(&mut registry);
    crate::quantization::register(&mut registry);
    crate::partition::register(&mut registry);
    crate::saturate::register(&mut registry);
    crate::versions::register(&mut registry);
    crate::surgery::register(&mut registry);
    registry
}
