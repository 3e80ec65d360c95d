use std::fmt;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Number;

const DECIMALS: usize = 18;
const ONE: i128 = 10_i128.pow(DECIMALS as u32);

/// A decimal number that adds and compares exactly, so that 0.1 and 0.2 stay within a limit of 0.3.
/// It holds every 64-bit integer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Amount(i128);

impl Amount {
    pub const ZERO: Self = Self(0);

    /// `None` if the number is too large, or has too many decimals.
    pub fn new(number: &Number) -> Option<Self> {
        match number.as_i128() {
            Some(whole) => whole.checked_mul(ONE).map(Self),
            // This prints the shortest decimal that reads back as the same float, which is what was written.
            None => number.as_f64()?.to_string().try_into().ok(),
        }
    }

    /// A sum that overflows stays past every limit, whatever is taken off it later.
    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// Never below zero.
    pub fn minus(self, other: Self) -> Self {
        if self.0 == i128::MAX { self } else { Self(self.0.saturating_sub(other.0).max(0)) }
    }
}

impl TryFrom<String> for Amount {
    type Error = std::num::ParseIntError;

    fn try_from(decimal: String) -> Result<Self, Self::Error> {
        let (whole, fraction) = decimal.split_once('.').unwrap_or((&decimal, ""));
        let digits =
            if fraction.len() <= DECIMALS { format!("{whole}{fraction:0<DECIMALS$}") } else { String::new() };
        digits.parse().map(Self)
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        let (whole, fraction) = ((self.0 / ONE).abs(), (self.0 % ONE).abs());
        f.write_str(
            format!("{sign}{whole}.{fraction:0DECIMALS$}").trim_end_matches('0').trim_end_matches('.'),
        )
    }
}

/// Saved as text, so that no store can round it.
impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::Amount;

    fn amount(json: &str) -> Option<Amount> {
        Amount::new(&json.parse().unwrap())
    }

    #[test]
    fn an_amount_is_the_decimal_that_was_written() {
        for (json, text) in [
            ("0", "0"),
            ("-0.0", "0"),
            ("100", "100"),
            ("1e2", "100"),
            ("-0.05", "-0.05"),
            ("18446744073709551615", "18446744073709551615"),
        ] {
            assert_eq!(amount(json).unwrap().to_string(), text);
            assert_eq!(text.to_owned().try_into().ok(), amount(json));
        }
        assert_eq!(Some(amount("0.1").unwrap().plus(amount("0.2").unwrap())), amount("0.3"));
        assert_eq!([amount("1e21"), amount("1e308"), amount("1e-19")], [None; 3]);
    }
}
