//! Packs and unpacks the caller's files and streams. A target file appears whole or not at all.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use super::compressed_pipe::packed_content;
use super::needs::Needs;
use super::pack_stream::pack_stream;
use super::packer::{Packer, Protect};
use super::plan::Missing;
use super::report::Report;
use super::source::{Source, open_source};
use super::unpack_stream::unpack_stream;
use super::window::window_size;
use crate::blobs::Blobs;
use crate::fs::TargetFile;
use crate::work::Work;
use crate::{Error, Result};

/// Pointers and short texts are gathered, and longer ones written from where they are.
const WRITE_AT: usize = 1 << 20;

pub enum Target<'a> {
    File(TargetPath<'a>),
    Stream(&'a mut (dyn Write + 'static)),
}

#[derive(Clone, Copy)]
pub struct TargetPath<'a> {
    pub path: &'a Path,
    pub overwrite: bool,
    /// Whether to write the file even if the input had no payload.
    pub without_payload: bool,
}

/// Packs a file or a stream.
///
/// `protect` must give the blobs a root. It is called before the target appears. Between two streams, a
/// reader may act on any part, so `protect_part` is also called before each is written.
pub fn pack_file(
    blobs: &Blobs,
    source: Source,
    target: Target,
    min_size: usize,
    protect_part: Protect,
    protect: impl FnOnce(Needs) -> Result<()>,
    work: &Work,
) -> Result<Report> {
    let mut packer = Packer::new(blobs, min_size, work)?;
    if matches!((&source, &target), (Source::Stream(_), Target::Stream(_))) {
        packer.protect = Some(protect_part);
    }
    let mut streams = Streams::open(source, target)?;
    streams.run(|source, target, _| pack_stream(&mut packer, source, target, window_size(blobs)))?;
    let (report, needs) = packer.finish();
    if report.payloads > 0 || streams.wanted_without_payload {
        // The Ctrl-C that is meant for us may also have ended the input early.
        work.check_now()?;
        protect(needs)?;
        streams.finish(blobs.storage.durable)?;
    }
    Ok(report)
}

pub fn unpack_file(blobs: &Blobs, source: Source, target: Target, work: &Work) -> Result<Report> {
    unpack_file_with(blobs, source, target, Missing::Error, work)
}

pub fn unpack_file_with(
    blobs: &Blobs,
    source: Source,
    target: Target,
    missing: Missing,
    work: &Work,
) -> Result<Report> {
    let is_stream = matches!(source, Source::Stream(_));
    let mut streams = Streams::open(source, target)?;
    if is_stream {
        streams.source = packed_content(streams.source).map_err(Error::stream)?;
    }
    let report = streams.run(|source, target, discardable| {
        unpack_stream(blobs, source, target, discardable, window_size(blobs), missing, work)
    })?;
    work.check_now()?;
    streams.finish(blobs.storage.durable)?;
    Ok(report)
}

struct Streams<'a> {
    source: Box<dyn Read + 'a>,
    /// The source's metadata, if it is a regular file.
    metadata: Option<Metadata>,
    sink: Sink<'a>,
    wanted_without_payload: bool,
}

enum Sink<'a> {
    Direct(Box<dyn Write + 'a>),
    Staged(TargetFile),
}

impl<'a> Streams<'a> {
    fn open(source: Source<'a>, target: Target<'a>) -> Result<Self> {
        if let (Source::Path(source), Target::File(target)) = (&source, &target)
            && source.is_file()
            && fs::canonicalize(source).ok() == fs::canonicalize(target.path).ok()
        {
            return Err(Error::Argument(format!(
                "{} is both source and target; name another target",
                source.display()
            )));
        }
        let (source, metadata) = open_source(source)?;
        let (sink, wanted_without_payload) = match target {
            Target::Stream(stream) => (Sink::Direct(Box::new(stream)), true),
            Target::File(file) => (open_sink(file).map_err(Error::file(file.path))?, file.without_payload),
        };
        Ok(Self { source, metadata, sink, wanted_without_payload })
    }

    fn run<T>(
        &mut self,
        job: impl FnOnce(&mut dyn Read, &mut BufWriter<&mut dyn Write>, bool) -> Result<T>,
    ) -> Result<T> {
        let (target, discardable): (&mut dyn Write, _) = match &mut self.sink {
            Sink::Direct(stream) => (stream, false),
            Sink::Staged(staged) => (staged, true),
        };
        let mut target = BufWriter::with_capacity(WRITE_AT, target);
        let result = job(&mut self.source, &mut target, discardable);
        // The writer is taken apart, since dropping it would write again after a failure.
        let (target, rest) = target.into_parts();
        result.and_then(|value| {
            target.write_all(&rest.unwrap_or_default()).map(|()| value).map_err(Error::stream)
        })
    }

    fn finish(self, durable: bool) -> Result<()> {
        match self.sink {
            Sink::Direct(mut stream) => stream.flush().map_err(Error::stream),
            Sink::Staged(staged) => {
                let failed = Error::file(staged.path.clone());
                staged.publish(self.metadata.as_ref(), durable).map_err(failed)
            }
        }
    }
}

fn open_sink(target: TargetPath<'_>) -> io::Result<Sink<'static>> {
    // Renaming over a device or a named pipe would replace it.
    if fs::metadata(target.path).is_ok_and(|existing| !existing.is_file()) {
        return Ok(Sink::Direct(Box::new(File::options().write(true).open(target.path)?)));
    }
    TargetFile::create(target.path, target.overwrite).map(Sink::Staged)
}
