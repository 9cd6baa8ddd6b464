//! Money and tokens.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Sub};

use serde::{Deserialize, Serialize};

/// An amount in micro-dollars. Arithmetic saturates, since agents report the figures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Usd(u64);

impl Usd {
    pub const ZERO: Self = Self(0);
    /// A million dollars: above any real figure, and low enough to add up in SQLite's integers.
    pub const MAX: Self = Self(1_000_000_000_000);

    pub const fn from_micros(micros: u64) -> Self {
        if micros > Self::MAX.0 { Self::MAX } else { Self(micros) }
    }

    pub const fn from_cents(cents: u64) -> Self {
        Self::from_micros(cents.saturating_mul(10_000))
    }

    /// `None` for a negative amount, an infinity or NaN.
    pub fn from_dollars(dollars: f64) -> Option<Self> {
        (dollars.is_finite() && dollars >= 0.0)
            .then(|| Self::from_micros((dollars * 1e6).round() as u64))
    }

    pub const fn micros(self) -> u64 {
        self.0
    }

    pub fn dollars(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// This amount times `numerator / denominator`. `None` if the denominator is zero.
    pub fn scaled(self, numerator: Self, denominator: Self) -> Option<Self> {
        let product = u128::from(self.0) * u128::from(numerator.0);
        let micros = product.checked_div(denominator.0.into())?;
        Some(Self::from_micros(micros.try_into().unwrap_or(u64::MAX)))
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = if (1..10_000).contains(&self.0) { 4 } else { 2 };
        write!(f, "${:.digits$}", self.dollars())
    }
}

impl Add for Usd {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self::from_micros(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Usd {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Usd {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<u32> for Usd {
    type Output = Self;
    fn mul(self, times: u32) -> Self {
        Self::from_micros(self.0.saturating_mul(times.into()))
    }
}

impl Div<u32> for Usd {
    type Output = Self;
    fn div(self, parts: u32) -> Self {
        Self(self.0 / u64::from(parts.max(1)))
    }
}

impl Sum for Usd {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

/// What something cost, and whether any part of that is not the provider's own figure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cost {
    pub amount: Usd,
    pub estimated: bool,
}

impl Cost {
    pub const ZERO: Self = Self::exact(Usd::ZERO);

    pub const fn exact(amount: Usd) -> Self {
        Self { amount, estimated: false }
    }

    pub const fn estimate(amount: Usd) -> Self {
        Self { amount, estimated: true }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.amount += other.amount;
        self.estimated |= other.estimated;
    }
}

/// Token counts. The four never overlap: `input` leaves out what was read from or written to a cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_amounts_are_money() {
        for bad in [-0.01, f64::NAN, f64::INFINITY] {
            assert_eq!(Usd::from_dollars(bad), None);
        }
        assert_eq!(Usd::from_dollars(1.34), Some(Usd::from_cents(134)));
        assert_eq!(Usd::from_dollars(1e300), Some(Usd::MAX));
    }

    #[test]
    fn amounts_and_tokens_add_up() {
        assert_eq!((Usd::from_cents(1) + Usd::from_micros(5)).micros(), 10_005);
        let mut tokens = Tokens { input: 1, output: 2, cache_read: 3, cache_write: u64::MAX };
        tokens += tokens;
        assert_eq!(tokens, Tokens { input: 2, output: 4, cache_read: 6, cache_write: u64::MAX });
    }

    #[test]
    fn a_small_amount_does_not_print_as_nothing() {
        assert_eq!(Usd::from_micros(1_500).to_string(), "$0.0015");
        assert_eq!(Usd::from_cents(134).to_string(), "$1.34");
    }
}
