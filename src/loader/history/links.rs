//! Histories that the provider stores, of which a request carries only the new messages.

use crate::wire::{Digest, Item, Link};

/// The points that requests have continued from, oldest first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Links {
    pub known: Vec<KnownLink>,
    /// The last request continued a stored history.
    pub is_in_use: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct KnownLink {
    pub id: Digest,
    /// How many messages of the current history precede it.
    pub start: usize,
    /// It lies on a branch that was left, and that shares only those messages with the current history.
    pub is_left: bool,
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
    /// Whether an earlier request has continued from the same point.
    pub fn knows(&self, link: Option<Link>) -> bool {
        matches!(link, Some(Link::Response(id)) if self.known.iter().any(|known| known.id == id))
    }

    /// Returns how many of the history's `length` messages precede the request's, and whether the request is on
    /// another branch. A new link continues the history, unless the host says that it branches.
    pub fn enter(&mut self, link: Option<Link>, length: usize, branches: bool) -> (usize, bool) {
        self.is_in_use = link.is_some();
        let (id, known) = match link {
            None => return (0, false),
            Some(Link::Response(id)) => (id, self.known.iter_mut().rfind(|known| known.id == id)),
            Some(Link::Conversation { request: id, .. }) => {
                (id, self.known.last_mut().filter(|known| known.id == id))
            }
        };
        let (start, is_left) = match known {
            Some(known) => (known.start.min(length), std::mem::take(&mut known.is_left)),
            None => {
                let start = if branches { 0 } else { length };
                self.known.push(KnownLink { id, start, is_left: false });
                (start, branches)
            }
        };
        if is_left {
            self.leave(|other| other.id != id && other.start >= start, start);
        }
        (start, is_left)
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
