//! One whole result in memory, with its short form.

use std::sync::Arc;

use super::short::short_form;
use super::{Handle, cut};
use crate::event::{EventKind, ShortenedEvent};
use crate::registry::ToolId;
use crate::saved::v3::ResultSizes;
use crate::text;

/// A result that the model was given in short. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Kept {
    pub handle: Handle,
    pub tool: ToolId,
    pub whole: Arc<str>,
    pub short: Arc<str>,
    pub held_back_tokens: usize,
    pub page_tokens: usize,
}

impl Kept {
    pub fn new(handle: Handle, tool: ToolId, whole: &str, settings: &ResultSizes) -> Self {
        let short = short_form(whole, handle, settings.show as usize);
        let held_back_tokens = text::tokens(whole).saturating_sub(text::tokens(&short));
        let page_tokens = settings.over as usize;
        Self { handle, tool, whole: whole.into(), short: short.into(), held_back_tokens, page_tokens }
    }

    /// The JSON that a script receives: the result itself if it is an array or an object, and otherwise a string.
    pub fn value(&self) -> String {
        cut::as_json(&self.whole).map_or_else(|| cut::quoted(&self.whole), str::to_owned)
    }

    pub fn event(&self, call_id: &str) -> EventKind {
        EventKind::Shortened(ShortenedEvent {
            call_id: call_id.into(),
            tool: self.tool.clone(),
            shown_tokens: text::tokens(&self.short),
            held_back_tokens: self.held_back_tokens,
        })
    }
}

// Without the texts, which can be many megabytes.
debug_fields!(Kept, |kept| handle: kept.handle, tool: kept.tool);
