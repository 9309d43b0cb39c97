"""The report and the calculator in Chromium."""

import pandas as pd
from PIL import Image
from support import SMALL, make_table, merge_studies

import sweep

SCRIPT, FORMULA = "<script>window.injected=1</script>", "=1+1"


def test_outputs_escape_user_text(page, tmp_path):
    table = make_table().replace({"ward": {"west": "</script><img src=x>", "east": "@SUM(1)"}})
    table = table.rename(columns={"age": SCRIPT, "lab": FORMULA, "died": "$died$ <b>"})
    data = {"outcome": "$died$ <b>", "subgroups": ["ward"], "scores": ["noise"]}
    sweep.run(merge_studies(SMALL, {"data": data}), tmp_path, data=table, workers=1, progress=False)
    for name in ("calculator.html", "report.html"):
        page.goto((tmp_path / name).as_uri())
        assert page.evaluate("window.injected") is None
        assert all(text in page.inner_text("body") for text in (SCRIPT, FORMULA, "$died$ <b>"))
    for path in tmp_path.glob("tables/*.csv"):
        cells = pd.read_csv(path, header=None, dtype=str).stack().dropna()
        assert not cells.str.match("[=@]").any(), path
    assert f"'{FORMULA}" in pd.read_csv(tmp_path / "tables" / "ranking.csv")["variable"].tolist()


def test_report_renders_completely_at_phone_width(page, reference):
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto((reference.run / "report.html").as_uri())
    assert f"{sweep.Results(reference.run).summary['models']['ann']['auc']:.3f}" in page.inner_text(".answer")
    widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert len(widths) == len(list(reference.run.glob("figures/*.png"))) >= 10
    assert min(widths) > 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    with Image.open(reference.run / "figures" / "roc.png") as image:
        assert round(image.info["dpi"][0]) == 300
