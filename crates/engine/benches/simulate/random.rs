//! Seeded draws from the distributions that the world needs.

use std::f64::consts::TAU;

#[derive(Clone, Debug)]
pub struct Random(fastrand::Rng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// Uniform on (0, 1], so that its logarithm is finite.
    pub fn unit(&mut self) -> f64 {
        1.0 - self.0.f64()
    }

    pub fn chance(&mut self, p: f64) -> bool {
        self.unit() <= p
    }

    /// An index, drawn in proportion to `weights`.
    pub fn weighted(&mut self, weights: &[f64]) -> usize {
        let mut left = self.unit() * weights.iter().sum::<f64>();
        let reached = |weight: &f64| {
            left -= weight;
            left <= 0.0
        };
        weights.iter().position(reached).unwrap_or(weights.len() - 1)
    }

    pub fn poisson(&mut self, mean: f64) -> usize {
        let mut time = 0.0;
        let arrivals = std::iter::repeat_with(|| {
            time -= self.unit().ln();
            time
        });
        arrivals.take_while(|time| *time < mean).count()
    }

    pub fn beta(&mut self, a: f64, b: f64) -> f64 {
        let x = self.gamma(a);
        x / (x + self.gamma(b)).max(f64::MIN_POSITIVE)
    }

    /// With scale 1, by Marsaglia and Tsang's method.
    pub fn gamma(&mut self, shape: f64) -> f64 {
        if shape < 1.0 {
            return self.gamma(shape + 1.0) * self.unit().powf(1.0 / shape);
        }
        let d = shape - 1.0 / 3.0;
        loop {
            let x = (-2.0 * self.unit().ln()).sqrt() * (TAU * self.unit()).cos();
            let v = (1.0 + x / (9.0 * d).sqrt()).powi(3);
            if v > 0.0 && self.unit().ln() < x * x / 2.0 + d - d * v + d * v.ln() {
                return d * v;
            }
        }
    }
}
