//! What a typical run of each role costs at list prices.

use rlctl_engine::{Basis, Rate, Role, Tokens};

use crate::{Kind, Price, PriceSource};

const TOKENS_PER_KIB: u64 = 256;

/// The price assumed for an agent with no list of prices: that of an expensive model.
const GUESSED_PRICE: Price = Price::list(8.0, 40.0, 0.4);

/// The tokens that a run uses apart from the diff. These are assumptions, which the costs of a
/// repository's own runs then correct.
struct Usage {
    /// The agent's instructions, the task, and the files that it opens.
    input: u64,
    /// Each request after the first reads the conversation so far from the cache.
    further_requests: u64,
    output: u64,
}

impl Usage {
    fn of(role: Role) -> Self {
        match role {
            Role::Review => Self { input: 20_000, further_requests: 6, output: 4_000 },
            Role::Triage | Role::Verify => {
                Self { input: 8_000, further_requests: 3, output: 1_000 }
            }
            Role::Fix | Role::Reproduce | Role::Work => {
                Self { input: 10_000, further_requests: 5, output: 2_000 }
            }
            Role::Ask => Self { input: 3_000, further_requests: 0, output: 2_000 },
        }
    }
}

/// The expected cost of a run in `role`, with a model whose price is from `source`.
pub fn list_rate(kind: Kind, role: Role, price: Price, source: PriceSource) -> Rate {
    let has_no_price_list = kind.cli().is_none_or(|cli| cli.prices.is_empty());
    let (price, basis) = match (source, role) {
        (PriceSource::Fallback, _) if has_no_price_list => (GUESSED_PRICE, Basis::Guess),
        // The user's own task can be of any size.
        (_, Role::Work) => (price, Basis::Guess),
        _ => (price, Basis::ListPrice),
    };
    let Usage { input, further_requests, output } = Usage::of(role);
    let base = Tokens {
        cache_write: input,
        // Files are opened along the way, so a request holds about half of them.
        cache_read: input / 2 * further_requests,
        output,
        input: 0,
    };
    let per_kib = Tokens {
        cache_write: TOKENS_PER_KIB,
        cache_read: TOKENS_PER_KIB * further_requests,
        ..Tokens::default()
    };
    Rate { base: price.cost(base), per_kib: price.cost(per_kib), basis }
}
