//! A text without JSON's escapes, however deeply they are nested, and the way back to its own bytes.
//!
//! Nothing is parsed, so it works on any part of any file. Zero bytes are left out, which makes UTF-16 readable.

use std::ops::Range;

/// One byte takes at most this many in a text, as `\\\\\\\\u002f` does four strings deep.
pub const MAX_SPELLING: usize = 16;
const PLACEHOLDER: u8 = b'*';

/// Bytes that stand for something else.
struct Escape {
    end: usize,
    /// It is `None` for zero bytes.
    character: Option<char>,
}

/// Reads the escape at `start`, where a backslash or a zero stands. A run of backslashes counts as one.
fn escape_at(text: &[u8], start: usize) -> Escape {
    let skip = |from: usize, skipped: &[u8]| {
        from + text[from..].iter().take_while(|byte| skipped.contains(byte)).count()
    };
    if text[start] == 0 {
        return Escape { end: skip(start, b"\0"), character: None };
    }
    let letter = skip(start, b"\\\0");
    let short = match text.get(letter) {
        Some(b'n') => '\n',
        Some(b'r') => '\r',
        Some(b't') => '\t',
        Some(byte @ (b'"' | b'/')) => char::from(*byte),
        _ => {
            let (end, character) = code_at(text, letter).unwrap_or((letter, '\\'));
            return Escape { end, character: Some(character) };
        }
    };
    Escape { end: letter + 1, character: Some(short) }
}

/// Reads `u00e9`, or both halves of a surrogate pair. Half of one gives the replacement character.
fn code_at(text: &[u8], start: usize) -> Option<(usize, char)> {
    let unit_at = |at: usize| {
        let digits = text.get(at..at + 5)?.strip_prefix(b"u")?;
        digits.iter().try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16))
    };
    let (first, end) = (unit_at(start)?, start + 5);
    if let Some(character) = char::from_u32(first.into()) {
        return Some((end, character));
    }
    let second = end + text[end..].iter().take(MAX_SPELLING).take_while(|byte| **byte == b'\\').count();
    let pair = unit_at(second)
        .filter(|_| second > end)
        .and_then(|unit| char::decode_utf16([first, unit]).next()?.ok());
    Some(pair.map_or((end, char::REPLACEMENT_CHARACTER), |character| (second + 5, character)))
}

/// Returns `at`, or the start of an escape shortly before it, so that a text can be cut there.
pub fn escape_start(text: &[u8], at: usize) -> usize {
    let near = at.saturating_sub("u0000".len() + 1);
    let Some(last) = memchr::memrchr(b'\\', &text[near..at]) else { return at };
    text[..near + last].iter().rposition(|byte| !b"\\\0".contains(byte)).map_or(0, |before| before + 1)
}

#[derive(Default)]
pub struct View {
    pub text: Vec<u8>,
    /// For each escape, where it ends in `text` and in the original.
    ends: Vec<(usize, usize)>,
}

impl View {
    pub fn of(original: &[u8]) -> Self {
        let mut view = Self { text: Vec::with_capacity(original.len()), ends: Vec::new() };
        let mut done = 0;
        while let Some(len) = memchr::memchr2(b'\\', 0, &original[done..]) {
            view.text.extend_from_slice(&original[done..done + len]);
            let Escape { end, character } = escape_at(original, done + len);
            match character {
                Some(ascii @ '\0'..='\x7f') => view.text.push(ascii as u8),
                other => view.text.extend(other.iter().flat_map(|each| each.to_string().into_bytes())),
            }
            view.ends.push((view.text.len(), end));
            done = end;
        }
        view.text.extend_from_slice(&original[done..]);
        view
    }

    pub fn has_escapes(&self) -> bool {
        !self.ends.is_empty()
    }

    /// Returns the original's bytes for a range of whole characters.
    pub fn original(&self, range: Range<usize>) -> Range<usize> {
        let offset = |at: usize| {
            let before = self.ends[..self.ends.partition_point(|(end, _)| *end <= at)].last();
            before.map_or(at, |(end, original_end)| original_end + (at - end))
        };
        offset(range.start)..offset(range.end)
    }
}

/// Writes asterisks over a range, in a way that keeps JSON valid at any depth and keeps the lines.
///
/// So quotes, line breaks and any escape that reaches beyond the range stay. If the range may be more than the inside
/// of one string, punctuation stays too, and digits become nines.
pub fn blank(text: &mut [u8], range: Range<usize>) {
    let range = range.start..range.end.min(text.len());
    let is_number = text[range.clone()].iter().all(|byte| b"0123456789+-.eE".contains(byte));
    let is_structure = text[range.clone()].contains(&b'"');
    let mut at = escape_start(text, range.start);
    while at < range.end {
        if text[at] == b'\\' {
            let Escape { end, character } = escape_at(text, at);
            if at >= range.start && end <= range.end && character != Some('"') {
                text[at..end].iter_mut().filter(|byte| **byte != 0).for_each(|byte| *byte = PLACEHOLDER);
                at = end;
            } else {
                // `\b` and `\f` are escapes too, but no secret has their characters.
                at = end + usize::from(character == Some('\\') && matches!(text.get(end), Some(b'b' | b'f')));
            }
            continue;
        }
        text[at] = match text[at] {
            byte if at < range.start => byte,
            byte @ (0 | b'\n' | b'\r' | b'"') => byte,
            b'0'..=b'9' if is_number || is_structure => b'9',
            byte if is_number || (is_structure && b"{}[]:, \t".contains(&byte)) => byte,
            _ => PLACEHOLDER,
        };
        at += 1;
    }
}

/// Whether [`blank`] may have written this byte.
pub fn is_blank(byte: u8) -> bool {
    byte == PLACEHOLDER || byte == b'9'
}

#[cfg(test)]
mod tests {
    use super::{View, blank};

    #[test]
    fn every_spelling_gives_the_same_view() {
        let spellings: [&[u8]; 4] = [
            "a/é\n😀\"".as_bytes(),
            br#"a\/\u00e9\n\ud83d\ude00\""#,
            br#"\\u0061\\\/\\u00E9\\n\\ud83d\\ude00\\\""#,
            "a\0/\0é\\\0n\0😀\"".as_bytes(),
        ];
        for spelling in spellings {
            let view = View::of(spelling);
            assert_eq!(view.text, spellings[0]);
            assert_eq!(view.original(0..view.text.len()), 0..spelling.len());
        }
    }

    #[test]
    fn json_stays_valid_whatever_part_of_a_string_is_blanked() {
        let alphabet: Vec<char> = "anub0/\\\"\n\u{8}é😀".chars().collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let inner: String =
                (0..random.usize(1..10)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            let mut json = serde_json::to_string(&inner)
                .unwrap()
                .replace('é', "\\u00e9")
                .replace('😀', "\\ud83d\\ude00");
            let depth = random.usize(1..3);
            if depth == 2 {
                json = serde_json::to_string(&json).unwrap();
            }
            let (mut text, start) = (json.clone().into_bytes(), random.usize(1..json.len()));
            blank(&mut text, start..random.usize(start..json.len()));
            let mut value = String::from_utf8(text).unwrap();
            for _ in 0..depth {
                value = serde_json::from_str(&value)
                    .unwrap_or_else(|_| panic!("{json} from {start} became {value}"));
            }
        }
    }
}
