//! The signals in plain words, for a person who asks why a tool was or was not loaded.

use crate::score::Calibration;

/// What a signal, or else its family, measures. The first that applies counts.
#[rustfmt::skip]
const MEANINGS: &[(&[&str], &str)] = &[
    (&["request.server", "request.new_server"], "how well its server fits the user's latest message"),
    (&["request.best", "rivals"], "how likely other tools are"),
    (&["request"], "how well it fits the user's latest message"),
    (&["names.nouns", "names.unsaid"], "how much of its name the conversation mentions"),
    (&["names.action", "names.other_action"], "whether it does what the user's verbs ask for"),
    (&["names"], "the mention of its server"),
    (&["values"], "the kinds of value in the conversation, such as URLs, paths and issue keys"),
    (&["offer"], "what the assistant offered to do, and the user's answer"),
    (&["topic"], "how well it fits the turn before"),
    (&["result"], "how well it fits the latest tool result"),
    (&["history.called_now", "history.called_before"], "its own earlier calls"),
    (&["history.any"], "that tools have already been called"),
    (&["history"], "earlier calls on its server"),
    (&["links.consumes", "links.consumes_now"], "that the last call supplies one of its arguments"),
    (&["links.waiting"], "that it needs the result of a tool which has not been called"),
    (&["links"], "that it supplies an argument of another tool"),
    (&["progress"], "what is left of the request after the calls so far"),
    (&["mood.asks_writer", "mood.orders_reader"], "whether the user asks or orders, beside whether it reads or writes"),
    (&["mood"], "the length and tone of the user's latest message"),
    (&["kind.bulk"], "the size of its definition"),
    (&["kind.server_size"], "the number of tools on its server"),
    (&["kind.nouns", "kind.general", "kind.central"], "how general or specialised its name is"),
    (&["kind"], "the kind of action that it performs"),
];

/// `None` for the constants, which are the same for every tool.
fn meaning(signal: &str) -> Option<&'static str> {
    let applies = |names: &[&str]| names.iter().any(|name| Calibration::selects(name, signal));
    MEANINGS.iter().find(|(names, _)| applies(names)).map(|(_, meaning)| *meaning)
}

/// What speaks most for or against a tool, strongest first. Signals that mean the same are added up, since
/// a fit often sets one against another, and either alone would mislead.
pub(crate) fn strongest(signals: &[(String, f32)]) -> Vec<(&'static str, f32)> {
    let mut sums = std::collections::BTreeMap::<_, f32>::new();
    for (meaning, part) in signals.iter().filter_map(|(name, part)| Some((meaning(name)?, part))) {
        *sums.entry(meaning).or_default() += part;
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_signal_but_the_constants_has_a_meaning_and_every_meaning_a_signal() {
        let unexplained = crate::score::calibration::names().filter(|signal| meaning(signal).is_none());
        assert_eq!(unexplained.collect::<Vec<_>>(), ["base", "pass.base", "pass.first"]);
        MEANINGS
            .iter()
            .flat_map(|(names, _)| *names)
            .for_each(|name| Calibration::ensure_signal(name).unwrap());
    }
}
