//! The signatures that give a blob its extension.
//!
//! This table is part of the store's format and must not change: a better guess belongs in the gate.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileType(u8);

/// How many leading bytes [`FileType::of`] looks at.
pub const SIGNATURE_LEN: usize = 16;

const TYPES: [(&str, &str); 26] = [
    ("bin", "application/octet-stream"),
    ("png", "image/png"),
    ("jpg", "image/jpeg"),
    ("gif", "image/gif"),
    ("webp", "image/webp"),
    ("pdf", "application/pdf"),
    ("heic", "image/heic"),
    ("heif", "image/heif"),
    ("avif", "image/avif"),
    ("tiff", "image/tiff"),
    ("bmp", "image/bmp"),
    ("mp3", "audio/mpeg"),
    ("wav", "audio/wav"),
    ("aiff", "audio/aiff"),
    ("aac", "audio/aac"),
    ("flac", "audio/flac"),
    ("ogg", "audio/ogg"),
    ("m4a", "audio/mp4"),
    ("mp4", "video/mp4"),
    ("webm", "video/webm"),
    ("mov", "video/quicktime"),
    ("avi", "video/x-msvideo"),
    ("mpg", "video/mpeg"),
    ("flv", "video/x-flv"),
    ("wmv", "video/x-ms-wmv"),
    ("3gp", "video/3gpp"),
];

impl FileType {
    pub const UNKNOWN: Self = Self(0);
    pub const PNG: Self = Self(1);

    pub fn all() -> impl Iterator<Item = Self> {
        (0..TYPES.len() as u8).map(Self)
    }

    pub fn of(bytes: &[u8]) -> Self {
        let extension = extension(bytes);
        Self::all().find(|known| known.extension() == extension).unwrap_or(Self::UNKNOWN)
    }

    pub fn from_mime_type(mime_type: &str) -> Self {
        Self::all().find(|known| known.mime_type() == mime_type).unwrap_or(Self::UNKNOWN)
    }

    pub fn extension(self) -> &'static str {
        TYPES[usize::from(self.0)].0
    }

    pub fn mime_type(self) -> &'static str {
        TYPES[usize::from(self.0)].1
    }
}

fn extension(bytes: &[u8]) -> &'static str {
    let at = |offset: usize, magic: &[u8]| bytes.get(offset..offset + magic.len()) == Some(magic);
    match bytes {
        [0xff, 0xd8, 0xff, ..] => "jpg",
        _ if at(0, b"\x89PNG\r\n\x1a\n") => "png",
        _ if at(0, b"GIF87a") || at(0, b"GIF89a") => "gif",
        _ if at(0, b"RIFF") && at(8, b"WEBP") => "webp",
        _ if at(0, b"RIFF") && at(8, b"WAVE") => "wav",
        _ if at(0, b"RIFF") && at(8, b"AVI ") => "avi",
        _ if at(0, b"FORM") && (at(8, b"AIFF") || at(8, b"AIFC")) => "aiff",
        _ if at(0, b"%PDF-") => "pdf",
        _ if at(0, b"II*\0") || at(0, b"MM\0*") => "tiff",
        _ if at(0, b"BM") && at(6, b"\0\0\0\0") => "bmp",
        _ if at(0, b"fLaC") => "flac",
        _ if at(0, b"OggS") => "ogg",
        _ if at(0, b"FLV\x01") => "flv",
        _ if at(0, b"\x1a\x45\xdf\xa3") => "webm",
        _ if at(0, b"\x30\x26\xb2\x75\x8e\x66\xcf\x11") => "wmv",
        [_, _, _, _, b'f', b't', b'y', b'p', a, b, c, d, ..] => match &[*a, *b, *c, *d] {
            b"heic" | b"heix" | b"hevc" | b"hevx" | b"heim" | b"heis" => "heic",
            b"mif1" | b"msf1" => "heif",
            b"avif" | b"avis" => "avif",
            b"M4A " | b"M4B " => "m4a",
            b"qt  " => "mov",
            [b'3', b'g', ..] => "3gp",
            _ => "mp4",
        },
        _ if at(4, b"moov") || at(4, b"mdat") || at(4, b"wide") => "mov",
        [0, 0, 1, 0xba | 0xb3, ..] => "mpg",
        [0xff, 0xf0 | 0xf1 | 0xf8 | 0xf9, ..] => "aac",
        [b'I', b'D', b'3', 2..=4, ..] | [0xff, 0xe2 | 0xe3 | 0xf2 | 0xf3 | 0xfa | 0xfb, ..] => "mp3",
        _ => "bin",
    }
}
