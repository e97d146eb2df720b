//! A provider that is a local program: the request on its standard input, an event on each line of its output.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::exchange::Sender;
use super::{Body, Exchange, MAX_DOCUMENT, MAX_REPLY, Progress};
use crate::{Error, Result};

pub struct Program {
    pub path: PathBuf,
    pub arguments: Vec<String>,
    pub environment: Vec<(OsString, OsString)>,
    pub input: Body,
    /// For each silence.
    pub timeout: Duration,
}

impl Program {
    pub fn start(self) -> Result<Exchange> {
        let name = self.path.display().to_string();
        let failed = |cause| Error::Config(format!("cannot run {name}: {cause}"));
        // An empty folder, so that it finds no project's instructions.
        let folder = tempfile::tempdir().map_err(failed)?;
        let mut errors = tempfile::tempfile().map_err(failed)?;
        let mut command = Command::new(&self.path);
        command.args(self.arguments).env_clear().envs(self.environment).current_dir(&folder);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.try_clone().map_err(failed)?);
        let mut child = command.spawn().map_err(failed)?;
        let (input, output) = (child.stdin.take(), child.stdout.take());
        let child = Arc::new(Mutex::new(child));
        let stop = {
            let child = child.clone();
            move || drop(child.lock().kill())
        };
        let (alive, heartbeat) = mpsc::channel();
        Exchange::new(|sender| {
            let (watcher, watched, silent) = (sender.clone(), stop.clone(), format!("{name} timed out"));
            let program = name.clone();
            let jobs: [Box<dyn FnOnce() + Send>; 3] = [
                Box::new(move || drop(input.map(|input| write_line(input, self.input)))),
                Box::new(move || {
                    let ended = std::iter::repeat_with(|| heartbeat.recv_timeout(self.timeout))
                        .find_map(std::result::Result::err);
                    if ended == Some(RecvTimeoutError::Timeout) {
                        let _ = watcher.blocking_send(Err(Error::Network { cause: silent, retryable: true }));
                        watched();
                    }
                }),
                Box::new(move || {
                    let read =
                        output.map_or(Ok(()), |output| forward_lines(output, &program, &sender, &alive));
                    let outcome = match (read, wait(&child)) {
                        (Err(error), _) => Err(error),
                        (_, true) => Ok(Progress::End),
                        _ => {
                            let mut said = Vec::new();
                            let _ = errors.rewind().and_then(|()| errors.take(2000).read_to_end(&mut said));
                            let cause =
                                format!("{program} failed: {}", String::from_utf8_lossy(&said).trim());
                            Err(Error::Network { cause, retryable: false })
                        }
                    };
                    drop(folder);
                    let _ = sender.blocking_send(outcome);
                }),
            ];
            let started = jobs.into_iter().try_for_each(|job| thread::Builder::new().spawn(job).map(drop));
            started.inspect_err(|_| stop()).map_err(failed)?;
            Ok(stop)
        })
    }
}

fn write_line(mut input: impl Write, body: Body) -> Result<()> {
    let mut frames = body.into_frames();
    while let Some(frame) = frames.next()? {
        input.write_all(&frame).map_err(Error::stream)?;
    }
    input.write_all(b"\n").map_err(Error::stream)
}

fn forward_lines(
    output: ChildStdout,
    program: &str,
    sender: &Sender,
    alive: &mpsc::Sender<()>,
) -> Result<()> {
    let (mut output, mut total) = (BufReader::new(output), 0);
    loop {
        let mut line = Vec::new();
        let len =
            output.by_ref().take(MAX_DOCUMENT as u64).read_until(b'\n', &mut line).map_err(Error::stream)?;
        total += len;
        if len == MAX_DOCUMENT || total > MAX_REPLY {
            return Err(super::too_large(program));
        }
        let _ = alive.send(());
        // Other lines are a wrapper's or a runtime's chatter.
        let event = || Ok(Progress::Events(vec![String::from_utf8_lossy(&line).into_owned()]));
        if len == 0 || line.starts_with(b"{") && sender.blocking_send(event()).is_err() {
            return Ok(());
        }
    }
}

/// Whether the program succeeded. It is not waited for under the lock, which stopping it needs.
fn wait(child: &Mutex<Child>) -> bool {
    loop {
        let Some(status) = child.lock().try_wait().transpose() else {
            thread::sleep(Duration::from_millis(2));
            continue;
        };
        return status.is_ok_and(|status| status.success());
    }
}
