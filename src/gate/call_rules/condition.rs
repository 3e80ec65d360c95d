use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Number, Value};

/// What a [`CallRule`](super::CallRule) asks of a call.
///
/// [`argument`](Self::argument) and [`total`](Self::total) each take exactly one test. `!` negates a condition.
/// A condition that makes no sense is an error when the policy is read, or given to a gate.
///
/// ```
/// use tool_attention::gate::Condition;
///
/// let ours = Condition::any([
///     Condition::argument("owner").equals("acme"),
///     Condition::argument("owner").equals_attribute("organisation"),
/// ]);
/// let within_budget = Condition::total("amount").below(500);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(description = "What a call rule asks of a call.")]
#[must_use]
pub struct Condition(pub(super) Box<Keys>);

/// One of `argument` and `total` with one test, or one of the other keys alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a condition")]
#[schemars(inline)]
pub(super) struct Keys {
    /// The argument to test: a name, or a JSON pointer such as `/message/to`. Each element of a list is tested.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub argument: Option<String>,
    /// The argument to add up over this call and the earlier calls of the rule's tools.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub total: Option<String>,
    /// The argument is this string, number or boolean.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub equals: Option<Value>,
    /// The argument is one of these strings, numbers or booleans.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub one_of: Option<Vec<Value>>,
    /// The argument equals this attribute of the agent, or one of its elements.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub equals_attribute: Option<String>,
    /// The argument is an absolute path in one of these folders.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub under: Option<Vec<String>>,
    /// The argument is an HTTP or HTTPS URL on one of these hosts. `*.example.com` stands for the subdomains.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub url_hosts: Option<Vec<String>>,
    /// The argument is one mail address at one of these domains. `*.example.com` stands for the subdomains.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub mail_domains: Option<Vec<String>>,
    /// The argument or total is an amount from 0 up to this.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub at_most: Option<Limit>,
    /// The argument or total is an amount from 0 up to, but not including, this.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub below: Option<Limit>,
    /// The argument is a number from the first to the second, which may be negative.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub between: Option<[Limit; 2]>,
    /// A call may leave the argument out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// With this call, the rule's tools have been called at most so often in the conversation.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub calls_at_most: Option<u32>,
    /// A tool that matches this pattern may have run in the conversation.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub called: Option<String>,
    /// A call of a tool that matches this pattern has succeeded on this branch of the conversation.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub succeeded: Option<String>,
    /// That call had the same values of these arguments as this one.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub same: Option<Vec<Same>>,
    /// The agent has this scope.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// Each of these holds.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub all: Option<Vec<Condition>>,
    /// At least one of these holds.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub any: Option<Vec<Condition>>,
    /// This does not hold.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub not: Option<Condition>,
}

/// An argument's name, or its two names if the tools differ.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "`same` takes names, and objects with the keys `argument` and `earlier`")]
#[schemars(inline)]
pub(super) enum Same {
    Name(String),
    Renamed {
        /// The argument of the call that is judged.
        argument: String,
        /// The argument of the earlier call.
        earlier: String,
    },
}

/// `None` stands for an infinity or a NaN that was given in code, which is reported with the rule's other faults.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, description = "A number.")]
pub(super) struct Limit(
    #[serde(deserialize_with = "not_null")]
    #[schemars(with = "Number")]
    pub Option<Number>,
);

impl Limit {
    /// A whole number stays whole, as a file would have it.
    fn new(limit: impl Into<f64>) -> Self {
        Self(limit.into().to_string().parse().ok())
    }
}

impl Condition {
    fn new(keys: Keys) -> Self {
        Self(Box::new(keys))
    }

    /// Starts a test of an argument, given by its name or by a JSON pointer such as `/message/to`.
    /// Where the argument or a step on the way is a list, the strictest result among its elements counts.
    pub fn argument(name: impl Into<String>) -> Self {
        Self::new(Keys { argument: Some(name.into()), ..Keys::default() })
    }

    /// Starts a test of an argument's sum over this call and the earlier calls of the rule's tools that may have run.
    /// Follow it with [`at_most`](Self::at_most) or [`below`](Self::below), and place it as you would [`scope`](Self::scope).
    pub fn total(argument: impl Into<String>) -> Self {
        Self::new(Keys { total: Some(argument.into()), ..Keys::default() })
    }

    /// With this call, the rule's tools have been called at most so often. Every call that may have run counts.
    /// Place it as you would [`scope`](Self::scope).
    pub fn calls_at_most(calls: u32) -> Self {
        Self::new(Keys { calls_at_most: Some(calls), ..Keys::default() })
    }

    /// A tool that matches may have run in this conversation.
    ///
    /// A further call must never make a rule more lenient. So this goes in the `when` of a rule that refuses or
    /// confirms, or in the `unless` of one that waives. `!` swaps the two, and the other place is an error when the gate is built.
    pub fn called(pattern: impl Into<String>) -> Self {
        Self::new(Keys { called: Some(pattern.into()), ..Keys::default() })
    }

    /// A call of a tool that matches has succeeded on this branch of the conversation. Follow it with
    /// [`same`](Self::same) to tie the two calls together, and place it as you would [`scope`](Self::scope).
    pub fn succeeded(pattern: impl Into<String>) -> Self {
        Self::new(Keys { succeeded: Some(pattern.into()), ..Keys::default() })
    }

    /// One earlier success had exactly this call's values of all these arguments.
    pub fn same(mut self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.same.get_or_insert_default().extend(strings(arguments).into_iter().map(Same::Name));
        self
    }

    /// As [`same`](Self::same), for an argument that the earlier tool calls `earlier`.
    pub fn same_as(mut self, argument: impl Into<String>, earlier: impl Into<String>) -> Self {
        let names = Same::Renamed { argument: argument.into(), earlier: earlier.into() };
        self.0.same.get_or_insert_default().push(names);
        self
    }

    /// The agent has this scope.
    ///
    /// Losing a scope must never make a rule more lenient. So this goes in the `unless` of a rule that refuses or
    /// confirms, or in the `when` of one that waives. `!` swaps the two, and the other place is an error when the gate is built.
    pub fn scope(scope: impl Into<String>) -> Self {
        Self::new(Keys { scope: Some(scope.into()), ..Keys::default() })
    }

    /// Each of these holds.
    pub fn all(conditions: impl IntoIterator<Item = Self>) -> Self {
        Self::new(Keys { all: Some(conditions.into_iter().collect()), ..Keys::default() })
    }

    /// At least one of these holds.
    pub fn any(conditions: impl IntoIterator<Item = Self>) -> Self {
        Self::new(Keys { any: Some(conditions.into_iter().collect()), ..Keys::default() })
    }

    /// The argument is this string, number or boolean.
    pub fn equals(mut self, value: impl Into<Value>) -> Self {
        self.0.equals = Some(value.into());
        self
    }

    /// The argument is one of these strings, numbers or booleans.
    pub fn one_of(mut self, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        self.0.one_of.get_or_insert_default().extend(values.into_iter().map(Into::into));
        self
    }

    /// The argument equals this [attribute](crate::Agent::attribute) of the agent, or one of its elements.
    pub fn equals_attribute(mut self, name: impl Into<String>) -> Self {
        self.0.equals_attribute = Some(name.into());
        self
    }

    /// The argument is an absolute path in one of these folders, as in `/srv/app`, `C:\Work` or `\\server\share`.
    /// Symbolic links are not seen.
    pub fn under(mut self, folders: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.under.get_or_insert_default().extend(strings(folders));
        self
    }

    /// The argument is an HTTP or HTTPS URL on one of these hosts. `*.example.com` stands for the subdomains.
    /// A port other than the scheme's own must be listed, as in `localhost:8080`. Redirects are not seen.
    pub fn url_hosts(mut self, hosts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.url_hosts.get_or_insert_default().extend(strings(hosts));
        self
    }

    /// The argument is one mail address at one of these domains. `*.example.com` stands for the subdomains.
    pub fn mail_domains(mut self, domains: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.mail_domains.get_or_insert_default().extend(strings(domains));
        self
    }

    /// The argument or total is an amount from 0 up to this.
    pub fn at_most(mut self, limit: impl Into<f64>) -> Self {
        self.0.at_most = Some(Limit::new(limit));
        self
    }

    /// The argument or total is an amount from 0 up to, but not including, this.
    pub fn below(mut self, limit: impl Into<f64>) -> Self {
        self.0.below = Some(Limit::new(limit));
        self
    }

    /// The argument is a number from `least` to `most`, which may be negative.
    pub fn between(mut self, least: impl Into<f64>, most: impl Into<f64>) -> Self {
        self.0.between = Some([Limit::new(least), Limit::new(most)]);
        self
    }

    /// Lets a call leave the argument out, or give it as null, `""` or an empty list. Otherwise such a call is refused.
    pub fn optional(mut self) -> Self {
        self.0.optional = true;
        self
    }
}

impl std::ops::Not for Condition {
    type Output = Self;

    fn not(self) -> Self {
        Self::new(Keys { not: Some(self), ..Keys::default() })
    }
}

/// serde reads `null` as an absent key, which would silently drop a limit.
pub(super) fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

pub(super) fn strings(items: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}
