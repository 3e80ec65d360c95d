use std::sync::{Arc, Mutex};

use serde_json::json;
use tool_attention::score::{Embedder, EmbeddingScorer, Hybrid, TfIdf};
use tool_attention::{Agent, Error, Gate};

use crate::host::{registry, tool};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Embedder for Log {
    fn model(&self) -> &str {
        "log"
    }

    fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, Error> {
        self.0.lock().unwrap().extend(texts.iter().map(|text| text.to_string()));
        Ok(texts.iter().map(|text| vec![1.0, (text.len() % 7) as f32]).collect())
    }
}

#[test]
fn a_tenant_or_a_change_embeds_only_its_own_tools_and_scores_as_a_new_gate() {
    let log = Log::default();
    let embedded = || std::mem::take(&mut *log.0.lock().unwrap());
    let build = |registry| {
        let scorer = Hybrid::new(TfIdf::new(), EmbeddingScorer::new(log.clone()));
        Gate::builder(registry).scorer(scorer).build().unwrap()
    };
    let ranked = |gate: &Gate, agent: Agent| -> Vec<_> {
        gate.rank(&agent, "find a letter", 9)
            .into_iter()
            .map(|(tool, score)| (tool.id().clone(), score))
            .collect()
    };
    let shared = build(super::shared());
    assert_eq!(embedded().len(), 4);

    let changed = shared.registry().with_server("payroll", &json!([tool("pay", "Pays.")])).unwrap();
    let shared = shared.with_registry(changed).unwrap();
    assert_eq!(embedded(), ["payroll pay: Pays."]);
    let tenant = shared.for_tenant(["mail"], &registry(&[("crm", vec![tool("find", "Finds.")])])).unwrap();
    assert_eq!(embedded(), ["crm find: Finds."]);

    assert_eq!(ranked(&tenant, Agent::new()), ranked(&build(tenant.registry().clone()), Agent::new()));
    let only_mail = build(tenant.registry().without_server("crm"));
    assert_eq!(ranked(&shared, Agent::new().servers(["mail"])), ranked(&only_mail, Agent::new()));
}
