//! Tables with a place for each tool, term or server.

/// Changes the value at `position`. A position outside `values` is a bug in this crate: it stops
/// a debug build, and so every test, while a release build carries on without the change.
pub(crate) fn update<T>(values: &mut [T], position: usize, change: impl FnOnce(&mut T)) {
    debug_assert!(position < values.len(), "position {position} is outside a table of {}", values.len());
    if let Some(value) = values.get_mut(position) {
        change(value);
    }
}
