use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use schemars::JsonSchema;
use serde_json::{Value, json};

use super::{Diagnostic, NotesById, Presence, Server, Servers, Tool, ToolId, ToolRegistry, import, summary};
use crate::error::{Error, ErrorKind, Result};
use crate::json::{self, Source};
use crate::{limits, text};

/// Collects servers and their tools into a [`ToolRegistry`]. The order of servers has no effect.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RegistryBuilder {
    pub(super) servers: Servers,
    pub(super) tools: BTreeMap<ToolId, Tool>,
    pub(super) notes: NotesById,
    pub(super) bytes: usize,
}

impl RegistryBuilder {
    /// Adds tools to the server `name`. Call it again for each further page.
    ///
    /// `listing` is an MCP `tools/list` result, that result in its JSON-RPC envelope, an array of
    /// either, an array of definitions, or one definition. A definition has MCP's, OpenAI's or
    /// Anthropic's shape. A bad one, or one that its server hides from models, is set aside with a [`Diagnostic`], and the rest load.
    ///
    /// # Errors
    /// If `listing` holds no list of tools, `name` is empty or has a slash, or the registry passes a [limit](limits).
    pub fn server(self, name: &str, listing: &Value) -> Result<Self> {
        self.read_server(name, Source::Built(listing))
    }

    /// Text is built into values one definition at a time, and only within the limits.
    fn read_server(mut self, name: &str, listing: Source<'_>) -> Result<Self> {
        let definitions = import::definitions(listing).map_err(|cause| server_error(name, &cause))?;
        limits::ensure("the catalogue", self.tools.len() + definitions.len(), limits::TOOLS, "tools")?;
        ensure_server_name(name)?;
        self.server_mut(name).presence = Presence::Connected;
        for (position, definition) in definitions.into_iter().enumerate() {
            if let Err(cause) = Tool::import(name, definition).and_then(|tool| self.insert(tool)) {
                let label = import::label(definition).map_or_else(
                    || format!("#{}", position + 1),
                    |name| text::excerpt(&name, 100).escape_debug().to_string(),
                );
                let diagnostic = Diagnostic::new(format!("{name}/{label}"), format!("set aside: {cause}"));
                self.server_mut(name).diagnostics.push(diagnostic);
            }
            limits::ensure("the catalogue", self.bytes, limits::CATALOGUE_BYTES, "bytes")?;
        }
        Ok(self)
    }

    /// [`server`](Self::server), from the text of a file.
    ///
    /// # Errors
    /// As for `server`, and if the text is not JSON.
    pub fn server_json(self, name: &str, json: &str) -> Result<Self> {
        limits::ensure("the listing", json.len(), limits::CATALOGUE_BYTES, "bytes")?;
        let json = json::mend_serialised(json);
        let listing = Source::of_text(&json)
            .map_err(|cause| server_error(name, &format!("invalid JSON: {cause}")).with_source(cause))?;
        self.read_server(name, listing)
    }

    /// Adds every server in the text of a `tools.json`: `{"servers": [{"name", "description"?, "tools"}]}`.
    ///
    /// # Errors
    /// As for [`server`](Self::server), and if the text does not have that shape.
    pub fn catalogue_json(mut self, json: &str) -> Result<Self> {
        let invalid = |cause: String| Error::new(ErrorKind::Catalogue, cause);
        limits::ensure("the catalogue", json.len(), limits::CATALOGUE_BYTES, "bytes")?;
        let json = json::mend_serialised(json);
        let catalogue = Source::of_text(&json)
            .map_err(|cause| invalid(format!("the catalogue is invalid JSON: {cause}")).with_source(cause))?;
        let [servers] = catalogue.fields(["servers"]);
        let servers = servers.filter(|servers| servers.is_array());
        let servers = servers.ok_or_else(|| invalid("the catalogue has no `servers` array".into()))?;
        for (position, server) in servers.items().enumerate() {
            let [name, tools, description] = server.fields(["name", "tools", "description"]);
            let name = name
                .and_then(Source::string)
                .ok_or_else(|| invalid(format!("server #{} has no `name`", position + 1)))?;
            let tools = tools
                .filter(|tools| !tools.is_null())
                .ok_or_else(|| server_error(&name, "it has no `tools`"))?;
            self = self.read_server(&name, tools)?;
            if let Some(description) = description.and_then(Source::string) {
                self = self.describe_server(&name, &description);
            }
        }
        Ok(self)
    }

    /// Adds a tool whose arguments are the Rust type `T`. The type's doc comment is the description.
    ///
    /// # Errors
    /// As for [`server`](Self::server).
    pub fn typed_tool<T: JsonSchema>(self, server: &str, name: &str) -> Result<Self> {
        let mut schema = schemars::schema_for!(T);
        let description = schema.remove("description");
        schema.remove("title");
        self.server(server, &json!({"name": name, "description": description, "inputSchema": schema}))
    }

    /// Says what a server is for. Scoring reads it, and so does a model that sees only server names.
    pub fn describe_server(mut self, server: &str, description: &str) -> Self {
        let description = text::visible(text::head(description, limits::DEFINITION_BYTES));
        self.server_mut(server).description = description.into();
        self
    }

    /// Replaces the derived summary of the tool `id`. It outlives a replacement of the server.
    pub fn summary(mut self, id: &str, summary: &str) -> Self {
        Arc::make_mut(self.notes.entry(id.into()).or_default()).summary = Some(summary::fit(summary));
        self
    }

    /// Adds requests that the tool `id` serves. They are scored and never shown, and outlive a replacement of the server.
    pub fn examples(mut self, id: &str, requests: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let notes = Arc::make_mut(self.notes.entry(id.into()).or_default());
        notes.examples.extend(requests.into_iter().map(Into::into));
        self
    }

    /// Finishes the registry.
    ///
    /// # Errors
    /// If a described server has an illegal name.
    pub fn build(self) -> Result<ToolRegistry> {
        self.servers.keys().try_for_each(|name| ensure_server_name(name))?;
        Ok(self.finish())
    }

    pub(super) fn finish(self) -> ToolRegistry {
        let imported: Vec<_> = self.tools.into_values().collect();
        let by_server = imported.chunk_by(|a, b| a.id().server() == b.id().server());
        let own_parts = by_server.flat_map(|tools| summary::own_parts(tools.iter().map(Tool::about)));
        let with_notes =
            |(tool, own_part): (&Tool, _)| tool.with_notes(self.notes.get(tool.id()).cloned(), own_part);
        let tools = imported.iter().zip(own_parts).map(with_notes).collect();
        ToolRegistry::new(tools, self.servers, self.notes, None)
    }

    fn insert(&mut self, tool: Tool) -> Result<(), String> {
        match self.tools.entry(tool.id().clone()) {
            Entry::Vacant(slot) => self.bytes += slot.insert(tool).bytes(),
            Entry::Occupied(earlier) if earlier.get().hash() == tool.hash() => {}
            Entry::Occupied(_) => return Err("the server already has another tool of this name".into()),
        }
        Ok(())
    }

    fn server_mut(&mut self, name: &str) -> &mut Server {
        Arc::make_mut(self.servers.entry(name.to_owned()).or_default())
    }

    /// Ignores an illegal name, since no server can have one.
    pub(super) fn set_presence(&mut self, server: &str, presence: Presence) {
        if ensure_server_name(server).is_ok() {
            self.server_mut(server).presence = presence;
        }
    }
}

fn ensure_server_name(name: &str) -> Result<()> {
    import::ensure_name(name).map_err(|cause| server_error(name, &cause))?;
    if name.contains('/') {
        let cause = "a server's name cannot hold `/`, which ends it in an id; register it under another";
        return Err(server_error(name, cause));
    }
    Ok(())
}

fn server_error(name: &str, cause: &str) -> Error {
    Error::new(ErrorKind::Catalogue, format!("server `{}`: {cause}", text::excerpt(name, 100).escape_debug()))
}
