//! Rules on single calls.

mod language;
