use std::fs;

use serde_json::json;

use super::*;

fn parse(file: impl AsRef<Path>, text: &str) -> Config {
    let variables = [("HOST", "example.org"), ("EMPTY", ""), ("UNFILLED", "${UNFILLED}")];
    let environment = variables.map(|(name, value)| (name.into(), value.into())).into();
    Config::parse(&files::parse_settings(file.as_ref(), text).unwrap(), file.as_ref(), &environment).unwrap()
}

fn server(entry: Value) -> Result<Server> {
    parse("a.json", &json!({"mcpServers": {"a": entry}, "theme": 1}).to_string()).servers.remove("a").unwrap()
}

fn launch(server: Result<Server>) -> Launch {
    let Transport::Stdio(launch) = server.unwrap().transport else { panic!("it is remote") };
    launch
}

#[test]
fn fills_in_variables_and_leaves_other_text() {
    for (written, read) in [
        ("${HOST}/${env:HOST}/$HOST/{env:HOST}", "example.org/example.org/example.org/example.org"),
        ("${EMPTY:-x}${GONE:-y}${EMPTY}", "xy"),
        ("${OWN} $OWN", "${OWN} $OWN"),
        ("pa$word $0 $$ ${1} ${f%.txt} {\"é\": 1} ${", "pa$word $0 $$ ${1} ${f%.txt} {\"é\": 1} ${"),
    ] {
        let entry =
            json!({"command": "run", "url": "", "args": [written, 80, true], "env": {"OWN": 1}, "icon": 1});
        assert_eq!(launch(server(entry)).args, [read, "80", "true"]);
    }
}

#[test]
fn reads_each_clients_file_as_that_client_does() {
    let project = tempfile::tempdir().unwrap();
    let root = project.path().display();
    let env_file = "# a=b\r\nexport A=pa$word one # note\r\nB=\"x\\ny\"\nC='1\n2'\nD=old\n";
    fs::write(project.path().join(".env"), env_file).unwrap();
    fs::write(project.path().join("key"), "sesame\n").unwrap();
    let cases = [
        (
            ".vscode/mcp.json",
            r#"{"servers": {/* mine */ "a": {"command": "run", "args": ["${workspaceFolder}${/}x", "$HOST",],
                "envFile": "${workspaceFolder}/.env", "env": {"D": "${env:HOST}"}},}}"#,
            json!([[format!("{root}/x"), "$HOST"], {"A": "pa$word one", "B": "x\ny", "C": "1\n2", "D": "example.org"}]),
        ),
        (
            "opencode.jsonc",
            r#"{"mcp": {"a": {"type": "local", "command": ["run", "{env:HOST}", "${HOST}"],
                "environment": {"KEY": "{file:key}"}}, "off": {"enabled": false}}}"#,
            json!([["example.org", "${HOST}"], {"KEY": "sesame"}]),
        ),
        (
            "config.toml",
            "[mcp_servers.a]\ncommand = 'run'\nargs = ['${HOST}']\nenv_vars = ['HOST', 'GONE']",
            json!([["${HOST}"], {"HOST": "example.org"}]),
        ),
        (
            ".gemini/settings.json",
            r#"{"mcp": {"excluded": ["off"]}, "mcpServers": {"a": {"command": "run", "args": ["$HOST/x"]}, "off": {}}}"#,
            json!([["example.org/x"], {}]),
        ),
    ];
    for (file, text, expected) in cases {
        let mut config = parse(project.path().join(file), text);
        let Launch { args, env, .. } = launch(config.servers.remove("a").unwrap());
        assert_eq!((json!([args, env]), config.servers.len()), (expected, 0), "{file}");
    }
}

#[test]
fn reads_the_servers_of_the_current_project() {
    let project = json!({"mcpServers": {"local": {}}, "disabledMcpServers": ["off"]});
    let projects = json!({env!("CARGO_MANIFEST_DIR"): project, "/elsewhere": {"mcpServers": {"other": {}}}});
    let config = parse(
        ".claude.json",
        &json!({"mcpServers": {"user": {}, "off": {}}, "projects": projects}).to_string(),
    );
    assert_eq!(config.servers.keys().collect::<Vec<_>>(), ["local", "user"]);
}

#[test]
fn reads_every_spelling_of_a_remote_server() {
    for entry in [
        json!({"httpUrl": "https://$HOST/mcp", "headers": {"Authorization": "Bearer $HOST"}}),
        json!({"serverUrl": "https://${HOST}/mcp", "http_headers": {"Authorization": "Bearer example.org"}}),
        json!({"url": "https://example.org/mcp", "bearer_token_env_var": "HOST", "env_http_headers": {"X": "GONE"}}),
    ] {
        let Transport::Http(remote) = server(entry).unwrap().transport else { panic!("it is local") };
        assert_eq!((remote.url.as_str(), remote.headers.len()), ("https://example.org/mcp", 1));
        assert_eq!(remote.headers[&reqwest::header::AUTHORIZATION], "Bearer example.org");
    }
}

#[test]
fn reads_every_spelling_of_a_tool_that_is_off() {
    let excluding = switches::EXCLUDING.map(|key| (key, json!(["se?d*"])));
    let including = switches::INCLUDING.into_iter().chain(["tools"]).map(|key| (key, json!(["peek(what)"])));
    for (key, list) in including.chain(excluding) {
        let switches = server(json!({"command": "x", key: list})).unwrap().switches;
        assert!(switches.allows("peek") && !switches.allows("send"), "{key}");
    }
    let lists = json!({"command": "x", "includeTools": ["Peek", "*"], "excludeTools": ["Send-Mail", "sned"]});
    let switches = server(lists).unwrap().switches;
    assert!(!switches.allows("send_mail"));
    assert_eq!(switches.unmatched(&["peek", "send_mail"]), ["Peek", "sned"]);
    assert!(!server(json!({"command": "x", "includeTools": []})).unwrap().switches.allows("peek"));
}

#[test]
fn names_each_mistake_without_its_value() {
    let url = "https://example.org";
    for (entry, named) in [
        (json!("hunter2"), "must be an object"),
        (json!({"comand": "hunter2"}), "neither `command` nor `url`"),
        (json!({"command": "hunter2", "url": url}), "both"),
        (json!({"command": {"hunter2": 1}}), "`command` must be a string"),
        (json!({"command": "x", "args": "hunter2"}), "`args` must be a list"),
        (json!({"command": "x", "args": ["x", 1.10]}), "`args[1]`"),
        (json!({"command": "x", "args": ["hunter2${GONE}"]}), "GONE is not set"),
        (json!({"command": "x", "args": ["${input:key}"]}), "only the editor"),
        (json!({"command": "x", "env": {"GONE": "$GONE"}}), "GONE is not set"),
        (json!({"command": "x", "env": {"KEY": "${UNFILLED}"}}), "UNFILLED is not set"),
        (json!({"command": "x", "env": ["KEY=hunter2"]}), "`env` must be an object"),
        (json!({"command": "x", "env": {"KEY": ["hunter2"]}}), "`env.KEY`"),
        (json!({"command": "x", "disabled": "hunter2"}), "`disabled`"),
        (json!({"command": "x", "excludeTools": "hunter2"}), "`excludeTools`"),
        (json!({"command": "x", "blockedTools": ["hunter2"]}), "cannot honour its `blockedTools`"),
        (json!({"url": "hunter2"}), "`url` is not a URL"),
        (json!({"url": "ftp://hunter2"}), "https://"),
        (json!({"url": url, "type": "sse"}), "Streamable HTTP"),
        (json!({"url": url, "headers": {"Key: hunter2": ""}}), "`headers`"),
        (json!({"url": url, "headers": {"Key": "hunter2\nx"}}), "`headers.key`"),
    ] {
        let error = format!("{:#}", server(entry).err().unwrap());
        assert!(error.contains(named) && !error.contains("hunter2"), "{error}");
    }
}
