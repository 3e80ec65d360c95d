//! A tool's result cut down to a size.

use super::Reply;
use crate::text;

impl Reply {
    /// An estimate of the tokens in the text.
    pub fn tokens(&self) -> usize {
        text::tokens(&self.text)
    }

    /// Cuts the middle out of a text that has more than `max_bytes`, and says in its place how much is missing.
    ///
    /// What is cut is lost to the model, so use this only where [long results](crate::LongResults) cannot be
    /// shortened, as when the provider stores the history.
    ///
    /// `locate` is called only if something is cut. It gets the whole text, which it may store, and returns a sentence that tells
    /// the model where the rest is, or nothing. The notice counts towards `max_bytes`, and is never cut itself.
    /// The gate's own replies stay whole, since the loader counts their definitions as shown.
    ///
    /// ```
    /// # use tool_attention::ToolCall;
    /// # let call = ToolCall::new("c1", "read_log", serde_json::json!({}));
    /// let reply = call.reply("line\n".repeat(40_000)).capped(2_000, |_whole| "It is all in log-1.txt.".into());
    /// assert!(reply.text().len() <= 2_000 && reply.text().contains("log-1.txt"));
    /// ```
    #[must_use]
    pub fn capped(mut self, max_bytes: usize, locate: impl FnOnce(&str) -> String) -> Self {
        let whole = self.text.len();
        if whole <= max_bytes || self.refusal.is_some() || !self.loaded.is_empty() {
            return self;
        }
        let location = locate(&self.text);
        let notice = |cut: usize| {
            format!("\n[{}]\n", format!("{cut} of {whole} bytes were cut here. {location}").trim_end())
        };
        let room = max_bytes.saturating_sub(notice(whole).len());
        let start = text::head(&self.text, room.div_ceil(2));
        let end = (whole - room / 2..=whole).find_map(|from| self.text.get(from..)).unwrap_or_default();
        self.text = format!("{start}{}{end}", notice(whole - start.len() - end.len()));
        self
    }
}
