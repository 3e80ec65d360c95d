//! Histories that the provider stores, of which a request carries only the new messages.

use crate::saved::v3::{KnownLink, Links};
use crate::wire::{Digest, Item, Link};

const KNOWN_LINKS: usize = 1_024;

/// Where a request's messages stand in the history.
#[derive(Clone, Copy)]
pub(crate) struct Start {
    /// How many of the history's messages precede the request's.
    pub base: usize,
    pub is_other_branch: bool,
    pub is_proven: bool,
    /// The stored response that the request's first results answer, unless that is simply the latest one.
    pub response: Option<Digest>,
}

impl Start {
    /// The request has the whole history.
    pub const WHOLE: Self = Self { base: 0, is_other_branch: false, is_proven: true, response: None };
}

/// The digests by which a request's messages are known. After a link, the first also covers the link, since that
/// is all that tells which stored response precedes the message.
pub(super) fn digests(link: Option<Link>, items: &[Item<'_>]) -> Vec<Digest> {
    let mut digests: Vec<_> = items.iter().map(|item| item.digest).collect();
    if let Some((first, Link::Response(id) | Link::Conversation { request: id, .. })) =
        digests.first_mut().zip(link)
    {
        *first = id.then(*first);
    }
    digests
}

impl Links {
    /// Notes the id of a response to the history, which has `length` messages.
    pub fn add_response(&mut self, id: Digest, length: usize) {
        if self.conversation.is_none() {
            self.known.retain(|known| known.id != id);
            self.add(KnownLink { id, start: length, is_left: false, is_proven: true });
        }
    }

    fn add(&mut self, link: KnownLink) {
        self.known.push(link);
        self.known.drain(..self.known.len().saturating_sub(KNOWN_LINKS));
    }

    /// Places a request after a history of `length` messages. A new link continues it, unless the host says that it branches.
    pub fn enter(&mut self, link: Option<Link>, length: usize, branches: bool) -> Start {
        self.is_in_use = link.is_some();
        let last_conversation = self.conversation.take();
        let (id, known) = match link {
            None => return Start::WHOLE,
            Some(Link::Response(id)) => (id, self.known.iter_mut().rfind(|known| known.id == id)),
            Some(Link::Conversation { id, request }) => {
                self.conversation = Some(id);
                (request, self.known.last_mut().filter(|known| known.id == request))
            }
        };
        let mut response = Some(id).filter(|_| self.conversation.is_none());
        let (base, is_left, is_proven) = match known {
            Some(known) => (known.start.min(length), std::mem::take(&mut known.is_left), known.is_proven),
            None => {
                let is_same_conversation =
                    last_conversation.is_some() && last_conversation == self.conversation;
                let is_proven = (std::mem::take(&mut self.trusts_next) || is_same_conversation) && !branches;
                let start = if branches { 0 } else { length };
                response = Some(id).filter(|_| !is_proven);
                self.add(KnownLink { id, start, is_left: false, is_proven });
                (start, branches, is_proven)
            }
        };
        if is_left {
            self.leave(|other| other.id != id && other.start >= base, base);
        }
        Start { base, is_other_branch: is_left, is_proven, response }
    }

    /// Notes that the history keeps only its first `shared` messages.
    pub fn truncate(&mut self, shared: usize) {
        self.leave(|link| link.start > shared, shared);
    }

    fn leave(&mut self, is_beyond: impl Fn(&KnownLink) -> bool, shared: usize) {
        for link in self.known.iter_mut().filter(|link| is_beyond(link)) {
            (link.start, link.is_left) = (shared, true);
        }
    }
}
