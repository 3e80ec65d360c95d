//! Which results are long, and how much of one is shown.

use std::collections::BTreeSet;

use crate::saved::v3::ResultSizes;
use crate::text;

/// Below this, the notice would leave no room for the result.
const LEAST_SHOWN_TOKENS: u32 = 200;

/// When a tool's result is shortened, for [`LoaderBuilder::long_results`](crate::loader::LoaderBuilder::long_results)
/// and [`Session::long_results`](crate::Session::long_results). Tokens are estimates.
///
/// ```
/// use tool_attention::{Dialect, LazyLoader, LongResults};
///
/// let sizes = LongResults::new().over(20_000).show(4_000).host_tools(["bash"]);
/// let loader = LazyLoader::builder(Dialect::Anthropic).long_results(sizes).build()?;
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct LongResults(pub(crate) ResultSizes);

impl Default for LongResults {
    fn default() -> Self {
        Self(ResultSizes { over: 8_000, show: 2_000, host_tools: BTreeSet::new() })
    }
}

impl LongResults {
    /// The defaults: about 2,000 tokens of a result that has over 8,000.
    pub fn new() -> Self {
        Self::default()
    }

    /// Shortens a result that has more than this many tokens. It is also the most that one read returns.
    pub fn over(mut self, tokens: u32) -> Self {
        self.0.over = tokens;
        self
    }

    /// Sets the size of the short form, which must be at least 200 and less than [`over`](Self::over).
    pub fn show(mut self, tokens: u32) -> Self {
        self.0.show = tokens;
        self
    }

    /// Also shortens the results of these tools of the host's own.
    pub fn host_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.host_tools = names.into_iter().map(Into::into).collect();
        self
    }
}

impl ResultSizes {
    pub(crate) fn is_long(&self, result: &str) -> bool {
        // A token has more than one byte and fewer than six, which spares most of the counting.
        let over = self.over as usize;
        result.len() > over && text::tokens(text::head(result, over.saturating_mul(6))) > over
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        let Self { over, show, .. } = self;
        if (LEAST_SHOWN_TOKENS..*over).contains(show) {
            return Ok(());
        }
        Err(format!(
            "long results are to show {show} tokens of over {over}, but must show at least {LEAST_SHOWN_TOKENS} and less than that"
        ))
    }
}
