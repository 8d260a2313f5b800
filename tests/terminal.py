"""An interactive mnbcli subprocess on a pseudo-terminal."""

import os
import pty
import select

from tests.helpers import start_cli, strip_ansi_styles

_READ_TIMEOUT_SECONDS = 60


class PseudoTerminal:
    """Runs mnbcli with `arguments` on an 80-column terminal, and kills it on exit."""

    def __init__(self, *arguments):
        self._master_fd, slave_fd = pty.openpty()
        environment = os.environ | {"TERM": "xterm", "COLUMNS": "80"}
        self.process = start_cli(
            *arguments, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd, env=environment
        )
        os.close(slave_fd)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master_fd)

    def send_keys(self, keys="", until="q  quit"):
        """Send `keys`, and return the unstyled output that follows, once it contains `until`."""
        os.write(self._master_fd, keys.encode())
        output = b""
        while until.encode() not in output:
            readable, _, _ = select.select([self._master_fd], [], [], _READ_TIMEOUT_SECONDS)
            assert readable, output
            output += os.read(self._master_fd, 2**16)
        return strip_ansi_styles(output.decode()).replace("\r\n", "\n")
