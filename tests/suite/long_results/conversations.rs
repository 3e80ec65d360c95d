//! Short forms and reads as a conversation grows, branches, and is compacted or restored.

use tool_attention::event::EventKind;
use tool_attention::gate::{Precondition, Rule};
use tool_attention::loader::Recording;
use tool_attention::{ErrorKind, LazyLoader};

use super::*;

fn random_result(random: &mut fastrand::Rng) -> String {
    const WORDS: [&str; 14] =
        ["word", " ", "\n", "\r\n", "\n\n", "слово", "字", "كلمة", "शब्द", "👩‍👩‍👧", "e\u{301}", "\"", "\\", "\0"];
    let words: Vec<_> = WORDS.into_iter().filter(|_| random.bool()).chain(["x"]).collect();
    let count = random.usize(1..60);
    let mut text =
        || (0..4_000 / count).map(|_| words[random.usize(..words.len())]).collect::<String>() + "end";
    let parts: Vec<_> = (0..count).map(|_| text()).collect();
    if random.bool() { parts.concat() } else { format!("{:#}", json!({"parts": parts})) }
}

#[test]
fn the_prefix_holds_and_reading_in_order_gives_the_result() {
    for (seed, dialect) in (0..20).zip(DIALECTS.into_iter().cycle()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut host = host(dialect, sizes().over(random.u32(500..900)));
        let mut last = host.prepare();
        let mut extend = |next: Prepared| {
            appended(dialect, &last, &next);
            assert_eq!(next.report().prefix_break(), None, "seed {seed}");
            last = next;
            last_result(dialect, &last)
        };
        let results = [(); 2].map(|()| random_result(&mut random));
        let shorts = results.each_ref().map(|result| extend(returns(&mut host, "web__fetch", result)));
        for (result, short) in results.iter().zip(shorts) {
            let (mut whole, mut offset) = (String::new(), Some(0));
            while let Some(from) = offset {
                if random.u8(..3) == 0 {
                    host.restart();
                }
                let page =
                    extend(host.call("read_result", json!({"result": handle(&short), "offset": from})).1);
                whole += inside(&page);
                offset = next_offset(&page);
            }
            assert_eq!(whole, *result, "seed {seed}");
        }
    }
}

#[test]
fn a_restore_changes_no_request_and_a_save_holds_no_result() {
    let mut host = host(Dialect::Anthropic, sizes());
    let before = host.loader.to_json().len();
    let short = shown(&mut host, &numbered_lines(40_000));
    assert!(host.loader.to_json().len() < before + 1_500);
    let mut restored = host.clone();
    restored.restart();
    let arguments = json!({"match": "entry 31999 "});
    assert_eq!(read(&mut restored, &short, arguments.clone()), read(&mut host, &short, arguments));
}

#[test]
fn a_handle_reaches_only_the_results_in_this_history() {
    for restores in [false, true] {
        let mut host = host(Dialect::Gemini, sizes());
        let (mut other, start) = (host.clone(), host.history().len());
        let short = shown(&mut host, &numbered_lines(900));
        let with_result = host.history().clone();
        host.history().truncate(start);
        host.say("Forget that.");
        for host in [&mut host, &mut other] {
            if restores {
                host.restart();
            }
            assert!(read(host, &short, json!({})).contains("no result with this handle"));
        }
        *host.history() = with_result;
        assert_eq!(last_result(host.dialect, &host.prepare()), short);
        assert!(read(&mut host, &short, json!({"from": 450})).contains("entry 450 "));
    }
}

#[test]
fn a_rule_exempts_a_tool_and_a_new_policy_changes_no_earlier_result() {
    let exempting = |tool| gate(Policy::new().rule(Rule::new(tool).whole_results()));
    let mut host = host(Dialect::Anthropic, sizes());
    host.gate = exempting("web/export");
    let log = numbered_lines(900);
    assert!(shown(&mut host, &log).len() < log.len());
    let earlier = returns(&mut host, "web__export", &log);
    assert_eq!(last_result(host.dialect, &earlier), log);
    host.gate = exempting("web/fetch");
    host.restart();
    let later = returns(&mut host, "web__fetch", &log);
    appended(host.dialect, &earlier, &later);
    assert_eq!(last_result(host.dialect, &later), log);
}

#[test]
fn a_shortened_success_meets_a_precondition() {
    let policy =
        Policy::new().rule(Rule::new("web/export").precondition(Precondition::Succeeded("web/fetch".into())));
    let mut host = Host::with(gate(policy), Dialect::Anthropic, |loader| loader.long_results(sizes()));
    host.say("Go on.");
    returns(&mut host, "web__fetch", &numbered_lines(900));
    host.say("Export it.");
    run(host.proxy("web__export", json!({})));
}

#[test]
fn the_gates_own_replies_stay_whole() {
    let long = tool("fetch", &numbered_lines(900));
    let gate =
        lazy_gate(registry(&[("web", vec![long])]), Policy::new().rule(Rule::new("web/*").read_first()));
    for (name, arguments) in [("find_tools", json!({"query": "select:web/fetch"})), ("web__fetch", json!({}))]
    {
        let mut host = Host::with(gate.clone(), Dialect::Anthropic, |loader| loader.long_results(sizes()));
        host.say("Hello.");
        let (_, prepared) = host.call(name, arguments.clone());
        let imported = LazyLoader::builder(host.dialect).long_results(sizes()).build().unwrap().prepare(
            &gate,
            &host.agent,
            &host.request,
        );
        for prepared in [prepared, imported.unwrap()] {
            assert!(prepared.body()["messages"].to_string().contains("entry 450 "));
        }
    }
}

#[test]
fn a_prepared_body_that_has_lost_a_result_is_an_error() {
    for dialect in DIALECTS {
        let mut host = host(dialect, sizes());
        let prepared = returns(&mut host, "web__fetch", &numbered_lines(900));
        host.restart();
        let error = host.loader.prepare(&host.gate, &host.agent, prepared.body()).unwrap_err();
        assert!(error.kind() == ErrorKind::Body && error.to_string().contains("short form"), "{error}");
        // A server that echoes a short form must not be able to end the conversation.
        let short = last_result(dialect, &prepared);
        assert_eq!(shown(&mut host, &short), short);
    }
}

#[test]
fn a_host_that_keeps_each_prepared_body_gets_whole_results() {
    for dialect in DIALECTS {
        let (mut host, log) = (host(dialect, sizes()), numbered_lines(900));
        host.request = host.prepare().into_body();
        assert_eq!(shown(&mut host, &log), log);
    }
}

#[test]
fn a_fork_reads_what_its_history_has() {
    let mut host = host(Dialect::Anthropic, sizes());
    let short = shown(&mut host, &numbered_lines(900));
    let mut fresh = Host { loader: host.loader.fork_fresh(), ..Host::new(host.gate.clone()) };
    fresh.say("Go on.");
    assert!(read(&mut fresh, &short, json!({})).contains("no result with this handle"));
    host.loader = host.loader.fork();
    assert_eq!(inside(&read(&mut host, &short, json!({"from": 900}))), "entry 900 of the log\n");
}

#[test]
fn a_read_is_no_call_of_a_tool() {
    let mut host = Host::with(gate(Policy::new()), Dialect::Anthropic, |loader| {
        loader.long_results(sizes()).recording(Recording::Decisions)
    });
    host.say("Go on.");
    let short = shown(&mut host, &numbered_lines(900));
    host.loader.take_events(0);
    let call = host.model_calls("read_result", json!({"result": handle(&short), "from": 900}));
    for _ in 0..2 {
        assert!(reply(host.loader.check(&host.gate, &host.agent, &call)).text().contains("entry 900"));
    }
    let events = host.loader.take_events(0);
    assert!(matches!(&events[..], [event] if matches!(event.kind, EventKind::Read(_))), "{events:?}");
}

#[test]
fn events_say_what_was_held_back_and_read() {
    let mut host =
        Host::with(gate(Policy::new()), Dialect::Anthropic, |loader| loader.recording(Recording::Decisions));
    host.say("Go on.");
    let short = shown(&mut host, &"x".repeat(400_000));
    read(&mut host, &short, json!({}));
    host.restart();
    read(&mut host, &short, json!({"offset": 50_000}));
    let events = host.loader.take_events(1_800_000_000);
    let about_results = events.iter().filter_map(|event| match &event.kind {
        EventKind::Shortened(event) => {
            Some((event.tool.as_str(), event.shown_tokens + event.held_back_tokens))
        }
        EventKind::Read(event) => Some((event.tool.as_str(), 0)),
        _ => None,
    });
    assert_eq!(
        about_results.collect::<Vec<_>>(),
        [("web/fetch", 100_000), ("web/fetch", 0), ("web/fetch", 0)]
    );

    #[cfg(feature = "audit")]
    {
        let mut audit = tool_attention::audit::Audit::new(host.gate.registry(), &Policy::new());
        events.iter().for_each(|event| audit.observe(event).unwrap());
        let counts = audit.report().tool("web/fetch").unwrap().counts;
        assert_eq!((counts.calls, counts.shortened, counts.reads), (1, 1, 2));
        assert!((98_000..99_000).contains(&counts.held_back_tokens));
    }
}
