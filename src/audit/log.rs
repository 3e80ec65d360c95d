//! Reads events from JSON Lines, a line at a time.

use std::io::{BufRead, Read};

use serde::de::IgnoredAny;

use crate::error::{Error, ErrorKind, Result};
use crate::event::Event;
use crate::{limits, text};

/// Returns warnings on the lines that it skipped.
pub(super) fn read(
    name: &str,
    mut log: impl BufRead,
    mut observe: impl FnMut(&Event) -> Result<()>,
) -> Result<Vec<String>> {
    let mut line = Vec::new();
    // An unfinished line is an error only once another follows it.
    let mut torn = None;
    let (mut unknown, mut first_unknown) = (0u64, None);
    for number in 1u64.. {
        let place = || format!("{name}, line {number}");
        let fault = |cause: &str| Error::new(ErrorKind::Format, format!("{}: {cause}", place()));
        line.clear();
        let mut bounded = log.by_ref().take(limits::EVENT_BYTES as u64 + 1);
        let bytes = bounded.read_until(b'\n', &mut line).map_err(|cause| fault(&cause.to_string()))?;
        if bytes == 0 {
            break;
        } else if bytes > limits::EVENT_BYTES {
            limits::ensure(&place(), bytes, limits::EVENT_BYTES, "or more bytes")?;
        }
        let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if json.is_empty() {
            continue;
        } else if let Some(earlier) = torn {
            let message =
                format!("{name}, line {earlier}: the JSON is unfinished; a log has one event a line");
            return Err(Error::new(ErrorKind::Format, message));
        }
        match serde_json::from_slice(json) {
            Ok(event) => observe(&event).map_err(|cause| fault(&cause.to_string()))?,
            Err(_) if is_unfinished(json) => torn = Some(number),
            Err(_) if str::from_utf8(json).is_err() => return Err(fault("it is not UTF-8")),
            // A later release adds kinds of event, and causes within them, under the same format version.
            Err(cause) if cause.to_string().starts_with("unknown variant") => {
                unknown += 1;
                first_unknown.get_or_insert(number);
            }
            Err(cause) => {
                // serde_json counts lines within what it was given.
                let cause = cause.to_string().replace(" at line 1 column ", " at column ");
                return Err(fault(&text::excerpt(&cause, 300)));
            }
        }
    }
    let torn = torn.map(|number| format!("{name}, line {number}: the last line is torn, and was skipped"));
    let unknown = first_unknown.map(|number| {
        format!("{name}: events of a kind that this release does not know were skipped: {unknown}, the first on line {number}")
    });
    Ok(torn.into_iter().chain(unknown).collect())
}

/// After a crash, a file system may fill the part that was never written with zeros.
fn is_unfinished(line: &[u8]) -> bool {
    let written = line.iter().rposition(|&byte| byte != 0).and_then(|last| line.get(..=last));
    // A number that stops at its point or sign reads as invalid, until a digit follows.
    let ends_early =
        |json: &[u8]| serde_json::from_slice::<IgnoredAny>(json).is_err_and(|cause| cause.is_eof());
    written.is_none_or(|json| {
        json.starts_with(b"{")
            && (json.len() < line.len() || ends_early(json) || ends_early(&[json, b"0"].concat()))
    })
}
