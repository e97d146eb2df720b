//! PDF's values as slices of its text. Nothing here builds a tree, so nesting costs nothing.

fn is_space(byte: u8) -> bool {
    byte == 0 || byte.is_ascii_whitespace()
}

fn word_len(text: &[u8]) -> usize {
    text.iter().take_while(|byte| !is_space(**byte) && !b"()<>[]/%".contains(byte)).count()
}

/// Skips white space and comments.
pub fn trimmed(mut text: &[u8]) -> &[u8] {
    loop {
        match text {
            [b'%', ..] => text = &text[memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len())..],
            [byte, rest @ ..] if is_space(*byte) => text = rest,
            _ => return text,
        }
    }
}

fn string_len(text: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match text.get(at)? {
            b'\\' => at += 1,
            b'(' => depth += 1,
            b')' if depth == 1 => return Some(at + 1),
            b')' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

pub fn token<'a>(text: &mut &'a [u8]) -> Option<&'a [u8]> {
    *text = trimmed(text);
    let len = match *text {
        [b'<', b'<', ..] | [b'>', b'>', ..] => 2,
        [b'<', ..] => memchr::memchr(b'>', text)? + 1,
        [b'(', ..] => string_len(text)?,
        [b'/', name @ ..] => 1 + word_len(name),
        _ => word_len(text).max(1),
    };
    text.split_off(..len)
}

/// Takes one value off the front: a token, a reference, or a whole array or dictionary.
pub fn value<'a>(text: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (start, mut depth) = (trimmed(text), 0_usize);
    loop {
        match token(text)? {
            b"<<" | b"[" => depth += 1,
            b">>" | b"]" => depth = depth.checked_sub(1)?,
            first if depth == 0 && number(first).is_some() => {
                let mut rest = *text;
                if token(&mut rest).and_then(number).is_some() && token(&mut rest) == Some(b"R") {
                    *text = rest;
                }
            }
            _ => {}
        }
        if depth == 0 {
            return Some(&start[..start.len() - text.len()]);
        }
    }
}

pub fn number(token: &[u8]) -> Option<usize> {
    str::from_utf8(token).ok()?.parse().ok()
}

/// The number of the object that a value refers to.
pub fn reference(mut value: &[u8]) -> Option<usize> {
    value.ends_with(b"R").then(|| number(token(&mut value)?))?
}

pub fn items(array: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = array.strip_prefix(b"[").unwrap_or_default();
    std::iter::from_fn(move || value(&mut rest))
}

pub fn entries(dictionary: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut rest = dictionary.strip_prefix(b"<<").unwrap_or_default();
    std::iter::from_fn(move || {
        // Viewers skip whatever stands where a key should.
        let key = std::iter::from_fn(|| value(&mut rest)).find(|key| key.starts_with(b"/"))?;
        Some((key, value(&mut rest)?))
    })
}

pub fn entry<'a>(dictionary: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    entries(dictionary).find(|(key, value)| is_name(key, name) && *value != b"null").map(|(_, value)| value)
}

pub fn has_type(dictionary: &[u8], name: &[u8]) -> bool {
    entry(dictionary, b"Type").is_some_and(|value| is_name(value, name))
}

/// Any letter of a name may be written in hex, as `#41`.
fn is_name(token: &[u8], name: &[u8]) -> bool {
    let after = |rest: &'_ [u8], letter: u8| match *rest {
        [b'#', high, low, ..] => hex::decode([high, low]).is_ok_and(|byte| byte == [letter]).then_some(3),
        [first, ..] => (first == letter).then_some(1),
        [] => None,
    };
    token.starts_with(b"/")
        && name.iter().try_fold(1, |at, letter| Some(at + after(&token[at..], *letter)?)) == Some(token.len())
}
