//! What tokens cost, for runs that report no dollars.

use std::collections::BTreeMap;

use rlctl_engine::{Tokens, Usd};

use crate::Kind;

/// Dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
}

impl Price {
    /// For unknown models. It is above every built-in price, so that a cap errs on the safe side.
    pub const FALLBACK: Self = Self::list(12.0, 60.0, 1.2);

    /// Both vendors charge a quarter more than input for a write to the short-lived cache.
    pub(crate) const fn list(input: f64, output: f64, cache_read: f64) -> Self {
        Self { input, output, cache_read, cache_write: input * 1.25 }
    }

    /// False if any rate is negative, infinite or NaN.
    fn is_valid(&self) -> bool {
        [self.input, self.output, self.cache_read, self.cache_write]
            .iter()
            .all(|rate| rate.is_finite() && *rate >= 0.0)
    }
}

/// Prices `tokens` by the longest prefix of `model` among the user's prices, then among the
/// built-in ones, and failing both at [`Price::FALLBACK`].
pub fn estimate(
    kind: Kind,
    model: Option<&str>,
    tokens: Tokens,
    user_prices: &BTreeMap<String, Price>,
) -> Usd {
    let model = model.unwrap_or_default();
    let user = user_prices
        .iter()
        .filter(|(prefix, price)| model.starts_with(*prefix) && price.is_valid())
        .max_by_key(|(prefix, _)| prefix.len())
        .map(|(_, price)| *price);
    let price = user.or_else(|| built_in(kind, model)).unwrap_or(Price::FALLBACK);
    let micros = tokens.input as f64 * price.input
        + tokens.output as f64 * price.output
        + tokens.cache_read as f64 * price.cache_read
        + tokens.cache_write as f64 * price.cache_write;
    Usd::from_micros(micros.ceil() as u64)
}

fn built_in(kind: Kind, model: &str) -> Option<Price> {
    // A date or a revision may follow the prefix, but a word such as `-pro` names another model.
    let is_word = |rest: &str| rest.trim_start_matches('-').starts_with(char::is_alphabetic);
    let prices = kind.adapter().prices().iter();
    prices
        .filter(|(prefix, _)| model.strip_prefix(prefix).is_some_and(|rest| !is_word(rest)))
        .max_by_key(|(prefix, _)| prefix.len())
        .map(|(_, price)| *price)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLION_IN: Tokens =
        Tokens { input: 1_000_000, output: 0, cache_read: 0, cache_write: 0 };

    #[test]
    fn the_longest_prefix_wins_and_the_users_first() {
        let user = BTreeMap::from([
            ("gpt-6.1".to_owned(), Price::list(7.0, 0.0, 0.0)),
            ("gpt-6.1-t".to_owned(), Price::list(9.0, 0.0, 0.0)),
            ("gpt-5.5".to_owned(), Price::list(f64::NAN, 0.0, 0.0)),
            ("local".to_owned(), Price::list(0.0, 0.0, 0.0)),
        ]);
        for (kind, model, dollars) in [
            (Kind::Claude, Some("claude-opus-5"), 5.0),
            (Kind::Claude, Some("claude-opus-5-6[1m]"), 4.0),
            (Kind::Claude, Some("claude-haiku-4-5-20251001"), 1.0),
            (Kind::Codex, Some("gpt-6.1-sol"), 7.0),
            (Kind::Codex, Some("gpt-6.1-terra"), 9.0),
            (Kind::Codex, Some("gpt-5.5"), 5.0),
            (Kind::Codex, Some("gpt-5.5-pro"), 12.0),
            (Kind::Codex, Some("local-7b"), 0.0),
            (Kind::Codex, None, 12.0),
            (Kind::Command, Some("anything"), 12.0),
        ] {
            assert_eq!(estimate(kind, model, MILLION_IN, &user).dollars(), dollars, "{model:?}");
        }
    }

    #[test]
    fn the_fallback_is_the_dearest() {
        for (model, price) in [Kind::Claude, Kind::Codex].iter().flat_map(|k| k.adapter().prices())
        {
            let Price { input, output, cache_read, .. } = Price::FALLBACK;
            assert!(
                price.input < input && price.output < output && price.cache_read < cache_read,
                "{model}"
            );
        }
    }

    #[test]
    fn extreme_counts_neither_vanish_nor_overflow() {
        let cost = |tokens| estimate(Kind::Codex, Some("gpt-6-luna"), tokens, &BTreeMap::new());
        assert_eq!(cost(Tokens { cache_read: 1, ..Tokens::default() }), Usd::from_micros(1));
        assert_eq!(cost(Tokens { output: u64::MAX, ..Tokens::default() }), Usd::MAX);
    }
}
