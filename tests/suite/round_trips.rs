//! The loop from a whole response to the messages to store: tickets, revisions, crashes and forks.

use serde_json::{Value, json};
use tool_attention::event::EventKind;
use tool_attention::gate::{CallRule, Condition, Policy, Precondition, Risk, Rule};
use tool_attention::loader::{Batch, Batches, Recording, Round};
use tool_attention::wire::{Refusal, Stop};
use tool_attention::{Call, Dialect, ErrorKind, Gate, LazyLoader, Outcome, Verdict};

use crate::host::*;

/// `pay` needs confirmation, `refund` needs a `verify`, and one mail may be sent. The request declares `bash`.
fn host(dialect: Dialect) -> Host {
    let policy = Policy::new()
        .rule(Rule::new("s/pay").risk(Risk::Irreversible))
        .rule(Rule::new("s/refund").precondition(Precondition::Succeeded("s/verify".into())))
        .call_rule(CallRule::refuse("one-mail", ["s/mail"]).unless(Condition::calls_at_most(1)));
    let mut tools = ["verify", "refund", "mail"].map(|name| tool(name, "")).to_vec();
    tools.push(tool_with("pay", "", json!({"sum": {"type": "number"}})));
    let gate = Gate::builder(registry(&[("s", tools)])).policy(policy).build().unwrap();
    let mut host = Host::with(gate, dialect, |loader| {
        loader.host_tools(["bash"]).signatures(false).run_unloaded(true).recording(Recording::Decisions)
    });
    host.say("hello");
    host
}

/// A whole response with one call, which always has the same id.
fn calling(host: &Host, name: &str, arguments: Value) -> Value {
    let mut model = Host { calls: 0, ..host.clone() };
    model.model_calls(name, arguments);
    host.dialect.assume_finished(model.history().last().unwrap())
}

fn advance(host: &mut Host, batches: &mut Batches) -> Result<Batch, tool_attention::Error> {
    batches.advance(&mut host.loader, &host.gate, &host.agent)
}

fn asked(host: &mut Host, sum: u32) -> (Batches, Call) {
    let mut batches = host.loader.receive(&calling(host, "s__pay", json!({"sum": sum}))).unwrap();
    let Batch::Confirm(call) = advance(host, &mut batches).unwrap() else { panic!("no confirmation") };
    (batches, call)
}

/// Runs what is handed out, with this result.
fn finish(host: &mut Host, batches: &mut Batches, text: &str, outcome: Outcome) -> Round {
    loop {
        match advance(host, batches).unwrap() {
            Batch::Run(calls) => batches.answer(calls[0].reply(text), outcome).unwrap(),
            Batch::Pass(call) => batches.answer(call.reply(text), outcome).unwrap(),
            Batch::Confirm(call) => panic!("{call:?} asks"),
            Batch::Done(round) => return round,
        }
    }
}

fn store(host: &mut Host, round: &Round) {
    host.history().extend_from_slice(round.messages());
    host.prepare();
}

fn restored(batches: &Batches) -> Batches {
    serde_json::from_str(&serde_json::to_string(batches).unwrap()).unwrap()
}

#[test]
fn an_approval_that_arrives_twice_does_not_approve_the_next_call() {
    for dialect in DIALECTS {
        let mut host = host(dialect);
        let (mut batches, small) = asked(&mut host, 5);
        assert!(batches.approve(small.id()).unwrap_err().to_string().contains("ticket()"));
        batches.approve(small.ticket()).unwrap();
        let round = finish(&mut host, &mut batches, "paid", Outcome::Succeeded);
        store(&mut host, &round);

        for sum in [5_000, 5] {
            let mut host = host.clone();
            let (mut batches, next) = asked(&mut host, sum);
            assert_eq!(next.id(), small.id());
            assert_eq!(batches.approve(small.ticket()).unwrap_err().kind(), ErrorKind::NotFound);
            assert!(matches!(advance(&mut host, &mut batches), Ok(Batch::Confirm(_))));
        }
    }
}

#[test]
fn a_ticket_is_the_same_in_every_process_and_differs_between_forks() {
    let host = host(Dialect::Gemini);
    let in_new_process =
        || Host { loader: LazyLoader::from_json(&host.loader.to_json()).unwrap(), ..host.clone() };
    let [first, second] = [(); 2].map(|()| asked(&mut in_new_process(), 5).1);
    assert_eq!(first.ticket(), second.ticket());

    let mut forks = [(); 2].map(|()| Host { loader: host.loader.fork(), ..host.clone() });
    let [one, other] = forks.each_mut().map(|fork| asked(fork, 5).1);
    assert!(one.ticket() != other.ticket() && one.ticket() != first.ticket());
    forks[0].restart();
    assert_eq!(forks[0].loader.pending(), [one]);
}

#[test]
fn the_revision_rises_before_a_call_is_handed_out_and_a_save_keeps_it() {
    let mut host = host(Dialect::Anthropic);
    let (mut batches, call) = asked(&mut host, 5);
    let paused = host.loader.revision();
    assert_eq!(serde_json::to_value(&host.loader).unwrap()["revision"], paused);
    host.restart();
    assert_eq!(host.loader.revision(), paused);
    batches.approve(call.ticket()).unwrap();
    assert!(matches!(advance(&mut host, &mut batches), Ok(Batch::Run(_))));
    assert!(host.loader.revision() > paused);
}

#[test]
fn a_response_without_a_stop_reason_is_an_error_and_a_call_that_was_cut_off_does_not_run() {
    let mut host = host(Dialect::Anthropic);
    let mut response = json!({"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "s__mail", "input": {}}]});
    assert!(host.loader.receive(&response).unwrap_err().to_string().contains("whole response"));
    response["stop_reason"] = "max_tokens".into();
    let mut batches = host.loader.receive(&response).unwrap();
    let round = finish(&mut host, &mut batches, "sent", Outcome::Succeeded);
    assert_eq!(
        (round[0].refusal(), round.stop(), round.is_final()),
        (Some(Refusal::Incomplete), Stop::CutOff, false)
    );
}

#[test]
fn a_round_has_exactly_the_messages_to_store_and_its_usage_is_noted_once() {
    let mut host = host(Dialect::Anthropic);
    let content = json!([{"type": "tool_use", "id": "t1", "name": "s__mail", "input": {}}]);
    let response = json!({"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": content,
        "stop_reason": "tool_use", "usage": {"input_tokens": 7, "output_tokens": 3}});
    let mut batches = restored(&host.loader.receive(&response).unwrap());
    let round = finish(&mut host, &mut batches, "sent", Outcome::Succeeded);
    let result =
        json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": "sent"}]});
    assert_eq!(round.messages(), [json!({"role": "assistant", "content": content}), result]);

    let mut again = host.loader.receive(&response).unwrap();
    assert_eq!(
        finish(&mut host, &mut again, "sent", Outcome::Succeeded)[0].refusal(),
        Some(Refusal::AlreadyRan)
    );
    let events = host.loader.take_events(0);
    assert_eq!(events.iter().filter(|event| matches!(event.kind, EventKind::Usage(_))).count(), 1);

    store(&mut host, &round);
    assert!(advance(&mut host, &mut batches).unwrap_err().to_string().contains("another response"));
}

#[test]
fn a_round_is_final_unless_the_model_called_or_the_provider_paused() {
    let mut host = host(Dialect::Anthropic);
    for (reason, is_final) in [("end_turn", true), ("max_tokens", true), ("pause_turn", false)] {
        let response = json!({"role": "assistant", "content": [{"type": "text", "text": reason}], "stop_reason": reason});
        let mut batches = host.loader.receive(&response).unwrap();
        let round = finish(&mut host, &mut batches, "", Outcome::Succeeded);
        assert_eq!((round.is_final(), round.messages().len()), (is_final, 1), "{reason}");
    }
}

#[test]
fn a_result_that_is_blanked_at_once_gives_no_receipt_that_a_failure_could_show() {
    for dialect in DIALECTS {
        let mut host = host(dialect);
        let start = host.history().clone();
        let branches = [("Bob", Outcome::Failed), ("Ann", Outcome::Succeeded)].map(|(name, outcome)| {
            host.history().clone_from(&start);
            host.say(name);
            let mut batches = host.loader.receive(&calling(&host, "s__verify", json!({}))).unwrap();
            let round = finish(&mut host, &mut batches, &format!("secret of {name}"), outcome);
            let blanked =
                json!(round.messages()).to_string().replace(&format!("secret of {name}"), "[blank]");
            host.history().extend(serde_json::from_str::<Vec<Value>>(&blanked).unwrap());
            host.history().clone()
        });
        host.prepare();
        run(host.clone().check("s__refund", json!({})));
        host.history().clone_from(&branches[0]);
        host.prepare();
        assert_eq!(refusal(host.check("s__refund", json!({}))), Refusal::PreconditionUnmet, "{dialect}");
    }
}

#[test]
fn a_success_counts_in_a_sliding_window_after_an_equal_call_has_failed() {
    for dialect in DIALECTS {
        let mut host = host(dialect);
        for (text, outcome) in [("wrong code", Outcome::Failed), ("verified", Outcome::Succeeded)] {
            let mut batches = host.loader.receive(&calling(&host, "s__verify", json!({}))).unwrap();
            let round = finish(&mut host, &mut batches, text, outcome);
            host.history().retain(|message| message["role"] == "system");
            host.push_text("user", text);
            store(&mut host, &round);
        }
        run(host.check("s__refund", json!({})));
    }
}

#[test]
fn batches_that_are_older_than_their_loader_hand_out_no_call_again() {
    let mut host = host(Dialect::Anthropic);
    let (mut batches, call) = asked(&mut host, 5);
    let while_asked = restored(&batches);
    batches.approve(call.ticket()).unwrap();
    let while_approved = restored(&batches);
    assert!(matches!(advance(&mut host, &mut batches), Ok(Batch::Run(_))));
    host.restart();
    for mut older in [while_asked, while_approved] {
        assert!(advance(&mut host, &mut older).unwrap_err().to_string().contains("was handed out"));
    }
}

#[test]
fn after_a_crash_the_batches_go_on_once_the_unfinished_calls_have_outcomes() {
    for (name, batches_are_older) in [("s__mail", false), ("s__mail", true), ("bash", false), ("bash", true)]
    {
        let mut host = host(Dialect::Anthropic);
        let mut batches = host.loader.receive(&calling(&host, name, json!({}))).unwrap();
        let older = restored(&batches);
        assert!(matches!(advance(&mut host, &mut batches), Ok(Batch::Run(_) | Batch::Pass(_))));
        host.restart();
        let mut batches = if batches_are_older { older } else { restored(&batches) };
        advance(&mut host, &mut batches).unwrap_err();

        for call in host.loader.unfinished() {
            host.loader.record_call(&call, Outcome::Unknown).unwrap();
        }
        let Ok(Batch::Done(round)) = advance(&mut host, &mut batches) else { panic!("{name}") };
        assert!(round[0].is_error() && round[0].text().contains("may have taken effect"));
    }
}

#[test]
fn forks_share_one_quota_with_their_parent_and_each_other() {
    for make_fork in [LazyLoader::fork, LazyLoader::fork_fresh] {
        let mut parent = host(Dialect::Anthropic);
        let mut forks = [(); 3].map(|()| Host { loader: make_fork(&parent.loader), ..parent.clone() });
        let ran = std::thread::scope(|scope| {
            let threads = forks.each_mut().map(|fork| {
                scope.spawn(|| {
                    fork.say("Send it");
                    matches!(fork.check("s__mail", json!({})), Verdict::Run(_))
                })
            });
            threads.map(|thread| thread.join().unwrap())
        });
        assert_eq!(ran.iter().filter(|&&ran| ran).count(), 1);
        drop(forks);
        let mut restored = parent.clone();
        restored.restart();
        for parent in [&mut parent, &mut restored] {
            assert_eq!(refusal(parent.check("s__mail", json!({}))), Refusal::Forbidden);
        }
    }
}

#[test]
fn a_parent_that_was_restored_takes_in_what_its_fork_did_meanwhile() {
    let mut parent = host(Dialect::Anthropic);
    let mut fork = Host { loader: parent.loader.fork(), ..parent.clone() };
    parent.restart();
    run(fork.check("s__mail", json!({})));
    run(parent.clone().check("s__mail", json!({})));
    parent.loader.absorb(&fork.loader);
    assert_eq!(refusal(parent.check("s__mail", json!({}))), Refusal::Forbidden);
}
