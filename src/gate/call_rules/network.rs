//! The hosts of URLs and mail addresses.
//!
//! The server will parse the text again with a parser of its own. So only forms on which all parsers agree are read,
//! and anything else is in doubt.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use email_address::{EmailAddress, Options};
use fluent_uri::Iri;

use super::Match;
use super::argument::Doubt;

/// Where a URL or a mail address leads.
pub(crate) struct Destination {
    /// A name in lower case, or an IP address in its usual form.
    host: String,
    port: Option<u16>,
    /// The port that the URL's scheme implies.
    default_port: Option<u16>,
}

/// A host that a rule lists.
pub(crate) struct HostPattern {
    pub written: String,
    stands_for_subdomains: bool,
    destination: Destination,
}

impl Destination {
    pub fn of_url(text: &str) -> Result<Self, Doubt> {
        const FORM: &str = "must be one whole http or https URL, with spaces and backslashes percent-encoded";
        // Brackets, bars and the like are usual after the host, where they cannot change the destination.
        let host_start = text.find("://").ok_or(FORM)? + 3;
        let host_end = text.bytes().skip(host_start).position(|byte| b"/?#".contains(&byte));
        let (origin, rest) = text.split_at(host_end.map_or(text.len(), |length| host_start + length));
        if rest.contains(|c: char| c.is_whitespace() || c.is_control() || c == '\\') {
            return Err(FORM.into());
        }
        let url = Iri::parse(origin).map_err(|_| FORM)?;
        let scheme = url.scheme().as_str();
        let schemes = [("http", 80), ("https", 443)];
        let (_, default_port) =
            schemes.into_iter().find(|(name, _)| scheme.eq_ignore_ascii_case(name)).ok_or(FORM)?;
        let authority = url.authority().filter(|_| scheme.len() + 3 == host_start).ok_or(FORM)?;
        // Some parsers end the host only at a `/`, and so find a user name in `https://a.example#@b.example`.
        if authority.userinfo().is_some() || (!rest.starts_with('/') && rest.contains('@')) {
            return Err("must have no user name or password in it".into());
        }
        let port = authority.port_to_u16().map_err(|_| FORM)?;
        Ok(Self { host: plain_host(authority.host())?, port, default_port: Some(default_port) })
    }

    pub fn of_address(text: &str) -> Result<Self, Doubt> {
        const FORM: &str = "must be one plain mail address, as in name@example.com, with no display name";
        let options = Options::default().without_display_text().without_domain_literal();
        let address = EmailAddress::parse_with_options(text, options).map_err(|_| FORM)?;
        // Mail servers forward on `%` and `!`, and quotes or `=?` can hide a second address. So can a letter
        // beyond Latin-1, where a server keeps only its low byte.
        let is_plain = |c: char| (c.is_alphanumeric() && c <= '\u{ff}') || ".-_+'&=#~".contains(c);
        if !address.local_part().chars().all(is_plain) || text.contains(['<', '>', ' ']) {
            return Err(FORM.into());
        }
        Ok(Self { host: plain_host(address.domain())?, port: None, default_port: None })
    }
}

fn plain_host(host: &str) -> Result<String, Doubt> {
    const FORM: &str = "must name its host in plain ASCII, or by an IP address in its usual form";
    if let Some(literal) = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return Ok(IpAddr::from(literal.parse::<Ipv6Addr>().map_err(|_| FORM)?).to_canonical().to_string());
    }
    let host = host.strip_suffix('.').unwrap_or(host);
    let is_label = |label: &str| {
        !label.is_empty()
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
    };
    // Resolvers also take octal, hexadecimal and shortened numbers for addresses.
    let ends_in_number = host.rsplit('.').next().is_some_and(|last| {
        last.bytes().all(|byte| byte.is_ascii_digit()) || last.starts_with("0x") || last.starts_with("0X")
    });
    if !host.split('.').all(is_label) || (ends_in_number && host.parse::<Ipv4Addr>().is_err()) {
        return Err(FORM.into());
    }
    Ok(host.to_ascii_lowercase())
}

impl HostPattern {
    pub fn of_url_host(written: &str) -> Option<Self> {
        Self::new(written, |host| Destination::of_url(&format!("https://{host}")))
    }

    pub fn of_mail_domain(written: &str) -> Option<Self> {
        Self::new(written, |domain| Destination::of_address(&format!("name@{domain}")))
    }

    fn new(written: &str, parse: impl Fn(&str) -> Result<Destination, Doubt>) -> Option<Self> {
        let parent = written.strip_prefix("*.");
        let destination =
            parse(parent.unwrap_or(written)).ok().filter(|_| !written.contains(['/', '?', '#']))?;
        Some(Self { written: written.to_owned(), stands_for_subdomains: parent.is_some(), destination })
    }

    pub fn matches(&self, found: &Destination) -> Match {
        let listed = &self.destination;
        let is_host = match found.host.strip_suffix(&listed.host) {
            Some(subdomain) if self.stands_for_subdomains => subdomain.ends_with('.'),
            rest => rest == Some(""),
        };
        if !is_host {
            Match::No
        } else if found.port.or(found.default_port) == listed.port.or(found.default_port) {
            Match::Yes
        } else {
            Match::Perhaps
        }
    }
}
