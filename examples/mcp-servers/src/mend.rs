//! Mends text that a server has cut in the middle of a character.
//!
//! rmcp skips a line that holds half of a surrogate pair, so the request that the line answers would wait forever.

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};

/// rmcp refuses a longer message, so it does not matter that one is mended in pieces.
const LINE_BYTES: u64 = 16 << 20;
const BUFFER_BYTES: usize = 64 << 10;

/// The lines of `source`, with U+FFFD in place of each half character.
pub(crate) fn mended(source: impl AsyncRead + Send + Unpin + 'static) -> DuplexStream {
    let (mut writer, reader) = duplex(BUFFER_BYTES);
    tokio::spawn(async move {
        let (mut source, mut line) = (BufReader::with_capacity(BUFFER_BYTES, source), Vec::new());
        while let Ok(1..) = (&mut source).take(LINE_BYTES).read_until(b'\n', &mut line).await {
            let text =
                replace_lone_surrogates(String::from_utf8_lossy(&std::mem::take(&mut line)).into_owned());
            if writer.write_all(text.as_bytes()).await.is_err() {
                break;
            }
        }
    });
    reader
}

fn replace_lone_surrogates(mut json: String) -> String {
    const ESCAPE: usize = r"\u0000".len();
    let unit =
        |json: &str, at: usize| u16::from_str_radix(json.get(at..at + ESCAPE)?.strip_prefix(r"\u")?, 16).ok();
    let mut at = 0;
    while let Some(offset) = json.get(at..).and_then(|rest| rest.find('\\')) {
        at += offset;
        match (unit(&json, at), unit(&json, at + ESCAPE)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => at += 2 * ESCAPE,
            (Some(0xd800..=0xdfff), _) => json.replace_range(at..at + ESCAPE, r"\ufffd"),
            // The escaped character may itself be a backslash.
            _ => at += 2,
        }
    }
    json
}

#[test]
fn replaces_only_lone_surrogates() {
    let json = r#""\ud83d\ude00 \\ud83d \ud83d \ude00\uD83D\ud83d\ude00 \u00e9""#;
    let text: String = serde_json::from_str(&replace_lone_surrogates(json.into())).unwrap();
    assert_eq!(text, "😀 \\ud83d \u{fffd} \u{fffd}\u{fffd}😀 é");
}
