//! Working out what a call is a call of.

use serde_json::Value;

use crate::event::Via;
use crate::gate::HOST_SERVER;
use crate::gate::arguments::Sent;
use crate::registry::ToolId;
use crate::wire::ToolCall;
use crate::{limits, text};

pub(crate) enum Route {
    /// One of the host's own tools.
    Host,
    /// `run_script`, which the host runs. Each call in the script is checked.
    Script,
    /// A search, with its arguments.
    Search(Value),
    /// A read of a long result, with its arguments.
    Read(Value),
    /// Any other name, whether or not a tool has it. Faulty arguments are reported only once the tool is known to be permitted.
    Tool { name: String, arguments: Result<Sent, String> },
    /// A faulty call of one of the gate's own tools.
    Malformed(String),
}

/// The id under which the policy knows one of the host's own tools.
pub(crate) fn host_tool(name: &str) -> ToolId {
    ToolId::new(HOST_SERVER, text::head(name, limits::NAME_BYTES))
}

/// The names of the gate's own tools, as far as it has them.
#[derive(Clone, Copy)]
pub(crate) struct GateTools<'a> {
    pub search: Option<&'a str>,
    pub call: Option<&'a str>,
    /// Further tools that carry calls, as a session has.
    pub narrower_calls: &'a [&'a str],
    pub read: Option<&'a str>,
}

impl GateTools<'_> {
    fn carries_calls(self, name: &str) -> bool {
        self.call == Some(name) || self.narrower_calls.contains(&name)
    }

    pub fn via(self, call: &ToolCall) -> Via {
        match (&call.0.script, &call.0.address.caller) {
            (Some(_), _) => Via::Script,
            (None, Some(_)) => Via::ProviderCode,
            (None, None) if self.carries_calls(call.name()) => Via::Proxy,
            (None, None) => Via::Direct,
        }
    }

    pub fn route(self, call: &ToolCall, is_hosts: impl Fn(&str) -> bool) -> Route {
        let name = call.name();
        let target = |name: &str, arguments: Result<Sent, String>| {
            if self.search.is_some_and(|search| name == search || call.is_native_search()) {
                return arguments.map_or_else(Route::Malformed, |sent| Route::Search(sent.object.into()));
            }
            if self.read == Some(name) {
                return arguments.map_or_else(Route::Malformed, |sent| Route::Read(sent.object.into()));
            }
            Route::Tool { name: name.to_owned(), arguments }
        };
        // A script or the proxy must not reach the host's tools, or it would go round the host's own approvals.
        if (call.0.address.hosts_own || is_hosts(name)) && call.0.script.is_none() {
            return Route::Host;
        }
        if !self.carries_calls(name) {
            return target(name, Sent::read(call.arguments()));
        }
        match Sent::read(call.arguments()).and_then(|outer| outer.open_proxy(name)) {
            Ok((name, _)) if is_hosts(&name) => {
                Route::Malformed(format!("call `{}` directly, by its own name", text::inline(&name)))
            }
            Ok((name, arguments)) => target(&name, arguments),
            Err(fault) => Route::Malformed(fault),
        }
    }
}
