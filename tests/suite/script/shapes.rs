//! Scripts that are wrapped or shaped for another runner.

use super::{Host, assert_fails, output};

/// Checks that each script, with `CALL` for a call that has effects, makes that call once and answers 7.
#[track_caller]
fn assert_each_answers(scripts: &[&str]) {
    for script in scripts {
        let mut host = Host::new();
        let reply = host.run(&script.replace("CALL", "(await shop__note({id: 7})).id"));
        assert_eq!((reply.text(), reply.is_error(), host.ran().as_str()), ("7", false, "note"), "{script}");
    }
}

#[test]
fn a_script_that_is_one_function_is_called() {
    assert_each_answers(&[
        "async () => { return CALL }",
        "// Note it.\nasync () => CALL; // done",
        "(async () => { return CALL })",
        "async function () { return CALL }",
        "async function main() { return CALL }",
        "async function noteIt() { console.log(CALL) }",
        "'use strict'\nconst run = async () => {\n  return CALL\n}",
        "const run = async function () { return CALL };",
        "const same = x => x\nfunction spare() {}\nasync function main() { return same(CALL) }",
        "async function main() { return CALL }\nmain",
        "return async () => CALL",
    ]);
}

#[test]
fn the_value_of_a_function_that_the_script_calls_last_comes_back() {
    assert_each_answers(&[
        "(async () => { return CALL })()",
        "await (async function () { return CALL })();",
        ";(async () => CALL)().catch(console.error);",
        "async function main() { return CALL }\nmain()",
        "async function main() { return CALL } await main(); // go",
        "async function main(id) { return CALL }\n(async () => main(1))()",
        "const main = async () => CALL\nmain()\n  .then(id => id)\n  .catch(console.error)",
        "async function main() { print(CALL) }\nmain()",
        "async function main() { return CALL }\nreturn main()",
    ]);
    assert_eq!(output("(async () => { print('a'); return 'b' })()"), "a\nb");
}

#[test]
fn a_module_runs_what_it_exports() {
    assert_each_answers(&[
        "export default async function () { return CALL }",
        "export default async function run() { return CALL }",
        "export default async () => CALL;",
        "export default CALL",
        "export async function main() { return CALL }",
        "export const handler = async () => CALL",
        "async function run() { return CALL }\nexport default run;",
        "async function run() { return CALL }\nexport { run };",
        "async function run() { print(CALL) }\nrun();\nexport default run;",
        "module.exports = async function () { return CALL };",
        "exports.handler = async () => CALL",
        "async function run() { return CALL }\nmodule.exports = { run };",
        "import {\n  shop__note,\n} from './tools'\nreturn CALL",
        "const exports = {}; exports.id = CALL; return exports.id",
    ]);
}

#[test]
fn tools_can_be_reached_through_the_usual_objects() {
    assert_each_answers(&[
        "return (await tools.shop__note({id: 7})).id",
        "async () => (await codemode['shop__note']({id: 7})).id",
        "const tools = [7]; await functions.shop__note(); return tools[0]",
    ]);
}

#[test]
fn a_wrapping_is_taken_off() {
    assert_each_answers(&[
        "Here is the script:\n\n```js\nreturn CALL\n```\nIt's short.",
        "```javascript\nasync () => CALL\n```\n\nThis notes it.",
        "<script type=\"module\">\nreturn CALL\n</script>",
        "<code><![CDATA[return CALL]]></code>",
        "`return CALL`",
        "'return CALL'",
        r#""const id = CALL;\nreturn id + \"\"""#,
        r#"{"code": "return CALL"}"#,
        "javascript\nreturn CALL",
        "#!/usr/bin/env node\nreturn CALL",
        r"async function main() {\n  return CALL;\n}\nmain();",
    ]);
    assert_eq!(output("const text = `\n\\`\\`\\`js\n1\n\\`\\`\\`\n`; return text.length"), "13");
}

#[test]
fn a_last_expression_stands_in_for_a_missing_return() {
    assert_each_answers(&[
        "const id = CALL; id",
        "const note = {id: CALL}\nnote.id",
        "const id = CALL\nJSON.stringify(id)",
    ]);
    assert_eq!(output("await shop__echo({id: 1})"), r#"{"id":1}"#);
    assert_eq!(output("const a = await shop__echo({id: 1})\na.id + 1"), "2");
    assert_eq!(output("const a = 1, b = 2;\n{a, b}"), r#"{"a":1,"b":2}"#);
    assert_eq!(output("print('a'); const b = 0; b"), "a\n0");
}

#[test]
fn a_last_value_that_is_a_by_product_stays_out_of_the_reply() {
    assert_eq!(output("print('a'); await shop__echo({id: 1})"), "a");
    assert_eq!(output("const all = []; print('a'); all.push(1)"), "a");
    assert_eq!(output("if (true) return 'a'; 'b'"), "a");
    for code in ["await shop__note({id: 1})", "await Promise.all([shop__note({id: 1})])"] {
        assert!(output(code).starts_with("The script printed and returned nothing.\nThese calls ran"));
    }
}

#[test]
fn looking_for_the_last_expression_changes_nothing_that_runs() {
    for (code, ran) in [
        ("for (const id of [1, 2])\n  await shop__note({id})", "note note"),
        ("for await (const id of [1, 2])\n  await shop__note({id})", "note note"),
        ("if (false)\n  await shop__note()\nelse\n  await shop__echo()", "echo"),
        ("let n = 0; do\n  await shop__note()\nwhile (++n < 2)", "note note"),
        ("const skip = false; skip &&\n  await shop__note()", ""),
        ("const text = `;\n${1};\nawait shop__note()`", ""),
        ("if (true) /;await shop__note();/.test('')", ""),
        ("{ await shop__note(); await shop__echo() }", "note echo"),
    ] {
        let mut host = Host::new();
        let reply = host.run(code);
        assert!(!reply.text().contains("The script failed"), "{code}: {}", reply.text());
        assert_eq!(host.ran(), ran, "{code}");
    }
}

#[test]
fn a_script_whose_meaning_is_unclear_runs_nothing_and_is_told_why() {
    for (code, words) in [
        ("async function note(id) { await shop__note({id}) }", "takes parameters, and never calls it"),
        ("async ({id}) => shop__note({id})", "takes parameters"),
        (
            "async function a() { await shop__note() }\nasync function b() { await shop__echo() }",
            "defines a but never",
        ),
        ("async function main() { await shop__note() }\n// main();", "defines main but never calls it"),
        ("async function main() { await shop__note() }\nconsole.log('Done!')", "defines main but never"),
        ("const api = {}; api.wipe = async () => shop__note()", "printed and returned nothing"),
        ("exports.a = () => shop__note(); exports.b = () => shop__echo()", "exports is not defined"),
        ("return shop__note", "a tool that it never calls"),
        ("```js\nawait shop__note()\n```\nor\n```js\nawait shop__echo()\n```", "several fenced blocks"),
        ("const id: number = 1; await shop__note({id})", "without TypeScript's types"),
        ("```python\nfor id in range(3):\n    await shop__note(id=id)\n```", "plain JavaScript"),
        ("await shop.note({id: 1})", "global functions with their full names"),
        ("// I will call shop__note next.", "printed and returned nothing"),
        ("try { await shop__nothing() } catch {}", "Refused calls: 1. The first was told"),
    ] {
        let mut host = Host::new();
        assert_fails(&mut host, code, words);
        assert_eq!(host.ran(), "", "{code}");
    }
}

#[test]
fn a_script_that_did_only_part_of_its_work_is_told_so() {
    let code = "const order = await shop__echo(); async function main() { await shop__note(order) }";
    assert_eq!(output(code), "Note: the script defines main but never calls it.");
    assert!(
        output("await shop__echo(); async () => shop__note()").contains("a function that it never calls")
    );
    assert_fails(&mut Host::new(), r"await shop__note(); // next\nawait shop__note()", "comment hides");
}

#[test]
fn a_rewritten_script_keeps_its_line_numbers() {
    for code in [
        "import {\nshop__broken } from 'tools';\nexport default () => shop__broken()",
        "Try this:\n```js\nawait shop__broken()\n```",
        "<code>\nasync () => {\nawait shop__broken() }</code>",
    ] {
        assert_fails(&mut Host::new(), code, "disk full (line 3)");
    }
}
