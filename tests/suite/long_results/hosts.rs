//! Long results under each way of embedding the gate.

use tool_attention::wire::Message;
use tool_attention::{Agent, Batch, LazyLoader, Session, ToolCall};

use super::*;

#[test]
fn the_hosts_own_results_are_shortened_only_if_it_asks() {
    let log = numbered_lines(900);
    for (sizes, is_whole) in [(sizes(), true), (sizes().host_tools(["bash"]), false)] {
        let mut host = host(Dialect::Anthropic, sizes);
        host.request["tools"] = json!([{"name": "bash", "input_schema": {"type": "object"}}]);
        host.prepare();
        let call = host.model_calls("bash", json!({}));
        let _ = host.loader.check(&host.gate, &host.agent, &call);
        assert_eq!(last_result(host.dialect, &host.answer(call.reply(&log))) == log, is_whole);
    }
}

#[test]
fn results_stay_whole_where_nothing_could_be_read() {
    let log = numbered_lines(9_000);
    let mut off = Host::with(gate(Policy::new()), Dialect::Anthropic, |loader| loader.long_results(None));
    let mut shadow = Host::with(gate(Policy::new()), Dialect::Anthropic, |loader| loader.shadow(true));
    let mut namesake = Host::new(gate(Policy::new()));
    namesake.request["tools"] = json!([{"name": "read_result", "input_schema": {"type": "object"}}]);
    for (host, read_tools) in [(&mut off, 0), (&mut shadow, 0), (&mut namesake, 1)] {
        assert_eq!(host.say("Go on.").body().to_string().matches("read_result").count(), read_tools);
        assert_eq!(shown(host, &log), log);
    }
    assert!(matches!(namesake.check("read_result", json!({})), tool_attention::Verdict::Pass(_)));

    let mut stored = host(Dialect::OpenAiResponses, sizes());
    stored.history().clear();
    stored.request["previous_response_id"] = "resp_1".into();
    assert_eq!(shown(&mut stored, &log), log);
}

#[test]
fn the_providers_own_code_gets_a_whole_result() {
    let (mut host, log) = (host(Dialect::Anthropic, sizes()), numbered_lines(900));
    let call = host.model_calls("web__fetch", json!({}));
    host.history().last_mut().unwrap()["content"][0]["caller"] =
        json!({"type": "code_execution_20250825", "tool_id": "s1"});
    assert_eq!(last_result(host.dialect, &host.answer(call.reply(&log))), log);
}

#[test]
fn a_result_in_parts_keeps_its_images_and_its_cache_marker() {
    let mut host = host(Dialect::Anthropic, sizes());
    returns(&mut host, "web__fetch", "ok");
    let image = json!({"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}});
    let marked = json!({"type": "text", "text": "The end.", "cache_control": {"type": "ephemeral"}});
    host.history().last_mut().unwrap()["content"][0]["content"] =
        json!([{"type": "text", "text": numbered_lines(900)}, image, marked]);
    let body = host.prepare().into_body();
    let parts = body["messages"][2]["content"][0]["content"].as_array().unwrap();
    assert_eq!((parts.len(), &parts[0], &parts[1]["cache_control"]), (2, &image, &marked["cache_control"]));
    assert!(inside(parts[1]["text"].as_str().unwrap()).ends_with("The end."));
}

#[test]
fn a_result_that_the_host_stores_as_json_is_shortened_too() {
    let rows = json!({"rows": vec![json!({"a": 1}); 900], "total": 900});
    for (dialect, place, stored) in [
        (Dialect::Gemini, "/parts/0/functionResponse/response", rows.clone()),
        (Dialect::Bedrock, "/content/0/toolResult/content", json!([{"json": rows}])),
    ] {
        let mut host = host(dialect, sizes());
        returns(&mut host, "web__fetch", "ok");
        *host.history().last_mut().unwrap().pointer_mut(place).unwrap() = stored;
        let short = last_result(dialect, &host.prepare());
        assert_eq!(inside(&read(&mut host, &short, json!({"path": "/total"}))), "900");
    }
}

#[test]
fn batches_answer_a_read_also_after_a_restore() {
    for (dialect, restores) in DIALECTS.into_iter().flat_map(|dialect| [(dialect, false), (dialect, true)]) {
        let mut host = host(dialect, sizes());
        let short = shown(&mut host, &numbered_lines(900));
        host.model_calls("read_result", json!({"result": handle(&short), "from": 450, "to": 450}));
        let response = dialect.assume_finished(&host.history().pop().unwrap());
        if restores {
            host.restart();
        }
        let mut batches = host.loader.receive(&response).unwrap();
        let Batch::Done(round) = batches.advance(&mut host.loader, &host.gate, &host.agent).unwrap() else {
            panic!()
        };
        host.history().extend(round.messages().iter().cloned());
        assert_eq!(inside(&last_result(dialect, &host.prepare())), "entry 450 of the log\n");
    }
}

#[test]
fn a_step_names_the_results_to_replace() {
    let (gate, agent, log) = (gate(Policy::new()), Agent::new(), numbered_lines(9_000));
    let mut loader = LazyLoader::new(None);
    let calls = ["a", "b"].map(|id| ToolCall::new(id, "web__fetch", json!({})));
    let mut history = vec![
        Message::user("Go on."),
        Message::assistant("").call(&calls[0]).call(&calls[1]),
        Message::user("").result("a", "ok").result("b", &log),
    ];
    let step = loader.step(&gate, &agent, &history).unwrap();
    assert!(step.tools().iter().any(|tool| tool.name() == "read_result"));
    assert_eq!(step.result(2, 0), None);

    let mut loader = LazyLoader::from_json(&loader.to_json()).unwrap();
    let call = ToolCall::new(
        "c",
        "read_result",
        json!({"result": handle(step.result(2, 1).unwrap()), "from": 9_000}),
    );
    let answer = reply(loader.check(&gate, &agent, &call));
    history.extend([Message::assistant("").call(&call), Message::user("").result("c", answer.text())]);
    let next = loader.step(&gate, &agent, &history).unwrap();
    assert_eq!(next.result(2, 1), step.result(2, 1));
    assert_eq!(inside(next.result(4, 0).unwrap()), "entry 9000 of the log\n");
}

#[test]
fn a_session_keeps_its_latest_results() {
    let (gate, agent, mut session) = (gate(Policy::new()), Agent::new(), Session::new());
    assert!(session.tools(&gate, &agent).unwrap().iter().any(|tool| tool["name"] == "read_result"));
    let call = run(session.check(&gate, &agent, &ToolCall::new("1", "web__fetch", json!({}))));
    assert_eq!(session.shorten(&gate, &call, "ok"), None);
    let shorts =
        ["a", "b", "c"].map(|letter| session.shorten(&gate, &call, &letter.repeat(12 << 20)).unwrap());
    let pages = shorts.map(|short| {
        let arguments = json!({"name": "read_result", "arguments": {"result": handle(&short)}});
        reply(session.check(&gate, &agent, &ToolCall::new("2", "call_tool", arguments))).text().to_owned()
    });
    assert!(pages[0].contains("no result with this handle"));
    assert!(inside(&pages[1]).starts_with("bbb") && inside(&pages[2]).starts_with("ccc"));
}

#[cfg(feature = "script")]
#[test]
fn a_script_takes_the_whole_result_as_a_value() {
    use tool_attention::script::{Limits, Progress, Script};

    let mut host = host(Dialect::Anthropic, sizes());
    let numbers = shown(&mut host, &json!((1..=2_000).collect::<Vec<_>>()).to_string());
    let log = shown(&mut host, &numbered_lines(900));
    let code = format!(
        "const [numbers, log] = await Promise.all(['{}', '{}'].map(result => read_result({{result}})));
         return [numbers.reduce((a, b) => a + b), log.trim().split('\\n').length].join();",
        handle(&numbers),
        handle(&log)
    );
    let mut script =
        Script::in_process(&ToolCall::new("s", "run_script", json!({"code": code})), Limits::default());
    let Progress::Done(reply) = script.advance(&mut host.loader, &host.gate, &host.agent).unwrap() else {
        panic!()
    };
    assert_eq!(reply.text(), "2001000,900");
}

#[test]
fn sizes_that_cannot_work_are_an_error() {
    for sizes in [sizes().show(600), sizes().show(0), sizes().over(0)] {
        assert!(LazyLoader::builder(None).long_results(sizes.clone()).build().is_err());
        assert!(Session::new().long_results(sizes).is_err());
    }
}
