//! In a binary of its own, since a subscriber belongs to the whole process.

use std::fmt::Debug;
use std::sync::Mutex;

use serde_json::json;
use tool_attention::{Agent, Dialect, Gate, LazyLoader, ToolRegistry};
use tracing::field::Field;
use tracing::{Event, Metadata, Subscriber, span};

static FIELDS: Mutex<String> = Mutex::new(String::new());

struct Collector;

impl Subscriber for Collector {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "tool_attention"
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |field: &Field, value: &dyn Debug| {
            *FIELDS.lock().unwrap() += &format!("{field}={value:?} ")
        });
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[test]
fn events_are_traced_without_recording_and_without_the_users_text() {
    tracing::subscriber::set_global_default(Collector).unwrap();
    let gate =
        Gate::new(ToolRegistry::builder().server("clock", &json!({"name": "now"})).unwrap().build().unwrap());
    let mut loader = LazyLoader::new(Dialect::Anthropic);
    loader
        .prepare(&gate, &Agent::new(), &json!({"messages": [{"role": "user", "content": "SECRET"}]}))
        .unwrap();

    let fields = FIELDS.lock().unwrap();
    assert!(fields.contains("clock/now") && !fields.contains("SECRET"), "{fields}");
    assert_eq!(loader.take_events(0), []);
}
