//! Converts between a PNG's filtered rows and RGBA pixels. No PNG library can repeat a given choice of filters.

use foldhash::HashMap;

use super::chunks::chunks;

/// The longest side that a WebP can have.
const MAX_SIDE: usize = 16_383;
/// This takes a screen of 2560 by 1600. Memory and the time of a read grow with the pixels.
const MAX_PIXELS: usize = 1 << 22;

type Rgba = [u8; 4];

enum Colour {
    /// A sample is an index into these. Grey is a palette too.
    Palette(Vec<Rgba>),
    GreyAlpha,
    Rgb,
    Rgba,
}

pub struct Layout {
    pub width: usize,
    pub height: usize,
    colour: Colour,
    bits_per_pixel: usize,
}

impl Layout {
    /// Reads the chunks before the image data. Returns `None` for a picture that one WebP frame cannot show.
    pub fn of(start: &[u8]) -> Option<Self> {
        let find = |wanted: &[u8; 4]| chunks(start).find(|(kind, _)| *kind == wanted).map(|(_, data)| data);
        let (width, rest) = find(b"IHDR")?.split_first_chunk()?;
        let (height, rest) = rest.split_first_chunk()?;
        let (width, height) = (u32::from_be_bytes(*width) as usize, u32::from_be_bytes(*height) as usize);
        // The last zero rules out interlacing.
        let &[depth, colour_type, 0, 0, 0] = rest else { return None };
        let (colour, samples) = match (colour_type, depth, find(b"tRNS")) {
            (0, 1 | 2 | 4 | 8, None) => {
                let greys = (0..=255).step_by(255 / ((1 << depth) - 1));
                (Colour::Palette(greys.map(|grey| [grey, grey, grey, 255]).collect()), 1)
            }
            (3, 1 | 2 | 4 | 8, alphas) => {
                let alphas = alphas.unwrap_or_default().iter().chain(std::iter::repeat(&255));
                let colours = find(b"PLTE")?.as_chunks().0.iter().zip(alphas).take(1 << depth);
                (Colour::Palette(colours.map(|(&[r, g, b], &alpha)| [r, g, b, alpha]).collect()), 1)
            }
            (2, 8, None) => (Colour::Rgb, 3),
            (4, 8, _) => (Colour::GreyAlpha, 2),
            (6, 8, _) => (Colour::Rgba, 4),
            _ => return None,
        };
        let fits =
            [width, height].iter().all(|side| (1..=MAX_SIDE).contains(side)) && width * height <= MAX_PIXELS;
        let bits_per_pixel = samples * usize::from(depth);
        (fits && find(b"acTL").is_none()).then_some(Self { width, height, colour, bits_per_pixel })
    }

    pub fn pixel_count(&self) -> usize {
        self.width * self.height
    }

    fn row_len(&self) -> usize {
        (self.width * self.bits_per_pixel).div_ceil(8)
    }

    /// The length of all rows, each with its filter type.
    pub fn filtered_len(&self) -> usize {
        (1 + self.row_len()) * self.height
    }

    /// How many bytes a filter looks to the left. Our rows begin with as many zeros.
    fn margin(&self) -> usize {
        self.bits_per_pixel.div_ceil(8)
    }

    /// Returns the filter type of each row, and the pixels.
    pub fn to_rgba(&self, filtered: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
        let (margin, mut filters) = (self.margin(), Vec::new());
        let [mut row, mut above] = [(); 2].map(|()| vec![0u8; margin + self.row_len()]);
        let mut rgba = vec![[0; 4]; self.pixel_count()];
        for (line, pixels) in filtered.chunks_exact(1 + self.row_len()).zip(rgba.chunks_exact_mut(self.width))
        {
            let (&filter, differences) = line.split_first().filter(|(filter, _)| **filter <= PAETH)?;
            for (at, difference) in differences.iter().enumerate() {
                row[margin + at] =
                    difference.wrapping_add(predict(filter, row[at], above[margin + at], above[at]));
            }
            self.expand(&row[margin..], pixels)?;
            filters.push(filter);
            std::mem::swap(&mut row, &mut above);
        }
        Some((filters, rgba.into_flattened()))
    }

    /// The reverse of [`Self::to_rgba`], unless the PNG had two indices for a colour or bits set after a row's end.
    pub fn to_filtered(&self, rgba: &[u8], filters: &[u8]) -> Option<Vec<u8>> {
        let indices = match &self.colour {
            Colour::Palette(palette) => palette.iter().copied().zip(0..=u8::MAX).rev().collect(),
            _ => HashMap::default(),
        };
        let (margin, mut filtered) = (self.margin(), Vec::with_capacity(self.filtered_len()));
        let [mut row, mut above] = [(); 2].map(|()| vec![0u8; margin + self.row_len()]);
        for (pixels, &filter) in rgba.as_chunks().0.chunks_exact(self.width).zip(filters) {
            self.contract(pixels, &indices, &mut row[margin..])?;
            let append = [append::<0>, append::<1>, append::<2>, append::<3>, append::<PAETH>];
            append.get(usize::from(filter))?(&row, &above, margin, &mut filtered);
            std::mem::swap(&mut row, &mut above);
        }
        (filters.len() == self.height).then_some(filtered)
    }

    /// The byte of a row that holds a pixel's index, and how far left it is shifted in there.
    fn place(&self, pixel: usize) -> (usize, usize) {
        let bit = pixel * self.bits_per_pixel;
        (bit / 8, 8 - self.bits_per_pixel - bit % 8)
    }

    fn expand(&self, row: &[u8], pixels: &mut [Rgba]) -> Option<()> {
        match &self.colour {
            Colour::Palette(palette) => {
                for (at, pixel) in pixels.iter_mut().enumerate() {
                    let (byte, shift) = self.place(at);
                    *pixel = *palette.get(usize::from(row[byte] >> shift) % (1 << self.bits_per_pixel))?;
                }
            }
            Colour::GreyAlpha => {
                convert(row.as_chunks().0, pixels, |[grey, alpha]| [grey, grey, grey, alpha]);
            }
            Colour::Rgb => convert(row.as_chunks().0, pixels, |[r, g, b]| [r, g, b, 255]),
            Colour::Rgba => pixels.as_flattened_mut().copy_from_slice(row),
        }
        Some(())
    }

    fn contract(&self, pixels: &[Rgba], indices: &HashMap<Rgba, u8>, row: &mut [u8]) -> Option<()> {
        match &self.colour {
            Colour::Palette(_) => {
                row.fill(0);
                for (at, pixel) in pixels.iter().enumerate() {
                    let (byte, shift) = self.place(at);
                    row[byte] |= indices.get(pixel)? << shift;
                }
            }
            Colour::GreyAlpha => convert(pixels, row.as_chunks_mut().0, |[grey, _, _, alpha]| [grey, alpha]),
            Colour::Rgb => convert(pixels, row.as_chunks_mut().0, |[r, g, b, _]| [r, g, b]),
            Colour::Rgba => row.copy_from_slice(pixels.as_flattened()),
        }
        Some(())
    }
}

fn convert<A: Copy, B>(from: &[A], to: &mut [B], change: impl Fn(A) -> B) {
    for (to, from) in to.iter_mut().zip(from) {
        *to = change(*from);
    }
}

const PAETH: u8 = 4;

/// Appends a row with its filter. The filter is a constant, so that the loop is vectorised.
fn append<const FILTER: u8>(row: &[u8], above: &[u8], margin: usize, filtered: &mut Vec<u8>) {
    filtered.push(FILTER);
    let bytes = row[margin..].iter().zip(row).zip(above[margin..].iter().zip(above));
    filtered.extend(
        bytes.map(|((byte, left), (up, corner))| byte.wrapping_sub(predict(FILTER, *left, *up, *corner))),
    );
}

#[inline]
fn predict(filter: u8, left: u8, up: u8, corner: u8) -> u8 {
    match filter {
        0 => 0,
        1 => left,
        2 => up,
        3 => left.midpoint(up),
        _ => {
            let (down, across) = (i16::from(up) - i16::from(corner), i16::from(left) - i16::from(corner));
            let (to_left, to_up, to_corner) = (down.abs(), across.abs(), (down + across).abs());
            let other = if to_up <= to_corner { up } else { corner };
            if to_left <= to_up.min(to_corner) { left } else { other }
        }
    }
}
