//! A typed client for the rlctl daemon.
//!
//! It finds the socket, starts the daemon when none runs, and follows events through a daemon's
//! crash. [`Connector::remote`] does the same on another machine. Every call is a struct from
//! [`protocol::method`].
//!
//! ```no_run
//! use rlctl_client::Connector;
//! use rlctl_client::protocol::{FixOptions, current_env, method};
//!
//! # async fn example() -> Result<(), rlctl_client::Error> {
//! let client = Connector::from_env()?.connect().await?;
//! let start = method::Start::new("/srv/shop".into(), current_env(), FixOptions::default());
//! let started = client.call(&start).await?;
//! let ended = client.wait(started.id).await?;
//! println!("{:?}: {:?}", ended.outcome, ended.reason);
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

mod client;
mod connector;
mod events;
mod ssh;
mod transport;

pub use client::Client;
pub use connector::{Connector, Launch};
pub use events::{Events, Update};
pub use rlctl_protocol as protocol;
pub use rlctl_protocol::{Error, ErrorKind};
