//! Numbers as a spreadsheet writes them in any country.
//!
//! `1,234` is either of two numbers, so the decimal mark is settled for a file as a whole.

use slowhound_model::results::check_number;

use crate::exchange::input::{Flaw, quoted};

/// These only ever stand between groups of three digits.
const GROUPERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];

/// The first number of each sort, with its line.
#[derive(Default)]
pub struct Clues {
    /// These can be read with only that decimal mark.
    point: Option<(u64, String)>,
    comma: Option<(u64, String)>,
    /// Such as `1,234` and `1.234`, which can be read with either.
    unclear_comma: Option<(u64, String)>,
    unclear_point: Option<(u64, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    pub value: f64,
    /// How many were written.
    pub decimals: i32,
}

impl Clues {
    pub fn take(&mut self, line: u64, text: &str) {
        if !text.contains(['.', ',']) {
            return;
        }
        let clue = match ['.', ','].map(|mark| plain_form(text, mark).is_some()) {
            [true, false] => &mut self.point,
            [false, true] => &mut self.comma,
            [true, true] if text.contains(',') => &mut self.unclear_comma,
            [true, true] => &mut self.unclear_point,
            _ => return,
        };
        clue.get_or_insert_with(|| (line, quoted(text)));
    }

    pub fn decimal_mark(self, separator: u8) -> Result<char, Flaw> {
        match (self.point, self.comma, self.unclear_comma) {
            (Some(point), Some(comma), _) => Err(format!(
                "line {} has a decimal point in {}, and line {} a decimal comma in {}",
                point.0, point.1, comma.0, comma.1
            )),
            (None, Some(_), _) => Ok(','),
            (None, None, _) if separator == b';' && self.unclear_point.is_some() => {
                let (line, text) = self.unclear_point.unwrap_or_default();
                Err(format!(
                    "line {line}: the point in {text} may be a decimal mark or stand between thousands; \
                     save the numbers without separators, or the file with commas between its columns"
                ))
            }
            // Spreadsheets take to semicolons because the comma is their decimal mark.
            (None, None, Some(_)) if separator == b';' => Ok(','),
            (None, None, Some((line, text))) => Err(format!(
                "line {line}: the comma in {text} may be a decimal mark or stand between thousands; \
                 save the numbers with a decimal point and without separators"
            )),
            _ => Ok('.'),
        }
    }
}

/// As Rust reads it. None unless it is a number with this decimal mark.
fn plain_form(text: &str, mark: char) -> Option<String> {
    let (sign, text) = match text.strip_prefix(['-', '\u{2212}']) {
        Some(rest) => ("-", rest),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    let (text, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let groups: Vec<&str> =
        whole.split(|c| GROUPERS.contains(&c) || c == '.' || c == ',').collect();
    let is_grouped_well = match &groups[..] {
        [first, rest @ ..] if !rest.is_empty() => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && rest.iter().all(|it| it.len() == 3)
        }
        _ => true,
    };
    let (whole, exponent) = (groups.concat(), exponent.parse::<i16>().ok()?);
    let is_digits = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    (is_grouped_well && is_digits && whole.len() + fraction.len() > 0)
        .then(|| format!("{sign}0{whole}.{fraction}e{exponent}"))
}

pub fn number(text: &str, mark: char) -> Result<Number, Flaw> {
    let not_one = || match text.parse::<f64>() {
        Ok(number) if !number.is_finite() => format!("{} is not a finite number", quoted(text)),
        _ => format!("{} is not a number", quoted(text)),
    };
    let plain = plain_form(text, mark).ok_or_else(not_one)?;
    let value = plain.parse().map_err(|_| not_one())?;
    let (fraction, exponent) =
        plain.split_once('.').and_then(|it| it.1.split_once('e')).unwrap_or_default();
    check_number(value)?;
    Ok(Number { value, decimals: fraction.len() as i32 - exponent.parse::<i32>().unwrap_or(0) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(texts: &[&str], separator: u8) -> Result<Vec<f64>, Flaw> {
        let mut clues = Clues::default();
        texts.iter().zip(1..).for_each(|(text, line)| clues.take(line, text));
        let mark = clues.decimal_mark(separator)?;
        texts.iter().map(|text| Ok(number(text, mark)?.value)).collect()
    }

    #[test]
    fn the_other_numbers_of_a_file_settle_what_a_mark_means() {
        assert_eq!(
            read(&["1,234", "0.5", "1,234,567.5"], b','),
            Ok(vec![1234.0, 0.5, 1_234_567.5])
        );
        assert_eq!(read(&["1,234", "0,5", "1.234"], b','), Ok(vec![1.234, 0.5, 1234.0]));
        assert_eq!(
            read(&["1,234", "1\u{a0}000", "1,5E+03"], b';'),
            Ok(vec![1.234, 1000.0, 1500.0])
        );
        assert_eq!(read(&["1.234", "-.5", "7."], b';'), Ok(vec![1.234, -0.5, 7.0]));
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        assert!(read(&["1,234"], b',').unwrap_err().contains("may be a decimal mark"));
        assert!(
            read(&["998", "1.210"], b';').unwrap_err().contains("line 2: the point in `1.210`")
        );
        assert!(read(&["1,5", "2.5"], b';').unwrap_err().contains("line 2 has a decimal point"));
        for text in ["NaN", "inf", "1e999", "1e200", "12 34", "1.2.3", "5%", "0x10", "-", "."] {
            assert!(read(&[text], b',').is_err(), "{text}");
        }
    }
}
