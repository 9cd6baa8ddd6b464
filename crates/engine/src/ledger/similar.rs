//! How alike the texts of two findings are.

use std::collections::BTreeSet;

/// Only this many letters of each word are compared, as a simple form of stemming.
const STEM: usize = 6;

const FILLER: &str = "an and are as at be because been but by can could does for from has have if \
    in instead into is it its may no not of on or should so that the their then there this to was \
    when where which while will with without would";

/// The cosine of the two sets of word stems, from 0 to 1. Identifiers count as their words.
pub(super) fn similarity(a: &str, b: &str) -> f64 {
    let a = stems(a);
    let b = stems(b);
    let shared = a.intersection(&b).count();
    if shared == 0 { 0.0 } else { shared as f64 / ((a.len() * b.len()) as f64).sqrt() }
}

fn stems(text: &str) -> BTreeSet<String> {
    let mut spaced = String::with_capacity(text.len());
    let mut previous = ' ';
    for c in text.chars() {
        if c.is_uppercase() && (previous.is_lowercase() || previous.is_numeric()) {
            spaced.push(' ');
        }
        spaced.extend(c.to_lowercase());
        previous = c;
    }
    spaced
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| word.chars().nth(1).is_some() && !FILLER.split(' ').any(|f| f == *word))
        .map(|word| word.chars().take(STEM).collect())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spelling_and_filler_make_no_difference() {
        assert_eq!(similarity("retryCount overflows", "The retry_count will overflow"), 1.0);
        assert_eq!(similarity("retry count overflows", "the socket is leaked"), 0.0);
        assert_eq!(similarity("", "if the"), 0.0);
        assert_eq!(similarity("one two", "two three"), 0.5);
    }
}
