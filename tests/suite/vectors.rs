use tool_attention::ErrorKind;
use tool_attention::score::Vectors;

const SAVED: &[u8] = include_bytes!("../fixtures/vectors-v1.bin");

#[test]
fn the_first_format_opens_and_is_written_back_unchanged() {
    let vectors = Vectors::from_bytes(SAVED).unwrap();
    assert_eq!((vectors.model(), vectors.len()), (Some("mock"), 2));
    assert_eq!(vectors.get("north-west"), Some(&[-0.6, 0.8][..]));
    assert_eq!(vectors.get("south"), None);
    assert_eq!(vectors.to_bytes(), SAVED);
}

#[test]
fn every_cut_and_every_changed_byte_is_noticed() {
    for at in 0..SAVED.len() {
        let mut changed = SAVED.to_vec();
        changed[at] ^= 0x40;
        for bytes in [&SAVED[..at], &changed] {
            assert_eq!(Vectors::from_bytes(bytes).unwrap_err().kind(), ErrorKind::Format);
        }
    }
}

#[test]
fn a_newer_format_asks_for_an_upgrade() {
    let mut newer = SAVED.to_vec();
    newer[8] = 2;
    assert!(Vectors::from_bytes(&newer).unwrap_err().to_string().contains("upgrade"));
}
