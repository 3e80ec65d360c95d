//! What tenants, hidden tools and a change of one server cost.

use std::error::Error;
use std::path::Path;

use fastrand::Rng;
use serde_json::Value;
use tool_attention::eval::Suite;
use tool_attention::gate::{Policy, Role};
use tool_attention::score::Conversation;
use tool_attention::{Agent, Gate, Tool, ToolRegistry};

use crate::measure::{Target, Unit, heap, least, row, seconds};
use crate::{USUAL_TOOLS, prepare_seconds, synthetic};

const TENANTS: usize = 1000;
const PRIVATE_TOOLS: usize = 3;
const MEMORY_BUDGET: f64 = 25e6;
/// Building a whole gate is slow, so only this many tenants are timed.
const TIMED_TENANTS: usize = 20;

struct Tenant {
    servers: Vec<String>,
    private: Value,
}

impl Tenant {
    fn private_registry(&self) -> ToolRegistry {
        ToolRegistry::builder().server("private", &self.private).unwrap().build().unwrap()
    }

    fn on_shared_gate(&self, shared: &Gate) -> Gate {
        shared.for_tenant(&self.servers, &self.private_registry()).unwrap()
    }

    /// The definitions are already imported, so this times only what a gate of its own adds.
    fn own_gate(&self, shared: &Gate) -> impl Fn() -> Gate + use<> {
        let registry = self.on_shared_gate(shared).registry().clone();
        move || Gate::new(registry.clone())
    }
}

/// Each tenant has each of the suite's servers with a chance of one half.
pub fn tenants(suite: &Path) -> Result<(), Box<dyn Error>> {
    let shared = Gate::new(Suite::open(suite)?.registry().clone());
    let mut names: Vec<_> = shared.registry().tools().iter().map(|tool| tool.id().server()).collect();
    names.dedup();
    let mut rng = Rng::with_seed(4);
    let tenant = |_| Tenant {
        servers: names.iter().filter(|_| rng.bool()).map(|name| name.to_string()).collect(),
        private: synthetic::listing(&mut rng, PRIVATE_TOOLS),
    };
    let tenants: Vec<_> = (0..TENANTS).map(tenant).collect();

    // Each gate serves a request, so that what it works out at first use is counted.
    let in_use = |tenant: &Tenant| {
        let gate = tenant.on_shared_gate(&shared);
        let request = tenant.private[0]["description"].as_str().unwrap();
        gate.select(&Agent::new(), &Conversation::new().user(request)).unwrap();
        gate
    };
    let held = heap(|| tenants.iter().map(in_use).collect::<Vec<_>>()).0;
    let work = "memory of 1,000 tenants' gates and private tools, against the budget";
    row(work, (held, MEMORY_BUDGET), Unit::Bytes, Target::AtMost(1.0));

    let timed = &tenants[..TIMED_TENANTS];
    let builders: Vec<_> = timed.iter().map(|tenant| tenant.own_gate(&shared)).collect();
    let (on_shared, own) = least(
        || timed.iter().map(|tenant| seconds(|| tenant.on_shared_gate(&shared))).sum(),
        || builders.iter().map(seconds).sum(),
    );
    let each = (on_shared / TIMED_TENANTS as f64, own / TIMED_TENANTS as f64);
    row("a tenant's gate by `for_tenant`, against `Gate::new`", each, Unit::Seconds, Target::AtMost(0.05));
    Ok(())
}

pub fn change() {
    let catalogue = synthetic::catalogue(10_000);
    let mut rng = Rng::with_seed(5);
    let registry =
        synthetic::registry(&catalogue).with_server("busy", &synthetic::listing(&mut rng, 30)).unwrap();
    let (gate, listing) = (Gate::new(registry.clone()), synthetic::listing(&mut rng, 30));
    let changes: [(&str, &dyn Fn() -> ToolRegistry); 2] = [
        ("changing one 30-tool server", &|| registry.with_server("busy", &listing).unwrap()),
        ("an outage of one server", &|| registry.with_server_unavailable("busy")),
    ];
    for (change, changed) in changes {
        let times =
            least(|| seconds(|| gate.with_registry(changed())), || seconds(|| Gate::new(registry.clone())));
        row(
            &format!("{change} among 10,000 tools, against `Gate::new`"),
            times,
            Unit::Seconds,
            Target::AtMost(0.05),
        );
    }
}

/// The same request, with and without the private tools of 1,000 other tenants in the gate.
pub fn hidden_tools() {
    let own = synthetic::registry(&synthetic::catalogue(USUAL_TOOLS));
    let mut rng = Rng::with_seed(6);
    let all = (0..TENANTS).fold(own.to_builder(), |builder, tenant| {
        builder.server(&format!("tenant{tenant}"), &synthetic::listing(&mut rng, PRIVATE_TOOLS)).unwrap()
    });
    let (alone, crowded) = (Gate::new(own), Gate::new(all.build().unwrap()));
    let servers = || alone.registry().tools().iter().map(Tool::id).map(|id| id.server());
    let role = Policy::new().role("member", Role::new().allow("*").deny("tenant*"));
    let conversation = synthetic::conversation(&alone, 2);
    for (how, gate, agent) in [
        ("`for_tenant`", crowded.for_tenant(servers(), &ToolRegistry::default()).unwrap(), Agent::new()),
        ("`Agent::servers`", crowded.clone(), Agent::new().servers(servers())),
        ("a role", crowded.with_policy(role).unwrap(), Agent::new().role("member")),
    ] {
        let beside_others = || {
            let mut loader = conversation.loader.clone();
            seconds(|| loader.prepare(&gate, &agent, &conversation.request).unwrap())
        };
        let times =
            least(beside_others, || prepare_seconds(&alone, &conversation.loader, &conversation.request));
        let work = format!("`prepare` for 300 tools beside 3,000 that {how} hides, against none hidden");
        row(&work, times, Unit::Seconds, Target::None);
    }
}
