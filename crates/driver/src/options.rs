/// Declares the struct of a [`Pass`](crate::Pass). Each field is an option, with its default and a doc comment that
/// `surgec passes` shows.
///
/// ```
/// surgec::options! {
///     pub struct Shrink {
///         /// Weights below this become 0.
///         threshold: f32 = 1e-3,
///     }
/// }
/// assert_eq!(Shrink::default().threshold, 1e-3);
/// ```
///
/// An enum of choices derives the same traits through the crates that surgec re-exports:
///
/// ```
/// #[derive(surgec::serde::Deserialize, surgec::schemars::JsonSchema)]
/// #[serde(crate = "surgec::serde", rename_all = "lowercase")]
/// #[schemars(crate = "surgec::schemars")]
/// enum Layout { Nchw, Nhwc }
/// ```
#[macro_export]
macro_rules! options {
    ($(#[$outer:meta])* $visibility:vis struct $name:ident {
        $($(#[$inner:meta])* $field_visibility:vis $field:ident: $type:ty = $default:expr),* $(,)?
    }) => {
        #[derive($crate::serde::Deserialize, $crate::schemars::JsonSchema)]
        #[serde(crate = "::surgec::serde", default)]
        #[schemars(crate = "::surgec::schemars")]
        $(#[$outer])*
        $visibility struct $name {
            $($(#[$inner])* $field_visibility $field: $type,)*
        }

        impl ::std::default::Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }
    };
}
