//! Numbers as people write them.

use bigdecimal::BigDecimal;

use crate::value::parse_number;

/// Any 18 digits fit 64 bits.
pub const MOST_SHORT_DIGITS: usize = 18;
const GROUPING_SPACES: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// The decimal mark. The other of the two groups thousands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Point,
    Comma,
}

impl Mark {
    pub const BOTH: [Self; 2] = [Self::Point, Self::Comma];

    pub fn character(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }

    pub fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }
}

/// The form that nearly every number has: perhaps a minus, few digits, and at most one mark between them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Short {
    /// All digits, as one integer.
    pub digits: i64,
    pub whole: usize,
    pub scale: usize,
    pub mark: Option<Mark>,
    pub starts_with_zero: bool,
}

impl Short {
    #[inline(always)]
    pub fn read(cell: &str) -> Option<Self> {
        let is_negative = cell.starts_with('-');
        let unsigned = &cell.as_bytes()[usize::from(is_negative)..];
        let (digits, whole) = if unsigned.len() <= 8 { scan_word(unsigned)? } else { scan_bytes(unsigned)? };
        let mark = match unsigned.get(whole) {
            None => None,
            Some(b'.') => Some(Mark::Point),
            Some(b',') => Some(Mark::Comma),
            Some(_) => return None,
        };
        let scale = unsigned.len().saturating_sub(whole + 1);
        (whole > 0 && mark.is_some() == (scale > 0)).then(|| Self {
            digits: if is_negative { -digits } else { digits },
            whole,
            scale,
            mark,
            starts_with_zero: unsigned[0] == b'0',
        })
    }

    /// Whether the mark might group thousands, as in `1.234`.
    #[inline]
    pub fn is_ambiguous(&self) -> bool {
        self.scale == 3 && self.whole <= 3 && !self.starts_with_zero
    }
}

/// Reads digits with at most one other byte among them. Gives their value, and how many precede that byte.
#[inline]
fn scan_bytes(bytes: &[u8]) -> Option<(i64, usize)> {
    let (mut digits, mut whole) = (0_i64, bytes.len());
    for (index, byte) in bytes.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits.wrapping_mul(10).wrapping_add((byte - b'0').into()),
            _ if whole == bytes.len() => whole = index,
            _ => return None,
        }
    }
    (bytes.len() - usize::from(whole < bytes.len()) <= MOST_SHORT_DIGITS).then_some((digits, whole))
}

/// Like [`scan_bytes`], for up to eight bytes at once. A loop would mispredict the end of each cell.
#[inline(always)]
fn scan_word(bytes: &[u8]) -> Option<(i64, usize)> {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    let length = bytes.len();
    let word = match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(first), Some(last)) => {
            u64::from(u32::from_le_bytes(*first)) | u64::from(u32::from_le_bytes(*last)) << (8 * (length - 4))
        }
        _ => {
            [0, length / 2, length.checked_sub(1)?].iter().fold(0, |word, at| word | u64::from(bytes[*at]) << (8 * at))
        }
    };
    // Each digit becomes its value, and zeros fill up the start.
    let mut word = (word ^ (EACH_BYTE * u64::from(b'0'))) << (8 * (8 - length));
    let above_nine = (((word & (EACH_BYTE * 0x7f)) + EACH_BYTE * (0x7f - 9)) | word) & (EACH_BYTE * 0x80);
    let mut whole = length;
    if above_nine != 0 {
        if above_nine & (above_nine - 1) != 0 {
            return None;
        }
        let before = (above_nine >> 7) - 1;
        word = (word & before) << 8 | word & !(before << 8 | 0xff);
        whole = above_nine.trailing_zeros() as usize / 8 + length - 8;
    }
    let pairs = (word * 10 + (word >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((i64::from(fours as u32) * 10_000 + (fours >> 32) as i64, whole))
}

/// Reads any spelling: `1.234,5`, `1 234`, `2e3`, `(12)`, `12-`.
pub fn read_number(cell: &str, mark: Mark) -> Option<BigDecimal> {
    let (is_negative, unsigned) = split_sign(cell.trim());
    let (whole, rest) = unsigned.split_at(unsigned.find([mark.character(), 'e', 'E']).unwrap_or(unsigned.len()));
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let mut plain = String::from(if is_negative { "-" } else { "" });
    match whole.chars().find(|character| !character.is_ascii_digit()) {
        None => plain += whole,
        Some(separator) if separator == mark.other().character() || GROUPING_SPACES.contains(&separator) => {
            let groups: Vec<&str> = whole.split(separator).collect();
            let [first, middle @ .., last] = &groups[..] else { return None };
            // In India the middle groups have two digits.
            let all_have = |length| first.len() <= length && middle.iter().all(|group| group.len() == length);
            let is_grouped = last.len() == 3 && (all_have(3) || separator == ',' && all_have(2));
            let is_address = separator == '.' && rest.is_empty() && is_ip_address(&groups);
            if !is_grouped || is_address || first.is_empty() || first.starts_with('0') {
                return None;
            }
            plain.extend(groups.iter().all(|group| is_digits(group)).then_some(groups)?);
        }
        Some(_) => return None,
    }
    if rest.contains(mark.other().character()) {
        return None;
    }
    parse_number(&(plain + &rest.replace(',', ".")))
}

fn is_ip_address(groups: &[&str]) -> bool {
    groups.len() == 4 && groups.iter().all(|group| group.parse::<u8>().is_ok())
}

fn split_sign(text: &str) -> (bool, &str) {
    let in_brackets = || text.strip_prefix('(')?.strip_suffix(')');
    match text.strip_prefix(['-', '−']).or_else(|| text.strip_suffix('-')).or_else(in_brackets) {
        Some(unsigned) => (true, unsigned),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    }
}

/// Whether digits would lose something as a number: the zero of `042`, or the plus of a telephone number.
pub fn is_code(cell: &str) -> bool {
    let is_telephone = |digits: &str| digits.len() >= 8 && digits.bytes().all(|byte| byte.is_ascii_digit());
    crate::value::has_leading_zero(split_sign(cell).1.as_bytes()) || cell.strip_prefix('+').is_some_and(is_telephone)
}

/// Whether this is a number with a currency or a unit, such as `$5`, `5%` or `5 kg`.
pub fn is_quantity(cell: &str) -> bool {
    let is_unit = |unit: &str| unit.len() <= 3 && unit.bytes().all(|byte| byte.is_ascii_alphabetic());
    let bare = cell.rsplit_once(' ').filter(|(_, unit)| is_unit(unit)).map_or(cell, |(amount, _)| amount);
    let bare = bare.replace(['$', '€', '£', '¥', '₹', '%'], "");
    bare.len() < cell.len() && Mark::BOTH.iter().any(|mark| read_number(&bare, *mark).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_is_read_by_the_marks_that_fit_it() {
        for (cell, by_point, by_comma) in [
            ("1.234", "1.234", "1234"),
            ("1,234.50", "1234.50", ""),
            ("-1.234.567,8", "", "-1234567.8"),
            ("1\u{a0}234,5", "", "1234.5"),
            ("12,34,567", "1234567", ""),
            ("(12.5)", "-12.5", ""),
            ("12-", "-12", "-12"),
            ("−1,5E-2", "", "-0.015"),
            ("0,123", "", "0.123"),
            ("1,23,4", "", ""),
            ("192.168.100.200", "", ""),
            ("--1", "", ""),
            ("1 2", "", ""),
            ("-", "", ""),
        ] {
            let read = Mark::BOTH.map(|mark| read_number(cell, mark).map(|it| it.to_string()).unwrap_or_default());
            assert_eq!(read, [by_point, by_comma], "{cell}");
        }
    }

    #[test]
    fn the_short_path_agrees_with_the_general_one() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut compared = 0;
        for _ in 0..40_000 {
            let cell: String =
                (0..random.usize(..22)).filter_map(|_| random.choice(*b"00123456789999.,-:").map(char::from)).collect();
            if (1..=8).contains(&cell.len()) {
                assert_eq!(scan_word(cell.as_bytes()), scan_bytes(cell.as_bytes()), "{cell}");
            }
            let Some(short) = Short::read(&cell) else { continue };
            let mark = short.mark.unwrap_or(Mark::Point);
            assert_eq!(read_number(&cell, mark), Some(BigDecimal::new(short.digits.into(), short.scale as i64)));
            let fits_both = read_number(&cell, mark.other()).is_some();
            assert_eq!(fits_both, short.mark.is_none() || short.is_ambiguous(), "{cell}");
            compared += 1;
        }
        assert!(compared > 5_000);
    }
}
