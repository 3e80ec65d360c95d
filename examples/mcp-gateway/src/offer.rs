//! What one server offers, and the copy of that from its last run.

use std::path::PathBuf;

use anyhow::Result;
use mcp_servers::files::{own_folder, write_file};
use mcp_servers::{Connection, Server, read_file};
use rmcp::model::ServerCapabilities;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub tools: Value,
    pub capabilities: ServerCapabilities,
    pub description: Option<String>,
    pub instructions: Option<String>,
}

impl Offer {
    pub fn of(server: &Server, connection: &Connection, tools: Value) -> Self {
        let info = connection.peer().peer_info().expect("the handshake is over");
        let own_description = || info.server_info.as_ref()?.description.clone();
        Self {
            tools,
            capabilities: info.capabilities.clone(),
            description: server.description.clone().or_else(own_description),
            instructions: info.instructions.clone().filter(|text| !text.trim().is_empty()),
        }
    }

    /// Stands in for a server that is slow to start, since some clients ask only once for instructions and tools.
    pub fn remembered(server: &Server) -> Option<Self> {
        read_file(&path(server).ok()?, |text| serde_json::from_str(text)).ok()
    }

    /// Without the copy a start is only slower, so a failure is no error.
    pub fn remember(&self, server: &Server) {
        if let Ok(path) = path(server) {
            let _ = write_file(&path, &serde_json::to_string(self).expect("an offer is JSON"));
        }
    }
}

fn path(server: &Server) -> Result<PathBuf> {
    Ok(own_folder()?.join("cache").join(server.file_name()))
}
