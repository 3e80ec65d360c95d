//! The prefix holds through loads and changes of catalogue.

use serde_json::{Value, json};
use tool_attention::event::PrefixBreak;
use tool_attention::gate::{Policy, Precondition, Rule};
use tool_attention::wire::Refusal;
use tool_attention::{Agent, Delivery, Dialect};

use crate::host::*;

fn lazy(servers: &[(&str, Vec<Value>)]) -> Host {
    Host::new(lazy_gate(registry(servers), Policy::new()))
}

#[test]
fn a_searched_tool_arrives_in_the_history_and_append_delivery_reports_its_break() {
    let gate = lazy_gate(
        registry(&[("s", vec![tool("read_note", ""), tool("book_room", "Book it.")])]),
        Policy::new().rule(Rule::new("s/read_note").pin()),
    );
    for dialect in DIALECTS {
        let mut host = Host::with(gate.clone(), dialect, |loader| loader);
        let first = host.say(&"history ".repeat(20_000));
        let (_, second) = host.call("find_tools", json!({"query": "select:book_room"}));
        assert!(appended(dialect, &first, &second).contains("Book it."));

        let mut host = Host::with(gate.clone(), dialect, |loader| loader.delivery(Delivery::Append));
        assert_eq!(resident(host.say("hello").body()), ["find_tools", "s__read_note", "read_result"]);
        let (_, second) = host.call("find_tools", json!({"query": "select:book_room"}));
        assert_eq!(resident(second.body()), ["find_tools", "s__read_note", "read_result", "s__book_room"]);
        assert_eq!(second.report().prefix_break(), Some(PrefixBreak::ToolsAppended));
        let (verdict, third) = host.call("s__book_room", json!({}));
        run(verdict);
        appended(dialect, &second, &third);
    }
}

#[test]
fn loading_ahead_after_signed_thinking_changes_nothing_before_it() {
    for delivery in [Delivery::Proxy, Delivery::Native] {
        let mut host =
            Host::with(eager_gate(sample_registry(), Policy::new()), Dialect::Anthropic, |loader| {
                loader.signatures(false).delivery(delivery)
            });
        let first = host.say("hello");
        host.history().push(json!({"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}, {"type": "text", "text": "Hi."}]}));
        let second = host.say("quote shipping prices for a 2 kg package");
        assert!(appended(host.dialect, &first, &second).contains("shipping__quote_shipping"));
        assert_eq!(first.body()["tools"], second.body()["tools"]);
    }
}

#[test]
fn joined_entries_add_no_message_and_are_not_doubled_when_fed_back_in() {
    let ask = "quote shipping prices for a 2 kg package";
    for content in [json!(ask), json!([{"type": "text", "text": ask}])] {
        let gate = eager_gate(sample_registry(), Policy::new());
        let mut host =
            Host::with(gate, Dialect::OpenAiChat, |loader| loader.signatures(false).join_entries(true));
        host.history().push(json!({"role": "user", "content": content}));
        host.prepare();
        // A second entry at the same place, and then one after a result.
        host.loader.prefetch(&host.gate, "refund_payment").unwrap();
        let first = host.prepare();
        host.replace_server("crm", vec![tool("find_lead", "")]);
        let (_, second) = host.call("find_tools", json!({"query": "select:get_export"}));
        assert!(appended(host.dialect, &first, &second).contains("find_lead"));

        let messages = second.body()["messages"].as_array().unwrap();
        let roles: Vec<_> = messages.iter().map(|message| &message["role"]).collect();
        assert_eq!(roles, ["system", "user", "assistant", "tool"]);
        assert_eq!(messages[1]["content"].is_string(), content.is_string());
        assert_eq!(messages[1].to_string().matches("<tool-update>").count(), 2);
        host.restart();
        host.request = second.body().clone();
        let again = host.prepare();
        assert_eq!((again.body(), again.report().prefix_break()), (second.body(), None));
    }
}

#[test]
fn a_joined_entry_is_found_in_a_wrapped_string_and_in_bedrocks_result() {
    for dialect in [Dialect::OpenAiChat, Dialect::Bedrock] {
        let gate = lazy_gate(sample_registry(), Policy::new());
        let mut host = Host::with(gate, dialect, |loader| loader.join_entries(true));
        host.say("hello");
        host.loader.prefetch(&host.gate, "refund_payment").unwrap();
        host.request = host.call("find_tools", json!({"query": "zzz"})).1.into_body();
        let content = &mut host.history().last_mut().unwrap()["content"];
        match content.as_array() {
            Some(blocks) => assert!(blocks.len() == 1 && blocks[0]["toolResult"]["content"][1].is_object()),
            None => *content = json!([{"type": "text", "text": content.take()}]),
        }
        let again = host.prepare();
        assert_eq!(again.body()["messages"].to_string().matches("<tool-update>").count(), 1);
        assert_eq!(again.report().prefix_break(), None);
    }
}

#[test]
fn the_order_of_servers_and_keys_changes_no_byte() {
    let send = r#"[{"name": "send", "description": "Send mail.", "inputSchema": {"type": "object", "properties": {"to": {}, "body": {}}}}]"#;
    let reordered = r#"[{"inputSchema": {"properties": {"to": {}, "body": {}}, "type": "object"}, "description": "Send mail.", "name": "send"}]"#;
    let (mail, cal) =
        (("mail", serde_json::from_str(send).unwrap()), ("cal", vec![tool("add", "Add an event.")]));
    for (dialect, delivery) in frozen_modes() {
        let mut hosts = [[mail.clone(), cal.clone()], [cal.clone(), mail.clone()]].map(|servers| {
            Host::with(
                eager_gate(registry(&servers), Policy::new().rule(Rule::new("cal/*").pin())),
                dialect,
                |loader| loader.delivery(delivery),
            )
        });
        let [a, b] = hosts.each_mut().map(|host| host.say("send mail").into_body());
        assert_eq!(a.to_string(), b.to_string());
        hosts[0].replace_server("mail", serde_json::from_str(reordered).unwrap());
        assert_eq!(hosts[0].prepare().body().to_string(), a.to_string());
    }
}

#[test]
fn parameters_keep_their_order_wherever_a_tool_is_declared() {
    let address = json!({"type": "object", "properties": {"zip_first": {}, "city_second": {}}});
    let properties = json!({"to_third": {}, "address": address, "body_fourth": {}});
    let send =
        json!({"name": "send", "description": "Send mail.", "inputSchema": {"properties": properties}});
    for (dialect, delivery) in frozen_modes() {
        for policy in [Policy::new(), Policy::new().rule(Rule::new("mail/*").pin())] {
            if delivery == Delivery::Proxy && policy == Policy::new() {
                continue;
            }
            let gate = eager_gate(registry(&[("mail", vec![send.clone()])]), policy);
            let mut host = Host::with(gate, dialect, |loader| loader.delivery(delivery));
            host.loader.prefetch(&host.gate, "mail/send").unwrap();
            let body = host.say("Go on.").into_body().to_string();
            let is_ordered = |names: &[&str]| names.iter().map(|name| body.rfind(name).unwrap()).is_sorted();
            assert!(is_ordered(&["to_third", "zip_first", "city_second", "body_fourth"]), "{body}");
        }
    }
}

#[test]
fn call_tool_asks_for_the_name_before_the_arguments() {
    let gate = eager_gate(registry(&[("mail", vec![tool("send", "Send mail.")])]), Policy::new());
    let body = Host::with(gate, Dialect::OpenAiChat, |loader| loader).say("Hello.").into_body();
    let declared = body["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]);
    let call_tool = declared.into_iter().find(|tool| tool["name"] == "call_tool").unwrap();
    let names: Vec<_> = call_tool["parameters"]["properties"].as_object().unwrap().keys().collect();
    assert_eq!(names, ["name", "arguments"]);
}

#[test]
fn a_late_server_is_announced_by_a_notice() {
    let mut host = lazy(&[("wiki", vec![tool("wiki_read", "")])]);
    let first = host.say("hello");
    host.replace_server("crm", vec![tool("find_lead", "Find a lead.")]);
    let second = host.say("again");
    let notice = appended(host.dialect, &first, &second);
    assert!(notice.contains("New tools") && notice.contains("find_lead") && !notice.contains("wiki_read"));
    assert!(!appended(host.dialect, &second, &host.say("once more")).contains("find_lead"));
}

#[test]
fn a_flapping_precondition_changes_no_byte() {
    let policy = Policy::new()
        .rule(Rule::new("s/print_label").precondition(Precondition::Milestone("printer_up".into())).pin());
    for (dialect, delivery) in frozen_modes() {
        let mut host = Host::with(
            eager_gate(registry(&[("s", vec![tool("print_label", "")])]), policy.clone()),
            dialect,
            |loader| loader.delivery(delivery),
        );
        host.agent = Agent::new().milestone("printer_up");
        let first = host.say("print a label");
        host.agent = Agent::new();
        let second = host.say("print another");
        let refused = reply(host.check("s__print_label", json!({})));
        assert!(
            refused.refusal() == Some(Refusal::PreconditionUnmet)
                && refused.text().contains("temporarily unavailable")
        );
        host.agent = Agent::new().milestone("printer_up");
        let third = host.say("and a third");
        assert!(
            !(appended(dialect, &first, &second) + &appended(dialect, &second, &third))
                .contains("print_label")
        );
        run(host.check("s__print_label", json!({})));
    }
}

#[test]
fn a_restore_that_races_a_reconnect_leaves_the_server_pending() {
    let servers = [("wiki", vec![tool("read", "")]), ("crm", vec![tool("find_lead", "")])];
    let mut host = lazy(&servers);
    host.say("hello");
    host.search("select:find_lead");
    let before = host.prepare();
    host.restart();
    host.set_registry(registry(&servers[..1]));
    assert_eq!(host.prepare().body(), before.body());
    assert!(!appended(host.dialect, &before, &host.say("again")).contains("tool-update"));
    assert_eq!(refusal(host.check("crm__find_lead", json!({}))), Refusal::Unavailable);
    host.set_registry(registry(&servers));
    run(host.check("crm__find_lead", json!({})));
}

#[test]
fn a_server_that_goes_down_returns_and_leaves_is_announced_each_time() {
    let mut host = lazy(&[("wiki", vec![tool("read", "")]), ("crm", vec![tool("find_lead", "")])]);
    host.say("hello");
    host.search("select:find_lead");
    let up = host.gate.registry().clone();
    for (registry, notice, refused) in [
        (
            up.with_server_unavailable("crm"),
            "Temporarily unavailable: the tools of crm",
            Some(Refusal::Unavailable),
        ),
        (up.clone(), "Available again: the tools of crm", None),
        (up.without_server("crm"), "No longer available: crm__find_lead", Some(Refusal::Removed)),
    ] {
        let before = host.prepare();
        host.set_registry(registry);
        assert!(
            appended(host.dialect, &before, &host.say("next"))
                .contains(&format!(r"beside the point.\n{notice}\n</tool-update>"))
        );
        match refused {
            Some(refused) => assert_eq!(refusal(host.check("crm__find_lead", json!({}))), refused),
            None => drop(run(host.check("crm__find_lead", json!({})))),
        }
    }
}

#[test]
fn a_servers_tools_can_change_between_two_calls_of_one_turn() {
    let mut host = lazy(&[("db", vec![tool("connect", "")]), ("wiki", vec![tool("read", "")])]);
    host.say("hello");
    host.search("select:connect,read");
    host.replace_server("db", vec![tool("query", ""), tool("disconnect", "")]);
    assert_eq!(loaded(&host.search("query"))[0], "db/query");
    assert_eq!(refusal(host.proxy("db__connect", json!({}))), Refusal::Removed);
    run(host.proxy("wiki__read", json!({})));
}

#[test]
fn a_changed_schema_is_refused_with_the_new_one_and_loads_again() {
    let resize = |parameter: &str| vec![tool_with("resize", "", json!({parameter: {"type": "integer"}}))];
    for (dialect, delivery) in frozen_modes().into_iter().chain([(Dialect::OpenAiChat, Delivery::Append)]) {
        if delivery == Delivery::ProviderSearch {
            continue;
        }
        let mut host =
            Host::with(lazy_gate(registry(&[("s", resize("px"))]), Policy::new()), dialect, |loader| {
                loader.delivery(delivery).run_unloaded(true)
            });
        host.say("hello");
        host.search("select:resize");
        let before = host.prepare();
        host.replace_server("s", resize("width"));
        let refused = reply(host.clone().check("s__resize", json!({"px": 5})));
        assert!(refused.refusal() == Some(Refusal::Changed) && refused.text().contains("width"));

        assert!(appended(dialect, &before, &host.say("next")).contains("no longer hold: s__resize"));
        assert_eq!(refusal(host.clone().check("s__resize", json!({"px": 5}))), Refusal::Changed);
        assert_eq!(loaded(&host.search("select:resize")), ["s/resize"]);
        assert!(prompt(dialect, host.prepare().body()).concat().contains("width"), "{dialect} {delivery}");
        run(host.check("s__resize", json!({"width": 5})));
    }
}

#[test]
fn a_revoked_scope_takes_effect_on_the_next_call_and_leaves_the_prefix() {
    let mut host =
        Host::new(lazy_gate(sample_registry(), Policy::new().rule(Rule::new("chat/*").scope("chat"))));
    host.agent = Agent::new().scopes(["chat"]);
    host.say("hello");
    host.search("select:list_channels");
    let before = host.prepare();
    host.agent = Agent::new();
    assert_eq!(refusal(host.check("chat__list_channels", json!({}))), Refusal::OutOfScope);
    assert!(!appended(host.dialect, &before, &host.say("next")).contains("chat"));
}

#[test]
fn the_hosts_edits_are_reported_and_leave_loaded_tools_usable() {
    for dialect in [Dialect::Anthropic, Dialect::OpenAiChat] {
        let mut host = Host::with(eager_gate(sample_registry(), Policy::new()), dialect, |loader| loader);
        host.say("list the chat channels");
        let system = if dialect == Dialect::Anthropic {
            &mut host.request["system"]
        } else {
            &mut host.request["messages"][0]["content"]
        };
        *system = "It is now noon.".into();
        let edited = host.say("thanks");
        assert_eq!(edited.report().prefix_break(), Some(PrefixBreak::HostEdit));
        assert!(edited.report().loaded().is_empty());
        run(host.check("chat__list_channels", json!({})));
    }
}
