//! The trait that pairs a saved form with its live type.

use std::collections::{BTreeMap, BTreeSet};

use crate::event::{Outcome, Ruling};
use crate::event_queue::Recording;
use crate::gate::call_rules::Amount;
use crate::gate::{Reason, Risk};
use crate::registry::ToolId;
use crate::stub::Language;
use crate::wire::{Caching, Declaration, Delivery, Dialect, Digest, Joining, Traces};

/// The saved form of a live type.
pub(crate) trait Form {
    type Live;

    fn save(live: &Self::Live) -> Self;

    fn open(self) -> Self::Live;
}

/// Pairs a saved struct with a live one, field by field, or an enum, variant by variant. A field that is added to either
/// does not compile until it is listed here, as saved or as `derived` on opening.
macro_rules! convert {
    (enum $saved:path => $live:path { $($variant:ident $(($data:ident))?),* }) => {
        impl Form for $saved {
            type Live = $live;

            fn save(live: &Self::Live) -> Self {
                type Live = $live;
                match *live {
                    $(Live::$variant $(($data))? => Self::$variant $(($data))?),*
                }
            }

            fn open(self) -> Self::Live {
                match self {
                    $(Self::$variant $(($data))? => Self::Live::$variant $(($data))?),*
                }
            }
        }
    };
    ($saved:path => $live:path { $($field:ident),* } $(derived { $($derived:ident),* })?) => {
        impl Form for $saved {
            type Live = $live;

            fn save(live: &Self::Live) -> Self {
                Self { $($field: Form::save(&live.$field)),* }
            }

            fn open(self) -> Self::Live {
                Self::Live { $($field: self.$field.open(),)* $($($derived: Default::default()),*)? }
            }
        }
    };
}
pub(super) use convert;

/// Types whose own serde form is part of the format.
macro_rules! saved_as_they_are {
    ($($type:ty),*) => {$(
        impl Form for $type {
            type Live = Self;

            fn save(live: &Self) -> Self {
                Clone::clone(live)
            }

            fn open(self) -> Self {
                self
            }
        }
    )*};
}
saved_as_they_are!(bool, u32, u64, usize, f64, String, BTreeSet<String>);
saved_as_they_are!(Amount, Digest, ToolId, Declaration, Traces);
saved_as_they_are!(Caching, Delivery, Dialect, Joining, Language, Outcome, Reason, Recording, Risk, Ruling);

impl<F: Form> Form for Option<F> {
    type Live = Option<F::Live>;

    fn save(live: &Self::Live) -> Self {
        live.as_ref().map(F::save)
    }

    fn open(self) -> Self::Live {
        self.map(F::open)
    }
}

impl<F: Form> Form for Vec<F> {
    type Live = Vec<F::Live>;

    fn save(live: &Self::Live) -> Self {
        live.iter().map(F::save).collect()
    }

    fn open(self) -> Self::Live {
        self.into_iter().map(F::open).collect()
    }
}

impl<K: Clone + Ord, F: Form> Form for BTreeMap<K, F> {
    type Live = BTreeMap<K, F::Live>;

    fn save(live: &Self::Live) -> Self {
        live.iter().map(|(key, value)| (key.clone(), F::save(value))).collect()
    }

    fn open(self) -> Self::Live {
        self.into_iter().map(|(key, value)| (key, value.open())).collect()
    }
}

impl<A: Form, B: Form> Form for (A, B) {
    type Live = (A::Live, B::Live);

    fn save((a, b): &Self::Live) -> Self {
        (A::save(a), B::save(b))
    }

    fn open(self) -> Self::Live {
        (self.0.open(), self.1.open())
    }
}
