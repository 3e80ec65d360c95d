use std::fmt::Display;

/// A failure, with a message that names its cause and an [`ErrorKind`] to branch on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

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
        Self { kind, message: message.to_string() }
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

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
