//! Searches a text, or a stream of it, for the rules' patterns and for the user's.

use std::ops::Range;
use std::sync::Arc;

use regex::bytes::{Regex, RegexBuilder};

use super::MAX_LEN;
use super::rules::{PRIVATE_KEY, RULES, URL_PASSWORD, is_placeholder};
use super::view::{View, blank, escape_start};
use crate::scan::count_breaks;
use crate::{Error, Result};

/// A match that lies in this much more base64 is a part of a file or a signature.
const MIN_SURROUNDING: usize = 128;
/// Only these rules' secrets are longer than a key.
const LONG_RULES: [&str; 4] = [PRIVATE_KEY, "jwt", "aws-session-token", "google-access-token"];
const MAX_KEY: usize = 400;
const SCAN_AT: usize = 1 << 20;
/// A secret with its escapes and its surroundings fits in this many bytes.
const REACH: usize = 2 * MAX_LEN;
const CUSTOM: &str = "custom";

pub struct Finding {
    pub rule: &'static str,
    /// Where it stands in the text as that is written.
    pub range: Range<usize>,
    /// It has no escapes.
    pub secret: Vec<u8>,
    /// What to erase for it. A weak password may be a word of other texts too, so it is erased with its user.
    pub erasable: Vec<u8>,
}

#[derive(Clone)]
pub struct Scanner {
    any: Regex,
    /// Each matches at the start of a text. They are compiled when the first secret is found.
    each: Arc<std::sync::OnceLock<Vec<Regex>>>,
    custom: Vec<Regex>,
}

fn built_in(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).dfa_size_limit(16 << 20).build().expect("the rules are valid")
}

impl Scanner {
    /// If a pattern of the user's has a group, only the first group is the secret.
    pub fn new(patterns: &[String]) -> Result<Self> {
        let compile = |pattern: &String| {
            Regex::new(pattern).map_err(|cause| {
                let cause = cause.to_string();
                let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
                // The pattern is not repeated, since it may spell a secret.
                Error::Argument(format!("a pattern is not a regular expression ({cause})"))
            })
        };
        let any = built_in(&RULES.iter().map(|(_, pattern)| *pattern).collect::<Vec<_>>().join("|"));
        Ok(Self { any, each: Arc::default(), custom: patterns.iter().map(compile).collect::<Result<_>>()? })
    }

    /// How far a match can reach beyond a quote. The rules' patterns hold one only near their start.
    pub fn reach_beyond_quote(&self) -> usize {
        if self.custom.is_empty() { MIN_SURROUNDING } else { REACH }
    }

    /// Returns the findings in the order of their starts.
    pub fn find(&self, original: &[u8]) -> Vec<Finding> {
        let view = View::of(original);
        let (text, mut findings) = (&view.text[..], Vec::new());
        let mut add = |rule, range: Range<usize>, erasable: Range<usize>| {
            let (secret, erasable) = (text[range.clone()].into(), text[erasable].into());
            findings.push(Finding { rule, range: view.original(range), secret, erasable });
        };
        for found in self.any.find_iter(text) {
            if let Some((rule, range)) = self.judge(text, found.range()) {
                let is_weak = rule == URL_PASSWORD && is_weak(&text[range.clone()]);
                add(
                    rule,
                    range.clone(),
                    if is_weak { found.start() + "://".len()..range.end } else { range },
                );
            }
        }
        for groups in self.custom.iter().flat_map(|pattern| pattern.captures_iter(text)) {
            let secret = groups.get(1).or(groups.get(0)).filter(|found| (1..=MAX_LEN).contains(&found.len()));
            if let Some(found) = secret.filter(|found| found.as_bytes().iter().any(|byte| *byte != b'*')) {
                add(CUSTOM, found.range(), found.range());
            }
        }
        findings.sort_by_key(|finding| finding.range.start);
        findings
    }

    /// Returns a match's rule and the secret's place, unless it is none.
    fn judge(&self, text: &[u8], found: Range<usize>) -> Option<(&'static str, Range<usize>)> {
        let whole = text.get(found.clone()).filter(|whole| whole.len() <= MAX_LEN)?;
        let each = self
            .each
            .get_or_init(|| RULES.iter().map(|(_, rule)| built_in(&format!("^(?:{rule})$"))).collect());
        let (rule, groups) =
            RULES.iter().zip(each).find_map(|((rule, _), regex)| Some((*rule, regex.captures(whole)?)))?;
        let secret = groups.get(1).or(groups.get(0))?;
        let is_symbol = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/-_".contains(byte);
        let (before, after) = (&text[..found.start], &text[found.end..]);
        let surrounding = before.iter().rev().take(MIN_SURROUNDING).take_while(is_symbol).count()
            + after.iter().take(MIN_SURROUNDING).take_while(is_symbol).count();
        let is_inside_word = groups.len() == 1 && rule != PRIVATE_KEY && ends_in_word(before);
        let is_none = is_inside_word
            || surrounding >= MIN_SURROUNDING
            || (secret.len() > MAX_KEY && !LONG_RULES.contains(&rule))
            || (rule == "aws-secret-key"
                && (secret.len() != 40 || secret.as_bytes().iter().all(u8::is_ascii_hexdigit)))
            || is_placeholder(rule, secret.as_bytes(), whole);
        (!is_none).then_some((rule, found.start + secret.start()..found.start + secret.end()))
    }

    /// Puts asterisks in place of each secret, and returns the secrets.
    pub fn mask(&self, text: &mut [u8]) -> Vec<Vec<u8>> {
        let findings = self.find(text);
        for finding in &findings {
            blank(text, finding.range.clone());
        }
        findings.into_iter().map(|finding| finding.secret).collect()
    }
}

/// A terminal's colour code and an escape in a URL end with a letter or a digit, but are no words.
fn ends_in_word(text: &[u8]) -> bool {
    match text {
        [.., b'%', _, _] => false,
        [start @ .., b'm'] => !start
            .rsplit(|byte| !b"0123456789;[\x1b".contains(byte))
            .next()
            .is_some_and(|code| code.contains(&0x1b)),
        _ => text.last().is_some_and(u8::is_ascii_alphanumeric),
    }
}

fn is_weak(password: &[u8]) -> bool {
    password.len() < 8
        || password.iter().all(u8::is_ascii_lowercase)
        || password.iter().all(u8::is_ascii_digit)
}

/// Takes a text piece by piece, and gives each finding its line.
pub struct Stream<'a> {
    scanner: &'a Scanner,
    buffer: Vec<u8>,
    /// How much of the buffer only shows what came before, and the line feeds before the buffer.
    searched: usize,
    breaks: u64,
    findings: Vec<(u64, Finding)>,
}

impl<'a> Stream<'a> {
    pub fn new(scanner: &'a Scanner) -> Self {
        Self { scanner, buffer: Vec::new(), searched: 0, breaks: 0, findings: Vec::new() }
    }

    pub fn push(&mut self, text: &[u8]) {
        for piece in text.chunks(SCAN_AT) {
            self.buffer.extend_from_slice(piece);
            if self.buffer.len() >= SCAN_AT + 2 * REACH {
                self.search(self.buffer.len() - REACH);
            }
        }
    }

    /// Passes over text that holds no secret, and that has so many line feeds.
    pub fn skip(&mut self, breaks: u64) {
        self.push(b" ");
        for start in (0..breaks).step_by(SCAN_AT) {
            self.push(&vec![b'\n'; SCAN_AT.min((breaks - start) as usize)]);
        }
    }

    /// Returns each finding with its line, counted from 1.
    pub fn finish(mut self) -> Vec<(u64, Finding)> {
        self.search(self.buffer.len());
        self.findings
    }

    /// Takes the findings that start before `end`, and drops all but the last of that text.
    fn search(&mut self, end: usize) {
        let (mut line, mut counted) = (self.breaks + 1, 0);
        for finding in self.scanner.find(&self.buffer) {
            if (self.searched..end).contains(&finding.range.start) {
                line += count_breaks(&self.buffer[counted..finding.range.start]);
                counted = finding.range.start;
                self.findings.push((line, finding));
            }
        }
        // A run of backslashes may be endless, so the cut looks back only so far.
        let earliest = end.saturating_sub(2 * REACH);
        let cut = earliest + escape_start(&self.buffer[earliest..], end.saturating_sub(REACH) - earliest);
        self.breaks += count_breaks(&self.buffer[..cut]);
        self.buffer.drain(..cut);
        self.searched = end - cut;
    }
}

#[cfg(test)]
mod tests {
    use super::{SCAN_AT, Scanner, Stream};

    #[test]
    fn a_stream_finds_each_secret_once_wherever_it_is_cut() {
        let (scanner, mut random) = (Scanner::new(&[]).unwrap(), fastrand::Rng::with_seed(1));
        let mut text = Vec::new();
        while text.len() < 3 * SCAN_AT {
            let key: String = (0..36).map(|_| random.alphanumeric()).collect();
            text.extend(format!("{}\\n\\u0067hp_{key}\n", " ".repeat(random.usize(..400))).bytes());
        }
        let mut stream = Stream::new(&scanner);
        for piece in text.chunks(70_001) {
            stream.push(piece);
        }
        let found = stream.finish();
        let expected = scanner.find(&text);
        assert!(
            found.len() > 10_000
                && found.iter().map(|(_, each)| &each.secret).eq(expected.iter().map(|each| &each.secret))
        );
        assert_eq!(found.last().unwrap().0, memchr::memchr_iter(b'\n', &text).count() as u64);
    }
}
