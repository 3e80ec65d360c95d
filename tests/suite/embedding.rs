use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use tool_attention::gate::Settings;
use tool_attention::score::{Conversation, Embedder, EmbeddingScorer, Query, Vectors};
use tool_attention::{
    Agent, Dialect, Error, ErrorKind, Gate, IntentScorer, LazyLoader, ToolCall, ToolRegistry, Verdict,
};

/// Takes 8 texts of 200 characters, keeps a log, and fails from its `fails_at`th call on.
#[derive(Default)]
struct Mock {
    calls: Mutex<Vec<Vec<String>>>,
    fails_at: AtomicUsize,
}

impl Mock {
    fn take_calls(&self) -> Vec<Vec<String>> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }
}

impl Embedder for Mock {
    fn model(&self) -> &str {
        "mock"
    }

    fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, Error> {
        assert!(texts.len() <= 8 && texts.iter().all(|text| text.chars().count() <= 200), "{texts:?}");
        let mut calls = self.calls.lock().unwrap();
        calls.push(texts.iter().map(|text| text.to_string()).collect());
        if (1..=calls.len()).contains(&self.fails_at.load(SeqCst)) {
            return Err(Error::scorer("the service is down"));
        }
        Ok(texts.iter().map(|text| vector(text)).collect())
    }

    fn max_batch(&self) -> usize {
        8
    }

    fn max_chars(&self) -> usize {
        200
    }
}

struct Embed<F>(F);

impl<F: Fn(&[&str]) -> Vec<Vec<f32>> + Send + Sync + 'static> Embedder for Embed<F> {
    fn model(&self) -> &str {
        "closure"
    }

    fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, Error> {
        Ok(self.0(texts))
    }
}

/// Knows that umbrellas have to do with the weather, which words alone do not.
fn vector(text: &str) -> Vec<f32> {
    let weather = text.contains("umbrella") || text.contains("forecast");
    if weather { vec![7.0, 0.0, 0.0] } else { vec![0.0, 3.0, (text.len() % 5) as f32] }
}

fn embed_all(texts: Vec<String>) -> Vectors {
    texts.iter().map(|text| (text, vector(text))).collect()
}

fn registry_of(tools: Vec<Value>) -> ToolRegistry {
    ToolRegistry::builder().server("home", &tools.into()).unwrap().build().unwrap()
}

fn twenty_tools(first_description: &str) -> ToolRegistry {
    let mut tools = vec![json!({"name": "forecast", "description": first_description})];
    tools.extend(
        (1..20).map(
            |n| json!({"name": format!("lamp{n}"), "description": "Dimmt die Lämpchen. ".repeat(3 * n)}),
        ),
    );
    registry_of(tools)
}

fn registry() -> ToolRegistry {
    twenty_tools("Get the weather forecast.")
}

fn gate(scorer: &EmbeddingScorer) -> Result<Gate, Error> {
    let settings = Settings::new().threshold(0.05).whole_catalogue_budget(0);
    Gate::builder(registry()).scorer(scorer.clone()).settings(settings).build()
}

fn mocked() -> (Arc<Mock>, EmbeddingScorer) {
    let mock = Arc::new(Mock::default());
    (mock.clone(), EmbeddingScorer::new(mock))
}

fn sizes(calls: Vec<Vec<String>>) -> Vec<usize> {
    calls.iter().map(Vec::len).collect()
}

/// The first tool selected for `text`, and why TF-IDF stood in.
fn select(gate: &Gate, text: &str) -> (Option<String>, Option<String>) {
    let selection = gate.select(&Agent::new(), &Conversation::new().user(text)).unwrap();
    let first = selection.tools().next().map(|tool| tool.id().name().to_owned());
    (first, selection.fallback().map(Error::to_string))
}

#[test]
fn indexing_keeps_to_the_limits_and_reports_progress() {
    let ((mock, scorer), reports) = (mocked(), Arc::new(Mutex::new(Vec::new())));
    let log = reports.clone();
    gate(&scorer.progress(move |done, total| log.lock().unwrap().push((done, total)))).unwrap();
    assert_eq!(sizes(mock.take_calls()), [8, 8, 4]);
    assert_eq!(*reports.lock().unwrap(), [(0, 20), (8, 20), (16, 20), (20, 20)]);
}

#[test]
fn one_changed_tool_embeds_one_tool() {
    let (mock, scorer) = mocked();
    let gate = gate(&scorer).unwrap();
    mock.take_calls();
    let changed = gate.with_registry(twenty_tools("Predict the weather.")).unwrap();
    assert_eq!(sizes(mock.take_calls()), [1]);

    let emptied = changed.with_registry(registry().without_server("home")).unwrap();
    drop((gate, changed));
    emptied.with_registry(registry()).unwrap();
    assert_eq!(sizes(mock.take_calls()), [0; 0], "a server that comes back is not embedded again");
}

#[test]
fn a_long_message_is_cut_to_its_two_ends_behind_the_prefix() {
    let (mock, scorer) = mocked();
    let index = scorer.prefixes("query: ", "passage: ").index(&registry()).unwrap();
    assert!(mock.take_calls().concat().iter().all(|text| text.starts_with("passage: ")));
    index.score(&Query::new(&format!("First this. {} Then that.", "größer ".repeat(6000)))).unwrap();
    let sent = mock.take_calls().concat();
    assert!(sent.len() == 1 && sent[0].starts_with("query: First this.") && sent[0].ends_with("Then that."));
}

#[test]
fn a_failure_during_a_request_falls_back_to_words_and_is_reported() {
    let (mock, scorer) = mocked();
    let gate = gate(&scorer).unwrap();
    assert_eq!(select(&gate, "do I need an umbrella?"), (Some("forecast".into()), None));
    mock.fails_at.store(1, SeqCst);
    let long = format!("What is the weather forecast? {}", "So it goes. ".repeat(4200));
    assert_eq!(select(&gate, &long), (Some("forecast".into()), Some("the service is down".into())));
}

#[test]
fn a_failure_while_indexing_loses_no_finished_batch() {
    let (mock, scorer) = mocked();
    mock.fails_at.store(3, SeqCst);
    assert_eq!(gate(&scorer).unwrap_err().kind(), ErrorKind::Scorer);
    mock.take_calls();
    gate(&scorer).unwrap();
    assert_eq!(sizes(mock.take_calls()), [4]);
}

#[test]
fn a_repeated_query_is_embedded_once_and_an_empty_one_never() {
    for (capacity, calls) in [(64, 1), (usize::MAX, 1), (0, 2)] {
        let (mock, scorer) = mocked();
        let index = scorer.query_cache(capacity).index(&registry()).unwrap();
        mock.take_calls();
        for text in ["an umbrella", " \n", "an umbrella"] {
            index.score(&Query::new(text)).unwrap();
        }
        assert_eq!(mock.take_calls().len(), calls);
    }
}

#[test]
fn the_query_that_was_used_longest_ago_leaves_a_full_cache() {
    let (mock, scorer) = mocked();
    let index = scorer.query_cache(2).index(&registry()).unwrap();
    let is_embedded = |text| {
        mock.take_calls();
        index.score(&Query::new(text)).unwrap();
        !mock.take_calls().is_empty()
    };
    let embedded = ["rain", "snow", "rain", "hail", "rain", "snow"].map(is_embedded);
    assert_eq!(embedded, [true, true, false, true, false, true]);
}

#[test]
fn confidence_falls_for_an_unread_script_and_for_many_sentences() {
    let confidence = |text, english_only| {
        EmbeddingScorer::without_embedder("any").english_only(english_only).confidence(&Query::new(text))
    };
    assert_eq!(confidence("Où est mon colis?", true), 1.0);
    assert_eq!(confidence("날씨 알려줘", false), 1.0);
    assert!(confidence("날씨 알려줘", true) < 0.3);
    assert!(confidence("Do this. Do that. Do more.", false) < 0.7);
}

#[test]
fn saved_vectors_give_the_same_scores_without_embedding() {
    let scores =
        |scorer: &EmbeddingScorer| scorer.index(&registry()).unwrap().score(&Query::new("lamp")).unwrap();
    let (_, first) = mocked();
    first.index(&twenty_tools("An older description.")).unwrap();
    let expected = scores(&first);
    assert_eq!((first.vectors().len(), first.vectors_for(&registry()).len()), (21, 20));
    let saved = first.vectors_for(&registry()).to_bytes();

    let (mock, second) = mocked();
    second.add_vectors(Vectors::from_bytes(&saved).unwrap()).unwrap();
    assert_eq!(scores(&second), expected);
    assert_eq!(mock.take_calls(), [["lamp"]]);

    let error = EmbeddingScorer::without_embedder("other").add_vectors(first.vectors()).unwrap_err();
    assert!(error.to_string().contains("`mock`") && error.to_string().contains("`other`"), "{error}");
}

#[test]
fn scores_are_the_plain_cosines_within_the_range() {
    let random = |text: &str| {
        let mut rng = fastrand::Rng::with_seed(
            text.bytes().fold(0, |seed: u64, byte| seed.wrapping_mul(31).wrapping_add(byte.into())),
        );
        (0..37).map(|_| 9.0 * rng.f32() - 3.0).collect::<Vec<_>>()
    };
    let scorer =
        EmbeddingScorer::new(Embed(move |texts: &[&str]| texts.iter().map(|text| random(text)).collect()));
    let texts = scorer.tool_texts_to_embed(&registry());
    let scores = scorer.cosine_range(0.2, 0.4).index(&registry()).unwrap().score(&Query::new("x")).unwrap();
    let dot = |a: &str, b: &str| random(a).iter().zip(random(b)).map(|(a, b)| a * b).sum::<f32>();
    assert_eq!(texts.len(), scores.len());
    for (text, score) in texts.iter().zip(&scores) {
        let cosine = dot(text, "x") / (dot(text, text) * dot("x", "x")).sqrt();
        assert!((score - ((cosine - 0.2) / 0.2).clamp(0.0, 1.0)).abs() < 1e-4);
    }
    assert!(scores.iter().any(|&score| score > 0.0 && score < 1.0));
}

#[test]
fn bad_vectors_and_settings_are_named() {
    let indexing = |scorer: EmbeddingScorer| gate(&scorer).unwrap_err().to_string();
    let each = |vector: fn(&str) -> Vec<f32>| {
        EmbeddingScorer::new(Embed(move |texts: &[&str]| texts.iter().map(|text| vector(text)).collect()))
    };
    let cases = [
        (indexing(EmbeddingScorer::new(Embed(|_: &[&str]| vec![vec![1.0]]))), "1 vectors for 20 texts"),
        (indexing(each(|text| vec![1.0; text.len()])), "dimensions"),
        (indexing(each(|_| vec![f32::NAN])), "NaN"),
        (indexing(each(|_| vec![])), "empty"),
        (indexing(each(vector).cosine_range(0.5, 0.5)), "cosine range"),
        (indexing(each(vector).max_chars(7).prefixes("query: ", "")), "no room"),
        (indexing(EmbeddingScorer::without_embedder("remote")), "add_vectors"),
    ];
    for (error, cause) in cases {
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_host_supplies_the_vectors_of_tools_requests_and_searches() {
    let scorer = EmbeddingScorer::without_embedder("remote").prefixes("query: ", "passage: ");
    scorer.add_vectors(embed_all(scorer.tool_texts_to_embed(&registry()))).unwrap();
    let (gate, agent, mut loader) = (
        gate(&scorer).unwrap(),
        Agent::new(),
        LazyLoader::builder(Dialect::OpenAiChat).signatures(false).build().unwrap(),
    );

    let request = json!({"messages": [{"role": "user", "content": "do I need an umbrella?"}]});
    let texts = loader.texts_to_embed(&gate, &request).unwrap();
    let prepared = loader.clone().prepare(&gate.with_vectors(embed_all(texts)), &agent, &request).unwrap();
    assert!(prepared.report().selection().fallback().is_none());
    assert_eq!(prepared.report().selection().tools().next().unwrap().id(), &"home/forecast");
    assert_eq!(loader.texts_to_embed(&gate, &request).unwrap(), [""; 0], "the scorer remembers them");

    loader.prepare(&gate, &agent, &json!({"messages": [{"role": "user", "content": "hello"}]})).unwrap();
    let search = ToolCall::new("c1", "find_tools", json!({"query": "umbrella"}));
    let vectors = embed_all(loader.search_texts_to_embed(&gate, &search));
    let Verdict::Reply(reply) = loader.check(&gate.with_vectors(vectors), &agent, &search) else { panic!() };
    assert!(reply.text().contains("home__forecast"), "{}", reply.text());

    let changed = twenty_tools("Predict the weather.");
    let texts = scorer.tool_texts_to_embed(&changed);
    assert_eq!(texts.len(), 1);
    scorer.add_vectors(embed_all(texts)).unwrap();
    gate.with_registry(changed).unwrap();
}

#[test]
fn a_missing_or_misshapen_query_vector_falls_back_and_is_not_remembered() {
    let scorer = EmbeddingScorer::without_embedder("remote");
    scorer.add_vectors(embed_all(scorer.tool_texts_to_embed(&registry()))).unwrap();
    let (gate, text) = (gate(&scorer).unwrap(), "the weather forecast");
    let misshapen = gate.with_vectors([(text, vec![1.0; 5])].into_iter().collect());
    for (gate, cause) in [(&misshapen, "5 dimensions where the others have 3"), (&gate, "with_vectors")] {
        let (first, fallback) = select(gate, text);
        assert_eq!(first.as_deref(), Some("forecast"));
        assert!(fallback.as_ref().unwrap().contains(cause), "{fallback:?}");
    }
}

#[test]
fn a_slow_embedding_holds_up_no_other_caller() {
    for slow in ["slow query", "slow tool"] {
        let ((entered, has_entered), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
        let released = Mutex::new(released);
        let scorer = EmbeddingScorer::new(Embed(move |texts: &[&str]| {
            if texts[0].contains(slow) {
                entered.send(()).unwrap();
                released
                    .lock()
                    .unwrap()
                    .recv_timeout(Duration::from_secs(60))
                    .expect("the other caller was held up");
            }
            texts.iter().map(|text| vector(text)).collect()
        }));
        let index = scorer.index(&registry()).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| index.index(&twenty_tools("slow tool")).unwrap().score(&Query::new("slow query")));
            has_entered.recv().unwrap();
            index.index(&twenty_tools("Another.")).unwrap().score(&Query::new("quick")).unwrap();
            release.send(()).unwrap();
        });
    }
}

#[test]
fn vectors_of_departed_tools_are_bounded_and_those_in_use_stay() {
    let scorer = EmbeddingScorer::new(Embed(|texts: &[&str]| vec![vec![1.0]; texts.len()]));
    let _in_use = scorer.index(&registry()).unwrap();
    for round in 0..7 {
        scorer
            .index(&registry_of((0..1000).map(|n| json!({"name": format!("t{round}x{n}")})).collect()))
            .unwrap();
    }
    assert_eq!(scorer.vectors().len(), 20 + 1000 + 4096);
    assert_eq!(scorer.tool_texts_to_embed(&registry()), [""; 0]);
}

#[test]
fn tools_that_an_agent_may_not_see_leave_its_scores_as_they_were() {
    use tool_attention::gate::{Policy, Rule};

    let score = |names: &[&str]| {
        let tools = names
            .iter()
            .map(|name| json!({"name": name, "description": "Part of the forecast suite. Reads."}));
        let registry = ToolRegistry::builder().server("s", &tools.collect()).unwrap().build().unwrap();
        let gate = Gate::builder(registry)
            .scorer(EmbeddingScorer::new(Mock::default()))
            .policy(Policy::new().rule(Rule::new("s/hidden*").scope("admin")));
        gate.build().unwrap().rank(&Agent::new(), "an umbrella", 1).first().map(|&(_, score)| score)
    };
    assert_eq!([score(&["seen"]), score(&["seen", "hidden1", "hidden2"])], [Some(1.0); 2]);
}
