//! Nothing remains of a worker, as Linux's `/proc` shows.

use std::io::{BufRead, BufReader};
use std::process::{self, Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::json;
use tool_attention::script::{Progress, Script};

use super::Host;

const ALONE: &str = "TOOL_ATTENTION_TEST_IS_ALONE";

/// Scripts that never end, which only killing stops in some cases.
const ENDLESS: [&str; 6] = [
    "for (;;) {}",
    "const a = []; a[1734567890] = 'x'; for (;;) a.sort()",
    "const wait = async () => { for (;;) {} }; for (;;) wait()",
    "for (;;) new Promise(() => { for (;;) {} })",
    "const half = 'a'.repeat(2 ** 19); for (;;) (half + half).indexOf(half + 'b')",
    "/^(a+)+$/.test('a'.repeat(64) + '!')",
];

/// Scripts that pass another limit, with the words for it.
const GREEDY: [(&str, &str); 4] = [
    ("const all = []; for (;;) all.push('x'.repeat(1e5) + all.length)", "memory limit"),
    ("let it = [1].values(); for (let i = 0; i < 9999; i++) it = it.drop(0); it.next()", "stack limit"),
    ("for (;;) print('x'.repeat(999))", "output limit"),
    ("for (;;) await shop__echo()", "limit of 3 tool calls"),
];

/// Starts the test `name` in a process with no other test in it. There, this returns `None`.
fn start_alone(name: &str) -> Option<Child> {
    env::var_os(ALONE).is_none().then(|| {
        Command::new(env::current_exe().unwrap())
            .args([&format!("script::processes::{name}"), "--exact", "--include-ignored", "--nocapture"])
            .env(ALONE, "1")
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    })
}

fn alone(name: &str, test: fn()) {
    let Some(child) = start_alone(name) else { return test() };
    let output = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(output.contains("test result: ok. 1 passed"), "{output}");
}

/// The first word of a field in a process's status.
fn status(process: u32, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    value.split_whitespace().next().map(str::to_owned)
}

/// Zombies included.
fn children(parent: u32) -> Vec<u32> {
    let all =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    all.filter(|&process| status(process, "PPid") == Some(parent.to_string())).collect()
}

fn signal(worker: u32, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {worker}")]).status().unwrap().success());
}

fn entries(folder: &str) -> usize {
    fs::read_dir(format!("/proc/self/{folder}")).unwrap().count()
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60));
        thread::sleep(Duration::from_millis(5));
    }
}

/// A script that has made one call and is about to run `code`, and its worker.
fn paused_before(host: &mut Host, code: &str) -> (Script, u32) {
    let mut script = host.start(&format!("print('started'); await shop__note({{id: 1}}); {code}"));
    let Progress::Run(calls) = host.advance(&mut script) else { panic!() };
    script.answer(&calls[0], Ok(json!(null))).unwrap();
    let [worker] = children(process::id())[..] else { panic!() };
    (script, worker)
}

fn runaways_leave_nothing(count: usize) {
    let run = |number: usize| {
        let mut host = Host::with_workers();
        (host.limits.memory_bytes, host.limits.stack_bytes, host.limits.calls) = (4 << 20, 128 << 10, 3);
        let kind = number % (GREEDY.len() + ENDLESS.len());
        let (code, words) = GREEDY.get(kind).copied().unwrap_or_else(|| {
            host.limits.time = Duration::from_millis(15);
            (ENDLESS[kind - GREEDY.len()], "time limit")
        });
        super::assert_fails(&mut host, code, words);
    };
    let resident_kib = || status(process::id(), "VmRSS").unwrap().parse::<usize>().unwrap();
    let (threads, files) = (entries("task"), entries("fd"));
    // The first round pages in the code.
    (0..10).for_each(run);
    let memory = resident_kib();
    (0..count).for_each(run);
    assert_eq!((children(process::id()), entries("fd")), (vec![], files));
    // Linux lists a thread for a moment after it has been joined.
    wait_until(|| entries("task") == threads);
    eprintln!("{count} runaway scripts: {memory} KiB resident before, {} KiB after", resident_kib());
    assert!(resident_kib() < memory + 2_048);
}

#[test]
fn runaway_scripts_leave_no_thread_process_or_memory() {
    alone("runaway_scripts_leave_no_thread_process_or_memory", || runaways_leave_nothing(10));
}

#[test]
#[ignore = "takes half a minute"]
fn a_thousand_runaway_scripts_leave_nothing() {
    alone("a_thousand_runaway_scripts_leave_nothing", || runaways_leave_nothing(1_000));
}

#[test]
fn a_script_that_is_killed_reports_its_output_and_calls() {
    alone("a_script_that_is_killed_reports_its_output_and_calls", || {
        for code in ENDLESS {
            // The limit grows until the script gets past its call, so the machine's speed does not matter.
            let mut replies = (0..12).map(|power| {
                let mut host = Host::with_workers();
                host.limits.time = Duration::from_millis(40 << power);
                host.run(&format!("print('started'); await shop__note({{id: 1}}); {code}")).text().to_owned()
            });
            let reply = replies.find(|reply| reply.ends_with("- shop__note({\"id\":1}) succeeded")).unwrap();
            assert!(reply.starts_with("started\nThe script failed: it passed the time limit"), "{reply}");
            assert!(children(process::id()).is_empty());
        }
    });
}

#[test]
fn a_crash_of_the_engine_is_an_error_with_the_calls_that_ran() {
    alone("a_crash_of_the_engine_is_an_error_with_the_calls_that_ran", || {
        let mut host = Host::with_workers();
        let (mut script, worker) = paused_before(&mut host, "for (;;) {}");
        signal(worker, "ABRT");
        let reply = host.finish(&mut script);
        assert!(
            reply.is_error() && reply.text().starts_with("started\nThe script failed: its engine crashed.")
        );
        assert!(reply.text().ends_with("- shop__note({\"id\":1}) succeeded"));
        assert!(children(process::id()).is_empty());
        assert_eq!(host.run("return 1").text(), "1");
    });
}

#[test]
fn a_worker_is_confined_and_ends_when_its_script_is_dropped() {
    alone("a_worker_is_confined_and_ends_when_its_script_is_dropped", || {
        let mut host = Host::with_workers();
        host.workers = host.workers.map(|workers| workers.env("GIVEN", "1"));
        let (script, worker) = paused_before(&mut host, "");
        assert_eq!(fs::read_to_string(format!("/proc/{worker}/environ")).unwrap(), "GIVEN=1\0");
        let limits = fs::read_to_string(format!("/proc/{worker}/limits")).unwrap();
        let limit = |name| limits.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().nth(1));
        for name in ["Max file size", "Max core file size", "Max open files", "Max processes"] {
            assert_eq!(limit(name), Some("0"), "{limits}");
        }
        for name in ["Max cpu time", "Max data size"] {
            assert!(limit(name).unwrap().parse::<u64>().is_ok(), "{limits}");
        }
        drop(script);
        assert!(children(process::id()).is_empty());
    });
}

#[test]
fn a_busy_worker_ends_when_its_host_is_killed() {
    let Some(mut host) = start_alone("a_busy_worker_ends_when_its_host_is_killed") else {
        let mut host = Host::with_workers();
        // Neither this limit nor the one on CPU time ends the worker before the test gives up.
        host.limits.time = Duration::from_secs(100);
        let (mut script, worker) = paused_before(&mut host, ENDLESS[1]);
        println!("\nworker {worker}");
        return drop(host.finish(&mut script));
    };
    let mut lines = BufReader::new(host.stdout.take().unwrap()).lines();
    let worker: u32 = lines.find_map(|line| line.ok()?.strip_prefix("worker ")?.parse().ok()).unwrap();
    let threads = || fs::read_dir(format!("/proc/{worker}/task")).into_iter().flatten().flatten();
    let is_running = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("status")).is_ok_and(|status| status.contains("State:\tR"))
    };
    wait_until(|| threads().any(is_running));
    host.kill().unwrap();
    host.wait().unwrap();
    // An orphan stays a zombie where nothing reaps it, as in some containers.
    wait_until(|| threads().count() <= 1 && status(worker, "State").is_none_or(|state| state == "Z"));
}

#[test]
fn a_thousand_large_results_take_no_more_memory_than_the_limit() {
    alone("a_thousand_large_results_take_no_more_memory_than_the_limit", || {
        let kib = |field| status(process::id(), field).unwrap().parse::<usize>().unwrap();
        let mut host = Host::with_workers();
        let mut script = host.start("await Promise.all(Array.from({length: 1000}, () => shop__echo()))");
        let Progress::Run(calls) = host.advance(&mut script) else { panic!() };
        let before = kib("VmRSS");
        for call in &calls {
            script.answer(call, Ok("x".repeat(512 << 10).into())).unwrap();
        }
        assert!(host.finish(&mut script).text().contains("memory limit"));
        let growth = (kib("VmHWM") - before) << 10;
        assert!(growth < host.limits.memory_bytes + (8 << 20), "{growth}");
    });
}

#[test]
fn warm_workers_keep_one_unused_process_until_they_are_dropped() {
    alone("warm_workers_keep_one_unused_process_until_they_are_dropped", || {
        let spare = || <[u32; 1]>::try_from(children(process::id())).unwrap()[0];
        let mut host = Host::with_workers();
        host.workers = host.workers.map(|workers| workers.warm().env("GIVEN", "1"));
        let first = spare();
        let mut script = host.start("return shop__echo()");
        assert!(matches!(host.advance(&mut script), Progress::Run(_)));
        assert_eq!(fs::read_to_string(format!("/proc/{first}/environ")).unwrap(), "GIVEN=1\0");
        assert_eq!(children(process::id()).len(), 2);
        drop(script);

        let second = spare();
        assert_ne!(first, second);
        signal(second, "KILL");
        wait_until(|| status(second, "State").unwrap() == "Z" && status(second, "Threads").unwrap() == "1");
        assert_eq!(host.run("return 1").text(), "1");
        assert_ne!(spare(), second);
        drop(host);
        assert!(children(process::id()).is_empty());
    });
}
