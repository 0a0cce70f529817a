//! surgec with one more pass and one more operator.

mod crop;
mod expand_powers;

/// The built-in passes and operators, and ours.
pub fn registry() -> surgec::Registry {
    let mut registry = surgec::standard_registry();
    registry.add_pass::<expand_powers::ExpandPowers>().add_operator(crop::operator());
    registry
}
