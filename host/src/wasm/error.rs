//! Why a policy cannot be loaded. A library's error is kept as text, since several controllers may share one failure.

use super::v1::INTERFACE;
use crate::model::Failure;

/// Continues a sentence that starts with the module's name. Advice is empty, or starts with its own punctuation.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ModuleError {
    #[error("is not WebAssembly{advice}")]
    NotWasm { advice: &'static str },
    #[error("is not valid WebAssembly, or is cut short: {0}")]
    Damaged(String),
    #[error("is not valid WebAssembly: {0}")]
    Invalid(String),
    #[error(
        "is not a policy: it carries no WIT metadata for {INTERFACE}; \
         build it with trimtab-sdk, and keep its custom sections"
    )]
    NoMetadata,
    #[error("is a program that exits when `main` returns; build it with `go build -buildmode=c-shared`")]
    Command,
    #[error("does not match its own WIT metadata: {0}")]
    WrongMetadata(String),
    #[error("is not a policy: it does not export `setup` of {INTERFACE}")]
    NoSetup,
    #[error("is built for trimtab:policy@{version}, but this trimtab runs {INTERFACE}")]
    OtherMajorVersion { version: String },
    #[error(
        "needs trimtab:policy@{version}, since it imports `{import}`, but this trimtab runs {INTERFACE}; upgrade it"
    )]
    TooNew { version: String, import: String },
    #[error("imports `{import}`, which trimtab does not provide{advice}")]
    ForeignImport { import: String, advice: &'static str },
    #[error("imports what {INTERFACE} and WASI 0.2 do not have: {0}")]
    WrongImport(String),
    #[error("{0}")]
    WrongExport(String),
    #[error("exports `{0}`, a name that trimtab keeps for itself")]
    ReservedExport(String),
    #[error("has more memories or tables than the sandbox allows")]
    TooManySlots,
    #[error("is past a limit of the sandbox: {0}")]
    PastLimit(String),
    #[error("cannot be compiled: {0}")]
    NoCompiler(String),
    #[error("made the compiler fail")]
    CompilerPanicked,
}

/// Continues a sentence that starts with the policy's name.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StartError {
    #[error("{}", .0.message)]
    Refused(Failure),
    #[error("failed to start: {0}")]
    Failed(Failure),
}
