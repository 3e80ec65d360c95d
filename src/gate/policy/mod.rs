//! The policy as the operator writes it. [`CompiledPolicy`] is the same policy, matched against a registry.

mod compiled;
mod diagnostics;
mod precondition;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::{self, MapAccess};
use serde::{Deserialize, Deserializer, Serialize};

pub(crate) use self::compiled::{CompiledPolicy, HOST_SERVER, host_name};
pub(super) use self::compiled::{Grant, Terms};
pub use self::precondition::Precondition;
use super::call_rules::{self, CallRule};
use super::pattern;
use crate::error::{Error, ErrorKind, Result};
use crate::registry::Tool;
use crate::{json, limits};

const FORMAT: u32 = 1;

/// Who may use which tools, when, and at what risk. Tools are named by id, and `*` stands for any text.
///
/// The default policy permits everything. Once it has a role, an agent gets only what its role is granted.
///
/// ```
/// use tool_attention::gate::{Policy, Risk, Role, Rule};
///
/// let from_file = Policy::from_json(r#"{
///     "roles": {"support": {"allow": ["billing/*"]}},
///     "rules": [{"tools": ["billing/refund"], "scopes": ["refunds"], "risk": "irreversible"}]
/// }"#)?;
/// let in_code = Policy::new()
///     .role("support", Role::new().allow("billing/*"))
///     .rule(Rule::new("billing/refund").scope("refunds").risk(Risk::Irreversible));
/// assert_eq!(from_file, in_code);
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(
    description = "Who may use which tools. Tools are named `server/tool`, and `*` stands for any text."
)]
#[must_use]
pub struct Policy {
    /// Where an editor finds this file's schema.
    #[serde(rename = "$schema", skip_serializing_if = "Option::is_none")]
    schema: Option<String>,
    /// The format's version.
    #[serde(deserialize_with = "known_version")]
    version: u32,
    /// What each role is granted. With this key present, an agent needs one of these roles.
    #[serde(deserialize_with = "without_repeats", skip_serializing_if = "Option::is_none")]
    pub(crate) roles: Option<BTreeMap<String, Role>>,
    /// What tools require and carry. All rules that match a tool apply to it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) rules: Vec<Rule>,
    /// Which calls are refused, need confirmation or are spared it. The strictest rule that applies decides.
    #[serde(deserialize_with = "call_rules::deserialize_list", skip_serializing_if = "Vec::is_empty")]
    pub(crate) call_rules: Vec<CallRule>,
    /// The host's own tools, by name, whose cleared calls are handed out to run like a server's.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) host_tools: BTreeSet<String>,
    /// Servers whose MCP annotations may lower a tool's risk.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) trusted_servers: BTreeSet<String>,
    /// Whether a call of unknown risk needs confirmation.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) confirm_unknown_risk: bool,
    /// The approved definition of each tool, by id. A tool with another hash is held back.
    #[serde(deserialize_with = "without_repeats", skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) hashes: BTreeMap<String, String>,
}

/// What an agent in some role is granted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Role {
    /// The tools that the role may use, if it also has their scopes.
    pub(crate) allow: Vec<String>,
    /// Exceptions to `allow`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) deny: Vec<String>,
    /// Scopes that every agent in the role has.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) scopes: BTreeSet<String>,
}

/// What some tools require and carry. Where several rules match a tool, all apply, and the last risk stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Rule {
    /// The tools that the rule is about.
    pub(crate) tools: Vec<String>,
    /// Scopes that the agent needs, all of them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) scopes: BTreeSet<String>,
    /// What must hold before the tools are loaded or run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) precondition: Option<Precondition>,
    /// Tools that load with these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) companions: Vec<String>,
    /// Whether the tools are always loaded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) pin: bool,
    /// What a call can do, whatever the server's annotations say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) risk: Option<Risk>,
    /// Whether a tool without an entry in `hashes` is held back too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) require_hash: bool,
    /// Whether the model must read the full definition before it calls, and may not call from a signature.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) read_first: bool,
    /// Whether the tools' results are never shortened, however long.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) whole_results: bool,
}

/// What a call of a tool can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Risk {
    /// It changes nothing. Only such calls are safe to run in parallel.
    ReadOnly,
    /// What it changes can be changed back.
    Reversible,
    /// It cannot be undone, so each call needs confirmation.
    Irreversible,
    /// Nobody who is trusted has said.
    Unknown,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            schema: None,
            version: FORMAT,
            roles: None,
            rules: Vec::new(),
            call_rules: Vec::new(),
            host_tools: BTreeSet::new(),
            trusted_servers: BTreeSet::new(),
            confirm_unknown_risk: false,
            hashes: BTreeMap::new(),
        }
    }
}

impl Policy {
    /// A policy that permits everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads the text of a policy file. Other formats load through serde.
    ///
    /// # Errors
    /// On invalid JSON, an unknown or repeated key, or a newer format, with its line. Also past a [limit](limits).
    pub fn from_json(json: &str) -> Result<Self> {
        limits::ensure("the policy", json.len(), limits::POLICY_BYTES, "bytes")?;
        let values = json::tokens(json)
            .map(|token| if token == "{" { 10 } else { usize::from(token == "," || token == "[") });
        limits::ensure("the policy", values.sum(), limits::POLICY_VALUES, "values, with an object as 10")?;
        // serde would read an array as the fields in order, and an empty one as permitting everything.
        let invalid = |cause| Error::new(ErrorKind::Policy, format!("invalid policy: {cause}"));
        json::parse::<BTreeMap<String, de::IgnoredAny>>(json).map_err(invalid)?;
        json::parse(json).map_err(invalid)
    }

    /// The JSON Schema of a policy file.
    pub fn json_schema() -> serde_json::Value {
        json::sorted(schemars::schema_for!(Self).to_value())
    }

    /// Defines a role, or replaces it.
    pub fn role(mut self, name: impl Into<String>, role: Role) -> Self {
        self.roles.get_or_insert_default().insert(name.into(), role);
        self
    }

    /// Adds a rule.
    pub fn rule(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }

    /// Adds a call rule. The order of call rules does not matter.
    pub fn call_rule(mut self, rule: CallRule) -> Self {
        self.call_rules.push(rule);
        self
    }

    /// Has a call of one of the host's own tools that the policy clears come back as [`Run`](crate::Verdict::Run),
    /// and not as [`Pass`](crate::Verdict::Pass). The policy covers such tools either way, as `host/NAME`.
    /// [`LoaderBuilder::host_tools`](crate::loader::LoaderBuilder::host_tools) only says which tools are the host's.
    pub fn host_tool(mut self, name: impl Into<String>) -> Self {
        self.host_tools.insert(name.into());
        self
    }

    /// Believes the MCP annotations of the servers that match. Those of others can only raise a tool's risk.
    pub fn trust_server(mut self, pattern: impl Into<String>) -> Self {
        self.trusted_servers.insert(pattern.into());
        self
    }

    /// Asks for confirmation of calls of [unknown](Risk::Unknown) risk too.
    pub fn confirm_unknown_risk(mut self, confirm: bool) -> Self {
        self.confirm_unknown_risk = confirm;
        self
    }

    /// Records the [hashes](Tool::hash) of these definitions. A tool that later differs is held back until it is approved again.
    pub fn approve_definitions<'a>(mut self, tools: impl IntoIterator<Item = &'a Tool>) -> Self {
        self.hashes.extend(tools.into_iter().map(|tool| (tool.id().to_string(), tool.hash())));
        self
    }
}

impl Role {
    /// A role that is granted nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Grants the tools that match.
    pub fn allow(mut self, pattern: impl Into<String>) -> Self {
        self.allow.push(pattern.into());
        self
    }

    /// Takes the tools that match out of the grant.
    pub fn deny(mut self, pattern: impl Into<String>) -> Self {
        self.deny.push(pattern.into());
        self
    }

    /// Gives every agent in the role this scope.
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.scopes.insert(scope.into());
        self
    }
}

impl Rule {
    /// A rule about the tools that match `pattern`.
    pub fn new(pattern: impl Into<String>) -> Self {
        Self {
            tools: vec![pattern.into()],
            scopes: BTreeSet::new(),
            precondition: None,
            companions: Vec::new(),
            pin: false,
            risk: None,
            require_hash: false,
            read_first: false,
            whole_results: false,
        }
    }

    /// Requires a scope. To an agent without it, the tools do not exist.
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.scopes.insert(scope.into());
        self
    }

    /// Requires a precondition, beside any that the rule already has.
    pub fn precondition(mut self, precondition: Precondition) -> Self {
        self.precondition = Some(match self.precondition.take() {
            Some(earlier) => Precondition::All(vec![earlier, precondition]),
            None => precondition,
        });
        self
    }

    /// Loads the tools that match `pattern` along with these, as far as the policy lets it.
    pub fn companion(mut self, pattern: impl Into<String>) -> Self {
        self.companions.push(pattern.into());
        self
    }

    /// Keeps the tools always loaded. They use up neither top-k nor the token budget.
    pub fn pin(mut self) -> Self {
        self.pin = true;
        self
    }

    /// States the tools' risk.
    pub fn risk(mut self, risk: Risk) -> Self {
        self.risk = Some(risk);
        self
    }

    /// Holds back a tool that was never [approved](Policy::approve_definitions), such as a new or renamed one.
    pub fn require_hash(mut self) -> Self {
        self.require_hash = true;
        self
    }

    /// Makes the model read the tools' full definitions before it calls them. A signature is not enough.
    pub fn read_first(mut self) -> Self {
        self.read_first = true;
        self
    }

    /// Keeps the tools' results from being shortened, however long they are.
    pub fn whole_results(mut self) -> Self {
        self.whole_results = true;
        self
    }

    pub(super) fn covers(&self, id: &str) -> bool {
        pattern::any_matches(&self.tools, id)
    }

    /// The names of the host's predicates that its precondition asks.
    pub(super) fn predicates(&self) -> impl Iterator<Item = &String> {
        let leaves = self.precondition.iter().flat_map(Precondition::leaves);
        leaves.filter_map(|leaf| if let Precondition::Custom(name) = leaf { Some(name) } else { None })
    }

    /// Whether its tools would be less guarded without it.
    fn restricts(&self) -> bool {
        let is_guard =
            !self.scopes.is_empty() || self.precondition.is_some() || self.require_hash || self.read_first;
        is_guard || self.risk.is_some()
    }
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    let version = u32::deserialize(deserializer)?;
    json::ensure_version("the policy", version, FORMAT).map_err(de::Error::custom)?;
    Ok(version)
}

/// serde lets the last of two equal keys win, which would silently discard a role's limits.
fn without_repeats<'de, D: Deserializer<'de>, V: Deserialize<'de>, M: From<BTreeMap<String, V>>>(
    deserializer: D,
) -> Result<M, D::Error> {
    struct Entries<V>(PhantomData<V>);
    impl<'de, V: Deserialize<'de>> de::Visitor<'de> for Entries<V> {
        type Value = BTreeMap<String, V>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
            let mut map = BTreeMap::new();
            while let Some(key) = entries.next_key::<String>()? {
                if map.contains_key(&key) {
                    return Err(de::Error::custom(format!("`{key}` is defined twice")));
                }
                map.insert(key, entries.next_value()?);
            }
            Ok(map)
        }
    }
    deserializer.deserialize_map(Entries(PhantomData)).map(M::from)
}
