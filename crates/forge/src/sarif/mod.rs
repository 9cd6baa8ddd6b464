//! SARIF 2.1.0, the format in which linters, code scanning and editors exchange findings.

mod read;
mod write;

pub use read::{SarifError, SarifResult, read_sarif};
pub use write::sarif;
