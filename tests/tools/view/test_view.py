"""The HTML page of `sdfg view`, rendered in Chromium."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import STRICT_OPTIONS, require_tool, run_command, run_unchecked
from tests.support.projects import create_c_main
from tests.support.smoothing import SMOOTH_C, build_optimized

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.fixture
def open_view():
    """Yield a function that opens the optimized program's page, and assert that it logs no error
    and sends no request.
    """
    require_tool("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, errors = browser.new_page(offline=True), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.on(
            "request", lambda request: request.is_navigation_request() or errors.append(request.url)
        )

        def open_page(*options):
            run_command("sdfg", "view", "optimized", "-o", "page.html", *options)
            page.goto(Path("page.html").absolute().as_uri())
            return page

        yield open_page
        assert not errors


def test_page_shows_source_graphs_code_and_roofline(open_view):
    build_optimized(SMOOTH_C)
    Path("k.c").write_text(SMOOTH_C["k.c"].lstrip())  # Without the lines that `#line` hides.
    run_command("sdfg", "profile", "-o", "p.json", "--", "./optimized")
    page = open_view("--profile", "p.json")
    page.click("#list >> text=k.c:2")
    expect(page.locator("#source .selected")).to_contain_text("for (int i = 1")
    expect(page.locator("#source button").first).to_have_text("threaded")
    page.select_option("#pass", label="thread_loops")
    graph_before, graph_after = page.locator("#stages svg").all()
    expect(graph_after).to_contain_text("[threads]")
    expect(graph_before).not_to_contain_text("[threads]")
    page.click("text=Generated code")
    expect(page.locator("#stages")).to_contain_text("sdfg_run_parallel_loop")
    page.click("text=Roofline")
    page.locator("#roofline circle").last.click()
    expect(page.locator("#report")).to_be_visible()


def test_call_graph_shows_transfers(open_view):
    build_optimized(SMOOTH_C, "--sdfg-target=opencl")
    page = open_view()
    page.click("text=Call graph")
    expect(page.locator("#calls .node", has_text="smooth")).to_contain_text("copies")
    expect(page.locator("#calls .edge")).to_have_count(1)


def test_source_text_and_file_names_are_html_escaped(open_view):
    name, comment = 'a <b> & "c".c', "/* </script><img src=x> {{data}} caf\xe9 */"
    code = f"{comment}\r\nvoid f(int n, int *a) {{ for (int i = 0; i < n; i++) a[i] = i<n&1; }}\r\n"
    Path(name).write_text(code, "latin-1")
    run_command("sdfg-cc", "-O2", "-c", name, "-o", "optimized")
    page = open_view()
    expect(page.locator("#source")).to_contain_text(comment[:-4])
    expect(page.locator("#report h2")).to_contain_text(name)
    expect(page.locator("img")).to_have_count(0)


def test_page_scales_to_1000_loops(open_view):
    functions = (
        f"void f{index}(int n, double *a) {{\n"
        + (f"for (int i = 0; i < n; i++) a[i] += {index};\n" if index % 10 == 0 else "")
        + 'for (int i = 0; i < n; i++) printf("%f", a[i]);\n' * (10 if index % 10 else 9)
        + "}"
        for index in range(100)
    )
    build_optimized(
        {"k.c": "\n".join(functions), **create_c_main("")},
        "--sdfg-exclude=main.c",
        base_options=STRICT_OPTIONS,
    )
    page = open_view()
    assert os.path.getsize("page.html") < 2 << 20
    expect(page.locator("#list button")).to_have_count(1001)
    page.fill("#filter", "f90")
    page.select_option("#status", "optimized")
    (button,) = page.locator("#list button:visible").all()
    button.click()
    expect(page.locator("#source .selected")).to_be_in_viewport()
    expect(page.locator("#stages svg").last).to_contain_text("90.0")


def test_missing_source_is_reported_and_invalid_input_writes_no_page():
    build_optimized(SMOOTH_C)
    Path("k.c").unlink()
    assert b"such as k.c; give --sources" in run_unchecked("sdfg", "view", "optimized").stderr
    process = run_unchecked("sdfg", "view", "optimized", "--profile", "main.c", "-o", "other.html")
    assert b"main.c: not a profile" in process.stderr
    assert not Path("other.html").exists()
    assert run_unchecked("sdfg", "view", "optimized", "-o", "optimized").returncode == 1
