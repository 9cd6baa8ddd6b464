//! What tokens cost, for forecasts and for runs that report no dollars.

use std::collections::BTreeMap;

use rlctl_engine::{Tokens, Usd};
use serde::{Deserialize, Serialize};

use crate::Kind;

/// Dollars per million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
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

    /// The price of `model`: the user's with the longest prefix, then the built-in one, then that
    /// of the latest model of its family, and failing all of those [`Self::FALLBACK`].
    pub fn of(
        kind: Kind,
        model: Option<&str>,
        user_prices: &BTreeMap<String, Self>,
    ) -> (Self, PriceSource) {
        let model = model.unwrap_or_default();
        let users = user_prices
            .iter()
            .filter(|(prefix, price)| model.starts_with(*prefix) && price.is_valid())
            .max_by_key(|(prefix, _)| prefix.len());
        if let Some((_, price)) = users {
            return (*price, PriceSource::Listed);
        }
        let built_in = kind.cli().map(|cli| cli.prices).unwrap_or_default();
        // A context size such as `[1m]`, or a revision after `@`, is no part of the name.
        let model = model.split(['[', '@']).next().unwrap_or(model);
        if let Some((_, price)) = built_in.iter().find(|(name, _)| is_same_model(name, model)) {
            return (*price, PriceSource::Listed);
        }
        match built_in.iter().rfind(|(name, _)| is_same_family(name, model)) {
            Some((_, price)) => (*price, PriceSource::Family),
            None => (Self::FALLBACK, PriceSource::Fallback),
        }
    }

    pub fn cost(&self, tokens: Tokens) -> Usd {
        let micros = tokens.input as f64 * self.input
            + tokens.output as f64 * self.output
            + tokens.cache_read as f64 * self.cache_read
            + tokens.cache_write as f64 * self.cache_write;
        Usd::from_micros(micros.ceil() as u64)
    }

    /// False if any rate is negative, infinite or NaN.
    fn is_valid(&self) -> bool {
        [self.input, self.output, self.cache_read, self.cache_write]
            .iter()
            .all(|rate| rate.is_finite() && *rate >= 0.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PriceSource {
    /// The user's `[prices]` or the built-in table has the model.
    Listed,
    /// The built-in table has another version of it.
    Family,
    Fallback,
}

/// Whether `model` is `name`, optionally followed by a date.
fn is_same_model(name: &str, model: &str) -> bool {
    model.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with("-202"))
}

/// Whether the two differ only in their numbers. An alias such as `opus` names a family too.
fn is_same_family(name: &str, model: &str) -> bool {
    fn words(name: &str) -> Vec<&str> {
        name.split('-').filter(|part| part.starts_with(char::is_alphabetic)).collect()
    }
    words(name) == words(model) || words(name).last() == Some(&model)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_price_is_the_users_then_the_models_then_its_familys() {
        use PriceSource::{Fallback, Family, Listed};

        let user = BTreeMap::from([
            ("gpt-6.1".to_owned(), Price::list(7.0, 0.0, 0.0)),
            ("gpt-6.1-t".to_owned(), Price::list(9.0, 0.0, 0.0)),
            ("gpt-5.5".to_owned(), Price::list(f64::NAN, 0.0, 0.0)),
            ("local".to_owned(), Price::list(0.0, 0.0, 0.0)),
        ]);
        for (kind, model, input, source) in [
            (Kind::Claude, Some("claude-opus-5"), 5.0, Listed),
            (Kind::Claude, Some("claude-opus-5-6[1m]"), 4.0, Listed),
            (Kind::Claude, Some("claude-haiku-4-5-20251001"), 1.0, Listed),
            (Kind::Claude, Some("claude-opus-5-9"), 4.0, Family),
            (Kind::Claude, Some("claude-fable-6"), 8.0, Family),
            (Kind::Claude, Some("sonnet"), 2.0, Family),
            (Kind::Codex, Some("gpt-6.1-sol"), 7.0, Listed),
            (Kind::Codex, Some("gpt-6.1-terra"), 9.0, Listed),
            (Kind::Codex, Some("gpt-6.3-astra"), 8.0, Listed),
            (Kind::Codex, Some("gpt-7-astra"), 8.0, Family),
            (Kind::Codex, Some("gpt-7-sol"), 2.0, Family),
            (Kind::Codex, Some("gpt-5.5"), 5.0, Listed),
            (Kind::Codex, Some("gpt-5.5-pro"), 12.0, Fallback),
            (Kind::Codex, Some("local-7b"), 0.0, Listed),
            (Kind::Codex, None, 12.0, Fallback),
            (Kind::Command, Some("anything"), 12.0, Fallback),
        ] {
            let (price, found_in) = Price::of(kind, model, &user);
            assert_eq!((price.input, found_in), (input, source), "{model:?}");
        }
    }

    #[test]
    fn each_default_model_has_a_listed_price() {
        for kind in [Kind::Claude, Kind::Codex] {
            let model = crate::Agent::new("", kind, "").default_model(&crate::Env::new());
            let (_, source) = Price::of(kind, model.as_deref(), &BTreeMap::new());
            assert_eq!(source, PriceSource::Listed, "{model:?}");
        }
    }

    #[test]
    fn the_fallback_is_above_every_listed_price() {
        for (model, price) in crate::Cli::all().flat_map(|cli| cli.prices) {
            let Price { input, output, cache_read, .. } = Price::FALLBACK;
            assert!(
                price.input < input && price.output < output && price.cache_read < cache_read,
                "{model}"
            );
        }
    }

    #[test]
    fn extreme_counts_neither_vanish_nor_overflow() {
        let cost = |tokens| Price::list(0.1, 0.5, 0.01).cost(tokens);
        assert_eq!(cost(Tokens { cache_read: 1, ..Tokens::default() }), Usd::from_micros(1));
        assert_eq!(cost(Tokens { output: u64::MAX, ..Tokens::default() }), Usd::MAX);
    }
}
