//! Any long result has a short form, any read of it gets an answer, and reading in order gives it back exactly.
#![no_main]

use serde_json::{Value, json};
use tool_attention::{Agent, LongResults, Session, ToolCall, Verdict};
use tool_attention_fuzz::{GATE, Input};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input::new(bytes);
    let mut session = Session::new().long_results(LongResults::new().over(300).show(200)).unwrap();
    let check = |session: &mut Session, name, arguments| {
        session.check(&GATE, &Agent::new(), &ToolCall::new("a", name, arguments))
    };
    let Verdict::Run(call) = check(&mut session, "shop__browse", json!({})) else { panic!("it only reads") };
    let whole = match (input.value(4), 1 + input.below(300)) {
        (Value::String(text), copies) => (text + &input.word()).repeat(copies),
        (value, copies) => {
            json!({input.word(): vec![value; copies], "a": input.word().repeat(copies)}).to_string()
        }
    };
    let Some(short) = session.shorten(&GATE, &call, &whole) else { return };
    assert!(short.len() < 4_000 && !short.contains("</tool-update>"));
    let handle = short.rsplit('"').nth(1).unwrap();
    let mut read = |arguments| match check(&mut session, "read_result", arguments) {
        Verdict::Reply(reply) => reply.text().to_owned(),
        other => panic!("{other:?}"),
    };
    let selection =
        json!({"result": handle, "path": "/a", "match": input.word(), "fields": [], "from": 1, "offset": 7});
    assert!(read(input.mutated(selection)).len() < 8_000);

    let mut pages = String::new();
    while pages.len() < whole.len().min(20_000) && !whole.contains("tool-update") {
        let page = read(json!({"result": handle, "offset": pages.len()}));
        let inside = page.split_once('\n').unwrap().1.rsplit_once('\n').unwrap().0;
        assert!(!inside.is_empty());
        pages += inside;
    }
    assert!(whole.starts_with(&pages));
});
