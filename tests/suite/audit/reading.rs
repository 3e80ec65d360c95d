use std::io::{self, BufReader};

use serde_json::Value;
use tool_attention::audit::{Audit, Report};
use tool_attention::event::Event;
use tool_attention::{Error, ErrorKind};

use super::{NOW, call, shop};

pub const LOG: &str = include_str!("../../fixtures/events-v1.jsonl");

pub fn read(log: impl AsRef<[u8]>) -> Result<Report, Error> {
    let (registry, policy) = shop();
    let mut audit = Audit::new(&registry, &policy);
    audit.read("log", log.as_ref())?;
    Ok(audit.report())
}

#[test]
fn every_event_of_the_first_format_is_read_and_written_back_whole() {
    for line in LOG.lines() {
        let written = serde_json::to_string(&serde_json::from_str::<Event>(line).unwrap()).unwrap();
        let parse = |json| serde_json::from_str::<Value>(json).unwrap();
        assert_eq!(parse(&written), parse(line));
    }
}

#[test]
fn a_bom_crlf_and_blank_lines_make_no_difference() {
    let saved = format!("\u{feff}\r\n{} \r\n", LOG.replace('\n', "\r\n\r\n"));
    assert_eq!(read(saved).unwrap(), read(LOG).unwrap());
}

#[test]
fn a_last_line_torn_at_any_byte_is_skipped_with_a_warning() {
    let (registry, policy) = shop();
    let whole = call(NOW, "support", "orders/get_order").to_string() + "\n";
    // This line has fractions and a character of two bytes.
    let line = LOG.lines().nth(4).unwrap().as_bytes();
    for length in 1..line.len() {
        for ending in [&b""[..], b"\n", b"\0\0\0"] {
            let mut audit = Audit::new(&registry, &policy);
            audit.read("log", [whole.as_bytes(), &line[..length], ending].concat().as_slice()).unwrap();
            let report = audit.report();
            assert_eq!(report.window.unwrap().events, 1);
            assert_eq!(report.warnings[0], "log, line 2: the last line is torn, and was skipped");
        }
    }
}

#[test]
fn any_other_bad_line_is_an_error_with_its_number() {
    let good = call(NOW, "support", "orders/get_order").to_string();
    let in_milliseconds = call(NOW * 1000, "support", "orders/get_order");
    for (log, expected) in [
        (format!("{good}\n\n{}\n{good}\n", &good[..40]), "log, line 3: the JSON is unfinished"),
        (format!("{good}\nstarting up\n"), "log, line 2: expected value at column 1"),
        (format!("{good}\n{{\"version\": 1}}"), "log, line 2: missing field `time`"),
        (good.replace("\"version\":1", "\"version\":2"), "log, line 1: the event has format version 2"),
        (format!("{good}\n{in_milliseconds}"), "log, line 2: the time 1728043200000 is too large"),
    ] {
        let error = read(log).unwrap_err();
        assert!(error.to_string().starts_with(expected), "{error}");
        assert_eq!(error.kind(), ErrorKind::Format);
    }
    assert_eq!(read(b"\xff\xfe{\0}\0").unwrap_err().to_string(), "log, line 1: it is not UTF-8");
}

#[test]
fn an_event_of_a_kind_from_a_later_release_is_counted_and_skipped() {
    let good = call(NOW, "support", "orders/get_order");
    let (mut new_type, mut new_refusal) = (good.clone(), good.clone());
    new_type["type"] = "handover".into();
    new_refusal["ruling"] = serde_json::json!({"refused": "out_of_hours"});
    let report = read(format!("{good}\n{new_type}\n{new_refusal}\n{good}\n")).unwrap();
    assert_eq!(report.tool("orders/get_order").unwrap().counts.calls, 2);
    assert!(report.warnings[0].ends_with("were skipped: 2, the first on line 2"), "{:?}", report.warnings);
}

#[test]
fn an_endless_line_is_refused() {
    let (registry, policy) = shop();
    let error = Audit::new(&registry, &policy).read("log", BufReader::new(io::repeat(b'x'))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
}
