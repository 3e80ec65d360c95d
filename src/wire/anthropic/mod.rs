//! Anthropic Messages.

mod stream;

use std::collections::{BTreeSet, HashSet};

use serde_json::{Value, json};

use super::cache::Markers;
use super::call::is_program;
use super::message::{CODE_EXECUTION, speaker, text_of, tokens_of};
use super::response::{each_mut, prune};
use super::stream::Assembly;
use super::usage::{count, sum};
use super::{
    Caching, Capabilities, Declaration, Delivery, Digest, Ending, Image, Insertion, Item, ItemCall,
    Placement, Profile, Purpose, Reply, SearchTool, TokenUsage, ToolCall, Wire, body, claude,
};
use crate::json::{self, Fields};

pub(super) const SEARCH_TOOL: &str = "tool_search_tool_bm25";

pub(super) struct Anthropic;

impl Wire for Anthropic {
    fn profile(&self) -> Profile {
        let capabilities =
            Capabilities { tool_limit: 10_000, has_allowed_callers: true, ..Capabilities::PLAIN };
        let cached_choice = Some("/tool_choice");
        Profile { cached_choice, capabilities, tolerance: claude::TOLERANCE, ..Profile::USUAL }
    }

    fn own_delivery(&self, delivery: Delivery, plain: Capabilities) -> Option<Capabilities> {
        let deferred = Capabilities {
            placement: Placement::Reference,
            loads_ahead: false,
            deferred_bytes: 4_000_000,
            ..plain
        };
        Some(match delivery {
            Delivery::Deferred => deferred,
            Delivery::ProviderSearch => Capabilities { search_tool: SearchTool::Provider, ..deferred },
            _ => Capabilities {
                beta_headers: &["inline-tools-2026-09-15"],
                placement: Placement::Block,
                has_system_blocks: true,
                ..plain
            },
        })
    }

    fn recognises(&self, message: &Value) -> bool {
        message
            .list("content")
            .iter()
            .any(|block| block["type"] == "tool_use" || block["type"] == "tool_result")
    }

    fn unsupported(&self, request: &Value) -> Option<&'static str> {
        if request["thread"]["type"] == "continue" {
            return Some(
                "continuing a `thread` is not supported, since the server keeps its tools and history; leave `thread` out and send the whole history",
            );
        }
        let defers_search =
            request.list("tools").iter().any(|tool| is_search(tool) && tool["defer_loading"] == true);
        defers_search.then_some("it defers its search tool, so nothing could be found")
    }

    fn read<'a>(&self, message: &'a Value) -> Item<'a> {
        let mut item = Item::new(speaker(message), text_of(&message["content"]));
        let mut running = HashSet::new();
        for block in lasting_blocks(message) {
            if block["type"] == "server_tool_use" {
                running.insert(block.text("id"));
            } else if let Some(answered) = block.text("tool_use_id") {
                running.remove(&Some(answered));
            }
            match block.text("type").unwrap_or_default() {
                "tool_use" => {
                    item.calls.push(ItemCall::new(block.text("id"), block.text("name")));
                    item.argument_tokens += block.get("input").map_or(0, tokens_of);
                    item.is_running |= is_program(&block["caller"]);
                }
                "server_tool_use" | "mcp_tool_use" => {
                    let (id, server) = (block.text("id"), block.text("server_name"));
                    match block.text("name").unwrap_or_default() {
                        name if server.is_some() => item.add_provider_call(id, server, name),
                        // It searches only the catalogue, as the loader's own search does.
                        name if name.starts_with("tool_search_tool_") => {}
                        name if name.ends_with(CODE_EXECUTION) => {
                            item.add_provider_call(id, None, CODE_EXECUTION)
                        }
                        name => item.add_provider_call(id, None, name),
                    }
                }
                "tool_result" => {
                    item.flagged.extend((block["is_error"] == true).then_some(item.results.len()));
                    item.add_result(block.text("tool_use_id"), &block["content"]);
                    item.references.extend(referenced_names(block.list("content")));
                }
                "tool_search_tool_result" => {
                    item.references.extend(referenced_names(block["content"].list("tool_references")));
                }
                "thinking" | "redacted_thinking" => item.has_thinking = true,
                "tool_addition" => item.declares.extend(defined_name(block)),
                // A compaction that failed has no content, and hides nothing.
                "compaction" if block.field("content").is_some() => {
                    item.compacts = true;
                    item.declares.extend(block.list("tool_changes").iter().filter_map(defined_name));
                }
                _ => {}
            }
        }
        item.is_running |= !running.is_empty();
        item
    }

    fn results<'a>(&self, message: &'a mut Value) -> Vec<Option<&'a mut Value>> {
        let results = each_mut(message, "content").filter(|block| block["type"] == "tool_result");
        results.map(|result| result.get_mut("content")).collect()
    }

    fn clears_results(&self, request: &Value) -> bool {
        claude::clears_results(request)
    }

    /// Cloud platforms name the model in the URL.
    fn binds_thinking(&self, request: &Value) -> bool {
        let is_claude = request.text("model").is_some_and(claude::is_named_by);
        claude::binds_thinking(is_claude || request.field("anthropic_version").is_some(), request)
    }

    fn asks_for_summary(&self, request: &Value) -> bool {
        request.field("compaction").is_some()
    }

    fn add_tools(&self, request: &mut Value, mut declarations: Vec<Value>) {
        if request.list("tools").iter().any(is_search) {
            declarations.retain(|tool| !is_search(tool));
        }
        body::extend_list(request, "tools", declarations);
    }

    fn chosen_names<'a>(&self, request: &'a mut Value) -> Vec<&'a mut Value> {
        request.pointer_mut("/tool_choice/name").into_iter().collect()
    }

    fn declare(&self, definition: &Declaration) -> Value {
        if definition.purpose == Purpose::ProviderSearch {
            return json!({"name": SEARCH_TOOL, "type": "tool_search_tool_bm25_20251119"});
        }
        let mut tool = definition.fields("input_schema");
        if definition.purpose == Purpose::Deferred {
            tool["defer_loading"] = true.into();
        }
        tool
    }

    /// An entry's text can quote a server, so it stays out of this message, which has the operator's authority.
    fn tool_changes(&self, insertion: &Insertion<'_>) -> Option<Value> {
        let removal =
            |name| json!({"type": "tool_removal", "tool": {"type": "tool_reference", "name": name}});
        let added = insertion.added.iter().map(|tool| {
            let tool = json!({"type": "tool_definition", "definition": self.declare(tool)});
            json!({"type": "tool_addition", "tool": tool})
        });
        let changes: Vec<_> = insertion.removed.iter().map(removal).chain(added).collect();
        (!changes.is_empty()).then(|| json!({"role": "system", "content": changes}))
    }

    /// Claude may take instructions inside a result for an injection.
    fn joins_results(&self, _: &Value) -> bool {
        false
    }

    fn fit_images(&self, _: &Value, messages: &mut Vec<Value>, left_out: &mut BTreeSet<Digest>) {
        claude::limit_images(self, messages, ("/source/data", usize::MAX), left_out);
    }

    fn markers(&self, _: &Value, _: Caching) -> Option<Markers> {
        Some(claude::markers())
    }

    fn stream(&self) -> Box<dyn Assembly> {
        Box::<stream::AnthropicStream>::default()
    }

    fn output<'a>(&self, response: &'a Value) -> Result<&'a [Value], String> {
        response.get("content").ok_or("it has no `content`")?;
        Ok(std::slice::from_ref(response))
    }

    fn calls(&self, output: &[Value]) -> Result<Vec<ToolCall>, String> {
        let uses = output.iter().flat_map(lasting_blocks).filter(|block| block["type"] == "tool_use");
        uses.map(|block| {
            let mut call = ToolCall::parse(block.text("id"), block.text("name"), &block["input"])?;
            call.0.address.toolset = block.text("toolset_name").map(str::to_owned);
            call.0.address.hosts_own = call.toolset().is_some();
            Ok(call.called_by(&block["caller"]))
        })
        .collect()
    }

    fn ending<'a>(&self, response: &'a Value) -> Option<Ending<'a>> {
        let mut ending = Ending::read(response.get("stop_reason"))?;
        ending.detail = response.field("stop_details");
        // Anthropic's own client runs calls after no other reason.
        ending.clears_calls &= ending.implies_call;
        let is_call = |block: &Value| block["type"] == "incomplete_tool_use";
        ending.implies_call |= response.list("incomplete_content").iter().any(is_call);
        Some(ending)
    }

    fn finished(&self, mut message: Value) -> Value {
        let reason = if self.read(&message).calls.is_empty() { "end_turn" } else { "tool_use" };
        json::set(&mut message, "stop_reason", reason);
        message
    }

    fn to_store(&self, output: &[Value]) -> Vec<Value> {
        let store = |message: &Value| {
            let mut blocks =
                Vec::from_iter(message.text("content").map(|text| self.profile().text_part(text)));
            blocks.extend(lasting_blocks(message).cloned());
            blocks.iter_mut().for_each(|block| prune(block, &["parsed_output"], &["content"]));
            claude::to_store(blocks, is_thinking)
        };
        output.iter().filter_map(store).collect()
    }

    /// The totals cover only the model that answered. Compactions and advisors are billed too, and so is a model
    /// that wrote something before another took over.
    fn usage(&self, usage: &Value, _: &Value) -> Option<TokenUsage> {
        count(usage, &["/input_tokens"])?;
        let steps = usage.list("iterations");
        let was_taken_over = steps.iter().any(|step| step["type"] == "fallback_message");
        let further = steps.iter().filter(|step| match step.text("type") {
            Some("message") => was_taken_over && sum([*step], &["/output_tokens"]) > 0,
            kind => kind != Some("fallback_message"),
        });
        let total = |path| sum(further.clone().chain([usage]), &[path]);
        Some(TokenUsage {
            uncached: total("/input_tokens"),
            cache_read: total("/cache_read_input_tokens"),
            cache_write: total("/cache_creation_input_tokens"),
            cache_write_long: total("/cache_creation/ephemeral_1h_input_tokens"),
            output: total("/output_tokens"),
        })
    }

    /// The provider's code execution takes only text from a tool.
    fn takes_image(&self, image: &Image, reply: &Reply) -> bool {
        claude::takes_image(&image.base64) && reply.address.caller.is_none()
    }

    fn replies(&self, replies: &[Reply]) -> Vec<Value> {
        let result = |reply: &Reply| {
            let reference = |tool: &Declaration| json!({"type": "tool_reference", "tool_name": tool.name});
            let images = reply.images.iter().map(|image| {
                json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}})
            });
            let content: Value = match (reply.revealed.is_empty(), reply.images.is_empty()) {
                // The API takes references only on their own, with no text beside them.
                (false, _) => reply.revealed.iter().map(reference).collect(),
                (true, true) => reply.text_or_placeholder().into(),
                (true, false) => {
                    [self.profile().text_part(&reply.flagged_text())].into_iter().chain(images).collect()
                }
            };
            let mut block =
                json!({"type": "tool_result", "tool_use_id": reply.call_id(), "content": content});
            if let Some(toolset) = &reply.address.toolset {
                json::set(&mut block, "toolset_name", toolset.as_str());
            }
            // The API takes only text in a result that is flagged.
            if reply.is_error && reply.images.is_empty() {
                json::set(&mut block, "is_error", true);
            }
            block
        };
        vec![json!({"role": "user", "content": replies.iter().map(result).collect::<Vec<_>>()})]
    }
}

/// The blocks that go back to the API. Where another model took over, the first one's thinking and unanswered calls do not.
fn lasting_blocks(message: &Value) -> impl Iterator<Item = &Value> {
    let blocks = message.list("content");
    let takeover = blocks.iter().rposition(|block| block["type"] == "fallback");
    let (before, after) = blocks.split_at(takeover.unwrap_or(0));
    let answered: HashSet<_> = before.iter().filter_map(|block| block.text("tool_use_id")).collect();
    let lasts = move |block: &&Value| match block.text("type").unwrap_or_default() {
        "connector_text" => false,
        kind if kind.ends_with("tool_use") => block.text("id").is_some_and(|id| answered.contains(id)),
        _ => !is_thinking(block),
    };
    before.iter().filter(lasts).chain(after)
}

fn is_thinking(block: &Value) -> bool {
    matches!(block.text("type"), Some("thinking" | "redacted_thinking"))
}

fn referenced_names(references: &[Value]) -> impl Iterator<Item = &str> {
    references.iter().filter_map(|reference| reference.text("tool_name"))
}

fn defined_name(addition: &Value) -> Option<&str> {
    addition["tool"]["definition"].text("name")
}

fn is_search(tool: &Value) -> bool {
    tool.text("type").is_some_and(|kind| kind.starts_with("tool_search_tool_"))
}
