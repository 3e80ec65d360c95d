//! From counts to advice, and to the policy that follows it.

use std::collections::BTreeSet;

use super::counting::{Activity, Period, Strays};
use super::{Advice, Audit, Counts, Report, RoleReport, Shadow, ToolReport, Window, reach};
use crate::gate::policy::CompiledPolicy;
use crate::gate::{Policy, Risk, pattern};
use crate::registry::ToolRegistry;

pub(super) fn report(audit: &Audit) -> Report {
    let policy = &audit.policy;
    let (total, window, idle) = (Period::total(audit.days.values()), audit.window(), Activity::default());
    let roles: Vec<_> = (0..)
        .zip(&audit.roles)
        .map(|(role, name)| role_report(policy, name, total.roles.get(&Some(role)).unwrap_or(&idle)))
        .collect();
    let diagnostics = policy.registry.diagnostics().iter().cloned().chain(policy.diagnostics());
    let diagnostics = diagnostics.map(|diagnostic| diagnostic.to_string());
    let doubts = window.iter().flat_map(|window| doubts(audit, &total, window));
    Report {
        window,
        tools: sums(policy, &total, &roles),
        smaller_policy: smaller_policy(policy, &roles),
        warnings: audit.warnings.iter().cloned().chain(doubts).chain(diagnostics).collect(),
        roles,
    }
}

fn role_report(policy: &CompiledPolicy, name: &str, activity: &Activity) -> RoleReport {
    let wanted = activity.tools.iter().filter(|(_, counts)| counts.calls + counts.blocked > 0);
    let granted = reach::granted(policy, name);
    let kept = reach::with_needs(policy, &granted, wanted.map(|(tool, _)| *tool).collect());
    let mut tools = Vec::new();
    for (position, (tool, kept)) in policy.registry.tools().iter().zip(kept).enumerate() {
        let (counts, risk) =
            (activity.tools.get(&position).copied().unwrap_or_default(), policy.terms(position).risk);
        let advice = match granted[position] {
            false if counts == Counts::default() => continue,
            false => Advice::NotGranted,
            true if counts.calls > 0 => for_used(risk),
            true if activity.events == 0 => Advice::NoData,
            true if kept => Advice::Keep,
            true if is_reversible(risk) => Advice::Remove,
            true => Advice::RemoveFirst,
        };
        tools.push(ToolReport { id: tool.id().clone(), advice, risk, counts });
    }
    let unused = tools.iter().filter(|tool| tool.counts.calls == 0);
    RoleReport {
        name: name.to_owned(),
        requests: activity.requests,
        searches: activity.searches,
        refusals: activity.refusals.clone(),
        rules: activity.rules.clone(),
        tool_tokens: activity.tool_tokens,
        unused_tokens: unused.fold(0, |sum, tool| tool.counts.tokens.saturating_add(sum)),
        shadow: Some(activity.shadow).filter(|shadow| *shadow != Shadow::default()),
        tools,
    }
}

fn is_reversible(risk: Risk) -> bool {
    matches!(risk, Risk::ReadOnly | Risk::Reversible)
}

fn for_used(risk: Risk) -> Advice {
    if is_reversible(risk) { Advice::Allow } else { Advice::Confirm }
}

/// Events of unknown roles count here too, so that a tool that anyone calls is not listed for removal.
fn sums(policy: &CompiledPolicy, total: &Period, roles: &[RoleReport]) -> Vec<ToolReport> {
    let mut all = Activity::default();
    total.roles.values().for_each(|activity| all.add(activity));
    let mut tools: Vec<_> = (0..)
        .zip(policy.registry.tools())
        .map(|(position, tool)| ToolReport {
            id: tool.id().clone(),
            advice: Advice::NotGranted,
            risk: policy.terms(position).risk,
            counts: all.tools.get(&position).copied().unwrap_or_default(),
        })
        .collect();
    for in_role in roles.iter().flat_map(|role| &role.tools).filter(|tool| tool.advice != Advice::NotGranted)
    {
        let sum = &mut tools[policy.registry.position(in_role.id.as_str()).expect("it is from the registry")];
        sum.advice = if sum.counts.calls > 0 { for_used(sum.risk) } else { sum.advice.min(in_role.advice) };
    }
    tools
}

fn smaller_policy(policy: &CompiledPolicy, roles: &[RoleReport]) -> Policy {
    let mut smaller = Policy::clone(&policy.source);
    for role in roles {
        let is_unknown = |tool: &ToolReport| tool.advice == Advice::Confirm && tool.risk == Risk::Unknown;
        smaller.confirm_unknown_risk |= role.tools.iter().any(is_unknown);
        if !role.tools.iter().any(|tool| tool.advice.is_removal()) {
            continue;
        }
        let stays =
            |tool: &&ToolReport| matches!(tool.advice, Advice::Allow | Advice::Confirm | Advice::Keep);
        let kept = role.tools.iter().filter(stays).map(|tool| tool.id.as_str()).collect();
        let grant = smaller.roles.get_or_insert_default().entry(role.name.clone()).or_default();
        grant.deny.extend(also_matched(&kept, &policy.registry).into_iter().map(String::from));
        grant.allow = kept.into_iter().map(String::from).collect();
    }
    smaller
}

/// An id with a `*` in it reads as a pattern. These are the other tools that such ids would let in.
fn also_matched<'a>(kept: &BTreeSet<&'a str>, registry: &'a ToolRegistry) -> BTreeSet<&'a str> {
    let matched = kept.iter().filter(|id| id.contains('*')).flat_map(|id| pattern::positions(id, registry));
    matched.map(|at| registry.tools()[at].id().as_str()).filter(|id| !kept.contains(id)).collect()
}

fn doubts(audit: &Audit, total: &Period, window: &Window) -> Vec<String> {
    let Window { days, start, end, covered_days, events, events_outside } = *window;
    if events == 0 {
        return vec![format!("none of the log's {events_outside} events is in the window")];
    }
    let share = |covered| match covered {
        0 => "less than a day".into(),
        _ => format!("{covered} of {days} days"),
    };
    let mut doubts = Vec::new();
    if covered_days < days {
        doubts.push(format!(
            "the log is shorter than the window: it covers {}, so a tool that is needed rarely may look unused", share(covered_days)
        ));
    }
    let active = audit.days.len();
    if events_outside > events && active < covered_days as usize / 4 {
        doubts.push(format!(
            "only {active} of the window's {days} days have events, and {events_outside} events lie outside it; after a pause or a wrong clock, set the window's end"
        ));
    }
    for (role, name) in audit.roles.iter().enumerate() {
        let covered = audit.role_spans.get(&role).map_or(0, |span| span.days_within(start, end));
        if !total.roles.contains_key(&Some(role)) {
            doubts.push(format!("the role `{name}` has no event in the window, and keeps its tools"));
        } else if covered_days == days && covered < days / 2 {
            doubts.push(format!("the events of the role `{name}` cover {}", share(covered)));
        }
    }
    let strays = [
        (&total.unknown_roles, "events of roles that the policy lacks count only in the sums"),
        (&total.unknown_tools, "calls of tools that the catalogue lacks are left out of the advice"),
    ];
    for (Strays { count, names }, problem) in strays.into_iter().filter(|(strays, _)| strays.count > 0) {
        let names: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
        doubts.push(format!("{problem}: {count}, such as {}", names.join(", ")));
    }
    doubts
}
