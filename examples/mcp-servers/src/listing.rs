//! Reading a list that comes in pages.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result};
use rmcp::ServiceError;
use rmcp::model::{
    ClientRequest, ErrorCode, ListPromptsRequest, ListResourceTemplatesRequest, ListResourcesRequest,
    ListToolsRequest, PaginatedRequestParams,
};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::connection::Connection;

const PAGES: usize = 10_000;
/// A server whose cursors never end is stopped after this many pages without a new item.
const FRUITLESS_PAGES: usize = 100;
const LATER_PAGE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub enum List {
    Tools,
    Prompts,
    Resources,
    ResourceTemplates,
}

impl List {
    /// The key of the list in a page.
    fn key(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
            Self::ResourceTemplates => "resourceTemplates",
        }
    }

    fn request(self, cursor: Option<String>) -> ClientRequest {
        let page = PaginatedRequestParams::default().with_cursor(cursor);
        match self {
            Self::Tools => ListToolsRequest::with_param(page).into(),
            Self::Prompts => ListPromptsRequest::with_param(page).into(),
            Self::Resources => ListResourcesRequest::with_param(page).into(),
            Self::ResourceTemplates => ListResourceTemplatesRequest::with_param(page).into(),
        }
    }
}

impl Connection {
    /// Reads the pages as plain JSON, so that one malformed item does not cost the others.
    ///
    /// Any cursor, even an empty one, is followed once. A flaw after the first page ends the list, and keeps what came before.
    pub async fn list(&self, list: List) -> Result<Vec<Value>> {
        let (mut items, mut cursor) = self.page(list, None).await?;
        let mut seen: HashSet<_> = items.iter().map(Value::to_string).collect();
        let (mut followed, mut fruitless) = (HashSet::new(), 0);
        while let Some(next) = cursor.take().filter(|next| followed.insert(next.clone()))
            && followed.len() < PAGES
            && fruitless < FRUITLESS_PAGES
            && let Ok(Ok((more, after))) = timeout(LATER_PAGE_TIMEOUT, self.page(list, Some(next))).await
        {
            let known = items.len();
            items.extend(more.into_iter().filter(|item| seen.insert(item.to_string())));
            fruitless = if items.len() == known { fruitless + 1 } else { 0 };
            cursor = after;
        }
        Ok(items)
    }

    async fn page(&self, list: List, cursor: Option<String>) -> Result<(Vec<Value>, Option<String>)> {
        let key = list.key();
        let mut page = match self.peer.send_request(list.request(cursor)).await {
            Err(ServiceError::McpError(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => {
                return Ok((Vec::new(), None));
            }
            page => json!(page.with_context(|| format!("cannot list its {key}"))?),
        };
        let items = page.get_mut(key).and_then(Value::as_array_mut).map(std::mem::take);
        let items = items.with_context(|| format!("its answer has no list of {key}"))?;
        Ok((items, page["nextCursor"].as_str().map(str::to_owned)))
    }
}
