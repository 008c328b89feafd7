"""The report's page, in a browser."""

import base64
import io
import itertools
import shutil

import numpy as np
import pytest
from PIL import Image

import kgc
from tests.graphs import chip_file, clubs

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
NASTY = "</script><script>window.hacked=1</script>$\\x$"
KINDS = ["compared", "several chips", "graded", "paper"]
# The centre of the large red dot that marks the chosen neuron, in the page's pixels.
MARKER = """() => {
  const canvas = document.getElementById("raster"), box = canvas.getBoundingClientRect();
  const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const red = (x, y) => data[4 * (y * width + x)] === 200 && data[4 * (y * width + x) + 3] === 255;
  const found = [];
  for (let y = 3; y < canvas.height; y++) for (let x = 3; x < width; x++)
    if (red(x - 3, y) && red(x + 3, y)) found.push([x + 0.5, y + 0.5]);
  const mean = (k) => found.reduce((sum, point) => sum + point[k], 0) / found.length;
  return [box.left + mean(0), box.top + mean(1)];
}"""
# Words that run over more than one line.
BROKEN_WORDS = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
  const words = /[A-Za-z]{2,15}|[\\d,.]+/g;
  while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(words)) {
    const range = new Range();
    range.setStart(walker.currentNode, word.index);
    range.setEnd(walker.currentNode, word.index + word[0].length);
    if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(word[0]);
  }
  return broken;
}"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory, program):
    """Each kind's page, its first program, and its figures."""
    folder, facts = tmp_path_factory.mktemp("pages"), clubs(4)
    facts += [(NASTY, "<b>", f"person0.{k}") for k in range(6)]
    small = kgc.train(facts, epochs=10, dimension=32, wave=False)
    graded, paper = (
        kgc.compile_model(kgc.train(facts, epochs=2, **x), tolerance=1)
        for x in ({"model": "frozen-rgcn"}, {"preset": "paper", "dimension": 8})
    )
    chips = chip_file(folder / "chip.toml", cores=3)
    chosen = (
        [program, paper],
        [kgc.compile_model(small, chip=chips, max_chips=3)],
        [graded],
        [paper],
    )
    return {
        kind: (folder / f"{kind}.html", programs[0], kgc.report(programs, folder / f"{kind}.html"))
        for kind, programs in zip(KINDS, chosen, strict=True)
    }


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser, pages):
    problems, requests = [], []

    def opened(kind, width=1200):
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(pages[kind][0].as_uri())
        page.wait_for_function("document.getElementById('verdict')?.textContent ?? true")
        return page

    page = browser.new_page(offline=True)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: requests.append(request.url))
    yield opened
    page.close()
    assert not problems
    assert all(url.startswith(("file:", "data:", "blob:")) for url in requests)


def texts_of(page, plot):
    """A plot's labels, each with its box as the browser draws it."""
    page.goto(page.get_attribute(f"#{plot} img", "src"))
    return page.locator("text").evaluate_all(
        "texts => texts.map(x => [x.textContent, x.getBoundingClientRect()])"
    )


def test_names_stay_text(visit, pages):
    page, step = visit("paper"), kgc.run(pages["paper"][1], engine="event").first_spike[-1]
    neuron, step = step.argmax(), step.max()
    page.fill("#entity", NASTY)
    page.fill("#neuron", str(neuron))
    assert page.inner_text("#verdict").startswith(
        f"Neuron {neuron} of {NASTY} fires at step {step};"
    )
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
    assert page.evaluate("window.hacked") is None
    assert "<b>" in page.inner_text("body")


@pytest.mark.parametrize("kind", KINDS)
def test_the_busiest_cores_are_those_that_spend_most(visit, pages, kind):
    page, cores = visit(kind), pages[kind][2]["by_core"]
    titles, *rows = (row.split("\t") for row in page.locator("#cores tr").all_inner_texts())
    shown = [dict(zip(titles, row, strict=True)) for row in rows]
    joules = {(str(x["tile"]), str(x["core"])): x["energy_joules"] for x in cores}
    spent = [joules[row.get("tile", "0"), row["core"]] for row in shown]
    assert spent == sorted(joules.values(), reverse=True)[:10]


@pytest.mark.parametrize("kind", KINDS)
def test_entities_that_tie_are_one_row(visit, pages, kind):
    rows = visit(kind).locator("#busiest-entities tr").all_inner_texts()[1:]
    events = [row["synaptic_events"] for row in pages[kind][2]["by_entity"]]
    assert [row.split("\t")[1] for row in rows] == [f"{x:,}" for x in sorted({*events})[:-11:-1]]
    assert kind != "graded" or any("more alike" in row for row in rows)


@pytest.mark.parametrize("kind", KINDS)
def test_no_core_in_use_looks_free(visit, pages, kind):
    page = visit(kind)
    page.goto(page.get_attribute("#core_use img", "src"))
    source = page.evaluate("document.querySelector('image').href.baseVal").partition(",")[2]
    pixels = np.array(Image.open(io.BytesIO(base64.b64decode(source))).convert("RGB"))
    cores, target = pages[kind][2]["by_core"], pages[kind][1].target
    places = len({(x["tile"], x["chip"]) for x in cores}) * target.cores
    assert (pixels.min(axis=2) < 180).mean() == pytest.approx(len(cores) / places, abs=0.002)


@pytest.mark.parametrize(
    ("kind", "width"), [*((x, 1200) for x in KINDS if x != "graded"), ("compared", 390)]
)
def test_a_click_on_a_spike_chooses_its_neuron(visit, pages, kind, width):
    page, fired = visit(kind, width), kgc.run(pages[kind][1], engine="event").first_spike[0]
    neurons = np.flatnonzero(fired >= 0)
    for neuron in neurons[:: len(neurons) // 8 + 1]:
        page.fill("#neuron", str(neuron))
        page.locator("#raster").scroll_into_view_if_needed()
        x, y = page.evaluate(MARKER)
        page.evaluate("document.getElementById('neuron').value = 999")
        page.mouse.click(round(x), round(y))
        assert page.input_value("#neuron") == str(neuron)


def test_a_mistyped_entity_or_neuron_takes_the_raster_away(visit):
    page = visit("compared")
    page.fill("#entity", "persno3.4")
    assert not page.is_visible("#raster")
    page.click("#verdict button")
    assert page.is_visible("#raster") and " of person3.4 " in page.inner_text("#verdict")
    page.fill("#neuron", "999")
    assert not page.is_visible("#raster") and "0 to 63" in page.inner_text("#verdict")


def test_compared_programs_each_have_their_tiles_and_lines(visit):
    page = visit("compared")
    assert page.locator(".program h1").all_inner_texts() == ["program 1", "program 2"]
    assert page.locator(".program .headlines").count() == 2
    assert page.inner_text("#entity_map h3").endswith("program 1")
    labels = {text for text, _ in texts_of(page, "accuracy_by_step")}
    assert {"program 1, floating point", "program 2, floating point"} <= labels


@pytest.mark.parametrize("kind", KINDS)
def test_on_a_phone_no_word_breaks_and_the_page_does_not_scroll_sideways(visit, kind):
    page = visit(kind, 390)
    assert page.evaluate(BROKEN_WORDS) == []
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize("kind", KINDS)
def test_no_label_of_the_entity_map_covers_another(visit, kind):
    names = ("person", "club", "town", "…")
    boxes = [box for text, box in texts_of(visit(kind), "entity_map") if text.startswith(names)]
    assert len(boxes) > 1
    for a, b in itertools.combinations(boxes, 2):
        assert min(a["right"], b["right"]) < max(a["left"], b["left"]) or (
            min(a["bottom"], b["bottom"]) < max(a["top"], b["top"])
        )


def test_plots_of_a_program_that_has_none_are_refused(tmp_path):
    program = kgc.compile_model(kgc.train(clubs(2), model="shallow", epochs=1), tolerance=1)
    with pytest.raises(kgc.InputError, match="--plots"):
        kgc.report(program, plots=tmp_path / "plots")
