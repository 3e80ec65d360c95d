//! Tests of one value of an argument.

use std::collections::BTreeSet;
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

pub(crate) enum ValueTest {
    /// The values in words, and their index.
    OneOf(String, ValueSet),
    EqualsAttribute(String),
    Under(Vec<AbsolutePath>),
    UrlHosts(Vec<HostPattern>),
    MailDomains(Vec<HostPattern>),
    Within(Ceiling),
    Between(Amount, Amount),
}

/// An upper limit on an amount.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ceiling {
    pub limit: Amount,
    pub is_inclusive: bool,
}

impl Ceiling {
    pub fn admits(self, amount: Amount) -> bool {
        if self.is_inclusive { amount <= self.limit } else { amount < self.limit }
    }

    /// What is left once `used` is taken off. `None` if nothing is.
    pub fn after(self, used: Amount) -> Option<Self> {
        Some(Self { limit: self.limit.minus(used), ..self }).filter(|left| left.limit > Amount::ZERO)
    }
}

impl ValueTest {
    pub fn one_of(values: &[Value]) -> Self {
        Self::OneOf(alternatives(values), ValueSet::new(values))
    }

    /// The test as a function of one value.
    pub fn for_agent(&self, agent: &Agent) -> impl Fn(&Value) -> Result<Match, Doubt> {
        let attribute = if let Self::EqualsAttribute(name) = self { agent.get(name) } else { None };
        let attribute = attribute
            .filter(|value| !value.is_null())
            .map(|value| ValueSet::new(value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)));
        let best_of = |hosts: &[HostPattern], found| {
            hosts.iter().map(|host| host.matches(&found)).fold(Match::No, Match::max)
        };
        move |value| {
            Ok(match self {
                Self::OneOf(_, listed) => listed.has(value)?,
                Self::EqualsAttribute(_) => {
                    attribute.as_ref().map_or(Ok(Match::Perhaps), |listed| listed.has(value))?
                }
                Self::Under(folders) => AbsolutePath::new(argument::string(value)?)?.is_under(folders),
                Self::UrlHosts(hosts) => best_of(hosts, Destination::of_url(argument::string(value)?)?),
                Self::MailDomains(domains) => {
                    best_of(domains, Destination::of_address(argument::string(value)?)?)
                }
                Self::Within(ceiling) => ceiling.admits(argument::amount(value)?).into(),
                Self::Between(least, most) => (*least..=*most).contains(&argument::number(value)?).into(),
            })
        }
    }
}

/// Follows "must be" or "must not be". It gives away no attribute of the agent.
impl Display for ValueTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed = |hosts: &[HostPattern]| alternatives(hosts.iter().map(|host| &host.written));
        match self {
            Self::OneOf(values, _) => f.write_str(values),
            Self::EqualsAttribute(name) => write!(f, "the agent's own `{name}`"),
            Self::Under(paths) => {
                write!(f, "a path under {}", alternatives(paths.iter().map(|path| &path.written)))
            }
            Self::UrlHosts(hosts) => write!(f, "a URL on {}", listed(hosts)),
            Self::MailDomains(domains) => write!(f, "an address at {}", listed(domains)),
            Self::Within(ceiling) => ceiling.fmt(f),
            Self::Between(least, most) => write!(f, "between {least} and {most}"),
        }
    }
}

impl Display for Ceiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.is_inclusive { "at most" } else { "below" }, self.limit)
    }
}

/// The values that a rule or an attribute lists, indexed so that a long list of arguments is quick to test.
#[derive(Default)]
pub(crate) struct ValueSet {
    strings: BTreeSet<String>,
    loose_strings: BTreeSet<String>,
    numbers: BTreeSet<Amount>,
    booleans: BTreeSet<bool>,
    /// The JSON types among the values.
    types: BTreeSet<&'static str>,
}

impl ValueSet {
    fn new(values: &[Value]) -> Self {
        let mut listed = Self::default();
        for value in values {
            listed.types.insert(json::type_name(value));
            listed.strings.extend(value.as_str().map(str::to_owned));
            listed.loose_strings.extend(value.as_str().map(loosely));
            listed.numbers.extend(value.as_number().and_then(Amount::new));
            listed.booleans.extend(value.as_bool());
        }
        listed
    }

    fn has(&self, value: &Value) -> Result<Match, Doubt> {
        if let Some(wanted) = self.types.first().filter(|_| !self.types.contains(json::type_name(value))) {
            return Err(argument::wrong_type(wanted, value));
        }
        Ok(match value {
            Value::String(name) if self.strings.contains(name) => Match::Yes,
            Value::String(name) if self.loose_strings.contains(&loosely(name)) => Match::Perhaps,
            Value::String(_) => Match::No,
            Value::Number(_) => self.numbers.contains(&argument::number(value)?).into(),
            Value::Bool(flag) => self.booleans.contains(flag).into(),
            _ => Match::Perhaps,
        })
    }
}

/// As a server might read a name that trims it, normalises Unicode or ignores case.
fn loosely(name: &str) -> String {
    if name.bytes().all(|byte| byte.is_ascii_graphic()) {
        return name.to_ascii_uppercase();
    }
    text::visible(name).trim().nfkc().map(fold_case).collect()
}

fn alternatives(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let mut listed: Vec<_> = items.by_ref().take(LISTED_VALUES).map(|item| item.to_string()).collect();
    let others = items.count();
    listed.extend((others > 0).then(|| format!("one of {others} others")));
    listed.join(" or ")
}
