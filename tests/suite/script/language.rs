//! What a script can say, and what crosses between it and the host.

use serde_json::json;
use tool_attention::ToolCall;
use tool_attention::script::{Progress, Script};

use super::{Host, assert_fails, output};

#[test]
fn only_what_is_printed_or_returned_comes_back() {
    let code = "await shop__echo({id: 1}); console.log('a', 1, null, [undefined], new Map([['k', new Set([2])]])); return {b: 2}";
    assert_eq!(output(code), "a 1 null [null] {\"k\":[2]}\n{\"b\":2}");
    assert_eq!(output("print('😀'.slice(0, 1))"), "\u{fffd}");
    assert_fails(&mut Host::new(), "", "The script printed and returned nothing.\nNo tool call ran.");
}

#[test]
fn there_are_no_files_network_environment_or_imports() {
    let names = "require, process, fetch, XMLHttpRequest, std, os, setTimeout, Deno, scriptArgs";
    let types = names.split(", ").map(|name| format!("typeof {name}")).collect::<Vec<_>>().join(",");
    assert_eq!(output(&format!("return new Set([{types}])")), r#"["undefined"]"#);
    assert_fails(&mut Host::new(), "await import('os')", "could not load module");
    assert_fails(&mut Host::new(), "import os from 'os'", "SyntaxError");
    assert_fails(&mut Host::new(), "require('fs')", "There are no modules");
}

#[test]
fn scripts_share_nothing() {
    let mut host = Host::new();
    host.run("kept = 1; Array.prototype.kept = 1");
    assert_eq!(host.run("return [typeof kept, typeof [].kept]").text(), r#"["undefined","undefined"]"#);
}

#[test]
fn sixty_four_bit_ids_make_the_trip_exactly() {
    for id in [
        json!(u64::MAX),
        json!(i64::MIN),
        json!((1_u64 << 53) + 1),
        json!(1_u64 << 53),
        json!((1_u64 << 53) - 1),
    ] {
        let mut host = Host::new();
        let mut script = host.start(
            "const {ids: [id], text} = await shop__echo();
             await shop__note({id, again: JSON.parse(text).id, text: JSON.stringify({id})});
             print(`${id}`, {id})",
        );
        let Progress::Run(calls) = host.advance(&mut script) else { panic!() };
        let text = json!({"id": id}).to_string();
        script.answer(&calls[0], Ok(json!({"ids": [id], "text": text}))).unwrap();
        assert_eq!(host.finish(&mut script).text(), format!("{id} {text}"));
        assert_eq!(*host.batches[0][0].arguments(), json!({"id": id, "again": id, "text": text}));
    }
}

#[test]
fn a_number_that_may_have_been_rounded_is_refused() {
    for (code, words) in [
        (
            "await shop__note();\nawait shop__note({id: 9007199254740993})",
            "rounded (line 2). Write it as a BigInt",
        ),
        ("await shop__note({text: `${9_007_199_254_740_993}`})", "BigInt"),
        ("await shop__note({text: String(0x20000000000001)})", "BigInt"),
        ("await shop__note({id: Number('9007199254740993')})", "may have been rounded"),
        ("await shop__note({ids: [parseInt('-9007199254740993')]})", "may have been rounded"),
        ("await shop__note({id: 2n ** 64n})", "does not fit 64 bits"),
        ("await shop__note({id: 0 / 0})", "not a JSON number"),
    ] {
        let mut host = Host::new();
        assert_fails(&mut host, code, words);
        assert_eq!(host.ran(), "");
    }
}

#[test]
fn long_digits_that_nothing_rounds_are_left_alone() {
    let code = "// 9007199254740993\nreturn shop__echo({a: '9007199254740993', b: 9007199254740993n, c: 0.12345678901234566, d: 6e23})";
    assert_eq!(
        output(code),
        r#"{"a":"9007199254740993","b":9007199254740993,"c":0.12345678901234566,"d":6e+23}"#
    );
}

#[test]
fn arguments_that_are_not_one_object_of_data_are_an_exception() {
    for (arguments, words) in [
        ("7", "one object"),
        ("{}, {id: 1}", "one object"),
        ("{id: Promise.resolve(1)}", "needs an await"),
        ("{text: '\\ud800'}", "not valid JSON"),
        ("(a => a.a = a)({})", "circular"),
    ] {
        assert_fails(&mut Host::new(), &format!("await shop__note({arguments})"), words);
    }
    assert_eq!(output("return Promise.all([{id: 1}].map(shop__echo))"), r#"[{"id":1}]"#);
}

#[test]
fn a_markdown_fence_is_stripped() {
    for code in [
        "```js\nreturn `a`\n```",
        "\u{feff}\n``` javascript \r\nreturn `a`\r\n```\r\n",
        "````\nreturn `a`\n````",
        "~~~js\nreturn `a`\n~~~",
        "```return 'a'```",
        "```js\nreturn `a`",
        r"```js\nreturn `a`\n```\n",
    ] {
        assert_eq!(output(code), "a", "{code}");
    }
    assert_eq!(output("return '```'"), "```");
}

#[test]
fn literal_line_breaks_are_repaired_outside_strings_only() {
    let code = r#"const a = "x\ny'";\n// it's a note\nconst b = a.split(/[/"]|\n/);\r\n\t/* " */\nreturn `${b.map(\nc => { return c }).length / 1}\n${a}`"#;
    assert_eq!(output(code), "2\nx\ny'");
}

#[test]
fn a_script_that_parses_as_written_is_not_repaired() {
    assert_fails(&mut Host::new(), r"// note\nreturn 1", "a // comment hides all that follows");
    assert_eq!(output(r"return String.raw`a\nb`"), r"a\nb");
}

#[test]
fn a_script_that_the_repair_does_not_help_fails_as_written() {
    assert_fails(&mut Host::new(), r"let a;\nlet b = ;", "(line 1)");
    assert_fails(&mut Host::new(), "let a;\nlet b: number = 1;", "(line 2)");
}

#[test]
fn a_call_without_code_is_an_error_for_the_model() {
    let mut host = Host::new();
    let mut run = |arguments| {
        host.finish(&mut Script::in_process(&ToolCall::new("s", "run_script", arguments), host.limits))
    };
    assert!(run(json!({"script": "return 1"})).text().contains("`code`"));
    assert_eq!(run(json!(r#"{"code": "return 1"}"#)).text(), "1");
}

#[test]
fn an_argument_that_json_would_drop_or_change_throws() {
    let values = [
        "({})._id",
        "[1, , 3]",
        "() => 1",
        "/a/",
        "new Date(NaN)",
        "new Map([[1, 2]])",
        "[].values()",
        "Symbol()",
    ];
    let calls = values.map(|value| format!("await shop__note({{filter: {{owner: {value}}}}})"));
    for code in
        calls.iter().map(String::as_str).chain(["await shop__note(undefined)", "await shop__note(null)"])
    {
        let mut host = Host::new();
        assert!(host.run(code).text().contains("TypeError"), "{code}");
        assert_eq!(host.ran(), "", "{code}");
    }
    let mut host = Host::new();
    host.run(
        "await shop__note({sort: new Map([['b', 1], ['2', -1]]), at: new Date(0), tags: new Set([null])})",
    );
    let sent = r#"{"sort":{"b":1,"2":-1},"at":"1970-01-01T00:00:00.000Z","tags":[null]}"#;
    assert_eq!(host.batches[0][0].arguments().to_string(), sent);
}
