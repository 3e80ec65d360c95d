//! Runs the Rust blocks of the README and the manual as tests. CI checks that no page is missing.

#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(feature = "audit")]
#[doc = include_str!("../docs/audit.md")]
struct Audit;

#[doc = include_str!("../docs/conversations.md")]
struct Conversations;

#[cfg(feature = "hub")]
#[doc = include_str!("../docs/embeddings.md")]
struct Embeddings;

#[doc = include_str!("../docs/integrating.md")]
struct Integrating;

#[doc = include_str!("../docs/policy.md")]
struct Policy;

#[doc = include_str!("../docs/providers.md")]
struct Providers;

#[doc = include_str!("../docs/readiness.md")]
struct Readiness;

#[doc = include_str!("../docs/results.md")]
struct Results;

#[doc = include_str!("../docs/scorers.md")]
struct Scorers;

#[cfg(feature = "script")]
#[doc = include_str!("../docs/scripts.md")]
struct Scripts;

#[doc = include_str!("../docs/sessions.md")]
struct Sessions;

#[doc = include_str!("../docs/signatures.md")]
struct Signatures;

#[doc = include_str!("../docs/streaming.md")]
struct Streaming;

#[doc = include_str!("../docs/tenants.md")]
struct Tenants;
