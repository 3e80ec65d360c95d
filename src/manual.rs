//! Runs the Rust blocks of the README and the manual as tests. CI checks that no page is missing.

macro_rules! page {
    ($name:ident, $path:literal) => {
        #[doc = include_str!($path)]
        struct $name;
    };
}

page!(Readme, "../README.md");
#[cfg(feature = "audit")]
page!(Audit, "../docs/audit.md");
page!(Conversations, "../docs/conversations.md");
#[cfg(feature = "hub")]
page!(Embeddings, "../docs/embeddings.md");
page!(Integrating, "../docs/integrating.md");
page!(Policy, "../docs/policy.md");
page!(Providers, "../docs/providers.md");
page!(Readiness, "../docs/readiness.md");
page!(Results, "../docs/results.md");
page!(Scorers, "../docs/scorers.md");
#[cfg(feature = "script")]
page!(Scripts, "../docs/scripts.md");
page!(Sessions, "../docs/sessions.md");
page!(Signatures, "../docs/signatures.md");
page!(Streaming, "../docs/streaming.md");
page!(Tenants, "../docs/tenants.md");
