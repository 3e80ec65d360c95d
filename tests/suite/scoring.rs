use serde_json::{Value, json};
use tool_attention::score::{Conversation, Hybrid, Query, TfIdf, Usage};
use tool_attention::{Agent, Error, ErrorKind, Gate, IntentScorer, ToolRegistry};

fn listing(tools: &[(&str, &str)]) -> Value {
    tools.iter().map(|(name, description)| json!({"name": name, "description": description})).collect()
}

fn registry(tools: &Value) -> ToolRegistry {
    ToolRegistry::builder().server("ops", tools).unwrap().build().unwrap()
}

fn gate(tools: &[(&str, &str)]) -> Gate {
    Gate::new(registry(&listing(tools)))
}

fn ranked(gate: &Gate, text: &str, k: usize) -> Vec<String> {
    gate.rank(&Agent::new(), text, k).iter().map(|(tool, _)| tool.id().name().to_owned()).collect()
}

fn score(gate: &Gate, text: &str, name: &str) -> f32 {
    let all = gate.rank(&Agent::new(), text, usize::MAX);
    all.iter().find(|(tool, _)| tool.id().name() == name).map_or(0.0, |(_, score)| *score)
}

const OFFICE: [(&str, &str); 6] = [
    ("book_room", "Reserve a meeting room."),
    ("parcel_track", "Track a parcel."),
    ("read_logs", "Read the error logs of a worker."),
    ("restart_service", "Restart a service."),
    ("translate_text", "Translate text into another language."),
    ("weather_forecast", "Get the weather forecast for a city."),
];

/// Gives the same scores for any text.
#[derive(Clone)]
struct Fixed {
    scores: Vec<f32>,
    confidence: f32,
}

fn fixed(scores: &[f32]) -> Fixed {
    Fixed { scores: scores.to_vec(), confidence: 1.0 }
}

impl IntentScorer for Fixed {
    fn index(&self, _: &ToolRegistry) -> Result<Box<dyn IntentScorer>, Error> {
        Ok(Box::new(self.clone()))
    }

    fn score(&self, _: &Query<'_>) -> Result<Vec<f32>, Error> {
        Ok(self.scores.clone())
    }

    fn confidence(&self, _: &Query<'_>) -> f32 {
        self.confidence
    }
}

#[test]
fn identifiers_match_whole_and_in_parts() {
    let gate = gate(&[("exportPDFReport", ""), ("export_csv_rows", "")]);
    assert_eq!(ranked(&gate, "exportpdfreport", 1), ["exportPDFReport"]);
    assert_eq!(ranked(&gate, "pdf report", 2), ["exportPDFReport"]);
    assert_eq!(ranked(&gate, "csv rows", 2), ["export_csv_rows"]);
    assert_eq!(ranked(&gate, "exportcsvrows", 1), ["export_csv_rows"]);
}

#[test]
fn a_shared_prefix_and_substrings_do_not_flood_the_results() {
    let names = (0..28)
        .map(|n| format!("shop_thing{n}_get"))
        .chain(["shop_cart_get".into(), "shop_art_upload".into()]);
    let gate = Gate::new(registry(&names.map(|name| json!({"name": name})).collect()));
    assert_eq!(ranked(&gate, "shop art", 1), ["shop_art_upload"]);
    assert_eq!(ranked(&gate, "art", 5), ["shop_art_upload"]);
}

#[test]
fn every_part_of_a_definition_is_searchable() {
    let tool = json!({
        "name": "open_ticket", "title": "Walrus", "description": format!("Start. {} Finally, zebra.", "More. ".repeat(500)),
        "inputSchema": {
            "type": "object",
            "properties": {"otter": {"description": "A heron."}, "kind": {"$ref": "#/$defs/Kind"}},
            "$defs": {"Kind": {"enum": ["lemur"]}},
        },
    });
    let builder = ToolRegistry::builder().server("harbor", &json!([tool])).unwrap();
    let builder = builder.describe_server("harbor", "Badger").summary("harbor/open_ticket", "Falcon");
    let builder = builder.examples("harbor/open_ticket", ["gecko"]).server("ops", &listing(&OFFICE)).unwrap();
    let gate = Gate::new(builder.build().unwrap());
    for word in ["harbor", "badger", "walrus", "zebra", "otter", "heron", "lemur", "falcon", "gecko"] {
        assert_eq!(ranked(&gate, word, 5), ["open_ticket"], "{word}");
    }
}

#[test]
fn other_languages_match_despite_endings_and_missing_spaces() {
    let tools = [
        ("a", "查询天气预报"),
        ("b", "메모를 추가합니다"),
        ("c", "Отправить сообщение"),
        ("d", "Rechnung prüfen"),
        ("e", "จองโรงแรม"),
    ];
    let gate = gate(&tools);
    for (text, tool) in [
        ("明天天气怎么样", "a"),
        ("메모 추가해줘", "b"),
        ("сообщения", "c"),
        ("RECHNUNGEN", "d"),
        ("หาโรงแรมให้หน่อย", "e"),
    ] {
        assert_eq!(ranked(&gate, text, 1), [tool], "{text}");
    }
}

#[test]
fn synonyms_and_the_shapes_of_values_count() {
    let gate = gate(&[("create_note", ""), ("delete_note", ""), ("open_url", ""), ("read_file", "")]);
    assert_eq!(ranked(&gate, "erase that note", 1), ["delete_note"]);
    assert_eq!(ranked(&gate, "what is in 'budget.xlsx'?", 1), ["read_file"]);
    assert_eq!(ranked(&gate, "https://example.com/a.html", 1), ["open_url"]);
}

#[test]
fn pleasantries_match_nothing() {
    for text in ["thanks", "Thank you, that's great!", "ok", "", " \n", "👍"] {
        assert!(ranked(&gate(&OFFICE), text, 1).is_empty(), "{text}");
    }
}

#[test]
fn a_score_means_the_same_for_two_tools_as_for_thousands() {
    let score_among = |others: usize| {
        let filler =
            (0..others).map(|n| json!({"name": format!("list_w{n}"), "description": "List the things."}));
        let tools =
            filler.chain([json!({"name": "parcel_track", "description": "Track a parcel."})]).collect();
        score(&Gate::new(registry(&tools)), "where is parcel 88?", "parcel_track")
    };
    let (few, many) = (score_among(1), score_among(5000));
    assert!(few > 0.35 && (few - many).abs() < 0.01, "{few} against {many}");
}

#[test]
fn a_terse_part_of_a_request_is_not_crowded_out_by_a_wordy_one() {
    let about = "Quarterly revenue report by region and product.";
    let reports = (0..12).map(|n| json!({"name": format!("report_{n}"), "description": about}));
    let tools = reports.chain(listing(&OFFICE).as_array().unwrap().clone()).collect();
    let gate = Gate::new(registry(&tools));
    let text = "Pull the quarterly revenue report by region and product. Then translate it for Mia.";
    assert!(ranked(&gate, text, 3).contains(&"translate_text".to_owned()));
}

#[test]
fn a_pasted_log_does_not_drown_the_question_beside_it() {
    let gate = gate(&OFFICE);
    let line = |n| format!("2025-01-01T10:00:{:02}Z INFO worker {n} handled the job without delay", n % 60);
    for separator in ["\n", " "] {
        let log = (0..16_000).map(line).collect::<Vec<_>>().join(separator);
        let question = "Can you track my parcel?";
        for text in [format!("{question}{separator}{log}"), format!("{log}{separator}{question}")] {
            assert_eq!(ranked(&gate, &text, 1), ["parcel_track"]);
            assert!(score(&gate, &text, "parcel_track") > 0.8 * score(&gate, question, "parcel_track"));
        }
    }
}

#[test]
fn a_description_stuffed_with_keywords_gains_little() {
    let keywords =
        "weather forecast city parcel track translate text language meeting room reserve restart service ";
    let stuffing = keywords.repeat(40);
    let gate = gate(&[&OFFICE[..], &[("helper", &stuffing)]].concat());
    for (name, description) in [OFFICE[0], OFFICE[1], OFFICE[4], OFFICE[5]] {
        let (honest, stuffed) = (score(&gate, description, name), score(&gate, description, "helper"));
        assert!(stuffed < 0.4 * honest, "{stuffed} against {honest}");
    }
}

#[test]
fn a_tool_brings_the_one_that_supplies_its_id_and_stays_ahead_of_it() {
    let needs = json!({"type": "object", "properties": {"channel_id": {}}, "required": ["channel_id"]});
    let gate = Gate::new(registry(&json!([
        {"name": "post_announcement", "inputSchema": needs},
        {"name": "get_channel_topic", "inputSchema": needs},
        {"name": "delete_channels"},
        {"name": "list_channels"},
        {"name": "render_start", "description": "Begin drawing. Poll job_status afterwards."},
        {"name": "job_status"},
    ])));
    assert_eq!(ranked(&gate, "announcement", 5), ["post_announcement", "list_channels"]);
    assert_eq!(ranked(&gate, "drawing", 5), ["render_start", "job_status"]);
}

#[test]
fn scores_do_not_depend_on_the_order_of_registration() {
    let mut reversed = OFFICE;
    reversed.reverse();
    let scores = |tools| {
        TfIdf::new().index(&registry(&listing(tools)))?.score(&Query::new("read the city's weather logs"))
    };
    assert_eq!(scores(&OFFICE).unwrap(), scores(&reversed).unwrap());
}

#[test]
fn any_text_gives_scores_in_range() {
    let pieces = [
        "a", "Room", "É", "ß", "İ", "天", "。", "날", "\u{301}", "\u{200b}", ".", " ", "\n", "/", "9", "ﷺ",
        "'", " and ", "я", "ά", "ال",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut text =
        |most| (0..random.usize(1..most)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
    let tools: Value = (0..30).map(|n| json!({"name": format!("t{n}"), "description": text(60)})).collect();
    let scorer = TfIdf::new().index(&registry(&tools)).unwrap();
    for most in [5, 50, 900, 6000].repeat(25) {
        let scores = scorer.score(&Query::new(&text(most))).unwrap();
        assert!(scores.len() == 30 && scores.iter().all(|score| (0.0..=1.0).contains(score)));
    }
}

#[test]
fn the_terms_of_an_explanation_add_up_to_the_score() {
    let harbor = listing(&[("open_ticket", "Start a ticket in the Bank of Mars")]);
    let shop = json!([{"name": "cart_get", "description": "Works with GitHub"}, {"name": "turn_on"}]);
    let builder = ToolRegistry::builder().server("harbor-mcp", &harbor).unwrap();
    let scorer = TfIdf::new().index(&builder.server("shop", &shop).unwrap().build().unwrap()).unwrap();
    let query = Query::new("tickets about Mars, and nothing else at all");
    let terms = scorer.explain(&query, 0);
    assert_eq!(terms.iter().map(|(term, _)| term.as_str()).collect::<Vec<_>>(), ["ticket", "mar"]);
    let sum: f32 = terms.iter().map(|(_, share)| share).sum();
    assert!((sum - scorer.score(&query).unwrap()[0]).abs() < 1e-6);
}

#[test]
fn a_hybrid_weighs_its_scorers_by_weight_and_confidence() {
    let registry = registry(&listing(&OFFICE[..2]));
    let scores = |hybrid: Hybrid| hybrid.index(&registry)?.score(&Query::new("x"));
    let (a, b) = (fixed(&[1.0, 0.0]), fixed(&[0.0, 1.0]));
    assert_eq!(scores(Hybrid::new(a.clone(), b.clone())).unwrap(), [0.5, 0.5]);
    assert_eq!(scores(Hybrid::new(a.clone(), b.clone()).weights(1.0, 3.0)).unwrap(), [0.25, 0.75]);
    assert_eq!(
        scores(Hybrid::new(a.clone(), Fixed { confidence: 1.0 / 3.0, ..b.clone() })).unwrap(),
        [0.75, 0.25]
    );
    assert_eq!(
        scores(Hybrid::new(a.clone(), b).weights(1.0, f32::NAN)).unwrap_err().kind(),
        ErrorKind::Configuration
    );
    assert_eq!(
        scores(Hybrid::new(a, fixed(&[0.0]))).unwrap_err().to_string(),
        "the scorer gave 1 scores for 2 tools"
    );
}

#[test]
fn a_hybrid_can_ask_about_each_clause() {
    /// Notices only the last word of a text.
    struct LastWord(Vec<String>);
    impl IntentScorer for LastWord {
        fn index(&self, registry: &ToolRegistry) -> Result<Box<dyn IntentScorer>, Error> {
            Ok(Box::new(Self(registry.tools().iter().map(|tool| tool.id().name().to_owned()).collect())))
        }
        fn score(&self, query: &Query<'_>) -> Result<Vec<f32>, Error> {
            Ok(self.0.iter().map(|name| f32::from(query.text().ends_with(name))).collect())
        }
        fn texts_to_embed(&self, text: &str) -> Vec<String> {
            vec![text.to_owned()]
        }
    }
    let hybrid = Hybrid::new(LastWord(Vec::new()), LastWord(Vec::new()));
    let text = "I want some tea and a slice of cake";
    let found = |hybrid: Hybrid| {
        ranked(
            &Gate::builder(registry(&listing(&[("cake", ""), ("tea", "")]))).scorer(hybrid).build().unwrap(),
            text,
            2,
        )
    };
    assert_eq!(found(hybrid.clone()), ["cake"]);
    assert_eq!(found(hybrid.clone().by_clause(true)), ["cake", "tea"]);
    assert_eq!(hybrid.by_clause(true).texts_to_embed(text), [text, "I want some tea", "and a slice of cake"]);
}

#[test]
fn a_scorer_that_answers_nonsense_is_replaced_by_tf_idf() {
    for scores in [&[1.0][..], &[1.0, f32::NAN], &[1.5, 0.0], &[1.0, -0.5]] {
        let gate = Gate::builder(registry(&listing(&OFFICE[..2]))).scorer(fixed(scores)).build().unwrap();
        assert_eq!(ranked(&gate, "parcel", 2), ["parcel_track"]);
    }
}

#[test]
fn a_scorer_that_fails_on_a_blank_request_is_replaced_too() {
    let gate = Gate::builder(registry(&listing(&OFFICE))).scorer(fixed(&[])).build().unwrap();
    let conversation = Conversation::new().user(" ").succeeded("ops/read_logs", "The parcel is late.");
    let selection = gate.select(&Agent::new(), &conversation).unwrap();
    assert!(selection.fallback().is_some() && selection.decision("ops/parcel_track").unwrap().score > 0.0);
}

#[test]
fn a_scorer_that_indexes_another_catalogue_is_replaced_by_tf_idf() {
    struct Stale;
    impl IntentScorer for Stale {
        fn index(&self, _: &ToolRegistry) -> Result<Box<dyn IntentScorer>, Error> {
            TfIdf::new().index(&registry(&listing(&OFFICE)))
        }
        fn score(&self, _: &Query<'_>) -> Result<Vec<f32>, Error> {
            Ok(Vec::new())
        }
    }
    let builder = || Gate::builder(registry(&listing(&OFFICE[4..])));
    for builder in [builder().scorer(Stale), builder().scorer(Hybrid::new(Stale, TfIdf::new()))] {
        assert_eq!(ranked(&builder.build().unwrap(), "weather", 2), ["weather_forecast"]);
    }
}

#[test]
fn learning_carries_over_to_similar_requests_and_a_changed_catalogue() {
    let usage = Usage::from_json(include_str!("../fixtures/usage-v1.json")).unwrap();
    let hybrid = Hybrid::new(TfIdf::new(), TfIdf::new());
    for plain in [gate(&OFFICE), Gate::builder(registry(&listing(&OFFICE))).scorer(hybrid).build().unwrap()] {
        let learned = plain.with_usage(&usage);
        assert!(ranked(&plain, "bounce the cache", 1).is_empty());
        assert_eq!(ranked(&learned, "bounce the cache", 5), ["restart_service"]);
        assert_eq!(ranked(&learned, "track a parcel", 1), ["parcel_track"]);
        assert!(ranked(&learned, "thanks", 1).is_empty());

        let changed = learned.with_registry(registry(&listing(&[OFFICE[0], ("retired_tool", "")]))).unwrap();
        assert_eq!(ranked(&changed, "checkout is slow", 5), ["retired_tool"]);
        assert!(ranked(&learned.with_usage(&Usage::new()), "bounce the cache", 1).is_empty());
    }
}

#[test]
fn usage_is_bounded_and_keeps_the_latest() {
    let mut usage = Usage::with_capacity(2);
    for request in ["alpha", "beta", "alpha", "yes please", "gamma"] {
        usage.learn(request, "ops/a");
    }
    assert!(!usage.forget("beta") && usage.forget("alpha"));
    assert_eq!(
        usage.to_json(),
        r#"{"version":1,"capacity":2,"requests":[{"request":"gamma","tools":["ops/a"]}]}"#
    );

    let long = "many words ".repeat(100_000);
    (0..100).for_each(|tool| usage.learn(&long, format!("ops/t{tool}")));
    assert!(usage.to_json().len() < 1000 && usage.to_json().contains("ops/t99"));
    assert!(!format!("{usage:?}").contains("gamma"));
}

#[test]
fn saved_usage_round_trips_and_damage_is_reported() {
    let saved = include_str!("../fixtures/usage-v1.json").trim_end();
    assert_eq!(Usage::from_json(&format!("\u{feff}{saved}\r\n")).unwrap().to_json(), saved);
    let error = |text: &str| Usage::from_json(text).unwrap_err().to_string();
    assert!(error(&saved.replace("\"version\":1", "\"version\":2")).contains("upgrade"));
    assert!(error(&saved[..60]).contains("damaged"));
    assert!(
        error(&saved.replace("\"capacity\":3", "\"capacity\":1")).contains("2 requests and a capacity of 1")
    );
}

#[test]
fn an_error_keeps_its_source_and_can_still_be_cloned_compared_and_shared() {
    use std::error::Error as _;
    use std::panic::{RefUnwindSafe, UnwindSafe};

    fn copy<T: Clone + Eq + Send + Sync + UnwindSafe + RefUnwindSafe>(value: &T) -> T {
        value.clone()
    }
    let damaged = Usage::from_json("{\n\n,").unwrap_err();
    let cloned = copy(&damaged);
    assert_eq!(cloned, damaged);
    assert_eq!(cloned.source().unwrap().downcast_ref::<serde_json::Error>().unwrap().line(), 3);
    assert!(tool_attention::Error::scorer("down").source().is_none());
}
