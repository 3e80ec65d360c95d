//! The servers' resources, as one list.
#![expect(deprecated, reason = "clients and servers of the earlier revisions subscribe by request")]

use mcp_servers::List;
use rmcp::ErrorData;
use rmcp::model::{
    ReadResourceRequest, ReadResourceRequestParams, ServerResult, SubscribeRequest, SubscribeRequestParams,
    SubscriptionFilter, UnsubscribeRequest, UnsubscribeRequestParams,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::exchange::Exchange;
use super::servers::{Link, Servers};

/// Lists the resources or the templates.
pub async fn list<T: DeserializeOwned>(servers: &Servers, list: List) -> Vec<T> {
    let key = if matches!(list, List::Resources) { "uri" } else { "uriTemplate" };
    let mut all = Vec::new();
    for (server, items) in servers.list(list).await {
        for mut item in items {
            if let Some(Value::String(uri)) = item.get_mut(key) {
                servers.client.addresses.publish(&server, uri);
                all.extend(serde_json::from_value(item).ok());
            }
        }
    }
    all
}

/// The servers that may have the resource, each with its name and its own URI for it.
pub async fn locate(servers: &Servers, uri: &str) -> Vec<(String, Link, String)> {
    let addresses = &servers.client.addresses;
    if addresses.owner(uri).is_none() {
        tokio::join!(
            list::<Value>(servers, List::Resources),
            list::<Value>(servers, List::ResourceTemplates)
        );
    }
    let (likely, uri) = match addresses.owner(uri) {
        Some((server, uri)) => (vec![server], uri),
        None => (addresses.likely_owners(uri), uri.to_owned()),
    };
    let mut links = servers.state().open_links(|offered| offered.resources.is_some());
    // A URI may say something private, so it is not shown around to servers that it has nothing in common with.
    if !likely.is_empty() || links.len() > 1 {
        links.retain(|(server, _)| likely.contains(server));
    }
    links.into_iter().map(|(server, link)| (server, link, uri.clone())).collect()
}

pub fn not_found(uri: &str) -> ErrorData {
    ErrorData::resource_not_found(format!("no connected server has the resource {uri}"), None)
}

pub async fn read(servers: &Servers, uri: String, exchange: &Exchange) -> Result<ServerResult, ErrorData> {
    let mut result = Err(not_found(&uri));
    for (_, link, own_uri) in locate(servers, &uri).await {
        result = link
            .forward(ReadResourceRequest::new(ReadResourceRequestParams::new(own_uri)).into(), exchange)
            .await;
        if result.is_ok() {
            break;
        }
    }
    result
}

/// Keeps a resource subscribed to, through restarts of its server, until it is dropped.
pub struct Subscription(tokio::task::JoinHandle<()>);

impl Drop for Subscription {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub async fn subscribe(servers: &Servers, uri: &str) -> Result<Subscription, ErrorData> {
    let (server, link, uri) = locate(servers, uri).await.into_iter().next().ok_or_else(|| not_found(uri))?;
    let (servers, mut held) = (servers.clone(), hold(link, uri.clone()).await?);
    Ok(Subscription(tokio::spawn(async move {
        loop {
            held.link.connection.ended().await;
            let mut changes = servers.changes();
            held = loop {
                if let Some(link) = servers.link(&server).await
                    && let Ok(held) = hold(link, uri.clone()).await
                {
                    break held;
                }
                let _ = changes.changed().await;
            };
        }
    })))
}

/// A subscription on one connection.
struct Held {
    link: Link,
    uri: String,
    /// For a server without a session.
    listening: Option<Subscription>,
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.listening.is_none() {
            let request = UnsubscribeRequest::new(UnsubscribeRequestParams::new(self.uri.clone()));
            let peer = self.link.connection.peer().clone();
            tokio::spawn(async move { peer.send_request(request.into()).await });
        }
    }
}

async fn hold(link: Link, uri: String) -> Result<Held, ErrorData> {
    let mut listening = None;
    if link.connection.has_session() {
        let request = SubscribeRequest::new(SubscribeRequestParams::new(uri.clone()));
        link.connection.peer().send_request(request.into()).await.map_err(|error| match error {
            rmcp::ServiceError::McpError(error) => error,
            _ => super::internal("the server did not answer"),
        })?;
    } else {
        let wanted = SubscriptionFilter::builder().resource_subscriptions([uri.clone()]).build();
        listening = Some(Subscription(tokio::spawn(link.connection.listen(wanted))));
    }
    Ok(Held { link, uri, listening })
}
