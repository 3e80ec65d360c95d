use super::CostModel;
use crate::error::{Error, ErrorKind, Result};
use crate::render::index::Budget;

/// The default miss cost is this part of the permitted definitions, within [`MISS_COSTS`]. Gating
/// a small catalogue saves little, so there is less to spend on loading ahead.
const MISS_COST_PART: usize = 9;
const MISS_COSTS: (usize, usize) = (2_000, 7_000);
/// With signatures few calls are left to miss and definitions are shorter, so a miss is worth more of them.
const MISS_COST_WITH_SIGNATURES: f32 = 1.75;
/// An index without signatures may take this part of the permitted definitions, within [`INDEX_TOKENS`].
const INDEX_PART: usize = 4;
const INDEX_TOKENS: (usize, usize) = (1_000, 5_000);
/// Where signatures are not in the index, a request loads about this many tokens of them, and this share of
/// requests still miss. Both are rounded from replays.
const AHEAD_TOKENS: f64 = 250.0;
const AHEAD_MISSES: f64 = 0.025;
/// However cheap the cache, an index takes room in the context.
const SIGNATURE_INDEX_TOKENS: usize = 20_000;
const THRESHOLD: f32 = 0.2;
const TOP_K_BY_VALUE: usize = 16;
const TOP_K_BY_THRESHOLD: usize = 5;

/// How much a [`Gate`](crate::Gate) loads ahead, and how it lists the rest. Tokens are estimates.
///
/// By default a calibrated scorer loads by expected value, and any other by threshold.
///
/// ```
/// use tool_attention::gate::Settings;
///
/// let fewer_round_trips = Settings::new().miss_cost(10_000.0);
/// let plain_top_three = Settings::new().threshold(0.0).top_k(3);
/// let search_only = Settings::new().top_k(0);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Settings {
    miss_cost: Option<f32>,
    threshold: Option<f32>,
    top_k: Option<usize>,
    cost_model: CostModel,
    pub(super) token_budget: usize,
    pub(crate) index_budget: Option<usize>,
    pub(crate) whole_catalogue_budget: usize,
}

/// The tests that a tool must pass to be loaded ahead.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub miss_cost: Option<f32>,
    pub threshold: Option<f32>,
    pub top_k: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            miss_cost: None,
            threshold: None,
            top_k: None,
            cost_model: CostModel::new(),
            token_budget: 8_000,
            index_budget: None,
            whole_catalogue_budget: 4_000,
        }
    }
}

impl Settings {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The settings of "Tool Attention Is All You Need": threshold 0.28, top 10, and every summary resident.
    pub fn paper() -> Self {
        Self::new()
            .threshold(0.28)
            .top_k(10)
            .token_budget(usize::MAX)
            .index_budget(usize::MAX)
            .whole_catalogue_budget(0)
    }

    /// What avoiding one extra round trip is worth, in tokens of definitions. A tool is loaded when this,
    /// times the chance that it is needed, exceeds its tokens. Raise it for fewer searches and a larger bill.
    /// The default is a ninth of the permitted definitions, between 2,000 and 7,000, and 1.75 times that with signatures.
    pub fn miss_cost(mut self, tokens: f32) -> Self {
        self.miss_cost = Some(tokens);
        self
    }

    /// Sets the prices and the length of conversation to plan for. Where they make a loaded token dearer than
    /// the defaults do, fewer tools are loaded ahead. With signatures they also decide the size of the index.
    pub fn cost_model(mut self, model: CostModel) -> Self {
        self.cost_model = model;
        self
    }

    /// Loads only tools that score at least this. It replaces loading by expected value, unless a miss cost is set too.
    pub fn threshold(mut self, score: f32) -> Self {
        self.threshold = Some(score);
        self
    }

    /// Considers only the best `k` tools that the agent may use. Pins and companions do not count.
    pub fn top_k(mut self, k: usize) -> Self {
        self.top_k = Some(k);
        self
    }

    /// The most that one selection loads ahead, companions included. The default is 8,000.
    pub fn token_budget(mut self, tokens: usize) -> Self {
        self.token_budget = tokens;
        self
    }

    /// The most that the index of tools takes. By default it has every signature where that is cheaper than loading them
    /// ahead, up to 20,000. Otherwise it has summaries, names or only servers, whichever fits in a quarter of the permitted
    /// definitions, between 1,000 and 5,000.
    pub fn index_budget(mut self, tokens: usize) -> Self {
        self.index_budget = Some(tokens);
        self
    }

    /// A catalogue of at most 32 permitted tools within this budget is sent whole, with no search tool.
    /// The default is 4,000, and 0 always gates.
    pub fn whole_catalogue_budget(mut self, tokens: usize) -> Self {
        self.whole_catalogue_budget = tokens;
        self
    }

    pub(crate) fn loads_ahead(&self) -> bool {
        self.top_k != Some(0)
    }

    /// The room for an index of tools whose definitions have `catalogue_tokens`. Signatures may add as much to it as it
    /// would cost to load them ahead and to miss some.
    pub(crate) fn index_tokens(&self, catalogue_tokens: usize) -> Budget {
        let costs = &self.cost_model;
        let miss = self.miss_in_tokens(catalogue_tokens, true);
        let per_request = (AHEAD_TOKENS + AHEAD_MISSES * f64::from(miss)) * costs.of_entry_token();
        Budget {
            names: self
                .index_budget
                .unwrap_or((catalogue_tokens / INDEX_PART).clamp(INDEX_TOKENS.0, INDEX_TOKENS.1)),
            signatures_extra: (per_request * costs.requests as f64 / costs.of_index_token()) as usize,
            most: self.index_budget.unwrap_or(SIGNATURE_INDEX_TOKENS),
        }
    }

    /// `permitted` is the tokens of all definitions that the agent may use.
    pub(super) fn cut(&self, calibrated: bool, permitted: usize, signatures: bool) -> Cut {
        let by_value = calibrated && (self.miss_cost.is_some() || self.threshold.is_none());
        Cut {
            miss_cost: by_value.then(|| self.miss_in_tokens(permitted, signatures)),
            threshold: self.threshold.or((!by_value).then_some(THRESHOLD)),
            top_k: self.top_k.unwrap_or(if by_value { TOP_K_BY_VALUE } else { TOP_K_BY_THRESHOLD }),
        }
    }

    /// The miss cost counts tokens at the default prices, so it buys fewer of them where they are dearer.
    fn miss_in_tokens(&self, permitted: usize, signatures: bool) -> f32 {
        let part = (permitted / MISS_COST_PART).clamp(MISS_COSTS.0, MISS_COSTS.1) as f32;
        let by_default = if signatures { part * MISS_COST_WITH_SIGNATURES } else { part };
        let exchange = CostModel::new().of_entry_token() / self.cost_model.of_entry_token();
        self.miss_cost.unwrap_or(by_default) * exchange as f32
    }

    pub(in crate::gate) fn validate(&self, calibrated: bool) -> Result<()> {
        self.cost_model.validate()?;
        let problem = match (self.threshold, self.miss_cost) {
            (Some(threshold), _) if !(0.0..=1.0).contains(&threshold) => {
                format!("the threshold is {threshold}, but scores lie in 0..=1")
            }
            (_, Some(cost)) if !(0.0..=f32::MAX).contains(&cost) => {
                format!("the miss cost is {cost}, but must be finite and not negative")
            }
            (_, Some(_)) if !calibrated => {
                "a miss cost needs a calibration, and this scorer has none; give one or use a threshold"
                    .into()
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Configuration, problem))
    }
}
