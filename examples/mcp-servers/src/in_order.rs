//! Takes the notifications whose order matters straight from the transport.
//!
//! rmcp handles each notification in a task of its own. A call's result could then overtake the call's progress, or the
//! news that the call has changed the server's tools.

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage, ServerNotification};
use rmcp::transport::Transport;
use tokio::sync::watch;

use crate::call::OpenCalls;

pub(crate) struct InOrder<T> {
    pub transport: T,
    pub stale: watch::Sender<bool>,
    pub calls: OpenCalls,
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for InOrder<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let JsonRpcMessage::Request(sent) = &message {
            self.calls.open(&sent.request);
        }
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.transport.receive().await?;
        if let JsonRpcMessage::Notification(received) = &message {
            match &received.notification {
                ServerNotification::ToolListChangedNotification(_) => drop(self.stale.send_replace(true)),
                ServerNotification::ProgressNotification(progress) => self.calls.report(&progress.params),
                _ => {}
            }
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.transport.close()
    }
}

#[cfg(test)]
mod tests {
    use rmcp::transport::async_rw::AsyncRwTransport;

    use super::*;

    #[tokio::test]
    async fn a_change_of_tools_is_known_before_the_next_message_is_read() {
        let lines = concat!(
            r#"{"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}"#,
            "\n",
            r#"{"jsonrpc": "2.0", "id": 1, "result": {"content": []}}"#,
            "\n",
        );
        let transport = AsyncRwTransport::new_client(lines.as_bytes(), tokio::io::sink());
        let mut in_order =
            InOrder { transport, stale: watch::Sender::default(), calls: OpenCalls::default() };

        assert!(matches!(in_order.receive().await, Some(JsonRpcMessage::Notification(_))));
        assert!(*in_order.stale.borrow());
        assert!(matches!(in_order.receive().await, Some(JsonRpcMessage::Response(_))));
    }
}
