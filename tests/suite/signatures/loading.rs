use serde_json::{Value, json};
use tool_attention::gate::{CostModel, Policy, Reason, Risk, Rule, Settings};
use tool_attention::wire::Refusal;
use tool_attention::{Dialect, Gate, ToolRegistry};

use super::{loaded, predicting, signatures};
use crate::host::{Host, refusal, registry, run, sample_registry, tool_with};

const TRACK: &str = "shipping__track_parcel";

fn sample(settings: Settings) -> Host {
    let policy = ["orders/cancel_order", "billing/refund_payment", "customers/erase_customer"]
        .into_iter()
        .fold(Policy::new(), |policy, tool| policy.rule(Rule::new(tool).risk(Risk::Irreversible)));
    predicting(sample_registry(), policy, settings, Dialect::Anthropic)
}

/// Room for the names of the sample's tools, and not for their signatures.
fn names_only() -> Settings {
    Settings::new().index_budget(450)
}

fn many_tools(count: usize) -> ToolRegistry {
    let parameters = json!({"first_record": {"type": "integer"}, "second_record": {"type": "string"}, "third_record": {"type": "boolean"}});
    let tools: Vec<Value> =
        (0..count).map(|n| tool_with(&format!("get_item{n}"), "Get an item.", parameters.clone())).collect();
    registry(&[("store", tools)])
}

#[test]
fn with_signatures_in_the_index_only_tools_to_be_read_first_are_loaded() {
    let mut host = sample(Settings::new());
    let prepared = host.say("Get order 1042 and cancel it");
    assert!(loaded(&prepared).contains(&"orders/cancel_order") && signatures(&prepared).is_empty());
    assert_eq!(prepared.report().selection().decision("orders/get_order").unwrap().reason, Reason::Signature);
}

#[test]
fn signatures_that_are_not_in_the_index_are_loaded_ahead_once() {
    let mut host = sample(names_only());
    let prepared = host.say("Where is parcel PX88?");
    assert!(!prepared.body()["tools"].to_string().contains("track_parcel("));
    assert_eq!(signatures(&prepared)[0], "shipping/track_parcel");
    assert_eq!(refusal(host.clone().proxy("calendar__list_events", json!({}))), Refusal::NotLoaded);
    host.restart();
    run(host.proxy(TRACK, json!({"parcel_number": "PX88"})));
    assert!(!signatures(&host.say("And where is parcel PX89?")).contains(&"shipping/track_parcel"));
}

#[test]
fn a_signature_lasts_as_long_as_its_entry_unless_it_was_used() {
    let mut host = sample(names_only());
    let unused = signatures(&host.say("Where is parcel PX88?"))[1].replace('/', "__");
    run(host.proxy(TRACK, json!({"parcel_number": "PX88"})));
    host.loader.announce_compaction();
    host.history().clear();
    assert_eq!(signatures(&host.say("Thanks")), ["shipping/track_parcel"]);
    assert_eq!(refusal(host.proxy(&unused, json!({}))), Refusal::NotLoaded);
}

#[test]
fn a_companion_of_a_tool_that_is_called_from_its_signature_is_ready_too() {
    let policy = Policy::new()
        .rule(Rule::new("shipping/track_parcel").companion("calendar/create_event"))
        .rule(Rule::new("calendar/create_event").read_first());
    let mut host = predicting(sample_registry(), policy, Settings::new(), Dialect::Anthropic);
    assert_eq!(loaded(&host.say("Where is parcel PX88?")), ["calendar/create_event"]);
}

#[test]
fn a_shared_verb_alone_loads_nothing() {
    assert!(loaded(&sample(Settings::new()).say("remove kibana")).is_empty());
    assert!(
        loaded(&sample(Settings::new()).say("remove this customer")).contains(&"customers/erase_customer")
    );
}

#[test]
fn small_talk_loads_nothing() {
    for words in ["cool, that's all", "phew. thanks", "nice one", "hi!"] {
        let mut host = sample(names_only());
        host.say("Where is parcel PX88?");
        run(host.proxy(TRACK, json!({"parcel_number": "PX88"})));
        let prepared = host.say(words);
        assert!(loaded(&prepared).is_empty() && signatures(&prepared).is_empty(), "{words}");
    }
}

#[test]
fn the_index_shrinks_as_the_catalogue_grows_or_the_cache_cools() {
    let index = |tools, costs| {
        let mut host = predicting(
            many_tools(tools),
            Policy::new(),
            Settings::new().cost_model(costs),
            Dialect::Anthropic,
        );
        let text = host.say("Hello").body()["tools"].to_string();
        ["store__get_item7(", "store__get_item7,", " tools)"].map(|part| text.contains(part))
    };
    let (warm, cold) = (CostModel::new(), CostModel::new().cold_cache(true));
    assert_eq!(index(40, warm), [true, false, false]);
    assert_eq!(index(400, warm), [true, false, false]);
    assert_eq!(index(400, cold), [false, true, false]);
    assert_eq!(index(2_000, warm), [false, false, true]);
}

#[test]
fn dearer_tokens_are_loaded_ahead_less() {
    let loads = |costs| {
        let settings = Settings::new().whole_catalogue_budget(0).cost_model(costs);
        let mut host =
            Host::without_signatures(Gate::builder(sample_registry()).settings(settings).build().unwrap());
        host.say("Find the customer and list their orders").report().loaded().len()
    };
    assert!(loads(CostModel::new().requests(200)) < loads(CostModel::new()));
    for costs in [
        CostModel::new().cache_read(-1.0),
        CostModel::new().cache_write(f64::NAN),
        CostModel::new().requests(0),
    ] {
        assert!(
            Gate::builder(sample_registry()).settings(Settings::new().cost_model(costs)).build().is_err()
        );
    }
}

#[test]
fn a_threshold_loads_signatures_as_well() {
    let mut host = sample(names_only().threshold(0.1));
    let prepared = host.say("Track the parcel, then refund the payment");
    assert!(signatures(&prepared).contains(&"shipping/track_parcel"));
    assert_eq!(loaded(&prepared), ["billing/refund_payment"]);
}
