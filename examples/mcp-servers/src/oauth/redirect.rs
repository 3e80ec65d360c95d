//! The local page to which the browser returns after a sign-in.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

const REQUEST_BYTES: u64 = 64 << 10;
const PAGE: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\n\
    You can close this page. mcp-gateway shows the result in the terminal.\n";

pub(super) struct Redirect {
    listener: TcpListener,
    pub uri: Url,
}

impl Redirect {
    /// Listens at the entry's own redirect URI, or else on a free port.
    pub async fn listen(uri: Option<&str>) -> Result<Self> {
        let mut uri =
            Url::parse(uri.unwrap_or("http://127.0.0.1:0/callback")).context("`redirectUri` is not a URL")?;
        let is_local = uri.scheme() == "http" && matches!(uri.host_str(), Some("localhost" | "127.0.0.1"));
        ensure!(is_local, "`redirectUri` must start with http://localhost or http://127.0.0.1");
        let port = uri.port().unwrap_or(80);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
        uri.set_port(Some(listener.local_addr()?.port())).expect("an HTTP URL can have a port");
        Ok(Self { listener, uri })
    }

    /// Waits for the visit that carries `state`, and returns its URL. Browsers also open idle connections and ask for icons.
    pub async fn visited(self, state: &str) -> Result<Url> {
        let mut visits = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => drop(visits.spawn(answer(accepted?.0))),
                Some(visit) = visits.join_next() => {
                    if let Ok(Ok(url)) = visit?.map(|target| self.uri.join(&target))
                        && url.query_pairs().any(|(key, value)| key == "state" && value == state)
                    {
                        return Ok(url);
                    }
                }
            }
        }
    }
}

/// Returns the path and query that were asked for.
async fn answer(mut stream: TcpStream) -> Result<String> {
    let mut lines = BufReader::new((&mut stream).take(REQUEST_BYTES)).lines();
    let request = lines.next_line().await?.context("no request")?;
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    stream.write_all(PAGE.as_bytes()).await?;
    Ok(request.split(' ').nth(1).context("no path")?.to_owned())
}
