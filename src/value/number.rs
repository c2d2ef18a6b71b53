use bigdecimal::BigDecimal;

/// Arithmetic costs as much as the digits that an exponent stands for, so `1e999999999` is no number.
const LARGEST_EXPONENT: u32 = 1_000;
/// PostgreSQL's longest `numeric`, with its sign and point.
const MOST_CHARACTERS: usize = 131_072 + 16_383 + 2;

/// Reads a decimal number such as `-1.50` or `2e3`, exactly.
pub fn parse_number(text: &str) -> Option<BigDecimal> {
    let text = text.trim_ascii();
    if let Ok(integer) = text.parse::<i64>() {
        return Some(integer.into());
    }
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let is_plain = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
        && whole.len() + fraction.len() > 0
        && text.len() <= MOST_CHARACTERS
        && exponent.parse::<i32>().is_ok_and(|exponent| exponent.unsigned_abs() <= LARGEST_EXPONENT);
    is_plain.then(|| text.parse().ok()).flatten()
}

/// The shortest decimal that reads back as this float. NaN and the infinities have none.
pub fn float_to_decimal(float: f64) -> Option<BigDecimal> {
    parse_number(&format!("{float:e}"))
}

/// The greatest float that is not above a number and the least that is not below it, each as its shortest decimal.
pub fn floats_around(number: &BigDecimal, is_32_bit: bool) -> Option<[BigDecimal; 2]> {
    let text = number.to_string();
    let spelt = if is_32_bit {
        text.parse::<f32>().map(|it| [it.next_down(), it, it.next_up()].map(|float| format!("{float:e}")))
    } else {
        text.parse::<f64>().map(|it| [it.next_down(), it, it.next_up()].map(|float| format!("{float:e}")))
    };
    let near = spelt.ok()?.map(|float| parse_number(&float));
    let near = || near.iter().flatten();
    Some([near().rfind(|float| *float <= number)?.clone(), near().find(|float| *float >= number)?.clone()])
}

/// Whether digits such as `042` are a code, which would lose its zero as a number.
pub fn has_leading_zero(digits: &[u8]) -> bool {
    matches!(digits, [b'0', b'0'..=b'9', ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_decimals_are_numbers() {
        for (text, number) in [(" 1.50 ", "1.5"), (".5", "0.5"), ("5.", "5"), ("+2e3", "2000"), ("-1E-2", "-0.01")] {
            assert_eq!(parse_number(text), number.parse().ok(), "{text}");
        }
        for text in ["", ".", "-", "1_000", "1,5", "0x1F", "NaN", "1e", "1e999999999", "--1", "1.2.3", ".-5"] {
            assert_eq!(parse_number(text), None, "{text}");
        }
    }
}
