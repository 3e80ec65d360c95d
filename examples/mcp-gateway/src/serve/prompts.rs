//! The servers' prompts, named `server__prompt`, and the completion of arguments.

use mcp_servers::List;
use rmcp::ErrorData;
use rmcp::model::{
    CompleteRequest, CompleteRequestParams, CompleteResult, GetPromptRequest, GetPromptRequestParams, Prompt,
    Reference, ServerResult,
};

use super::exchange::Exchange;
use super::resources;
use super::servers::{Link, Servers};

pub async fn list(servers: &Servers) -> Vec<Prompt> {
    let mut all = Vec::new();
    for (server, items) in servers.list(List::Prompts).await {
        for mut prompt in items.into_iter().filter_map(|item| serde_json::from_value::<Prompt>(item).ok()) {
            prompt.name = format!("{server}__{}", prompt.name);
            all.push(prompt);
        }
    }
    all
}

/// Returns the prompt's server, and turns `name` into the server's own name for it.
fn locate(servers: &Servers, name: &mut String) -> Result<(String, Link), ErrorData> {
    let links = servers.state().open_links(|offered| offered.prompts.is_some());
    let owners = links.into_iter().filter(|(server, _)| name.starts_with(&format!("{server}__")));
    let unknown = || ErrorData::invalid_params(format!("no connected server has the prompt {name}"), None);
    let (server, link) = owners.max_by_key(|(server, _)| server.len()).ok_or_else(unknown)?;
    name.replace_range(..server.len() + "__".len(), "");
    Ok((server, link))
}

pub async fn get(
    servers: &Servers,
    mut request: GetPromptRequestParams,
    exchange: &Exchange,
) -> Result<ServerResult, ErrorData> {
    let (server, link) = locate(servers, &mut request.name)?;
    let mut result = link.forward(GetPromptRequest::new(request).into(), exchange).await?;
    if let ServerResult::GetPromptResult(prompt) = &mut result {
        for message in &mut prompt.messages {
            servers.client.addresses.publish_links(&server, std::slice::from_mut(&mut message.content));
        }
    }
    Ok(result)
}

pub async fn complete(
    servers: &Servers,
    mut request: CompleteRequestParams,
) -> Result<CompleteResult, ErrorData> {
    let link = match &mut request.r#ref {
        Reference::Prompt(prompt) => locate(servers, &mut prompt.name)?.1,
        Reference::Resource(template) => {
            let located = resources::locate(servers, &template.uri).await.into_iter().next();
            let (_, link, uri) = located.ok_or_else(|| resources::not_found(&template.uri))?;
            template.uri = uri;
            link
        }
        _ => return Ok(CompleteResult::default()),
    };
    request.meta = None;
    // The gateway offers completions if any server does, so the others must seem to have none.
    match link.connection.peer().send_request(CompleteRequest::new(request).into()).await {
        Ok(ServerResult::CompleteResult(result)) => Ok(result),
        _ => Ok(CompleteResult::default()),
    }
}
