use crate::error::{Error, ErrorKind, Result};

/// What a provider charges for input, and how long a conversation is expected to last.
/// The gate weighs what to show by it.
///
/// Prices are multiples of the price of an input token without a cache.
///
/// ```
/// use tool_attention::gate::{CostModel, Settings};
///
/// let long_and_cheap = CostModel::new().cache_read(0.02).cache_write(1.0).requests(60);
/// let settings = Settings::new().cost_model(long_and_cheap);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct CostModel {
    cache_read: f64,
    cache_write: f64,
    pub(super) requests: usize,
    cold_cache: bool,
}

impl Default for CostModel {
    fn default() -> Self {
        Self { cache_read: 0.1, cache_write: 1.25, requests: 10, cold_cache: false }
    }
}

impl CostModel {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The price of a token that is read from the cache, as a multiple of the plain input price. The default is 0.1. Without a cache it is 1.
    pub fn cache_read(mut self, factor: f64) -> Self {
        self.cache_read = factor;
        self
    }

    /// As [`cache_read`](Self::cache_read), for a token that is not yet cached. The default is 1.25. Where writing costs no extra it is 1.
    pub fn cache_write(mut self, factor: f64) -> Self {
        self.cache_write = factor;
        self
    }

    /// The requests to expect in a conversation, counting one after each tool result. The default is 10.
    pub fn requests(mut self, requests: usize) -> Self {
        self.requests = requests;
        self
    }

    /// Whether each conversation pays to cache its opening, as when conversations are too rare to keep the cache warm.
    pub fn cold_cache(mut self, is_cold: bool) -> Self {
        self.cold_cache = is_cold;
        self
    }

    /// What a token of the index costs over a conversation.
    pub(super) fn of_index_token(&self) -> f64 {
        let first = if self.cold_cache { self.cache_write } else { self.cache_read };
        first + self.cache_read * self.requests.saturating_sub(1) as f64
    }

    /// What a token of an entry costs: it is written once, and on average read by half of the requests.
    pub(super) fn of_entry_token(&self) -> f64 {
        self.cache_write + self.cache_read * self.requests as f64 / 2.0
    }

    pub(super) fn validate(&self) -> Result<()> {
        let Self { cache_read, cache_write, requests, .. } = *self;
        let problem = if !(0.0..=f64::from(f32::MAX)).contains(&cache_read) {
            format!("the price of a cache read is {cache_read}, but must be finite and not negative")
        } else if !(f64::from(f32::MIN_POSITIVE)..=f64::from(f32::MAX)).contains(&cache_write) {
            format!("the price of a cache write is {cache_write}, but must be finite and above 0")
        } else if requests == 0 {
            "a conversation is expected to have 0 requests, but has at least 1".into()
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Configuration, problem))
    }
}
