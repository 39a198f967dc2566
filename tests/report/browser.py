"""Drives headless Chromium over its DevTools pipe, with real mouse and key events."""

import json
import os
import select
import shutil
import subprocess

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --remote-debugging-pipe --window-size=1280,900"
)


def find_chromium():
    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    return next(filter(None, found), None) if os.name == "posix" else None


class Browser:
    def __init__(self, profile):
        sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []  # It refuses to start as root otherwise.
        command = [find_chromium(), *_FLAGS.split(), *sandbox, f"--user-data-dir={profile}"]
        # Chromium expects the pipe on descriptors 3 and 4.
        shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *command]
        self._process = subprocess.Popen(shell, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self._unread, self._sent, self._session, self.events = b"", 0, {}, []

    def open(self, path):
        self._session, self.events = {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.events.append(self._receive())
        self.run("new Promise(r => setInterval(() => document.querySelector('.drawn') && r(), 20))")

    def close(self):
        self._process.terminate()
        self._process.communicate(timeout=30)

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def call(self, method, **params):
        self._sent += 1
        message = {"id": self._sent, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (reply := self._receive()).get("id") != self._sent:
            self.events.append(reply)
        return reply["result"]

    def run(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def texts(self, selector):
        shown = f"[...document.querySelectorAll({selector!r})].filter(one => one.checkVisibility())"
        return self.run(f"{shown}.map(one => one.textContent)")

    def mouse(self, action, selector, across=0.5, down=0.5):
        """Press, move or release at a share of an element's width and height."""
        find = f"document.querySelector({selector!r})"
        box = self.run(
            f"{find}.scrollIntoView({{block: 'nearest'}}), {find}.getBoundingClientRect().toJSON()"
        )
        place = {"x": box["x"] + across * box["width"], "y": box["y"] + down * box["height"]}
        button = {} if action == "Moved" else {"button": "left", "clickCount": 1}
        self.call("Input.dispatchMouseEvent", type=f"mouse{action}", **place, **button)

    def click(self, selector, across=0.5, down=0.5):
        for action in ("Pressed", "Released"):
            self.mouse(action, selector, across, down)

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], 60)[0], f"no answer after {self.events[-3:]}"
            more = self._process.stdout.read(1 << 16)
            assert more, "Chromium exited"
            self._unread += more
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)
