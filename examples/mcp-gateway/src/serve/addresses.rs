//! Which server a resource's URI belongs to.
//!
//! URIs pass unchanged, since results and instructions mention them. Only when two servers use the same one does the
//! second get a prefix.

use std::collections::HashMap;
use std::sync::Mutex;

use rmcp::model::{ContentBlock, ResourceContents};

use super::lock;

const PREFIX: &str = "mcp-gateway://";
/// Further URIs get the prefix, which needs no memory.
const OWNED_URIS: usize = 100_000;

/// The server of each URI or template that the client has been given.
#[derive(Default)]
pub struct Addresses(Mutex<HashMap<String, String>>);

impl Addresses {
    /// Turns a server's URI or template into the one that the client sees.
    pub fn publish(&self, server: &str, uri: &mut String) {
        let mut owners = lock(&self.0);
        if owners.len() < OWNED_URIS && !uri.starts_with(PREFIX) {
            owners.entry(uri.clone()).or_insert_with(|| server.to_owned());
        }
        if owners.get(uri).is_none_or(|owner| owner != server) {
            *uri = format!("{PREFIX}{server}/{uri}");
        }
    }

    pub fn publish_links(&self, server: &str, content: &mut [ContentBlock]) {
        for block in content {
            match block {
                ContentBlock::ResourceLink(link) => self.publish(server, &mut link.uri),
                ContentBlock::Resource(embedded) => {
                    if let ResourceContents::TextResourceContents { uri, .. }
                    | ResourceContents::BlobResourceContents { uri, .. } = &mut embedded.resource
                    {
                        self.publish(server, uri);
                    }
                }
                _ => {}
            }
        }
    }

    /// The server that the URI was published for, and the URI as that server knows it.
    pub fn owner(&self, uri: &str) -> Option<(String, String)> {
        match uri.strip_prefix(PREFIX).and_then(|rest| rest.split_once('/')) {
            Some((server, uri)) => Some((server.to_owned(), uri.to_owned())),
            None => lock(&self.0).get(uri).map(|server| (server.clone(), uri.to_owned())),
        }
    }

    /// For a URI that was filled in from a template: the servers whose URIs start most like it, if only by their scheme.
    pub fn likely_owners(&self, uri: &str) -> Vec<String> {
        let shared = |known: &str| known.bytes().zip(uri.bytes()).take_while(|(a, b)| a == b).count();
        let (owners, scheme) = (lock(&self.0), uri.find(':').unwrap_or(uri.len()));
        let longest = owners.keys().map(|known| shared(known)).filter(|length| *length > scheme).max();
        let likely = owners.iter().filter(|(known, _)| Some(shared(known)) == longest);
        likely.map(|(_, server)| server.clone()).collect()
    }
}
