//! Tests of one value of an argument.

use std::fmt::{self, Display};

use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::Match;
use super::amount::Amount;
use super::argument::{self, Doubt, fold_case};
use super::network::{Destination, HostPattern};
use super::path::AbsolutePath;
use crate::gate::Agent;
use crate::{json, text};

/// How many of a rule's values a message lists.
const LISTED_VALUES: usize = 10;

#[derive(Clone, Debug)]
pub(super) enum ValueTest {
    OneOf(Vec<Value>),
    EqualsAttribute(String),
    Under(Vec<AbsolutePath<'static>>),
    UrlHosts(Vec<HostPattern>),
    MailDomains(Vec<HostPattern>),
    Within(Ceiling),
    Between(Amount, Amount),
}

/// An upper limit on an amount.
#[derive(Clone, Copy, Debug)]
pub(super) enum Ceiling {
    AtMost(Amount),
    Below(Amount),
}

impl Ceiling {
    pub fn admits(self, amount: Amount) -> bool {
        match self {
            Self::AtMost(limit) => amount <= limit,
            Self::Below(limit) => amount < limit,
        }
    }

    /// What is left once `used` is taken off. `None` if nothing is.
    pub fn after(self, used: Amount) -> Option<Self> {
        let left = |limit: Amount| Some(limit.saturating_sub(used)).filter(|left| *left > Amount::ZERO);
        match self {
            Self::AtMost(limit) => left(limit).map(Self::AtMost),
            Self::Below(limit) => left(limit).map(Self::Below),
        }
    }
}

impl ValueTest {
    pub fn apply(&self, value: &Value, agent: &Agent) -> Result<Match, Doubt> {
        let definitely = |holds| if holds { Match::Yes } else { Match::No };
        let best_of = |hosts: &[HostPattern], found| best(hosts.iter().map(|host| host.matches(&found)));
        Ok(match self {
            Self::OneOf(listed) => is_one_of(value, listed)?,
            Self::EqualsAttribute(name) => match agent.get(name) {
                None | Some(Value::Null | Value::Object(_)) => Match::Perhaps,
                Some(Value::Array(listed)) => is_one_of(value, listed)?,
                Some(attribute) => is_one_of(value, std::slice::from_ref(attribute))?,
            },
            Self::Under(folders) => {
                let path = AbsolutePath::new(argument::string(value)?)?;
                best(folders.iter().map(|folder| path.is_under(folder)))
            }
            Self::UrlHosts(hosts) => best_of(hosts, Destination::of_url(argument::string(value)?)?),
            Self::MailDomains(domains) => {
                best_of(domains, Destination::of_address(argument::string(value)?)?)
            }
            Self::Within(ceiling) => definitely(ceiling.admits(argument::amount(value)?)),
            Self::Between(least, most) => definitely((*least..=*most).contains(&argument::number(value)?)),
        })
    }
}

fn best(matches: impl Iterator<Item = Match>) -> Match {
    matches.max().unwrap_or(Match::No)
}

fn is_one_of(value: &Value, listed: &[Value]) -> Result<Match, Doubt> {
    if listed.contains(value) {
        return Ok(Match::Yes);
    }
    if let Some(first) = listed.first()
        && !listed.iter().any(|other| json::type_name(other) == json::type_name(value))
    {
        return Err(argument::wrong_type(json::type_name(first), value));
    }
    Ok(match value {
        Value::Number(_) => {
            let number = argument::number(value)?;
            let mut numbers = listed.iter().filter_map(Value::as_number).filter_map(Amount::new);
            if numbers.any(|other| other == number) { Match::Yes } else { Match::No }
        }
        Value::String(written) => {
            let loose = loosely(written);
            let is_alike = listed.iter().filter_map(Value::as_str).any(|other| loosely(other) == loose);
            if is_alike { Match::Perhaps } else { Match::No }
        }
        _ => Match::No,
    })
}

/// As a server might read a name that trims it, normalises Unicode or ignores case.
fn loosely(name: &str) -> String {
    text::visible(name).trim().nfkc().map(fold_case).collect()
}

/// Follows "must be" or "must not be". It gives away no attribute of the agent.
impl Display for ValueTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OneOf(values) => f.write_str(&alternatives(values)),
            Self::EqualsAttribute(name) => write!(f, "the agent's own `{name}`"),
            Self::Under(folders) => {
                write!(f, "a path under {}", alternatives(folders.iter().map(AbsolutePath::as_str)))
            }
            Self::UrlHosts(hosts) => write!(f, "a URL on {}", alternatives(hosts)),
            Self::MailDomains(domains) => write!(f, "an address at {}", alternatives(domains)),
            Self::Within(ceiling) => ceiling.fmt(f),
            Self::Between(least, most) => write!(f, "between {least} and {most}"),
        }
    }
}

impl Display for Ceiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtMost(limit) => write!(f, "at most {limit}"),
            Self::Below(limit) => write!(f, "below {limit}"),
        }
    }
}

fn alternatives(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let mut listed: Vec<_> = items.by_ref().take(LISTED_VALUES).map(|item| item.to_string()).collect();
    listed.extend(
        Some(items.count()).filter(|others| *others > 0).map(|others| format!("one of {others} others")),
    );
    listed.join(" or ")
}
