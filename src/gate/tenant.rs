//! Gates for tenants that have servers of their own.

use super::Gate;
use crate::error::Result;
use crate::registry::ToolRegistry;

impl Gate {
    /// A gate for one tenant: the named servers of this gate, and the tenant's `private` servers on top of them.
    ///
    /// It shares this gate's definitions, index, vectors, learned usage and policy, and indexes only `private`.
    /// No other server exists in it, so two tenants can use the same server name. The policy applies to private tools by their
    /// ids, as to any other. When this gate changes, call this again on the new one. A name that no shared server
    /// has is among the [diagnostics](Self::diagnostics).
    ///
    /// A tenant without private servers needs no gate of its own: see [`Agent::servers`](super::Agent::servers).
    ///
    /// ```
    /// use serde_json::json;
    /// use tool_attention::{Gate, ToolRegistry};
    ///
    /// let shared = ToolRegistry::builder()
    ///     .server("mail", &json!([{"name": "send"}]))?
    ///     .server("payroll", &json!([{"name": "pay"}]))?;
    /// let shared = Gate::new(shared.build()?);
    ///
    /// let private = ToolRegistry::builder().server("crm", &json!([{"name": "find_lead"}]))?.build()?;
    /// let gate = shared.for_tenant(["mail"], &private)?;
    /// let ids: Vec<_> = gate.registry().tools().iter().map(|tool| tool.id().as_str()).collect();
    /// assert_eq!(ids, ["crm/find_lead", "mail/send"]);
    /// # Ok::<(), tool_attention::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a private server has the name of a shared one, the tools together pass a [limit](crate::limits),
    /// or the scorer cannot index the private tools.
    pub fn for_tenant(
        &self,
        shared_servers: impl IntoIterator<Item = impl Into<String>>,
        private: &ToolRegistry,
    ) -> Result<Self> {
        let names = shared_servers.into_iter().map(Into::into).collect();
        let gate = self.with_registry(self.registry.for_tenant(&names, private)?)?;
        let unknown = names.into_iter().filter(|name| !self.registry.knows_server(name));
        Ok(Self { unknown_servers: unknown.collect(), ..gate })
    }
}
