"""Asks the operating system whether a program has a file open for writing."""

import errno
import signal
import subprocess
import sys
from pathlib import Path

# The full path keeps a program of the same name in PATH from being run.
_MACOS_LSOF = "/usr/sbin/lsof"
_LSOF_TIMEOUT = 60


def is_open_for_writing(path: Path) -> bool:
    """Returns False on systems other than Linux, macOS and Windows, which are not asked."""
    if sys.platform == "linux":
        return _read_lease_is_refused(path)
    if sys.platform == "win32":
        return _open_that_denies_writers_fails(path)
    if sys.platform == "darwin":
        return lsof_lists_a_writer(path, _MACOS_LSOF)
    return False


def lsof_lists_a_writer(path: Path, lsof: str) -> bool:
    """Raises `OSError` if `lsof` gives no answer, so that the caller does not take that for a no."""
    # -w drops warnings about unrelated mounts, -l, -n and -P save look-ups, and -F prints one field a line.
    command = [lsof, "-w", "-l", "-n", "-P", "-F", "a", "--", str(path.resolve())]
    failed = "lsof could not tell whether a program is writing to it, so it was kept"
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_LSOF_TIMEOUT)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise OSError(f"{failed}: {error}") from error
    # The exit code is 1 both for an error and for a file that nobody has open. Only an error has a message.
    if result.returncode not in (0, 1) or (result.returncode == 1 and result.stderr):
        cause = result.stderr.decode(errors="replace").partition("\n")[0]
        raise OSError(f"{failed}: {cause or f'it ended with code {result.returncode}'}")
    # The field "a" is the access mode: "r" to read, "w" to write, "u" for both.
    return any(line in (b"aw", b"au") for line in result.stdout.splitlines())


if sys.platform == "linux":
    import fcntl

    def _read_lease_is_refused(path: Path) -> bool:
        """Asks for a read lease, to learn whether the file has a writer.

        Linux grants a read lease only on a file that has no writer. Closing the file ends the lease.
        """
        with path.open("rb") as file:
            try:
                # A writer that arrives breaks the lease with a signal. The default, SIGIO, would kill us.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except OSError as error:
                # Other errors mean that the file is another user's, or that its file system has no leases.
                return error.errno == errno.EAGAIN
        return False


if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _GENERIC_READ = 0x8000_0000
    _FILE_SHARE_READ = 1
    _FILE_SHARE_DELETE = 4
    _OPEN_EXISTING = 3
    _ERROR_SHARING_VIOLATION = 32
    _INVALID_HANDLE_VALUE = wintypes.HANDLE(-1).value

    _kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel32.CreateFileW.restype = wintypes.HANDLE
    _kernel32.CreateFileW.argtypes = (
        wintypes.LPCWSTR,  # name
        wintypes.DWORD,  # access
        wintypes.DWORD,  # share mode
        wintypes.LPVOID,  # security attributes
        wintypes.DWORD,  # creation disposition
        wintypes.DWORD,  # flags
        wintypes.HANDLE,  # template
    )
    _kernel32.CloseHandle.argtypes = (wintypes.HANDLE,)

    def _open_that_denies_writers_fails(path: Path) -> bool:
        """Windows refuses an open without FILE_SHARE_WRITE while any handle has write access to the file."""
        share_mode = _FILE_SHARE_READ | _FILE_SHARE_DELETE
        handle = _kernel32.CreateFileW(str(path), _GENERIC_READ, share_mode, None, _OPEN_EXISTING, 0, None)
        if handle != _INVALID_HANDLE_VALUE:
            _kernel32.CloseHandle(handle)
            return False
        code = ctypes.get_last_error()
        if code == _ERROR_SHARING_VIOLATION:
            return True
        raise ctypes.WinError(code)
