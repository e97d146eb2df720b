//! Erased texts, such as keys. Their lengths and salted hashes are enough to find them in any spelling.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::base64::symbols_of;
use crate::hash::Algorithm;
use crate::secrets::{MAX_LEN, MAX_SPELLING, View, blank, is_blank};
use crate::{Error, Result, cipher};

/// This is also the length of the end by which a text is looked for.
const MIN_LEN: usize = 8;
/// A text with fewer distinct bytes stands in files by chance.
const MIN_VARIETY: usize = 5;
/// A line of a private key that is this long is a secret by itself.
const MIN_KEY_LINE: usize = 20;
/// This many symbols show that a blob is a part of a text.
const SAMPLE: usize = 32;

type Salt = [u8; 16];

#[derive(Clone, Serialize, Deserialize)]
pub struct ErasedText {
    size: usize,
    #[serde(with = "hex")]
    salt: Salt,
    /// A hash of its last eight bytes, which rules out nearly every place.
    end: u16,
    #[serde(with = "hex")]
    sha256: [u8; 32],
    /// The text itself, while it is being erased.
    #[serde(skip)]
    plain: Option<Vec<u8>>,
}

/// Returns the function that hashes eight bytes.
fn end_hasher(salt: &Salt) -> impl Fn(&[u8]) -> u16 {
    let number = |bytes: &[u8]| u64::from_le_bytes(bytes.first_chunk().copied().unwrap_or_default());
    let (mask, factor) = (number(salt), number(&salt[8..]) | 1);
    move |bytes| ((number(bytes) ^ mask).wrapping_mul(factor) >> 48) as u16
}

fn salted(salt: &Salt, text: &[u8]) -> [u8; 32] {
    Algorithm::Sha256.hash(&[salt, text].concat()).0
}

impl ErasedText {
    fn new(text: Vec<u8>, salt: Salt) -> Self {
        let end = end_hasher(&salt)(&text[text.len() - MIN_LEN..]);
        Self { size: text.len(), salt, end, sha256: salted(&salt, &text), plain: Some(text) }
    }

    pub fn is_valid(&self) -> bool {
        (MIN_LEN..=MAX_LEN).contains(&self.size)
    }
}

/// Refuses a text that is too short, too plain or too long to be erased as a secret.
pub fn check_erasable(text: &[u8]) -> Result<()> {
    let text = View::of(text).text;
    let cause = if text.len() < MIN_LEN || text.iter().collect::<BTreeSet<_>>().len() < MIN_VARIETY {
        format!(
            "too short to be a secret: it needs {MIN_LEN} characters, {MIN_VARIETY} of them different; add what stands beside it"
        )
    } else if text.len() > MAX_LEN {
        format!("longer than {MAX_LEN} bytes; give only the secret")
    } else {
        return Ok(());
    };
    Err(Error::Argument(format!("nothing was erased, since the text is {cause}")))
}

/// A tool may show a private key with numbers or an indent before each line, so its lines are erased too.
fn lines_of_key(text: &[u8]) -> Vec<Vec<u8>> {
    let is_symbol = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let runs = text.split(|byte| !is_symbol(byte)).filter(|run| run.len() >= MIN_KEY_LINE);
    // The first line of several says little but the key's type, and other keys may have it too.
    let is_key = text.starts_with(b"-----BEGIN");
    let lines: Vec<Vec<u8>> = runs.filter(|_| is_key).map(Vec::from).collect();
    let is_shared = usize::from(lines.len() > 1 && lines[0].starts_with(b"b3BlbnNzaC1rZXk"));
    lines.into_iter().skip(is_shared).filter(|line| check_erasable(line).is_ok()).collect()
}

/// The texts that have one salt, by the hashes of their ends.
struct Group {
    salt: Salt,
    has_end: Box<[bool]>,
    by_end: HashMap<u16, Vec<ErasedText>>,
}

/// Texts that are searched for together.
#[derive(Default)]
pub struct ErasedTexts {
    groups: Vec<Group>,
    /// Any spelling of any of them fits in this many bytes.
    pub reach: usize,
}

impl ErasedTexts {
    pub fn new<'a>(texts: impl IntoIterator<Item = &'a ErasedText>) -> Self {
        let (mut groups, mut longest) = (BTreeMap::new(), 0);
        for text in texts {
            let new =
                || Group { salt: text.salt, has_end: vec![false; 1 << 16].into(), by_end: HashMap::new() };
            let group = groups.entry(text.salt).or_insert_with(new);
            group.has_end[usize::from(text.end)] = true;
            group.by_end.entry(text.end).or_default().push(text.clone());
            longest = longest.max(text.size);
        }
        Self { groups: groups.into_values().collect(), reach: longest * MAX_SPELLING }
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// Returns what stands for these secrets, in a store that has erased `self` before.
    pub fn add(&self, secrets: &[Vec<u8>]) -> Result<Vec<ErasedText>> {
        // One salt for all lets one pass find them, and gives the same text the same tombstone.
        let salt = self.groups.first().map_or_else(cipher::random, |group| Ok(group.salt))?;
        let mut texts = BTreeSet::new();
        for secret in secrets {
            check_erasable(secret)?;
            let text = View::of(secret).text;
            texts.extend(lines_of_key(&text));
            texts.insert(text);
        }
        let new = |texts: &BTreeSet<Vec<u8>>| {
            texts.iter().map(|text| ErasedText::new(text.clone(), salt)).collect()
        };
        let own: Vec<ErasedText> = new(&texts);
        // The store has a secret with asterisks in it, if a part of that was erased earlier.
        let own = Self::new(&own);
        let earlier =
            Self::new(self.texts().filter(|text| !own.texts().any(|each| each.sha256 == text.sha256)));
        let blanked: Vec<_> = texts.iter().filter_map(|text| earlier.blanked(text)).collect();
        texts.extend(
            blanked.into_iter().filter(|text| check_erasable(text).is_ok() && !text.starts_with(b"-----")),
        );
        Ok(new(&texts))
    }

    fn texts(&self) -> impl Iterator<Item = &ErasedText> {
        self.groups.iter().flat_map(|group| group.by_end.values().flatten())
    }

    /// Returns the places of all copies, in order. Those that overlap are one.
    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        if self.is_empty() {
            return Vec::new();
        }
        // A backslash before a secret may be no escape, so the text is searched both ways.
        let (view, mut places) = (View::of(text), self.find_exactly(text));
        if view.has_escapes() {
            places.extend(self.find_exactly(&view.text).into_iter().map(|place| view.original(place)));
        }
        places.sort_by_key(|place| place.start);
        places.dedup_by(|next, place| {
            let overlaps = next.start < place.end;
            place.end = if overlaps { place.end.max(next.end) } else { place.end };
            overlaps
        });
        places
    }

    fn find_exactly(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut places = Vec::new();
        for Group { salt, has_end, by_end } in &self.groups {
            let (hash, has_end) = (end_hasher(salt), &has_end[..1 << 16]);
            let ends =
                text.windows(MIN_LEN).enumerate().filter(|(_, bytes)| has_end[usize::from(hash(bytes))]);
            for (offset, bytes) in ends {
                let end = offset + MIN_LEN;
                for each in by_end[&hash(bytes)].iter().filter(|each| each.size <= end) {
                    let place = end - each.size..end;
                    places.extend((salted(salt, &text[place.clone()]) == each.sha256).then_some(place));
                }
            }
        }
        places
    }

    /// Returns the text with asterisks in place of each copy, or `None` if it has none.
    pub fn blanked(&self, text: &[u8]) -> Option<Vec<u8>> {
        let places = self.find(text);
        let mut blanked = (!places.is_empty()).then(|| text.to_vec())?;
        for place in places {
            blank(&mut blanked, place);
        }
        Some(blanked)
    }

    /// Blanks each copy that begins in `before` and ends in `text`, and returns how many they are.
    pub fn blank_across(&self, before: &mut [u8], text: &mut [u8]) -> u64 {
        let len = text.len().min(self.reach);
        let mut joined = [before, &text[..len]].concat();
        let mut places = self.find(&joined);
        places.retain(|place| place.start < before.len() && before.len() < place.end);
        for place in &places {
            blank(&mut joined, place.clone());
        }
        before.copy_from_slice(&joined[..before.len()]);
        text[..len].copy_from_slice(&joined[before.len()..]);
        places.len() as u64
    }

    /// Whether `earlier` is the beginning of `later`, except that it ends with the first part of a secret which
    /// `later` has blanked. Half a secret cannot be recognised by itself.
    pub fn ends_in_blanked(&self, earlier: &[u8], later: &[u8]) -> bool {
        let common = earlier.iter().zip(later).take_while(|(one, other)| one == other).count();
        let is_blanked = |(old, new): (&u8, &u8)| old == new || is_blank(*new);
        earlier.len() < later.len()
            && earlier.len() - common < self.reach
            && earlier.iter().zip(later).skip(common).all(is_blanked)
    }

    /// Whether a blob is base64 that holds one of the texts or, while that is being erased, a part of one.
    pub fn has_part(&self, content: &[u8]) -> bool {
        let symbols = symbols_of(content);
        let sample = symbols.get(symbols.len() / 2..symbols.len() / 2 + SAMPLE);
        let has_sample = |plain: &Vec<u8>| {
            let joined: Vec<u8> = plain.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
            sample.is_some_and(|sample| memchr::memmem::find(&joined, sample).is_some())
        };
        let url_safe = symbols.iter().map(|symbol| match symbol {
            b'+' => b'-',
            b'/' => b'_',
            other => *other,
        });
        [&url_safe.collect(), &symbols].iter().any(|text| !self.find(text).is_empty())
            || self.texts().filter_map(|text| text.plain.as_ref()).any(has_sample)
    }
}
