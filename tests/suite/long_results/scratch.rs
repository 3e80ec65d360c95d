use super::*;
#[test]
fn dump() {
    for f in std::fs::read_dir("/tmp/results-real").unwrap() {
        let p = f.unwrap().path();
        let mut host = host(Dialect::OpenAiChat, LongResults::new());
        let short = shown(&mut host, &std::fs::read_to_string(&p).unwrap());
        let found = read(&mut host, &short, json!({"match": "serde_derive"}));
        std::fs::write(
            format!("/tmp/results-seen/{}", p.file_name().unwrap().display()),
            short + "\n=====\n" + &found,
        )
        .unwrap();
    }
}
