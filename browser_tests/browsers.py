"""Chromium and Firefox behind one small interface. Both are kept off the network."""

import os
import shutil
import socket
import time

import pytest


def installed(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    return found or pytest.skip(f"needs {names[0]} on the PATH")


class Browser:
    """`driver` is Selenium's or Marionette's, which name their methods alike."""

    def __init__(self, folder):
        self.folder, self.downloads = folder, folder / "downloads"
        self.downloads.mkdir()

    def open(self, page, width=1280):
        """In a frame, since neither browser makes a window as narrow as a phone."""
        host = self.folder / "host.html"
        frame = f'<iframe src="{page.as_uri()}" width="{width}" height="800" frameborder="0">'
        host.write_text(f'<!DOCTYPE html><body style="margin: 0">{frame}</iframe>')
        self.visit(host.as_uri())
        self.enter(self.find("iframe"))
        self.wait_for("document.querySelector('#target-scores')")

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def click(self, selector):
        self.value(f"document.querySelector({selector!r}).scrollIntoView({{block: 'center'}})")
        self.find(selector).click()

    def each(self, selector, expression="e.textContent.trim()"):
        return self.value(f"[...document.querySelectorAll({selector!r})].map(e => {expression})")

    def wait_for(self, expression):
        return _awaited(lambda: self.value(f"Boolean({expression})"), expression)

    def saved_by(self, selector):
        """The file that a click on this button downloads."""
        for old in self.downloads.iterdir():
            old.unlink()
        self.click(selector)

        def finished():
            files = list(self.downloads.iterdir())
            whole = len(files) == 1 and files[0].suffix == ".csv" and files[0].stat().st_size
            return files[0] if whole else None

        return _awaited(finished, "a download")


def _awaited(condition, what):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)
    return result


class Chromium(Browser):
    def __init__(self, folder):
        from selenium import webdriver

        super().__init__(folder)
        options = webdriver.ChromeOptions()
        options.binary_location = installed("chromium", "chromium-browser", "google-chrome")
        flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"]
        flags += ["disable-background-networking", "disable-component-update", "hide-scrollbars"]
        flags += ["host-resolver-rules=MAP * ~NOTFOUND", "window-size=1300,1000"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # as root it will not start otherwise
            flags.append("no-sandbox")
        for flag in flags:
            options.add_argument(f"--{flag}")
        saving = {
            "download.default_directory": str(self.downloads),
            "profile.default_content_setting_values.automatic_downloads": 1,
        }
        options.add_experimental_option("prefs", saving)
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(installed("chromedriver")))

    def visit(self, address):
        self.driver.get(address)

    def enter(self, frame):
        self.driver.switch_to.frame(frame)

    def value(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def close(self):
        self.driver.quit()


class Firefox(Browser):
    def __init__(self, folder):
        from marionette_driver.marionette import Marionette

        super().__init__(folder)
        preferences = {
            "network.dns.disabled": True,
            "browser.download.folderList": 2,
            "browser.download.dir": str(self.downloads),
            "browser.download.alwaysOpenPanel": False,
        }
        self.driver = Marionette(
            bin=installed("firefox-esr", "firefox"),
            port=_free_port(),
            headless=True,
            prefs=preferences,
            gecko_log=str(folder / "firefox.log"),
        )
        self.driver.start_session()
        self.driver.set_window_rect(width=1300, height=1000)

    def visit(self, address):
        self.driver.navigate(address)

    def enter(self, frame):
        self.driver.switch_to_frame(frame)

    def value(self, expression):
        return self.driver.execute_script(f"return {expression}", sandbox=None)

    def close(self):
        self.driver.quit(in_app=False)
        self.driver.cleanup()


def _free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
