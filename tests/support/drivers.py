"""Starts Chromium, Firefox or WebKit without a screen, under WebDriver."""

import os
import subprocess
from contextlib import ExitStack, contextmanager

from selenium import webdriver
from support import tools


@contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = tools.chromium()
    flags = ["headless", "disable-gpu", "disable-background-networking", "disable-component-update"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")  # Chromium won't start as root with it.
    for flag in [*flags, "hide-scrollbars", "disable-smooth-scrolling"]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(tools.require("chromedriver"))) as driver:
        yield driver


@contextmanager
def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = tools.require("firefox-esr", "firefox")
    options.add_argument("-headless")
    options.set_preference("general.smoothScroll", False)
    # After Back it sometimes asks for /favicon.ico by itself, which would count as a request of the page's.
    options.set_preference("browser.chrome.guess_favicon", False)
    options.enable_bidi = True  # Its window can't be as narrow as a phone, but its viewport can.
    with webdriver.Firefox(options, webdriver.FirefoxService(tools.require("geckodriver"))) as driver:
        yield driver


@contextmanager
def webkit():
    program = tools.require("WebKitWebDriver")
    with ExitStack() as stack:
        environment = os.environ | {
            "DISPLAY": stack.enter_context(virtual_screen()),
            "WEBKIT_DISABLE_COMPOSITING_MODE": "1",
            "NO_AT_BRIDGE": "1",
        }
        driver = webdriver.WebKitGTK(
            webdriver.WebKitGTKOptions(), webdriver.WebKitGTKService(program, env=environment)
        )
        yield stack.enter_context(driver)


@contextmanager
def virtual_screen():
    """WebKit has no headless mode. Gives the name of a display of its own."""
    command = [tools.require("Xvfb"), "-displayfd", "1", "-screen", "0", "1600x1200x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield f":{server.stdout.readline().strip()}"
        finally:
            server.terminate()


def set_viewport(driver, width, height):
    """Makes the page's own area this size, in CSS pixels."""
    if isinstance(driver, webdriver.Chrome):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    elif isinstance(driver, webdriver.Firefox):
        size = {"width": width, "height": height}
        driver.browsing_context.set_viewport(context=driver.current_window_handle, viewport=size)
    else:
        frame = driver.execute_script("return [outerWidth - innerWidth, outerHeight - innerHeight]")
        driver.set_window_size(width + frame[0], height + frame[1])


DRIVERS = {"chromium": chromium, "firefox": firefox, "webkit": webkit}
BROWSERS = os.environ.get("ODDSMITH_BROWSERS", "chromium").split(",")
