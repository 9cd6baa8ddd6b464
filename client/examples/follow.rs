//! Starts a fix loop on the current branch and prints each decision as it is made.
//!
//! With `rlctl` on `PATH`: `cargo run -p rlctl-client --example follow -- /path/to/repository`

use rlctl_client::Connector;
use rlctl_client::protocol::{EventData, FixOptions, current_env, method};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cwd = std::path::absolute(std::env::args_os().nth(1).unwrap_or(".".into()))?;
    let client = Connector::from_env()?.connect().await?;
    client.require("loops.v1").await?;

    let started =
        client.call(&method::Start::new(cwd, current_env(), FixOptions::default())).await?;
    let mut events = client.events(Some(started.id), 0);
    while let Some(event) = events.next().await? {
        match event.parsed() {
            // A title is an agent's text, and `{:?}` keeps its control characters off the terminal.
            Some(EventData::Finding(found)) => {
                println!("{} {} {:?}", found.id, found.status, found.title)
            }
            Some(EventData::Progress(now)) if now.pause.is_some() => {
                println!("paused: {:?}", now.reason.unwrap_or_default());
                break;
            }
            Some(EventData::Ended(end)) => {
                let outcome = end.outcome.map(String::from).unwrap_or_default();
                println!("{outcome} for ${:.2}", end.cost.usd);
            }
            _ => {}
        }
    }
    Ok(())
}
