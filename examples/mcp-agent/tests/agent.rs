//! The built agent against real MCP servers. `MCP_SERVERS_BIN` names the folder that `.ci/agents` installs them in.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use scripted_endpoint::{Endpoint, assert_has};
use serde_json::{Value, json};
use tempfile::TempDir;
use tool_attention::ToolRegistry;

const POLICY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/policy.json");
const CHANGING_SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/changing-server.mjs");

struct Workspace(TempDir);

impl Workspace {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn real_servers(&self) -> Value {
        let bin = PathBuf::from(env::var("MCP_SERVERS_BIN").expect("MCP_SERVERS_BIN is set by .ci/agents"));
        let root = self.0.path();
        assert!(Command::new("git").args(["init", "--quiet"]).arg(root).status().unwrap().success());
        json!({
            "files": {"command": bin.join("mcp-server-filesystem"), "args": [root]},
            "memory": {"command": bin.join("mcp-server-memory"), "env": {"MEMORY_FILE_PATH": self.path("memory.jsonl")}},
            "git": {"command": bin.join("mcp-server-git"), "args": ["--repository", root]},
            // The shell leaves the server's process id behind, so that a test can end it.
            "time": {"command": "sh", "args": ["-c", r#"echo $$ > time.pid; exec "$0""#, bin.join("mcp-server-time")], "cwd": root},
        })
    }

    fn command(&self, subcommand: &str, servers: &Value) -> Command {
        fs::write(self.path("mcp.json"), format!("\u{feff}{}\r\n", json!({"mcpServers": servers}))).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_mcp-agent"));
        // No key or proxy of the developer's takes part.
        command.env_clear().env("PATH", env::var_os("PATH").unwrap());
        command.arg(subcommand).arg(self.path("mcp.json"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Starts a chat in which the user types `input` and nothing more.
    fn chat(&self, servers: &Value, options: &[&str], input: &str) -> (Endpoint, Child) {
        let model = Endpoint::start();
        let mut command = self.command("chat", servers);
        command.args(["--endpoint", &model.url(), "--model", "scripted"]).args(options);
        let mut agent = command.spawn().unwrap();
        agent.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        (model, agent)
    }
}

/// Standard output and standard error.
#[track_caller]
fn finish(agent: Child, exit_code: i32) -> (String, String) {
    let output = agent.wait_with_output().unwrap();
    let [out, log] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(exit_code), "{log}");
    (out, log)
}

#[test]
fn reads_a_real_file_after_a_search_and_keeps_the_prefix() {
    let space = Workspace::new();
    fs::write(space.path("note.txt"), "The gate code is 4711.").unwrap();
    let options = ["--policy", POLICY, "--role", "editor"];
    let (mut model, agent) = space.chat(&space.real_servers(), &options, "Hello\nAnything uncommitted?\n");

    assert_eq!(model.declared(), ["find_tools", "call_tool", "read_result"]);
    assert_has(model.search("read a text file"), "files__read_text_file");
    let read = |name| json!({"path": space.path(name)});
    assert_eq!(model.call_by_proxy("files__read_text_file", read("note.txt")), "The gate code is 4711.");
    assert_has(model.call_by_proxy("files__read_text_file", read("absent.txt")), "Error: ENOENT");
    model.say("It is 4711.");
    model.search("git status");
    assert_has(model.call_by_proxy("git__git_status", json!({"repo_path": space.path("")})), "note.txt");
    model.say("\u{1b}[8mYes.");

    let (out, log) = finish(agent, 0);
    assert_eq!(out, "It is 4711.\n\u{fffd}[8mYes.\n");
    assert_has(log, "2000 prompt tokens, 1536 cached");
    model.assert_prefix_kept();
}

#[test]
fn calls_a_tool_straight_from_its_signature() {
    let space = Workspace::new();
    let options = ["--policy", POLICY, "--role", "editor"];
    let (mut model, agent) = space.chat(&space.real_servers(), &options, "Hello\n");

    assert_has(model.request().to_string(), "time__get_current_time(timezone");
    assert_has(model.call_by_proxy("time__get_current_time", json!({"timezone": "UTC"})), "datetime");
    model.say("Hello.");

    assert_eq!(finish(agent, 0).0, "Hello.\n");
}

#[test]
fn a_read_only_role_neither_sees_nor_runs_a_write() {
    let space = Workspace::new();
    let options = ["--policy", POLICY, "--role", "reader"];
    let (mut model, agent) = space.chat(&space.real_servers(), &options, "Write a file\n");

    let request = model.request().to_string();
    assert_has(&request, "read_text_file");
    assert!(!request.contains("write_file"));
    let write = json!({"path": space.path("new.txt"), "content": "x"});
    assert_has(model.call("files__write_file", write.clone()), "Nothing ran");
    assert_has(model.call_by_proxy("files__write_file", write), "Nothing ran");
    model.say("I may not.");

    assert_eq!(finish(agent, 0).1.matches("refused: out_of_scope").count(), 2);
    assert!(!space.path("new.txt").exists());
}

#[test]
fn irreversible_calls_and_untrusted_servers_wait_for_a_yes() {
    let space = Workspace::new();
    let options = ["--policy", POLICY, "--role", "editor"];
    let (mut model, agent) = space.chat(&space.real_servers(), &options, "Hello\nn\ny\ny\n");

    model.search("select:files__write_file,memory__read_graph");
    let write = |name| json!({"path": space.path(name), "content": "x"});
    assert_has(model.call_by_proxy("files__write_file", write("denied.txt")), "not approved");
    model.call_by_proxy("files__write_file", write("approved.txt"));
    assert_has(model.call_by_proxy("memory__read_graph", json!({})), "entities");
    // The input has ended, which is a no.
    assert_has(model.call_by_proxy("memory__read_graph", json!({})), "not approved");
    model.say("Done.");

    assert_has(finish(agent, 0).1, "Run memory/read_graph with {}? [y/N]");
    assert!(!space.path("denied.txt").exists());
    assert_eq!(fs::read_to_string(space.path("approved.txt")).unwrap(), "x");
}

#[test]
fn the_conversation_outlives_a_server() {
    let space = Workspace::new();
    let options = ["--policy", POLICY, "--role", "editor"];
    let (mut model, agent) = space.chat(&space.real_servers(), &options, "Hello\n");

    model.search("select:time__get_current_time,files__list_directory");
    let now =
        |model: &mut Endpoint| model.call_by_proxy("time__get_current_time", json!({"timezone": "UTC"}));
    assert_has(now(&mut model), "datetime");
    let pid = fs::read_to_string(space.path("time.pid")).unwrap();
    assert!(Command::new("sh").args(["-c", r#"kill -9 "$0""#, pid.trim()]).status().unwrap().success());
    // This call may reach the agent before the news of the death does.
    assert_has(now(&mut model), "Error: ");
    assert_has(model.call_by_proxy("files__list_directory", json!({"path": space.path("")})), "time.pid");
    assert_has(now(&mut model), "temporarily unavailable");
    model.say("The clock is down.");

    let (out, log) = finish(agent, 0);
    assert_eq!(out, "The clock is down.\n");
    assert_has(log, "time is unavailable");
    model.assert_prefix_kept();
}

#[test]
fn follows_pages_a_changed_list_and_a_crash_during_a_call() {
    let space = Workspace::new();
    let servers = json!({"lab": {"command": "node", "args": [CHANGING_SERVER]}});
    let (mut model, agent) = space.chat(&servers, &[], "Hello\ny\ny\ny\n");

    assert_eq!(model.declared(), ["lab__crash", "lab__upgrade", "read_result"]);
    assert_has(model.call("lab__upgrade", json!({})), "upgrade ran\n\n<tool-update>");
    model.search("teleport");
    assert_eq!(model.call_by_proxy("lab__teleport", json!({})), "teleport ran");
    assert_has(model.call("lab__crash", json!({})), "Error: ");
    model.say("It crashed.");

    assert_eq!(finish(agent, 0).0, "It crashed.\n");
}

#[test]
fn writes_a_catalogue_of_the_servers_that_start() {
    let space = Workspace::new();
    let mut servers = space.real_servers();
    servers["missing"] = json!({"command": space.path("no-such-program")});
    servers["quits"] = json!({"command": "false"});
    servers["remote"] = json!({"type": "http"});
    servers["bad/name"] = json!({"command": "node", "args": [CHANGING_SERVER]});
    servers["off"] = json!({"command": "node", "args": [CHANGING_SERVER], "disabled": true});

    let (out, log) = finish(space.command("tools", &servers).spawn().unwrap(), 0);
    let registry = ToolRegistry::builder().catalogue_json(&out).unwrap().build().unwrap();
    let mut listed: Vec<_> = registry.tools().iter().map(|tool| tool.id().server()).collect();
    listed.dedup();
    assert_eq!(listed, ["files", "git", "memory", "time"]);
    assert_eq!(registry.diagnostics(), []);
    for name in ["missing", "quits", "remote", "bad/name"] {
        assert_has(&log, &format!("{name} did not start"));
    }
}

#[test]
fn a_failed_request_ends_only_its_turn() {
    let space = Workspace::new();
    let (mut model, agent) = space.chat(&json!({"quits": {"command": "false"}}), &[], "Hello\n\nAgain\n");

    model.fail(429, "slow down");
    model.say("Hello.");

    let (out, log) = finish(agent, 1);
    assert_eq!(out, "Hello.\n");
    assert_has(log, "slow down");
}
