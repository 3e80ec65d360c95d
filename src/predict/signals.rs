//! The numbers that a calibration weighs.

use super::context::Fit;
use super::evidence::Evidence;
use super::traits::ToolTraits;
use super::turns::RecentCall;
use crate::text::verbs::Action;

type Signal = (&'static str, fn(&Evidence<'_>) -> f32);

/// What the conversation says of one tool, taken alone.
#[rustfmt::skip]
pub(super) const DIRECT: &[Signal] = &[
    ("base", |_| 1.0),

    ("request.score", |e| e.request.score),
    ("request.place", |e| e.request.place),
    ("request.share", |e| e.request.share.sqrt()),
    ("request.server", |e| e.request.server),
    ("request.new_server", |e| e.request.server.powi(4) * e.enters()),
    ("request.local", |e| e.request.local),
    ("request.best", |e| e.mood.best),
    ("request.words", |e| e.words.score),
    ("request.words_place", |e| e.words.place),
    ("request.set_aside", |e| e.request.relative * e.mood.uptake),

    ("names.nouns", |e| e.nouns_in(&e.turns.request)),
    ("names.unsaid", |e| size(e.unsaid_nouns())),
    ("names.server", |e| f32::from(e.server_named)),
    ("names.server_general", |e| f32::from(e.server_named && e.nouns.is_empty()) * e.enters()),
    ("names.server_lookup", |e| f32::from(e.server_named && looks_up(e.traits)) * e.enters()),
    ("names.action", |e| f32::from(e.is_asked_for())),
    ("names.other_action", |e| f32::from(e.does_something_else())),

    ("values.score", |e| e.values.relative),
    ("values.server", |e| e.values.server),
    ("values.new_server", |e| e.values.server.powi(4) * f32::from(e.previous.is_none())),
    ("values.alone", |e| e.values.relative * (1.0 - e.request.server)),
    ("values.new_server_alone", |e| e.values.server.powi(4) * f32::from(e.previous.is_none()) * (1.0 - e.request.server)),
    ("values.used_server", |e| e.values.relative * (1.0 - e.enters())),

    ("offer.score", |e| e.offer.score),
    ("offer.place", |e| e.offer.place),
    ("offer.taken", |e| e.offer.relative * e.mood.uptake),
    ("offer.taken_share", |e| e.offer.share.sqrt() * e.mood.uptake),
    ("offer.taken_clear", |e| clarity(e.offer) * e.mood.uptake),
    ("offer.taken_nouns", |e| e.nouns_in(&e.turns.offer) * e.mood.uptake),
    ("offer.taken_local", |e| e.offer.local * e.mood.uptake * e.stays()),
    ("offer.uptake", |e| e.mood.uptake),
    ("offer.taken_reader", |e| e.mood.uptake * f32::from(!e.mood.asks && e.traits.reads == Some(true))),

    ("topic.reply", |e| e.reply.score),
    ("topic.reply_server", |e| e.reply.server),
    ("topic.earlier", |e| e.earlier.score),
    ("topic.earlier_server", |e| e.earlier.server),

    ("result.score", |e| e.result.score),
    ("result.share", |e| e.result.share.sqrt()),
    ("result.clear", |e| clarity(e.result) * e.enters()),
    ("result.nouns", |e| e.nouns_in(&e.turns.result) * e.enters()),
    ("result.server", |e| f32::from(e.server_pointed_to && e.previous.is_none())),

    ("history.called_now", |e| f32::from(is_current(e.called))),
    ("history.called_before", |e| f32::from(e.called.is_some() && !is_current(e.called))),
    ("history.server_used", |e| f32::from(e.server_called.is_some())),
    ("history.server_now", |e| f32::from(is_current(e.server_called))),
    ("history.server_last", |e| e.stays()),
    ("history.server_last_size", |e| e.stays() * size(e.siblings)),
    ("history.server_last_local", |e| e.stays() * e.request.local),
    ("history.server_last_fit", |e| e.stays() * e.request.score),
    ("history.server_last_best", |e| e.stays() * e.mood.best),
    ("history.server_last_leads", |e| e.stays() * e.request.server),
    ("history.server_last_brief", |e| e.stays() * e.mood.brevity),
    ("history.any", |e| f32::from(!e.turns.calls.is_empty())),
    ("history.arguments_known", |e| e.arguments_known),

    ("links.consumes", |e| e.consumes),
    ("links.consumes_now", |e| e.consumes * f32::from(e.turns.under_way)),
    ("links.supplies_previous", |e| e.supplies_previous),
    ("links.waiting", |e| e.waiting),
    ("links.entry", |e| e.dependants.ln_1p() * e.enters() * e.request.server),

    ("progress.under_way", |e| f32::from(e.turns.under_way)),
    ("progress.served", |e| e.mood.served.sqrt()),
    ("progress.rest", |e| e.rest.score),
    ("progress.rest_clear", |e| clarity(e.rest)),
    ("progress.rest_of_several", |e| clarity(e.rest) * f32::from(e.turns.clauses > 1)),
    ("progress.clauses", |e| f32::from(e.turns.under_way) * size(e.turns.clauses)),
    ("progress.brief", |e| f32::from(e.turns.under_way) * e.mood.brevity),
    ("progress.looked_up", |e| f32::from(e.turns.under_way && e.previous.is_some_and(looks_up))),

    ("mood.brief", |e| e.mood.brevity),
    ("mood.winds_down", |e| f32::from(e.mood.winds_down)),
    ("mood.asks", |e| f32::from(e.mood.asks)),
    ("mood.asks_writer", |e| f32::from(e.mood.asks && e.traits.reads == Some(false))),
    ("mood.orders_reader", |e| f32::from(!e.mood.asks && e.traits.reads == Some(true))),

    ("kind.searches", |e| e.does(Action::Search)),
    ("kind.lists", |e| e.does(Action::List)),
    ("kind.reads", |e| e.does(Action::Get)),
    ("kind.creates", |e| e.does(Action::Create)),
    ("kind.changes", |e| e.does(Action::Update)),
    ("kind.deletes", |e| e.does(Action::Delete)),
    ("kind.writes", |e| f32::from(e.traits.reads == Some(false))),
    ("kind.nouns", |e| size(e.nouns.len())),
    ("kind.general", |e| f32::from(e.nouns.is_empty())),
    ("kind.central", |e| size(e.centrality)),
    ("kind.bulk", |e| e.bulk.clamp(0.25, 4.0).ln()),
    ("kind.server_size", |e| size(e.siblings)),
];

/// About 1 for a good fit that has no rival, and near 0 for one that is poor or one of many.
fn clarity(fit: Fit) -> f32 {
    2.0 * fit.score * fit.share
}

/// A count on a scale where a few dozen is about 1. It stops growing where no fit has seen data.
fn size(count: usize) -> f32 {
    (count.min(200) as f32).ln_1p() / 4.0
}

fn is_current(call: Option<RecentCall>) -> bool {
    call.is_some_and(|call| call.turns_ago == 0)
}

fn looks_up(traits: &ToolTraits) -> bool {
    matches!(traits.action, Some(Action::Search | Action::List))
}

#[cfg(test)]
#[test]
fn the_signals_stand_in_the_order_of_their_weights() {
    assert!(DIRECT.iter().map(|(name, _)| name).eq(&crate::score::calibration::DIRECT));
}
