//! A script in a worker process behaves like one on a thread.

use std::thread;

use serde_json::json;
use tool_attention::script::{Progress, Workers};
use tool_attention::{ErrorKind, ToolCall};

use super::{Host, assert_fails};

/// Every worker of these tests starts here.
#[test]
fn a_test_binary_can_be_its_own_worker() {
    let mut host = Host::with_workers();
    assert_eq!(host.run("return (await shop__echo({id: 21})).id * 2").text(), "42");
}

#[test]
fn a_worker_gives_the_same_replies_and_calls_as_a_thread() {
    for code in [
        "print('a\\n\\0é😀'); return shop__echo({id: 2n ** 63n, text: '\"\\n\\\\'})",
        "await Promise.all([shop__echo(), shop__list_orders(), shop__note({id: 1}), shop__ship()])",
        "print('so far');\nawait shop__note({id: 1});\nawait shop__broken()",
        "await shop__payroll_run()",
        "await shop__note({text: '\\ud800'}).catch(print); return shop__echo()",
        "export default async () => shop__echo({id: 1})",
        "await shop__echo({id: 1})",
        "await shop__note({id: 1})",
        "let a: number",
        "for (;;) await shop__note()",
        "for (;;) print('é'.repeat(999))",
        "print('\\0'.repeat(1e5))",
        "throw '\\0'.repeat(1e5)",
        "const all = []; for (;;) all.push('x'.repeat(1e5) + all.length)",
        "const f = () => f() + 1; f()",
        "let it = [1].values(); for (let i = 0; i < 30000; i++) it = it.map(x => x); return it.next()",
        "await new Promise(() => {})",
    ] {
        let [on_thread, in_worker] = [Host::new(), Host::with_workers()].map(|mut host| {
            (host.limits.calls, host.limits.memory_bytes) = (5, 16 << 20);
            (host.run(code), host.ran())
        });
        assert_eq!(on_thread, in_worker, "{code}");
    }
}

#[test]
fn the_limits_of_the_process_leave_room_for_those_of_the_script() {
    let mut host = Host::with_workers();
    let code =
        "const all = []; for (let i = 0; i < 55; i++) all.push(new ArrayBuffer(2 ** 20)); return all.length";
    assert_eq!(host.run(code).text(), "55");
    (host.limits.memory_bytes, host.limits.output_bytes) = (usize::MAX, usize::MAX);
    host.limits.time = std::time::Duration::MAX;
    assert_eq!(host.run("return 1").text(), "1");
    host.limits.memory_bytes = 0;
    assert_fails(&mut host, "return 1", "memory limit");
}

#[test]
fn a_worker_outlives_the_thread_that_started_it_and_waits_for_a_confirmation() {
    let start = || {
        let mut host = Host::with_workers();
        let mut script = host.start("return shop__refund({id: 7})");
        let Progress::Confirm(call) = host.proceed(&mut script) else { panic!() };
        (host, script, call)
    };
    let (mut host, mut script, call) = thread::spawn(start).join().unwrap();
    script.approve(call.ticket()).unwrap();
    assert_eq!(host.finish(&mut script).text(), json!({"id": 7}).to_string());
}

#[test]
fn scripts_in_workers_share_nothing() {
    let mut host = Host::with_workers();
    assert_eq!(host.run("kept = Array.prototype.kept = 1; return kept").text(), "1");
    assert_eq!(host.run("return [typeof kept, typeof [].kept]").text(), r#"["undefined","undefined"]"#);
}

#[test]
fn a_wrong_set_up_is_an_error_for_the_host_that_names_the_remedy() {
    let elsewhere = thread::spawn(Workers::first_in_main).join().unwrap().unwrap_err();
    assert!(elsewhere.to_string().contains("Workers::in_test"));
    for (workers, words) in [
        (Workers::in_test("no_such_test"), "the test `no_such_test` must exist"),
        (Workers::program("no-such-program"), "no-such-program must begin with"),
        // A test harness refuses a worker's flag, and runs none of its tests.
        (Workers::program(std::env::current_exe().unwrap()), "never answered as a worker"),
    ] {
        let mut host = Host { workers: Some(workers), ..Host::new() };
        let error = host.start("return 1").advance(&mut host.loader, &host.gate, &host.agent).unwrap_err();
        assert!(error.kind() == ErrorKind::Configuration && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_script_that_crashes_quickjs_costs_only_its_worker() {
    let mut host = Host::with_workers();
    host.limits.stack_bytes = 64 << 10;
    // `instanceof` follows bound functions without looking at the stack.
    let reply = host.run(
        "await shop__note();
         let bound = function () {};
         for (let i = 0; i < 2e5; i++) {
           bound = Object.setPrototypeOf(Function.prototype.bind.call(bound), null);
           delete bound.name;
         }
         return {} instanceof bound",
    );
    assert!(reply.text().contains("its engine crashed"), "{}", reply.text());
    assert!(reply.is_error() && reply.text().ends_with("- shop__note({}) succeeded"));
    assert_eq!(host.run("return 1").text(), "1");
}

#[test]
fn an_oversized_call_is_refused_before_a_worker_starts() {
    let mut host = Host::new();
    let padded = format!(r#"{{"code": "return 1", "pad": [{}{{}}]}}"#, "{},".repeat(500_000));
    let call = ToolCall::new("s", "run_script", padded.into());
    let reply = host.finish(&mut Workers::program("no-such-program").script(&call, host.limits));
    assert!(reply.is_error() && reply.text().contains("the limit is"), "{}", reply.text());
}
