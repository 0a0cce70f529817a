"""Drives headless Chromium over its DevTools pipe, with a real pointer and keyboard."""

import base64
import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

PROGRAM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
]


class Browser:
    """One tab. An exception in the page, or a request for anything but the page, is added to `faults`."""

    def __init__(self, profile: Path) -> None:
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        # Chromium reads commands from descriptor 3 and answers on 4.
        redirected = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
        command = [*redirected, str(PROGRAM), *FLAGS, *as_root, f"--user-data-dir={profile}"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.unread = b""
        self.last_id = 0
        self.session: dict[str, str] = {}
        self.faults: list[str] = []
        self.is_loaded = False
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Log"):
            self.call(f"{domain}.enable")
        self.resize(1440, 900)

    def close(self) -> None:
        """Chromium ends when its pipe is closed."""
        self.process.communicate()

    def receive(self) -> dict[str, Any]:
        assert self.process.stdout
        while b"\0" not in self.unread:
            chunk = os.read(self.process.stdout.fileno(), 1 << 20)
            assert chunk, "Chromium has ended"
            self.unread += chunk
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        event = message.get("method")
        assert event != "Inspector.targetCrashed", "the page has crashed"
        self.is_loaded |= event == "Page.loadEventFired"
        if event == "Runtime.exceptionThrown":
            self.faults.append(message["params"]["exceptionDetails"]["exception"]["description"])
        if event == "Log.entryAdded" and message["params"]["entry"]["level"] == "error":
            self.faults.append(message["params"]["entry"]["text"])
        return message

    def call(self, method: str, **params: object) -> Any:
        assert self.process.stdin
        self.last_id += 1
        request = {"id": self.last_id, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (message := self.receive()).get("id") != self.last_id:
            pass
        assert "error" not in message, message
        return message["result"]

    def run(self, script: str) -> Any:
        """The value of some JavaScript."""
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer["result"]
        return answer["result"].get("value")

    def settle(self) -> None:
        """Waits until the page has been laid out and painted."""
        self.run("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def resize(self, width: int, height: int) -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def open(self, page: Path) -> None:
        self.is_loaded = False
        self.call("Page.navigate", url=page.as_uri())
        while not self.is_loaded:
            self.receive()
        self.settle()

    def screenshot(self, file: Path) -> None:
        file.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def texts(self, selector: str) -> list[str]:
        return self.run(f"[...document.querySelectorAll({json.dumps(selector)})].map((it) => it.textContent)")

    def text(self, selector: str) -> str:
        return "\n".join(self.texts(selector))

    def rows(self, section: str, table: int = 0) -> list[dict[str, str]]:
        """The visible rows of one of a section's tables, by heading."""
        headings, *rows = self.run(f"""[...document.querySelectorAll("#{section} table")[{table}].rows]
            .map((row) => [...row.cells].map((cell) => cell.textContent))""")
        return [dict(zip(headings, row, strict=True)) for row in rows]

    def column(self, section: str, heading: str, table: int = 0) -> list[str]:
        return [row[heading] for row in self.rows(section, table)]

    def box(self, selector: str, text: str | None = None) -> dict[str, float]:
        """Scrolls to the first such element, or the first with this text, and gives its place."""
        return self.run(f"""{{
            const text = {json.dumps(text)};
            const all = [...document.querySelectorAll({json.dumps(selector)})];
            const element = all.find((it) => text === null || it.textContent === text);
            element.scrollIntoView({{ block: "center", inline: "nearest" }});
            element.getBoundingClientRect().toJSON();
        }}""")

    def point(self, selector: str, across: float, down: float, text: str | None = None) -> tuple[float, float]:
        """A place given as fractions of an element's width and height."""
        box = self.box(selector, text)
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def mouse(self, event: str, point: tuple[float, float], clicks: int = 1, held: bool = True) -> None:
        x, y = point
        button = "left" if held else "none"
        self.call("Input.dispatchMouseEvent", type=f"mouse{event}", x=x, y=y, button=button, clickCount=clicks)

    def click_at(self, point: tuple[float, float], clicks: int = 1) -> None:
        self.mouse("Pressed", point, clicks)
        self.mouse("Released", point, clicks)
        self.settle()

    def click(self, selector: str, text: str | None = None) -> None:
        self.click_at(self.point(selector, 0.5, 0.5, text))

    def drag(self, start: tuple[float, float], end: tuple[float, float]) -> None:
        self.mouse("Pressed", start)
        self.mouse("Moved", end)
        self.mouse("Released", end)

    def enter(self, selector: str, text: str) -> None:
        """Types over a field's content."""
        self.run(f"{{ const field = document.querySelector({json.dumps(selector)}); field.focus(); field.select(); }}")
        self.call("Input.insertText", text=text)

    def choose(self, selector: str, option: str) -> None:
        self.run(f"""{{
            const menu = document.querySelector({json.dumps(selector)});
            menu.value = {json.dumps(option)};
            menu.dispatchEvent(new Event("change"));
        }}""")

    def clipboard(self) -> str:
        """What a paste would give."""
        self.run("document.body.appendChild(document.createElement('textarea')).focus()")
        self.call("Input.dispatchKeyEvent", type="keyDown", commands=["paste"])
        return self.run("{ const area = document.querySelector('textarea'); area.remove(); area.value; }")
