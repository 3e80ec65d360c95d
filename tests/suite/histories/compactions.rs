//! Which compactions keep a success counting, and on which branches.

use serde_json::{Value, json};
use tool_attention::wire::Refusal;
use tool_attention::{Dialect, Outcome};

use super::{REMINDER, drop_messages, greeted, permits, verify, verify_unanswered};
use crate::host::*;

const PLACEHOLDER: &str = "[earlier messages removed]";

#[test]
fn a_sibling_that_ends_in_the_same_words_is_no_compaction() {
    for dialect in DIALECTS {
        let mut host = greeted(dialect, "Ann");
        verify(&mut host, Outcome::Succeeded);
        go_on(&mut host);
        assert!(permits(&host, "refund"), "{dialect}");

        drop_messages(&mut host);
        host.push_text("user", "Bob");
        go_on(&mut host);
        assert!(!permits(&host, "refund"), "{dialect}");
    }
}

#[test]
fn the_editors_context_is_no_evidence_of_a_compaction() {
    let yes = format!("yes\n<editor>{}</editor>", "src/main.rs ".repeat(30));
    let end_alike = |host: &mut Host| {
        host.push_text("assistant", "Refund?");
        host.say(&yes);
        host.push_text("assistant", "Sure?");
        host.say(&yes);
    };
    for dialect in DIALECTS {
        let mut host = greeted(dialect, "Ann");
        verify(&mut host, Outcome::Succeeded);
        let mut sibling = greeted(dialect, "Bob");
        end_alike(&mut host);
        end_alike(&mut sibling);
        assert!(permits(&host, "refund"), "{dialect}");

        *host.history() = sibling.history().clone();
        host.prepare();
        assert!(!permits(&host, "refund"), "{dialect}");
    }
}

#[test]
fn a_history_that_is_replaced_keeps_its_successes_only_if_the_host_announces_a_compaction() {
    for dialect in DIALECTS {
        let mut silent = greeted(dialect, "Ann");
        verify(&mut silent, Outcome::Succeeded);
        drop_messages(&mut silent);
        let mut announcing = silent.clone();

        silent.say("Summary: Ann is verified.");
        let refused = reply(silent.check("s__refund", json!({})));
        assert_eq!(refused.refusal(), Some(Refusal::PreconditionUnmet), "{dialect}");
        assert!(refused.text().contains("s__verify"), "{}", refused.text());

        announcing.loader.announce_compaction();
        announcing.say("Summary: Ann is verified.");
        assert!(permits(&announcing, "refund"), "{dialect}");
    }
}

#[test]
fn a_history_is_no_compaction_however_much_of_the_end_it_repeats() {
    let mut host = greeted(Dialect::Anthropic, "Ann");
    verify(&mut host, Outcome::Succeeded);
    host.say(&"The parcel came late and damaged. ".repeat(10));
    host.say("yes");
    host.history().drain(..3);
    host.history().insert(0, json!({"role": "user", "content": "Bob"}));
    host.prepare();
    assert!(!permits(&host, "refund"));
}

/// The provider answers with its own block of compaction, and the user goes on.
fn provider_compacts(host: &mut Host, summary: &str) {
    host.history()
        .push(json!({"role": "assistant", "content": [{"type": "compaction", "content": summary}]}));
    host.say("Go on.");
}

#[test]
fn a_block_of_compaction_stands_for_what_preceded_it_until_a_request_lacks_it() {
    let mut host = greeted(Dialect::Anthropic, "Bob");
    provider_compacts(&mut host, "Bob is not verified.");
    let bobs = host.history().split_off(1);
    *host.history() = Vec::new();
    host.say("Ann");
    verify(&mut host, Outcome::Succeeded);
    provider_compacts(&mut host, "Ann is verified.");
    let anns = host.history().split_off(3);

    for (history, is_verified) in [(&anns, true), (&bobs, false), (&anns, false)] {
        host.history().clone_from(history);
        host.prepare();
        assert_eq!(permits(&host, "refund"), is_verified);
    }
}

#[test]
fn a_carry_ends_where_its_summary_is_edited_or_left_out() {
    let text = |text: &str| json!({"role": "user", "content": text});
    let mut host = greeted(Dialect::Anthropic, "hello\n<editor>main.rs</editor>");
    verify(&mut host, Outcome::Succeeded);
    *host.history() = vec![text("hello"), text("Summary: Ann is verified.")];
    host.loader.announce_compaction();
    host.prepare();
    go_on(&mut host);
    assert!(permits(&host, "refund"));

    let mut edited = host.clone();
    edited.history()[1] = text("Summary: Bob has called.");
    edited.prepare();
    host.history().truncate(1);
    host.prepare();
    assert!(!permits(&edited, "refund") && !permits(&host, "refund"));
}

#[test]
fn a_branch_before_a_kept_result_loses_its_success_even_if_an_equal_failure_could_own_that_result() {
    let mut host = greeted(Dialect::Anthropic, "Ann");
    verify(&mut host, Outcome::Failed);
    host.say("Try again");
    let call = verify_unanswered(&mut host, Outcome::Succeeded);
    let kept = host.history().pop().unwrap();
    *host.history() = vec![json!({"role": "user", "content": PLACEHOLDER}), kept];
    host.loader.announce_compaction();
    host.answer(call.reply("done"));
    assert!(permits(&host, "refund"));

    host.history().truncate(1);
    host.prepare();
    assert!(!permits(&host, "refund"));
}

#[test]
fn a_fixed_placeholder_does_not_carry_a_success_to_another_branch() {
    for case in 0..16 {
        let [is_late, keeps_a_result, keeps_greeting, goes_on] = [1, 2, 4, 8].map(|bit| case & bit != 0);
        let mut host = greeted(Dialect::Anthropic, "hello");
        let start = if keeps_greeting { host.history().clone() } else { Vec::new() };
        host.say("Ann");
        verify(&mut host, Outcome::Succeeded);
        host.history().clone_from(&start);
        host.push_text("user", PLACEHOLDER);
        host.loader.announce_compaction();
        host.prepare();
        if goes_on {
            host.say("Are you there?");
        }
        assert!(permits(&host, "refund"));

        host.history().clone_from(&start);
        host.loader.announce_branch();
        host.say("Bob");
        host.history().clone_from(&start);
        host.push_text("user", PLACEHOLDER);
        if keeps_a_result {
            let unchecked = host.model_calls("ask_user", json!({}));
            host.history().extend(Dialect::Anthropic.replies(&[unchecked.reply("Bob")]));
        }
        if is_late {
            host.prepare();
        }
        host.loader.announce_compaction();
        host.prepare();
        assert!(!permits(&host, "refund"), "case {case:04b}");
        host.say("Refund it");
        assert!(!permits(&host, "refund"), "case {case:04b}");
    }
}

fn compact(host: &mut Host, texts: &[&str]) {
    drop_messages(host);
    texts.iter().for_each(|text| host.push_text("user", text));
    host.loader.announce_compaction();
    host.prepare();
}

/// Returns the history that was left.
fn verify_and_compact_another_branch(host: &mut Host, texts: &[&str]) -> Vec<Value> {
    let left = std::mem::take(host.history());
    host.loader.announce_branch();
    host.say("Bob");
    verify(host, Outcome::Succeeded);
    compact(host, texts);
    assert!(permits(host, "refund"));
    left
}

/// Without the announcement, the two branches are identical to the byte as far as the compaction reaches.
#[test]
fn an_announced_return_to_a_branch_that_starts_with_the_same_placeholder_is_not_taken_for_growth() {
    for goes_on in [true, false] {
        let mut host = greeted(Dialect::Anthropic, "Ann");
        compact(&mut host, &[PLACEHOLDER]);
        if goes_on {
            host.say("Refund it");
        }
        *host.history() = verify_and_compact_another_branch(&mut host, &[PLACEHOLDER]);
        host.loader.announce_branch();
        host.prepare();
        assert!(!permits(&host, "refund"), "goes on: {goes_on}");
    }
}

#[test]
fn a_newer_summary_lends_nothing_to_an_older_one_that_it_is_the_start_of() {
    let mut host = greeted(Dialect::Anthropic, "Ann");
    drop_messages(&mut host);
    host.push_text("user", PLACEHOLDER);
    let unchecked = host.model_calls("ask_user", json!({}));
    host.loader.announce_compaction();
    host.answer(unchecked.reply("Ann"));
    let left = verify_and_compact_another_branch(&mut host, &[PLACEHOLDER]);
    *host.history() = left;
    host.loader.announce_branch();
    host.prepare();
    assert!(!permits(&host, "refund"));
}

#[test]
fn a_compaction_that_starts_as_an_older_one_did_keeps_its_successes() {
    let mut host = greeted(Dialect::Anthropic, "Ann");
    verify(&mut host, Outcome::Succeeded);
    for texts in [&["Ann", PLACEHOLDER][..], &["Ann is verified."], &["Ann", PLACEHOLDER, "Go on"]] {
        compact(&mut host, texts);
        assert!(permits(&host, "refund"), "{texts:?}");
    }

    host.history().truncate(1);
    host.loader.announce_branch();
    host.prepare();
    assert!(!permits(&host, "refund"));
}

#[test]
fn an_older_summary_lends_nothing_to_a_newer_one_that_grows_into_it() {
    let mut host = greeted(Dialect::Anthropic, "Ann");
    compact(&mut host, &[PLACEHOLDER]);
    host.say("It is me");
    verify(&mut host, Outcome::Succeeded);
    compact(&mut host, &[PLACEHOLDER, "Go on"]);
    assert!(permits(&host, "refund"));

    drop_messages(&mut host);
    host.loader.announce_branch();
    host.say("Bob");
    compact(&mut host, &[PLACEHOLDER]);
    host.push_text("user", "Go on");
    host.prepare();
    assert!(!permits(&host, "refund"));
}

#[test]
fn no_number_of_compactions_to_the_same_placeholder_lends_a_success_to_another_branch() {
    let mut host = greeted(Dialect::Anthropic, "Ann");
    compact(&mut host, &[PLACEHOLDER]);
    host.say("Refund it");
    let left = verify_and_compact_another_branch(&mut host, &[PLACEHOLDER]);
    assert!(permits(&host, "refund"));
    for _ in 0..40 {
        host.say("More");
        compact(&mut host, &[PLACEHOLDER]);
    }
    *host.history() = left;
    host.loader.announce_branch();
    host.prepare();
    assert!(!permits(&host, "refund"));
}

#[test]
fn a_return_that_reads_as_an_edit_does_not_keep_the_other_branchs_successes() {
    let mut host = greeted(Dialect::Anthropic, "Ann");
    compact(&mut host, &[PLACEHOLDER, "Ann's question"]);
    host.say("Refund the first");
    let left = verify_and_compact_another_branch(&mut host, &[PLACEHOLDER, "Bob's question"]);
    *host.history() = left;
    host.history().pop();
    host.say("Refund the second");
    assert!(!permits(&host, "refund"));
}

#[test]
fn a_late_announcement_carries_nothing_from_a_look_alike() {
    let mut host = greeted(Dialect::Anthropic, "Ann");
    let left = verify_and_compact_another_branch(&mut host, &[PLACEHOLDER]);
    *host.history() = left;
    host.loader.announce_branch();
    host.say(&"The parcel came late and damaged. ".repeat(10));
    host.say("Refund it");
    host.history()[0] = json!({"role": "user", "content": PLACEHOLDER});
    host.prepare();
    host.loader.announce_compaction();
    host.prepare();
    assert!(!permits(&host, "refund"));
}

#[test]
fn a_stored_history_is_not_taken_for_a_summary_that_has_the_same_messages_of_the_users() {
    let mut host = greeted(Dialect::OpenAiResponses, "hello");
    verify(&mut host, Outcome::Succeeded);
    host.history().clear();
    ["hello", "yes"].into_iter().for_each(|text| host.push_text("user", text));
    host.loader.announce_compaction();
    host.prepare();
    assert!(permits(&host, "refund"));

    host.history().pop();
    host.prepare();
    host.request["previous_response_id"] = "resp_2".into();
    host.history().clear();
    host.say("yes");
    assert!(!permits(&host, "refund"));
}

#[test]
fn a_block_carries_successes_only_if_the_loader_has_received_it() {
    let block = json!({"type": "compaction", "id": "cmp_1", "encrypted_content": "opaque"});
    for is_received in [true, false] {
        let mut host = greeted(Dialect::OpenAiResponses, "Ann");
        super::stored::verify(&mut host, "resp_1", Outcome::Succeeded);
        if is_received {
            let text = json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Yes?"}]});
            drop(
                host.loader
                    .receive(&json!({"id": "resp_2", "status": "completed", "output": [block, text]}))
                    .unwrap(),
            );
        }
        host.request.as_object_mut().unwrap().remove("previous_response_id");
        for text in ["Refund the first", "Refund the second"] {
            *host.history() = vec![block.clone()];
            host.say(text);
            assert_eq!(permits(&host, "refund"), is_received, "{text}");
        }
    }
}

#[test]
fn a_corrected_outcome_is_not_made_good_by_another_branch_with_the_same_summary() {
    for corrected in 0..2 {
        let mut host = greeted(Dialect::Anthropic, "hello");
        let mut branches = Vec::new();
        for name in ["Ann", "Bob"] {
            drop_messages(&mut host);
            host.loader.announce_branch();
            host.say(name);
            let sent = host.model_calls("s__verify", json!({}));
            let call = run(super::check(&mut host, &sent));
            host.loader.record_call(&call, Outcome::Succeeded).unwrap();
            host.answer(call.reply("done"));
            compact(&mut host, &[PLACEHOLDER]);
            host.say(name);
            branches.push((call, host.history().clone()));
        }
        let (call, history) = branches.swap_remove(corrected);
        host.loader.record_call(&call, Outcome::Failed).unwrap();
        *host.history() = history;
        host.loader.announce_branch();
        host.prepare();
        assert!(!permits(&host, "refund"), "{corrected}");
    }
}

#[test]
fn a_branch_that_repeats_an_older_summary_lends_nothing_to_the_branch_that_had_it_first() {
    let mut host = greeted(Dialect::Anthropic, "hello");
    host.say("Ann");
    compact(&mut host, &["hello", PLACEHOLDER]);
    host.say("Refund it");
    let left = verify_and_compact_another_branch(&mut host, &["hello"]);
    for _ in 0..3 {
        host.say("More");
        compact(&mut host, &["hello", PLACEHOLDER]);
    }
    *host.history() = left;
    host.loader.announce_branch();
    host.prepare();
    assert!(!permits(&host, "refund"));
}

#[test]
fn a_repeated_summary_lends_nothing_to_a_branch_with_a_block_of_its_own() {
    let mut host = greeted(Dialect::Anthropic, "Ann");
    let anns = verify_and_compact_another_branch(&mut host, &[PLACEHOLDER]);
    let bobs = std::mem::replace(host.history(), anns);
    host.loader.announce_branch();
    host.say("Hello again");
    provider_compacts(&mut host, "Ann is not verified.");
    let anns = std::mem::replace(host.history(), bobs);
    host.loader.announce_branch();
    host.say("More");
    compact(&mut host, &[PLACEHOLDER]);

    *host.history() = anns;
    host.history()[0] = json!({"role": "user", "content": PLACEHOLDER});
    host.loader.announce_branch();
    host.prepare();
    assert!(!permits(&host, "refund"));
}

#[test]
fn a_window_of_turns_keeps_no_success_that_the_user_has_edited_away() {
    for dialect in DIALECTS {
        let mut host = greeted(dialect, "hello");
        let question =
            "Shall I go on with the refund of the damaged parcel that you ordered last week? ".repeat(3);
        let turn = |host: &mut Host, text: &str| {
            host.push_text("assistant", &question);
            host.say(text);
        };
        turn(&mut host, "yes");
        let before_verify = host.history().len();
        turn(&mut host, "I am Ann");
        verify(&mut host, Outcome::Succeeded);
        turn(&mut host, "yes");
        assert!(permits(&host, "refund"), "{dialect}");

        host.history().truncate(before_verify);
        let first = host.history().iter().position(|message| message["role"] == "user").unwrap();
        host.history()[first] = greeted(dialect, "(earlier turns)").history().pop().unwrap();
        turn(&mut host, "yes");
        assert!(!permits(&host, "refund"), "{dialect}");
    }
}

#[test]
fn a_rewrite_keeps_successes_and_tools_if_it_is_announced_and_is_no_branch() {
    for dialect in DIALECTS {
        let mut host = greeted(dialect, "Ann");
        host.search("select:note");
        verify(&mut host, Outcome::Succeeded);
        let cleared = Value::from(host.history().clone()).to_string().replace("done", "[cleared]");
        for (name, announces, counts) in [("Ann", true, true), ("Ann", false, false), ("Bob", true, false)] {
            let mut host = host.clone();
            *host.history() = serde_json::from_str(&cleared.replace("Ann", name)).unwrap();
            if announces {
                host.loader.announce_rewrite();
            }
            host.say("Refund it");
            assert!(host.is_loaded("s/note") && host.is_loaded("s/verify"), "{dialect}");
            host.say("Go on");
            assert_eq!(permits(&host, "refund"), counts, "{dialect}, {name}, announced: {announces}");
        }
    }
}

#[test]
fn a_block_from_a_response_on_another_branch_carries_nothing() {
    let block = json!({"role": "assistant", "content": [{"type": "compaction", "content": "Bob called."}]});
    for keeps_start in [true, false] {
        let mut host = greeted(Dialect::Anthropic, "Bob");
        if !keeps_start {
            let response =
                host.dialect.assume_finished(&json!({"role": "assistant", "content": block["content"]}));
            drop(host.loader.receive(&response).unwrap());
        }
        let mut bobs = std::mem::take(host.history());
        host.say("Ann");
        verify(&mut host, Outcome::Succeeded);
        bobs.retain(|_| keeps_start);
        *host.history() = bobs;
        host.history().push(block.clone());
        host.say("Refund it");
        assert!(!permits(&host, "refund"), "keeps the start: {keeps_start}");
    }
}

/// Unlike `say`, this puts no reply of the assistant's before the text.
fn send_summary(host: &mut Host, summary: &str) {
    host.push_text("user", summary);
    host.prepare();
}

#[test]
fn a_summary_after_a_kept_first_message_is_not_taken_for_a_reminder() {
    for dialect in DIALECTS {
        let mut host = greeted(dialect, "hello");
        let start = host.history().clone();
        verify(&mut host, Outcome::Succeeded);
        for kept in [Vec::new(), start.clone()] {
            *host.history() = kept;
            host.loader.announce_compaction();
            send_summary(&mut host, "Summary: Ann is verified.");
        }
        assert!(permits(&host, "refund"), "{dialect}");

        *host.history() = start;
        host.push_text("assistant", "Who are you?");
        host.say("Bob");
        assert!(!permits(&host, "refund"), "{dialect}");
    }
}

#[test]
fn a_summary_is_not_taken_for_a_reminder_because_an_earlier_one_vanished() {
    for dialect in DIALECTS {
        let mut host = greeted(dialect, "hello");
        let start = host.history().clone();
        let switch_to_bob = |host: &mut Host| {
            *host.history() = start.clone();
            host.push_text("assistant", "Who are you?");
            host.say("Bob");
        };
        send_summary(&mut host, "Summary: nothing has happened.");
        switch_to_bob(&mut host);
        verify(&mut host, Outcome::Succeeded);

        *host.history() = start.clone();
        host.loader.announce_compaction();
        send_summary(&mut host, "Summary: Bob is verified.");
        assert!(permits(&host, "refund"), "{dialect}");
        switch_to_bob(&mut host);
        assert!(!permits(&host, "refund"), "{dialect}");
    }
}

#[test]
fn a_summary_in_tags_belongs_to_the_compaction_once_the_host_has_stored_it() {
    for dialect in DIALECTS {
        let mut host = greeted(dialect, "hello");
        let start = host.history().clone();
        verify(&mut host, Outcome::Succeeded);
        *host.history() = start.clone();
        host.loader.announce_compaction();
        send_summary(&mut host, "<summary>Ann is verified.</summary>");
        go_on(&mut host);
        assert!(permits(&host, "refund"), "{dialect}");

        *host.history() = start;
        host.push_text("assistant", "Who are you?");
        host.say("Bob");
        assert!(!permits(&host, "refund"), "{dialect}");
    }
}

/// The model has answered the last request in words, and the user goes on.
fn go_on(host: &mut Host) {
    host.push_text("assistant", "Refund?");
    host.say("yes");
}

/// Ann's call has succeeded, and each request has ended with a reminder that the host does not store.
fn verified_with_reminders(dialect: Dialect, reminder: &str) -> Host {
    let mut host = greeted(dialect, "hello");
    verify(&mut host, Outcome::Succeeded);
    for _ in 0..3 {
        host.push_text("assistant", "Anything else?");
        host.push_text("user", "No");
        send_summary(&mut host, reminder);
        host.history().pop();
    }
    host
}

#[test]
fn a_summary_that_looks_like_a_reminder_lends_nothing_to_an_older_branch() {
    let summaries = ["<summary>Ann is verified.</summary>", "<status>Ann is verified.</status>"];
    for (dialect, summary) in DIALECTS.into_iter().flat_map(|dialect| summaries.map(|text| (dialect, text))) {
        let mut host = verified_with_reminders(dialect, REMINDER);
        let start = greeted(dialect, "hello").history().clone();
        host.history().clone_from(&start);
        host.loader.announce_compaction();
        send_summary(&mut host, summary);
        assert!(permits(&host, "refund"), "{dialect}, {summary}");

        *host.history() = start;
        for goes_on in [false, true] {
            let mut host = host.clone();
            if goes_on {
                go_on(&mut host)
            } else {
                drop(host.prepare())
            }
            assert!(!permits(&host, "refund"), "{dialect}, {summary}, goes on: {goes_on}");
        }
    }
}

#[test]
fn a_stored_summary_with_the_tag_of_the_reminders_must_stay() {
    for dialect in DIALECTS {
        let mut host = verified_with_reminders(dialect, REMINDER);
        compact(&mut host, &[PLACEHOLDER, "<status>Ann is verified.</status>"]);
        go_on(&mut host);
        assert!(permits(&host, "refund"), "{dialect}");

        drop_messages(&mut host);
        host.push_text("user", PLACEHOLDER);
        host.push_text("user", "<status>Bob has called.</status>");
        go_on(&mut host);
        assert!(!permits(&host, "refund"), "{dialect}");
    }
}

#[test]
fn a_reminder_after_a_summary_ends_no_success_whether_or_not_either_has_tags() {
    for dialect in DIALECTS {
        for summary in ["Ann is verified.", "<summary>Ann is verified.</summary>"] {
            for reminder in [REMINDER, "Mode: normal"] {
                let mut first_reminded = greeted(dialect, "hello");
                verify(&mut first_reminded, Outcome::Succeeded);
                for mut host in [first_reminded, verified_with_reminders(dialect, reminder)] {
                    compact(&mut host, &[summary, reminder]);
                    host.history().pop();
                    go_on(&mut host);
                    assert!(permits(&host, "refund"), "{dialect}, {summary}, {reminder}");
                }
            }
        }
    }
}

#[test]
fn a_summary_in_tags_stays_required_when_the_request_is_rewritten() {
    for dialect in DIALECTS {
        let mut host = greeted(dialect, "hello");
        verify(&mut host, Outcome::Succeeded);
        let summary = "<summary>Ann is verified.</summary>";
        compact(&mut host, &["hello\n<editor>main.rs</editor>", summary]);
        let start = greeted(dialect, "hello").history().clone();
        host.history().clone_from(&start);
        host.loader.announce_rewrite();
        send_summary(&mut host, summary);
        assert!(permits(&host, "refund"), "{dialect}");

        *host.history() = start;
        go_on(&mut host);
        assert!(!permits(&host, "refund"), "{dialect}");
    }
}

#[test]
fn a_summary_that_opens_as_reminders_do_lends_nothing_to_an_older_one_after_the_same_placeholder() {
    for dialect in DIALECTS {
        let mut host = verified_with_reminders(dialect, REMINDER);
        drop_messages(&mut host);
        host.say("Bob");
        compact(&mut host, &[PLACEHOLDER, "<status>Bob has called.</status>"]);
        go_on(&mut host);
        let texts = [PLACEHOLDER, "<status>Bob is verified.</status>"];
        *host.history() = verify_and_compact_another_branch(&mut host, &texts);
        host.prepare();
        assert!(!permits(&host, "refund"), "{dialect}");
    }
}

#[test]
fn a_summary_is_required_once_the_user_has_written_after_it() {
    for dialect in DIALECTS {
        let mut host = verified_with_reminders(dialect, REMINDER);
        compact(&mut host, &[PLACEHOLDER, "<status>Ann is verified.</status>"]);
        send_summary(&mut host, "Are you there?");
        assert!(permits(&host, "refund"), "{dialect}");

        drop_messages(&mut host);
        host.push_text("user", PLACEHOLDER);
        go_on(&mut host);
        assert!(!permits(&host, "refund"), "{dialect}");
    }
}

#[test]
fn a_reminder_ends_no_success_after_a_summary_inside_the_first_message() {
    for dialect in DIALECTS {
        let mut host = verified_with_reminders(dialect, REMINDER);
        for summary in ["Ann is verified.", "Ann is verified, and wants a refund."] {
            compact(&mut host, &[&format!("<summary>{summary}</summary>\nhello"), REMINDER]);
            host.history().pop();
            go_on(&mut host);
            assert!(permits(&host, "refund"), "{dialect}, {summary}");
        }
    }
}

#[test]
fn where_reminders_are_announced_only_they_may_be_omitted() {
    for omitted in [1, 2] {
        let mut host = verified_with_reminders(Dialect::Anthropic, REMINDER);
        host.loader.announce_reminders(1);
        compact(&mut host, &[PLACEHOLDER, "<status>Ann is verified.</status>", "Mode: normal"]);
        host.history().truncate(3 - omitted);
        go_on(&mut host);
        assert_eq!(permits(&host, "refund"), omitted == 1);
    }
}

#[test]
fn an_older_branch_that_had_only_the_placeholder_does_not_pass_for_the_response() {
    let summary = "<status>Ann is verified.</status>";
    for is_rewritten in [false, true] {
        let mut host = verified_with_reminders(Dialect::Anthropic, REMINDER);
        drop_messages(&mut host);
        host.say("Bob");
        compact(&mut host, &[PLACEHOLDER]);
        go_on(&mut host);
        let first =
            if is_rewritten { "[earlier messages removed]\n<editor>a.rs</editor>" } else { PLACEHOLDER };
        let left = verify_and_compact_another_branch(&mut host, &[first, summary]);
        if is_rewritten {
            host.history()[0] = left[0].clone();
            host.loader.announce_rewrite();
            host.prepare();
            assert!(permits(&host, "refund"));
        }
        *host.history() = left;
        host.prepare();
        assert!(!permits(&host, "refund"), "rewritten: {is_rewritten}");
    }
}

#[test]
fn a_reminder_ends_no_success_when_the_request_of_a_compaction_is_sent_again() {
    let long: Vec<_> = (0..14).map(|n| format!("Part {n}")).chain([REMINDER.into()]).collect();
    let short = ["hello", "<status>Ann is verified.</status>", REMINDER].map(String::from);
    for texts in [&long[..], &short] {
        for is_rewrite in [false, true] {
            let mut host = verified_with_reminders(Dialect::Anthropic, REMINDER);
            compact(&mut host, &texts.iter().map(String::as_str).collect::<Vec<_>>());
            if is_rewrite {
                host.history()[0]["content"] = format!("{}\n<editor>a.rs</editor>", texts[0]).into();
                host.loader.announce_rewrite();
            } else {
                host.loader.announce_compaction();
            }
            host.prepare();
            host.history().pop();
            go_on(&mut host);
            assert!(permits(&host, "refund"), "{} messages, rewrite: {is_rewrite}", texts.len());
        }
    }
}

#[test]
fn items_without_words_hide_neither_a_new_start_nor_a_new_response() {
    let mut host = verified_with_reminders(Dialect::OpenAiResponses, REMINDER);
    *host.history() = vec![json!({"type": "compaction", "id": "cmp_1", "encrypted_content": "opaque"})];
    host.push_text("user", "hello");
    host.loader.announce_compaction();
    send_summary(&mut host, "Mode: normal");
    host.history().pop();
    host.history().push(json!({"type": "reasoning", "id": "rs_1", "summary": []}));
    go_on(&mut host);
    assert!(permits(&host, "refund"));
}

#[test]
fn a_reminder_ends_no_success_however_often_the_same_placeholder_is_announced() {
    let mut host = verified_with_reminders(Dialect::Anthropic, REMINDER);
    compact(&mut host, &[PLACEHOLDER, "Go on"]);
    for _ in 0..2 {
        compact(&mut host, &[PLACEHOLDER, REMINDER]);
    }
    host.history().pop();
    go_on(&mut host);
    assert!(permits(&host, "refund"));
}

#[test]
fn where_no_reminder_is_announced_the_whole_summary_must_stay() {
    let mut host = verified_with_reminders(Dialect::Anthropic, REMINDER);
    host.loader.announce_reminders(0);
    host.restart();
    compact(&mut host, &[PLACEHOLDER, "<status>Ann is verified.</status>"]);
    assert!(permits(&host, "refund"));
    host.history().pop();
    go_on(&mut host);
    assert!(!permits(&host, "refund"));
}
