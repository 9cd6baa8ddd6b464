//! A result as a document for another program: `--format`.

use rlctl_forge::Redactor;
use rlctl_protocol::{LoopResult, method};

use crate::terminal::{self, Format};
use crate::{Result, Session, invalid, remote};

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Export {
    /// Print the result as markdown (the pull request comment) or as SARIF 2.1.0
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Document>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Document {
    Markdown,
    Sarif,
}

impl Export {
    /// If a document is wanted, nothing else reaches stdout from here on.
    pub fn claim(self, session: &Session) -> Result<Option<Document>> {
        if let (Some(Document::Sarif), Some(host)) = (self.format, session.connector.host()) {
            let why = "SARIF is cleared of secrets that only that machine knows";
            return Err(remote::refusal(host, why));
        }
        if self.format.is_some() {
            if session.format == Format::Json {
                return Err(invalid("`--format` and `--json` exclude each other").hint("drop one"));
            }
            session.reserve_stdout();
        }
        Ok(self.format)
    }
}

impl Document {
    pub async fn print(self, session: &Session, result: &LoopResult) -> Result<()> {
        if self == Self::Markdown {
            let mut call = method::Comment::new(result.summary.id, session.env.clone());
            call.dry_run = Some(true);
            return terminal::print(session.ask(&call).await?.body.as_bytes());
        }
        let here = session.checkout().ok().map(|checkout| checkout.root);
        let roots = here.into_iter().chain(result.summary.repo.iter().map(Into::into));
        let redactor = Redactor::new(&session.env).state(session.home().state());
        let redactor = roots.fold(redactor, |redactor, root| redactor.checkout(&root));
        terminal::print_json(&rlctl_forge::sarif(result, &redactor))
    }
}
