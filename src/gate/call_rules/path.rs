//! Paths, compared by component and without a file system. A path's own form says whether it is one of Windows.

use percent_encoding::percent_decode_str;
use typed_path::constants::windows::{DISALLOWED_FILENAME_CHARS, RESERVED_DEVICE_NAMES_STR};
use typed_path::{Utf8WindowsComponent, Utf8WindowsPath, Utf8WindowsPrefix};
use unicode_normalization::UnicodeNormalization;

use super::Match;
use super::argument::{Doubt, fold_case};
use crate::text;

/// An absolute path that cannot lead upwards.
pub(crate) struct AbsolutePath {
    root: Root,
    pub written: String,
    /// As a server might read it that decodes `%` escapes or normalises Unicode.
    decoded: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Root {
    Slash,
    /// The first component is the drive.
    Drive,
    /// The first component is the machine.
    Share,
}

impl AbsolutePath {
    pub fn new(path: &str) -> Result<Self, Doubt> {
        if path.contains(char::is_control) || percent_decode_str(path).any(|byte| byte.is_ascii_control()) {
            return Err("must not contain a control character".into());
        }
        let decoded = if path.is_ascii() && !path.contains('%') {
            path.to_owned()
        } else {
            text::visible(&percent_decode_str(path).decode_utf8_lossy()).nfkc().collect()
        };
        let root = root_of(path).filter(|root| root_of(&decoded) == Some(*root));
        let root =
            root.ok_or(r"must be an absolute path, as in `/srv/app`, `C:\Work` or `\\server\share`")?;
        // Some servers trim a path, and Windows drops the spaces at the end of a component.
        if components(&decoded).any(|name| name.trim() == "..") {
            return Err("must not contain `..`".into());
        }
        let has_special_name =
            || components(&decoded).skip(usize::from(root == Root::Drive)).any(is_special_on_windows);
        match root {
            Root::Slash if decoded.contains('\\') => Err("must not contain a backslash".into()),
            Root::Drive | Root::Share if has_special_name() => Err(
                r#"must have no device's name, no name that ends in a dot or a space, and none of `:*?"<>|`"#
                    .into(),
            ),
            _ => Ok(Self { root, written: path.into(), decoded }),
        }
    }

    /// A folder counts as under itself. A list with no folder of the path's kind says nothing of the path.
    pub fn is_under(&self, folders: &[Self]) -> Match {
        let is_foreign = folders.iter().all(|folder| folder.root != self.root);
        let at_least = if is_foreign { Match::Perhaps } else { Match::No };
        folders.iter().map(|folder| self.is_in(folder)).fold(at_least, Match::max)
    }

    fn is_in(&self, folder: &Self) -> Match {
        let (is_windows, is_same_kind) = (folder.root != Root::Slash, self.root == folder.root);
        // Whether other letters match in another case depends on the volume.
        let is_same = |a: &str, b: &str| a == b || (is_windows && a.eq_ignore_ascii_case(b));
        if is_same_kind && starts_with(components(&self.written), components(&folder.written), is_same) {
            return Match::Yes;
        }
        let is_alike = |a: &str, b: &str| {
            (is_windows && (is_short_name(a) || is_short_name(b)))
                || a.trim().chars().map(fold_case).eq(b.trim().chars().map(fold_case))
        };
        let (own, listed) = (components(&self.decoded), components(&folder.decoded));
        let may_be_inside = if is_same_kind && self.root != Root::Share {
            starts_with(own, listed, is_alike)
        } else {
            // `\\localhost\c$\Work`, `/mnt/c/Work` and `/Work` may all be `C:\Work`, and a machine has many names.
            let names = listed.skip(usize::from(is_windows));
            (0..=ROOT_COMPONENTS).any(|root| starts_with(own.clone().skip(root), names.clone(), is_alike))
        };
        if may_be_inside { Match::Perhaps } else { Match::No }
    }
}

/// The most components that stand for another system's root, as in `/run/desktop/mnt/host/c`.
const ROOT_COMPONENTS: usize = 5;

/// `None` for a relative path, and for one that names a device or turns off Windows' own reading, as `\\?\` does.
fn root_of(path: &str) -> Option<Root> {
    if path.starts_with('/') && !path.starts_with("//") {
        return Some(Root::Slash);
    }
    let mut parts = Utf8WindowsPath::new(path).components();
    match parts.next()?.prefix_kind()? {
        Utf8WindowsPrefix::Disk(_) if parts.next() == Some(Utf8WindowsComponent::RootDir) => {
            Some(Root::Drive)
        }
        Utf8WindowsPrefix::UNC(machine, share) if machine != "." && !matches!(share, "" | ".") => {
            Some(Root::Share)
        }
        _ => None,
    }
}

fn is_special_on_windows(name: &str) -> bool {
    let stem = name.split_once('.').map_or(name, |(stem, _)| stem).trim_end();
    let mut devices = RESERVED_DEVICE_NAMES_STR.iter().chain(&["CONIN$", "CONOUT$"]);
    name.contains(DISALLOWED_FILENAME_CHARS)
        || name.ends_with(['.', ' '])
        || devices.any(|device| stem.eq_ignore_ascii_case(device))
}

/// A name such as `PROGRA~1` may stand for any long one.
fn is_short_name(name: &str) -> bool {
    name.split('~').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn starts_with<'a>(
    mut path: impl Iterator<Item = &'a str>,
    mut folder: impl Iterator<Item = &'a str>,
    is_same: impl Fn(&str, &str) -> bool,
) -> bool {
    folder.all(|wanted| path.next().is_some_and(|name| is_same(name, wanted)))
}

fn components(path: &str) -> impl Iterator<Item = &str> + Clone {
    path.split(['/', '\\']).filter(|name| !matches!(*name, "" | "."))
}
