use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Dialect, Profile, adapt};
use crate::registry::Tool;
use crate::{json, text};

/// A tool as a request declares it, with a schema that providers accept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition(pub(crate) Declaration);

impl Definition {
    /// The name that the model calls.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The description, which may be empty.
    pub fn description(&self) -> &str {
        &self.0.description
    }

    /// The schema of the arguments.
    pub fn input_schema(&self) -> Value {
        self.0.schema()
    }
}

/// A [`Definition`] as a loader saves it. The schema stays text, so no store can reorder it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Declaration {
    pub name: Arc<str>,
    pub description: Arc<str>,
    pub schema: Arc<str>,
    pub purpose: Purpose,
    /// The provider's `allowed_callers`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub callers: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Purpose {
    Function,
    /// A function that the model sees only once a search refers to it.
    Deferred,
    /// The provider's type of tool for a search that the host runs.
    ClientSearch,
    /// The search that the provider runs.
    ProviderSearch,
}

impl Declaration {
    pub fn new(name: &str, description: &str, schema: &Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            schema: json::sorted_except_properties(schema.clone()).to_string().into(),
            purpose: Purpose::Function,
            callers: Vec::new(),
        }
    }

    pub fn of(tool: &Tool, dialect: Option<Dialect>, callers: &[String]) -> Self {
        let mut tolerance = Profile::of(dialect).tolerance;
        tolerance.recursion &= callers.is_empty();
        let schema = adapt::portable(tool.input_schema(), tolerance);
        Self { callers: callers.to_vec(), ..Self::new(tool.wire_name(), tool.about(), &schema) }
    }

    pub fn for_local_server(tool: &Tool) -> Self {
        Self::new(tool.wire_name(), tool.about(), &adapt::for_local_server(tool.input_schema()))
    }

    pub fn provider_search() -> Self {
        Self { purpose: Purpose::ProviderSearch, ..Self::new(super::anthropic::SEARCH_TOOL, "", &json!({})) }
    }

    /// This search tool as the provider's own type of tool.
    pub fn into_client_search(self) -> Self {
        Self { name: super::NATIVE_SEARCH.into(), purpose: Purpose::ClientSearch, ..self }
    }

    pub fn schema(&self) -> Value {
        serde_json::from_str(&self.schema).unwrap_or_default()
    }

    pub fn tokens(&self) -> usize {
        [&self.name, &self.description, &self.schema].into_iter().map(|part| text::tokens(part)).sum()
    }

    /// The name, the schema under `schema_key`, and the description and callers unless they are empty.
    pub(super) fn fields(&self, schema_key: &str) -> Value {
        let mut fields = json!({"name": self.name});
        fields[schema_key] = self.schema();
        if !self.description.trim().is_empty() {
            json::set(&mut fields, "description", &*self.description);
        }
        if !self.callers.is_empty() {
            json::set(&mut fields, "allowed_callers", self.callers.clone());
        }
        fields
    }
}
