//! Checking that a call rule makes sense, and turning it into a requirement.

use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::amount::Amount;
use super::argument::ArgumentPath;
use super::condition::{Keys, Limit, Same};
use super::network::HostPattern;
use super::path::AbsolutePath;
use super::requirement::{Requirement, Tie};
use super::rule::Effect;
use super::value_test::{Ceiling, ValueTest};
use super::{CallRule, Condition, Match};
use crate::{json, limits};

/// A call rule's requirement, with lists of what it reads.
pub(crate) struct CompiledRule {
    pub requirement: Requirement,
    /// The arguments that the rule reads of the call that it judges, and whether each is optional.
    pub arguments: Vec<(ArgumentPath, bool)>,
    /// The arguments whose totals it reads.
    pub totals: Vec<ArgumentPath>,
    pub ties: Vec<Tie>,
    /// The patterns of the tools whose earlier calls it reads.
    pub earlier_tools: Vec<String>,
}

impl CompiledRule {
    /// A gate takes only rules that are [valid](validate). Any other is never lenient.
    pub fn new(rule: &CallRule) -> Self {
        let requirement = compile(rule).unwrap_or(Requirement::Any(Vec::new()));
        let remembered = rule.remember.iter().flatten();
        let mut arguments: Vec<_> = remembered.map(|name| (ArgumentPath::new(name), false)).collect();
        let (mut totals, mut ties, mut earlier_tools) = (Vec::new(), Vec::new(), Vec::new());
        for leaf in requirement.leaves() {
            match leaf {
                Requirement::Argument { path, is_optional, .. } => {
                    arguments.push((path.clone(), *is_optional))
                }
                Requirement::Total { path, is_optional, .. } => {
                    arguments.push((path.clone(), *is_optional));
                    totals.push(path.clone());
                }
                Requirement::NotCalled(tools) => earlier_tools.push(tools.clone()),
                Requirement::Succeeded(tie) => {
                    arguments.extend(tie.own.iter().map(|path| (path.clone(), false)));
                    earlier_tools.push(tie.succeeded.clone());
                    ties.push(tie.clone());
                }
                _ => {}
            }
        }
        Self { requirement, arguments, totals, ties, earlier_tools }
    }
}

pub(in crate::gate) fn validate(rules: &[CallRule]) -> Result<(), String> {
    rules.iter().try_for_each(|rule| compile(rule).map(drop))?;
    ensure_distinct_names(rules)
}

/// Checks each rule as it is read, so that an error has the line at which the rule ends.
pub(in crate::gate) fn deserialize_list<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<CallRule>, D::Error> {
    #[derive(Deserialize)]
    #[serde(try_from = "CallRule")]
    struct Checked(CallRule);
    impl TryFrom<CallRule> for Checked {
        type Error = String;

        fn try_from(rule: CallRule) -> Result<Self, String> {
            compile(&rule).map(|_| Self(rule))
        }
    }
    let rules: Vec<_> = Vec::<Checked>::deserialize(deserializer)?.into_iter().map(|rule| rule.0).collect();
    ensure_distinct_names(&rules).map_err(de::Error::custom)?;
    Ok(rules)
}

fn ensure_distinct_names(rules: &[CallRule]) -> Result<(), String> {
    let mut names = BTreeSet::new();
    let repeated = rules.iter().find(|rule| !names.insert(&rule.name));
    repeated.map_or(Ok(()), |rule| Err(format!("two call rules are named `{}`", rule.name)))
}

fn compile(rule: &CallRule) -> Result<Requirement, String> {
    if rule.name.trim().is_empty() || rule.name.len() > limits::NAME_BYTES {
        return Err(format!("a call rule needs a name of 1 to {} bytes", limits::NAME_BYTES));
    }
    let in_rule = |problem: String| format!("in call rule `{}`, {problem}", rule.name);
    if rule.tools.is_empty() {
        return Err(in_rule("`tools` is empty".into()));
    }
    if rule.remember.is_some() && rule.then != Effect::Confirm {
        return Err(in_rule("`remember` goes only with `confirm`".into()));
    }
    if rule.remember.iter().flatten().any(|name| name.starts_with('/')) {
        return Err(in_rule("`remember` takes the names of whole arguments, and no JSON pointers".into()));
    }
    // A waiver is lenient where it applies, and the other effects where they do not.
    let is_waiver = rule.is_waiver();
    let conditions = [(&rule.when, is_waiver), (&rule.unless, !is_waiver)];
    let given = conditions.into_iter().filter_map(|(condition, wanted)| Some((condition.as_ref()?, wanted)));
    let parts = given.map(|(condition, wanted)| require(condition, wanted, 1));
    Ok(combination(parts.collect::<Result<_, _>>().map_err(in_rule)?, is_waiver))
}

fn combination(parts: Vec<Requirement>, needs_all: bool) -> Requirement {
    match <[_; 1]>::try_from(parts) {
        Ok([only]) => only,
        Err(parts) if needs_all => Requirement::All(parts),
        Err(parts) => Requirement::Any(parts),
    }
}

/// The requirement that `condition` comes out as `wanted`.
fn require(condition: &Condition, wanted: bool, depth: usize) -> Result<Requirement, String> {
    if depth > limits::DEPTH {
        return Err(format!("conditions are nested more than {} deep", limits::DEPTH));
    }
    let keys = &*condition.0;
    let mut tests = value_tests(keys)?;
    let mut test = tests.pop().filter(|_| tests.is_empty());
    let is_optional = keys.optional;
    let nested = |key, parts: &[Condition], needs_all| {
        let parts = each(key, parts, |part| require(part, wanted, depth + 1))?;
        Ok(combination(parts, needs_all))
    };
    let only_restricts = |key: &str, is_restricting: bool, requirement| {
        let advice = "to let a tool run only after another, use `succeeded`";
        let problem = || {
            format!("`{key}` counts calls that only may have run, so more calls must never help; {advice}")
        };
        is_restricting.then_some(requirement).ok_or_else(problem)
    };
    let on_arguments = [
        keys.argument.as_deref().map(|name| {
            let test = test.take().ok_or_else(|| format!("`argument` takes exactly one of {TESTS}"))?;
            let wanted = Match::from(wanted);
            Ok(Requirement::Argument { path: ArgumentPath::new(name), is_optional, test, wanted })
        }),
        keys.total.as_deref().map(|name| match test.take() {
            Some(ValueTest::Within(ceiling)) => only_restricts(
                "total",
                wanted,
                Requirement::Total { path: ArgumentPath::new(name), is_optional, ceiling },
            ),
            _ => Err("`total` takes exactly one of `at_most` and `below`".into()),
        }),
    ];
    if on_arguments.iter().all(Option::is_none) && (test.is_some() || !tests.is_empty() || is_optional) {
        return Err("a test of a value needs `argument` or `total` beside it".into());
    }
    if keys.same.is_some() && keys.succeeded.is_none() {
        return Err("`same` needs `succeeded` beside it".into());
    }
    let others = [
        keys.succeeded.clone().map(|tools| {
            let problem =
                "`succeeded` sees only this branch, so it must never make a rule stricter; use `called`";
            wanted.then(|| tie(tools, keys.same.as_deref())).ok_or(problem)?
        }),
        keys.calls_at_most
            .map(|limit| only_restricts("calls_at_most", wanted, Requirement::CallsAtMost(limit))),
        keys.called.clone().map(|tools| only_restricts("called", !wanted, Requirement::NotCalled(tools))),
        keys.scope.clone().map(|scope| {
            let problem = "a `scope` must never make a rule stricter, or a fork would gain by losing it";
            wanted.then_some(Requirement::Scope(scope)).ok_or_else(|| problem.into())
        }),
        keys.all.as_deref().map(|parts| nested("all", parts, wanted)),
        keys.any.as_deref().map(|parts| nested("any", parts, !wanted)),
        keys.not.as_ref().map(|inner| require(inner, !wanted, depth + 1)),
    ];
    let mut given = on_arguments.into_iter().chain(others).flatten();
    match (given.next(), given.next()) {
        (Some(only), None) => only,
        _ => Err(format!("a condition takes exactly one of {SUBJECTS}")),
    }
}

fn tie(succeeded: String, same: Option<&[Same]>) -> Result<Requirement, String> {
    let paths = |same: &Same| match same {
        Same::Name(name) => Ok((ArgumentPath::new(name), ArgumentPath::new(name))),
        Same::Renamed { argument, earlier } => Ok((ArgumentPath::new(argument), ArgumentPath::new(earlier))),
    };
    let (own, earlier) = same.map_or(Ok(Vec::new()), |same| each("same", same, paths))?.into_iter().unzip();
    Ok(Requirement::Succeeded(Tie { succeeded, own, earlier }))
}

const SUBJECTS: &str =
    "`argument`, `total`, `calls_at_most`, `called`, `succeeded`, `scope`, `all`, `any` and `not`";
const TESTS: &str = "`equals`, `one_of`, `equals_attribute`, `under`, `url_hosts`, `mail_domains`, `at_most`, `below` and `between`";

fn value_tests(keys: &Keys) -> Result<Vec<ValueTest>, String> {
    let folder = |path: &String| {
        let folder = AbsolutePath::new(path).map_err(|doubt| format!("the folder `{path}` {doubt}"))?;
        let problem =
            || format!("the folder `{path}` has a `*`, but `under` takes no patterns and covers all below");
        (!path.contains('*')).then_some(folder).ok_or_else(problem)
    };
    let hosts = |key, hosts: &[String], parse: fn(&str) -> Option<HostPattern>| {
        let problem = |host| {
            format!("`{host}` in `{key}` is not a plain ASCII name like `example.com` or `*.example.com`")
        };
        each(key, hosts, |host| parse(host).ok_or_else(|| problem(host.clone())))
    };
    let range = |[least, most]: &[Limit; 2]| match (number("between", least)?, number("between", most)?) {
        (least, most) if least <= most => Ok(ValueTest::Between(least, most)),
        _ => Err("`between` takes the smaller number first".to_owned()),
    };
    let one_of = |values: &[Value]| each("one_of", values, scalar).map(|_| ValueTest::one_of(values));
    let tests = [
        keys.equals.as_ref().map(|value| one_of(std::slice::from_ref(value))),
        keys.one_of.as_deref().map(one_of),
        keys.equals_attribute.clone().map(|name| Ok(ValueTest::EqualsAttribute(name))),
        keys.under.as_deref().map(|folders| each("under", folders, folder).map(ValueTest::Under)),
        keys.url_hosts
            .as_deref()
            .map(|list| hosts("url_hosts", list, HostPattern::of_url_host).map(ValueTest::UrlHosts)),
        keys.mail_domains
            .as_deref()
            .map(|list| hosts("mail_domains", list, HostPattern::of_mail_domain).map(ValueTest::MailDomains)),
        keys.at_most.as_ref().map(|limit| within("at_most", limit, true)),
        keys.below.as_ref().map(|limit| within("below", limit, false)),
        keys.between.as_ref().map(range),
    ];
    tests.into_iter().flatten().collect()
}

/// Converts the items of a list that must not be empty.
fn each<T, U>(key: &str, items: &[T], convert: impl Fn(&T) -> Result<U, String>) -> Result<Vec<U>, String> {
    if items.is_empty() { Err(format!("`{key}` is empty")) } else { items.iter().map(convert).collect() }
}

fn scalar(value: &Value) -> Result<(), String> {
    match value {
        Value::Number(listed) => number("equals", &Limit(Some(listed.clone()))).map(drop),
        Value::String(_) | Value::Bool(_) => Ok(()),
        other => Err(format!(
            "`equals` and each item of `one_of` must be a string, a number or a boolean, but one is {}",
            json::type_name(other)
        )),
    }
}

fn number(key: &str, limit: &Limit) -> Result<Amount, String> {
    let problem = || format!("`{key}` takes a number up to 10^20 with at most 18 decimals");
    limit.0.as_ref().and_then(Amount::new).ok_or_else(problem)
}

fn within(key: &str, limit: &Limit, is_inclusive: bool) -> Result<ValueTest, String> {
    let problem = || format!("`{key}` is for amounts, which are never negative; use `between`");
    let limit = number(key, limit)?;
    (limit >= Amount::ZERO).then_some(ValueTest::Within(Ceiling { limit, is_inclusive })).ok_or_else(problem)
}
