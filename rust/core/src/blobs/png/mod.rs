//! Turns a PNG into a lossless WebP with a recipe, and that into the very same PNG. It knows nothing of a store.

mod budget;
mod chunks;
mod deflate;
mod pixels;
#[cfg(test)]
mod tests;
mod webp;

use std::io;

use serde::{Deserialize, Serialize};

use self::budget::Reservation;
use self::chunks::Envelope;
use self::pixels::Layout;
pub use self::webp::{HEAD_LEN, HEADER_LEN, Header, seal};
use crate::hash::{Algorithm, Digest};
use crate::work::Work;
use crate::{Error, Result};

/// The size of the largest PNG that is recompressed.
pub const MAX_SIZE: u64 = 8 << 20;
const MAX_RECIPE_LEN: usize = 2 << 20;
const RECIPE_LEVEL: i32 = 9;
/// About how many bytes of memory a pixel needs on the way to WebP, and on the way back.
const MEMORY_TO_RECOMPRESS: usize = 40;
const MEMORY_TO_REBUILD: usize = 24;

/// All of a PNG that its pixels do not tell.
#[derive(Serialize, Deserialize)]
struct Recipe<'a> {
    #[serde(borrow)]
    envelope: Envelope<'a>,
    /// The filter type of each row.
    filters: &'a [u8],
    zlib_header: [u8; 2],
    corrections: &'a [u8],
    /// The checksum after the deflate stream, and whatever follows it in the image data.
    zlib_trailer: &'a [u8],
}

/// Returns the WebP file for a PNG of that digest, if it rebuilds the PNG exactly and is a tenth smaller.
pub fn recompress(png: &[u8], digest: Digest, work: &Work) -> Result<Option<Vec<u8>>> {
    let Some((envelope, stream)) = Envelope::open(png).filter(|_| png.len() as u64 <= MAX_SIZE) else {
        return Ok(None);
    };
    let Some(layout) = Layout::of(envelope.before) else { return Ok(None) };
    let _memory = Reservation::new(layout.pixel_count() * MEMORY_TO_RECOMPRESS, work)?;
    let file = to_webp(&Header::of(png, digest), envelope, &stream, &layout, work);
    let file = file.filter(|file| {
        let rebuilt = || {
            let (_, recipe, picture) = webp::open(file)?;
            to_png(&postcard::from_bytes(&decompress(recipe)?).ok()?, &layout, picture, work).ok()
        };
        file.len() * 10 <= png.len() * 9 && rebuilt().is_some_and(|rebuilt| rebuilt == png)
    });
    // The codecs give up alike for Ctrl-C and for a file that they cannot take.
    work.check().map(|()| file)
}

/// The reverse of [`recompress`]. Any file takes bounded time and memory, and a wrong one is `InvalidData`.
pub fn rebuild(file: &[u8], algorithm: Algorithm, work: &Work) -> io::Result<Vec<u8>> {
    let (header, recipe, picture) = webp::open(file).ok_or_else(damaged)?;
    if header.version != webp::VERSION {
        let cause = "a later version of chatmedia has recompressed it; upgrade chatmedia";
        return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
    }
    let recipe = decompress(recipe).ok_or_else(damaged)?;
    let recipe: Recipe = postcard::from_bytes(&recipe).map_err(|_| damaged())?;
    let layout = Layout::of(recipe.envelope.before).ok_or_else(damaged)?;
    let interrupted = |error: Error| io::Error::other(error);
    let _memory = Reservation::new(layout.pixel_count() * MEMORY_TO_REBUILD, work).map_err(interrupted)?;
    let png = to_png(&recipe, &layout, picture, work);
    work.check().map_err(interrupted)?;
    let png = png?;
    if Header::of(&png, algorithm.hash(&png)) == header { Ok(png) } else { Err(damaged()) }
}

fn to_webp(
    header: &Header,
    envelope: Envelope,
    stream: &[u8],
    layout: &Layout,
    work: &Work,
) -> Option<Vec<u8>> {
    let (zlib_header, stream) = stream.split_first_chunk()?;
    let inflated = deflate::inflate(stream, layout.filtered_len())?;
    let (filters, rgba) = layout.to_rgba(inflated.rows.text())?;
    let recipe = Recipe {
        envelope,
        filters: &filters,
        zlib_header: *zlib_header,
        corrections: &inflated.corrections,
        zlib_trailer: stream.get(inflated.stream_len..)?,
    };
    let recipe = postcard::to_allocvec(&recipe).ok().filter(|recipe| recipe.len() <= MAX_RECIPE_LEN)?;
    drop(inflated);
    let picture = webp::encode(&rgba, layout.width, layout.height, work)?;
    Some(webp::join(header, &zstd::bulk::compress(&recipe, RECIPE_LEVEL).ok()?, &picture))
}

fn to_png(recipe: &Recipe, layout: &Layout, picture: &[u8], work: &Work) -> io::Result<Vec<u8>> {
    let rgba = webp::decode(picture, layout.width, layout.height).ok_or_else(damaged)?;
    let rows = layout.to_filtered(&rgba, recipe.filters).ok_or_else(damaged)?;
    drop(rgba);
    let deflated = deflate::deflate(&rows, recipe.corrections, work)?;
    if deflated.len() as u64 > MAX_SIZE {
        return Err(damaged());
    }
    recipe
        .envelope
        .close(&[&recipe.zlib_header, &deflated[..], recipe.zlib_trailer].concat())
        .ok_or_else(damaged)
}

fn decompress(recipe: &[u8]) -> Option<Vec<u8>> {
    zstd::bulk::decompress(recipe, MAX_RECIPE_LEN).ok()
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "its PNG cannot be rebuilt from its WebP file")
}
