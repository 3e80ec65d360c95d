//! Standard error, written by a thread of its own so that a client which never reads it stalls nothing.

use std::io::{Write, stderr};
use std::sync::LazyLock;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;
use std::time::Duration;

/// Further lines are dropped until some have been written.
const QUEUED_LINES: usize = 1024;
const FLUSH_WAIT: Duration = Duration::from_millis(300);

enum Message {
    Line(String),
    Flush(SyncSender<()>),
}

static QUEUE: LazyLock<SyncSender<Message>> = LazyLock::new(|| {
    let (queue, messages) = sync_channel(QUEUED_LINES);
    thread::spawn(move || {
        for message in messages {
            match message {
                Message::Line(line) => drop(stderr().write_all(line.as_bytes())),
                Message::Flush(done) => drop(done),
            }
        }
    });
    queue
});

pub fn line(text: String) {
    let _ = QUEUE.try_send(Message::Line(mcp_servers::printable(text) + "\n"));
}

pub fn flush() {
    let (done, is_done) = sync_channel(0);
    let _ = QUEUE.try_send(Message::Flush(done));
    let _ = is_done.recv_timeout(FLUSH_WAIT);
}
