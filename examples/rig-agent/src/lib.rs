//! The gate as a rig hook. README.md explains the fields of [`GateHook`] and why it works as it does.

mod glue;

pub use glue::GateHook;
