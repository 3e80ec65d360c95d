//! All servers' tools, under the policy and the client's own restrictions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use mcp_servers::{Server, read_file};
use serde_json::{Value, json};
use tool_attention::gate::{CallRule, Policy};
use tool_attention::{Agent, Gate, Session, Tool, ToolRegistry};

use crate::clients::{Client, Effect, Rules, stored};
use crate::log;
use crate::offer::Offer;

/// The role that the audit proposes for events that had none.
const DEFAULT_ROLE: &str = "default";
const RISK_RULE: &str = "the client asks about risk";
pub const CLIENT_RULE: &str = "the client's settings ask";

#[derive(Args, Default)]
pub struct PolicyOptions {
    /// Which tools may be used, with which arguments, and which need confirmation.
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// One of the policy's roles, if it has any. Without this option, the role is `default`.
    #[arg(long, value_name = "NAME", requires = "policy")]
    role: Option<String>,
}

#[derive(Clone)]
pub struct Catalogue {
    pub gate: Gate,
    pub agent: Agent,
    /// The policy without the rule that is made of `confirmed`.
    policy: Policy,
    /// Every configured server with all that it offers, against which the policy's spelling is checked.
    unfiltered: Gate,
    offers: BTreeMap<String, Offer>,
    /// For each server, the ids of the tools that the client's settings want confirmed.
    confirmed: BTreeMap<String, Vec<String>>,
}

/// A client goes by its servers' annotations, so the gateway does too, unless the policy has a view of its own.
pub fn believing_annotations(policy: Policy) -> Policy {
    let written = json!(policy);
    let has_view = written["confirm_unknown_risk"] == true
        || written["trusted_servers"].as_array().is_some_and(|servers| !servers.is_empty());
    if has_view { policy } else { policy.trust_server("*") }
}

impl PolicyOptions {
    /// These options or, without a policy, those in the client's entry for the gateway.
    pub fn or_from_entry(self, client: Option<Client>) -> Result<Self> {
        let Some(client) = client.filter(|_| self.policy.is_none()) else { return Ok(self) };
        let places = client.settings()?.places;
        let entries = places.iter().flat_map(|place| place.entries.values());
        let of_entry = |entry| {
            let policy = Some(stored::option(entry, "--policy")?.into());
            Some(Self { policy, role: stored::option(entry, "--role").map(str::to_owned) })
        };
        Ok(entries.filter(|entry| stored::is_gateway(entry)).find_map(of_entry).unwrap_or(self))
    }

    pub fn empty_catalogue(&self) -> Result<Catalogue> {
        let policy = self.policy.as_ref().map(|path| read_file(path, Policy::from_json)).transpose()?;
        let mut policy = believing_annotations(policy.unwrap_or_default());
        // The client sees each call's risk, and has its own way to ask. This setting is a wish to be asked anyway.
        if json!(policy)["confirm_unknown_risk"] != true {
            policy = policy.call_rule(CallRule::waive(RISK_RULE, ["*"]));
        }
        let gate = empty_gate(policy.clone())?;
        let fits = |agent: Agent| Session::new().tools(&gate, &agent).map(|_| agent);
        let agent = match &self.role {
            Some(role) => fits(Agent::new().role(role)),
            None => {
                fits(Agent::new()).or_else(|error| fits(Agent::new().role(DEFAULT_ROLE)).map_err(|_| error))
            }
        };
        let agent = agent.context("--role must name one of the policy's roles")?;
        let unfiltered = Gate::new(ToolRegistry::default());
        Ok(Catalogue { gate, agent, policy, unfiltered, offers: BTreeMap::new(), confirmed: BTreeMap::new() })
    }
}

fn empty_gate(policy: Policy) -> Result<Gate> {
    Ok(Gate::builder(ToolRegistry::default()).policy(policy).build()?)
}

impl Catalogue {
    /// Notes the servers that are to come, so that a rule for one is not taken for a misspelt rule for another.
    pub fn expect<'a>(&mut self, servers: impl IntoIterator<Item = &'a String>) {
        // A name that the registry rejects is reported when its server arrives.
        let add = |all: ToolRegistry, name: &String| all.with_server(name, &json!([])).unwrap_or(all);
        self.unfiltered = Gate::new(servers.into_iter().fold(ToolRegistry::default(), add));
    }

    /// Takes a server's offer, less the tools that its entry or the client's settings switch off.
    pub fn set(&mut self, name: &str, server: &Server, rules: &Rules, mut offer: Offer) -> Result<()> {
        let unfiltered =
            self.unfiltered.with_registry(self.unfiltered.registry().with_server(name, &offer.tools)?)?;
        // This fails if a restriction misspells one of the server's tools, so that none is served unguarded.
        unfiltered.with_policy(self.policy.clone())?;

        let listed = offer.tools.as_array().into_iter().flatten();
        let listed: Vec<_> = listed.filter_map(|definition| definition["name"].as_str()).collect();
        for pattern in server.switches.unmatched(&listed) {
            log::line(format!("{name}: `{pattern}` in its entry matches none of its tools"));
        }

        let mut confirmed = Vec::new();
        let mut is_kept = |definition: &Value| {
            let Some(tool) = definition["name"].as_str() else { return true };
            let rule = rules.deciding(name, tool);
            if let Some(rule) = rule.filter(|rule| rule.effect == Effect::Unclear) {
                log::line(format!("{name}: {tool} is left out, since {}", rule.objection()));
            }
            let effect = rule.map_or(Effect::Allow, |rule| rule.effect);
            // MCP Apps marks the tools that only a server's own page may call.
            let visibility = definition["_meta"]["ui"]["visibility"].as_array();
            let is_for_models = visibility.is_none_or(|users| users.contains(&"model".into()));
            let is_kept = effect <= Effect::Ask && server.switches.allows(tool) && is_for_models;
            let only_reads = definition["annotations"]["readOnlyHint"] == true;
            if is_kept && (effect == Effect::Ask || server.switches.asks(tool, only_reads)) {
                confirmed.push(format!("{name}/{tool}"));
            }
            is_kept
        };
        if let Some(tools) = offer.tools.as_array_mut() {
            tools.retain(&mut is_kept);
        }

        let registry = self.gate.registry().with_server(name, &offer.tools)?;
        let mut all_confirmed = self.confirmed.clone();
        let gate =
            if all_confirmed.insert(name.to_owned(), confirmed.clone()).unwrap_or_default() == confirmed {
                self.gate.with_registry(registry)?
            } else {
                let tools: Vec<_> = all_confirmed.values().flatten().collect();
                let rule = (!tools.is_empty()).then(|| {
                    CallRule::confirm(CLIENT_RULE, tools)
                        .message("Your client's settings ask before this tool runs.")
                });
                empty_gate(rule.into_iter().fold(self.policy.clone(), Policy::call_rule))?
                    .with_registry(registry)?
            };
        (self.gate, self.unfiltered, self.confirmed) = (gate, unfiltered, all_confirmed);
        self.offers.insert(name.to_owned(), offer);
        Ok(())
    }

    /// The server's tools stay listed, which keeps the client's prompt cache, and calls of them are refused.
    pub fn set_unavailable(&mut self, name: &str) -> Result<()> {
        if self.has(name) {
            self.gate = self.gate.with_registry(self.gate.registry().with_server_unavailable(name))?;
        }
        Ok(())
    }

    pub fn has(&self, server: &str) -> bool {
        self.offers.contains_key(server)
    }

    pub fn offers(&self) -> &BTreeMap<String, Offer> {
        &self.offers
    }

    /// The tools that the policy lets the agent know of.
    pub fn open_tools(&self) -> Vec<&Tool> {
        let mut open = BTreeSet::new();
        let note = |tool: &Tool| {
            open.insert(tool.id().clone());
            false
        };
        Session::new().real_tools(&self.gate, &self.agent, note).expect("the role fits the policy");
        self.gate.registry().tools().iter().filter(|tool| open.contains(tool.id())).collect()
    }

    /// The servers whose instructions, prompts and resources may be used: all but those that the policy hides.
    pub fn open_offers(&self) -> Vec<(&String, &Offer)> {
        let with_tools: BTreeSet<_> =
            self.gate.registry().tools().iter().map(|tool| tool.id().server()).collect();
        let open: BTreeSet<_> = self.open_tools().iter().map(|tool| tool.id().server()).collect();
        // A role lists what it allows, and cannot list a server without tools.
        let has_roles = !json!(self.policy)["roles"].is_null();
        let is_open = |server: &str| open.contains(server) || !(has_roles || with_tools.contains(server));
        self.offers.iter().filter(|(name, _)| is_open(name)).collect()
    }

    /// What is wrong with the policy's patterns. The gateway's own rules are not the user's to mend.
    pub fn policy_warnings(&self) -> Vec<String> {
        // `believing_annotations` trusts `*`, which matches nothing while no server is connected.
        let warnings = self.gate.diagnostics().iter().filter(|warning| warning.subject() != "*/*");
        let warnings = warnings.map(ToString::to_string);
        warnings.filter(|warning| !warning.contains(RISK_RULE) && !warning.contains(CLIENT_RULE)).collect()
    }
}
