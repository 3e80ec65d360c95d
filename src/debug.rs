//! `Debug` for types that are too large to print, or that hold text which must not reach a log.

/// Implements `Debug` with only the given fields, as in `debug_fields!(Gate, |gate| registry: gate.registry)`.
macro_rules! debug_fields {
    ($name:ident $(<$lifetime:lifetime>)?, |$own:ident| $($field:ident: $value:expr),+) => {
        impl std::fmt::Debug for $name $(<$lifetime>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let $own = self;
                f.debug_struct(stringify!($name))$(.field(stringify!($field), &$value))+.finish_non_exhaustive()
            }
        }
    };
}
