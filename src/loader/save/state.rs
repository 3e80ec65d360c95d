//! Converting between a running loader and the newest saved version, where their structs differ.

use std::sync::Arc;

use crate::calls::{self, Approval, Call, Calls, CheckedCall, ConfirmationReason, Family, Ledger};
use crate::event_queue::EventQueue;
use crate::loader::LazyLoader;
use crate::results::Results;
use crate::saved::v3::{self, Arguments, HeldCall};
use crate::wire::{Digest, ToolCall};

pub(super) fn save(loader: &LazyLoader) -> v3::Loader {
    let LazyLoader { revision: _, options, history, host_tools, prompt, calls, results, events } = loader;
    v3::Loader {
        options: options.clone(),
        history: history.clone(),
        host_tools: host_tools.clone(),
        prompt: prompt.clone(),
        calls: v3::Calls {
            ledger: save_ledger(&calls.ledger),
            pending: calls.pending.iter().map(save_call).collect(),
            unfinished: calls.unfinished.iter().map(save_call).collect(),
            approvals: calls.approvals.list.iter().map(save_approval).collect(),
        },
        results: v3::Results { sent: results.sent.clone() },
        events: save_events(events),
    }
}

pub(super) fn open(saved: v3::Loader, revision: u64) -> LazyLoader {
    let v3::Loader { options, history, host_tools, prompt, calls, results, events } = saved;
    let fork = calls.ledger.family.fork;
    let calls = Calls {
        ledger: open_ledger(calls.ledger),
        pending: calls.pending.into_iter().map(|call| open_call(call, fork)).collect(),
        unfinished: calls.unfinished.into_iter().map(|call| open_call(call, fork)).collect(),
        approvals: calls::Approvals { list: calls.approvals.into_iter().map(open_approval).collect() },
    };
    let results = Results { sent: results.sent, at_hand: None };
    let mut queue = EventQueue::new(options.recording, options.shadow);
    (queue.role, queue.labels, queue.meter, queue.dropped) =
        (events.role, events.labels, events.meter, events.dropped);
    // A save opens whole.
    events.waiting.into_iter().for_each(|event| queue.push(event, usize::MAX));
    LazyLoader { revision, options, history, host_tools, prompt, calls, results, events: queue }
}

pub(super) fn save_events(queue: &EventQueue) -> v3::Events {
    let (role, labels, meter) = (queue.role.clone(), queue.labels.clone(), queue.meter.clone());
    v3::Events { role, labels, meter, dropped: queue.dropped, waiting: queue.iter().cloned().collect() }
}

fn save_ledger(live: &Ledger) -> v3::Ledger {
    let Family { fork, share, inherited_calls, .. } = live.family;
    v3::Ledger {
        records: live.records.clone(),
        latest: live.latest,
        response: live.response,
        first_similar_response: live.first_similar_response,
        origin: live.origin,
        received: live.received.clone(),
        repeats_ids: live.repeats_ids,
        counts: live.latest_counts(),
        family: v3::Family { fork, share, inherited_calls },
        scope_ceiling: live.scope_ceiling.clone(),
    }
}

fn open_ledger(saved: v3::Ledger) -> Ledger {
    let v3::Family { fork, share, inherited_calls } = saved.family;
    Ledger {
        records: saved.records,
        latest: saved.latest,
        response: saved.response,
        first_similar_response: saved.first_similar_response,
        origin: saved.origin,
        received: saved.received,
        repeats_ids: saved.repeats_ids,
        counts: saved.counts,
        family: Family { fork, share, inherited_calls, shared: Default::default() },
        scope_ceiling: saved.scope_ceiling,
        lookups: Default::default(),
    }
}

fn save_call(call: &Call) -> HeldCall {
    let CheckedCall { number, sent, tool, revision, arguments, repairs, validated, risk, reasons, .. } =
        (*call.0).clone();
    let arguments = (arguments != sent.arguments).then_some(Arguments(arguments));
    let reasons = reasons.into_iter().map(|reason| reason.0).collect();
    HeldCall { number, sent, tool, revision, arguments, repairs, validated, risk, reasons }
}

fn open_call(saved: HeldCall, fork: Option<Digest>) -> Call {
    let HeldCall { number, sent, tool, revision, arguments, repairs, validated, risk, reasons } = saved;
    let arguments = arguments.map_or_else(|| sent.arguments.clone(), |Arguments(changed)| changed);
    let reasons = reasons.into_iter().map(ConfirmationReason).collect();
    let ticket = calls::ticket(fork, number, &ToolCall(sent.clone()));
    let call =
        CheckedCall { number, ticket, sent, tool, revision, arguments, repairs, validated, risk, reasons };
    Call(Arc::new(call))
}

fn save_approval(live: &Approval) -> v3::Approval {
    let Approval { tool, definition, values, is_exact, answers, causes, made_by } = live.clone();
    let values = values.into_iter().map(|(name, value)| (name, Arguments(value))).collect();
    v3::Approval { tool, definition, values, is_exact, answers, causes, made_by }
}

fn open_approval(saved: v3::Approval) -> Approval {
    let v3::Approval { tool, definition, values, is_exact, answers, causes, made_by } = saved;
    let values = values.into_iter().map(|(name, Arguments(value))| (name, value)).collect();
    Approval { tool, definition, values, is_exact, answers, causes, made_by }
}
