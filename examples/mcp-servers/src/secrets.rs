//! Keeps the config's secrets out of text that a server or a library wrote.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use reqwest::Url;

const SECRET_NAMES: [&str; 8] = ["auth", "cookie", "credential", "header", "key", "pass", "secret", "token"];
/// Hiding shorter values, such as `1` or `debug`, would garble the log. Those under a secret's name get less benefit of the doubt.
const SHORTEST_SETTING: usize = 6;
const SHORTEST_NAMED_SECRET: usize = 3;
const SHORTEST_TOKEN: usize = 8;

/// It grows while servers run, since tokens are refreshed.
#[derive(Default)]
pub struct Secrets(Mutex<BTreeSet<String>>);

impl Secrets {
    fn lock(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.0.lock().expect("nothing panics under this lock")
    }

    /// A value from `env`, `headers` or `url`. Any of them may be a secret, whatever its name.
    pub(crate) fn add_setting(&self, name: &str, value: &str) {
        self.add(value, SHORTEST_SETTING);
        self.add_parts(value);
        self.add_if_named_secret(name, value);
    }

    /// Most arguments are the names of packages and folders, which a log needs.
    pub(crate) fn add_arguments<'a>(&self, arguments: impl Iterator<Item = &'a str>) {
        let mut flag = "";
        for argument in arguments {
            let (name, value) = argument
                .split_once('=')
                .filter(|_| flag.is_empty() || argument.starts_with('-'))
                .unwrap_or((flag, argument));
            if !value.starts_with('-') {
                self.add_if_named_secret(name, value);
            }
            self.add_parts(argument);
            self.add_parts(value);
            flag = if value.starts_with('-') { argument } else { "" };
        }
    }

    pub(crate) fn add_if_named_secret(&self, name: &str, value: &str) {
        let name = name.to_lowercase();
        if SECRET_NAMES.iter().any(|word| name.contains(word)) {
            self.add(value, SHORTEST_NAMED_SECRET);
            // The credentials in `Bearer abc`.
            self.add(value.rsplit(' ').next().unwrap_or_default(), SHORTEST_NAMED_SECRET);
            self.add_parts(value);
        }
    }

    /// A server may print only part of a value: a URL's password, or a token out of a JSON object.
    fn add_parts(&self, value: &str) {
        if Path::new(value).exists() {
            return;
        }
        if let Ok(url) = Url::parse(value) {
            self.add(url.password().unwrap_or_default(), SHORTEST_NAMED_SECRET);
            url.query_pairs().for_each(|(_, value)| self.add(&value, SHORTEST_SETTING));
        }
        let is_token = |word: &&str| word.contains(char::is_alphabetic) && word.contains(char::is_numeric);
        let words = value.split(|c: char| c.is_whitespace() || "\"',;=&?@:/".contains(c));
        words.filter(is_token).for_each(|word| self.add(word, SHORTEST_TOKEN));
    }

    fn add(&self, value: &str, shortest: usize) {
        // Logs are read a line at a time.
        for line in
            value.lines().map(str::trim).filter(|line| line.len() >= shortest && !Path::new(line).exists())
        {
            self.lock().insert(line.to_owned());
            self.lock().insert(line.escape_debug().to_string());
        }
    }

    pub fn hide(&self, text: &str) -> String {
        let mut is_secret = vec![false; text.len()];
        for (start, secret) in self.lock().iter().flat_map(|secret| text.match_indices(secret)) {
            is_secret[start..start + secret.len()].fill(true);
        }
        let mut shown = String::new();
        for (at, c) in text.char_indices() {
            if !is_secret[at] {
                shown.push(c);
            } else if at == 0 || !is_secret[at - 1] {
                shown += "[hidden]";
            }
        }
        crate::printable(shown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hides_secrets_and_their_parts_and_leaves_the_rest() {
        let secrets = Secrets::default();
        secrets.add_setting("Authorization", "Bearer opensesame");
        secrets.add_setting("DATABASE", "postgres://ann:swordfish@db/shop");
        secrets.add_setting("OPTIONS", r#"{"id": "ntn_12345678"}"#);
        secrets.add_setting("PEM", "first-line\nsecond\"line");
        secrets.add_setting("LEVEL", "debug");
        secrets.add_arguments(
            [
                "-y",
                "@scope/server-files",
                "--api-key",
                "plugh",
                "--token=xyzzy",
                "sk-0a1b2c3d",
                "--no-auth",
                "--verbose",
            ]
            .into_iter(),
        );
        for secret in [
            "opensesame",
            "swordfish",
            "ntn_12345678",
            "first-line",
            r#"second\"line"#,
            "plugh",
            "xyzzy",
            "sk-0a1b2c3d",
        ] {
            assert_eq!(secrets.hide(&format!("é {secret}{secret}.")), "é [hidden].");
        }
        let harmless = "debug: npx -y @scope/server-files --verbose";
        assert_eq!(secrets.hide(harmless), harmless);
    }
}
