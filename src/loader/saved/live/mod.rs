//! Converting between the live loader and the newest saved version. No older version knows a live struct.

mod calls;
mod form;

pub(super) use form::Form;
use form::convert;

use super::{is_default, v2, v3};
use crate::event_queue::{self, EventQueue};
use crate::loader::{LazyLoader, history, host_tools, options, prompt};
use crate::results;

convert!(v3::Loader => LazyLoader { revision, options, history, host_tools, prompt, calls, results, events });
convert!(v3::Options => options::Options {
    dialect, delivery, wording, host_tools, search, string_arguments, joining,
    signatures, index_outside_tools, run_unloaded, caching, shadow, loaded_token_cap,
    utilisation_floor, scripts, allowed_callers, recording, long_results, context_tokens
} derived { narrower_call_tools });
convert!(v3::LongResults => results::LongResults { over, show, host_tools });
convert!(v3::Results => results::Results { sent } derived { at_hand });
convert!(v3::Shortened => results::Shortened { tool, whole, short });
convert!(v3::Wording => prompt::wording::Wording { search_name, call_name, phrases });
convert!(v2::HostTools => host_tools::HostTools { in_request, in_history, aliases } derived { about, has_our_read_tool });

convert!(v3::History => history::History {
    messages, last_gist, outlines, links, landmarks, received_blocks, blocks_of_older_save,
    reminders, announcement, prefix
});
convert!(v3::Links => history::Links { known, is_in_use, conversation, trusts_next });
convert!(v3::KnownLink => history::KnownLink { id, start, is_left, is_proven });
convert!(v2::Reminders => history::Reminders { announced, known_openings, possible_openings, last });
convert!(v2::PrefixDigests => history::PrefixDigests { host, system, tool_choice });
convert!(enum v2::Announcement => crate::calls::Announcement { None, Rewrite, Compaction, Branch });

convert!(v2::prompt::Prompt => prompt::Prompt {
    opening, entries, shelf, deferred, offers, queue, notes, traces, results_expire, has_switched
});
convert!(v2::prompt::Opening => prompt::Opening {
    tools, loaded, has_search, small, names_tools, is_shadow, shadow_overhead, index, signatures, servers
});
convert!(v2::prompt::Listing => prompt::Listing { digest, unavailable, names });
convert!(v2::prompt::Entry => prompt::Entry {
    position, text, added, removed, loaded, servers, resets, signatures, signature_tokens, joins_result
});
convert!(v2::prompt::Loaded => prompt::Loaded { tool, revision, tokens, reason, standing, proof });
convert!(v2::prompt::Proof => prompt::Proof { first_line, bytes, text });
convert!(v2::prompt::Deferred => prompt::Deferred { declaration, revision });
convert!(v2::prompt::Offers => prompt::Offers { by_call });
convert!(v2::prompt::Offer => prompt::Offer { result_id, tools, notes });
convert!(enum v2::prompt::Standing => prompt::Knowledge { Shown, Suggested, Changed, Withdrawn });

convert!(v2::Meter => event_queue::Meter { request, billed });
convert!(v2::RequestSize => event_queue::RequestSize { total, reminders, tools, catalogue, is_detour });
convert!(v2::BilledRequest => event_queue::BilledRequest { lasting_input, tools, is_displaced });

/// The queue's settings follow from the options.
impl Form for v2::Events {
    type Live = EventQueue;

    fn save(live: &EventQueue) -> Self {
        Self {
            role: live.role.clone(),
            labels: live.labels.clone(),
            meter: (!is_default(&live.meter)).then(|| v2::Meter::save(&live.meter)),
            dropped: live.dropped,
            waiting: live.iter().cloned().collect(),
        }
    }

    fn open(self) -> EventQueue {
        let mut live = EventQueue::default();
        (live.role, live.dropped) = (self.role, self.dropped);
        (live.labels, live.meter) = (self.labels, self.meter.open().unwrap_or_default());
        // A save opens whole.
        self.waiting.into_iter().for_each(|event| live.push(event, usize::MAX));
        live
    }
}
