//! Passing a limit is an error for the model, and the host goes on.

use std::thread;
use std::time::Duration;

use serde_json::json;
use tool_attention::Reply;
use tool_attention::script::Progress;

use super::{Host, assert_fails, output};

#[test]
fn the_time_limit_holds_however_the_script_spins() {
    for code in [
        "for (;;) {}",
        "for (;;) try { for (;;) {} } catch {} finally { continue }",
        "/^(a+)+$/.test('a'.repeat(64) + '!')",
        "for (;;) await null",
        "const again = () => Promise.resolve().then(again, again).catch(again); await again()",
        "for (;;) new Promise(() => { for (;;) {} })",
        "throw {toJSON() { for (;;) {} }}",
    ] {
        let mut host = Host::new();
        host.limits.time = Duration::from_millis(30);
        assert_fails(&mut host, code, "it passed the time limit of 30ms");
    }
    assert_eq!(output("return 1"), "1");
}

#[test]
fn the_time_limit_holds_inside_a_built_in_that_never_looks_for_an_interrupt() {
    // The work grows until it outlasts the limit, so the machine's speed does not matter.
    let mut replies = (12..23).map(|power| {
        let mut host = Host::new();
        host.limits.time = Duration::from_millis(30);
        host.run(&format!("const half = 'a'.repeat(2 ** {power}); (half + half).indexOf(half + 'b')"))
    });
    let stopped = replies.find(Reply::is_error).expect("no search was stopped");
    assert!(stopped.text().contains("it passed the time limit of 30ms"), "{}", stopped.text());
}

#[test]
fn time_is_summed_over_turns_and_leaves_out_the_hosts() {
    let mut host = Host::new();
    host.limits.time = Duration::from_millis(100);
    let busy = "for (;;) { for (const end = Date.now() + 20; Date.now() < end;); await shop__echo() }";
    assert_fails(&mut host, busy, "time limit");
    assert!(host.batches.len() <= 6);

    let mut host = Host::new();
    host.limits.time = Duration::from_secs(1);
    let mut script = host.start("return shop__echo()");
    let Progress::Run(calls) = host.advance(&mut script) else { panic!() };
    thread::sleep(host.limits.time);
    script.answer(&calls[0], Ok(json!(1))).unwrap();
    assert_eq!(host.finish(&mut script).text(), "1");
}

#[test]
fn the_memory_limit_holds_however_the_script_allocates() {
    for code in [
        "const all = []; for (;;) all.push({all})",
        "const all = []; for (;;) all.push('x'.repeat(1e5) + all.length)",
        "try { new ArrayBuffer(1e9) } catch {} await shop__note()",
        "await null; try { 'x'.repeat(1e8) } catch {} await shop__note()",
        "new Promise(() => new ArrayBuffer(1e9)).catch(() => {}); await shop__note()",
        "const text = 'x'.repeat(1e5); for (;;) shop__note({text})",
        "const rows = Array(9999).fill({a: 1}); await shop__note({rows})",
        "const grow = async () => { await null; await Promise.all([grow(), grow()]) }; await grow()",
    ] {
        let mut host = Host::new();
        host.limits.memory_bytes = 4 << 20;
        assert_fails(&mut host, code, "it passed the memory limit of 4194304 bytes.\nNo tool call ran.");
    }
}

#[test]
fn a_script_that_spins_on_a_full_heap_is_stopped() {
    // With no room for an error QuickJS throws null, which a script can catch.
    for work in ["", "(async () => {})()", "(async () => { await null })()", "new Promise(done => done())"] {
        for spare in [0, 1, 2, 5, 12] {
            let mut host = Host::new();
            host.limits.memory_bytes = 1 << 20;
            host.limits.time = Duration::from_millis(40);
            let code = format!(
                "const work = () => {{ {work} }}; let all;
                 try {{ for (;;) all = [all] }} catch {{}}
                 for (let i = 0; i < {spare}; i++) all = all[0];
                 for (;;) try {{ work() }} catch {{}}"
            );
            assert_fails(&mut host, &code, " limit of ");
        }
    }
}

#[test]
fn no_memory_limit_is_too_small_to_fail_cleanly() {
    let code = "const all = await Promise.all([1, 2, 3].map(async id => (await shop__echo({id, pad: 'x'.repeat(9999)})).id)); return all";
    let mut outcomes = [0, 0];
    for bytes in (0..500_000).step_by(2_003) {
        let mut host = Host::new();
        host.limits.memory_bytes = bytes;
        let reply = host.run(code);
        assert!(
            reply.text() == "[1,2,3]" || reply.text().contains("memory limit"),
            "{bytes}: {}",
            reply.text()
        );
        outcomes[usize::from(reply.is_error())] += 1;
    }
    assert!(!outcomes.contains(&0));
}

#[test]
fn recursion_ends_at_the_stack_limit_whatever_the_hosts_stack() {
    let recurse = || {
        for stack_bytes in [0, 1 << 20] {
            for code in [
                "const f = () => f() + 1; f()",
                "const f = async () => await f(); await f()",
                "const f = () => [1].map(f); await shop__echo(); f()",
                "JSON.parse('['.repeat(1e6))",
                "let a = []; for (let i = 0; i < 2e4; i++) a = [a]; await shop__echo({a})",
                &"(".repeat(100_000),
            ] {
                let mut host = Host::new();
                host.limits.stack_bytes = stack_bytes;
                assert_fails(&mut host, code, "it passed the stack limit");
            }
        }
    };
    thread::Builder::new().stack_size(256 << 10).spawn(recurse).unwrap().join().unwrap();
    assert_eq!(output("const depth = n => n && 1 + depth(n - 1); return depth(200)"), "200");
}

#[test]
fn the_call_limit_cannot_be_caught_and_counts_refused_calls() {
    let mut host = Host::new();
    host.limits.calls = 3;
    assert_eq!(host.run("for (let i = 0; i < 3; i++) await shop__echo(); return 1").text(), "1");
    assert_fails(&mut host, "for (;;) try { await shop__note() } catch {}", "the limit of 3 tool calls");
    assert_eq!(host.ran(), "echo echo echo note note note");
    assert_fails(&mut host, "for (;;) try { await shop__nothing() } catch {}", "the limit of 3 tool calls");
}

#[test]
fn the_output_limit_cannot_be_caught_and_keeps_the_start() {
    let mut host = Host::new();
    host.limits.output_bytes = 5;
    assert_eq!(host.run("print('ab'); return 'cd'").text(), "ab\ncd");
    let cut = "éé\nThe script failed: it passed the output limit of 5 bytes";
    assert_fails(&mut host, "try { print('ééé') } catch {} await shop__note()", cut);
    assert_fails(&mut host, "return 'abcdef'", "output limit");
    assert_fails(&mut host, "for (;;) print()", "output limit");
    assert_eq!(host.ran(), "");
}

#[test]
fn the_report_of_a_failure_stays_small() {
    let reply = Host::new().run("for (let id = 0; id < 300; id++) await shop__note({id, text: 'x'.repeat(999)}); throw 'y'.repeat(1e6)");
    assert!(reply.text().len() < 20_000);
    assert!(reply.text().contains("- shop__note succeeded (250×)\n- shop__note({\"id\":250,"));
}

#[test]
fn a_promise_that_nothing_will_settle_is_an_error() {
    assert_fails(&mut Host::new(), "await new Promise(() => {})", "nothing will settle");
}

#[test]
fn a_long_chain_of_built_ins_ends_at_the_stack_limit() {
    for (link, end) in [
        ("it.map(x => x)", "it.next()"),
        ("it.filter(x => x)", "[...it]"),
        ("it.drop(0)", "it.toArray()"),
        ("it.take(1)", "it.return()"),
        ("Iterator.concat(it)", "it.next()"),
        ("(inner => [1].values().flatMap(() => inner))(it)", "it.next()"),
        ("Object.setPrototypeOf(Iterator.from(Object.setPrototypeOf(it, plain)), plain)", "it.next()"),
    ] {
        let code = format!(
            "const plain = {{next: Iterator.from({{next() {{}}}}).next}};
             let it = Iterator.from({{next: () => ({{value: 1}})}});
             for (let i = 0; i < 30000; i++) it = {link};
             return {end}"
        );
        assert_fails(&mut Host::new(), &code, "it passed the stack limit");
    }
    let lazy = "return [1, 2, 3, 4].values().drop(1).map(x => x * 2).take(2).toArray()";
    assert_eq!(output(lazy), "[4,6]");
}

#[test]
fn checking_calls_counts_against_the_time_limit() {
    let names: Vec<_> = (0..10_000).map(|number| format!("list_orders_{number}")).collect();
    let mut host = Host::with_tools(
        &["echo", "list_orders", "refund", "note", "ship", "payroll_run"]
            .into_iter()
            .chain(names.iter().map(String::as_str))
            .collect::<Vec<_>>(),
    );
    // Each name differs, so that no check can reuse the work of another.
    let calls: Vec<_> = (0..300).map(|number| format!("shop__list_ordres_{number}()")).collect();
    let code = format!("await Promise.all([{}])", calls.join(","));
    // The limit grows until the script gets as far as its calls, so the machine's speed does not matter.
    let mut replies = (0..12).map(|power| {
        host.limits.time = Duration::from_millis(5 << power);
        host.run(&code).text().to_owned()
    });
    let reply = replies.find(|reply| reply.contains("shop__list_ordres_0")).unwrap();
    assert!(reply.contains("it passed the time limit") && !reply.contains("Refused calls: 300"), "{reply}");
}

#[test]
fn results_that_wait_for_the_script_count_against_the_memory_limit() {
    for (mut host, fails) in [(Host::new(), false), (Host::new(), true), (Host::with_workers(), false)] {
        host.limits.memory_bytes = 4 << 20;
        let mut script = host.start(
            "const reads = Array.from({length: 999}, (_, id) => shop__echo({id}));
             await Promise.allSettled([...reads, shop__note()])",
        );
        let Progress::Run(calls) = host.advance(&mut script) else { panic!() };
        for call in &calls {
            let text = "x".repeat(512 << 10);
            script.answer(call, if fails { Err(text) } else { Ok(text.into()) }).unwrap();
        }
        let reply = host.finish(&mut script);
        let cause = "it passed the memory limit of 4194304 bytes with the results of its calls";
        assert!(reply.text().contains(cause) && reply.text().ends_with("(999×)"), "{}", reply.text());
        assert_eq!(host.ran(), "");
    }
}

#[test]
fn results_that_the_script_has_let_go_of_do_not_count() {
    let mut host = Host::new();
    host.limits.memory_bytes = 1 << 20;
    let code = "for (let i = 0; i < 30; i++) await shop__echo({text: 'x'.repeat(50_000)}); return 'done'";
    assert_eq!(host.run(code).text(), "done");
}

#[test]
fn a_result_may_have_more_values_than_a_call() {
    let mut host = Host::new();
    let mut script = host.start("return (await shop__echo()).length");
    let Progress::Run(calls) = host.advance(&mut script) else { panic!() };
    script.answer(&calls[0], Ok(vec![json!({}); 150_000].into())).unwrap();
    assert_eq!(host.finish(&mut script).text(), "150000");
}
