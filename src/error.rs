use std::fmt::{self, Display};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

/// A failure, with a message that names its cause and an [`ErrorKind`] to branch on.
///
/// The message is complete by itself. Where another library's error was the cause,
/// [`source`](std::error::Error::source) returns that error, for a host that wants its details.
/// Two errors are equal if their kinds and messages are.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// Only ever read, so a panic cannot leave it half changed.
    source: Option<Arc<AssertUnwindSafe<Source>>>,
}

type Source = Box<dyn std::error::Error + Send + Sync>;

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A list of tools could not be read.
    Catalogue,
    /// A policy is invalid, or forbids what the host asked for.
    Policy,
    /// A scorer, or the model behind it, failed.
    Scorer,
    /// Settings contradict each other.
    Configuration,
    /// A request or response body does not have its dialect's shape.
    Body,
    /// The host named a tool that the registry lacks, or a call that the loader lacks.
    NotFound,
    /// Saved data is damaged, or comes from a newer release.
    Format,
    /// Input is past one of the [`limits`](crate::limits), or a provider's.
    Limit,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), source: None }
    }

    /// Keeps the error that caused this one. The message must still name the cause.
    pub(crate) fn with_source(self, source: impl Into<Source>) -> Self {
        Self { source: Some(Arc::new(AssertUnwindSafe(source.into()))), ..self }
    }

    /// The failure of a scorer or embedder of your own.
    pub fn scorer(cause: impl Display) -> Self {
        Self::new(ErrorKind::Scorer, cause)
    }

    /// What the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.source.as_ref()?.0)
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.message == other.message
    }
}

impl Eq for Error {}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
