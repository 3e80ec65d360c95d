use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use tool_attention::ErrorKind;
use tool_attention::score::Hub;

/// A request's path and its authorization header.
type Seen = (String, Option<String>);

struct Mock {
    url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

fn serve(answer: impl Fn(&str) -> String + Send + 'static) -> Mock {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mock = Mock { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
    let seen = mock.seen.clone();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let path = head[0].split(' ').nth(1).unwrap();
            let token = head.iter().find_map(|line| line.strip_prefix("authorization: "));
            seen.lock().unwrap().push((path.into(), token.map(Into::into)));
            let _ = stream.write_all(answer(path).as_bytes());
        }
    });
    mock
}

fn response(status: &str, body: &str) -> String {
    format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

/// A repository with a tokenizer and unquantised weights.
fn repository(path: &str) -> String {
    match path.strip_prefix("/acme/tiny/resolve/main/") {
        Some("tokenizer.json") => response("200 OK", "{}"),
        Some("onnx/model.onnx") => response("200 OK", "weights"),
        Some("onnx/fast.onnx") => response("200 OK", "fast weights"),
        _ => response("404 Not Found", ""),
    }
}

fn empty_folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("hub").join(name);
    let _ = fs::remove_dir_all(&folder);
    folder
}

fn names(folder: &Path) -> Vec<String> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

#[test]
fn a_model_is_downloaded_once_with_progress() {
    let (mock, reports) = (serve(repository), Arc::new(Mutex::new(Vec::new())));
    let log = reports.clone();
    let hub = Hub::new().endpoint(&mock.url).cache(empty_folder("once"));
    let hub = hub.progress(move |file, done, size| log.lock().unwrap().push((file.to_owned(), done, size)));
    let folder = hub.download("acme/tiny").unwrap();
    assert_eq!(fs::read_to_string(folder.join("onnx/model.onnx")).unwrap(), "weights");
    assert_eq!(reports.lock().unwrap().last(), Some(&("onnx/model.onnx".to_owned(), 7, Some(7))));

    mock.seen.lock().unwrap().clear();
    assert_eq!(hub.download("acme/tiny").unwrap(), folder);
    assert_eq!(*mock.seen.lock().unwrap(), []);

    let other = hub.weights("onnx/fast.onnx").download("acme/tiny").unwrap();
    assert_eq!(fs::read_to_string(other.join("model.onnx")).unwrap(), "fast weights");
}

#[test]
fn simultaneous_downloads_leave_one_folder() {
    let (mock, cache) = (serve(repository), empty_folder("simultaneous"));
    let hub = Hub::new().endpoint(&mock.url).cache(&cache);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert!(hub.download("acme/tiny").unwrap().join("onnx/model.onnx").is_file()));
        }
    });
    assert_eq!(names(&cache.join("acme/tiny")), ["main"]);
}

#[test]
fn a_failed_download_says_what_to_do_and_leaves_nothing() {
    let cases = [
        ("model.onnx", response("200 OK", "weights").replace("length: 7", "length: 700"), "broke off"),
        ("model.onnx", response("200 OK", "").replace("length: 0", "length: 9000000000"), "over the limit"),
        ("model.onnx", response("404 Not Found", ""), "ONNX export"),
        ("model.onnx", response("503 Busy", ""), "503"),
        ("tokenizer.json", response("401 Unauthorized", ""), "HF_TOKEN"),
        ("tokenizer.json", response("404 Not Found", ""), "check the name"),
        ("tokenizer.json", response("200 OK", "<html>Sign in</html>"), "not JSON"),
    ];
    for (file, fault, advice) in cases {
        let mock = serve(move |path| {
            if path.ends_with(&format!("onnx/{file}")) || path.ends_with(&format!("main/{file}")) {
                fault.clone()
            } else {
                repository(path)
            }
        });
        let cache = empty_folder("failed");
        let error =
            Hub::new().endpoint(&mock.url).cache(&cache).download("acme/tiny").unwrap_err().to_string();
        assert!(error.contains(advice) && error.contains("acme/tiny"), "{error}");
        assert_eq!(names(&cache.join("acme/tiny")), [""; 0]);
    }
}

#[test]
fn the_token_does_not_follow_a_redirect_to_another_host() {
    let storage = serve(repository);
    let elsewhere = storage.url.replace("127.0.0.1", "localhost");
    let front = serve(move |path| response(&format!("302 Found\r\nlocation: {elsewhere}{path}"), ""));
    Hub::new()
        .endpoint(&front.url)
        .token("secret")
        .cache(empty_folder("token"))
        .download("acme/tiny")
        .unwrap();
    assert!(front.seen.lock().unwrap().iter().all(|(_, token)| token.as_deref() == Some("Bearer secret")));
    assert!(storage.seen.lock().unwrap().iter().all(|(_, token)| token.is_none()));
}

#[test]
fn a_name_that_would_leave_the_cache_is_refused() {
    let mock = serve(repository);
    let hub = Hub::new().endpoint(&mock.url).cache(empty_folder("names"));
    let models = ["", "tiny", "../tiny", "acme/..", "/acme/tiny", "a/b/c", "acme/tiny?x", "acme\\x/tiny"];
    let results = models.map(|model| hub.download(model)).into_iter().chain([
        hub.clone().revision("..").download("acme/tiny"),
        hub.clone().weights("../other.onnx").download("acme/tiny"),
    ]);
    for result in results {
        assert_eq!(result.unwrap_err().kind(), ErrorKind::Configuration);
    }
    assert_eq!(*mock.seen.lock().unwrap(), []);
}

#[cfg(feature = "load-dynamic")]
#[test]
#[ignore = "needs huggingface.co and ORT_DYLIB_PATH"]
fn the_default_model_downloads_and_gives_the_reference_vectors() {
    let folder = Hub::new().cache(empty_folder("real")).download(Hub::DEFAULT_MODEL).unwrap();
    super::onnx::assert_matches_python(&folder);
}
