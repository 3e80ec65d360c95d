//! Keeping a server's roots as narrow as the client's.
//!
//! A file server starts with the folders of its `args`, asks for the roots, and then narrows itself to them. MCP has no
//! sign that it has done so. So requests are held back until it has had the answer for a moment.
#![expect(deprecated, reason = "roots are deprecated, but clients and servers rely on them")]

use std::time::Duration;

use mcp_servers::Connection;
use rmcp::model::{ClientRequest, ListRootsRequest, PingRequest, RootsListChangedNotification};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::exchange::{Answer, Exchange};

const TAKING_EFFECT: Duration = Duration::from_millis(250);
const PING_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Roots {
    state: watch::Sender<State>,
    /// The latest answer of a client without a session, which can be asked only during one of its requests.
    latest: watch::Sender<Option<Value>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct State {
    /// The server's requests for roots that await an answer.
    open: usize,
    /// Counts those requests and the changes announced to the server. Zero for a server that has never asked.
    changes: u64,
    /// The count up to which changes have taken effect.
    settled: u64,
}

impl Roots {
    /// Holds back requests while `answer` is awaited.
    pub async fn giving(&self, answer: impl Future<Output = Answer>) -> Answer {
        struct Open<'a>(&'a watch::Sender<State>);
        impl Drop for Open<'_> {
            fn drop(&mut self) {
                self.0.send_modify(|state| state.open -= 1);
            }
        }
        self.state.send_modify(|state| (state.open, state.changes) = (state.open + 1, state.changes + 1));
        let _open = Open(&self.state);
        answer.await
    }

    pub async fn latest(&self) -> Answer {
        let mut latest = self.latest.subscribe();
        let answer = latest.wait_for(Option::is_some).await.expect("the sender is ours");
        Ok(answer.clone().expect("it was waited for"))
    }

    /// Holds back requests at once. The future tells the server.
    pub fn announce_change(&self, connection: &Connection) -> impl Future<Output = ()> + use<> {
        if self.state.borrow().changes > 0 {
            self.state.send_modify(|state| state.changes += 1);
        }
        let peer = connection.has_session().then(|| connection.peer().clone());
        async move {
            if let Some(peer) = peer {
                let _ = peer.send_notification(RootsListChangedNotification::default().into()).await;
            }
        }
    }

    /// Waits until the server works with the client's present roots.
    pub async fn settle(&self, connection: &Connection, exchange: &Exchange) -> Result<(), rmcp::ErrorData> {
        if self.state.borrow().changes > 0 && !exchange.has_session() {
            let roots = exchange.ask(ListRootsRequest::default().into()).await?;
            if self.latest.send_replace(Some(roots.clone())) != Some(roots) {
                self.announce_change(connection).await;
            }
        }
        loop {
            let state =
                *self.state.subscribe().wait_for(|state| state.open == 0).await.expect("the sender is ours");
            if state.settled == state.changes {
                return Ok(());
            }
            // Its answer shows that the server has read all that came before.
            let ping = connection.peer().send_request(ClientRequest::PingRequest(PingRequest::default()));
            let _ = timeout(PING_TIMEOUT, ping).await;
            sleep(TAKING_EFFECT).await;
            self.state.send_modify(|now| now.settled = now.settled.max(state.changes));
        }
    }
}
