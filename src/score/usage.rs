use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::registry::ToolId;
use crate::text::bounded::bound;
use crate::text::words::{self, Kind};
use crate::{json, limits, text};

const VERSION: u32 = 1;
const WHAT: &str = "the saved usage";
const DEFAULT_CAPACITY: usize = 2000;
const REQUEST_BYTES: usize = 600;
const TOOLS_PER_REQUEST: usize = 16;
/// The longest id that a registry can hold.
const ID_BYTES: usize = 2 * limits::NAME_BYTES + 1;

/// Which tools were called for which requests. [`Gate::with_usage`](crate::Gate::with_usage) favours
/// the tools that served similar requests.
///
/// **It keeps what users wrote**: up to 600 bytes of each request, as plain text, in memory and in
/// [`to_json`](Self::to_json). Redact a request before you pass it, and keep one `Usage` for each
/// group of users who may influence each other's ranking. The text is never shown to a model.
///
/// ```
/// use serde_json::json;
/// use tool_attention::score::Usage;
/// use tool_attention::{Agent, Gate, ToolRegistry};
///
/// let tools = json!([{"name": "restart_service"}, {"name": "read_logs"}]);
/// let gate = Gate::new(ToolRegistry::builder().server("ops", &tools)?.build()?);
/// assert!(gate.rank(&Agent::new(), "bounce the cache", 1).is_empty());
///
/// let mut usage = Usage::new();
/// usage.learn("bounce the api", "ops/restart_service");
/// let gate = gate.with_usage(&Usage::from_json(&usage.to_json())?);
/// assert_eq!(gate.rank(&Agent::new(), "bounce the cache", 1)[0].0.id().name(), "restart_service");
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone)]
pub struct Usage {
    capacity: usize,
    /// By the order in which they were last learned.
    pub(super) entries: BTreeMap<u64, ServedRequest>,
    by_request: BTreeMap<Arc<str>, u64>,
}

/// A request and the tools that served it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ServedRequest {
    pub request: Arc<str>,
    /// Oldest first.
    pub tools: Vec<ToolId>,
}

#[derive(Serialize, Deserialize)]
struct SavedUsage<E> {
    version: u32,
    capacity: usize,
    requests: Vec<E>,
}

impl Usage {
    /// Keeps the latest 2,000 requests.
    pub fn new() -> Self {
        Self::with_capacity(DEFAULT_CAPACITY)
    }

    /// Keeps the latest `requests` requests, each with its latest 16 tools.
    pub fn with_capacity(requests: usize) -> Self {
        Self { capacity: requests, entries: BTreeMap::new(), by_request: BTreeMap::new() }
    }

    /// Notes that the tool with the id `tool` served `request`. Call it once for each tool.
    ///
    /// A request that says nothing by itself, such as "yes please", is not kept. A tool that the
    /// gate's registry lacks is ignored until it is there.
    pub fn learn(&mut self, request: &str, tool: impl AsRef<str>) {
        let request = &kept(request);
        if tool.as_ref().len() <= ID_BYTES && words::any(request, |_, kind| kind != Kind::Filler) {
            self.insert(request, tool.as_ref().into());
        }
    }

    /// Drops a request, given as it was to [`learn`](Self::learn). Returns whether it was kept.
    pub fn forget(&mut self, request: &str) -> bool {
        self.remove(&kept(request)).is_some()
    }

    /// The number of requests kept.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether no request is kept.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The saved form.
    pub fn to_json(&self) -> String {
        let saved = SavedUsage {
            version: VERSION,
            capacity: self.capacity,
            requests: self.entries.values().collect(),
        };
        serde_json::to_string(&saved).expect("usage is plain data")
    }

    /// Reads what [`to_json`](Self::to_json) wrote.
    ///
    /// # Errors
    /// If it is damaged, too large, or comes from a newer release.
    pub fn from_json(json: &str) -> Result<Self> {
        limits::ensure(WHAT, json.len(), limits::CATALOGUE_BYTES, "bytes")?;
        let saved: SavedUsage<ServedRequest> = json::parse_versioned(WHAT, json, VERSION)?;
        if saved.requests.len() > saved.capacity {
            let (requests, capacity) = (saved.requests.len(), saved.capacity);
            let cause = format!("it has {requests} requests and a capacity of {capacity}");
            return Err(json::damaged(WHAT, cause));
        }
        let mut usage = Self::with_capacity(saved.capacity);
        for (number, ServedRequest { request, tools }) in (1..).zip(saved.requests) {
            if request.len() > REQUEST_BYTES || tools.len() > TOOLS_PER_REQUEST {
                let limit = format!("{REQUEST_BYTES} bytes or {TOOLS_PER_REQUEST} tools");
                return Err(json::damaged(WHAT, format!("request #{number} has more than {limit}")));
            }
            tools.into_iter().for_each(|tool| usage.insert(&request, tool));
        }
        Ok(usage)
    }

    fn insert(&mut self, request: &str, tool: ToolId) {
        let order = self.entries.last_key_value().map_or(0, |(order, _)| order + 1);
        let mut entry = self
            .remove(request)
            .unwrap_or_else(|| ServedRequest { request: request.into(), tools: Vec::new() });
        entry.tools.retain(|other| *other != tool);
        entry.tools.push(tool);
        entry.tools.drain(..entry.tools.len().saturating_sub(TOOLS_PER_REQUEST));
        self.by_request.insert(entry.request.clone(), order);
        self.entries.insert(order, entry);
        if self.entries.len() > self.capacity
            && let Some((_, oldest)) = self.entries.pop_first()
        {
            self.by_request.remove(&oldest.request);
        }
    }

    fn remove(&mut self, request: &str) -> Option<ServedRequest> {
        self.entries.remove(&self.by_request.remove(request)?)
    }
}

impl Default for Usage {
    fn default() -> Self {
        Self::new()
    }
}

// Leaves out the requests, so that they do not reach a log.
debug_fields!(Usage, |usage| len: usage.len(), capacity: usage.capacity);

fn kept(request: &str) -> String {
    text::head(&bound(request), REQUEST_BYTES).to_owned()
}
