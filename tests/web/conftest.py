"""The browsers, and a person at one."""

import os
import shutil
import socket
from threading import Thread

import pytest
import uvicorn
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


def chromium(driver, downloads):
    options = webdriver.ChromeOptions()
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*FLAGS.split(), *["--no-sandbox"] * is_root]:
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")  # Offline.
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def firefox(driver, downloads):
    options = webdriver.FirefoxOptions()
    options.add_argument("--headless")
    options.binary_location = shutil.which("firefox") or shutil.which("firefox-esr")
    options.set_preference("network.dns.disabled", True)  # Offline.
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(downloads))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    return webdriver.Firefox(options, webdriver.FirefoxService(driver))


class Person:
    def __init__(self, browser, downloads):
        self.browser, self.downloads = browser, downloads

    def open(self, address):
        self.browser.get("about:blank")
        self.browser.get(address)

    def until(self, test):
        return WebDriverWait(self.browser, 60, 0.02).until(lambda _: test())

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def texts(self, selector):
        script = (
            "return [...document.querySelectorAll(arguments[0])].filter((n) => n.checkVisibility())"
        )
        return self.run(script + ".map((node) => node.textContent)", selector)

    def boxes(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])]"
        return self.run(script + ".map((node) => node.getBoundingClientRect().toJSON())", selector)

    def sees(self, selector, text=""):
        self.until(lambda: any(text in shown for shown in self.texts(selector)))

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def resize(self, width, height):
        """Firefox's window cannot be narrower than about 500 pixels."""
        if self.browser.name == "chrome":
            size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
            self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        else:
            self.browser.set_window_size(width, height + 90)

    def can_read(self, selector):
        """Whether each such element is whole, on the screen and under no other."""
        script = """return [...document.querySelectorAll(arguments[0])].map((node) => {
            const { left, right, top, bottom } = node.getBoundingClientRect();
            const isOnTop = (x, y) => node.contains(document.elementFromPoint(x, y));
            return isOnTop(left + 3, top + 3) && isOnTop(right - 3, bottom - 3)
                && node.scrollWidth <= node.clientWidth + 1
                && node.scrollHeight <= node.clientHeight + 2;
        })"""
        return set(self.run(script, selector)) == {True}

    def double_click(self, selector):
        """Slowly enough for the next row to have come by the second click."""
        chain = ActionChains(self.browser, duration=0).move_to_element(self.find(selector))
        chain.click().pause(0.15).click().pause(0.1).perform()

    def download(self, button, name):
        (path := self.downloads / name).unlink(missing_ok=True)
        self.find(button).click()
        self.until(lambda: path.exists() and path.stat().st_size)
        return path

    def complaints(self):
        """In Chromium, errors in scripts and whatever the page tried to load from elsewhere."""
        log = self.browser.get_log("browser") if self.browser.name == "chrome" else []
        return [entry["message"] for entry in log if entry["level"] == "SEVERE"]


@pytest.fixture(scope="session", params=[chromium, firefox])
def _person(request, tmp_path_factory):
    driver = shutil.which("chromedriver" if request.param is chromium else "geckodriver")
    if not driver and not (
        request.param is chromium and os.environ.get("PLACEKIND_REQUIRE_BROWSER")
    ):
        pytest.skip(f"needs {request.param.__name__} and its driver")
    assert driver
    downloads = tmp_path_factory.mktemp("downloads")
    with request.param(driver, downloads) as browser:
        yield Person(browser, downloads)


@pytest.fixture
def person(_person):
    _person.resize(1280, 720)
    _person.complaints()
    return _person


@pytest.fixture
def serve():
    """Serves an app from this process, and gives the address."""
    servers = []

    def start(app, path=""):
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        servers.append(uvicorn.Server(uvicorn.Config(app, log_config=None)))
        Thread(target=servers[-1].run, args=[[listener]], daemon=True).start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}{path}"

    yield start
    for server in servers:
        server.should_exit = True
