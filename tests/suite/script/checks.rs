//! Every call of a script passes the gate.

use serde_json::json;
use tool_attention::event::{EventKind, Ruling, Via};
use tool_attention::gate::{Policy, Precondition, Rule, Settings};
use tool_attention::loader::Recording;
use tool_attention::script::{Progress, Script};
use tool_attention::stub::Language;
use tool_attention::{Agent, Dialect, ErrorKind, LazyLoader, ToolCall, Verdict};

use super::{Host, assert_fails, output};

const REFUND: &str = "await shop__list_orders(); await shop__refund({id: 7}); return 'done'";

#[test]
fn a_confirmation_pauses_the_script_and_continuing_repeats_nothing() {
    let mut host = Host::new();
    host.loader = LazyLoader::builder(None)
        .signatures(false)
        .run_unloaded(true)
        .recording(Recording::Decisions)
        .build()
        .unwrap();
    let mut script = host.start(REFUND);
    let Progress::Confirm(call) = host.proceed(&mut script) else { panic!() };
    assert_eq!((call.tool().as_str(), call.arguments()), ("shop/refund", &json!({"id": 7})));
    assert_eq!(host.advance(&mut script), Progress::Confirm(call.clone()));
    assert_eq!(host.ran(), "list_orders");

    script.approve(call.ticket()).unwrap();
    assert_eq!(host.finish(&mut script).text(), "done");
    assert_eq!(host.ran(), "list_orders refund");
    assert!(host.loader.pending().is_empty());

    let (mut rulings, mut outcomes) = (Vec::new(), 0);
    for event in host.loader.take_events(0) {
        match event.kind {
            EventKind::Call(call) if call.via == Via::Script => rulings.push(call.ruling),
            EventKind::Outcome(_) => outcomes += 1,
            other => panic!("{other:?}"),
        }
    }
    assert_eq!((rulings, outcomes), (vec![Ruling::Run, Ruling::Confirm, Ruling::Approved], 2));
}

#[test]
fn a_denial_is_an_exception_with_its_reason() {
    let mut host = Host::new();
    let mut script = host.start(REFUND);
    let Progress::Confirm(call) = host.proceed(&mut script) else { panic!() };
    script.deny(call.ticket(), "Too late.").unwrap();
    assert_eq!(
        host.finish(&mut script).text(),
        "The script failed: ToolError: This call was not approved. Too late. (line 1)\n\
         These calls ran, and no others:\n- shop__list_orders succeeded (1×)"
    );
}

#[test]
fn one_approval_covers_one_call() {
    let mut host = Host::new();
    let mut script = host.start("await Promise.all([shop__refund({id: 7}), shop__refund({id: 7})])");
    let Progress::Confirm(first) = host.proceed(&mut script) else { panic!() };
    script.approve(first.ticket()).unwrap();
    assert!(matches!(host.proceed(&mut script), Progress::Confirm(second) if second != first));
    assert_eq!(script.approve(first.ticket()).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(host.ran(), "refund");
}

#[test]
fn a_scope_that_is_revoked_stops_calls_that_were_approved_or_already_started() {
    let mut host = Host::new();
    let mut script =
        host.start("return (await Promise.allSettled([shop__refund(), shop__note()])).map(r => r.status)");
    let Progress::Confirm(call) = host.proceed(&mut script) else { panic!() };
    script.approve(call.ticket()).unwrap();
    host.agent = Agent::new();
    assert_eq!(host.finish(&mut script).text(), r#"["rejected","rejected"]"#);
    assert_eq!(host.ran(), "");
}

#[test]
fn a_tool_outside_the_scopes_looks_like_one_that_does_not_exist() {
    let probe = "const seen = [typeof shop__payroll_run, Object.getOwnPropertyNames(globalThis)];
        const calls = [shop__echo(), shop__payroll_run(), shop__echo()];
        await Promise.all(calls.map((call, n) => call.then(() => seen.push(n), e => seen.push(`${e} ${e.stack}`))));
        return seen";
    let (mut hidden, mut absent) =
        (Host::new(), Host::with_tools(&["echo", "broken", "list_orders", "note", "refund", "ship"]));
    let reply = hidden.run(probe);
    assert_eq!(reply, absent.run(probe));
    assert!(reply.text().contains("ToolError") && !reply.text().contains("shop__refund"), "{}", reply.text());
    assert!(!hidden.ran().contains("payroll"));
}

#[test]
fn a_precondition_can_be_met_earlier_in_the_script() {
    assert_fails(&mut Host::new(), "await shop__ship()", "temporarily unavailable");
    for code in [
        "await shop__list_orders(); await shop__ship()",
        "await Promise.all([shop__list_orders(), shop__ship()])",
    ] {
        let mut host = Host::new();
        assert!(!host.run(code).is_error());
        assert_eq!(host.ran(), "list_orders ship");
    }
}

#[test]
fn reads_run_together_and_other_calls_alone_and_in_order() {
    let mut host = Host::new();
    let reply = host.run(
        "const tools = [shop__echo, shop__list_orders, shop__note, shop__note, shop__echo, shop__echo];
         return (await Promise.all(tools.map((tool, id) => tool({id})))).map(result => result.id)",
    );
    assert_eq!(reply.text(), "[0,1,2,3,4,5]");
    assert_eq!(host.ran(), "echo+list_orders note note echo+echo");
}

#[cfg(feature = "validate")]
#[test]
fn arguments_are_checked_and_repaired() {
    assert_fails(&mut Host::new(), "await shop__note({id: 'seven'})", "Invalid arguments");
    assert_eq!(output("return shop__note({id: '7'})"), r#"{"id":7}"#);
}

#[test]
fn a_failure_names_its_line_and_the_calls_that_had_run() {
    let reply = Host::new().run("print('so far');\nawait shop__echo(); await shop__note({id: 1});\nawait shop__broken();\nawait shop__note()");
    assert!(reply.is_error());
    assert_eq!(
        reply.text(),
        "so far\nThe script failed: ToolError: disk full (line 3)\nThese calls ran, and no others:\n\
         - shop__echo succeeded (1×)\n- shop__note({\"id\":1}) succeeded\n- shop__broken({}) failed"
    );
    assert_eq!(output("try { await shop__broken() } catch (error) { return error.message }"), "disk full");
}

#[test]
fn calls_that_nothing_awaits_still_run_and_their_failures_are_reported() {
    let mut host = Host::new();
    assert_eq!(host.run("[1, 2].forEach(async id => print((await shop__note({id})).id))").text(), "1\n2");
    assert_fails(&mut Host::new(), "shop__broken(); return 'fine'", "disk full");
    assert_eq!(
        output("const late = shop__broken(); await shop__echo(); return late.catch(() => 'caught')"),
        "caught"
    );
}

#[test]
fn calls_that_a_failed_script_had_only_started_do_not_run() {
    let mut host = Host::new();
    assert_fails(
        &mut host,
        "shop__note(); throw new Error('oops')",
        "Error: oops (line 1)\nNo tool call ran.",
    );
    assert_eq!(host.ran(), "");
}

#[test]
fn the_stub_of_an_unloaded_tool_reaches_the_model_even_if_the_script_catches_the_refusal() {
    let mut host = Host::new();
    host.gate = host.gate.with_settings(Settings::new().whole_catalogue_budget(0).top_k(0)).unwrap();
    host.loader = LazyLoader::builder(Dialect::Anthropic)
        .signatures(false)
        .scripts(Language::TypeScript)
        .build()
        .unwrap();
    let mut messages = vec![json!({"role": "user", "content": "Hello"})];
    let code = "return shop__echo({id: 1}).catch(() => 'refused')";
    let mut attempt = |id: &str| {
        host.loader.prepare(&host.gate, &host.agent, &json!({"messages": messages})).unwrap();
        let call = ToolCall::new(id, "run_script", json!({"code": code}));
        assert!(matches!(host.loader.check(&host.gate, &host.agent, &call), Verdict::Pass(_)));
        let reply = host.finish(&mut Script::in_process(&call, host.limits));
        let block = json!({"type": "tool_use", "id": id, "name": "run_script", "input": call.arguments()});
        messages.push(json!({"role": "assistant", "content": [block]}));
        messages.extend(Dialect::Anthropic.replies(std::slice::from_ref(&reply)));
        reply.text().to_owned()
    };
    let first = attempt("a");
    assert!(first.starts_with("refused\n") && first.contains("declare function shop__echo("), "{first}");
    assert_eq!(attempt("b"), r#"{"id":1}"#);
}

#[test]
fn a_script_cannot_reach_the_hosts_own_tools() {
    let mut host = Host::new();
    host.loader = LazyLoader::builder(Dialect::Anthropic).scripts(Language::TypeScript).build().unwrap();
    let own = json!({"name": "host__shell", "input_schema": {"type": "object"}});
    let request = json!({"tools": [own], "messages": [{"role": "user", "content": "Hello"}]});
    host.loader.prepare(&host.gate, &host.agent, &request).unwrap();
    assert_fails(&mut host, "await host__shell()", "No tool call ran.");
    assert_fails(&mut host, "await run_script({code: ''})", "run_script is not defined");
}

#[test]
fn a_call_takes_exactly_one_answer() {
    let mut host = Host::new();
    let mut script = host.start("return shop__echo()");
    let Progress::Run(calls) = host.advance(&mut script) else { panic!() };
    let early = script.advance(&mut host.loader, &host.gate, &host.agent).unwrap_err();
    assert_eq!(early.to_string(), "the call `s.1` was handed out and has no answer yet");
    script.answer(&calls[0], Ok(json!(1))).unwrap();
    assert!(script.answer(&calls[0], Ok(json!(2))).is_err());
    let reply = host.finish(&mut script);
    assert_eq!((reply.call_id(), reply.text()), ("s", "1"));
    assert_eq!(host.advance(&mut script), Progress::Done(reply));
}

#[test]
fn any_tool_name_is_a_callable_function_and_keys_keep_their_spelling() {
    let names = ["class", "3d-view", "a-b", "a.b", "a_b", "a$b", "größe"];
    let mut host = Host::with_tools(&names);
    let tools = names.map(|name| host.gate.registry().get(format!("shop/{name}")).unwrap());
    let calls =
        tools.map(|tool| format!("await {}({{'x-y': 1, class: 2}});", Language::TypeScript.identifier(tool)));
    assert!(!host.run(&calls.concat()).is_error());
    assert_eq!(host.ran(), names.join(" "));
    assert!(host.batches.iter().all(|calls| *calls[0].arguments() == json!({"x-y": 1, "class": 2})));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_script_can_be_held_across_an_await_in_a_spawned_task() {
    let task = |id: u64| async move {
        let mut host = Host::new();
        let mut script = host.start(&format!(
            "let n = {id}; for (let i = 0; i < 5; i++) n = await shop__echo({{n}}); return n"
        ));
        loop {
            match host.advance(&mut script) {
                Progress::Run(calls) => {
                    tokio::task::yield_now().await;
                    script
                        .answer(&calls[0], Ok(json!(calls[0].arguments()["n"].as_u64().unwrap() * 2)))
                        .unwrap();
                }
                Progress::Done(reply) => return assert_eq!(reply.text(), (id * 32).to_string()),
                other => panic!("{other:?}"),
            }
        }
    };
    (0..8).map(task).collect::<tokio::task::JoinSet<_>>().join_all().await;
}

#[test]
fn a_call_of_unknown_outcome_is_not_taken_for_a_failure() {
    let mut host = Host::new();
    let once = Rule::new("shop/note").precondition(!Precondition::Succeeded("shop/note".into()));
    host.gate = host.gate.with_policy(Policy::new().rule(once)).unwrap();
    let mut script = host.start("try { await shop__note() } catch { await shop__note() }");
    let Progress::Run(calls) = host.advance(&mut script) else { panic!() };
    script.answer_unknown(&calls[0], "timed out").unwrap();
    assert!(host.finish(&mut script).text().ends_with("- shop__note({}) may have succeeded"));
    assert_eq!(host.ran(), "");
}
