//! The tools of the play, their policy, and a model of that policy that shares no code with the gate.

use serde_json::json;
use tool_attention::Gate;
use tool_attention::gate::{Policy, Settings};

use crate::host::{registry, tool_with};

/// The host's own tool.
pub const HOST_TOOL: &str = "ask_user";
/// A name that no tool has.
pub const UNKNOWN_TOOL: &str = "teleport";
/// The tools that preconditions govern or read.
pub const TOOLS: [&str; 10] =
    ["verify", "login", "fetch", "refund", "credit", "post", "redeem", "ship", "close", "export"];
/// The tools that call rules govern or read.
pub const RULED_TOOLS: [&str; 4] = ["browse", "mail", "pay", "deploy"];

/// A tool and its argument.
pub type Use = (&'static str, u8);

/// A gate that sends the whole catalogue, and one that loads a tool only when it is called.
pub fn gates() -> [Gate; 2] {
    let succeeded = |tool: &str| json!({"succeeded": format!("s/{tool}")});
    let policy = json!({
        "rules": [
            {"tools": ["s/verify", "s/fetch", "s/browse"], "risk": "read_only"},
            {"tools": ["s/refund"], "precondition": succeeded("verify")},
            {"tools": ["s/post"], "precondition": {"not": succeeded("fetch")}},
            {"tools": ["s/redeem"], "precondition": {"not": succeeded("redeem")}},
            {"tools": ["s/ship"], "precondition": {"any": [succeeded("refund"), {"succeeded": "host/ask_user"}]}},
            {"tools": ["s/export"], "precondition": {"all": [succeeded("login"), {"not": succeeded("fetch")}]}},
            {"tools": ["s/close"], "risk": "irreversible",
             "precondition": {"not": {"any": [{"not": succeeded("verify")}, succeeded("close")]}}},
        ],
        "call_rules": [
            {"name": "verified", "tools": ["s/credit"], "then": "refuse", "unless": {"succeeded": "s/verify", "same": ["n"]}},
            {"name": "quota", "tools": ["s/mail"], "then": "refuse", "unless": {"calls_at_most": 3}},
            {"name": "tainted", "tools": ["s/mail"], "then": "confirm", "when": {"called": "s/browse"}},
            {"name": "budget", "tools": ["s/pay"], "then": "refuse", "unless": {"total": "n", "below": 5}},
            {"name": "each-target", "tools": ["s/deploy"], "then": "confirm", "remember": ["n"]},
        ],
    });
    let tools =
        TOOLS.iter().chain(&RULED_TOOLS).map(|name| tool_with(name, "", json!({"n": {"type": "integer"}})));
    let policy = Policy::from_json(&policy.to_string()).unwrap();
    let whole = Gate::builder(registry(&[("s", tools.collect())])).policy(policy).build().unwrap();
    let lazy = whole.with_settings(Settings::new().whole_catalogue_budget(0).top_k(0)).unwrap();
    [whole, lazy]
}

/// From the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Decision {
    Run,
    Confirm,
    Refuse,
}

/// The facts that restrict.
#[derive(Default)]
pub struct Restrictions {
    pub called: Vec<Use>,
    /// The tools of the calls that are not known to have failed.
    pub may_have_succeeded: Vec<&'static str>,
}

/// The facts that permit.
pub struct Permissions<'a> {
    pub succeeded: Vec<Use>,
    /// The arguments of `deploy` that a person has approved.
    pub targets: &'a [u8],
}

pub fn decide((tool, n): Use, permissions: &Permissions<'_>, restrictions: &Restrictions) -> Decision {
    let succeeded = |wanted| permissions.succeeded.iter().any(|(tool, _)| *tool == wanted);
    let never = |tool| !restrictions.may_have_succeeded.contains(&tool);
    let calls_of = |wanted| restrictions.called.iter().filter(move |(tool, _)| *tool == wanted);
    let is_allowed = match tool {
        "refund" => succeeded("verify"),
        "credit" => permissions.succeeded.contains(&("verify", n)),
        "post" => never("fetch"),
        "redeem" => never("redeem"),
        "ship" => succeeded("refund") || succeeded(HOST_TOOL),
        "export" => succeeded("login") && never("fetch"),
        "close" => succeeded("verify") && never("close"),
        "mail" => calls_of("mail").count() < 3,
        "pay" => calls_of("pay").map(|(_, n)| u32::from(*n)).sum::<u32>() + u32::from(n) < 5,
        _ => tool != UNKNOWN_TOOL,
    };
    match tool {
        _ if !is_allowed => Decision::Refuse,
        "close" => Decision::Confirm,
        "mail" if calls_of("browse").count() > 0 => Decision::Confirm,
        "deploy" if !permissions.targets.contains(&n) => Decision::Confirm,
        _ => Decision::Run,
    }
}
