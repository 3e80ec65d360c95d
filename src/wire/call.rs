use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::responses::SEARCH_CALL;
use super::{Digest, ItemCall, Reply};
use crate::json::{self, Fields};
use crate::text;

/// The key under which arguments that are not valid JSON are kept, where a history takes only an object.
pub(super) const INVALID_JSON: &str = "INVALID_JSON";

/// A call as the model made it, not yet checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolCall(pub(crate) SentCall);

/// A [`ToolCall`] as a loader saves it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SentCall {
    pub address: Address,
    #[serde(with = "json::as_text")]
    pub arguments: Value,
    /// The id of the call whose script made this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    #[serde(skip)]
    pub provider_calls: ProviderCalls,
}

/// The id and name of each tool that the provider ran in a call's response. They are no part of the call itself.
#[derive(Clone, Debug, Default)]
pub(crate) struct ProviderCalls(pub Arc<[(String, String)]>);

impl PartialEq for ProviderCalls {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for ProviderCalls {}

/// What a reply must repeat to reach its call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Address {
    pub id: String,
    pub name: String,
    /// How many earlier calls in the response have the same id, as happens with some servers.
    pub twin: u32,
    /// The provider gave no id, so ours must not go back to it.
    pub invented_id: bool,
    /// The provider's type for the call, where its reply needs a matching one.
    pub kind: Option<String>,
    /// Which of the provider's own programs made the call.
    pub caller: Option<Value>,
    /// Why the call must not run, such as "the response was cut off by the output limit".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<String>,
    /// The call is of a kind that only the host's own tools have, whatever its name.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hosts_own: bool,
    /// The Anthropic toolset that the tool is a member of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toolset: Option<String>,
}

impl ToolCall {
    /// A call of the tool that the model knows as `name`. `arguments` is an object, or the JSON text of one.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: Value) -> Self {
        let address = Address { id: id.into(), name: name.into(), ..Address::default() };
        Self(SentCall { address, arguments, script: None, provider_calls: ProviderCalls::default() })
    }

    /// A call that the provider ran itself. The policy takes it for one of the host's own.
    pub(crate) fn run_by_provider(id: &str, name: &str) -> Self {
        let mut call = Self::new(id, name, Value::Null);
        call.0.address.hosts_own = true;
        call
    }

    /// Whether this is the provider's own item for a search, whose reply has room for tools but not for text.
    pub(crate) fn is_native_search(&self) -> bool {
        self.0.address.kind.as_deref() == Some(SEARCH_CALL)
    }

    /// Marks this call as made by the script that `script` runs.
    #[must_use]
    pub fn within(mut self, script: &Self) -> Self {
        self.0.script = Some(script.id().to_owned());
        self
    }

    /// The call's id. Where Gemini or a Chat server gives none, it is the name and the call's number among those of that name.
    pub fn id(&self) -> &str {
        &self.0.address.id
    }

    /// The name that the model called.
    pub fn name(&self) -> &str {
        &self.0.address.name
    }

    /// The Anthropic toolset, such as a browser, that [`name`](Self::name) is a member of.
    pub fn toolset(&self) -> Option<&str> {
        self.0.address.toolset.as_deref()
    }

    /// The arguments. Text that is not valid JSON stays a string.
    pub fn arguments(&self) -> &Value {
        &self.0.arguments
    }

    /// The answer to this call when it succeeded.
    pub fn reply(&self, text: impl Into<String>) -> Reply {
        Reply {
            address: Box::new(self.0.address.clone()),
            text: text.into(),
            is_error: false,
            refusal: None,
            repeats: 0,
            fallback: None,
            loaded: Vec::new(),
            revealed: Vec::new(),
            images: Vec::new(),
        }
    }

    /// The answer to this call when it failed.
    pub fn fail(&self, text: impl Into<String>) -> Reply {
        Reply { is_error: true, ..self.reply(text) }
    }

    /// Reads the fields that every dialect has, under its own keys.
    pub(super) fn parse(id: Option<&str>, name: Option<&str>, arguments: &Value) -> Result<Self, String> {
        let name = name.ok_or("a call has no name")?;
        let id = id.ok_or_else(|| format!("the call of `{}` has no id", text::excerpt(name, 100)))?;
        let read = |sent: &Value| {
            sent.as_str().and_then(|text| json::parse_arguments(text).ok()).unwrap_or_else(|| sent.clone())
        };
        let mut call = Self::new(id, name, read(arguments));
        let wrapped = call.arguments().get(INVALID_JSON);
        let is_wrapped = wrapped.is_some();
        // The copy that `mend_arguments` wrote into a history must read as the same call.
        if let Some(original) = wrapped.filter(|_| arguments.is_string()) {
            call.0.arguments = read(original);
        }
        Ok(call.unfinished_if(is_wrapped, "its arguments are not one whole JSON object with each key once"))
    }

    pub(super) fn unfinished_if(mut self, is_unfinished: bool, cause: &str) -> Self {
        if is_unfinished {
            self.0.address.unfinished = Some(cause.to_owned());
        }
        self
    }

    /// Notes a `caller` other than the model itself.
    pub(super) fn called_by(mut self, caller: &Value) -> Self {
        self.0.address.caller = is_program(caller).then(|| caller.clone());
        self
    }

    /// Equal for a call and for its copy in a history, however the host has stored the arguments.
    pub(crate) fn fingerprint(&self) -> Digest {
        let parsed = self.arguments().as_str().and_then(|text| json::parse_arguments(text).ok());
        let arguments = parsed.as_ref().unwrap_or(self.arguments());
        let is_empty =
            arguments.is_null() || arguments == "" || arguments.as_object().is_some_and(|map| map.is_empty());
        Digest::of_text(self.name()).then(if is_empty { Digest::default() } else { Digest::of(arguments) })
    }

    /// Equal for calls with the same name and arguments.
    pub(crate) fn digest(&self) -> Digest {
        Digest(self.0.address.twin.into())
            .then(Digest::of_text(self.name()))
            .then(Digest::of_text(&json::canonical(self.arguments())))
    }
}

/// Makes a call's `arguments` the text of a JSON object. Many servers parse them in each later request, and fail on other text.
pub(super) fn mend_arguments(call: &mut Value) {
    let mended = match call.field("arguments") {
        Some(Value::String(text)) if !text.trim().is_empty() => {
            if text.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_ok() {
                return;
            }
            serde_json::json!({INVALID_JSON: text}).to_string()
        }
        Some(Value::String(_)) | None => "{}".to_owned(),
        Some(_) => return,
    };
    json::set(call, "arguments", mended);
}

pub(super) fn is_program(caller: &Value) -> bool {
    caller.get("type").is_some_and(|kind| kind != "direct")
}

/// Identifies one message's calls or results, each given as its id and the object with its name. Without ids they pair up
/// by name and order. The provider's id is borrowed and an invented one is owned, which is how callers tell them apart.
pub(super) fn identify_all<'a>(
    found: impl Iterator<Item = (Option<&'a str>, &'a Value)>,
) -> impl Iterator<Item = (ItemCall<'a>, &'a Value)> {
    let mut counts = HashMap::new();
    found.map(move |(id, object)| {
        let name = object.text("name").unwrap_or_default();
        let number = *counts.entry(name).and_modify(|count| *count += 1).or_insert(1);
        (ItemCall { id: id.map_or_else(|| invented_id(name, number), Cow::from), name: name.into() }, object)
    })
}

pub(super) fn invented_id(name: &str, number: usize) -> Cow<'static, str> {
    format!("{name}#{number}").into()
}
