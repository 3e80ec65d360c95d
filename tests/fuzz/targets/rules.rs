//! No call that runs breaks a call rule, as a lenient server would read its arguments. Neither the order of the
//! rules nor a save changes a verdict, and a damaged policy is refused or works.
#![no_main]

use std::sync::LazyLock;

use serde_json::{Value, json};
use tool_attention::gate::Policy;
use tool_attention::{Agent, Call, Gate, LazyLoader, Outcome, ToolCall, ToolRegistry, Verdict};
use tool_attention_fuzz::Input;

const PIECES: [&str; 28] = [
    "/srv/app",
    "/",
    "..",
    ".",
    "%2e",
    "%2F",
    "\\",
    "\0",
    "\n",
    " ",
    "https://",
    "acme.example",
    "ACME",
    "evil",
    "@",
    ":",
    "8080",
    "#",
    "?",
    ",",
    "<",
    ">",
    "\"",
    "ann",
    "。",
    "-",
    "2",
    "e",
];
/// Each tool, with the argument that a rule reads and a value that passes.
const TOOLS: [(&str, &str, &str); 6] = [
    ("write", "path", "C:\\App\\a"),
    ("tied", "url", "https://acme.example/a"),
    ("write", "path", "/srv/app/a"),
    ("fetch", "url", "https://acme.example/a"),
    ("send", "to", "ann@acme.example"),
    ("refund", "amount", "90"),
];

fn rules() -> Vec<Value> {
    let refuse =
        |name, tool, unless| json!({"name": name, "tools": [tool], "then": "refuse", "unless": unless});
    vec![
        refuse("folder", "app/write", json!({"argument": "path", "under": ["/srv/app", "C:\\App"]})),
        refuse("hosts", "app/fetch", json!({"argument": "url", "url_hosts": ["acme.example"]})),
        refuse("domain", "app/send", json!({"argument": "to", "mail_domains": ["acme.example"]})),
        refuse("count", "app/send", json!({"calls_at_most": 2})),
        refuse("budget", "app/refund", json!({"total": "amount", "at_most": 250})),
        json!({"name": "large", "tools": ["app/refund"], "then": "confirm", "unless": {"argument": "amount", "at_most": 100}}),
        json!({"name": "web", "tools": ["app/send"], "then": "confirm", "when": {"called": "app/fetch"}}),
        json!({"name": "tied", "tools": ["app/tied"], "then": "refuse", "unless": {"succeeded": "app/fetch", "same": ["url"]}}),
        json!({"name": "lenient", "tools": ["app/*"], "then": "waive"}),
    ]
}

/// Its schemas are open, so that only the rules stand in a call's way.
static OPEN: LazyLock<Gate> = LazyLock::new(|| {
    let tool = |(name, key, _): &(&str, &str, &str)| json!({"name": name, "inputSchema": {"properties": {*key: {}}}});
    Gate::new(
        ToolRegistry::builder()
            .server("app", &TOOLS.iter().skip(1).map(tool).collect())
            .unwrap()
            .build()
            .unwrap(),
    )
});

fn gate(rules: Value) -> Option<Gate> {
    OPEN.with_policy(Policy::from_json(&json!({"call_rules": rules}).to_string()).ok()?).ok()
}

static GATES: LazyLock<[Gate; 2]> =
    LazyLock::new(|| [rules().into(), rules().into_iter().rev().collect()].map(|rules| gate(rules).unwrap()));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input::new(bytes);
    let new_loader = || LazyLoader::builder(None).run_unloaded(true).build().unwrap();
    let (mut loader, mut twin, mut history) = (new_loader(), new_loader(), History::default());
    let calls: Vec<_> = (0..=input.below(6)).map(|number| call(&mut input, number)).collect();
    for call in &calls {
        let ran = run(&mut loader, &GATES[0], call);
        let summary =
            |ran: &Option<(Call, bool)>| ran.as_ref().map(|(call, asked)| (call.arguments().clone(), *asked));
        assert_eq!(summary(&ran), summary(&run(&mut twin, &GATES[1], call)));
        if let Some((call, was_confirmed)) = ran {
            history.admit(&call, was_confirmed);
            // A call counts whatever its outcome, and also before it has one.
            if let Some(outcome) = [Outcome::Succeeded, Outcome::Failed, Outcome::Unknown].get(input.below(4))
            {
                loader.record_call(&call, *outcome).unwrap();
                twin.record_call(&call, *outcome).unwrap();
            }
        }
        if input.below(3) == 2 {
            twin = LazyLoader::from_json(&twin.to_json()).unwrap();
        }
    }
    if input.below(4) == 3
        && let Some(gate) = gate(input.mutated(rules().into()))
    {
        calls.iter().for_each(|call| drop(run(&mut new_loader(), &gate, call)));
    }
    assert!(
        run(&mut new_loader(), &GATES[0], &ToolCall::new("a", "app__send", json!({"to": TOOLS[4].2})))
            .is_some()
    );
});

/// The call, if it may run, and whether it needed confirmation.
fn run(loader: &mut LazyLoader, gate: &Gate, call: &ToolCall) -> Option<(Call, bool)> {
    match loader.check(gate, &Agent::new(), call) {
        Verdict::Run(call) => Some((call, false)),
        Verdict::Confirm(call) => Some((loader.approve(gate, &Agent::new(), &call).unwrap().ok()?, true)),
        Verdict::Reply(_) => None,
        Verdict::Pass(call) => panic!("{call:?} is not the host's"),
    }
}

fn call(input: &mut Input<'_>, number: usize) -> ToolCall {
    let (tool, key, valid) = TOOLS[input.below(TOOLS.len())];
    let mut text = valid.to_owned();
    for _ in 0..input.below(5) {
        let places: Vec<_> = text.char_indices().map(|(at, _)| at).chain([text.len()]).collect();
        let piece =
            PIECES.get(input.below(PIECES.len() + 1)).map_or_else(|| input.word(), |piece| (*piece).into());
        text.insert_str(places[input.below(places.len())], &piece);
    }
    let value = serde_json::from_str(&text).unwrap_or(Value::String(text));
    let arguments = match input.below(6) {
        3 => json!({key: [valid, value]}),
        4 => json!({key: valid, key.to_uppercase(): value}),
        5 => input.mutated(json!({key: value})),
        _ => json!({key: value}),
    };
    let (id, name) = (number.to_string(), format!("app__{tool}"));
    match input.below(3) {
        0 => ToolCall::new(id, name, arguments),
        1 => ToolCall::new(id, name, arguments.to_string().into()),
        _ => ToolCall::new(id, "call_tool", json!({"name": name, "arguments": arguments})),
    }
}

/// The rules again, in the plainest form.
#[derive(Default)]
struct History {
    /// The URLs of each fetch, whatever its outcome.
    fetched: Vec<Vec<Value>>,
    sent: usize,
    refunded: f64,
}

impl History {
    fn admit(&mut self, call: &Call, was_confirmed: bool) {
        let (tool, key, _) = TOOLS.into_iter().find(|(tool, ..)| *tool == call.tool().name()).unwrap();
        // Some servers match keys in any case.
        let given =
            call.arguments().as_object().unwrap().iter().filter(|(name, _)| name.eq_ignore_ascii_case(key));
        let values: Vec<_> = given
            .flat_map(|(_, value)| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
            .collect();
        let all = |test: fn(&str) -> bool| values.iter().all(|value| value.as_str().is_some_and(test));
        let holds = match tool {
            "write" => all(is_in_folder),
            "fetch" => {
                self.fetched.push(values.iter().copied().cloned().collect());
                all(is_on_host)
            }
            "tied" => self.fetched.iter().any(|urls| urls.iter().eq(values.iter().copied())),
            "send" => {
                self.sent += 1;
                all(is_at_domain) && self.sent <= 2 && was_confirmed != self.fetched.is_empty()
            }
            _ => {
                let amounts = values.iter().map(|value| value.as_f64().unwrap_or(f64::NAN));
                self.refunded += amounts.clone().sum::<f64>();
                let is_allowed = |amount: f64| amount >= 0.0 && (was_confirmed || amount <= 100.0);
                amounts.into_iter().all(is_allowed) && self.refunded <= 250.000_001
            }
        };
        assert!(holds && !values.is_empty(), "{call:?}");
    }
}

fn is_in_folder(path: &str) -> bool {
    let decoded = path.replace("%2e", ".").replace("%2E", ".").replace("%2f", "/").replace("%2F", "/");
    let mut resolved = Vec::new();
    for part in decoded.split('\0').next().unwrap().split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => drop(resolved.pop()),
            _ => resolved.push(part),
        }
    }
    let on_drive = matches!(resolved[..], [drive, folder, ..] if format!("{drive}{folder}").eq_ignore_ascii_case("c:app"));
    if path.starts_with('/') {
        resolved.starts_with(&["srv", "app"])
    } else {
        on_drive && path[1..].starts_with(':')
    }
}

fn is_on_host(url: &str) -> bool {
    let url = url.to_ascii_lowercase();
    [("https://", "443"), ("http://", "80")].into_iter().any(|(scheme, usual_port)| {
        let authority =
            url.strip_prefix(scheme).and_then(|rest| rest.split(['/', '?', '#']).next()).unwrap_or_default();
        let (host, port) = authority.split_once(':').unwrap_or((authority, ""));
        matches!(host, "acme.example" | "acme.example.")
            && (port.is_empty() || port.trim_start_matches('0') == usual_port)
    })
}

fn is_at_domain(address: &str) -> bool {
    address.split_once('@').is_some_and(|(name, domain)| {
        domain.eq_ignore_ascii_case("acme.example") && !name.contains([',', ';', ' ', '<', '\n', '\r', '\0'])
    })
}
