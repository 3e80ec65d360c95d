//! Paths, compared by component and without a file system.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use unicode_normalization::UnicodeNormalization;

use super::Match;
use super::argument::{Doubt, fold_case};
use crate::text;

/// An absolute path that cannot lead upwards.
#[derive(Clone, Debug)]
pub(super) struct AbsolutePath<'a> {
    written: Cow<'a, str>,
    /// As a server might read it that decodes `%` escapes or normalises Unicode.
    decoded: Cow<'a, str>,
}

impl<'a> AbsolutePath<'a> {
    pub fn new(path: &'a str) -> Result<Self, Doubt> {
        // Windows takes what follows two slashes for the name of a machine.
        if !path.starts_with('/') || path.starts_with("//") {
            return Err("must be an absolute path that starts with one `/`".into());
        }
        let decoded = if path.is_ascii() && !path.contains('%') {
            Cow::Borrowed(path)
        } else {
            Cow::Owned(text::visible(&percent_decode_str(path).decode_utf8_lossy()).nfkc().collect())
        };
        // Some servers trim a path, and Windows drops the spaces at the end of a component.
        let leads_up = |component: &str| component.trim() == "..";
        if decoded.split('/').any(leads_up) {
            return Err("must not contain `..`".into());
        }
        if decoded.starts_with("//") {
            return Err("must be an absolute path that starts with one `/`".into());
        }
        let has_control =
            path.contains(char::is_control) || percent_decode_str(path).any(|byte| byte.is_ascii_control());
        if decoded.contains('\\') || has_control {
            return Err("must not contain a backslash or a control character".into());
        }
        Ok(Self { written: path.into(), decoded })
    }

    pub fn into_owned(self) -> AbsolutePath<'static> {
        AbsolutePath { written: self.written.into_owned().into(), decoded: self.decoded.into_owned().into() }
    }

    pub fn as_str(&self) -> &str {
        &self.written
    }

    /// A folder counts as under itself.
    pub fn is_under(&self, folder: &AbsolutePath<'_>) -> Match {
        let is_alike = |a: &str, b: &str| a.trim().chars().map(fold_case).eq(b.trim().chars().map(fold_case));
        if starts_with(&self.written, &folder.written, |a, b| a == b) {
            Match::Yes
        } else if starts_with(&self.decoded, &folder.decoded, is_alike) {
            Match::Perhaps
        } else {
            Match::No
        }
    }
}

fn starts_with(path: &str, folder: &str, is_same: impl Fn(&str, &str) -> bool) -> bool {
    let mut own = components(path);
    components(folder).all(|wanted| own.next().is_some_and(|component| is_same(component, wanted)))
}

fn components(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|component| !matches!(*component, "" | "."))
}
