//! What a provider charges for tokens.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::error::{Error, ErrorKind, Result};
use crate::wire::TokenUsage;
use crate::{json, limits, text};

const FORMAT: u32 = 1;
const WHAT: &str = "the price list";
const MILLION: f64 = 1e6;

/// The prices of a million tokens of one model, in a currency of your choice.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct ModelPrices {
    model: Option<String>,
    input: f64,
    cache_read: f64,
    cache_write: Option<f64>,
    cache_write_long: Option<f64>,
    output: f64,
}

impl ModelPrices {
    /// Prices for every model that has none of its own. `input` is for uncached input, and also for writing to the
    /// cache unless [`cache_write`](Self::cache_write) is set.
    pub fn new(input: f64, cache_read: f64, output: f64) -> Self {
        Self { model: None, input, cache_read, cache_write: None, cache_write_long: None, output }
    }

    /// Applies these prices only to events whose label `model` has this value.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.model = Some(model.into());
        self
    }

    /// Sets the price of writing to the cache.
    pub fn cache_write(mut self, price: f64) -> Self {
        self.cache_write = Some(price);
        self
    }

    /// Sets the price of writing to the cache with the longer lifetime. The default is that of any other write.
    pub fn cache_write_long(mut self, price: f64) -> Self {
        self.cache_write_long = Some(price);
        self
    }

    pub(super) fn cost(&self, tokens: &TokenUsage) -> f64 {
        let write = self.cache_write.unwrap_or(self.input);
        let long = tokens.cache_write_long.min(tokens.cache_write);
        let parts = [
            (tokens.uncached, self.input),
            (tokens.cache_read, self.cache_read),
            (tokens.cache_write - long, write),
            (long, self.cache_write_long.unwrap_or(write)),
            (tokens.output, self.output),
        ];
        parts.iter().map(|&(tokens, price)| tokens as f64 * price).sum::<f64>() / MILLION
    }
}

/// Prices by model. The default list is empty, and gives a [`Bill`](super::Bill) of tokens without costs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PriceList {
    /// `None` has the entry that covers all other models.
    pub(super) by_model: BTreeMap<Option<String>, ModelPrices>,
}

impl PriceList {
    /// A list of these prices.
    ///
    /// # Errors
    /// If a price is negative or not finite, or a model is listed twice.
    pub fn new(prices: impl IntoIterator<Item = ModelPrices>) -> Result<Self> {
        let mut list = BTreeMap::new();
        for entry in prices {
            let name = entry.model.as_ref().map(|model| format!("`{}`", text::excerpt(model, 100)));
            let name = name.as_deref().unwrap_or("the entry without a model");
            let fault =
                |problem| Error::new(ErrorKind::Configuration, format!("in {WHAT}, {name} {problem}"));
            let stated = [entry.input, entry.cache_read, entry.output].into_iter();
            let mut stated = stated.chain(entry.cache_write).chain(entry.cache_write_long);
            if let Some(price) = stated.find(|price| !price.is_finite() || *price < 0.0) {
                return Err(fault(format!("has the price {price}; give a number from 0 up")));
            } else if list.insert(entry.model.clone(), entry).is_some() {
                return Err(fault("stands twice".into()));
            }
        }
        Ok(Self { by_model: list })
    }

    /// Reads `{"prices": [{"model", "input", "cache_read", "cache_write", "cache_write_long", "output"}]}`.
    /// The model and the two prices of writes may be left out.
    ///
    /// # Errors
    /// As [`new`](Self::new), and on invalid JSON, a missing or unknown key, or a newer format.
    pub fn from_json(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: Option<u32>,
        }
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct File {
            #[serde(default, rename = "version")]
            _version: IgnoredAny,
            prices: Vec<ModelPrices>,
        }
        limits::ensure(WHAT, json.len(), limits::SAVED_BYTES, "bytes")?;
        let invalid = |cause: serde_json::Error| {
            Error::new(ErrorKind::Format, format!("{WHAT} is invalid: {cause}")).with_source(cause)
        };
        // serde would read an array as the fields in order.
        json::parse::<BTreeMap<String, IgnoredAny>>(json).map_err(invalid)?;
        let Versioned { version } = json::parse(json).map_err(invalid)?;
        json::ensure_version(WHAT, version.unwrap_or(FORMAT), FORMAT)?;
        Self::new(json::parse::<File>(json).map_err(invalid)?.prices)
    }

    pub(super) fn of(&self, model: &Option<String>) -> Option<&ModelPrices> {
        self.by_model.get(model).or_else(|| self.by_model.get(&None))
    }
}
