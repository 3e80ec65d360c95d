//! `mcp-gateway login`: signing in to remote servers.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use mcp_servers::oauth;

use crate::inputs::Sources;
use crate::{log, print};

#[derive(Args)]
pub struct LoginOptions {
    /// The server to sign in to, even if it is signed in already. Without it, each that asks for it.
    server: Option<String>,
    #[command(flatten)]
    sources: Sources,
}

pub async fn run(options: LoginOptions) -> Result<ExitCode> {
    let mut servers = options.sources.read_or_all()?;
    ensure!(!servers.is_empty(), "`setup` has moved no server; name the gateway's file with --config");
    let known = servers.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
    servers.retain(|(name, server)| match &options.server {
        Some(wanted) => name == wanted,
        None => server.as_ref().is_ok_and(oauth::can_sign_in),
    });
    let wanted = options.server.as_ref().map_or("uses OAuth".into(), |name| format!("is named {name}"));
    ensure!(!servers.is_empty(), "none of these servers {wanted}: {known}");

    let (mut code, mut visited) = (ExitCode::SUCCESS, Vec::new());
    for (name, server) in servers {
        let open = |page: &str| {
            log::line(format!("Sign in to {name} in your browser. If none opens, go to\n{page}"));
            let page = page.to_owned();
            // A text browser holds its thread until it ends.
            std::thread::spawn(move || webbrowser::open(&page));
        };
        let signed_in = match server {
            // Several clients may have the same server, and they share its tokens.
            Ok(server) if visited.contains(&server.file_name()) => continue,
            Ok(server) => {
                visited.push(server.file_name());
                oauth::sign_in(&name, &server, options.server.is_some(), open).await
            }
            Err(mistake) => Err(mistake),
        };
        match signed_in {
            Ok(true) => print(&format!("{name}: signed in\n"))?,
            Ok(false) => print(&format!("{name}: needs no sign-in\n"))?,
            Err(error) => {
                print(&format!("{name}: FAILED: {error:#}\n"))?;
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}
