"""A worker within the test's own process, which so loads torch once. Its messages still go through their files."""

import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

from LungReconLib.core.message_files import write_message
from LungReconLib.worker import server


class InlineWorker:
    def __init__(self, python, workspace, package_folders=()):
        self.folder, self.alive = Path(tempfile.mkdtemp(prefix="worker-", dir=workspace)), True

    def ask(self, step, arguments, keywords):
        write_message(self.folder / "request.message", [step, arguments, keywords])

    def replies(self):
        replies = []
        with chdir(self.folder), patch.object(server, "_send", lambda **reply: replies.append(reply)):
            server.answer(Path("request.message"))
        return replies

    def stop(self):
        self.alive = False
